"""Garbage collection would take a third of a short command's time, in imports and at exit."""

import atexit
import gc

_USUAL = gc.get_threshold()


def collect_rarely() -> None:
    """For the start of the process, while libraries make many objects that never die."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def collect_as_usual() -> None:
    """For the work itself, whose garbage can hold large arrays."""
    if gc.get_threshold() != _USUAL:
        gc.freeze()
        gc.set_threshold(*_USUAL)
