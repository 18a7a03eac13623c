"""Asking a model for its scores, and for the highest of very many."""

from functools import cached_property
from typing import Any

import numpy as np

from sfdl_dask.data.sets import Sets
from sfdl_dask.errors import InputError
from sfdl_dask.methods.interfaces import HasPoints, Identifies, Matches, supports
from sfdl_dask.runtime.resources import in_place_if_few
from sfdl_dask.runtime.tasks import compute, share, task

_SCORES_AT_ONCE, _SCORES_IN_A_TILE, _PROBES_FOR_A_TASK = 2**24, 2**22, 1024
_GROUP = 32  # columns, of which only the highest is looked at unless it is among the best


def finite(scores: np.ndarray) -> np.ndarray:
    """Minus infinity is a fair score for "not this subject"; NaN would win or lose at random."""
    values = np.asarray(scores, np.float64)
    if np.isnan(values).any():
        raise FloatingPointError("The method gave NaN scores.")
    return np.nan_to_num(values)


def check_can_choose(model: Any, *, gallery: bool) -> None:
    """Refuse a method that cannot choose among a gallery's people, or else among its own."""
    if gallery and not supports(model, Matches):
        raise InputError(
            f"The method {model.name} knows its own subjects only. Drop the --gallery."
        )
    if not gallery and not supports(model, Identifies):
        raise InputError(f"The method {model.name} matches against stills. Give --gallery.")


class Subjects:
    """The people to choose among: the model's own, or a gallery's. Their `names` are sorted."""

    def __init__(self, model: Any, gallery: Sets | None) -> None:
        check_can_choose(model, gallery=gallery is not None)
        self.model, self.gallery = model, gallery
        if gallery is None:
            self.names, self.starts = model.classes_, np.arange(len(model.classes_))
        else:
            self.gallery = gallery.take(np.argsort(gallery.labelled().subjects, kind="stable"))
            self.names, self.starts = np.unique(self.gallery.subjects, return_index=True)

    def scores(self, probes: Sets) -> np.ndarray:
        """Shaped (probes, subjects). A subject scores as the closest of their sets."""
        if self.gallery is None:
            return np.asarray(self.model.decision_function(probes))
        return _by_subject(self.model.match(self.gallery, probes), self.starts)

    @cached_property
    def points(self) -> np.ndarray | None:
        """The gallery's, if the model matches by a product."""
        if self.gallery is None or not supports(self.model, HasPoints):
            return None
        return self.model.points(self.gallery, gallery=True)

    def nearest(self, probes: Sets, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Each probe's `count` nearest subjects by position, and their scores, a tile at a time."""
        if self.points is None:
            step = max(1, _SCORES_AT_ONCE // len(self.gallery or self.names))
            tiles = (probes[i : i + step] for i in range(0, len(probes), step))
            parts = [highest(self.scores(tile), count) for tile in tiles]
        else:
            rows, known = self.model.points(probes, gallery=False), share("gallery", self.points)
            tiles = (
                rows[i : i + _PROBES_FOR_A_TASK] for i in range(0, len(rows), _PROBES_FOR_A_TASK)
            )
            with in_place_if_few(len(rows)):
                parts = compute(task("rank", _ranked, t, known, self.starts, count) for t in tiles)
        positions, scores = _joined(parts)
        return positions, finite(scores)


def _ranked(
    rows: np.ndarray, gallery: np.ndarray, starts: np.ndarray, count: int
) -> tuple[np.ndarray, ...]:
    step = max(1, _SCORES_IN_A_TILE // len(gallery))
    tiles = (rows[i : i + step] @ gallery.T for i in range(0, len(rows), step))
    return _joined([highest(_by_subject(tile, starts), count) for tile in tiles])


def _joined(parts: list[Any]) -> tuple[np.ndarray, ...]:
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def _by_subject(scores: np.ndarray, starts: np.ndarray) -> np.ndarray:
    one_each = len(starts) == scores.shape[1]
    return scores if one_each else np.maximum.reduceat(scores, starts, axis=1)


def highest(scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The columns of each row's `count` highest scores, falling, and those scores."""
    (height, width), groups = scores.shape, scores.shape[1] // _GROUP
    if count == 1:
        columns = scores.argmax(axis=1)[:, None]
    elif groups < 2 * count:
        columns = np.argsort(-scores, axis=1, kind="stable")[:, :count]
    else:  # the highest lie in the groups whose own highest are highest
        peaks = scores[:, : _GROUP * groups].reshape(height, _GROUP, groups).max(axis=1)
        chosen = np.argpartition(peaks, -count, axis=1)[:, None, -count:]
        members = (chosen + groups * np.arange(_GROUP)[:, None]).reshape(height, -1)
        columns = np.hstack([members, np.tile(np.arange(_GROUP * groups, width), (height, 1))])
        best = np.argpartition(np.take_along_axis(scores, columns, 1), -count, axis=1)[:, -count:]
        columns = np.take_along_axis(columns, best, 1)
        order = np.lexsort((columns, -np.take_along_axis(scores, columns, 1)))
        columns = np.take_along_axis(columns, order, 1)
    return columns, np.take_along_axis(scores, columns, 1)
