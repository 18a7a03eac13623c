"""The points of a parameter grid: all of them, or a random sample."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Annotated, Any

import numpy as np
from pydantic import AllowInfNan, Strict

from sfdl_dask.errors import InputError
from sfdl_dask.evaluation.values import listed
from sfdl_dask.validation import Count, Positive, Table, checked

MAX_POINTS = 100_000


class _RangeKeys(Table):
    log: tuple[Positive, ...] | None = None
    linear: tuple[Annotated[float, Strict(), AllowInfNan(False)], ...] | None = None
    n: Count | None = None


@dataclass(frozen=True)
class _Range:
    low: float
    high: float
    log: bool
    integer: bool

    def at(self, share: float) -> float:
        low, high = self.low, self.high
        value = low * (high / low) ** share if self.log else low + (high - low) * share
        return round(value) if self.integer else float(f"{value:.6g}")  # the same on every CPU


def as_parameter(value: Any) -> Any:
    """TOML has no None, and lists stand for tuples."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, list):
        return tuple(value)
    return None if isinstance(value, str) and value.lower() == "none" else value


def _axis(name: str, spec: Any, fractional: bool) -> list[Any] | _Range:
    if not isinstance(spec, Mapping):
        if not (values := listed(spec)):
            raise InputError(f"The grid has no values for {name}.")
        return list({repr(value): value for value in map(as_parameter, values)}.values())
    keys = checked(_RangeKeys, spec, name)
    if len(ends := list(spec.get("log") or spec.get("linear") or ())) != 2 or (
        keys.log and keys.linear
    ):
        raise InputError(f"A range looks like {name} = {{ log = [0.01, 1], n = 4 }}, or linear.")
    integer = not fractional and all(isinstance(end, int) for end in ends)
    span = _Range(float(ends[0]), float(ends[1]), bool(keys.log), integer)
    if keys.n is None:
        return span
    count = _within_limit(keys.n)
    return list(dict.fromkeys(span.at(i / max(1, count - 1)) for i in range(count)))


def _within_limit(count: int) -> int:
    if count > MAX_POINTS:
        raise InputError(
            f"A method has {count:,} points; the limit is {MAX_POINTS:,}. Draw some with `samples`."
        )
    return count


def points(
    grid: Mapping[str, Any], fractional: Collection[str], samples: int | None, seed: int
) -> list[dict[str, Any]]:
    """Distinct points. More `samples` keep the points of fewer, so a search can be extended.

    A range between whole numbers gives whole numbers, unless its parameter is `fractional`.
    """
    axes = {name: _axis(name, spec, name in fractional) for name, spec in grid.items()}
    lists = [axis for axis in axes.values() if isinstance(axis, list)]
    size = math.prod(map(len, lists)) if len(lists) == len(axes) else math.inf
    if samples is None and size == math.inf:
        name = next(name for name, axis in axes.items() if isinstance(axis, _Range))
        raise InputError(f"The range of {name} needs `n`, or its method needs `samples`.")
    if samples is None or samples >= size:
        _within_limit(int(size))
        return [dict(zip(axes, values, strict=True)) for values in product(*lists)]

    rng, found = np.random.default_rng(seed), {}
    for _ in range(100 * _within_limit(samples)):  # a range of whole numbers can run out
        shares = dict(zip(sorted(axes), rng.random(len(axes)).tolist(), strict=True))
        point = {
            name: axis[int(shares[name] * len(axis))]
            if isinstance(axis, list)
            else axis.at(shares[name])
            for name, axis in axes.items()
        }
        found[repr(point)] = point
        if len(found) == samples:
            break
    return list(found.values())
