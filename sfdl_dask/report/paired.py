"""Differences between two rows that were tested on identical splits."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from sfdl_dask.report.rows import Row

OVER_FOLDS = (
    "Differences are paired by fold. Their 95% intervals are Student's, widened for overlapping "
    "training sets (Nadeau and Bengio, 2003), and not for the number of comparisons."
)
WITHIN_A_FOLD = (
    "With one fold, the 95% interval of a difference is over its test people or pairs, and leaves "
    "out the variation between splits."
)


class Difference(NamedTuple):
    """`margin` is half the 95% interval, or None where the differences show no spread."""

    mean: float
    margin: float | None
    wins: int
    ties: int
    losses: int

    @property
    def is_clear(self) -> bool:
        return self.margin is not None and abs(self.mean) > self.margin


def _margin(variance: float, count: int) -> float | None:
    return float(stdtrit(count - 1, 0.975) * np.sqrt(variance)) if variance > 1e-20 else None


def margin_over_folds(differences: np.ndarray, test_to_train: float) -> float | None:
    count = len(differences)
    return _margin(differences.var(ddof=1) * (1 / count + test_to_train), count)


def margin_over_clusters(differences: np.ndarray, clusters: np.ndarray) -> float | None:
    """The clustered standard error: one person's probes succeed and fail together."""
    sums = np.bincount(
        np.unique(clusters, return_inverse=True)[1], differences - differences.mean()
    )
    if (count := len(sums)) < 2:
        return None
    return _margin(count / (count - 1) * float(sums @ sums) / len(differences) ** 2, count)


def _outcomes(row: Row, fold: int) -> tuple[np.ndarray, np.ndarray]:
    """1 for each test item of a fold that is right, and the item's cluster."""
    position = list(row.folds).index(fold)
    items = position, slice(int(row.values("n_test")[position]))
    if row.summary["task"] == "verification":
        right = row.values("accepted")[items] == row.values("same")[items]
        return right.astype(float), np.arange(len(right))
    return (row.values("rank")[items] == 1).astype(float), row.values("subject")[items]


def difference(row: Row, other: Row) -> Difference | None:
    """`row` less `other`, over the folds that both have finished."""
    if not (shared := sorted(row.folds.keys() & other.folds.keys())):
        return None
    gaps = np.array([row.folds[fold] - other.folds[fold] for fold in shared])
    if len(shared) == 1:
        (ours, clusters), (theirs, _) = _outcomes(row, shared[0]), _outcomes(other, shared[0])
        margin = margin_over_clusters(ours - theirs, clusters)
    elif row.summary["task"] == "verification":  # pairs against sets is no ratio: take k-fold's
        margin = margin_over_folds(gaps, 1 / (len(shared) - 1))
    else:
        margin = margin_over_folds(gaps, row.values("n_test").sum() / row.values("n_train").sum())
    wins, ties, losses = (int(np.sum(np.sign(gaps) == sign)) for sign in (1, 0, -1))
    return Difference(float(gaps.mean()), margin, wins, ties, losses)
