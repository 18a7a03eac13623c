"""Each frame's nearest frames of its own subject and of others (Eq. 2), without an N × N matrix.

Small problems are searched exactly. For large ones, an exact search of a sample shows how far a
search must reach to find about 98% of the neighbours, so the effort follows the data.
"""

from typing import Any, NamedTuple

import numpy as np

from sfdl_dask.kernels import neighbors as kernels
from sfdl_dask.kernels.labelled import Labelled
from sfdl_dask.kernels.neighbors import SAME, Centres, Clumps, Reach
from sfdl_dask.methods.sfdl.blocks import ClassBlocks, runs
from sfdl_dask.methods.sfdl.paper.spectrum import Spectrum
from sfdl_dask.runtime.tasks import Node, persist, task, wait

EXACT_UP_TO = 4096
_SAMPLE, _SKETCH = 256, 94
_CLUMP_RECALL, _TAIL_RECALL = 0.975, 0.998
BAND = 65536  # frames of other blocks that a worker holds at a time


class _Sample(NamedTuple):
    frames: np.ndarray
    numbers: np.ndarray
    labels: np.ndarray
    centres: np.ndarray  # the sketch of each one's clump


class _Exact(NamedTuple):
    """Each (2, sample, neighbours). A missing neighbour is infinitely far."""

    distances: np.ndarray
    centre_distances: np.ndarray
    tail_cosines: np.ndarray


def _sketch_axes(spectrum: Spectrum) -> np.ndarray:
    return spectrum.axes[:_SKETCH]


def _join(parts: list[Any], axis: int = 0) -> Any:
    return parts[0]._make(np.concatenate(field, axis) for field in zip(*parts, strict=True))


def _centres(clumps: Clumps) -> Centres:
    return clumps.centres


def _centres_of(clumps: Clumps, places: np.ndarray) -> np.ndarray:
    return clumps.centres.sketches[np.searchsorted(clumps.starts, places, side="right") - 1]


def _pick(block: Labelled, clumps: Clumps, numbers: np.ndarray) -> _Sample:
    places = np.flatnonzero(np.isin(block.numbers[clumps.rows], numbers))
    frames, numbers, labels = (field[clumps.rows[places]] for field in block)
    return _Sample(frames, numbers, labels, _centres_of(clumps, places))


def _exact(
    block: Labelled, clumps: Clumps, sample: _Sample, axes: np.ndarray, count: int
) -> _Exact:
    """The sample's nearest frames in one block."""
    distances = clumps.sketches[:, -1] - (sample.frames @ block.frames.T)[:, clumps.rows]
    distances[sample.numbers[:, None] == block.numbers[clumps.rows]] = np.inf
    same = sample.labels[:, None] == block.labels[clumps.rows]
    distances = np.where([same, ~same], distances, np.inf)
    places = distances.argpartition(min(count, same.shape[1]) - 1)[:, :, :count]
    distances, sketches = np.take_along_axis(distances, places, 2), clumps.sketches[places]
    own = kernels.sketch(sample.frames, axes)
    apart, parallel = (np.einsum("sh,ksnh->ksn", kernels.facing(own, c), sketches) for c in (0, 1))
    centres = np.einsum("sh,ksnh->ksn", kernels.facing(sample.centres), _centres_of(clumps, places))
    return _Exact(distances, centres, (apart - distances) / (apart - parallel + 1e-12))


def _effort(
    parts: list[_Exact], sample: _Sample, index: Centres, counts: tuple[int, int]
) -> tuple[list[int], np.ndarray]:
    """For SAME and OTHER: the clumps to visit, and the tails' cosine to assume."""
    exact, own = _join(parts, axis=2), Centres(sample.centres, sample.labels)
    visits, cosines = [], []
    for kind, count in enumerate(counts):
        order = np.argsort(exact.distances[kind], kind="stable")[:, :count]
        distances, centres, tails = (np.take_along_axis(f[kind], order, 1) for f in exact)
        found = np.isfinite(distances)
        ranks = (kernels.rivals(own, index, kind)[:, None] < centres[:, :, None]).sum(axis=2)[found]
        # Clumps can hold one frame each, so at least as many are visited as neighbours are wanted.
        visits.append(max(int(np.quantile([*ranks, 0], _CLUMP_RECALL, method="higher")), count) + 1)
        cosines.append(np.quantile([*tails[found], 0], _TAIL_RECALL, method="higher"))
    return visits, np.clip(cosines, 0, 1)


def _of_classes(index: Centres, labels: np.ndarray) -> Centres:
    rows = slice(*np.searchsorted(index.labels, [labels[0], labels[-1] + 1]))
    return Centres(*(field[rows] for field in index))


def _reach(clumps: Clumps, index: Centres, effort: tuple[list[int], np.ndarray]) -> Reach:
    radii, (visits, cosines) = _everywhere(clumps).radii, effort
    for first in range(0, len(radii), _SAMPLE):
        rows = slice(first, first + _SAMPLE)
        own = Centres(*(field[rows] for field in clumps.centres))
        for kind, count in enumerate(visits):
            among = _of_classes(index, own.labels) if kind == SAME else index
            if count < len(among.labels):
                distances = kernels.rivals(own, among, kind)
                distances.partition(count)
                radii[rows, kind] = distances[:, count]
    return Reach(radii, cosines)


def _everywhere(clumps: Clumps) -> Reach:
    return Reach(np.full((len(clumps.starts) - 1, 2), np.inf, np.float32), np.ones(2))


def _reaches(
    blocks: ClassBlocks, axes: Node, clumps: list[Node], counts: tuple[int, int]
) -> list[Node]:
    if blocks.bounds[-1] <= EXACT_UP_TO:
        return [task("graph-reach", _everywhere, own) for own in clumps]
    numbers = np.random.default_rng(0).choice(blocks.bounds[-1], _SAMPLE, replace=False)
    each = list(zip(blocks.nodes, clumps, strict=True))
    sample = task("graph-sample", _join, [task("graph-sample", _pick, *b, numbers) for b in each])
    index = task("graph-clumps", _join, [task("graph-clumps", _centres, own) for own in clumps])
    exact = [task("graph-sample", _exact, *b, sample, axes, max(*counts, 1)) for b in each]
    effort = task("graph-sample", _effort, exact, sample, index, counts)
    return [task("graph-reach", _reach, own, index, effort) for own in clumps]


def find_neighbors(blocks: ClassBlocks, spectrum: Node, counts: tuple[int, int]) -> list[Node]:
    """A `Nearest` for each block."""
    axes = task("graph-axes", _sketch_axes, spectrum)
    clumps = [task("graph-clumps", kernels.split_into_clumps, node, axes) for node in blocks.nodes]
    reaches = _reaches(blocks, axes, clumps, counts)
    bands = runs(len(clumps), -(-blocks.bounds[-1] // BAND))
    if len(bands) > 1:
        persist([*clumps, *reaches])
    found: list[Any] = [None] * len(clumps)
    for band in bands:
        each = zip(blocks.nodes, clumps, reaches, found, strict=True)
        among = blocks.nodes[band], clumps[band], counts
        found = [task("graph-search", kernels.search, *block, *among) for block in each]
        if len(bands) > 1:
            wait(found)  # so that workers can drop this band before they fetch the next
    return found
