"""Parts of unequal length, stacked in one array."""

from collections.abc import Sequence, Sized

import numpy as np


def starts_of(parts: Sequence[Sized]) -> np.ndarray:
    """Where each part begins in the stack, and the stack's length."""
    return np.cumsum([0, *map(len, parts)])
