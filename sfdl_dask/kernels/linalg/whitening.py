"""The directions in which frames vary most, measured against each subject's own variation."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy import linalg

from sfdl_dask.kernels.linalg.eigen import eigh

_SPARE = 32
# Subjects' own variation counts as at least this share of the total, or rounding would be whitened.
_LEAST_WITHIN = 0.01


class Scatter(NamedTuple):
    """Of runs of rows, each of one subject. A subject may have several runs."""

    within: np.ndarray  # about each run's mean
    means: np.ndarray
    counts: np.ndarray
    labels: np.ndarray


class Spread(NamedTuple):
    """How training rows vary. Their metric is B = I + weight · S_w."""

    mean: np.ndarray
    within: np.ndarray  # S_w
    between: np.ndarray  # rows whose scatter is S_t − S_w
    weight: float  # the strength, over about S_w's mean eigenvalue
    n_features: int


def scatter(rows: np.ndarray, labels: np.ndarray) -> Scatter:
    """`labels` is sorted."""
    present, firsts, counts = np.unique(labels, return_index=True, return_counts=True)
    runs = np.split(rows, firsts[1:])
    means = np.array([run.mean(axis=0, dtype=np.float64) for run in runs], np.float32)
    centred = rows - np.repeat(means, counts, axis=0)
    return Scatter(centred.T @ centred, means, counts, present)


def merged(parts: Iterable[Scatter]) -> Scatter:
    """Holds one part's matrix at a time, if they come from a generator."""
    within, others = None, []
    for own, *other in parts:
        within = own.copy() if within is None else np.add(within, own, out=within)
        others.append(other)
    assert within is not None
    return Scatter(within, *map(np.concatenate, zip(*others, strict=True)))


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


def _leading(
    times: Callable[[np.ndarray], np.ndarray], side: int, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """A product's falling eigenvalues and its eigenvectors (columns), by subspace iteration."""
    if count + _SPARE >= side:
        basis = np.eye(side, dtype=np.float32)
    else:
        basis = np.random.default_rng(0).standard_normal((side, count + _SPARE), np.float32)
        for _ in range(1 if count >= 512 else 3):  # so many hold what matters after one pass
            image = times(basis)
            image += np.float32(1e-4 * np.linalg.norm(image) / np.linalg.norm(basis) or 1) * basis
            basis = linalg.qr(image, mode="economic", overwrite_a=True, check_finite=False)[0]
    values, turn = eigh(basis.T @ times(basis))
    return values[::-1][:count], basis @ turn[:, ::-1][:, :count]


def spread(runs: Scatter, strength: float, n_features: int) -> Spread | None:
    """None if no row differs. `runs` may be coordinates in fewer than `n_features` dimensions."""
    mean, within, between = _about_subjects(runs)
    total = float(np.trace(within) + np.vdot(between, between))
    if total < 1e-12 * runs.counts.sum():
        return None
    weight = strength * n_features / (float(np.trace(within)) + _LEAST_WITHIN * total)
    return Spread(mean, within, between, weight, n_features)


def whitening(spread: Spread, count: int) -> np.ndarray:
    """As rows, the `count` leading v of S_t v = λBv, with vᵀBv = 1.

    Past the rank of S_t they are seeded random directions.
    """
    _, within, between, weight, _ = spread
    metric = within * np.float32(weight)
    metric[np.diag_indices(len(metric))] += 1
    root = linalg.cholesky(metric.T, lower=True, overwrite_a=True, check_finite=False)

    def unwhiten(columns: np.ndarray) -> np.ndarray:
        return linalg.solve_triangular(root, columns, lower=True, trans="T", check_finite=False)

    def times_scatter(columns: np.ndarray) -> np.ndarray:
        raw = unwhiten(columns)
        image = within @ raw + between.T @ (between @ raw)
        return linalg.solve_triangular(root, image, lower=True, check_finite=False)

    return np.ascontiguousarray(unwhiten(_leading(times_scatter, len(root), count)[1]).T)


def nuisance(spread: Spread, count: int) -> tuple[np.ndarray, float]:
    """Rows U and a number g for which g·(I − UᵀU) is about B^(−1/2), in every dimension.

    U spans the `count` directions in which subjects vary most. The others get their mean variance.
    """
    _, within, _, weight, n_features = spread
    variances, directions = _leading(within.__matmul__, len(within), count)
    rest = max(float(np.trace(within) - variances.sum()), 0) / max(n_features - count, 1)
    kept = np.sqrt((1 + weight * rest) / (1 + weight * np.maximum(variances, rest)))
    rows = np.ascontiguousarray((directions * np.sqrt(1 - kept)).T, np.float32)
    return rows, (1 + weight * rest) ** -0.5
