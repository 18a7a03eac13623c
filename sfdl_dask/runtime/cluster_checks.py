"""Faults of a cluster, told in words that name their cause."""

import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from sfdl_dask import __version__
from sfdl_dask.errors import InputError, Interrupted

if TYPE_CHECKING:
    from distributed import Client


class ClusterError(OSError):
    """The machines are at fault, so a sweep stops and records no failed cell."""


class SchedulerLost(Interrupted):
    """The run can be resumed once there is a scheduler again."""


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


def check_installations(client: "Client") -> None:
    """Compare what is installed, in a way that needs none of our code on the other side."""
    if not (found := within(5, client, client.get_versions, packages=["sfdl_dask"])):
        return
    ours = found["client"]["packages"]["sfdl_dask"]
    others = {f"The worker {address}": worker for address, worker in found["workers"].items()}
    for who, versions in {"The scheduler": found["scheduler"], **others}.items():
        if ours and "packages" in versions and versions["packages"]["sfdl_dask"] != ours:
            raise _other_version(who, versions["packages"]["sfdl_dask"], ours)


@contextmanager
def explained(client: "Client") -> Iterator[None]:
    """Replace the errors with which Dask reports a broken cluster."""
    from distributed import KilledWorker

    loop = client.loop.asyncio_loop
    try:
        yield
    except (InputError, ClusterError):
        raise
    except Exception as error:
        if client.status != "running":
            raise SchedulerLost from error
        check_installations(client)  # another release may fail before it can check a task
        if isinstance(error, KilledWorker):
            raise ClusterError(
                f"Workers died again and again in the task {error.task}. They may need more memory."
            ) from error
        raise
    finally:
        # Closing the client ends the waits that an interrupt left, which asyncio would list.
        loop.set_exception_handler(lambda *_: None)
