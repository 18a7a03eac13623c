"""The model of the margin objective."""

from typing import Any

import numpy as np

from sfdl_dask.methods.features.extraction import Features
from sfdl_dask.methods.sfdl.embedded import EmbeddedModel, trained_embedding
from sfdl_dask.methods.sfdl.embedding import Embedding
from sfdl_dask.methods.sfdl.exemplars import Exemplars
from sfdl_dask.methods.sfdl.margin.descent import Descent, Search
from sfdl_dask.runtime.tasks import Node, compute, task


class MarginModel(EmbeddedModel):
    """Its trained atoms score as they are."""

    model_type = "margin"


def _arrays(
    search: Search, embedding: Embedding, exemplars: Exemplars, starts: np.ndarray
) -> dict[str, Any]:
    atoms, mapping = np.split(search["point"], starts[-1:])
    mapping = mapping.T if len(mapping) else np.eye(atoms.shape[1], dtype=np.float32)
    return trained_embedding(embedding, exemplars, mapping) | {"atoms": atoms.copy()}


def finish_comparing(embedding: Node, *, features: Features) -> dict[str, Any]:
    """A model of nobody. It compares sets by its wide whitening, which training leaves as it is."""
    [found], starts = compute([embedding]), np.zeros(1, np.int64)
    nothing = np.zeros((0, len(found.projection)), np.float32)
    return MarginModel(
        features=features, objective=[], n_trained=0, **found._asdict(),
        atoms=nothing, atom_starts=starts, exemplars=nothing, exemplar_starts=starts,
    ).saved()  # fmt: skip


def finish_margin(
    state: Descent, embedding: Node, exemplars: Node, *, features: Features
) -> dict[str, Any]:
    [arrays] = compute([task("model", _arrays, state.search, embedding, exemplars, state.starts)])
    return MarginModel(
        features=features, atom_starts=state.starts, objective=state.history, **arrays
    ).saved()
