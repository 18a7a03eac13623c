"""The model of the paper's objective, where its solver worked on whitened frames."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sfdl_dask.methods.sfdl.embedded import EmbeddedModel, trained_embedding
from sfdl_dask.methods.sfdl.exemplars import Exemplars, towards
from sfdl_dask.runtime.tasks import Node, compute


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class WhitenedPaperModel(EmbeddedModel):
    """It scores as the margin's model does, with orthonormal bases of its atoms."""

    bases: np.ndarray
    basis_starts: np.ndarray

    model_type = "whitened-paper"
    scored_by = "bases"


def finish_whitened(solved: dict[str, Any], embedding: Node, exemplars: Node) -> dict[str, Any]:
    """`solved` is the saved `PaperModel` of the embedded frames."""
    first, kept = compute([embedding, exemplars])
    trained = trained_embedding(first, kept, solved["projection"])
    bases = np.split(solved["bases"], solved["basis_starts"][1:-1])
    turned = towards(bases, Exemplars(trained["exemplars"], kept.starts))
    return WhitenedPaperModel.of(solved | trained | {"bases": turned}).saved()
