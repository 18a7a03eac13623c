"""Graph embedding: scatter matrices of weighted pairs, and the directions that separate two."""

from typing import Any

import numpy as np


def squared_lengths(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows).astype(np.float64)


def squared_distances(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    squared = (-2 * left) @ right.T
    squared += np.einsum("ij,ij->i", left, left)[:, None]
    squared += np.einsum("ij,ij->i", right, right)
    return np.maximum(squared, 0, out=squared)


def pair_scatter(rows: np.ndarray, weights: Any, part: slice = slice(None)) -> np.ndarray:
    """½ Σᵢⱼ wᵢⱼ (xᵢ − xⱼ)(xᵢ − xⱼ)ᵀ for symmetric weights, dense or sparse.

    Given only the rows `part` of the weights, it is their term of that sum.
    """
    pull = weights.sum(axis=1)[:, None] * rows[part] - weights @ rows
    scatter = (rows[part].T @ pull).astype(np.float64)
    return (scatter + scatter.T) / 2


def group_means(rows: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and size of groups 0, 1, …, none of which is empty."""
    sizes = np.bincount(groups)
    ordered = rows[np.argsort(groups, kind="stable")]
    sums = np.add.reduceat(ordered, np.cumsum(sizes) - sizes, dtype=np.float64)
    return sums / sizes[:, None], sizes


def class_scatters(rows: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fisher's scatters between and within classes."""
    means, sizes = group_means(rows, labels)
    spread, residuals = means - sizes @ means / len(rows), rows - means[labels]
    return (spread.T * sizes) @ spread, residuals.T @ residuals


def discriminants(
    apart: np.ndarray, together: np.ndarray, most: int | None, shrinkage: float
) -> np.ndarray:
    """Rows v with the largest vᵀ·apart·v at vᵀ(together + t·I)v = 1, best first.

    t is `shrinkage` times the mean eigenvalue of `together`. Directions in which `apart` vanishes
    are left out, but one direction is always given.
    """
    spreads, axes = np.linalg.eigh(together)
    spreads = np.maximum(spreads, 0)
    scale = max(spreads.mean(), 1e-6 * np.trace(apart) / len(apart)) or 1.0
    whitening = axes / np.sqrt(spreads + shrinkage * scale)
    ratios, vectors = np.linalg.eigh(whitening.T @ apart @ whitening)
    kept = max(1, np.count_nonzero(ratios > 1e-9 * ratios[-1]))
    return vectors.T[::-1][:kept][:most] @ whitening.T
