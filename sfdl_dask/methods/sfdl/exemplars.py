"""The few embedded frames that a model keeps of each subject."""

from typing import NamedTuple

import numpy as np

from sfdl_dask.data.views import evenly
from sfdl_dask.kernels.labelled import Labelled
from sfdl_dask.kernels.margin import oriented
from sfdl_dask.kernels.ragged import starts_of
from sfdl_dask.methods.sfdl.blocks import ClassBlocks
from sfdl_dask.runtime.tasks import Node, persist, task

EXEMPLARS = 16  # embedded frames that a model keeps of each subject, for later enrolments


class Exemplars(NamedTuple):
    rows: np.ndarray
    starts: np.ndarray


def _chosen(block: Labelled, numbers: np.ndarray) -> np.ndarray:
    return block.frames[np.isin(block.numbers, numbers)]


def _joined(parts: list[np.ndarray], starts: np.ndarray) -> Exemplars:
    return Exemplars(np.concatenate(parts), starts)


def choose_exemplars(blocks: ClassBlocks) -> Node:
    spans = zip(blocks.class_bounds, np.diff(blocks.class_bounds), strict=False)
    numbers = [first + evenly(size, EXEMPLARS) for first, size in spans]
    cuts = np.searchsorted(np.concatenate(numbers), blocks.bounds[1:-1])
    wanted = zip(blocks.nodes, np.split(np.concatenate(numbers), cuts), strict=True)
    parts = [task("exemplars", _chosen, *pair) for pair in wanted]
    node = task("exemplars", _joined, parts, starts_of(numbers))
    persist([node])
    return node


def towards(bases: list[np.ndarray], exemplars: Exemplars) -> np.ndarray:
    """The subjects' bases, stacked, each turned so that its first row points to its exemplars."""
    own = zip(bases, np.split(exemplars.rows, exemplars.starts[1:-1]), strict=True)
    return np.concatenate([oriented(basis, rows.sum(axis=0)) for basis, rows in own])
