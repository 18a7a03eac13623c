"""What surrounds a command's work: its cluster, its progress bars and its time limit."""

import os
import re
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sfdl_dask.cli.collector import collect_as_usual
from sfdl_dask.cli.output import progress_bars
from sfdl_dask.errors import InputError, Interrupted


def parse_duration(text: str) -> float:
    """Seconds, from 90, 90s, 30m, 2h, 1d or H:MM:SS."""
    if clock := re.fullmatch(r"(\d+):(\d\d):(\d\d)", text.strip()):
        hours, minutes, seconds = map(int, clock.groups())
        return 3600 * hours + 60 * minutes + seconds
    if amount := re.fullmatch(r"(\d+\.?\d*) ?([smhd]?)", text.strip().lower()):
        return float(amount[1]) * {"m": 60, "h": 3600, "d": 86400}.get(amount[2], 1)
    raise InputError(f"--time-limit takes a time such as 90s, 30m, 2h or 1:30:00; got {text!r}.")


@contextmanager
def _interruptible(seconds: float | None) -> Iterator[None]:
    def stop(*_: object) -> None:
        for number in previous:
            signal.signal(number, signal.SIG_IGN)  # let the clean-up finish
        raise Interrupted

    previous = {signal.SIGTERM: signal.signal(signal.SIGTERM, stop)}
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # a background job ignores Ctrl-C
        previous[signal.SIGINT] = signal.signal(signal.SIGINT, stop)
    timer = threading.Timer(seconds or 0, os.kill, [os.getpid(), signal.SIGTERM])
    if seconds is not None:
        timer.start()
    try:
        yield
    finally:
        timer.cancel()
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextmanager
def running(
    workers: int | None = None,
    scheduler: str | None = None,
    cluster: Path | None = None,
    time_limit: str | None = None,
) -> Iterator[None]:
    from sfdl_dask.runtime.cluster import connect

    if sum(option is not None for option in (workers, scheduler, cluster)) > 1:
        raise InputError("Give only one of --workers, --scheduler and --cluster.")
    seconds = None if time_limit is None else parse_duration(time_limit)
    with _interruptible(seconds), connect(workers, scheduler, cluster), progress_bars():
        collect_as_usual()
        yield
