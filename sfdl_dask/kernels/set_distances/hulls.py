"""Distances between the hulls of sets, for all pairs at once.

One matrix product gives every inner product between the two sides; nothing after it depends on
the number of features. A *flat* is an affine hull: its point nearest to the origin, then an
orthonormal basis of its directions.
"""

from collections.abc import Sequence

import numpy as np

from sfdl_dask.kernels.jit import ordered_kernel
from sfdl_dask.kernels.ragged import starts_of
from sfdl_dask.kernels.set_distances.angles import Matrices, centred_axes, cross_products
from sfdl_dask.kernels.sparse.quadratic import (
    NOISE,
    ActiveSet,
    active_set,
    admit,
    pivot,
    restart,
    solve_factored,
    worst_violator,
)

_PARALLEL = 1e-5  # squared sine below which a direction lies in both flats
_SUM_WEIGHT = 1e3  # holds convex weights' sums at 1; what is left changes a distance by 1e-8
_STEPS_PER_FRAME = 10  # only rounding could make the exact solver cycle; this ends it


def flat(rows: np.ndarray, energy: float) -> np.ndarray:
    mean, axes, _ = centred_axes(rows, energy)
    return np.vstack([mean - (axes @ mean) @ axes, axes], dtype=np.float32)


def _heights(flats: Matrices) -> np.ndarray:
    return np.array([np.square(each[0], dtype=np.float64).sum() for each in flats])


def _own_products(left: Matrices, right: Matrices) -> np.ndarray:
    """Each left[i] @ right[i].T in float64, stacked, and filled up with columns of zeros."""
    products = np.zeros((sum(map(len, left)), max(map(len, right))))
    start = 0
    for a, b in zip(left, right, strict=True):
        wide = a.astype(np.float64)
        products[start : start + len(a), : len(b)] = wide @ (wide if a is b else b).T
        start += len(a)
    return products


@ordered_kernel
def _affine_distance(cross: np.ndarray, heights: float) -> float:
    """The last Cholesky pivot of (b's axes, b's point − a's point) with a's axes projected out."""
    n_a, n_b = cross.shape[0] - 1, cross.shape[1] - 1
    along_a = np.zeros((n_a + 1, n_b + 1))
    for i in range(n_a):
        for j in range(n_b):
            along_a[i, j] = cross[i + 1, j + 1]
        along_a[i, n_b] = cross[i + 1, 0]
    gram = np.dot(along_a.T, along_a)
    for j in range(n_b + 1):
        for k in range(j + 1):
            gram[j, k] = -gram[j, k]
    for j in range(n_b):
        gram[j, j] += 1
        gram[n_b, j] -= cross[0, j + 1]
        remaining = pivot(gram, j)
        gram[j, j] = np.sqrt(remaining) if remaining > _PARALLEL else np.inf
    gram[n_b, n_b] += heights - 2 * cross[0, 0]
    return np.sqrt(max(pivot(gram, n_b), 0.0))


@ordered_kernel
def _affine_distances(
    cross: np.ndarray, a: np.ndarray, b: np.ndarray, heights: np.ndarray
) -> np.ndarray:
    distances = np.empty_like(heights)
    for i in range(len(a) - 1):
        for j in range(len(b) - 1):
            block = cross[a[i] : a[i + 1], b[j] : b[j + 1]]
            distances[i, j] = _affine_distance(block, heights[i, j])
    return distances


def affine_distances(left: Matrices, right: Matrices) -> np.ndarray:
    """The smallest distance between two points, one of each flat."""
    return _affine_distances(
        *cross_products(left, right), _heights(left)[:, None] + _heights(right)
    )


@ordered_kernel
def _convex_distance(
    cross: np.ndarray, gram_a: np.ndarray, gram_b: np.ndarray, work: ActiveSet
) -> float:
    n_a, n_b = cross.shape
    n, size = n_a + n_b, 0
    work.linear[:n] = _SUM_WEIGHT
    restart(work, n)
    for _ in range(_STEPS_PER_FRAME * n):
        j = worst_violator(work, n, True)
        if j < 0:
            break
        column = work.columns[j]
        for k in range(n_a):
            column[k] = gram_a[j, k] + _SUM_WEIGHT if j < n_a else -cross[k, j - n_a]
        for k in range(n_b):
            column[n_a + k] = -cross[j, k] if j < n_a else gram_b[j - n_a, k] + _SUM_WEIGHT
        size = admit(work, n, size, j)
    weights = work.values
    sum_a, sum_b = weights[:n_a].sum(), weights[n_a:n].sum()
    for j in work.members[:size]:
        weights[j] /= sum_a if j < n_a else sum_b
    squared = -2 * _SUM_WEIGHT
    for j in work.members[:size]:
        for k in work.members[:size]:
            squared += weights[j] * weights[k] * work.columns[j, k]
    return np.sqrt(max(squared, 0.0))


@ordered_kernel
def _convex_distances(
    cross: np.ndarray, a: np.ndarray, b: np.ndarray, grams_a: np.ndarray, grams_b: np.ndarray
) -> np.ndarray:
    work = active_set(grams_a.shape[1] + grams_b.shape[1])
    distances = np.empty((len(a) - 1, len(b) - 1))
    for i in range(len(a) - 1):
        for j in range(len(b) - 1):
            mine, theirs = slice(a[i], a[i + 1]), slice(b[j], b[j + 1])
            distances[i, j] = _convex_distance(
                cross[mine, theirs], grams_a[mine], grams_b[theirs], work
            )
    return distances


