"""Cutting a set into local pieces, and distances between sets of pieces."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, shortest_path

from sfdl_dask.kernels.jit import ordered_kernel
from sfdl_dask.kernels.linalg.scatters import squared_distances
from sfdl_dask.kernels.set_distances.angles import Matrices, cross_products
from sfdl_dask.kernels.sparse.quadratic import NOISE, pivot

_MOST_PARTITION_STEPS = 50


def _within(rows: np.ndarray) -> np.ndarray:
    wide = rows.astype(np.float64)
    return squared_distances(wide, wide)


def _geodesics(straight: np.ndarray, n_neighbors: int) -> np.ndarray:
    """Path lengths in the neighbour graph, with two more neighbours until it is connected."""
    n = len(straight)
    nearest = np.argsort(straight, axis=1, kind="stable")
    while True:
        ends = np.ascontiguousarray(nearest[:, : n_neighbors + 1], np.int32)  # and the row itself
        lengths = np.take_along_axis(straight, ends, axis=1)
        starts = np.arange(n + 1, dtype=np.int32) * ends.shape[1]
        graph = csr_array((lengths.ravel(), ends.ravel(), starts), shape=(n, n))
        if connected_components(graph, directed=False, return_labels=False) == 1:
            return shortest_path(graph.maximum(graph.T))
        n_neighbors += 2


def linear_patches(rows: np.ndarray, n_neighbors: int, nonlinearity: float) -> list[np.ndarray]:
    """Row numbers of patches whose mean ratio of geodesic to straight distance is low enough.

    A patch that bends more is halved between its two geodesically farthest rows.
    """
    if len(rows) <= n_neighbors + 1:
        return [np.arange(len(rows))]
    straight = np.sqrt(_within(rows)) + NOISE  # a sparse graph would lose edges of length 0
    geodesic = _geodesics(straight, n_neighbors)
    ratios = np.maximum(geodesic / straight, 1)
    patches, pending = [], [np.arange(len(rows))]
    while pending:
        members = pending.pop()
        block = np.ix_(members, members)
        if ratios[block].mean() <= nonlinearity:
            patches.append(members)
            continue
        paths = geodesic[block]
        one, other = np.unravel_index(paths.argmax(), paths.shape)
        nearer = paths[one] <= paths[other]
        pending += [members[nearer], members[~nearer]]
    return patches


def partitions(rows: np.ndarray, most: int) -> list[np.ndarray]:
    """Row numbers of up to `most` compact, well separated groups: k-means from far-apart rows."""
    squared = _within(rows)
    seeds = [squared.sum(axis=1).argmin()]
    while len(seeds) < most and (gaps := squared[seeds].min(axis=0)).max() > NOISE:
        seeds.append(gaps.argmax())
    groups = squared[seeds].argmin(axis=0)
    for _ in range(_MOST_PARTITION_STEPS):
        shares = groups == np.unique(groups)[:, None]
        shares = shares / shares.sum(axis=1, keepdims=True)
        to_members = shares @ squared
        to_means = to_members - (to_members * shares).sum(axis=1, keepdims=True) / 2
        groups, before = to_means.argmin(axis=0), groups
        if np.array_equal(groups, before):
            break
    return [np.flatnonzero(groups == group) for group in np.unique(groups)]


@ordered_kernel
def _smallest_sine(overlap: np.ndarray, ceiling: float) -> float:
    """The sine of the smallest principal angle, or `ceiling` if that is lower."""
    if overlap.size == 0:
        return min(ceiling, 1.0)
    wide = overlap.astype(np.float64)
    gram = np.dot(wide, wide.T) if len(wide) <= wide.shape[1] else np.dot(wide.T, wide)
    # cos²·I − gram is positive definite if no angle beats the ceiling: cheaper than eigenvalues.
    factor = -gram
    for i in range(len(gram)):
        factor[i, i] += 1 - ceiling * ceiling
        remaining = pivot(factor, i)
        if remaining <= 0:
            return np.sqrt(max(1 - np.linalg.eigvalsh(gram)[-1], 0.0))
        factor[i, i] = np.sqrt(remaining)
    return ceiling


@ordered_kernel
def _manifold_distances(
    cross: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    sets_a: np.ndarray,
    sets_b: np.ndarray,
    weight: float,
) -> np.ndarray:
    distances = np.full((sets_a[-1] + 1, sets_b[-1] + 1), 1.0)
    for p, i in enumerate(sets_a):
        for q, j in enumerate(sets_b):
            cosine = max(float(cross[a[p], b[q]]), 0.0)
            distance = (1 - weight) * np.sqrt(max(1 - cosine * cosine, 0.0))
            if weight > 0 and distance < distances[i, j]:
                overlap = cross[a[p] + 1 : a[p + 1], b[q] + 1 : b[q + 1]]
                distance += weight * _smallest_sine(overlap, (distances[i, j] - distance) / weight)
            distances[i, j] = min(distances[i, j], distance)
    return distances


def manifold_distances(
    left: Sequence[Matrices], right: Sequence[Matrices], weight: float
) -> np.ndarray:
    """The least (1 − weight)·sin(means' angle) + weight·sin(smallest principal angle).

    The least is over pairs of patches. A patch is its mean at unit length, then its basis.
    """
    patches = ([patch for each in side for patch in each] for side in (left, right))
    owners = (np.repeat(np.arange(len(side)), list(map(len, side))) for side in (left, right))
    return _manifold_distances(*cross_products(*patches), *owners, weight)
