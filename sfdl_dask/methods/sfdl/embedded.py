"""A model whose W acts on whitened, centred frames: a set's energies, votes and mean."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sfdl_dask.data.sets import Sets
from sfdl_dask.kernels.images import unit_rows
from sfdl_dask.kernels.linalg.subspaces import effective_rank
from sfdl_dask.kernels.margin import energies, flattened
from sfdl_dask.methods.sfdl.embedding import Embedding
from sfdl_dask.methods.sfdl.exemplars import Exemplars
from sfdl_dask.methods.sfdl.model import Model
from sfdl_dask.runtime.threads import one_blas_thread


class _People(NamedTuple):
    """An enrolled person's first code gains (remainder·x − offset) / length."""

    atoms: np.ndarray
    starts: np.ndarray
    firsts: np.ndarray  # the first atoms of those who have a remainder
    remainders: np.ndarray
    offsets: np.ndarray


def _energies(
    features: np.ndarray, embedding: Embedding, people: _People, flatten: bool
) -> np.ndarray:
    x, k = embedding.evened(features), len(embedding.projection)
    rows, lengths = embedding.projected(x)
    rows = np.hstack([rows, (x @ people.remainders.T - people.offsets) / lengths])
    rows = flattened(rows, k) if flatten else rows
    codes = rows[:, :k] @ people.atoms.T
    codes[:, people.firsts] += rows[:, k:]
    return energies(codes, people.starts)


def _embedded(features: np.ndarray, embedding: Embedding) -> np.ndarray:
    return embedding(features)


def _captured(features: np.ndarray, embedding: Embedding, people: _People) -> np.ndarray:
    return _energies(features, embedding, people, flatten=True).sum(axis=0, dtype=np.float64)


def _votes(features: np.ndarray, embedding: Embedding, people: _People) -> np.ndarray:
    found = _energies(features, embedding, people, flatten=False)
    return np.bincount(found.argmax(axis=1), minlength=found.shape[1])


def _mean(features: np.ndarray, embedding: Embedding) -> np.ndarray:
    if embedding.nuisance is None:
        return embedding(features).mean(axis=0)
    return embedding.wide(embedding.evened(features).mean(axis=0) - embedding.mean)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class EmbeddedModel(Model):
    offset: np.ndarray
    region_mean: np.ndarray | None = None
    region_whitening: np.ndarray | None = None
    mean: np.ndarray | None = None
    nuisance: np.ndarray | None = None
    exemplars: np.ndarray
    exemplar_starts: np.ndarray
    n_trained: int
    # These come with the first enrolment, where there is a `nuisance`.
    remainders: np.ndarray | None = None
    remainder_gains: np.ndarray | None = None
    remainder_starts: np.ndarray | None = None

    @property
    def embedding(self) -> Embedding:
        return Embedding(*(getattr(self, name) for name in Embedding._fields))

    def _people(self) -> _People:
        atoms, starts = self.by_subject[self.scored_by], self.starts(self.scored_by)
        if self.remainders is None or self.remainder_gains is None:
            return _People(atoms, starts, starts[:0], self.projection[:0], self.offset[:0])
        remainders = self.remainder_gains[:, None] * self.remainders
        # The mean leans towards the trained people, which makes everyone else look alike. So each
        # newcomer is measured from the mean that training with them would have given.
        centres = self.remainders / (self.n_trained + 1) + self.mean
        firsts = starts[:-1][np.diff(self.starts("remainders")) > 0]
        offsets = np.einsum("ij,ij->i", remainders, centres)
        return _People(atoms, starts, firsts, remainders, offsets)

    def transform(self, sets: Sets) -> list[np.ndarray]:
        return self.for_each_set(sets, _embedded)

    def scores(self, sets: Sets) -> np.ndarray:
        """The share of each flattened set's energy that each subject captures."""
        return np.array(self.for_each_set(sets, _captured, self._people()))

    def votes(self, sets: Sets) -> np.ndarray:
        return np.array(self.for_each_set(sets, _votes, self._people()))

    def directions(self, sets: Sets) -> np.ndarray:
        """Each set's whitened mean, at unit length, in all the dimensions that the model has."""
        return unit_rows(np.array(self.for_each_set(sets, _mean))).astype(np.float64)

    def match(self, gallery: Sets, probes: Sets) -> np.ndarray:
        rows, known = self.directions(probes), self.directions(gallery)
        with one_blas_thread():
            return rows @ known.T

    def score_pairs(self, sets: Sets, pairs: np.ndarray) -> np.ndarray:
        rows = self.directions(sets)
        return np.array([np.einsum("i,i", rows[one], rows[other]) for one, other in pairs])


def trained_embedding(
    embedding: Embedding, exemplars: Exemplars, mapping: np.ndarray
) -> dict[str, Any]:
    """The fields that follow from W's start and from its trained part, `mapping` (k', k)."""
    return embedding._asdict() | {
        "projection": mapping @ embedding.projection,
        "offset": mapping @ embedding.offset,
        "effective_rank": effective_rank(mapping),
        "exemplars": unit_rows(exemplars.rows @ mapping.T),
        "exemplar_starts": exemplars.starts,
        "n_trained": len(exemplars.starts) - 1,
    }
