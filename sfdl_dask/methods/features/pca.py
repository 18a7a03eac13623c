"""Principal components of blocks of rows. No task sees more than two blocks.

The smaller of the covariance and the Gram matrix is decomposed exactly. Where both are too large,
subspace iteration passes over the blocks instead. A caller that needs only about the right span
may have a wide covariance sketched.
"""

import math
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy import linalg

from sfdl_dask.errors import InputError
from sfdl_dask.kernels.linalg.covariance import Scatter, about_labels, merged, scatter
from sfdl_dask.kernels.linalg.eigen import leading, peaks_up
from sfdl_dask.methods.features.blocks import Blocks, block_frames, is_large
from sfdl_dask.methods.features.extraction import Features
from sfdl_dask.methods.stages import Stage
from sfdl_dask.runtime.resources import OPERATIONS_A_SECOND, Cost
from sfdl_dask.runtime.tasks import Node, add, persist, persist_soon, task, tree

EXACT_LIMIT = 6000  # the side of the largest matrix that is decomposed
SKETCH_LIMIT = 3000  # and of the largest covariance, where a sketch will do
PASSES = 4
_RANK_TOLERANCE = 2e-6  # of the largest variance; single precision resolves no less


class Basis(NamedTuple):
    mean: np.ndarray  # (features,)
    components: np.ndarray  # (k, features): orthonormal rows, each with its largest entry positive
    variances: np.ndarray  # (k,): descending and above zero

    def project(self, rows: np.ndarray) -> np.ndarray:
        return (rows - self.mean) @ self.components.T


def pca_stage(described: Stage, n_components: int, *, rough: bool = False) -> Stage:
    """Its value is a node that gives a `Basis` of at most `n_components`, and at most the rank."""
    params = {"n_components": n_components} | ({"rough": True} if rough else {})
    return Stage("pca", principal_components, described, **params)


def projection_stage(described: Stage, basis: Stage) -> Stage:
    """Its value is the `Blocks` of every frame's principal components, kept on the workers."""
    return Stage("pca projection", project, described, basis)


def project(blocks: Blocks, basis: Node) -> Blocks:
    nodes = blocks.map("pca-project", _project, basis)
    persist_soon(nodes)
    return Blocks(blocks.sets, blocks.batches, nodes, blocks.width)


def _project(rows: np.ndarray, basis: Basis) -> np.ndarray:
    return basis.project(rows)


def _iterates(frames: int, width: int, n_components: int) -> bool:
    return min(frames, width) > max(EXACT_LIMIT, 2 * n_components)


def pca_cost(frames: int, features: Features, n_components: int) -> Cost:
    """Of the descriptor stage and the PCA together."""
    width, side = features.width, min(frames, features.width)
    operations = 2e3 * math.prod(features.shape) * frames * features.costly
    if _iterates(frames, width, n_components):
        operations += 5.0 * PASSES * (frames + n_components) * width * n_components
        matrices = 4 * 12 * width * n_components
    else:
        operations += frames * width * side + 8.0 * side**3
        matrices = 4 * (5 * side**2 + 4 * width * min(side, n_components))
    kept = 0 if is_large(frames, features) else 4 * frames * width
    block = 4 * width * min(frames, block_frames(features))
    return Cost(operations / OPERATIONS_A_SECOND, kept + matrices, 3 * block)


def principal_components(blocks: Blocks, *, n_components: int, rough: bool = False) -> Node:
    frames = int(blocks.sets.sizes.sum())
    if _iterates(frames, blocks.width, n_components):
        basis = _by_iteration(blocks, frames, n_components)
    elif frames < blocks.width:
        basis = _by_gram(blocks, frames, n_components)
    else:
        parts = blocks.map("pca-scatter", scatter)
        wide = blocks.width > max(SKETCH_LIMIT, 3 * n_components)
        solve = _sketched if rough and wide else _of_scatter
        basis = task("pca-solve", solve, tree("pca-sum", merged, parts), n_components)
    persist_soon([basis])
    return basis


