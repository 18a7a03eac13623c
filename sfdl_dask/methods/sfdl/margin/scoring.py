"""What a model with an embedding makes of a set: its energies, votes and mean."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sfdl_dask.data.sets import Sets
from sfdl_dask.kernels.images import unit_rows
from sfdl_dask.kernels.margin import energies, flattened
from sfdl_dask.methods.features.extraction import Features
from sfdl_dask.methods.sfdl.margin.embedding import Embedding
from sfdl_dask.methods.sfdl.people import STARTS, scoring_array
from sfdl_dask.runtime.resources import in_place_if_few
from sfdl_dask.runtime.tasks import compute, share, task

_FRAMES_FOR_A_TASK, _COSTLY_FRAMES_FOR_A_TASK, _MOST_TASKS = 6000, 192, 256


def is_embedded(fitted: dict[str, Any]) -> bool:
    """False for the paper's configuration, whose W acts on uncentred frames."""
    return "offset" in fitted


def for_batches(
    fitted: dict[str, Any], sets: Sets, function: Callable[..., Any], *model: Any
) -> list[Any]:
    """`function(rows, sizes, *model)` of each batch of sets, given their frames' features."""
    features, total = Features(**fitted["features"]), int(sets.sizes.sum())
    features.check(sets)
    least = _COSTLY_FRAMES_FOR_A_TASK if features.costly else _FRAMES_FOR_A_TASK
    shared, batches = share("model", model), sets.batches(max(least, total // _MOST_TASKS))
    with in_place_if_few(total):
        return compute(task("identify", _apply, b, features, function, shared) for b in batches)


def _apply(sets: Sets, features: Features, function: Callable[..., Any], model: Any) -> Any:
    return function(features.read(sets), sets.sizes, *model)


def _each(rows: np.ndarray, sizes: np.ndarray, function: Any, *model: Any) -> list[Any]:
    return [function(own, *model) for own in np.split(rows, np.cumsum(sizes)[:-1])]


def for_each_set(
    fitted: dict[str, Any], sets: Sets, function: Callable[..., Any], *others: Any
) -> list[Any]:
    """`function(features, embedding, *others)` of each set."""
    parts = for_batches(fitted, sets, _each, function, Embedding.of(fitted), *others)
    return [found for part in parts for found in part]


class _People(NamedTuple):
    """An enrolled person's first code gains (remainder·x − offset) / length."""

    atoms: np.ndarray
    starts: np.ndarray
    firsts: np.ndarray  # the first atoms of those who have a remainder
    remainders: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, fitted: dict[str, Any]) -> "_People":
        atoms, starts = fitted[name := scoring_array(fitted)], fitted[STARTS[name]]
        if "remainders" not in fitted:
            return cls(atoms, starts, starts[:0], fitted["projection"][:0], fitted["offset"][:0])
        remainders = fitted["remainder_gains"][:, None] * fitted["remainders"]
        # The mean leans towards the trained people, which makes everyone else look alike. So each
        # newcomer is measured from the mean that training with them would have given.
        centres = fitted["mean"] + fitted["remainders"] / (fitted["n_trained"] + 1)
        firsts = starts[:-1][np.diff(fitted["remainder_starts"]) > 0]
        return cls(atoms, starts, firsts, remainders, np.einsum("ij,ij->i", remainders, centres))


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


def _captured(features: np.ndarray, embedding: Embedding, people: _People) -> np.ndarray:
    return _energies(features, embedding, people, flatten=True).sum(axis=0, dtype=np.float64)


def _votes(features: np.ndarray, embedding: Embedding, people: _People) -> np.ndarray:
    found = _energies(features, embedding, people, flatten=False)
    return np.bincount(found.argmax(axis=1), minlength=found.shape[1])


def _mean(features: np.ndarray, embedding: Embedding) -> np.ndarray:
    if embedding.nuisance is None:
        return embedding(features).mean(axis=0)
    return embedding.wide(embedding.evened(features).mean(axis=0) - embedding.mean)


def captured(fitted: dict[str, Any], sets: Sets) -> np.ndarray:
    """(sets, subjects): the share of each flattened set's energy that each subject captures."""
    return np.array(for_each_set(fitted, sets, _captured, _People.of(fitted)))


def votes(fitted: dict[str, Any], sets: Sets) -> np.ndarray:
    """(sets, subjects): the frames of which each subject captures the most."""
    return np.array(for_each_set(fitted, sets, _votes, _People.of(fitted)))


def directions(fitted: dict[str, Any], sets: Sets) -> np.ndarray:
    """Each set's whitened mean, at unit length, in all the dimensions that the model has."""
    return unit_rows(np.array(for_each_set(fitted, sets, _mean))).astype(np.float64)
