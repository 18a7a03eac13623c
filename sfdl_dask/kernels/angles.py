"""Subspaces of sets of rows, and the angles between them."""

from collections.abc import Sequence, Sized

import numpy as np
from scipy.linalg.blas import ssyrk

from sfdl_dask.kernels.subspaces import directions_of_rows

Matrices = Sequence[np.ndarray]

_NEGLIGIBLE = 1e-10  # of a unit row's energy: what centring leaves of equal rows is far below


def starts(parts: Sequence[Sized]) -> np.ndarray:
    """Where each part begins once they are stacked, and where the last ends."""
    return np.cumsum([0, *map(len, parts)])


def cross_products(left: Matrices, right: Matrices) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every row of `left` times every row of `right`, and where each side's matrices start."""
    return np.concatenate(left) @ np.concatenate(right).T, starts(left), starts(right)


def principal_axes(
    rows: np.ndarray, most: int | None = None, energy: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """The leading right singular vectors (float32 rows) and the squared singular values.

    They are the fewest that hold the share `energy`, at most `most`, and never beyond the rank.
    """
    values, axes = directions_of_rows(rows)
    needed = (values > _NEGLIGIBLE) & (np.cumsum(values) - values < energy * values.sum())
    return axes[needed][:most].copy(), values[needed][:most]


def centred_axes(rows: np.ndarray, energy: float = 1.0) -> tuple[np.ndarray, ...]:
    """The rows' mean, and `principal_axes` of the rows around it."""
    mean = rows.mean(axis=0, dtype=np.float64)
    return mean, *principal_axes(rows - mean, energy=energy)


def pad(bases: Matrices) -> np.ndarray:
    """(bases, largest rank, width), filled up with rows of zeros."""
    rank = max(1, *map(len, bases))
    padded = np.zeros((len(bases), rank, bases[0].shape[1]), bases[0].dtype)
    for place, basis in zip(padded, bases, strict=True):
        place[: len(basis)] = basis
    return padded


def overlaps(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left[i] @ right[j].T for all i and j, as one matrix product."""
    width = left.shape[2]
    product = left.reshape(-1, width) @ right.reshape(-1, width).T
    return product.reshape(*left.shape[:2], *right.shape[:2]).swapaxes(1, 2)


def squared_cosines(left: Matrices, right: Matrices) -> np.ndarray:
    """cos² of the principal angles of every pair of bases, largest first, then zeros."""
    blocks = overlaps(pad(left), pad(right)).astype(np.float64, order="C")
    return np.linalg.eigvalsh(blocks @ blocks.swapaxes(2, 3))[..., ::-1].clip(0, 1)


def _packed_scatters(factors: Matrices) -> np.ndarray:
    """The lower triangle of each FᵀF, with the diagonal scaled to count once in a dot product."""
    width = factors[0].shape[1]
    triangle = np.tri(width, dtype=bool)
    packed = np.zeros((len(factors), width * (width + 1) // 2), np.float32)
    for place, factor in zip(packed, factors, strict=True):
        if len(factor):
            scatter = ssyrk(1.0, factor.T).T
            scatter[np.diag_indices(width)] *= np.sqrt(0.5)
            place[:] = scatter[triangle]
    return packed


def scatter_products(left: Matrices, right: Matrices) -> np.ndarray:
    """tr(AᵀA BᵀB) for every A in `left` and B in `right`, by the cheaper of two routes."""
    n_left, n_right, width = sum(map(len, left)), sum(map(len, right)), left[0].shape[1]
    pairs, copying = len(left) * len(right), 100 * (len(left) + len(right))
    if (n_left + n_right + pairs + copying) * width < 2 * n_left * n_right:
        return 2 * (_packed_scatters(left) @ _packed_scatters(right).T).astype(np.float64)
    # A row of zeros keeps empty factors in place in the sums below.
    zeros = np.zeros((1, width), np.float32)
    left, right = ([f if len(f) else zeros for f in side] for side in (left, right))
    squares, a, b = cross_products(left, right)
    squares *= squares
    by_set = np.stack([part.sum(axis=0) for part in np.split(squares, a[1:-1])])
    return np.add.reduceat(by_set, b[:-1], axis=1, dtype=np.float64)
