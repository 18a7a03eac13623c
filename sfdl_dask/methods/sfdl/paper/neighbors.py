"""Each frame's nearest frames of its own subject and of others (Eq. 2), without an N × N matrix.

Small problems are searched exactly. For large ones, an exact search of a sample shows how many
clumps a frame must visit to find 99% of its neighbours, so the effort follows the data.
"""

from typing import Any

import numpy as np

from sfdl_dask.kernels import neighbors as kernels
from sfdl_dask.kernels.labelled import Labelled
from sfdl_dask.kernels.neighbors import Clumps, Nearest
from sfdl_dask.methods.sfdl.blocks import ClassBlocks, runs
from sfdl_dask.methods.sfdl.paper.spectrum import Spectrum
from sfdl_dask.runtime.tasks import Node, persist, spread, task, wait

EXACT_UP_TO = 4096
_SAMPLE, _RECALL, _SKETCH = 256, 0.99, 64
BAND = 65536  # frames of other blocks that a worker holds at a time


def _sketch_axes(spectrum: Spectrum) -> np.ndarray:
    return spectrum.axes[:_SKETCH]


def _join(parts: list[Any]) -> Any:
    return parts[0]._make(map(np.concatenate, zip(*parts, strict=True)))


def _pick(blocks: list[Labelled], numbers: np.ndarray) -> Labelled:
    chosen = [np.isin(block.numbers, numbers) for block in blocks]
    return _join([Labelled(*(f[rows] for f in b)) for b, rows in zip(blocks, chosen, strict=True)])


def _visits(
    sample: Labelled,
    axes: np.ndarray,
    clumps: Clumps,
    exact: list[Nearest],
    counts: tuple[int, int],
) -> tuple[int, ...]:
    needed = kernels.clumps_needed(sample, axes, clumps, kernels.merge(exact, counts))
    # Clumps can hold one frame each, so a frame visits at least as many as it wants neighbours.
    return tuple(
        max(int(np.quantile(ranks or [0], _RECALL, method="higher")), count + 1)
        for ranks, count in zip(needed, counts, strict=True)
    )


def _radii(
    blocks: ClassBlocks, axes: Node, clumps: list[Node], counts: tuple[int, int]
) -> list[Node]:
    numbers = np.random.default_rng(0).choice(blocks.bounds[-1], _SAMPLE, replace=False)
    picks = [task("graph-sample", _pick, blocks.nodes[g], numbers) for g in blocks.groups]
    sample, index = task("graph-sample", _join, picks), task("graph-clumps", _join, clumps)
    exact = [
        task("graph-sample", kernels.search, sample, axes, None, blocks.nodes[g], clumps[g], counts)
        for g in blocks.groups
    ]
    visits = task("graph-sample", _visits, sample, axes, index, spread(exact), counts)
    return [task("graph-radii", kernels.radii, node, axes, index, visits) for node in blocks.nodes]


def find_neighbors(blocks: ClassBlocks, spectrum: Node, counts: tuple[int, int]) -> list[Node]:
    """A `Nearest` for each block."""
    n_frames = blocks.bounds[-1]
    axes = task("graph-axes", _sketch_axes, spectrum)
    clumps = [task("graph-clumps", kernels.split_into_clumps, node, axes) for node in blocks.nodes]
    radii: list[Node] | list[None] = [None] * len(clumps)
    if n_frames > EXACT_UP_TO:
        radii = _radii(blocks, axes, clumps, counts)
    bands = runs(len(clumps), -(-n_frames // BAND))
    if len(bands) > 1:
        persist([axes, *clumps, *filter(None, radii)])
    found = []
    for band in bands:
        among = blocks.nodes[band], clumps[band], counts
        found.append(
            [
                task("graph-search", kernels.search, node, axes, radius, *among)
                for node, radius in zip(blocks.nodes, radii, strict=True)
            ]
        )
        if len(bands) > 1:
            wait(found[-1])  # so that workers can drop this band before they fetch the next
    if len(bands) == 1:
        return found[0]
    return [task("graph-merge", kernels.merge, list(p), counts) for p in zip(*found, strict=True)]
