"""Asking a model for its scores, and for the highest of very many."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from sfdl_dask.data.sets import Sets
from sfdl_dask.errors import InputError
from sfdl_dask.methods.interfaces import Identifies, Matches, Tiles, supports

_SCORES_AT_ONCE = 2**24
_GROUP = 32  # columns, of which only the highest is looked at unless it is among the best


def finite(scores: np.ndarray) -> np.ndarray:
    """Minus infinity is a fair score for "not this subject"; NaN would win or lose at random."""
    values = np.asarray(scores, np.float64)
    if np.isnan(values).any():
        raise FloatingPointError("The method gave NaN scores.")
    return np.nan_to_num(values)


def stock_threshold(model: Any) -> float | None:
    """The network's published threshold, if the model's scores are its plain cosines."""
    return getattr(model, "stock_threshold_", None)


def check_can_choose(model: Any, *, gallery: bool) -> None:
    """Refuse a method that cannot choose among a gallery's people, or else among its own."""
    if gallery and not supports(model, Matches):
        raise InputError(f"The method {model.name} knows its own subjects only. Drop --gallery.")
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

    @cached_property
    def tiles(self) -> Any:
        """The model's own way through many scores, for which it describes the gallery once."""
        return self.model.tiles(self.gallery) if supports(self.model, Tiles) else None

    def scores(self, probes: Sets) -> np.ndarray:
        """Shaped (probes, subjects). A subject scores as the closest of their sets."""
        return _by_subject(self._of_sets(probes), self.starts)

    def _of_sets(self, probes: Sets) -> np.ndarray:
        if self.gallery is None:
            return np.asarray(self.model.decision_function(probes))
        return np.asarray(self.model.match(self.gallery, probes))

    def nearest(self, probes: Sets, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Each probe's `count` nearest subjects by position, and their scores, a tile at a time."""
        rank = partial(_ranked, starts=self.starts, count=count)
        if self.tiles:
            parts = self.tiles(probes, rank)
        else:
            step = max(1, _SCORES_AT_ONCE // len(self.gallery or self.names))
            parts = [rank(self._of_sets(probes[i : i + step])) for i in range(0, len(probes), step)]
        positions, scores = map(np.concatenate, zip(*parts, strict=True))
        return positions, finite(scores)


def subject_scores(model: Any, probes: Sets, gallery: Sets | None) -> tuple[np.ndarray, np.ndarray]:
    """The sorted subjects, trained or in the gallery, and all the scores (probes, subjects)."""
    subjects = Subjects(model, gallery)
    return subjects.names, subjects.scores(probes)


def _ranked(scores: np.ndarray, starts: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    return highest(_by_subject(scores, starts), count)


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
