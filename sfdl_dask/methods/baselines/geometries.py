"""What each image-set method keeps of a set, and how it compares what it kept."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sfdl_dask.kernels.images import unit_rows
from sfdl_dask.kernels.linalg.axes import principal_axes
from sfdl_dask.kernels.linalg.scatters import squared_distances, squared_lengths
from sfdl_dask.kernels.linalg.subspaces import captured_energy
from sfdl_dask.kernels.ragged import starts_of
from sfdl_dask.kernels.set_distances import angles, hulls, patches
from sfdl_dask.kernels.sparse.ksvd import learn_atoms

# One set, as float32 matrices of one width.
Summary = list[np.ndarray]
Summaries = Sequence[Summary]


class Geometry:
    """Subclasses are frozen dataclasses, whose fields are the settings that a model saves."""

    tile_rows: ClassVar[int] = 4096  # on each side of one task's comparisons
    kept_share: ClassVar[float] = 0.1  # about how large a summary is beside its set

    def summarize(self, rows: np.ndarray) -> Summary:
        raise NotImplementedError

    def compare(self, left: Summaries, right: Summaries) -> np.ndarray:
        """Shaped (left, right, ...). Unless a subclass says otherwise, higher is closer."""
        raise NotImplementedError

    def similarity(self, left: Summaries, right: Summaries) -> np.ndarray:
        """One symmetric score for each two sets."""
        return self.compare(left, right)


def _firsts(summaries: Summaries) -> list[np.ndarray]:
    return [summary[0] for summary in summaries]


def _project(rows: np.ndarray, projection: np.ndarray) -> np.ndarray:
    """An array that travelled inside a geometry can be unaligned, and would round differently."""
    return rows @ np.require(projection, requirements="A").T


def _by_set(
    reduce: np.ufunc, values: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """One value for each block of a matrix, given where its blocks start."""
    return reduce.reduceat(reduce.reduceat(values, columns[:-1], axis=1), rows[:-1]).astype(float)


@dataclass(frozen=True)
class Subspaces(Geometry):
    """The span of a set's leading uncentred principal axes, by mean cos² of the least angles."""

    n_components: int
    n_angles: int = 1

    tile_rows = 1024

    def summarize(self, rows: np.ndarray) -> Summary:
        return [principal_axes(rows, self.n_components)[0]]

    def compare(self, left: Summaries, right: Summaries) -> np.ndarray:
        squares = angles.squared_cosines(_firsts(left), _firsts(right))
        return squares[..., : self.n_angles].sum(axis=2) / self.n_angles


@dataclass(frozen=True, eq=False)
class MappedSubspaces(Geometry):
    """Subspaces after a linear map, by the sum of their canonical correlations."""

    n_components: int
    projection: np.ndarray

    tile_rows = 1024

    def mapped(self, summary: Summary) -> Summary:
        return [principal_axes(_project(summary[0], self.projection))[0]]

    def summarize(self, rows: np.ndarray) -> Summary:
        return self.mapped(Subspaces(self.n_components).summarize(rows))

    def compare(self, left: Summaries, right: Summaries) -> np.ndarray:
        return np.sqrt(angles.squared_cosines(_firsts(left), _firsts(right))).sum(axis=2)


@dataclass(frozen=True)
class Manifolds(Geometry):
    """Locally linear patches, each as its mean's direction and its principal axes."""

    n_neighbors: int
    nonlinearity: float
    energy: float
    variation_weight: float

    kept_share = 0.7

    def summarize(self, rows: np.ndarray) -> Summary:
        summary = []
        for members in patches.linear_patches(rows, self.n_neighbors, self.nonlinearity):
            mean, axes, _ = angles.centred_axes(rows[members], self.energy)
            summary.append(np.vstack([unit_rows(mean[None]), axes]))
        return summary

    def compare(self, left: Summaries, right: Summaries) -> np.ndarray:
        return -patches.manifold_distances(left, right, self.variation_weight)


@dataclass(frozen=True)
class Patches(Geometry):
    """The frames of each locally linear patch."""

    n_neighbors: int
    nonlinearity: float

    def summarize(self, rows: np.ndarray) -> Summary:
        found = patches.linear_patches(rows, self.n_neighbors, self.nonlinearity)
        return [rows[members] for members in found]


