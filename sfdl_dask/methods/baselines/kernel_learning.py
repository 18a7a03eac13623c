"""CDL and LMKML: maps from a set's kernel values against the training sets to a point."""

from typing import Any

import numpy as np
from scipy.linalg import eigh
from scipy.special import softmax

from sfdl_dask.errors import InputError
from sfdl_dask.kernels.linalg.scatters import (
    class_scatters,
    discriminants,
    pair_scatter,
    squared_distances,
)
from sfdl_dask.methods.base import Fitted
from sfdl_dask.methods.baselines.geometries import Geometry
from sfdl_dask.methods.baselines.learning import keep
from sfdl_dask.methods.baselines.pairwise import Gallery, all_pairs, blocks


def compare_gallery(gallery: Gallery, *, geometry: Geometry) -> np.ndarray:
    nodes = blocks(gallery.summaries, geometry)
    return all_pairs(geometry.compare, nodes, nodes)


def learn_cdl(gallery: Gallery, kernel: np.ndarray, *, shrinkage: float, **settings: Any) -> Fitted:
    """Kernel LDA: LDA of the sets' coordinates in the span of the centred kernel."""
    offsets = kernel.mean(axis=0)
    values, vectors = np.linalg.eigh(kernel - offsets - offsets[:, None] + offsets.mean())
    kept = values > 1e-7 * max(values[-1], 1)
    if not kept.any():
        raise InputError("CDL needs sets whose covariances differ, so of two frames or more.")
    roots, vectors = np.sqrt(values[kept]), vectors[:, kept]
    scatters = class_scatters(vectors * roots, gallery.labels)
    directions = discriminants(*scatters, gallery.labels.max(), shrinkage)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    projection = directions @ (vectors / roots).T
    projection -= projection.mean(axis=1, keepdims=True)  # centres a probe's row of the kernel
    learned = {"offsets": offsets, "projection": projection}
    return keep(gallery, **settings) | learned | {"points": embed_cdl(learned, kernel)}


def embed_cdl(fitted: Fitted, kernel: np.ndarray) -> np.ndarray:
    """Points shaped (sets, 1, 1 + dimensions), in the form of `embed_lmkml`."""
    points = (kernel - fitted["offsets"]) @ fitted["projection"].T
    return np.column_stack([np.ones(len(points)), points])[:, None]


def _logits(kernels: np.ndarray, gating: np.ndarray) -> np.ndarray:
    """(sets, kernels). Each row of `gating` is a bias, then a weight for each training set."""
    return np.einsum("pij,pj->ip", kernels, gating[:, 1:]) + gating[:, 0]


def _gates(kernels: np.ndarray, gating: np.ndarray) -> np.ndarray:
    return softmax(_logits(kernels, gating), axis=1)


def _gaussian(squared: np.ndarray, widths: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.exp(-squared / widths).transpose(2, 0, 1))


def embed_lmkml(fitted: Fitted, squared: np.ndarray) -> np.ndarray:
    """For each set and kernel: the gate, then the point."""
    kernels = _gaussian(squared, fitted["widths"])
    points = (kernels @ fitted["projection"].T).swapaxes(0, 1)
    return np.dstack([_gates(kernels, fitted["gating"]), points])


def gated_distances(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Σₚ ηₚ(i) ηₚ(j) ‖pointₚ(i) − pointₚ(j)‖² for all i and j."""
    return sum(
        np.outer(a[:, 0], b[:, 0]) * squared_distances(a[:, 1:], b[:, 1:])
        for a, b in zip(left.swapaxes(0, 1), right.swapaxes(0, 1), strict=True)
    )  # type: ignore[return-value]


def gated_pair_distances(points: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """The same for each pair of positions."""
    gaps = (points[i, :, 1:] - points[j, :, 1:] for i, j in pairs)
    return (points[pairs, :, 0].prod(axis=1) * [np.square(gap).sum(axis=1) for gap in gaps]).sum(1)


def learn_lmkml(
    gallery: Gallery,
    squared: np.ndarray,
    *,
    n_components: int,
    max_iter: int,
    learning_rate: float,
    **settings: Any,
) -> Fitted:
    """Raise J = mean distance between subjects − mean distance within, by U and gates in turn."""
    widths = np.maximum(squared.mean(axis=(0, 1)), 1e-12)
    kernels = _gaussian(squared, widths)
    other = gallery.labels[:, None] != gallery.labels
    same = ~other & ~np.eye(len(other), dtype=bool)
    contrast = other / other.sum() - same / max(same.sum(), 1)
    # WᵀW = I for directions W that combine the training sets' features by the rows of U.
    lengths = kernels.mean(axis=0) + 1e-3 * np.eye(len(other))
    gating, objective = np.zeros((len(kernels), len(other) + 1)), []
    for iteration in range(max_iter + 1):
        gates = _gates(kernels, gating)
        pairs = zip(kernels, gates.T, strict=True)
        contrasts = sum(2 * pair_scatter(k, contrast * np.outer(g, g)) for k, g in pairs)
        values, vectors = eigh(contrasts, lengths)
        kept = np.clip(np.count_nonzero(values > 1e-9 * values[-1]), 1, n_components)
        projection = np.ascontiguousarray(vectors[:, -kept:].T)
        objective.append(float(values[-kept:].sum()))
        if iteration == max_iter:
            break
        pairs = zip(kernels @ projection.T, gates.T, strict=True)
        by_gate = np.column_stack([(contrast * squared_distances(p, p)) @ g for p, g in pairs])
        by_logit = gates * (by_gate - (gates * by_gate).sum(axis=1, keepdims=True))
        gradient = np.column_stack(
            [by_logit.sum(axis=0), np.einsum("pij,ip->pj", kernels, by_logit)]
        )
        reach = np.abs(_logits(kernels, gradient)).max()
        gating += learning_rate / (reach or 1) * gradient
    learned = {"widths": widths, "gating": gating, "projection": projection}
    points = embed_lmkml(learned, squared)
    return keep(gallery, **settings) | learned | {"points": points, "objective": objective}
