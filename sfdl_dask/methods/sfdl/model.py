"""What every fitted SFDL has: W, and arrays in which each subject owns a run of rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from sfdl_dask.data.sets import Sets
from sfdl_dask.kernels.ragged import starts_of
from sfdl_dask.methods.features.blocks import plan_blocks
from sfdl_dask.methods.features.extraction import Features
from sfdl_dask.methods.sfdl.embedding import Embedding
from sfdl_dask.runtime.resources import in_place_if_few
from sfdl_dask.runtime.tasks import compute, share

_FRAMES_FOR_A_TASK, _COSTLY_FRAMES_FOR_A_TASK, _MOST_TASKS = 6000, 192, 256
_STARTS = {
    "atoms": "atom_starts",
    "bases": "basis_starts",
    "exemplars": "exemplar_starts",
    "remainders": "remainder_starts",
    "remainder_gains": "remainder_starts",
}

Person = dict[str, np.ndarray]  # a subject's rows of each array in `Model.by_subject`


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Model(ABC):
    """docs/formats/model.md describes each field."""

    features: Features
    projection: np.ndarray
    atoms: np.ndarray
    atom_starts: np.ndarray
    objective: list[float]
    effective_rank: float | None = None  # of the trained part of W

    model_type: ClassVar[str]
    scored_by: ClassVar[str] = "atoms"  # Eq. 7's atoms are not orthonormal, so there it is "bases"

    @classmethod
    def of(cls, saved: dict[str, Any]) -> Self:
        own = {field.name: saved[field.name] for field in fields(cls) if field.name in saved}
        own["features"] = Features(**saved["features"])
        return cls(**own)

    def saved(self) -> dict[str, Any]:
        own = {name: value for name, value in vars(self).items() if value is not None}
        return own | {"model_type": self.model_type, "features": self.features.saved()}

    @property
    def embedding(self) -> Embedding:
        return Embedding(self.projection, np.zeros(len(self.projection), np.float32))

    @property
    def by_subject(self) -> dict[str, np.ndarray]:
        return {name: rows for name in _STARTS if (rows := vars(self).get(name)) is not None}

    def starts(self, name: str) -> np.ndarray:
        return vars(self)[_STARTS[name]]

    def people(self, classes: np.ndarray) -> dict[Any, Person]:
        arrays = self.by_subject
        parts = (np.split(rows, self.starts(name)[1:-1]) for name, rows in arrays.items())
        return {
            subject: dict(zip(arrays, own, strict=True))
            for subject, *own in zip(classes.tolist(), *parts, strict=True)
        }

    def with_people(self, people: dict[Any, Person]) -> Self:
        """The model of these people, in the order of their sorted names."""
        ordered = [people[subject] for subject in sorted(people)]
        changed: dict[str, Any] = {}
        for name in self.by_subject:
            parts = [person[name] for person in ordered]
            changed[name], changed[_STARTS[name]] = np.concatenate(parts), starts_of(parts)
        return replace(self, **changed)

    def for_batches(self, sets: Sets, function: Callable[..., Any], *shared: Any) -> list[Any]:
        """`function(rows, sizes, *shared)` of each batch of sets, given their frames' features."""
        total = int(sets.sizes.sum())
        least = _COSTLY_FRAMES_FOR_A_TASK if self.features.costly else _FRAMES_FOR_A_TASK
        blocks = plan_blocks(sets, self.features, sets.batches(max(least, total // _MOST_TASKS)))
        nodes = blocks.map("identify", _apply, function, share("model", shared), with_sizes=True)
        with in_place_if_few(total):
            return compute(nodes)

    def for_each_set(self, sets: Sets, function: Callable[..., Any], *shared: Any) -> list[Any]:
        """`function(features, embedding, *shared)` of each set."""
        parts = self.for_batches(sets, _each, function, self.embedding, *shared)
        return [found for part in parts for found in part]

    def signatures(self, sets: Sets) -> np.ndarray:
        votes = self.votes(sets)
        return votes / votes.sum(axis=1, keepdims=True)

    @abstractmethod
    def transform(self, sets: Sets) -> list[np.ndarray]:
        """Each set's frames, in the space of the atoms."""

    @abstractmethod
    def scores(self, sets: Sets) -> np.ndarray:
        """(sets, subjects)"""

    @abstractmethod
    def votes(self, sets: Sets) -> np.ndarray:
        """(sets, subjects): the frames of which each subject captures the most."""

    @abstractmethod
    def match(self, gallery: Sets, probes: Sets) -> np.ndarray:
        """(probes, gallery)"""

    @abstractmethod
    def score_pairs(self, sets: Sets, pairs: np.ndarray) -> np.ndarray:
        """What `match` would give for each pair of positions."""


def _apply(rows: np.ndarray, sizes: np.ndarray, function: Callable[..., Any], shared: Any) -> Any:
    return function(rows, sizes, *shared)


def _each(rows: np.ndarray, sizes: np.ndarray, function: Any, *shared: Any) -> list[Any]:
    return [function(own, *shared) for own in np.split(rows, np.cumsum(sizes)[:-1])]
