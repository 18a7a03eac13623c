"""Differences between two rows that were tested on identical splits."""

from typing import NamedTuple

import numpy as np
from pandas import factorize
from scipy.special import stdtrit

from sfdl_dask.report.rows import Row

INTERVALS = (
    "Differences are paired on identical tests, and bold where their 95% interval excludes zero. "
    "Intervals allow for tests that share a fold or a subject, but not for multiple comparisons."
)
ONE_FOLD = "With one fold, they leave out the variation between splits."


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


def _clustered(residuals: np.ndarray, clusters: np.ndarray) -> tuple[float, int]:
    """The variance of a sum whose terms are independent only between clusters, and their number."""
    sums = np.bincount(factorize(clusters)[0], residuals)
    return float(sums @ sums) * len(sums) / max(1, len(sums) - 1), len(sums)


def margin(gaps: np.ndarray, folds: np.ndarray, people: np.ndarray) -> float | None:
    """Half the 95% interval of the mean over folds of each fold's mean gap.

    A fold's probes share a model, and a person's recur in many folds, so a t-test on the folds'
    means is far too confident. This is the two-way clustered variance instead.
    """
    folds, people = factorize(folds)[0], factorize(people)[0]
    sizes = np.bincount(folds)
    weights = 1 / (len(sizes) * sizes[folds])
    residuals = weights * (gaps - weights @ gaps)
    (by_fold, n_folds), (by_person, n_people), (by_both, _) = (
        _clustered(residuals, clusters) for clusters in (folds, people, people * len(sizes) + folds)
    )
    variance = max(by_fold + by_person - by_both, by_fold, by_person)
    if variance < 1e-20:
        return None
    freedom = min(count for count in (n_folds, n_people) if count > 1) - 1
    return float(stdtrit(freedom, 0.975) * np.sqrt(variance))


def outcomes(row: Row, folds: list[int]) -> tuple[np.ndarray, ...]:
    """For each test in these folds: 1 if it is right, its fold, and whom it tests."""
    if row.summary["task"] == "verification":
        same, people = row.values("same"), row.values("probe")
        tested, right = same >= 0, row.values("accepted") == same
    else:
        rank, people = row.values("rank"), row.values("subject")
        tested, right = rank > 0, rank == 1
        if row.summary["far"]:
            right &= row.values("accepted") == 1
    fold = np.broadcast_to(row.values("fold")[:, None], tested.shape)
    tested &= np.isin(row.values("fold"), folds)[:, None]
    return right[tested].astype(float), fold[tested], people[tested]


def difference(row: Row, other: Row) -> Difference | None:
    """`row` less `other`, over the folds that both have finished."""
    if not (shared := sorted(row.folds.keys() & other.folds.keys())):
        return None
    (ours, folds, people), (theirs, _, _) = outcomes(row, shared), outcomes(other, shared)
    gaps = np.array([row.folds[fold] - other.folds[fold] for fold in shared])
    wins, ties, losses = (int(np.sum(np.sign(gaps) == sign)) for sign in (1, 0, -1))
    return Difference(float(gaps.mean()), margin(ours - theirs, folds, people), wins, ties, losses)
