"""`sfdl scheduler`"""

from functools import partial
from typing import Annotated

from typer import Option

from sfdl_dask.cli import options


def scheduler(
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0: any free port.")] = 8786,
    interface: options.Interface = None,
    tls: options.Tls = None,
) -> None:
    """Run a Dask scheduler with TLS, and print its address."""
    from sfdl_dask.runtime.cluster.servers import serve_scheduler

    serve_scheduler(port, interface, tls, partial(print, flush=True))
