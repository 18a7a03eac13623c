"""The signed neighbour graph, as each block sees it, and the exchange of codes along its edges.

L = (diag(|S|·1) − S) / mean degree. While a block is coded, its neighbours in other blocks keep
their old codes, and c_i·‖α_i − α_i_old‖² is added, with c_i the weight of those edges. That bounds
tr(AᵀLA) from above, tightly, so blocks can descend at the same time.
"""

from operator import getitem
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array, hstack, vstack

from sfdl_dask.kernels.neighbors import Nearest
from sfdl_dask.kernels.sparse.coding import Coupling
from sfdl_dask.methods.sfdl.blocks import ClassBlocks, runs
from sfdl_dask.methods.sfdl.paper.neighbors import find_neighbors
from sfdl_dask.runtime.tasks import Node, persist, spread, task

_POSTS = 8  # runs of blocks that send each other parcels


class Codes(NamedTuple):
    frames: np.ndarray  # rising
    matrix: csr_array


class Edges(NamedTuple):
    ridge: np.ndarray
    pulls: csr_array  # columns: the block's frames, the same as they were, and `outside`
    outside: np.ndarray


class Graph(NamedTuple):
    edges: list[Node]
    wanted: Node | None  # for each post, the frames whose codes its blocks need


def affinity(found: list[Nearest]) -> csr_array:
    """S divided by the mean degree: +1 and −1 where either frame is a neighbour of the other."""
    numbers = np.concatenate([nearest.numbers for nearest in found])
    frames, kinds, _ = known = np.nonzero(numbers >= 0)
    signs = 1 - 2 * kinds.astype(np.float32)
    directed = csr_array(
        (signs, (frames.astype(numbers.dtype), numbers[known])), shape=(len(numbers),) * 2
    )
    symmetric = (directed + directed.T).sign()
    return symmetric * np.float32(len(numbers) / max(symmetric.nnz, 1))


def _edges_of(matrix: csr_array, first: int, stop: int) -> Edges:
    rows = matrix[first:stop]
    outside = np.unique(rows.indices[(rows.indices < first) | (rows.indices >= stop)])
    leaving = rows[:, outside]
    anchor = abs(leaving).sum(axis=1)
    pulls = hstack([rows[:, first:stop], diags_array(anchor, format="csr"), leaving], format="csr")
    return Edges(abs(rows).sum(axis=1) + anchor, pulls, outside)


def _wanted(edges: list[Edges]) -> list[np.ndarray]:
    posts = runs(len(edges), _POSTS)
    return [np.unique(np.concatenate([e.outside for e in edges[post]])) for post in posts]


def build_graph(blocks: ClassBlocks, spectrum: Node, *, same: int, other: int) -> Graph:
    matrix = task("graph", affinity, find_neighbors(blocks, spectrum, (same, other)))
    bounds = zip(blocks.bounds[:-1], blocks.bounds[1:], strict=True)
    edges = [task("graph-edges", _edges_of, matrix, first, stop) for first, stop in bounds]
    wanted = task("graph-routes", _wanted, edges) if len(edges) > 2 * _POSTS else None
    spread(edges)
    persist([*edges, wanted] if wanted else edges)
    return Graph(edges, wanted)


def _select(parts: list[Codes], frames: np.ndarray) -> list[Codes]:
    """The codes of those of `frames` that the parts hold."""
    chosen = [np.flatnonzero(np.isin(part.frames, frames, kind="table")) for part in parts]
    return [Codes(p.frames[rows], p.matrix[rows]) for p, rows in zip(parts, chosen, strict=True)]


def _pack(codes: list[Codes], wanted: list[np.ndarray]) -> list[Codes]:
    parcels = []
    for frames in wanted:
        numbers, matrices = zip(*_select(codes, frames), strict=True)
        parcels.append(Codes(np.concatenate(numbers), vstack(matrices, format="csr")))
    return parcels


def exchange(graph: Graph, codes: list[Node]) -> list[list[Node]]:
    """For each block, parcels that hold its neighbours' codes.

    A few blocks read each other's codes. Many would need a task for each pair, so they go by posts.
    """
    if graph.wanted is None:
        return [codes] * len(codes)
    posts = runs(len(codes), _POSTS)
    packed = [task("A-pack", _pack, codes[post], graph.wanted) for post in posts]
    delivered = []
    for to, post in enumerate(posts):
        parcels = [task("A-parcel", getitem, sent, to) for sent in packed]
        delivered += [parcels] * len(codes[post])
    return delivered


def couple(edges: Edges, codes: Codes, parcels: list[Codes], weight: float) -> Coupling:
    fixed = [codes.matrix, *(part.matrix for part in _select(parcels, edges.outside))]
    scale = np.float32(weight)
    return Coupling(scale * edges.ridge, scale * edges.pulls, fixed)
