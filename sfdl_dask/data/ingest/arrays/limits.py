"""Refusing an array for the size that its file declares, before any of it is read."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import psutil

from sfdl_dask.data.ingest.clips import Unreadable
from sfdl_dask.data.recipe import MAX_PIXELS, check_set_size

_MOST_DEFLATED = 1100  # zlib packs at most 1,032 bytes into one
_HARMLESS = 64 << 20
_COPIES = 3  # as read, as converted, and on the way to a task


def blank(shape: Sequence[int], dtype: Any) -> np.ndarray:
    """A stand-in for an array that is not read yet. It has its shape and type, and no memory."""
    dtype = np.dtype(dtype)
    return np.broadcast_to(np.zeros((), dtype if dtype.kind in "biufcO" else "U1"), shape)


def check_frames(shape: Sequence[int], source: str) -> None:
    """`shape` is a set's: frames, and then features, or height, width and perhaps colour."""
    check_set_size(shape[0], source)
    if math.prod(shape[1:3]) > MAX_PIXELS:
        sides = "x".join(map(str, shape[1:3]))
        raise Unreadable(source, f"its frames are {sides}, and the limit is {MAX_PIXELS:,} pixels")


def check_bytes(declared: int, source: str, file_size: float = math.inf) -> None:
    """Refuse data that a file of this size cannot hold, or that this process cannot."""
    if declared < _HARMLESS:
        return
    from distributed.system import MEMORY_LIMIT

    size = f"{declared / 1e9:,.2f} GB"
    if declared > _MOST_DEFLATED * file_size:
        raise Unreadable(source, f"it declares {size}, past the limit of what its size can hold")
    cap = psutil.Process().rlimit(psutil.RLIMIT_AS)[0] if psutil.LINUX else -1  # ulimit -v
    limit = min(MEMORY_LIMIT, cap if cap > 0 else math.inf) / _COPIES
    if declared > limit:
        raise Unreadable(
            source,
            f"it holds {size} in one piece, and the limit with this much memory is "
            f"{limit / 1e9:,.2f} GB. Save it as several files, or as a .npz with set_size",
        )
