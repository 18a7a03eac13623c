"""The closed-form start of W: centre the frames, whiten them, and keep the leading directions."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from sfdl_dask.data.sets import Sets
from sfdl_dask.errors import InputError
from sfdl_dask.kernels.images import unit_rows
from sfdl_dask.kernels.neighbors import Queries
from sfdl_dask.kernels.whitening import Scatter, merged, scatter, whitening
from sfdl_dask.methods.sfdl.blocks import Blocks, runs
from sfdl_dask.runtime.tasks import Node, persist, task, tree

_FRAMES_FOR_A_SUM, _MOST_SUMS = 2000, 16  # each sum is a d×d matrix


class Embedding(NamedTuple):
    matrix: np.ndarray  # (k, d)
    offset: np.ndarray  # (k,): the training frames' mean, projected

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return unit_rows(rows @ self.matrix.T - self.offset)


def block_size_for(sets: Sets) -> int:
    """Blocks of at most about 1,000 frames, in a number that usual worker counts divide."""
    n_frames = int(sets.sizes.sum())
    return -(-n_frames // int(np.clip(2 ** np.ceil(np.log2(n_frames / 500) - 1), 1, 256)))


def _scatter(blocks: list[Queries]) -> Scatter:
    total = scatter(blocks[0].frames, blocks[0].labels)
    for block in blocks[1:]:
        total = merged([total, scatter(block.frames, block.labels)])
    return total


def _of_scatter(sums: Scatter, count: int, strength: float, n_features: int) -> Embedding:
    found = whitening(sums, count, strength, n_features)
    if found is None:
        raise InputError("The features of every training frame are the same.")
    mean, matrix = found
    return Embedding(matrix, matrix @ mean)


def _of_few_frames(blocks: list[Queries], count: int, strength: float) -> Embedding:
    """Work in the span of the frames and `count` random directions."""
    rows, _, labels = map(np.concatenate, zip(*blocks, strict=True))
    spare = np.random.default_rng(0).standard_normal((count, rows.shape[1]), np.float32)
    axes = linalg.qr(np.concatenate([rows, spare]).T, mode="economic", check_finite=False)[0]
    inner = _of_scatter(scatter(rows @ axes, labels), count, strength, len(axes))
    return Embedding(inner.matrix @ axes.T, inner.offset)


def has_few_frames(n_frames: float, n_features: int, n_components: int) -> bool:
    return 2 * (n_frames + n_components) < n_features


def find_embedding(blocks: Blocks, *, n_components: int, strength: float) -> Node:
    n_frames, width = int(blocks.bounds[-1]), blocks.n_features
    if has_few_frames(n_frames, width, n_components):
        node = task("whiten", _of_few_frames, blocks.nodes, n_components, strength)
    else:
        groups = runs(len(blocks.nodes), min(2 * (n_frames // _FRAMES_FOR_A_SUM) or 1, _MOST_SUMS))
        parts = [task("whiten-sums", _scatter, blocks.nodes[group]) for group in groups]
        sums = tree("whiten-add", merged, parts)
        node = task("whiten", _of_scatter, sums, n_components, strength, width)
    persist([node])
    return node


def _embed(block: Queries, embedding: Embedding) -> Queries:
    return block._replace(frames=embedding(block.frames))


def embed_blocks(blocks: Blocks, embedding: Node, *, n_components: int) -> Blocks:
    nodes = [task("embed", _embed, block, embedding) for block in blocks.nodes]
    persist(nodes)
    return blocks._replace(nodes=nodes, n_features=min(n_components, blocks.n_features))
