"""Checks of estimators' parameters, with messages that name them."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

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
