"""Orthonormal bases of rows, cut at their numerical rank, and distances to them."""

import numpy as np

from sfdl_dask.kernels.jit import ordered_kernel

# Directions with less than this share of the top one's energy are float32 rounding.
_NEGLIGIBLE = 1e-10


def _fix_signs(directions: np.ndarray) -> np.ndarray:
    largest = np.abs(directions).argmax(axis=1)[:, None]
    signs = np.sign(np.take_along_axis(directions, largest, axis=1))
    return np.ascontiguousarray(directions * signs, np.float32)


def _eigenpairs(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    energies, vectors = np.linalg.eigh(gram)
    kept = np.flatnonzero(energies > _NEGLIGIBLE * max(energies[-1], 0))[::-1]
    return energies[kept], vectors.T[kept]


def gram(rows: np.ndarray) -> np.ndarray:
    """rowsᵀ·rows, in float64 so that the rank can be read from it."""
    rows = rows.astype(np.float64, copy=False)
    return rows.T @ rows


def directions_of_gram(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues (falling) and eigenvectors (float32 rows) of a Gram matrix, up to its rank."""
    energies, vectors = _eigenpairs(matrix)
    return energies, _fix_signs(vectors)


def directions_of_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`directions_of_gram(gram(rows))`, by way of the smaller Gram matrix."""
    if not len(rows):
        return np.zeros(0), rows.astype(np.float32)
    if len(rows) >= rows.shape[1]:
        return directions_of_gram(gram(rows))
    energies, vectors = _eigenpairs(gram(rows.T))
    return energies, _fix_signs(vectors @ rows / np.sqrt(energies)[:, None])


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
