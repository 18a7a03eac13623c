"""Keeping freed memory for the next array, in Dask's worker processes."""

import ctypes
import os
import platform
from functools import cache

_DASKS_SETTING = "65536"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


@cache
def reuse_freed_memory() -> None:
    """Give glibc the limits that it would reach by itself; a user's own setting is left alone.

    Dask sets MALLOC_TRIM_THRESHOLD_ for its workers. Every array over 128 kB then gets fresh pages
    from the kernel, and their faults double the time of a descriptor.
    """
    by_dask = os.environ.get("MALLOC_TRIM_THRESHOLD_") == _DASKS_SETTING
    if by_dask and platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)
