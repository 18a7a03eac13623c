"""Eigenvectors of large symmetric matrices."""

import numpy as np

from sfdl_dask.kernels.jit import kernel


@kernel
def eigh(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ascending eigenvalues and their vectors (columns), from the lower half, in its precision.

    NumPy's would work in double precision. SciPy's holds the GIL, which for some seconds would
    keep a worker from answering the others.
    """
    return np.linalg.eigh(matrix)


def leading(
    matrix: np.ndarray, count: int | None = None, share: float | None = None, floor: float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """At most `count` falling eigenvalues and their vectors (columns), from the lower half.

    With `share`, they end at the numerical rank: above that share of the largest, and `floor`.
    """
    values, vectors = eigh(matrix)
    rank = len(values) if share is None else np.sum(values > max(share * values[-1], floor))
    return values[::-1][:rank][:count], vectors[:, ::-1][:, :rank][:, :count]


def peaks_up(directions: np.ndarray) -> np.ndarray:
    """Each row with the sign that makes its largest entry positive."""
    largest = np.abs(directions).argmax(axis=1)[:, None]
    return directions * np.sign(np.take_along_axis(directions, largest, axis=1))
