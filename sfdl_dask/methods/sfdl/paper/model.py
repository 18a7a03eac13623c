"""From a solved state to a model, and from a model to votes (Eq. 15 to 17)."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from sfdl_dask.data.sets import Sets
from sfdl_dask.kernels.labelled import Labelled
from sfdl_dask.kernels.linalg.subspaces import captured_energy, directions_of_rows, effective_rank
from sfdl_dask.kernels.ragged import starts_of
from sfdl_dask.kernels.sparse.atoms import residuals
from sfdl_dask.methods.features.extraction import Features
from sfdl_dask.methods.sfdl.blocks import ClassBlocks
from sfdl_dask.methods.sfdl.directions import class_directions
from sfdl_dask.methods.sfdl.embedding import Embedding
from sfdl_dask.methods.sfdl.model import Model
from sfdl_dask.methods.sfdl.paper.graph import Codes
from sfdl_dask.methods.sfdl.paper.state import State, dictionary_of, dictionary_parts
from sfdl_dask.runtime.tasks import compute, task

_TILE = 512


class Evidence(NamedTuple):
    """Each (sets, subjects)."""

    votes: np.ndarray  # frames whose smallest residual is this subject's
    captured: np.ndarray  # share of the set's energy that lies in this subject's subspace


def _bases(atoms: np.ndarray, starts: np.ndarray) -> list[np.ndarray]:
    return [
        directions_of_rows(atoms[first:stop])[1] for first, stop in pairwise(starts - starts[0])
    ]


def _reconstructed(projected: Labelled, codes: Codes, atoms: list[np.ndarray]) -> Labelled:
    nothing = np.zeros((len(codes.frames), 2), np.int64)
    missed, _ = residuals(projected.frames, codes.matrix, nothing, dictionary_of(atoms))
    return projected._replace(frames=projected.frames - missed)


def finish_paper(
    state: State, blocks: ClassBlocks, *, features: Features, structured: bool
) -> dict[str, Any]:
    """The model: W, D, and an orthonormal basis for each class.

    Shared atoms belong to no class, so there a class's basis spans its frames' reconstructions.
    """
    if structured or not state.iteration:
        parts = zip(state.atoms, dictionary_parts(state.starts), strict=True)
        nodes = [task("bases", _bases, a, state.starts[p.start : p.stop + 1]) for a, p in parts]
    else:
        pairs = zip(state.projected, state.codes, strict=True)
        rows = [task("bases", _reconstructed, *pair, state.atoms) for pair in pairs]
        nodes = [class_directions(blocks, rows, np.diff(state.starts).max())]
    bases = [basis for part in compute(nodes) for basis in part]
    projection, *atoms = compute([state.projection, *state.atoms])
    return PaperModel(
        features=features,
        projection=projection.matrix,
        effective_rank=effective_rank(projection.rotated),
        atoms=np.concatenate(atoms),
        atom_starts=state.starts,
        bases=np.concatenate(bases),
        basis_starts=starts_of(bases),
        objective=state.history,
    ).saved()


def _weigh(
    frames: np.ndarray,
    sizes: np.ndarray,
    projection: np.ndarray,
    bases: np.ndarray,
    starts: np.ndarray,
) -> Evidence:
    rows, owner = frames @ projection.T, np.repeat(np.arange(len(sizes)), sizes)
    votes, captured = np.zeros((2, len(sizes), len(starts) - 1))
    for first in range(0, len(rows), _TILE):
        tile = slice(first, first + _TILE)
        energy = captured_energy(rows[tile], bases, starts)  # the most leaves the least residual
        np.add.at(votes, (owner[tile], energy.argmax(axis=1)), 1)
        present, begins = np.unique(owner[tile], return_index=True)
        captured[present] += np.add.reduceat(energy, begins)
    total = np.bincount(owner, np.einsum("ij,ij->i", rows, rows))
    return Evidence(votes, captured / np.where(total > 0, total, 1)[:, None])


def _projected(features: np.ndarray, embedding: Embedding) -> np.ndarray:
    return features @ embedding.projection.T


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PaperModel(Model):
    """W acts on uncentred frames, and each frame votes."""

    bases: np.ndarray
    basis_starts: np.ndarray

    model_type = "paper"
    scored_by = "bases"

    def _evidence(self, sets: Sets) -> Evidence:
        parts = self.for_batches(sets, _weigh, self.projection, self.bases, self.basis_starts)
        return Evidence(*map(np.concatenate, zip(*parts, strict=True)))

    def transform(self, sets: Sets) -> list[np.ndarray]:
        return self.for_each_set(sets, _projected)

    def scores(self, sets: Sets) -> np.ndarray:
        votes, captured = self._evidence(sets)
        return (votes + captured / 2) / (votes.sum(axis=1, keepdims=True) + 0.5)

    def votes(self, sets: Sets) -> np.ndarray:
        return self._evidence(sets).votes

    def match(self, gallery: Sets, probes: Sets) -> np.ndarray:
        known = self.signatures(gallery)
        return np.array([np.minimum(row, known).sum(axis=1) for row in self.signatures(probes)])

    def score_pairs(self, sets: Sets, pairs: np.ndarray) -> np.ndarray:
        return self.signatures(sets)[pairs].min(axis=1).sum(axis=1)
