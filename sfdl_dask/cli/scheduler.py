"""`sfdl scheduler`"""

from functools import partial
from typing import Annotated

from typer import Option

from sfdl_dask.cli.certificates import Interface, Tls


def scheduler(
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0: any free port.")] = 8786,
    interface: Interface = None,
    tls: Tls = None,
) -> None:
    """Run a Dask scheduler with TLS, and print its address."""
    from sfdl_dask.runtime.cluster_servers import serve_scheduler

    serve_scheduler(port, interface, tls, partial(print, flush=True))
