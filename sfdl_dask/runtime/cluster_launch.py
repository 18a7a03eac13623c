"""Starting worker processes quickly: they are forks of one process that has made their imports."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

START_METHOD = "forkserver" if sys.platform == "linux" else "spawn"
STOP_SIGNALS = signal.SIGINT, signal.SIGTERM

ONE_THREAD = dict.fromkeys(
    (
        "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS",
        "NUMBA_NUM_THREADS", "OPENCV_FOR_THREADS_NUM",
    ),
    "1",
)  # fmt: skip


def warm_up(*modules: str) -> None:
    """Begin the workers' imports, `modules` among them, while the caller makes its own.

    It returns at once, and only a process's first call has any effect.
    """
    if START_METHOD != "forkserver":
        return
    from multiprocessing import forkserver, resource_tracker

    first, last = "sfdl_dask.runtime.cluster_preload", "sfdl_dask.runtime.cluster_preload_numba"
    forkserver.set_forkserver_preload([first, *modules, last])
    resource_tracker.ensure_running()  # first, since it resets the signal mask
    # The mask is inherited, and covers the moments before the server has chosen its handlers.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        forkserver.ensure_running()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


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
        if held:
            signal.raise_signal(held[0])
        else:
            restore()
