"""Ending a run at Ctrl-C, SIGTERM or a time limit."""

import os
import re
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from sfdl_dask.errors import Interrupted

STOP_SIGNALS = signal.SIGINT, signal.SIGTERM
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def seconds_in(text: str) -> float | None:
    """From 90s, 30m, 1.5h, 2d, 1:30:00 or 1-12:00:00. None for anything else, such as "1:30"."""
    text = text.strip().lower()
    if clock := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", text):
        parts = zip(clock.groups("0"), "dhms", strict=True)
        return sum(int(count) * _UNITS[unit] for count, unit in parts)
    if amount := re.fullmatch(r"(\d+\.?\d*) ?([smhd])", text):
        return float(amount[1]) * _UNITS[amount[2]]
    return None


def _stop(*_: object) -> None:
    error = sys.exception()
    while error and not isinstance(error, Interrupted):
        error = error.__context__
    if not error:  # or else the clean-up is under way, and may finish
        raise Interrupted


def _signal_ourselves() -> None:
    if sys.platform == "win32":  # where os.kill ends the process, and runs no handler
        signal.raise_signal(signal.SIGTERM)
    else:  # this also wakes a main thread that waits
        os.kill(os.getpid(), signal.SIGTERM)


@contextmanager
def interruptible(seconds: float | None = None) -> Iterator[None]:
    """A stop signal, or the end of `seconds`, raises `Interrupted`. For the main thread only."""

    def stop_after(delay: float) -> None:
        timer = threading.Timer(min(delay, threading.TIMEOUT_MAX), _signal_ourselves)
        stack.callback(timer.cancel)
        timer.start()

    def dropped(unraisable: Any) -> None:
        """Python drops what is raised in a finaliser or a callback from C. The run would go on."""
        if isinstance(unraisable.exc_value, Interrupted):
            stop_after(0.05)
        else:
            usual(unraisable)

    usual = sys.unraisablehook
    with ExitStack() as stack:
        stack.callback(setattr, sys, "unraisablehook", usual)
        sys.unraisablehook = dropped
        for number in STOP_SIGNALS:
            # A background job ignores Ctrl-C.
            if number != signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN:
                stack.callback(signal.signal, number, signal.signal(number, _stop))
        if seconds is not None:
            stop_after(seconds)
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold a stop signal back until the end: Dask cannot close a cluster that is half started.

    A second signal gets through at once.
    """
    held: list[int] = []
    here = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()

    def restore() -> None:
        for number, handler in handlers.items():
            signal.signal(number, handler)

    def hold(number: int, _: object) -> None:
        held.append(number)
        restore()

    handlers = {number: signal.getsignal(number) for number in here}
    for number in here:
        signal.signal(number, hold)
    try:
        yield
    finally:
        restore()
        if held:
            signal.raise_signal(held[0])
