"""The closed-form start of W: centre the frames, whiten them, and keep the leading directions."""

import math
from operator import getitem
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from sfdl_dask.data.sets import Sets
from sfdl_dask.errors import InputError
from sfdl_dask.kernels.labelled import Labelled
from sfdl_dask.kernels.linalg.covariance import Scatter, merged, scatter
from sfdl_dask.kernels.linalg.region_whitening import (
    Moments,
    RegionWhitening,
    moments,
    region_whitening,
)
from sfdl_dask.kernels.linalg.whitening import Spread, nuisance, spread, whitening
from sfdl_dask.methods.sfdl.blocks import ClassBlocks, runs
from sfdl_dask.methods.sfdl.embedding import Embedding
from sfdl_dask.runtime.tasks import Node, add, persist, task, tree

NUISANCES = 256  # directions of subjects' own variation that `Embedding.wide` shrinks
_FRAMES_FOR_TWO_SUMS, _MOST_SUMS = 8000, 16  # each sum is a d×d matrix
_BLOCKS_AT_ONCE = 4
_AFTER_REGIONS = 0.2  # the share of the whitening's strength that whitened regions still need


def block_size_for(sets: Sets) -> int:
    """Blocks of at most about 1,000 frames, in a number that usual worker counts divide."""
    n_frames = int(sets.sizes.sum())
    return -(-n_frames // int(np.clip(2 ** np.ceil(np.log2(n_frames / 500) - 1), 1, 256)))


def _moments(block: Labelled, width: int) -> Moments:
    return moments(block.frames, width)


def find_regions(blocks: ClassBlocks, *, width: int | None) -> Node | None:
    """The whitening of regions of this width, if the descriptor has any."""
    if width is None:
        return None
    parts = [task("region-sums", _moments, block, width) for block in blocks.nodes]
    node = task("region-whiten", region_whitening, tree("region-add", add, parts))
    persist([node])
    return node


def _stacked(
    blocks: list[Labelled], regions: RegionWhitening | None
) -> tuple[np.ndarray, np.ndarray]:
    rows = np.concatenate([b.frames if regions is None else regions(b.frames) for b in blocks])
    return rows, np.concatenate([block.labels for block in blocks])


def _scatter(blocks: list[Labelled], regions: RegionWhitening | None) -> Scatter:
    parts = (
        _stacked(blocks[i : i + _BLOCKS_AT_ONCE], regions)
        for i in range(0, len(blocks), _BLOCKS_AT_ONCE)
    )
    return merged(scatter(*part) for part in parts)


def _spread(sums: Scatter, strength: float, n_features: int) -> Spread:
    if (found := spread(sums, strength, n_features)) is None:
        raise InputError("The features of every training frame are the same.")
    return found


def _span(
    blocks: list[Labelled], regions: RegionWhitening | None, count: int
) -> tuple[Scatter, list[np.ndarray]]:
    """The scatter in the span of the frames and `count` random directions, and its QR factors."""
    rows, labels = _stacked(blocks, regions)
    spare = np.random.default_rng(0).standard_normal((count, rows.shape[1]), np.float32)
    columns, side = np.concatenate([rows, spare]).T, len(rows) + count
    *factors, _ = lapack.sgeqrt(min(64, side), columns, overwrite_a=True)
    return scatter(np.triu(factors[0][:side, : len(rows)]).T, labels), factors


def _embedding(
    found: Spread,
    projection: np.ndarray,
    varying: tuple[np.ndarray, float] | None,
    regions: RegionWhitening | None,
    factors: list[np.ndarray] | None,
) -> Embedding:
    """W is scaled so that it agrees with `Embedding.wide`. `factors` are those of `_span`."""
    directions, gain = varying or (projection[:0], 1)
    rows = np.vstack([found.mean, projection / np.float32(gain), directions])
    if factors is not None:
        rows = np.pad(rows, ((0, 0), (0, found.n_features - rows.shape[1])))
        rows = lapack.sgemqrt(*factors, rows.T, overwrite_c=True)[0].T
    [mean], projection, directions = np.split(rows, [1, 1 + len(projection)])
    embedding = Embedding(projection, projection @ mean, *regions or ())
    return embedding._replace(mean=mean, nuisance=directions) if varying else embedding


def has_few_frames(n_frames: float, n_features: int, n_components: int) -> bool:
    return n_frames + n_components < 0.6 * n_features


def count_sums(n_frames: float) -> int:
    return min(2 * math.ceil(n_frames / _FRAMES_FOR_TWO_SUMS), _MOST_SUMS)


class Scattered(NamedTuple):
    sums: Node  # a `Scatter`
    factors: Node | None  # those of `_span`, if the sums are in its coordinates
    n_frames: int
    n_features: int


def find_scatter(blocks: ClassBlocks, regions: Node | None, *, spare: int | None) -> Scattered:
    """With `spare`, in the span of the frames and of so many random directions."""
    n_frames, factors = int(blocks.bounds[-1]), None
    if spare:
        span = task("whiten-span", _span, blocks.nodes, regions, spare)
        sums, factors = (task("whiten-span", getitem, span, part) for part in range(2))
    else:
        groups = runs(len(blocks.nodes), count_sums(n_frames))
        parts = [task("whiten-sums", _scatter, blocks.nodes[group], regions) for group in groups]
        sums = tree("whiten-add", merged, parts)
    persist(filter(None, [sums, factors]))
    return Scattered(sums, factors, n_frames, blocks.n_features)


def find_embedding(
    scattered: Scattered, regions: Node | None, *, n_components: int, strength: float
) -> Node:
    sums, factors, n_frames, width = scattered
    found = task("whiten", _spread, sums, strength * (_AFTER_REGIONS if regions else 1), width)
    projection = task("whiten", whitening, found, n_components)
    count = min(NUISANCES, n_frames, width // 2)
    varying = task("whiten", nuisance, found, count) if n_components < width else None
    node = task("whiten", _embedding, found, projection, varying, regions, factors)
    persist([node])
    return node


def _embed(block: Labelled, embedding: Embedding) -> Labelled:
    return block._replace(frames=embedding(block.frames))


def embed_blocks(blocks: ClassBlocks, embedding: Node, *, n_components: int) -> ClassBlocks:
    nodes = [task("embed", _embed, block, embedding) for block in blocks.nodes]
    persist(nodes)
    return blocks._replace(nodes=nodes, n_features=min(n_components, blocks.n_features))
