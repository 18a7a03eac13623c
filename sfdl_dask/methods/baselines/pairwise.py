"""The Dask graphs of image-set methods: summaries by batch, comparisons by tile."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from operator import call
from typing import Any, NamedTuple

import numpy as np

from sfdl_dask.data.sets import Sets
from sfdl_dask.kernels.ragged import starts_of
from sfdl_dask.methods.baselines.geometries import Geometry, Summaries, Summary
from sfdl_dask.methods.features.extraction import Features
from sfdl_dask.runtime.tasks import Node, compute, share, task

_BATCH_FRAMES = 4096
_PAIRS_FOR_A_TASK = 4096

Compare = Callable[[Summaries, Summaries], np.ndarray]


class Gallery(NamedTuple):
    summaries: list[Summary]
    labels: np.ndarray  # positions among the sorted subjects

    def arrays(self) -> dict[str, np.ndarray]:
        """The flat form that a model saves."""
        parts = [part for summary in self.summaries for part in summary]
        return {
            "rows": np.concatenate(parts),
            "part_starts": starts_of(parts),
            "set_starts": starts_of(self.summaries),
            "labels": self.labels,
        }

    @classmethod
    def of(cls, fitted: dict[str, Any]) -> "Gallery":
        parts, bounds = np.split(fitted["rows"], fitted["part_starts"][1:-1]), fitted["set_starts"]
        return cls([parts[a:b] for a, b in pairwise(bounds)], fitted["labels"])


def _summarize(sets: Sets, features: Features, geometry: Geometry) -> list[Summary]:
    return [geometry.summarize(rows) for rows in features.read_each(sets)]


def summarized(sets: Sets, features: Features, geometry: Geometry) -> list[Node]:
    """Nodes that each give the summaries of a run of sets."""
    features.check(sets)
    shared = share("geometry", geometry)
    batches = sets.batches(max(_BATCH_FRAMES, geometry.tile_rows))
    return [task("summarize", _summarize, batch, features, shared) for batch in batches]


def _summarize_training(
    sets: Sets, features: Features, geometry: Geometry, lone: np.ndarray, seed: int | None
) -> list[tuple[Any, Summary]]:
    found = []
    for subject, rows in zip(sets.subjects, features.read_each(sets), strict=True):
        pieces = [rows]
        if seed is not None and len(rows) > 1 and subject in lone:
            pieces = np.array_split(np.random.default_rng(seed).permutation(pieces[0]), 2)
        found += [(subject, geometry.summarize(piece)) for piece in pieces]
    return found


def enrol(sets: Sets, *, features: Features, geometry: Geometry, seed: int | None) -> Gallery:
    """The training sets' summaries. With a seed, a subject's only set is halved at random."""
    subjects, counts = np.unique(sets.subjects, return_counts=True)
    settings = features, geometry, subjects[counts == 1], seed
    batches = sets.batches(_BATCH_FRAMES)
    parts = compute(task("summarize", _summarize_training, b, *settings) for b in batches)
    owners, summaries = zip(*(each for part in parts for each in part), strict=True)
    return Gallery(list(summaries), np.searchsorted(subjects, owners))


def blocks(summaries: list[Summary], geometry: Geometry) -> list[Node]:
    """Nodes that each hold a tile's worth of summaries that are at hand."""
    sizes = np.array([max(1, sum(map(len, summary))) for summary in summaries])
    _, firsts = np.unique((np.cumsum(sizes) - sizes) // geometry.tile_rows, return_index=True)
    return [share("gallery", tuple(summaries[a:b])) for a, b in pairwise([*firsts, len(sizes)])]


def all_pairs(compare: Compare, left: list[Node], right: list[Node]) -> np.ndarray:
    """compare(all of left, all of right), a tile to a task.

    If both are the same list, `compare` must be symmetric, and half the tiles are mirrored.
    """
    shared = share("geometry", compare)
    places = [(i, j) for i, j in np.ndindex(len(left), len(right)) if left is not right or i <= j]
    values = compute(task("compare", call, shared, left[i], right[j]) for i, j in places)
    tiles = dict(zip(places, values, strict=True))
    if left is right:
        tiles |= {(j, i): tile.swapaxes(0, 1) for (i, j), tile in tiles.items() if i < j}
    rows = ([tiles[i, j] for j in range(len(right))] for i in range(len(left)))
    return np.concatenate([np.concatenate(row, axis=1) for row in rows])


def _score_pairs(
    sets: Sets, pairs: np.ndarray, features: Features, geometry: Geometry
) -> np.ndarray:
    summaries, scores = _summarize(sets, features, geometry), np.empty(len(pairs))
    for first in np.unique(pairs[:, 0]):
        mine = pairs[:, 0] == first
        partners = [summaries[j] for j in pairs[mine, 1]]
        scores[mine] = geometry.similarity([summaries[first]], partners)[0]
    return scores


def _pair_batches(sizes: np.ndarray, pairs: np.ndarray) -> Iterator[list[int]]:
    """Positions of pairs, grouped so that pairs with sets in common mostly share a task."""
    block = np.cumsum(sizes) // _BATCH_FRAMES
    batch: list[int] = []
    members: set[int] = set()
    frames = 0
    for position in np.lexsort((pairs[:, 0], *block[pairs].T[::-1])):
        if frames > 3 * _BATCH_FRAMES or len(batch) == _PAIRS_FOR_A_TASK:
            yield batch
            batch, members, frames = [], set(), 0
        batch.append(position)
        frames += sum(sizes[new] for new in set(pairs[position]) - members)
        members.update(pairs[position])
    yield batch


def some_pairs(sets: Sets, pairs: np.ndarray, features: Features, geometry: Geometry) -> np.ndarray:
    """The similarity of each pair of positions. Tasks read the sets that their pairs need."""
    features.check(sets)
    shared, nodes = share("geometry", geometry), []
    batches = list(_pair_batches(sets.sizes, pairs))
    for batch in batches:
        used, among = np.unique(pairs[batch], return_inverse=True)
        nodes.append(task("pairs", _score_pairs, sets.take(used), among, features, shared))
    scores = np.empty(len(pairs))
    scores[np.concatenate(batches)] = np.concatenate(compute(nodes))
    return scores
