"""Starting worker processes quickly: they are forks of one process that has made their imports."""

import signal
import sys

from sfdl_dask.runtime.stopping import STOP_SIGNALS

START_METHOD = "forkserver" if sys.platform == "linux" else "spawn"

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
    if sys.platform != "linux":
        return
    from multiprocessing import forkserver, resource_tracker

    first, last = "sfdl_dask.runtime.cluster.preload", "sfdl_dask.runtime.cluster.preload_numba"
    forkserver.set_forkserver_preload([first, *modules, last])
    resource_tracker.ensure_running()  # first, since it resets the signal mask
    # The mask is inherited, and covers the moments before the server has chosen its handlers.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        forkserver.ensure_running()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
