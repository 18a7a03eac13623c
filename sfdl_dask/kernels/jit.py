"""The one way in which kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numba

# Sums may be reordered into vectors; infinities and NaNs keep their meaning.
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first call, release the GIL, and keep the machine code on disk."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # Numba found no writable folder for its cache
        return numba.njit(**_OPTIONS)(function)
