"""What surrounds a command's work: its cluster, its progress bars and its time limit."""

from collections.abc import Iterator
from contextlib import contextmanager

from sfdl_dask.cli.options import THREADS, Cluster
from sfdl_dask.cli.output import progress_bars
from sfdl_dask.errors import InputError
from sfdl_dask.runtime.cluster import connect
from sfdl_dask.runtime.profiling import profiled
from sfdl_dask.runtime.stopping import interruptible, seconds_in


def parse_time_limit(text: str) -> float:
    for spelt in (text, f"{text.strip()}s"):
        if (seconds := seconds_in(spelt)) is not None:
            return seconds
    raise InputError(f"--time-limit takes a time such as 90s, 30m, 2h or 1:30:00; got {text!r}.")


@contextmanager
def running(cluster: Cluster = THREADS, time_limit: str | None = None) -> Iterator[None]:
    seconds = None if time_limit is None else parse_time_limit(time_limit)
    where = cluster.workers, cluster.scheduler, cluster.file
    connected = profiled(cluster.profile, *where) if cluster.profile else connect(*where)
    with interruptible(seconds), connected, progress_bars():
        yield
