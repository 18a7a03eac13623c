"""The directions in which frames vary most, measured against each subject's own variation."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg

from sfdl_dask.kernels.linalg.covariance import Scatter, about_labels
from sfdl_dask.kernels.linalg.eigen import leading

_SPARE = 32
# Subjects' own variation counts as at least this share of the total, or rounding would be whitened.
_LEAST_WITHIN = 0.01


class Spread(NamedTuple):
    """How training rows vary. Their metric is B = I + weight · S_w."""

    mean: np.ndarray
    within: np.ndarray  # S_w
    between: np.ndarray  # rows whose scatter is S_t − S_w
    weight: float  # the strength, over about S_w's mean eigenvalue
    n_features: int


def _by_iteration(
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
    values, turn = leading(basis.T @ times(basis), count)
    return values, basis @ turn


def spread(runs: Scatter, strength: float, n_features: int) -> Spread | None:
    """None if no row differs. `runs` may be coordinates in fewer than `n_features` dimensions."""
    mean, within, between = about_labels(runs)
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
    if not count:
        return within[:0].copy()
    metric = within * np.float32(weight)
    metric[np.diag_indices(len(metric))] += 1
    root = linalg.cholesky(metric.T, lower=True, overwrite_a=True, check_finite=False)

    def unwhiten(columns: np.ndarray) -> np.ndarray:
        return linalg.solve_triangular(root, columns, lower=True, trans="T", check_finite=False)

    def times_scatter(columns: np.ndarray) -> np.ndarray:
        raw = unwhiten(columns)
        image = within @ raw + between.T @ (between @ raw)
        return linalg.solve_triangular(root, image, lower=True, check_finite=False)

    return np.ascontiguousarray(unwhiten(_by_iteration(times_scatter, len(root), count)[1]).T)


def nuisance(spread: Spread, count: int) -> tuple[np.ndarray, float]:
    """Rows U and a number g for which g·(I − UᵀU) is about B^(−1/2), in every dimension.

    U spans the `count` directions in which subjects vary most. The others get their mean variance.
    """
    _, within, _, weight, n_features = spread
    variances, directions = _by_iteration(within.__matmul__, len(within), count)
    rest = max(float(np.trace(within) - variances.sum()), 0) / max(n_features - count, 1)
    kept = np.sqrt((1 + weight * rest) / (1 + weight * np.maximum(variances, rest)))
    rows = np.ascontiguousarray((directions * np.sqrt(1 - kept)).T, np.float32)
    return rows, (1 + weight * rest) ** -0.5
