"""Nearest frames of the same class and of other classes, searched clump by clump.

A clump is a few similar frames of one class. A frame is compared in full only with the clumps whose
centres lie within its radius, which is judged on short sketches of the frames.
"""

from typing import NamedTuple

import numpy as np

from sfdl_dask.kernels.jit import kernel, ordered_kernel
from sfdl_dask.kernels.labelled import Labelled

CLUMP = 16
SAME, OTHER = 0, 1
_TILE = 128


class Clumps(NamedTuple):
    """Clumps in rising order of their labels."""

    members: np.ndarray  # (clumps, CLUMP) frame numbers, filled up with -1
    centres: np.ndarray  # (clumps, sketch + 1): minus the centre's sketch, and ½‖centre‖²
    labels: np.ndarray


class Nearest(NamedTuple):
    """Each (frames, 2, neighbours): SAME and OTHER, nearest first. Missing ones are -1."""

    distances: np.ndarray  # ½‖neighbour‖² − frame·neighbour
    numbers: np.ndarray


def sketch(frames: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Rows whose product with `Clumps.centres` ranks the clumps by distance."""
    return np.hstack([frames @ axes.T, np.ones((len(frames), 1), np.float32)])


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
    points = block.frames @ axes.T
    classes = (np.flatnonzero(block.labels == label) for label in np.unique(block.labels))
    parts = [part for members in classes for part in _bisect(points, members)]
    members = np.full((len(parts), CLUMP), -1, np.int64)
    for clump, part in zip(members, parts, strict=True):
        clump[: len(part)] = block.numbers[part]
    means = np.array([block.frames[part].mean(axis=0) for part in parts])
    centres = np.column_stack([-means @ axes.T, 0.5 * np.einsum("ij,ij->i", means, means)])
    return Clumps(members, centres, block.labels[[part[0] for part in parts]])


def clumps_needed(
    queries: Labelled, axes: np.ndarray, clumps: Clumps, exact: Nearest
) -> list[list[int]]:
    """For SAME and OTHER: how many of the nearest clumps it takes to reach each exact neighbour."""
    clump_of = np.empty(clumps.members.max() + 2, np.int64)  # the last place takes the -1s
    clump_of[clumps.members] = np.arange(len(clumps.members))[:, None]
    needed: list[list[int]] = [[], []]
    for point, label, found in zip(
        sketch(queries.frames, axes), queries.labels, exact.numbers, strict=True
    ):
        distances = clumps.centres @ point
        for kind, rivals in enumerate((clumps.labels == label, clumps.labels != label)):
            wanted = distances[clump_of[found[kind][found[kind] >= 0]]]
            needed[kind] += (distances[rivals] <= wanted[:, None]).sum(axis=1).tolist()
    return needed


def radii(
    queries: Labelled, axes: np.ndarray, clumps: Clumps, visits: tuple[int, int]
) -> np.ndarray:
    """(frames, 2): the distances within which lie that many SAME and OTHER clumps."""
    found = np.full((len(queries.frames), 2), np.inf, np.float32)
    points = sketch(queries.frames, axes)
    for label in np.unique(queries.labels):
        own = slice(*np.searchsorted(clumps.labels, [label, label + 1]))
        members = np.flatnonzero(queries.labels == label)
        for rows in np.split(members, range(_TILE, len(members), _TILE)):
            others = points[rows] @ clumps.centres.T
            same = others[:, own].copy()
            others[:, own] = np.inf
            for kind, distances in enumerate((same, others)):
                if visits[kind] < distances.shape[1]:
                    distances.partition(visits[kind], axis=1)
                    found[rows, kind] = distances[:, visits[kind]]
    return found


@kernel
def _four_products(
    left: np.ndarray, rows: np.ndarray, right: np.ndarray, columns: np.ndarray, out: np.ndarray
) -> None:
    """4 × 4 dot products at once, so that each number loaded is used four times."""
    a, b, c, d = left[rows[0]], left[rows[1]], left[rows[2]], left[rows[3]]
    p, q, r, s = right[columns[0]], right[columns[1]], right[columns[2]], right[columns[3]]
    ap = aq = ar = as_ = bp = bq = br = bs = cp = cq = cr = cs = dp = dq = dr = ds = np.float32(0)
    for j in range(len(a)):
        ap, aq, ar, as_ = ap + a[j] * p[j], aq + a[j] * q[j], ar + a[j] * r[j], as_ + a[j] * s[j]
        bp, bq, br, bs = bp + b[j] * p[j], bq + b[j] * q[j], br + b[j] * r[j], bs + b[j] * s[j]
        cp, cq, cr, cs = cp + c[j] * p[j], cq + c[j] * q[j], cr + c[j] * r[j], cs + c[j] * s[j]
        dp, dq, dr, ds = dp + d[j] * p[j], dq + d[j] * q[j], dr + d[j] * r[j], ds + d[j] * s[j]
    for j, product in enumerate((ap, aq, ar, as_, bp, bq, br, bs, cp, cq, cr, cs, dp, dq, dr, ds)):
        out[j] = product


@ordered_kernel
def _offer(nearest: Nearest, i: int, kind: int, count: int, distance: float, number: int) -> None:
    distances, numbers = nearest
    at = count
    while at and distance < distances[i, kind, at - 1]:
        at -= 1
    if at < count:
        for j in range(count - 1, at, -1):
            distances[i, kind, j], numbers[i, kind, j] = (
                distances[i, kind, j - 1],
                numbers[i, kind, j - 1],
            )
        distances[i, kind, at], numbers[i, kind, at] = distance, number


@kernel
def _visit_clumps(
    queries: Labelled,
    radius: np.ndarray,
    block: Labelled,
    clumps: Clumps,
    clump_distances: np.ndarray,
    counts: tuple[int, int],
    nearest: Nearest,
) -> None:
    visitors = np.empty(len(queries.frames) + 4, np.int64)
    products, halves = np.empty(16, np.float32), np.empty(CLUMP, np.float32)
    for clump, members in enumerate(clumps.members):
        n_visitors, label = 0, clumps.labels[clump]
        for i in range(len(queries.frames)):
            visitors[n_visitors] = i
            n_visitors += (
                clump_distances[clump, i] < radius[i, np.int64(queries.labels[i] != label)]
            )
        if not n_visitors:
            continue
        visitors[n_visitors : n_visitors + 4] = visitors[0]
        size, rows = (members >= 0).sum(), np.maximum(members - block.numbers[0], 0)
        for j in range(size):
            halves[j] = 0.5 * np.dot(block.frames[rows[j]], block.frames[rows[j]])
        for first in range(0, n_visitors, 4):
            for column in range(0, size, 4):
                _four_products(
                    queries.frames, visitors[first:], block.frames, rows[column:], products
                )
                for a in range(min(4, n_visitors - first)):
                    i = visitors[first + a]
                    kind = np.int64(queries.labels[i] != label)
                    count = counts[kind]
                    for j in range(column, min(column + 4, size)):
                        distance = halves[j] - products[4 * a + j - column]
                        if (
                            count
                            and distance < nearest.distances[i, kind, count - 1]
                            and members[j] != queries.numbers[i]
                        ):
                            _offer(nearest, i, kind, count, distance, members[j])


def search(
    queries: Labelled,
    axes: np.ndarray,
    radius: np.ndarray | None,
    blocks: list[Labelled],
    clumps: list[Clumps],
    counts: tuple[int, int],
) -> Nearest:
    """The `counts` nearest frames in blocks of consecutive frames. Without radii it is exact."""
    shape = (len(queries.frames), 2, max(*counts, 1))
    nearest = Nearest(np.full(shape, np.inf, np.float32), np.full(shape, -1, np.int32))
    radius = np.full(shape[:2], np.inf, np.float32) if radius is None else radius
    points = sketch(queries.frames, axes)
    for block, its_clumps in zip(blocks, clumps, strict=True):
        distances = its_clumps.centres @ points.T
        _visit_clumps(queries, radius, block, its_clumps, distances, counts, nearest)
    return nearest


def merge(parts: list[Nearest], counts: tuple[int, int]) -> Nearest:
    """The nearest among the results of searches in different blocks."""
    distances, numbers = (np.concatenate(field, axis=2) for field in zip(*parts, strict=True))
    order = np.argsort(distances, axis=2, kind="stable")[:, :, : max(*counts, 1)]
    merged = Nearest(*(np.take_along_axis(field, order, 2) for field in (distances, numbers)))
    for kind, count in enumerate(counts):
        merged.numbers[:, kind, count:] = -1
    return merged
