"""Which fits run inside tasks, and which spread over all the workers."""

import math
from typing import NamedTuple

from dask.system import CPU_COUNT
from distributed.system import MEMORY_LIMIT

from sfdl_dask.evaluation.sweeps.cells import Cell
from sfdl_dask.runtime.progress import is_watched
from sfdl_dask.runtime.resources import Cost
from sfdl_dask.runtime.tasks import compute, current_client, task

_WORTH_SPREADING, _SPREADS_WELL = 1, 60  # seconds of one core


class Capacity(NamedTuple):
    cores: int
    memory: float  # bytes for each core


def capacity() -> Capacity:
    client = current_client()
    if client is None:
        return Capacity(CPU_COUNT, MEMORY_LIMIT / CPU_COUNT)
    while not (workers := list(client.scheduler_info(n_workers=-1)["workers"].values())):
        compute([task("wait-for-a-worker", int)])  # an adaptive cluster grows only for tasks
    expected = max(len(workers), len(getattr(client.cluster, "plan", ())))
    return Capacity(
        sum(worker["nthreads"] for worker in workers) * expected // len(workers),
        min((worker["memory_limit"] or math.inf) / worker["nthreads"] for worker in workers),
    )


def cost_of(fit: list[Cell]) -> Cost:
    """Cells that share a run of the solver cost what the longest of them does."""
    return fit[-1].point.method.cost(fit[-1].trial.train)


def large_fits(fits: list[list[Cell]], room: Capacity) -> list[list[Cell]]:
    """Those to spread. One that predicts no cost, as a plain estimator does, is always a task."""
    costs = list(map(cost_of, fits))
    wanted = zip(fits, costs, should_spread(costs, room), strict=True)
    return [fit for fit, cost, spread in wanted if spread and any(cost)]


def can_keep(fits: list[list[Cell]], room: Capacity) -> bool:
    """Whether all these fits' stages could stay in memory at once, with plenty to spare."""
    return sum(cost_of(fit).memory for fit in fits) < room.cores * room.memory / 4


def should_spread(costs: list[Cost], room: Capacity) -> list[bool]:
    """A fit spreads if it would crowd one core's memory, or outlast the other cores' work.

    Tasks have no overhead, so they are preferred. A long fit spreads at little loss, so it does
    unless every core has several to run. A fit alone spreads, and so shows its progress, unless it
    is small and nobody watches.
    """
    share = sum(cost.seconds for cost in costs) / room.cores
    return [
        (len(costs) == 1 and (is_watched() or not cost.is_small))
        or cost.peak(1) > room.memory / 2
        or cost.seconds > min(max(_WORTH_SPREADING, share), max(_SPREADS_WELL, share / 4))
        for cost in costs
    ]
