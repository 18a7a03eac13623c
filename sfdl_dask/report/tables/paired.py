"""Differences between two rows that were tested on identical splits."""

from typing import NamedTuple

import numpy as np
from pandas import factorize
from scipy.special import stdtrit

from sfdl_dask.report.comparisons import Row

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
    """The variance of a sum whose terms are independent unless they share a cluster.

    Each term is in the one or two clusters of its row. Also gives the number of clusters.
    """
    first, second = np.sort(_numbered(clusters))[:, [0, -1]].T
    count, two = second.max() + 1, first != second
    sums = np.bincount(first, residuals, count) + np.bincount(second, residuals * two, count)
    twice = np.bincount(_numbered(first * count + second), residuals * two)
    return float(sums @ sums - twice @ twice) * count / max(1, count - 1), count


def _numbered(values: np.ndarray) -> np.ndarray:
    return factorize(values.ravel())[0].reshape(values.shape)


def margin(gaps: np.ndarray, folds: np.ndarray, people: np.ndarray) -> float | None:
    """Half the 95% interval of the mean over folds of each fold's mean gap.

    A fold's tests share a model, and a person's recur in many folds, so a t-test on the folds'
    means is far too confident. This is the two-way clustered variance instead. `people` has one
    entry for each probe, or two for each pair.
    """
    folds, people = _numbered(folds), _numbered(people).reshape(len(gaps), -1)
    sizes = np.bincount(folds)
    weights = 1 / (len(sizes) * sizes[folds])
    residuals, folds = weights * (gaps - weights @ gaps), folds[:, None]
    (by_fold, n_folds), (by_person, n_people), (by_both, _) = (
        _clustered(residuals, clusters) for clusters in (folds, people, people * len(sizes) + folds)
    )
    variance = max(by_fold + by_person - by_both, by_fold, by_person)
    if variance < 1e-20:
        return None
    freedom = min(count for count in (n_folds, n_people) if count > 1) - 1
    return float(stdtrit(freedom, 0.975) * np.sqrt(variance))


def _people_of_pairs(row: Row) -> np.ndarray:
    """Shaped (folds, pairs, 2). A set whose subject was not recorded stands for its person."""
    sets = np.dstack([row.values("probe"), row.values("other")])
    subjects = np.dstack([row.values("subject"), row.values("other_subject")])
    return np.where(subjects == "", sets, subjects) if subjects.size else sets


def outcomes(row: Row, folds: list[int]) -> tuple[np.ndarray, ...]:
    """For each test in these folds: 1 if it is right, its fold, and whom it tests."""
    if row.summary["task"] == "verification":
        same, people = row.values("same"), _people_of_pairs(row)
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
