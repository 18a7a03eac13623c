"""What a job is predicted to need, and whether the workers have it."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from sfdl_dask.errors import InputError
from sfdl_dask.runtime.checkpoints import is_checkpointing
from sfdl_dask.runtime.cluster.checks import PROCESS_MEMORY
from sfdl_dask.runtime.progress import is_watched
from sfdl_dask.runtime.tasks import compute, current_client, inline, task

# Predictions of time assume a core that multiplies float32 matrices at this rate.
OPERATIONS_A_SECOND = 1e11
# Spreading a fit costs about this much in messages, so a shorter one gains nothing from it.
SMALL_SECONDS = 0.3
# Scoring so few frames takes no longer than sending the model to a worker.
FEW_FRAMES = 256


class Cost(NamedTuple):
    seconds: float  # of one core
    memory: float  # peak bytes that the workers share out
    memory_each: float = 0  # bytes that every worker needs besides

    def peak(self, workers: int) -> float:
        """Bytes in each worker process."""
        return PROCESS_MEMORY + self.memory_each + self.memory / workers

    def workers_needed(self, limit: float) -> float:
        """How many workers of `limit` bytes hold it; infinite if no number does."""
        room = limit - PROCESS_MEMORY - self.memory_each
        return max(math.ceil(self.memory / room), 1) if room > 0 else math.inf

    @property
    def is_small(self) -> bool:
        return self.seconds < SMALL_SECONDS and self.peak(1) < 2 * PROCESS_MEMORY


def run_job(cost: Cost, function: Callable[..., Any], *args: Any) -> Any:
    """`function(*args)`, which drives tasks of its own. On a cluster, a small job is one task.

    Progress reports and checkpoints belong to this process, so a job with either is driven here.
    """
    check_fits(cost)
    if cost.is_small and current_client() and not (is_watched() or is_checkpointing()):
        return compute([task("small-job", function, *args)])[0]
    return function(*args)


def in_place_if_few(frames: int) -> AbstractContextManager[None]:
    """A context for scoring so many frames with a model that this process holds."""
    return inline() if frames < FEW_FRAMES and current_client() else nullcontext()


def check_fits(cost: Cost) -> None:
    """Refuse a job that would run out of memory. If more workers could hold it, wait for them."""
    if cost.peak(1) < 2 * PROCESS_MEMORY:
        return
    if client := current_client():
        from sfdl_dask.runtime.cluster.growth import wait_for_room

        workers, limit = wait_for_room(client, cost.workers_needed)
    else:
        from distributed.system import MEMORY_LIMIT

        workers, limit = 1, MEMORY_LIMIT
    if (needed := cost.peak(workers)) > limit:
        raise InputError(
            f"This fit needs about {needed / 1e9:.1f} GB in each of {workers} process(es), but "
            f"they are limited to {limit / 1e9:.1f} GB. Add workers or memory, or use fewer frames."
        )
