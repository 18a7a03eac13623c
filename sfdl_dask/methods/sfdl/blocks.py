"""The training frames in blocks, sorted by class and cut by the data alone."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sfdl_dask.data.sets import Sets
from sfdl_dask.kernels.labelled import Labelled
from sfdl_dask.methods.features.blocks import on_rows, plan_blocks
from sfdl_dask.methods.features.extraction import Features
from sfdl_dask.runtime.tasks import Node, persist, spread

_MOST_BLOCKS, _MOST_GROUPS = 512, 32


class ClassBlocks(NamedTuple):
    nodes: list[Node]  # each a `Labelled`
    bounds: np.ndarray  # the first frame of each block, and the number of frames
    class_bounds: np.ndarray
    n_features: int

    @property
    def groups(self) -> list[slice]:
        """Runs of blocks that one task sums over, where each block's own sum would be large."""
        return runs(len(self.nodes), _MOST_GROUPS)

    def holding(self, first: int, stop: int) -> list[Node]:
        """The blocks that hold the frames of the classes from `first` to `stop`."""
        ends = self.class_bounds[first], self.class_bounds[stop] - 1
        low, high = np.searchsorted(self.bounds, ends, side="right") - 1
        return self.nodes[low : high + 1]

    def classes_in(self, first: int, stop: int) -> str:
        """What the names of tasks say of the blocks from `first` to `stop`."""
        ends = self.bounds[first], self.bounds[stop] - 1
        return "classes {}-{}".format(*np.searchsorted(self.class_bounds, ends, side="right") - 1)


def runs(length: int, count: int) -> list[slice]:
    """At most `count` consecutive slices of nearly equal size, none empty."""
    edges = np.unique(np.linspace(0, length, count + 1).round().astype(int)).tolist()
    return [slice(*pair) for pair in pairwise(edges)]


def count_blocks(n_frames: int, n_classes: int, block_size: int | None) -> int:
    """Blocks that take about 100 ms to code, in a number that usual worker counts divide."""
    if block_size:
        return -(-n_frames // block_size)
    work = n_frames * (n_classes + 130) / 1e6  # a frame's own work equals 130 classes' atoms
    work = min(work, max(16, n_frames / 6000))  # the passes over frames alone stay worth a task
    return int(np.clip(2 ** np.ceil(np.log2(work)), 1 if n_frames < 500 else 2, _MOST_BLOCKS))


def cut(class_bounds: np.ndarray, count: int) -> np.ndarray:
    """Even cuts, each moved to a class boundary if one is near. Otherwise a class is split."""
    even = np.linspace(0, class_bounds[-1], count + 1).round().astype(int)
    nearest = class_bounds[np.searchsorted(class_bounds[:-1] + class_bounds[1:], 2 * even)]
    return np.unique(np.where(np.abs(nearest - even) <= even[1] / 10, nearest, even))


def _labelled(rows: np.ndarray, skip: int, first: int, labels: np.ndarray) -> Labelled:
    rows = rows[skip : skip + len(labels)].copy()
    return Labelled(rows, np.arange(first, first + len(rows)), labels.astype(np.int64))


def class_blocks(sets: Sets, *, features: Features, block_size: int | None) -> ClassBlocks:
    """Each worker reads and describes its own blocks."""
    classes = np.unique(sets.subjects, return_inverse=True)[1]
    order = np.argsort(classes, kind="stable")
    sets, labels = sets.take(order), np.repeat(classes[order], sets.sizes[order]).astype(np.int32)
    set_bounds = np.append(0, np.cumsum(sets.sizes))
    class_bounds = np.append(0, np.cumsum(np.bincount(labels)))
    bounds = cut(class_bounds, count_blocks(len(labels), len(class_bounds) - 1, block_size))
    # A cut can fall inside a set, which both blocks then read.
    lows, highs = np.searchsorted(set_bounds, [bounds[:-1], bounds[1:] - 1], side="right") - 1
    batches = [sets.take(slice(low, high + 1)) for low, high in zip(lows, highs, strict=True)]
    described = plan_blocks(sets, features, batches).nodes
    nodes = [
        on_rows("read", _labelled, rows, first - set_bounds[low], first, labels[first:stop])
        for rows, low, (first, stop) in zip(described, lows, pairwise(bounds), strict=True)
    ]
    persist(spread(nodes))
    return ClassBlocks(nodes, bounds, class_bounds, features.width)
