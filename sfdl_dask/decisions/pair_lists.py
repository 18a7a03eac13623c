"""One threshold from a protocol's list of pairs, and SILD, which is learned from such a list."""

from typing import Any

import numpy as np
import scipy.linalg

from sfdl_dask.data.sets import Sets
from sfdl_dask.decisions.scores import finite
from sfdl_dask.decisions.thresholds import check_rate
from sfdl_dask.errors import InputError
from sfdl_dask.methods.calibration import FixedThreshold, Sild
from sfdl_dask.runtime.threads import one_blas_thread

SHRINKAGE = 1.0  # added to the within-person scatter, in mean eigenvalues


def fit_sild(signatures: np.ndarray, pairs: np.ndarray, same: np.ndarray) -> Sild:
    """Side-information based linear discriminant analysis (Kan et al., 2011).

    Solves S_b v = λ S_w v, where both are mean outer products of the pairs' differences. S_w, from
    the pairs of one person, is shrunk. Directions in which two people differ no more than one
    person does are dropped.
    """
    if same.all() or not same.any():
        raise InputError("SILD needs pairs of one person and pairs of two people.")
    points = _root(signatures)
    differences = points[pairs[:, 0]] - points[pairs[:, 1]]
    with one_blas_thread():
        within, between = (d.T @ d / len(d) for d in (differences[same], differences[~same]))
        ridge = SHRINKAGE * (np.trace(within) or 1.0) / len(within) * np.eye(len(within))
        ratios, directions = scipy.linalg.eigh(between + ridge, within + ridge)
    kept = max(int(np.sum(ratios > 1 + 1e-9)), 2)
    return Sild(mean=points[np.unique(pairs)].mean(axis=0), projection=directions[:, -kept:])


def sild_scores(metric: Sild, signatures: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """The cosine of each pair's projected signatures."""
    with one_blas_thread():
        points = (_root(signatures) - metric.mean) @ metric.projection
    points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-30)
    return np.einsum("ij,ij->i", points[pairs[:, 0]], points[pairs[:, 1]])


def _root(signatures: np.ndarray) -> np.ndarray:
    """Square roots give rare and common votes the same variance."""
    values = np.asarray(signatures, np.float64)
    return np.sign(values) * np.sqrt(np.abs(values))


def cross_fitted_scores(
    signatures: np.ndarray, pairs: np.ndarray, same: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Each pair's score under a SILD that was fitted without its group."""
    scores = np.empty(len(pairs))
    for group in np.unique(groups):
        held = groups == group
        metric = fit_sild(signatures, pairs[~held], same[~held])
        scores[held] = sild_scores(metric, signatures, pairs[held])
    return scores


def balanced_threshold(scores: np.ndarray, same: np.ndarray) -> float:
    """The threshold with the least sum of false accept and false reject rates."""
    if same.all() or not same.any():
        raise InputError("A threshold needs pairs of one person and pairs of two people.")
    levels = np.unique(scores)
    rejected, true_rejected = (
        np.searchsorted(np.sort(part), levels, side="right") / len(part)
        for part in (scores[same], scores[~same])
    )
    best = int(np.argmax(true_rejected - rejected))
    return float(levels[best : best + 2].mean())


def check_pairs(count: int, far: float) -> None:
    """Refuse a rate that so many pairs of different people are too few to measure."""
    check_rate(far, 1 / (count + 1), f"{count:,} pairs of different people")


def threshold_at_far(impostor_scores: np.ndarray, far: float) -> float:
    """The lowest threshold that one more impostor exceeds with probability `far` at most."""
    check_pairs(count := len(impostor_scores), far)
    place = int(np.clip(far * (count + 1) + 1e-9, 1, count))
    return float(np.sort(impostor_scores)[-place])


def calibrate_on_pairs(
    model: Any,
    sets: Sets,
    pairs: np.ndarray,
    same: np.ndarray,
    groups: np.ndarray,
    *,
    far: float | None,
    sild: bool,
) -> None:
    """Set one threshold from a protocol's pairs: at `far`, or else for the best accuracy."""
    metric = None
    if sild:
        signatures = model.signatures(sets)
        scores = cross_fitted_scores(signatures, pairs, same, groups)
        metric = fit_sild(signatures, pairs, same)
    else:
        scores = finite(model.score_pairs(sets, pairs))
    level = (
        balanced_threshold(scores, same) if far is None else threshold_at_far(scores[~same], far)
    )
    found = FixedThreshold(threshold=level, far=far, pairs=len(pairs))
    model.calibration_ = model.calibration_.model_copy(
        update={"verification": found, "sild": metric}
    )
