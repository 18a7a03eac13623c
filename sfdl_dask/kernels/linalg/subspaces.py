"""Orthonormal bases of rows, cut at their numerical rank, and distances to them."""

import numpy as np

from sfdl_dask.kernels.jit import ordered_kernel
from sfdl_dask.kernels.linalg.eigen import leading, peaks_up

# Directions with less than this share of the top one's energy are float32 rounding.
_NEGLIGIBLE = 1e-10


def gram(rows: np.ndarray) -> np.ndarray:
    """rowsᵀ·rows, in float64 so that the rank can be read from it."""
    rows = rows.astype(np.float64, copy=False)
    return rows.T @ rows


def directions_of_gram(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues (falling) and eigenvectors (float32 rows) of a Gram matrix, up to its rank."""
    energies, vectors = leading(matrix, share=_NEGLIGIBLE)
    return energies, np.ascontiguousarray(peaks_up(vectors.T), np.float32)


def directions_of_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`directions_of_gram(gram(rows))`, by way of the smaller Gram matrix."""
    if not len(rows):
        return np.zeros(0), rows.astype(np.float32)
    if len(rows) >= rows.shape[1]:
        return directions_of_gram(gram(rows))
    energies, vectors = leading(gram(rows.T), share=_NEGLIGIBLE)
    directions = np.ascontiguousarray(vectors.T) @ rows / np.sqrt(energies)[:, None]
    return energies, peaks_up(directions).astype(np.float32)


def effective_rank(matrix: np.ndarray) -> float:
    """(Σσ²)²/Σσ⁴: the number of singular values if they are equal, and 1 if one dominates."""
    products = gram(matrix.T)
    return float(np.trace(products) ** 2 / (np.sum(products**2) or 1))


@ordered_kernel
def _sum_squares(coordinates: np.ndarray, starts: np.ndarray, sums: np.ndarray) -> None:
    for subspace in range(len(starts) - 1):
        for axis in range(starts[subspace], starts[subspace + 1]):
            row, total = coordinates[axis], sums[subspace]
            for i in range(len(row)):
                total[i] += row[i] * row[i]


def captured_energy(rows: np.ndarray, bases: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """(rows, subspaces): the squared length of each row's projection on each subspace.

    Subspace p is spanned by the orthonormal `bases[starts[p]:starts[p + 1]]`.
    """
    sums = np.zeros((len(starts) - 1, len(rows)), np.float32)
    together = max(1, 1024 * len(sums) // max(len(bases), 1))  # about 1,024 axes stay in cache
    for first in range(0, len(sums), together):
        bounds = starts[first : first + together + 1]
        coordinates = bases[bounds[0] : bounds[-1]] @ rows.T
        _sum_squares(coordinates, bounds - bounds[0], sums[first : first + together])
    return sums.T
