"""Checks of estimators' parameters, with messages that name them."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from sfdl_dask.data.sets import Sets
from sfdl_dask.errors import InputError, unknown


def whole(name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{name} must be a whole number, at least {least}; got {value!r}.")
    return int(value)


def number(name: str, value: Any, *, positive: bool = False) -> float:
    """A finite number that is not negative, and if `positive`, not zero."""
    valid = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not valid or value < 0 or (positive and value == 0):
        bound = "above 0" if positive else "at least 0"
        raise InputError(f"{name} must be a number, {bound}; got {value!r}.")
    return float(value)


def choice(name: str, value: Any, valid: Collection[str]) -> str:
    if not isinstance(value, str) or value not in valid:
        raise unknown(name, value, valid)
    return value


def flag(name: str, value: Any) -> bool:
    if value not in (True, False):
        raise InputError(f"{name} must be true or false; got {value!r}.")
    return bool(value)


def size(name: str, value: Any) -> tuple[int, int] | None:
    """(height, width), from a pair or from text such as "30x30". None stays None."""
    if value is None:
        return None
    sides = value
    if isinstance(value, str):
        sides = [int(side) if side.isdecimal() else side for side in value.lower().split("x")]
    if not isinstance(sides, list | tuple) or len(sides) != 2:
        raise InputError(f"{name} must be a height and a width, such as 30x30; got {value!r}.")
    return whole(name, sides[0]), whole(name, sides[1])


def seed(random_state: Any) -> int:
    """A whole number as it is; otherwise a draw, as scikit-learn's `random_state` asks."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int((random_state or np.random).randint(2**31 - 1))
    return whole("random_state", random_state, 0)


def pairs(sets: Sets, value: Any) -> tuple[Sets, np.ndarray]:
    """The sets that pairs of positions name, and the pairs as positions among those."""
    positions = np.asarray(value)
    if positions.shape[1:] != (2,) or not positions.size or positions.dtype.kind not in "iu":
        raise InputError(f"pairs must be whole numbers shaped (n, 2); got {positions.shape}.")
    if outside := positions[(positions < 0) | (positions >= len(sets))].tolist():
        raise InputError(f"pairs names set {outside[0]}, but there are {len(sets)} sets.")
    used, among = np.unique(positions, return_inverse=True)
    return sets.take(used), among.reshape(positions.shape)
