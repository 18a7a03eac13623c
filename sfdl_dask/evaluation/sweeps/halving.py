"""Successive halving: the early rounds, in which points are tried cheaply and most are dropped."""

import math
from copy import deepcopy
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from sfdl_dask.errors import InputError
from sfdl_dask.evaluation.points import Point
from sfdl_dask.evaluation.protocols.subsets import capped, generator
from sfdl_dask.evaluation.protocols.trials import Trial
from sfdl_dask.methods.building import set_parameter

Halve = Literal["auto", "people", "iterations"]

_THINNING, _FINALISTS = 6, 3  # a round keeps one point in so many, but at least so many
_PEOPLE, _ITERATIONS = 1 / 4, 1 / 5  # of the next round's
_FEWEST_PEOPLE = 12  # with fewer, most points tie
_FEWEST_FRAMES = 8  # of a set


class Round(NamedTuple):
    """The shares of the training people and of `max_iter` that it uses, and the points it keeps."""

    people: float
    iterations: float
    kept: int


def early_rounds(points: list[Point], halve: Halve, iterates: bool) -> list[Round]:
    """Those before the last round, which is the whole validation of the few points left.

    Left to itself, a method that `iterates` gives up iterations first: it is then judged on the
    same probes as in the last round, and goes on from there.
    """
    if halve == "iterations" and not all(map(_iteration_limits, points)):
        raise InputError(f'halve = "iterations" needs a max_iter, which {points[0].label} lacks.')
    kept = [len(points)]
    while kept[-1] > _FINALISTS:
        kept.append(max(_FINALISTS, math.ceil(kept[-1] / _THINNING)))
    shortens = halve == "iterations" or (halve == "auto" and iterates)
    return [
        Round(
            1 if halve == "iterations" else _PEOPLE ** (before_last - shortens),
            _ITERATIONS**before_last if shortens else 1,
            count,
        )
        for before_last, count in zip(range(len(kept) - 1, 0, -1), kept[1:], strict=True)
    ]


def _iteration_limits(point: Point) -> dict[str, int]:
    own = point.parameters.items()
    return {name: limit for name, limit in own if name.endswith("max_iter") and type(limit) is int}


def shortened(point: Point, share: float) -> Point:
    """The point with this share of its iterations, rounded up."""
    if share == 1:
        return point
    estimator = deepcopy(point.estimator)
    for name, limit in _iteration_limits(point).items():
        set_parameter(estimator, name, math.ceil(round(share * limit, 6)) if limit > 0 else limit)
    return Point.of(estimator, point.given, point.label)


def reduced(trial: Trial, share: float, seed: int) -> Trial:
    """The trial with this share of its training people or, where they are few, of their frames.

    A larger share keeps the people and the frames of a smaller one.
    """
    people = generator("halving", seed, trial.train.key).permutation(
        np.unique(trial.train.subjects)
    )
    count = min(len(people), max(_FEWEST_PEOPLE, math.ceil(share * len(people))))
    trial = trial.trained_on(people[:count])
    if count > _FEWEST_PEOPLE:
        return trial
    most = math.ceil(trial.train.sizes.max() * share * len(people) / count)
    return replace(trial, train=capped(trial.train, max(_FEWEST_FRAMES, most), seed))
