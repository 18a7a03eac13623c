"""Starting or joining the Dask cluster that a run uses. Dask is imported only once one is."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from sfdl_dask.errors import InputError
from sfdl_dask.runtime.cluster.checks import SchedulerLost, explained, memory_for_each
from sfdl_dask.runtime.cluster.launch import warm_up
from sfdl_dask.runtime.stopping import uninterrupted

if TYPE_CHECKING:
    from distributed import Client


@contextmanager
def local_cluster(workers: int, memory_limit: str = "auto") -> Iterator["Client"]:
    """Single-threaded worker processes that listen on loopback, and let only their owner in.

    `memory_limit` is each one's. By default they share the machine's memory equally.
    """
    warm_up()
    from distributed import Client, LocalCluster
    from distributed.system import MEMORY_LIMIT

    from sfdl_dask.runtime.cluster import dask_config as shared
    from sfdl_dask.runtime.cluster.tls import throw_away_certificates
    from sfdl_dask.runtime.cluster.worker import kill_workers, nanny_options

    limit = memory_for_each(workers, MEMORY_LIMIT) if memory_limit == "auto" else memory_limit
    with shared.settings(), shared.quiet() as level, ExitStack() as stack:
        with uninterrupted():
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                memory_limit=limit,
                host=shared.LOOPBACK,
                protocol="tls",
                security=throw_away_certificates(),
                scheduler_kwargs=shared.scheduler_options(),
                silence_logs=level,
                **nanny_options(),
            )
            stack.enter_context(cluster)
            stack.callback(cluster.sync, kill_workers, cluster.workers.values())
            client = stack.enter_context(Client(cluster))
        yield client


@contextmanager
def connect(
    workers: int | None = None, scheduler: str | None = None, cluster: Path | None = None
) -> Iterator["Client | None"]:
    """Start or join a cluster, on which fits, sweeps and ingests run until the block ends.

    Give one of the parameters, or none to use this process's threads. As with any Dask script, call
    it under ``if __name__ == "__main__":``.

    Parameters
    ----------
    workers : int, optional
        Start this many worker processes on this machine. They demand a certificate that only this
        process holds; a second client needs ``security=client.security``.
    scheduler : str, optional
        The address of a running Dask scheduler, such as ``"tls://head:8786"``. Certificates come
        from the folder in ``SFDL_TLS``, or else from Dask's configuration.
    cluster : path, optional
        A TOML file that describes Slurm jobs to submit. They are cancelled at the end.

    Yields
    ------
    distributed.Client or None
        The current client, or None for threads.

    Examples
    --------
    >>> from sfdl_dask import connect, map_sets
    >>> with connect(workers=1):
    ...     map_sets(len, [[[1, 2], [3, 4]], [[5, 6]]])
    [2, 1]
    """
    route: AbstractContextManager[Client]
    if sum(option is not None for option in (workers, scheduler, cluster)) > 1:
        raise InputError("Give only one of --workers, --scheduler and --cluster.")
    if workers:
        route = local_cluster(workers)
    elif scheduler is not None:  # an empty one, as from an unset variable, is refused
        from sfdl_dask.runtime.cluster.join import join

        route = join(scheduler)
    elif cluster:
        from sfdl_dask.runtime.cluster.file import read_cluster_file
        from sfdl_dask.runtime.cluster.slurm import slurm_cluster

        route = slurm_cluster(read_cluster_file(Path(cluster)))
    else:
        yield None
        return
    try:
        with route as client, explained(client):
            yield client
    except SchedulerLost:
        logging.getLogger(__name__).warning("The connection to the scheduler was lost.")
        raise
