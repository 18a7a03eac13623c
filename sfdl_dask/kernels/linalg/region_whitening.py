"""Whitening a descriptor cell by cell.

Neighbouring filters respond alike, so a cell's values vary mostly in a few directions. All cells of
all frames share one covariance, which a handful of frames is enough to estimate.
"""

from typing import NamedTuple

import numpy as np

from sfdl_dask.kernels.linalg.eigen import eigh

_SHRINKAGE = 0.2  # of the mean variance, added to each

Moments = tuple[int, np.ndarray, np.ndarray]  # rows, their sum, and the cells' sum of squares


class CellWhitening(NamedTuple):
    mean: np.ndarray  # (d,)
    matrix: np.ndarray  # (cell width, cell width)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """Unit rows of centred, whitened cells, each divided by its length plus their mean length.

        That keeps one odd cell, such as a covered eye, from outweighing the others.
        """
        width = len(self.matrix)
        cells = ((rows - self.mean).reshape(-1, width) @ self.matrix).reshape(len(rows), -1, width)
        lengths = np.sqrt(np.einsum("ijk,ijk->ij", cells, cells))
        gains = 1 / (lengths + lengths.mean(axis=1, keepdims=True) + 1e-12)
        totals = np.linalg.norm(gains * lengths, axis=1, keepdims=True)
        cells *= (gains / (totals + 1e-12))[..., None]
        return cells.reshape(rows.shape)


def moments(rows: np.ndarray, width: int) -> Moments:
    cells = rows.astype(np.float64).reshape(-1, width)
    return len(rows), rows.sum(axis=0, dtype=np.float64), cells.T @ cells


def cell_whitening(sums: Moments) -> CellWhitening:
    count, total, squares = sums
    mean = total / count
    centres = mean.reshape(-1, len(squares))
    variances, axes = eigh(squares / count - centres.T @ centres)
    variances = np.maximum(variances, 0)
    gains = (variances / (variances.mean() or 1) + _SHRINKAGE) ** -0.5
    return CellWhitening(mean.astype(np.float32), (axes * gains @ axes.T).astype(np.float32))
