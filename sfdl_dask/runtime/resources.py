"""What a job is predicted to need, and whether the workers have it."""

from typing import NamedTuple

from sfdl_dask.errors import InputError
from sfdl_dask.runtime.tasks import current_client

# Predictions of time assume a core that multiplies float32 matrices at this rate.
OPERATIONS_A_SECOND = 1e11
# An idle worker, with its libraries and compiled kernels.
PROCESS_MEMORY = 250e6


class Cost(NamedTuple):
    seconds: float  # of one core
    memory: float  # peak bytes that the workers share out
    memory_each: float = 0  # bytes that every worker needs besides

    def peak(self, workers: int) -> float:
        """Bytes in each worker process."""
        return PROCESS_MEMORY + self.memory_each + self.memory / workers


def check_fits(cost: Cost) -> None:
    """Refuse a job that would run out of memory, before it starts."""
    if cost.peak(1) < 2 * PROCESS_MEMORY:
        return
    if client := current_client():
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        limits = [worker["memory_limit"] for worker in workers]
        expected = len(getattr(client.cluster, "plan", ()))
        if not limits or not all(limits) or len(limits) < expected:
            return  # there is no limit, or more workers are on their way
    else:
        from distributed.system import MEMORY_LIMIT

        limits = [MEMORY_LIMIT]
    needed = cost.peak(len(limits))
    if needed > (limit := sum(limits) / len(limits)):
        raise InputError(
            f"This fit needs about {needed / 1e9:.1f} GB in each of {len(limits)} process(es), but "
            f"they are limited to {limit / 1e9:.1f} GB. Add workers or memory, or use fewer frames."
        )
