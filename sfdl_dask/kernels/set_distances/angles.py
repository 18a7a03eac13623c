"""Subspaces of sets of rows, and the angles between them."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from scipy.sparse import csr_array

from sfdl_dask.kernels.linalg.axes import principal_axes
from sfdl_dask.kernels.ragged import starts_of

Matrices = Sequence[np.ndarray]

_AT_ONCE, _ROWS_AT_ONCE = 64, 1024


def cross_products(left: Matrices, right: Matrices) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every row of `left` times every row of `right`, and where each side's matrices start."""
    return np.concatenate(left) @ np.concatenate(right).T, starts_of(left), starts_of(right)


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
    mine, theirs = pad(left), pad(right)
    squares = np.empty((len(left), len(right), min(mine.shape[1], theirs.shape[1])))
    for first in range(0, len(left), _AT_ONCE):
        some = slice(first, first + _AT_ONCE)
        blocks = overlaps(mine[some], theirs).astype(np.float64, order="C")
        wide = blocks.shape[2] <= blocks.shape[3]
        squares[some] = np.linalg.eigvalsh(blocks @ blocks.mT if wide else blocks.mT @ blocks)
    return squares[..., ::-1].clip(0, 1)


def _products_by_panels(left: Matrices, right: Matrices) -> np.ndarray:
    """Expand the lower half of each FᵀF, a few rows at a time to bound the memory."""
    width, products = left[0].shape[1], np.zeros((len(left), len(right)))
    for first in range(0, width, _AT_ONCE):
        stop = min(first + _AT_ONCE, width)
        a, b = (np.empty((len(side), stop, stop - first), np.float32) for side in (left, right))
        for panel, factor in zip(chain(a, b), chain(left, right), strict=True):
            np.matmul(factor[:, :stop].T, factor[:, first:stop], out=panel)
        a[:, :first] *= 2  # stands for the upper half too
        products += a.reshape(len(a), -1) @ b.reshape(len(b), -1).T
    return products


def _products_by_rows(left: Matrices, right: Matrices) -> np.ndarray:
    """Sum the squares of the rows' inner products."""
    rows, others = np.concatenate(left), np.concatenate(right)
    mine, theirs = (_membership(side) for side in (left, right))
    products = np.zeros((len(left), len(right)))
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        some = slice(first, first + _ROWS_AT_ONCE)
        squares = rows[some] @ others.T
        products += mine[:, some] @ np.square(squares, out=squares) @ theirs.T
    return products


def _membership(parts: Matrices) -> csr_array:
    """(parts, rows): 1 where the row belongs to the part."""
    bounds = starts_of(parts)
    ones = np.ones(bounds[-1], np.float32)
    return csr_array((ones, np.arange(bounds[-1]), bounds), shape=(len(parts), bounds[-1]))


def scatter_products(left: Matrices, right: Matrices) -> np.ndarray:
    """tr(AᵀA BᵀB) for every A in `left` and B in `right`, by the cheaper of two routes."""
    n_left, n_right, width = sum(map(len, left)), sum(map(len, right)), left[0].shape[1]
    pairs, copying = len(left) * len(right), 100 * (len(left) + len(right))
    expand = (n_left + n_right + pairs + copying) * width < 2 * n_left * n_right
    return (_products_by_panels if expand else _products_by_rows)(left, right)
