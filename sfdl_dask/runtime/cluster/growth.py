"""Waiting for a cluster that is not all there yet."""

import logging
import math
import time
from collections.abc import Callable
from statistics import fmean

import dask.config
from dask.utils import parse_timedelta
from distributed import Client, Future, LocalCluster

from sfdl_dask.workarounds import adaptive_maximum, restart_dropped_workers

PATIENCE = 300  # seconds without a new worker, where nothing says that more will come


def keep_local_workers(client: Client) -> None:
    """Let no run wait for ever for this machine's workers. Other kinds cost their owner a job."""
    if isinstance(client.cluster, LocalCluster):
        restart_dropped_workers(client.cluster)


def wait_for_room(client: Client, workers_needed: Callable[[float], float]) -> tuple[int, float]:
    """Wait for `workers_needed(bytes of each)`, unless they cannot come.

    Gives the number of workers that there are or can be, and the memory of each.
    """
    keep_local_workers(client)
    demand: list[Future] = []
    asked, seen, last_arrival = 0.0, 0, time.monotonic()
    try:
        while True:
            workers = client.scheduler_info(n_workers=-1)["workers"].values()
            limit = fmean([worker["memory_limit"] or math.inf for worker in workers] or [math.inf])
            needed, most = workers_needed(limit), _most_workers(client)
            if len(workers) > seen:
                seen, last_arrival = len(workers), time.monotonic()
            given_up = most is None and time.monotonic() > last_arrival + PATIENCE
            if workers and (len(workers) >= needed or needed == math.inf or given_up):
                return len(workers), limit
            if workers and most is not None and most < needed:
                return max(int(most), len(workers)), limit
            if needed != asked:
                logging.getLogger(__name__).warning(
                    "Waiting for workers: this fit needs %s, and %d joined so far.",
                    f"the memory of {needed}" if workers else "at least one",
                    len(workers),
                )
                threads = max((worker["nthreads"] for worker in workers), default=1)
                asked, demand[:] = needed, _demand(client, int(needed) * threads)
            time.sleep(0.5)
    finally:
        demand.clear()  # a traceback would keep the cluster large


def _most_workers(client: Client) -> float | None:
    """None for a scheduler that others manage, which any number may join."""
    if client.cluster is None:
        return None
    return adaptive_maximum(client.cluster) or len(client.cluster.plan)


def _demand(client: Client, threads: int) -> list[Future]:
    """Tasks that no worker can take, and that an adaptive cluster sees as work for `threads`."""
    target, each = (
        parse_timedelta(dask.config.get(f"distributed.{key}"))
        for key in ("adaptive.target-duration", "scheduler.unknown-task-duration")
    )
    count = math.ceil(threads * max(target / each, 1))
    return client.map(int, range(count), key="waiting", pure=False, resources={"more-workers": 1})
