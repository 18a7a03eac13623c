"""`sfdl certificates`"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from sfdl_dask.cli.output import note


def certificates(folder: Annotated[Path, Argument(metavar="FOLDER")]) -> None:
    """Make the certificates for a cluster across hosts."""
    from sfdl_dask.runtime.cluster.tls import write_certificates

    write_certificates(folder)
    note(f"Wrote {folder}. Keep it private: whoever has it can run code on the cluster.")
