"""Still-to-video baselines as graph embeddings of the frames' principal components.

Each is a pair of scatters, of what should lie apart and what together. For weights w on pairs of
frames, the scatter is ½ Σ wᵢⱼ (xᵢ − xⱼ)(xᵢ − xⱼ)ᵀ.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from sfdl_dask.data.sets import STILL
from sfdl_dask.kernels.linalg.scatters import (
    class_scatters,
    discriminants,
    pair_scatter,
    squared_distances,
)
from sfdl_dask.methods.baselines.graphs import bands, neighbor_graph
from sfdl_dask.methods.features.blocks import Blocks
from sfdl_dask.methods.features.extraction import Features
from sfdl_dask.runtime.tasks import Node, add, compute, share, task, tree

_FRAMES_FOR_A_TASK = 1024

Scatters = tuple[np.ndarray, np.ndarray]


class Frames(NamedTuple):
    """Every training frame, centred, in rising order of the subjects' labels."""

    points: np.ndarray
    labels: np.ndarray
    still: np.ndarray

    def take(self, part: slice) -> "Frames":
        return Frames(*(field[part] for field in self))


def gather(projected: Blocks) -> Frames:
    sets = projected.sets
    labels = np.repeat(np.unique(sets.subjects, return_inverse=True)[1], sets.sizes)
    points, still = np.concatenate(compute(projected.nodes)), sets.scenarios == STILL
    order = np.argsort(labels, kind="stable")
    return Frames(points[order], labels[order], np.repeat(still, sets.sizes)[order])


def _sum_subjects(term: Callable[..., Any], frames: Frames, *settings: Any) -> Any:
    edges = [0, *np.flatnonzero(np.diff(frames.labels)) + 1, len(frames.labels)]
    terms = (term(frames.take(slice(*span)), *settings) for span in pairwise(edges))
    return reduce(lambda total, value: add([total, value]), terms)


def _over_subjects(term: Callable[..., Any], frames: Frames, *settings: Any) -> Any:
    """Σ term(one subject's frames, *settings)"""
    edges = np.unique(np.searchsorted(frames.labels, frames.labels[::_FRAMES_FOR_A_TASK]))
    groups = (frames.take(slice(*span)) for span in pairwise([*edges, len(frames.labels)]))
    parts = [task("scatter", _sum_subjects, term, share("frames", g), *settings) for g in groups]
    return compute([tree("scatter-add", add, parts)])[0]


def _banded_scatter(points: np.ndarray, weigh: Callable[[np.ndarray, slice], Any]) -> np.ndarray:
    """The scatter of the weights `weigh(squared distances of a band of rows, band)`."""
    return add(
        [
            pair_scatter(points, weigh(squared_distances(points[band], points), band), band)
            for band in bands(len(points), len(points))
        ]
    )


def _heat_width(points: np.ndarray) -> float:
    """The mean squared distance between two of the centred points."""
    return 2 * float(np.einsum("ij,ij->i", points, points).mean())


class Criterion:
    """Subclasses are frozen dataclasses of a method's own parameters."""

    by_eigenvalue: ClassVar[bool] = False  # scale each direction by the root of its eigenvalue

    def scatters(self, frames: Frames) -> Scatters:
        raise NotImplementedError


@dataclass(frozen=True)
class Fisher(Criterion):
    def scatters(self, frames: Frames) -> Scatters:
        return class_scatters(frames.points, frames.labels)


@dataclass(frozen=True)
class Locality(Criterion):
    """XᵀDX against XᵀLX, for heat-kernel weights between the frames of each subject."""

    @staticmethod
    def _term(own: Frames, width: float) -> tuple[np.ndarray, ...]:
        points, degrees = own.points, np.empty(len(own.points), np.float32)

        def weigh(squared: np.ndarray, band: slice) -> np.ndarray:
            weights = np.exp(squared / -width)
            degrees[band] = weights.sum(axis=1)
            return weights

        local = _banded_scatter(points, weigh)
        return local, ((points.T * degrees) @ points).astype(float), degrees @ points, degrees.sum()

    def scatters(self, frames: Frames) -> Scatters:
        local, second, first, mass = _over_subjects(self._term, frames, _heat_width(frames.points))
        return second - np.outer(first, first) / mass, local


