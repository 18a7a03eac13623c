"""The directions in which frames vary most, measured against each subject's own variation."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from sfdl_dask.kernels.eigen import eigh

_PASSES, _SPARE = 3, 32
# Subjects' own variation counts as at least this share of the total, or rounding would be whitened.
_LEAST_WITHIN = 0.01


class Scatter(NamedTuple):
    """Of runs of rows, each of one subject. A subject may have several runs."""

    within: np.ndarray  # about each run's mean
    means: np.ndarray
    counts: np.ndarray
    labels: np.ndarray


def scatter(rows: np.ndarray, labels: np.ndarray) -> Scatter:
    """`labels` is sorted."""
    present, firsts, counts = np.unique(labels, return_index=True, return_counts=True)
    runs = np.split(rows, firsts[1:])
    means = np.array([run.mean(axis=0, dtype=np.float64) for run in runs], np.float32)
    centred = rows - np.repeat(means, counts, axis=0)
    return Scatter(centred.T @ centred, means, counts, present)


def merged(parts: list[Scatter]) -> Scatter:
    withins, *others = zip(*parts, strict=True)
    within = withins[0].copy()
    for other in withins[1:]:
        within += other
    return Scatter(within, *map(np.concatenate, others))


def _about_subjects(runs: Scatter) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean, the within-subject scatter, and rows whose scatter is the between-subject one."""
    _, firsts, owner = np.unique(runs.labels, return_index=True, return_inverse=True)
    counts = np.add.reduceat(runs.counts, firsts)[:, None]
    sums = np.add.reduceat(runs.means * runs.counts[:, None], firsts)
    mean, means = sums.sum(axis=0) / counts.sum(), sums / counts
    apart = (np.sqrt(runs.counts)[:, None] * (runs.means - means[owner])).astype(np.float32)
    apart = apart[runs.counts < counts[owner, 0]]
    between = (np.sqrt(counts) * (means - mean)).astype(np.float32)
    return mean.astype(np.float32), runs.within + apart.T @ apart, between


def whitening(
    runs: Scatter, count: int, strength: float, n_features: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """The mean, and as rows the `count` leading v of S_t v = λBv; None if no row differs.

    B = I + strength · S_w / (S_w's mean eigenvalue), and vᵀBv = 1. Past the rank of S_t the rows
    are seeded random directions, which leave room for people whom training did not see.
    """
    mean, within, between = _about_subjects(runs)
    total = float(np.trace(within) + np.vdot(between, between))
    if total < 1e-12 * runs.counts.sum():
        return None
    side, spread = len(within), float(np.trace(within)) + _LEAST_WITHIN * total
    metric = within * np.float32(strength * n_features / spread)
    metric[np.diag_indices(side)] += 1
    root = linalg.cholesky(metric.T, lower=True, overwrite_a=True, check_finite=False)

    def unwhiten(columns: np.ndarray) -> np.ndarray:
        return linalg.solve_triangular(root, columns, lower=True, trans="T", check_finite=False)

    def times_scatter(columns: np.ndarray) -> np.ndarray:
        raw = unwhiten(columns)
        image = within @ raw + between.T @ (between @ raw)
        return linalg.solve_triangular(root, image, lower=True, check_finite=False)

    if count + _SPARE >= side:
        basis = np.eye(side, dtype=np.float32)
    else:
        basis = np.random.default_rng(0).standard_normal((side, count + _SPARE), np.float32)
        for _ in range(_PASSES):
            image = times_scatter(basis)
            image += np.float32(1e-4 * np.linalg.norm(image) / np.linalg.norm(basis)) * basis
            basis = linalg.qr(image, mode="economic", overwrite_a=True, check_finite=False)[0]
    turn = eigh(basis.T @ times_scatter(basis))[1][:, ::-1][:, :count]
    return mean, np.ascontiguousarray(unwhiten(basis @ turn).T)
