"""Ranked candidates for each probe, and whether the first is a match or merely the nearest.

`evaluation.open_set` calibrates the thresholds. A score is accepted when it is above its threshold.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sfdl_dask.data.sets import Sets, as_sets
from sfdl_dask.errors import InputError
from sfdl_dask.methods.parameters import whole

TAIL = 30  # the highest impostor scores, from which rarer ones are extrapolated


class Candidate(NamedTuple):
    subject: Any
    score: float


@dataclass(frozen=True)
class Identity:
    """`accepted` and `threshold` are None for a model without a threshold."""

    probe: str
    candidates: list[Candidate]  # nearest first
    accepted: bool | None
    threshold: float | None

    @property
    def subject(self) -> Any:
        """The nearest subject. It is a match only if `accepted`."""
        return self.candidates[0].subject

    @property
    def score(self) -> float:
        return self.candidates[0].score


def _gallery_threshold(highest: np.ndarray, count: int, rate: float) -> float:
    """The score that a share `rate` of impostor pairs exceed, given the highest of `count`.

    Past what was seen, the tail is taken as exponential. Bounded scores fall off faster.
    """
    if place := int(rate * (count + 1) + 1e-9):
        return float(highest[min(place, len(highest)) - 1])
    tail = highest[: max(2, min(TAIL, count // 2))]
    scale = (tail[:-1] - tail[-1]).mean()
    return float(max(highest[0], tail[-1] + scale * np.log(len(tail) / (count + 1) / rate)))


def thresholds(model: Any, sizes: np.ndarray, gallery_size: int | None = None) -> np.ndarray | None:
    """The threshold for probes of these numbers of frames, or None if the model has none.

    Against a gallery, each of its sets gets an equal share of the false accept rate.
    """
    if not (calibration := model.calibration_.open_set):
        return None
    if gallery_size is None:
        by_level = calibration.thresholds
    elif pairs := calibration.pairs:
        rate = calibration.far / gallery_size
        by_level = [_gallery_threshold(row, pairs, rate) for row in calibration.impostor_scores]
    else:
        by_level = None
    if by_level is None:
        return None
    return np.array(by_level)[np.searchsorted(calibration.frames, sizes, side="right") - 1]


def subject_scores(model: Any, probes: Sets, gallery: Sets | None) -> tuple[np.ndarray, np.ndarray]:
    """The sorted subjects, trained or in the gallery, and the scores (probes, subjects)."""
    if gallery is None:
        if not hasattr(model, "decision_function"):
            raise InputError(f"The method {model.name} matches against stills. Give a gallery.")
        return model.classes_, model.decision_function(probes)
    if not hasattr(model, "match"):
        raise InputError(f"The method {model.name} knows its own subjects only, and no gallery.")
    order = np.argsort(gallery.labelled().subjects, kind="stable")
    subjects, starts = np.unique(gallery.subjects[order], return_index=True)
    return subjects, np.maximum.reduceat(model.match(gallery, probes)[:, order], starts, axis=1)


def identify(
    model: Any, probes: Any, *, gallery: Any = None, labels: Any = None, top: int = 1
) -> list[Identity]:
    """The `top` nearest subjects of each probe: trained ones, or those of a labelled `gallery`."""
    top, probes = whole("top", top), as_sets(probes)
    gallery = None if gallery is None else as_sets(gallery, labels)
    subjects, scores = subject_scores(model, probes, gallery)
    limits = thresholds(model, probes.sizes, None if gallery is None else len(gallery))
    found = []
    for i, row in enumerate(scores):
        order = np.argsort(-row, kind="stable")[:top]
        candidates = list(map(Candidate, subjects[order].tolist(), row[order].tolist()))
        limit = None if limits is None else float(limits[i])
        accepted = None if limit is None else candidates[0].score > limit
        found.append(Identity(str(probes.names[i]), candidates, accepted, limit))
    return found