def convex_distances(left: Matrices, right: Matrices) -> np.ndarray:
    """The smallest distance between two convex combinations, one of each set's rows."""
    grams = _own_products(left, left), _own_products(right, right)
    return _convex_distances(*cross_products(left, right), *grams)


@ordered_kernel
def _subtract_along_frames(
    out: np.ndarray, weights: np.ndarray, scale: float, coordinates: np.ndarray
) -> None:
    """out −= scale · weights @ coordinates"""
    for i in range(len(coordinates)):
        weight, row = scale * weights[i], coordinates[i]
        for k in range(len(out)):
            out[k] -= weight * row[k]


@ordered_kernel
def _sparse_distance(
    cross: np.ndarray,
    heights: float,
    grams: tuple[np.ndarray, np.ndarray],
    coordinates: tuple[np.ndarray, np.ndarray],
    weight: float,
    sparsity: float,
    work: ActiveSet,
) -> float:
    """The two points of the flats are eliminated, which leaves a lasso in the frames' weights.

    With M the axes' inner products, K = [[(1 + λ)I, −M], [−Mᵀ, (1 + λ)I]]⁻¹, C the frames'
    coordinates along their own axes and G their Gram matrices, its Hessian is G − λ CᵀKC.
    """
    r_a, r_b = cross.shape[0] - 1, cross.shape[1] - 1
    n_a, n_b = len(grams[0]), len(grams[1])
    r, n, size = r_a + r_b, n_a + n_b, 0
    factor, gap = np.zeros((r, r)), np.empty(r)
    for i in range(r_a):
        factor[i, i], gap[i] = np.sqrt(1 + weight), -cross[i + 1, 0]
    for j in range(r_b):
        for i in range(r_a):
            factor[r_a + j, i] = -cross[i + 1, j + 1]
        factor[r_a + j, r_a + j], gap[r_a + j] = 1 + weight, -cross[0, j + 1]
        factor[r_a + j, r_a + j] = np.sqrt(max(pivot(factor, r_a + j), NOISE))
    solved = gap.copy()
    solve_factored(factor, solved, r)
    value = (1 + weight) * heights - 2 * cross[0, 0]
    for i in range(r):
        value -= gap[i] * solved[i]

    frames, axes = (0, n_a, n), (0, r_a, r)
    for side in range(2):
        first, count = frames[side], len(grams[side])
        largest = 0.0
        for k in range(count):
            work.linear[first + k] = coordinates[side][0, k]
            largest = max(largest, abs(grams[side][k, :count].sum()) / count)
        work.penalty[first : first + count] = sparsity * largest
        linear = work.linear[first : first + count]
        _subtract_along_frames(linear, solved[axes[side] :], 1.0, coordinates[side][1:])
    restart(work, n)
    for _ in range(_STEPS_PER_FRAME * n):
        j = worst_violator(work, n, False)
        if j < 0:
            break
        own, column = int(j >= n_a), work.columns[j]
        column[:n], solved[:] = 0.0, 0.0
        for i in range(axes[own + 1] - axes[own]):
            solved[axes[own] + i] = coordinates[own][i + 1, j - frames[own]]
        for k in range(len(grams[own])):
            column[frames[own] + k] = grams[own][j - frames[own], k]
        solve_factored(factor, solved, r)
        for side in range(2):
            part = column[frames[side] : frames[side + 1]]
            _subtract_along_frames(part, solved[axes[side] :], weight, coordinates[side][1:])
        size = admit(work, n, size, j)
    for j in work.members[:size]:
        value -= weight * work.values[j] * (work.linear[j] + work.slopes[j])
    return max(r, 1) * max(value, 0.0)


@ordered_kernel
def _sparse_distances(
    cross: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    heights: np.ndarray,
    left: tuple[np.ndarray, np.ndarray, np.ndarray],
    right: tuple[np.ndarray, np.ndarray, np.ndarray],
    weight: float,
    sparsity: float,
) -> np.ndarray:
    (frames_a, grams_a, coordinates_a), (frames_b, grams_b, coordinates_b) = left, right
    work = active_set(grams_a.shape[1] + grams_b.shape[1])
    distances = np.empty_like(heights)
    for i in range(len(a) - 1):
        for j in range(len(b) - 1):
            mine, theirs = slice(a[i], a[i + 1]), slice(b[j], b[j + 1])
            grams = grams_a[frames_a[i] : frames_a[i + 1]], grams_b[frames_b[j] : frames_b[j + 1]]
            coordinates = coordinates_a[mine], coordinates_b[theirs]
            distances[i, j] = _sparse_distance(
                cross[mine, theirs], heights[i, j], grams, coordinates, weight, sparsity, work
            )
    return distances


def sparse_distances(
    left: Sequence[Matrices], right: Sequence[Matrices], weight: float, sparsity: float
) -> np.ndarray:
    """SANP's distance between sets, each given as (its flat, its rows X).

    With p and q on the flats, minimise F + λ₂‖α‖₁ + λ₃‖β‖₁, where
    F = ‖p − q‖² + weight·(‖p − αX_a‖² + ‖q − βX_b‖²) and λ = sparsity·max|2·weight·X·mean(X)|.
    The distance is F times the sum of the flats' dimensions.
    """
    flats, own = [], []
    for side in (left, right):
        hulls, frames = zip(*side, strict=True)
        flats.append(hulls)
        own.append((starts_of(frames), _own_products(frames, frames), _own_products(hulls, frames)))
    heights = _heights(flats[0])[:, None] + _heights(flats[1])
    return _sparse_distances(*cross_products(*flats), heights, *own, weight, sparsity)
