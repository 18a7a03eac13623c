"""Nearest frames of the same class and of other classes, searched clump by clump.

A clump is a few similar frames of one class. It is compared with the clumps whose centres lie
within its radius, on short sketches of the frames. A sketch leaves out the frame's tail, so it
bounds a distance from below, given how parallel two tails can be. Frames are compared in full only
where that bound beats the neighbours found so far.

Distances leave out the query's own length: they are ½‖neighbour‖² − query·neighbour.
"""

from typing import NamedTuple

import numpy as np

from sfdl_dask.kernels.jit import ordered_kernel
from sfdl_dask.kernels.labelled import Labelled
from sfdl_dask.kernels.ragged import starts_of
from sfdl_dask.kernels.simd.dot import padded_zeros
from sfdl_dask.kernels.simd.vectors import LANES, filled, halves, lanes_below, load, multiply_add

CLUMP = LANES // 2
SAME, OTHER = 0, 1
_TAIL, _HALF = -2, -1  # after its coordinates, a sketch has ‖tail‖ and ½‖frame‖²


class Centres(NamedTuple):
    """Of clumps, in rising order of their labels."""

    sketches: np.ndarray
    labels: np.ndarray


class Clumps(NamedTuple):
    """A block's frames, clump after clump."""

    rows: np.ndarray  # in the block
    starts: np.ndarray
    sketches: np.ndarray
    centres: Centres


class Reach(NamedTuple):
    """For SAME and OTHER. Infinite radii and cosines of 1 make a search exact."""

    radii: np.ndarray  # (clumps, 2)
    cosines: np.ndarray  # (2,): the most that is assumed between two tails


class Nearest(NamedTuple):
    """Each (frames, 2, neighbours): SAME and OTHER, nearest first. Missing ones are -1."""

    distances: np.ndarray
    numbers: np.ndarray


def sketch(frames: np.ndarray, axes: np.ndarray) -> np.ndarray:
    heads, squares = frames @ axes.T, np.einsum("ij,ij->i", frames, frames)
    tails = np.sqrt(np.maximum(squares - np.einsum("ij,ij->i", heads, heads), 0))
    return np.column_stack([heads, tails, squares / 2])


def facing(sketches: np.ndarray, cosine: float = 0) -> np.ndarray:
    """Rows whose product with other sketches is the distance, if the tails have this cosine."""
    rows = -sketches
    rows[:, _TAIL] *= cosine
    rows[:, _HALF] = 1
    return rows