def _leading(matrix: np.ndarray, count: int, frames: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalues within the numerical rank, and their vectors, from the upper half."""
    values, vectors = leading(matrix.T, count, _RANK_TOLERANCE, 1e-12 * frames)
    if not len(values):
        raise InputError("All training frames have the same features: there is nothing to learn.")
    return values, np.ascontiguousarray(vectors)


def _basis(mean: np.ndarray, directions: np.ndarray, scatters: np.ndarray, frames: int) -> Basis:
    components = peaks_up(directions) * (1 / np.linalg.norm(directions, axis=1, keepdims=True))
    parts = mean, components, scatters / (frames - 1)
    return Basis(*(np.ascontiguousarray(part, np.float32) for part in parts))


def _of_scatter(sums: Scatter, count: int) -> Basis:
    (mean, matrix, _), frames = about_labels(sums), int(sums.counts.sum())
    values, vectors = _leading(matrix, count, frames)
    return _basis(mean, vectors.T, values, frames)


def _sketched(sums: Scatter, count: int) -> Basis:
    """Two products with the scatter, in under half the time of its eigenvectors."""
    mean, matrix, _ = about_labels(sums)
    subspace = _orthonormal(matrix @ _random_start(len(matrix), count))
    return _of_sketch(mean, subspace, matrix @ subspace, count, int(sums.counts.sum()))


def _mean(blocks: Blocks, frames: int) -> Node:
    sums = blocks.map("pca-mean", np.sum, 0, np.float64)
    mean = task("pca-mean", _divide, tree("pca-mean", add, sums), frames)
    persist([mean])  # in a pass of its own, or every block would wait in memory for it
    return mean


def _divide(total: np.ndarray, frames: int) -> np.ndarray:
    return (total / frames).astype(np.float32)


def _by_gram(blocks: Blocks, frames: int, count: int) -> Node:
    mean = _mean(blocks, frames)
    centred = blocks.map("pca-centre", np.subtract, mean)
    products = [
        task("pca-gram", _own_products, a) if a is b else task("pca-gram", np.inner, a, b)
        for a, b in combinations_with_replacement(centred, 2)
    ]
    edges = np.cumsum([0, *(batch.sizes.sum() for batch in blocks.batches)])
    solved = task("pca-solve", _of_gram, products, edges, count)
    parts = [task("pca-lift", _lift, solved, node, edges[i]) for i, node in enumerate(centred)]
    return task("pca-solve", _of_lifted, mean, tree("pca-sum", add, parts), solved, frames)


def _own_products(rows: np.ndarray) -> np.ndarray:
    return rows @ rows.T


def _of_gram(
    products: list[np.ndarray], edges: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    gram = np.zeros((edges[-1], edges[-1]), np.float32)
    for i, j, product in zip(*np.triu_indices(len(edges) - 1), products, strict=True):
        gram[edges[i] : edges[i + 1], edges[j] : edges[j + 1]] = product
    return _leading(gram, count, len(gram))


def _lift(solved: tuple[np.ndarray, np.ndarray], centred: np.ndarray, start: int) -> np.ndarray:
    return solved[1][start : start + len(centred)].T @ centred


def _of_lifted(
    mean: np.ndarray, directions: np.ndarray, solved: tuple[np.ndarray, np.ndarray], frames: int
) -> Basis:
    return _basis(mean, directions, solved[0], frames)


def _by_iteration(blocks: Blocks, frames: int, count: int) -> Node:
    mean = _mean(blocks, frames)
    image = task("pca-start", _random_start, blocks.width, count)
    for _ in range(PASSES):
        subspace = task("pca-orthogonalise", _orthonormal, image)
        persist([subspace])
        parts = blocks.map("pca-pass", _scatter_times, mean, subspace)
        image = tree("pca-sum", add, parts)
    return task("pca-solve", _of_sketch, mean, subspace, image, count, frames)


def _random_start(width: int, count: int) -> np.ndarray:
    spare = max(20, count // 8)
    return np.random.default_rng(0).standard_normal((width, count + spare), np.float32)


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    return linalg.qr(columns, mode="economic", check_finite=False)[0]


def _scatter_times(rows: np.ndarray, mean: np.ndarray, subspace: np.ndarray) -> np.ndarray:
    centred = rows - mean
    return centred.T @ (centred @ subspace)


def _of_sketch(
    mean: np.ndarray, subspace: np.ndarray, image: np.ndarray, count: int, frames: int
) -> Basis:
    """Nyström: with Y = CQ, the scatter C is close to Y(QᵀY)⁺Yᵀ."""
    values, vectors = _leading(subspace.T @ image, image.shape[1], frames)
    root = image @ (vectors / np.sqrt(values))
    values, vectors = _leading(root.T @ root, count, frames)
    return _basis(mean, (root @ vectors).T, values, frames)
