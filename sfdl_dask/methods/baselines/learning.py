"""From the training sets' summaries to a model: as they are, or by DFRV, DCC or MDA."""

from dataclasses import asdict
from typing import Any

import numpy as np

from sfdl_dask.errors import InputError
from sfdl_dask.kernels.linalg.axes import principal_axes
from sfdl_dask.kernels.linalg.scatters import discriminants, group_means, pair_scatter
from sfdl_dask.kernels.set_distances import angles
from sfdl_dask.methods.base import Fitted
from sfdl_dask.methods.baselines.geometries import (
    MappedPatches,
    MappedSubspaces,
    Patches,
    Subspaces,
    Summary,
)
from sfdl_dask.methods.baselines.graphs import neighbor_graph
from sfdl_dask.methods.baselines.pairwise import Gallery
from sfdl_dask.methods.features.blocks import Blocks
from sfdl_dask.methods.features.extraction import Features
from sfdl_dask.methods.features.pca import Basis
from sfdl_dask.runtime.tasks import Node, add, compute, share, task, tree

_ALIGNMENTS_FOR_A_TASK = 4096


def keep(gallery: Gallery, *, features: Features, geometry: Any) -> Fitted:
    """A model that is its gallery."""
    return {"features": features.saved(), "geometry": asdict(geometry), **gallery.arrays()}


def join_dictionaries(gallery: Gallery, **settings: Any) -> Fitted:
    """DFRV: one basis for each subject, of the atoms of all their videos."""
    labels = np.unique(gallery.labels)
    bases = [[gallery.summaries[i][0] for i in np.flatnonzero(gallery.labels == c)] for c in labels]
    return keep(
        Gallery([[principal_axes(np.concatenate(b))[0]] for b in bases], labels), **settings
    )


def _alignment_scatters(
    bases: np.ndarray, mapped: np.ndarray, labels: np.ndarray, rows: slice
) -> tuple[np.ndarray, ...]:
    """Σ (QᵢᵀPᵢ − QⱼᵀPⱼ)ᵀ(QᵢᵀPᵢ − QⱼᵀPⱼ) over i in `rows` and j > i: of two subjects, and of one.

    Qᵢ and Qⱼ turn the two bases into canonical vectors: they are the singular vectors of the
    mapped bases' overlap, whose products R = QᵢQⱼᵀ, RRᵀ and RᵀR are all that is needed.
    """
    mine, later = bases[rows], bases[rows.start :]
    turn, cosines, other = np.linalg.svd(angles.overlaps(mapped[rows], mapped[rows.start :]))
    rotations = (turn * (cosines > 1e-6)[..., None, :]) @ other
    width, same = bases.shape[2], labels[rows, None] == labels[rows.start :]
    scatters = []
    for wanted in (~same, same):
        r = rotations * np.triu(wanted, 1)[..., None, None]
        graph = r.swapaxes(1, 2).reshape(-1, len(later) * bases.shape[1])
        mixed = mine.reshape(-1, width).T @ (graph @ later.reshape(-1, width))
        scatter = -mixed - mixed.T
        for side, degrees in ((mine, (r @ r.mT).sum(axis=1)), (later, (r.mT @ r).sum(axis=0))):
            scatter += side.reshape(-1, width).T @ (degrees @ side).reshape(-1, width)
        scatters.append(scatter)
    return tuple(scatters)


def canonical_map(
    bases: np.ndarray, labels: np.ndarray, n_components: int, max_iter: int, shrinkage: float
) -> np.ndarray:
    """DCC's T for padded bases: align all pairs under T, solve for T, and repeat."""
    transform = np.eye(bases.shape[2])
    step = max(1, _ALIGNMENTS_FOR_A_TASK // len(bases))
    for _ in range(max_iter):
        # Combine each basis's rows so that they are orthonormal after the map.
        turn, lengths, _ = np.linalg.svd(bases @ transform.T, full_matrices=False)
        scales = np.divide(1, lengths, np.zeros_like(lengths), where=lengths > 1e-6 * lengths.max())
        normalized = (turn * scales[:, None]).mT @ bases
        shared = share("bases", normalized), share("bases", normalized @ transform.T), labels
        parts = [
            task("align", _alignment_scatters, *shared, slice(first, first + step))
            for first in range(0, len(bases), step)
        ]
        [(between, within)] = compute([tree("align-add", add, parts)])
        transform = discriminants(between, within, n_components, shrinkage)
    return transform


def learn_dcc(
    gallery: Gallery, *, features: Features, geometry: Subspaces, pca_components: int, **solver: Any
) -> Fitted:
    bases = [basis for (basis,) in gallery.summaries]
    axes, _ = principal_axes(np.concatenate(bases), pca_components)
    if not len(axes):
        raise InputError("The features of every training frame are zero.")
    reduced = (angles.pad(bases) @ axes.T).astype(np.float64)
    projection = (canonical_map(reduced, gallery.labels, **solver) @ axes).astype(np.float32)
    mapping = MappedSubspaces(geometry.n_components, projection)
    mapped = Gallery(list(map(mapping.mapped, gallery.summaries)), gallery.labels)
    return keep(mapped, features=features, geometry=geometry) | {"projection": projection}


def patch_scatters(
    patches: list[np.ndarray], labels: np.ndarray, n_rivals: int
) -> tuple[np.ndarray, np.ndarray]:
    """MDA's scatters, of pairs of frames in neighbouring patches of two subjects, and in one patch.

    Both follow from each patch's size, mean and scatter.
    """
    sizes = np.array(list(map(len, patches)))
    rows, patch = np.concatenate(patches), np.repeat(np.arange(len(patches)), sizes)
    means, _ = group_means(rows, patch)
    residuals = rows - means[patch]
    rivals = neighbor_graph(means, n_rivals, labels).sign()
    between = pair_scatter(means, rivals * sizes * sizes[:, None])
    between += (residuals.T * (rivals @ sizes)[patch]) @ residuals
    return between, (residuals.T * sizes[patch]) @ residuals


def _reduced_patches(
    rows: np.ndarray, sizes: np.ndarray, basis: Basis, geometry: Patches
) -> list[Summary]:
    summaries = map(geometry.summarize, np.split(rows, np.cumsum(sizes)[:-1]))
    return [[patch @ basis.components.T for patch in summary] for summary in summaries]


def learn_mda(
    described: Blocks,
    basis: Node,
    *,
    features: Features,
    geometry: Patches,
    n_components: int,
    n_rivals: int,
    shrinkage: float,
) -> Fitted:
    """Patches are found among the full features, and separated among the principal components."""
    pairs = zip(described.nodes, described.batches, strict=True)
    parts = compute(
        task("patches", _reduced_patches, n, b.sizes, basis, geometry) for n, b in pairs
    )
    summaries = [summary for part in parts for summary in part]
    labels = np.unique(described.sets.subjects, return_inverse=True)[1]
    patches = [patch for summary in summaries for patch in summary]
    scatters = patch_scatters(patches, np.repeat(labels, list(map(len, summaries))), n_rivals)
    directions = discriminants(*scatters, n_components, shrinkage).astype(np.float32)
    mapping = MappedPatches(geometry.n_neighbors, geometry.nonlinearity, directions)
    gallery = Gallery(list(map(mapping.mapped, summaries)), labels)
    projection = directions @ compute([basis])[0].components
    return keep(gallery, features=features, geometry=geometry) | {"projection": projection}
