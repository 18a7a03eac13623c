"""`sfdl worker`"""

from typing import Annotated

from typer import Argument, Option

from sfdl_dask.cli import options


def worker(
    address: Annotated[str, Argument(metavar="ADDRESS", help="Such as tls://head:8786.")],
    workers: Annotated[
        int | None, Option(min=1, metavar="N", help="How many. Default: one for each core.")
    ] = None,
    memory: Annotated[
        str | None, Option(metavar="SIZE", help="What they share, such as 32GB. Default: all.")
    ] = None,
    interface: options.Interface = None,
    tls: options.Tls = None,
) -> None:
    """Lend this host's cores to a scheduler, until it stops."""
    from sfdl_dask.runtime.cluster.launch import warm_up

    warm_up("sfdl_dask.methods.sfdl.paper.solver")
    from dask.system import CPU_COUNT
    from distributed.system import MEMORY_LIMIT

    from sfdl_dask.runtime.cluster.file import Memory
    from sfdl_dask.runtime.cluster.servers import serve_workers
    from sfdl_dask.validation import checked

    count = workers or CPU_COUNT
    shared = MEMORY_LIMIT if memory is None else checked(Memory, memory, "--memory")
    serve_workers(address, count, shared, interface, tls)
