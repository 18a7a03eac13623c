"""Descriptors of test sets, kept in memory while several models are tested on them."""

from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

import numpy as np

from sfdl_dask.data.sets import Sets
from sfdl_dask.runtime.context import holding

_MOST_BYTES = 256e6


class Memo:
    """Belongs to one process: a copy sent to another is empty."""

    def __init__(self) -> None:
        self.rows: dict[tuple[Hashable, str], np.ndarray] = {}
        self.size = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, ()


_memo: ContextVar[Memo | None] = ContextVar("memo", default=None)


def remembering(memo: Memo | None) -> AbstractContextManager[None]:
    return holding(_memo, memo)


def rows_of(
    sets: Sets, features: Hashable, describe: Callable[[np.ndarray], np.ndarray]
) -> list[np.ndarray]:
    """`describe` of each set's frames. Inside `remembering`, once for equal `features`."""
    memo = _memo.get()
    if memo is None:
        return [describe(frames) for frames in sets.read()]
    keys = [(features, content) for content in sets.digests.tolist()]
    found = {key: memo.rows[key] for key in keys if key in memo.rows}
    missing = [i for i, key in enumerate(keys) if key not in found]
    for i, frames in zip(missing, sets.take(missing).read() if missing else (), strict=True):
        found[keys[i]] = rows = describe(frames)
        if memo.size + rows.nbytes <= _MOST_BYTES:
            rows.flags.writeable = False
            memo.rows[keys[i]] = rows
            memo.size += rows.nbytes
    return [found[key] for key in keys]
