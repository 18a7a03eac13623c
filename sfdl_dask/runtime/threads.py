"""One BLAS thread for every numerical call: the thread count changes rounding."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import OpenBLASController, ThreadpoolController

_lock = threading.Lock()
_users = 0
_limit: Any = None


@cache
def _libraries() -> tuple[ThreadpoolController, ThreadpoolController]:
    """All BLAS libraries, and those whose limit may hold for one thread only."""
    import scipy.linalg  # noqa: F401  SciPy has its own BLAS, found only once it is loaded

    blas = ThreadpoolController().select(user_api="blas")
    return blas, blas.select(threading_layer=["openmp", "intel", "gnu"])


def _from_any_thread(change: Callable[[], Any]) -> Any:
    """threadpoolctl silently ignores all threads but the first that set a limit."""
    OpenBLASController.clear_controlling_thread(force=True)
    result = change()
    OpenBLASController.clear_controlling_thread()
    return result


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is process-wide, so it is lifted only when its last user leaves."""
    global _users, _limit
    with _lock:
        every, by_thread = _libraries()
        if not _users:
            _limit = _from_any_thread(lambda: every.limit(limits=1))
        _users += 1
    try:
        with by_thread.limit(limits=1):
            yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _from_any_thread(_limit.restore_original_limits)
