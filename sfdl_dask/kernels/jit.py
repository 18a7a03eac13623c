"""How kernels are compiled: on first call, without the GIL, and cached on disk."""

from collections.abc import Callable
from typing import Any

import numba

from sfdl_dask.workarounds import cache_without_races

Function = Callable[..., Any]


def _compile(function: Function, **options: Any) -> Function:
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return cache_without_races(numba.njit(cache=True, **options)(function))
    except RuntimeError:  # Numba found no writable folder for its cache
        return numba.njit(**options)(function)


def ordered_kernel(function: Function) -> Function:
    """Arithmetic runs in the order written."""
    return _compile(function)


def kernel(function: Function) -> Function:
    """Sums may be reordered into vectors; infinities and NaNs keep their meaning.

    Other kernels get its source inlined. As a function of its own it would be optimised once when
    just compiled and twice when loaded from the cache, and round differently.
    """
    return _compile(function, fastmath={"reassoc", "contract", "nsz", "arcp"}, inline="always")
