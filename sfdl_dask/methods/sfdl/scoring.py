"""What a model with an embedding makes of a set: its rows, energies, votes and mean."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sfdl_dask.data.sets import Sets
from sfdl_dask.kernels.images import unit_rows
from sfdl_dask.kernels.margin import energies, flattened
from sfdl_dask.methods.features import Features
from sfdl_dask.methods.sfdl.embedding import Embedding
from sfdl_dask.runtime.tasks import compute, share, task

_FRAMES_FOR_A_TASK, _MOST_TASKS = 500, 256


def is_embedded(fitted: dict[str, Any]) -> bool:
    """False for the paper's configuration, whose W acts on uncentred frames."""
    return "offset" in fitted


def _each(
    sets: Sets, features: Features, function: Callable[..., np.ndarray], model: tuple[Any, ...]
) -> list[np.ndarray]:
    embedding, *others = model
    described = np.split(features.read(sets), np.cumsum(sets.sizes)[:-1])
    return [function(embedding(rows), *others) for rows in described]


def _for_each_set(
    fitted: dict[str, Any], sets: Sets, function: Callable[..., np.ndarray], *others: np.ndarray
) -> list[np.ndarray]:
    features, projection = Features(**fitted["features"]), fitted["projection"]
    features.check(sets)
    offset = fitted.get("offset", np.zeros(len(projection), np.float32))
    model = share("model", (Embedding(projection, offset), *others))
    batches = sets.batches(max(_FRAMES_FOR_A_TASK, sets.sizes.sum() // _MOST_TASKS))
    parts = compute(task("identify", _each, batch, features, function, model) for batch in batches)
    return [found for part in parts for found in part]


def _subspaces(fitted: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    if "bases" in fitted:
        return fitted["bases"], fitted["basis_starts"]
    return fitted["atoms"], fitted["atom_starts"]


def _captured(rows: np.ndarray, atoms: np.ndarray, starts: np.ndarray) -> np.ndarray:
    return energies(flattened(rows), atoms, starts).sum(axis=0, dtype=np.float64)


def _votes(rows: np.ndarray, atoms: np.ndarray, starts: np.ndarray) -> np.ndarray:
    return np.bincount(energies(rows, atoms, starts).argmax(axis=1), minlength=len(starts) - 1)


def _mean(rows: np.ndarray) -> np.ndarray:
    return rows.mean(axis=0)


def embedded_rows(fitted: dict[str, Any], sets: Sets) -> list[np.ndarray]:
    """Each set's frames after W, at unit length."""
    return _for_each_set(fitted, sets, np.asarray)


def captured(fitted: dict[str, Any], sets: Sets) -> np.ndarray:
    """(sets, subjects): the share of each flattened set's energy that each subject captures."""
    return np.array(_for_each_set(fitted, sets, _captured, *_subspaces(fitted)))


def votes(fitted: dict[str, Any], sets: Sets) -> np.ndarray:
    """(sets, subjects): the frames of which each subject captures the most."""
    return np.array(_for_each_set(fitted, sets, _votes, *_subspaces(fitted)))


def directions(fitted: dict[str, Any], sets: Sets) -> np.ndarray:
    """(sets, k): each set's mean row, at unit length."""
    return unit_rows(np.array(_for_each_set(fitted, sets, _mean))).astype(np.float64)
