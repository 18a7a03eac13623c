"""Graphs on points that are at hand, built a band of rows to a task."""

import numpy as np
from scipy.sparse import csr_array

from sfdl_dask.kernels.linalg.scatters import squared_distances
from sfdl_dask.runtime.tasks import compute, share, task

_WEIGHTS_FOR_A_TASK = 2**23


def bands(n_rows: int, n_columns: int) -> list[slice]:
    step = max(1, _WEIGHTS_FOR_A_TASK // n_columns)
    return [slice(first, min(first + step, n_rows)) for first in range(0, n_rows, step)]


def _nearest(
    points: np.ndarray, groups: np.ndarray, band: slice, count: int
) -> tuple[np.ndarray, ...]:
    squared = squared_distances(points[band], points)
    squared[groups[band, None] == groups] = np.inf
    nearest = np.argpartition(squared, count - 1, axis=1)[:, :count]
    return nearest.copy(), np.take_along_axis(squared, nearest, axis=1)


def neighbor_graph(points: np.ndarray, count: int, groups: np.ndarray) -> csr_array:
    """Joins each point to its `count` nearest of other groups, both ways.

    Weights are exp(−d²/t), with t the mean d² of those pairs.
    """
    n, shared = len(points), share("points", points)
    parts = compute(
        task("neighbors", _nearest, shared, groups, b, min(count, n)) for b in bands(n, n)
    )
    nearest, squared = map(np.concatenate, zip(*parts, strict=True))
    found = np.isfinite(squared)
    squared = squared[found].astype(np.float64)
    weights = np.exp(-np.minimum(squared * len(squared) / (squared.sum() or 1), 50))
    graph = csr_array((weights, (np.nonzero(found)[0], nearest[found])), shape=(n, n))
    return graph.maximum(graph.T)
