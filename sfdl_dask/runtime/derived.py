"""Arrays that a process makes from its tasks' arguments once, and not once for each task."""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

_kept: dict[tuple[Any, ...], np.ndarray] = {}


def derived(function: Callable[..., np.ndarray], *sources: np.ndarray) -> np.ndarray:
    """`function(*sources)`, kept while they all live. It must be a new array, and not change."""
    key = (function, *map(id, sources))
    if (result := _kept.get(key)) is None:
        result = _kept[key] = function(*sources)
        for source in sources:
            weakref.finalize(source, _kept.pop, key, None)
    return result
