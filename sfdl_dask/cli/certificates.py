"""`sfdl certificates`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sfdl_dask.cli.output import note

Tls = Annotated[
    Path | None,
    Option("--tls", metavar="FOLDER", help="The cluster's certificates. Default: $SFDL_TLS."),
]
Interface = Annotated[
    str | None, Option("--interface", metavar="NAME", help="Listen on this network, such as ib0.")
]


def certificates(folder: Annotated[Path, Argument(metavar="FOLDER")]) -> None:
    """Make the certificates for a cluster across hosts."""
    from sfdl_dask.runtime.cluster_tls import write_certificates

    write_certificates(folder)
    note(f"Wrote {folder}. Keep it private: whoever has it can run code on the cluster.")