@dataclass(frozen=True)
class LocalFisher(Criterion):
    """Fisher's weights, with those within a subject times A = exp(−d²/σᵢσⱼ).

    σᵢ is the distance to the subject's `n_neighbors`-th nearest frame.
    """

    n_neighbors: int

    by_eigenvalue = True

    def _term(self, own: Frames, total: int) -> Scatters:
        points, n = own.points, len(own.points)
        k = min(self.n_neighbors, n - 1)
        squared = (squared_distances(points[band], points) for band in bands(n, n))
        scales = np.sqrt(np.concatenate([np.partition(s, k)[:, k] for s in squared])) + 1e-6
        local = _banded_scatter(points, lambda s, band: np.exp(-s / np.outer(scales[band], scales)))
        centred = points - points.mean(axis=0)
        return local * (1 / total - 1 / n) - n / total * (centred.T @ centred), local / n

    def scatters(self, frames: Frames) -> Scatters:
        change, within = _over_subjects(self._term, frames, len(frames.points))
        return frames.points.T @ frames.points + change, within


@dataclass(frozen=True)
class PartialLocal(Criterion):
    """Pairs weigh exp(−d²/t), and `same_kind_weight` times that unless just one is a still."""

    same_kind_weight: float

    def _weights(
        self, frames: Frames, width: float, squared: np.ndarray, band: slice
    ) -> np.ndarray:
        squared *= -1 / width
        weights = np.exp(squared, out=squared)
        for kind in (False, True):
            factors = np.where(frames.still == kind, self.same_kind_weight, 1).astype(np.float32)
            np.multiply(weights, factors, out=weights, where=frames.still[band, None] == kind)
        return weights

    def _within(self, own: Frames, width: float) -> np.ndarray:
        return _banded_scatter(own.points, partial(self._weights, own, width)) / len(own.points)

    def _between(self, frames: Frames, width: float, band: slice) -> np.ndarray:
        squared = squared_distances(frames.points[band], frames.points)
        weights = self._weights(frames, width, squared, band)
        weights *= frames.labels[band, None] != frames.labels
        return pair_scatter(frames.points, weights, band) / len(frames.points)

    def scatters(self, frames: Frames) -> Scatters:
        n, width, shared = len(frames.points), _heat_width(frames.points), share("frames", frames)
        parts = [task("scatter", self._between, shared, width, band) for band in bands(n, n)]
        [between] = compute([tree("scatter-add", add, parts)])
        return between, _over_subjects(self._within, frames, width)


@dataclass(frozen=True)
class Coupled(Criterion):
    """Means over pairs of a still and a video frame, each in its own half of a doubled space.

    Pairs of two subjects lie apart. Pairs of one lie together, as do near frames of one kind.
    """

    n_neighbors: int
    locality_weight: float

    def scatters(self, frames: Frames) -> Scatters:
        n_subjects = frames.labels[-1] + 1
        kinds = [
            (frames.points[kind], frames.labels[kind]) for kind in (frames.still, ~frames.still)
        ]
        counts = [np.bincount(labels, minlength=n_subjects) for _, labels in kinds]
        sums = np.zeros((2, n_subjects, frames.points.shape[1]))
        same, other, local = [], [], []
        for (points, labels), own, partners in zip(kinds, sums, counts[::-1], strict=True):
            np.add.at(own, labels, points)
            same.append((points.T * partners[labels].astype(np.float32)) @ points)
            other.append(partners.sum() * (points.T @ points) - same[-1])
            graph = neighbor_graph(points, self.n_neighbors, np.arange(len(points)))
            local.append(2 * pair_scatter(points, graph) / len(points))
        matched = sums[0].T @ sums[1]
        unmatched = np.outer(*sums.sum(axis=1)) - matched
        n_same = counts[0] @ counts[1]
        n_other = counts[0].sum() * counts[1].sum() - n_same
        apart = np.block([[other[0], -unmatched], [-unmatched.T, other[1]]]) / max(n_other, 1)
        together = np.block([[same[0], -matched], [-matched.T, same[1]]]) / n_same
        return apart, together + self.locality_weight * block_diag(*local)


def find_scatters(frames: Frames, *, criterion: Criterion) -> Scatters:
    return criterion.scatters(frames)


def embed(
    scatters: Scatters,
    basis: Node,
    *,
    features: Features,
    n_components: int,
    shrinkage: float,
    by_eigenvalue: bool,
    pooling: str,
) -> dict[str, Any]:
    """The model. `projections` holds one map for all, or the stills' map and then the videos'."""
    [(mean, components, _)] = compute([basis])
    directions = discriminants(*scatters, n_components, shrinkage)
    if by_eigenvalue:
        directions *= np.sqrt(np.abs((directions @ scatters[0] * directions).sum(1, keepdims=True)))
    maps = directions.reshape(len(directions), -1, len(components)).swapaxes(0, 1)
    return {
        "features": features.saved(),
        "mean": mean,
        "projections": maps.astype(np.float32) @ components,
        "pooling": pooling,
    }
