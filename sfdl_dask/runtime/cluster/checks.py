"""Faults of a cluster, told in words that name their cause."""

import socket
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from sfdl_dask import __version__
from sfdl_dask.errors import InputError, Interrupted

if TYPE_CHECKING:
    from distributed import Client

# An idle worker, with its libraries and compiled kernels.
PROCESS_MEMORY = 250e6


class ClusterError(OSError):
    """The machines are at fault, so a sweep stops and records no failed cell."""


class SchedulerLost(Interrupted):
    """The run can be resumed once there is a scheduler again."""


def memory_for_each(workers: int, memory: int) -> int:
    """Each worker's share. With too little even to idle, workers would be restarted for ever."""
    if memory < workers * PROCESS_MEMORY:
        raise InputError(
            f"{memory / 1e9:.1f} GB of memory is shared by {workers} worker(s), and each needs "
            f"more than {PROCESS_MEMORY / 1e6:.0f} MB. Give fewer workers, or more memory."
        )
    return memory // max(workers, 1)


def _other_version(who: str, theirs: str | None, ours: str) -> ClusterError:
    has = f"sfdl_dask {theirs}" if theirs else "no sfdl_dask"
    return ClusterError(
        f"{who} has {has}, but the client has {ours}. Install the same version everywhere."
    )


def check_version(clients: str) -> None:
    """Every task starts with this, so a worker that joins late is checked too."""
    if clients != __version__:
        raise _other_version(f"A worker on {socket.gethostname()}", __version__, clients)


def within(seconds: float, client: "Client", method: Callable[..., Any], **options: Any) -> Any:
    """What a method of the client gives, or None if a worker that hangs keeps it waiting."""

    async def call() -> Any:
        return await method(**options)

    with suppress(TimeoutError):
        return client.sync(call, callback_timeout=seconds)


def give_workers(client: "Client", plugin: Any) -> None:
    """Register a plugin with every worker. Dask's call fails if one dies meanwhile."""
    for attempts_left in reversed(range(10)):
        try:
            client.register_plugin(plugin)
            return
        except OSError:
            if not attempts_left or client.status != "running":
                raise
            time.sleep(0.5)


def check_installations(client: "Client", *, import_failed: bool = False) -> None:
    """Compare what is installed, in a way that needs none of our code on the other side.

    A package that is not installed may yet be on the path, so only a failed import counts.
    """
    if not (found := within(5, client, client.get_versions, packages=["sfdl_dask"])):
        return
    ours = found["client"]["packages"]["sfdl_dask"] or __version__
    others = {f"The worker {address}": worker for address, worker in found["workers"].items()}
    for who, versions in {"The scheduler": found["scheduler"], **others}.items():
        theirs = versions["packages"]["sfdl_dask"]
        if theirs != ours and (theirs or import_failed):
            raise _other_version(who, theirs, ours)


@contextmanager
def explained(client: "Client") -> Iterator[None]:
    """Replace the errors with which Dask reports a broken cluster."""
    from distributed import KilledWorker
    from distributed.comm import CommClosedError

    loop: Any = client.loop
    try:
        yield
    except (InputError, ClusterError):
        raise
    except Exception as error:
        # A call that was under way fails before the client has noticed the loss.
        if client.status != "running" or isinstance(error, CommClosedError):
            raise SchedulerLost from error
        # Another release may fail to load a task, before it can check the task's version.
        told = "".join(traceback.format_exception(error))
        check_installations(client, import_failed="No module named 'sfdl_dask'" in told)
        if isinstance(error, KilledWorker):
            raise ClusterError(
                f"Workers died again and again in the task {error.task}. They may need more memory."
            ) from error
        raise
    finally:
        # Closing the client ends the waits that an interrupt left, which asyncio would list.
        loop.asyncio_loop.set_exception_handler(lambda *_: None)