@dataclass(frozen=True, eq=False)
class MappedPatches(Geometry):
    """The patches' means after a linear map, by the distance of the closest two."""

    n_neighbors: int
    nonlinearity: float
    projection: np.ndarray

    def mapped(self, summary: Summary) -> Summary:
        return [_project(np.array([patch.mean(axis=0) for patch in summary]), self.projection)]

    def summarize(self, rows: np.ndarray) -> Summary:
        return self.mapped(Patches(self.n_neighbors, self.nonlinearity).summarize(rows))

    def compare(self, left: Summaries, right: Summaries) -> np.ndarray:
        sides = _firsts(left), _firsts(right)
        squared = squared_distances(*(np.concatenate(s, dtype=np.float64) for s in sides))
        return -np.sqrt(_by_set(np.minimum, squared, *map(starts_of, sides)))


@dataclass(frozen=True, eq=False)
class Directions(Geometry):
    """Cosines after a linear map, of the mean frames or of the closest two frames."""

    mean: np.ndarray
    projection: np.ndarray
    pooling: str

    def summarize(self, rows: np.ndarray) -> Summary:
        pooled = rows.mean(axis=0, keepdims=True) if self.pooling == "mean" else rows
        return [unit_rows(_project(pooled - self.mean, self.projection))]

    def compare(self, left: Summaries, right: Summaries) -> np.ndarray:
        return _by_set(np.maximum, *angles.cross_products(_firsts(left), _firsts(right)))


@dataclass(frozen=True)
class AffineHulls(Geometry):
    energy: float

    def summarize(self, rows: np.ndarray) -> Summary:
        return [hulls.flat(rows, self.energy)]

    def compare(self, left: Summaries, right: Summaries) -> np.ndarray:
        return -hulls.affine_distances(_firsts(left), _firsts(right))


@dataclass(frozen=True)
class ConvexHulls(Geometry):
    kept_share = 1.0

    def summarize(self, rows: np.ndarray) -> Summary:
        return [rows]

    def compare(self, left: Summaries, right: Summaries) -> np.ndarray:
        return -hulls.convex_distances(_firsts(left), _firsts(right))


@dataclass(frozen=True)
class SparseHulls(Geometry):
    energy: float
    sample_weight: float
    sparsity: float

    tile_rows = 6144
    kept_share = 1.1

    def summarize(self, rows: np.ndarray) -> Summary:
        return [hulls.flat(rows, self.energy), rows]

    def compare(self, left: Summaries, right: Summaries) -> np.ndarray:
        return -hulls.sparse_distances(left, right, self.sample_weight, self.sparsity)


@dataclass(frozen=True)
class Partitions(Geometry):
    """An empty basis, and then each partition's frames: all that DFRV needs of a probe."""

    n_partitions: int

    def summarize(self, rows: np.ndarray) -> Summary:
        return [rows[:0], *(rows[own] for own in patches.partitions(rows, self.n_partitions))]

    def compare(self, left: Summaries, right: Summaries) -> np.ndarray:
        """The least residual of each left partition's frames in each right basis, or NaN."""
        bases = np.concatenate(_firsts(right)), starts_of(_firsts(right))
        squared = np.full((len(left), len(right), self.n_partitions), np.nan)
        for place, (_, *pieces) in zip(squared, left, strict=True):
            frames = np.concatenate(pieces)
            missed = squared_lengths(frames)[:, None] - captured_energy(frames, *bases)
            place[:, : len(pieces)] = np.minimum.reduceat(missed, starts_of(pieces)[:-1]).T
        return np.sqrt(np.maximum(squared, 0))


@dataclass(frozen=True)
class Dictionaries(Partitions):
    """The same, with an orthonormal basis of all the partitions' atoms."""

    n_atoms: int
    n_nonzero: int
    max_iter: int

    kept_share = 1.1

    def summarize(self, rows: np.ndarray) -> Summary:
        _, *pieces = super().summarize(rows)
        atoms = [learn_atoms(p, self.n_atoms, self.n_nonzero, self.max_iter) for p in pieces]
        return [principal_axes(np.concatenate(atoms))[0], *pieces]

    def similarity(self, left: Summaries, right: Summaries) -> np.ndarray:
        forth, back = (np.nanmin(self.compare(*s), axis=2) for s in ((left, right), (right, left)))
        return -(forth + back.T) / 2
