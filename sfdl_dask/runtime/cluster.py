"""Starting or joining the Dask cluster that a run uses."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from distributed import Client


@contextmanager
def local_cluster(workers: int, memory_limit: str = "auto") -> Iterator["Client"]:
    """Single-threaded worker processes that listen on loopback only."""
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=memory_limit,
            host="127.0.0.1",
            protocol="tcp",
            dashboard_address="127.0.0.1:0",
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


@contextmanager
def connect(
    workers: int | None = None, scheduler: str | None = None, cluster: Path | None = None
) -> Iterator["Client | None"]:
    """The client that the options ask for, or None for local threads."""
    if workers:
        with local_cluster(workers) as client:
            yield client
    elif scheduler:
        from distributed import Client

        with Client(scheduler) as client:
            yield client
    else:
        yield None
