"""From the scores of pairs to decisions: SILD and thresholds.

A pair is accepted when its score is above the threshold.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from sfdl_dask.data.sets import Sets, as_sets
from sfdl_dask.errors import InputError
from sfdl_dask.methods import parameters as check
from sfdl_dask.runtime.threads import one_blas_thread

SHRINKAGE = 1.0  # added to the within-person scatter, in mean eigenvalues


class Sild(NamedTuple):
    """Side-information based linear discriminant analysis (Kan et al., 2011) of signatures."""

    mean: np.ndarray
    projection: np.ndarray

    @classmethod
    def fit(cls, signatures: np.ndarray, pairs: np.ndarray, same: np.ndarray) -> "Sild":
        """Solve S_b v = λ S_w v, where both are mean outer products of the pairs' differences.

        S_w, from the pairs of one person, is shrunk. Directions in which two people differ no
        more than one person does are dropped.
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
        return cls(points[np.unique(pairs)].mean(axis=0), directions[:, -kept:])

    def score(self, signatures: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """The cosine of each pair's projected signatures."""
        with one_blas_thread():
            points = (_root(signatures) - self.mean) @ self.projection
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
        metric = Sild.fit(signatures, pairs[~held], same[~held])
        scores[held] = metric.score(signatures, pairs[held])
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


def pairs_needed(far: float) -> int:
    """The fewest impostor scores from which a false accept rate can be promised."""
    if not 0 < far < 1:
        raise InputError(f"The false accept rate must lie between 0 and 1; got {far}.")
    return int(np.ceil(1 / far - 1e-9)) - 1


def threshold_at_far(impostor_scores: np.ndarray, far: float) -> float:
    """The lowest threshold that one more impostor exceeds with probability `far` at most."""
    count = len(impostor_scores)
    if count < max(1, pairs_needed(far)):
        raise InputError(
            f"A false accept rate of {far:g} needs {pairs_needed(far)} impostor scores or more; "
            f"there are {count}. Ask for a higher rate, or add people."
        )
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
    extras = {}
    if sild:
        signatures = model.signatures(sets)
        scores = cross_fitted_scores(signatures, pairs, same, groups)
        metric = Sild.fit(signatures, pairs, same)
        extras = {"sild_mean": metric.mean, "sild_projection": metric.projection}
    else:
        scores = finite(model.score_pairs(sets, pairs))
    level = balanced_threshold(scores, same) if far is None else threshold_at_far(scores[~same], far)
    found = {"threshold": level, "far": far, "pairs": len(pairs)}
    model.fitted_ = model.fitted | extras | {"verification": found}


def threshold_of(model: Any) -> float:
    """The threshold that `calibrate_on_pairs` set."""
    return float(model.fitted["verification"]["threshold"])


def finite(scores: np.ndarray) -> np.ndarray:
    """Minus infinity is a fair score for "not this subject"; NaN would win or lose at random."""
    values = np.asarray(scores, np.float64)
    if np.isnan(values).any():
        raise FloatingPointError("The method gave NaN scores.")
    return np.nan_to_num(values)


def verify(model: Any, sets: Any, pairs: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """The pairs' scores and, if the model is calibrated, whether each shows one person."""
    fitted = model.fitted
    sets, pairs = check.pairs(as_sets(sets), pairs)
    if "sild_projection" in fitted:
        metric = Sild(fitted["sild_mean"], fitted["sild_projection"])
        scores = metric.score(model.signatures(sets), pairs)
    elif hasattr(model, "score_pairs"):
        scores = np.asarray(model.score_pairs(sets, pairs), np.float64)
    else:
        raise InputError(
            f"The method {model.name} cannot compare pairs. It matches videos to stills: "
            "use `sfdl identify --gallery`."
        )
    calibration = fitted.get("verification")
    return scores, scores > calibration["threshold"] if calibration else None
