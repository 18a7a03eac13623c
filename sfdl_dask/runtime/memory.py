"""The memory that work takes, sampled while it runs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

import psutil

from sfdl_dask.runtime.tasks import current_client

_SECONDS_HERE, _SECONDS_ON_WORKERS = 0.02, 0.5  # between samples; workers report no more often


@contextmanager
def peak_memory() -> Iterator[Callable[[], int]]:
    """Gives a call for the most bytes that a process has held since: this one, or any worker."""
    client, process, done, peak = current_client(), psutil.Process(), Event(), 0

    def sample() -> int:
        nonlocal peak
        if client:
            workers = client.scheduler_info(n_workers=-1)["workers"].values()
            peak = max([peak, *(worker["metrics"]["memory"] for worker in workers)])
        else:
            peak = max(peak, process.memory_info().rss)
        return peak

    def watch() -> None:
        with suppress(Exception):  # the work itself reports a lost scheduler
            while not done.wait(_SECONDS_ON_WORKERS if client else _SECONDS_HERE):
                sample()

    Thread(target=watch, daemon=True).start()
    try:
        yield sample
    finally:
        done.set()
