"""Each class's leading singular vectors, from which both objectives start their atoms."""

from itertools import groupby
from operator import itemgetter

import numpy as np

from sfdl_dask.kernels.labelled import Labelled
from sfdl_dask.kernels.linalg.subspaces import directions_of_rows
from sfdl_dask.methods.sfdl.blocks import ClassBlocks
from sfdl_dask.runtime.tasks import Node, task


def _summarize(
    block: Labelled, class_sizes: np.ndarray, count: int
) -> list[tuple[int, np.ndarray]]:
    """A whole class's leading directions; for a piece of a class, rows with the same scatter."""
    summaries = []
    for label in np.unique(block.labels):
        members = block.frames[block.labels == label]
        energies, directions = directions_of_rows(members)
        if len(members) == class_sizes[label]:
            summaries.append((label, directions[:count].copy()))
        else:
            summaries.append((label, np.sqrt(energies)[:, None] * directions))
    return summaries


def _join_classes(blocks: list[list[tuple[int, np.ndarray]]], count: int) -> list[np.ndarray]:
    bases = []
    for _, group in groupby((piece for block in blocks for piece in block), itemgetter(0)):
        pieces = [rows for _, rows in group]
        whole = pieces[0] if len(pieces) == 1 else directions_of_rows(np.concatenate(pieces))[1]
        bases.append(whole[:count])
    return bases


def class_directions(blocks: ClassBlocks, rows: list[Node], count: int) -> Node:
    """For each class, at most `count` leading right singular vectors of its rows."""
    sizes = np.diff(blocks.class_bounds)
    summaries = [task("start-D", _summarize, block, sizes, count) for block in rows]
    return task("start-D", _join_classes, summaries, count)