def _bisect(points: np.ndarray, members: np.ndarray) -> list[np.ndarray]:
    if len(members) <= CLUMP:
        return [members]
    centred = points[members] - points[members].mean(axis=0)
    spread = centred @ centred[np.einsum("ij,ij->i", centred, centred).argmax()]
    order = members[np.argsort(centred @ (spread @ centred), kind="stable")]
    half = -(-len(members) // CLUMP) // 2 * CLUMP
    return _bisect(points, order[:half]) + _bisect(points, order[half:])


def split_into_clumps(block: Labelled, axes: np.ndarray) -> Clumps:
    """Halve each class along its widest direction until the parts are clumps."""
    sketches = sketch(block.frames, axes)
    classes = (np.flatnonzero(block.labels == label) for label in np.unique(block.labels))
    parts = [part for members in classes for part in _bisect(sketches[:, :_TAIL], members)]
    rows, starts = np.concatenate(parts), starts_of(parts)
    means = np.array([block.frames[part].sum(axis=0) / len(part) for part in parts])
    centres = Centres(sketch(means, axes), block.labels[rows[starts[:-1]]])
    return Clumps(rows, starts, sketches[rows], centres)


@ordered_kernel
def _keep_kind(distances: np.ndarray, firsts: np.ndarray, stops: np.ndarray, kind: int) -> None:
    """Row i's class has the columns from firsts[i] to stops[i]."""
    for i in range(len(distances)):
        if kind == OTHER:
            distances[i, firsts[i] : stops[i]] = np.inf
        else:
            distances[i, : firsts[i]] = distances[i, stops[i] :] = np.inf


def rivals(own: Centres, others: Centres, kind: int) -> np.ndarray:
    """(own, others): the distances to the centres of this kind, and infinity to the rest."""
    distances = facing(own.sketches) @ others.sketches.T
    firsts, stops = np.searchsorted(others.labels, [own.labels, own.labels + 1])
    _keep_kind(distances, firsts, stops, kind)
    return distances


@ordered_kernel
def _offer(
    distances: np.ndarray, numbers: np.ndarray, i: int, distance: np.float32, number: int
) -> None:
    at = distances.shape[1] - 1
    if distance < distances[i, at]:
        while at and distance < distances[i, at - 1]:
            distances[i, at], numbers[i, at] = distances[i, at - 1], numbers[i, at - 1]
            at -= 1
        distances[i, at], numbers[i, at] = distance, number


@ordered_kernel
def _visit(
    queries: Labelled,
    own: Clumps,
    faced: np.ndarray,
    block: Labelled,
    clumps: Clumps,
    visited: np.ndarray,
    distances: np.ndarray,
    numbers: np.ndarray,
) -> None:
    """Offer the frames of each clump to those of the `own` clumps that `visited` marks for it."""
    tile = padded_zeros(faced.shape[1], LANES)  # a clump's sketches as columns, twice over
    visitors = np.empty(len(own.rows) + 3, np.int64)
    for clump in range(len(visited)):
        count = 0
        for visitor in np.flatnonzero(visited[clump]):
            for place in range(own.starts[visitor], own.starts[visitor + 1]):
                visitors[count] = place
                count += 1
        if not count:
            continue
        visitors[count : count + 3] = visitors[0]
        first, size = clumps.starts[clump], clumps.starts[clump + 1] - clumps.starts[clump]
        tile[_HALF] = np.inf
        for j in range(size):
            for axis, value in enumerate(clumps.sketches[first + j]):
                tile[axis, j] = tile[axis, CLUMP + j] = value
        for v in range(0, count, 4):
            a, b, c, d = visitors[v], visitors[v + 1], visitors[v + 2], visitors[v + 3]
            one = other = filled(0)
            for axis in range(len(tile)):
                column = load(tile, axis, 0)
                one = multiply_add(halves(faced[a, axis], faced[b, axis]), column, one)
                other = multiply_add(halves(faced[c, axis], faced[d, axis]), column, other)
            low = lanes_below(one, halves(distances[a, -1], distances[b, -1]))
            high = lanes_below(other, halves(distances[c, -1], distances[d, -1]))
            hopeful = np.int64(high) << LANES | np.int64(low)
            for lane in range(CLUMP * min(4, count - v) if hopeful else 0):
                if hopeful >> lane & 1:
                    place, j = visitors[v + lane // CLUMP], lane % CLUMP
                    i, row = own.rows[place], clumps.rows[first + j]
                    if block.numbers[row] != queries.numbers[i]:
                        distance = tile[_HALF, j] - np.dot(queries.frames[i], block.frames[row])
                        _offer(distances, numbers, place, distance, block.numbers[row])


def search(
    queries: Labelled,
    own: Clumps,
    reach: Reach,
    before: Nearest | None,
    blocks: list[Labelled],
    clumps: list[Clumps],
    counts: tuple[int, int],
) -> Nearest:
    """The `counts` nearest frames, among the blocks and those found `before`."""
    shape = (len(queries.frames), 2, max(*counts, 1))
    empty = np.full(shape, np.inf, np.float32), np.full(shape, -1, np.int32)
    nearest = Nearest(*map(np.copy, before or empty))
    for kind in np.flatnonzero(counts).tolist():
        faced, places = (
            facing(own.sketches, reach.cosines[kind]),
            (own.rows, kind, slice(counts[kind])),
        )
        found = nearest.distances[places], nearest.numbers[places]
        for block, others in zip(blocks, clumps, strict=True):
            if kind == SAME and not np.isin(others.centres.labels, own.centres.labels).any():
                continue
            visited = rivals(own.centres, others.centres, kind) < reach.radii[:, kind, None]
            _visit(queries, own, faced, block, others, visited.T.copy(), *found)
        nearest.distances[places], nearest.numbers[places] = found
    return nearest
