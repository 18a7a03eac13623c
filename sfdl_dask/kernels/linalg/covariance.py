"""The scatter of rows, summed part by part. PCA, whitening and the paper's start all use it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np


class Scatter(NamedTuple):
    """Of runs of rows with one label each. A label may have several runs.

    Each run is taken about its own mean, which single precision sums without cancellation.
    """

    upper: np.ndarray  # the upper triangle, row by row: half the bytes to keep and send
    means: np.ndarray
    counts: np.ndarray
    labels: np.ndarray

    def matrix(self) -> np.ndarray:
        side = self.means.shape[1]
        full = np.empty((side, side), self.upper.dtype)
        for i, row in enumerate(np.split(self.upper, np.cumsum(np.arange(side, 1, -1)))):
            full[i, i:] = full[i:, i] = row
        return full


def scatter(rows: np.ndarray, labels: np.ndarray | None = None, *, centred: bool = True) -> Scatter:
    """`labels` is sorted. Uncentred, it is rowsᵀ·rows, in double precision to show the rank."""
    labels = np.zeros(len(rows), int) if labels is None else labels
    present, firsts, counts = np.unique(labels, return_index=True, return_counts=True)
    means: np.ndarray = np.zeros((len(counts), rows.shape[1]))
    if centred:
        runs = np.split(rows, firsts[1:])
        means = np.array([run.mean(axis=0, dtype=np.float64) for run in runs], np.float32)
    offsets = rows - (means if len(means) == 1 else np.repeat(means, counts, axis=0))
    upper = np.concatenate([row[i:] for i, row in enumerate(offsets.T @ offsets)])
    return Scatter(upper, means, counts, present)


def merged(parts: Iterable[Scatter]) -> Scatter:
    """Holds one part's matrix at a time, if they come from a generator."""
    upper, others = None, []
    for own, *other in parts:
        upper = own.copy() if upper is None else np.add(upper, own, out=upper)
        others.append(other)
    assert upper is not None
    return Scatter(upper, *map(np.concatenate, zip(*others, strict=True)))


def about_labels(runs: Scatter) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean, the scatter within labels, and rows whose scatter is that between them."""
    _, firsts, owner = np.unique(runs.labels, return_index=True, return_inverse=True)
    counts = np.add.reduceat(runs.counts, firsts)[:, None]
    sums = np.add.reduceat(runs.means * runs.counts[:, None], firsts)
    mean, means = sums.sum(axis=0) / counts.sum(), sums / counts
    apart = (np.sqrt(runs.counts)[:, None] * (runs.means - means[owner])).astype(np.float32)
    apart = apart[runs.counts < counts[owner, 0]]
    between = (np.sqrt(counts) * (means - mean)).astype(np.float32)
    within = runs.matrix()
    if len(apart):
        within += apart.T @ apart
    return mean.astype(np.float32), within, between
