"""The atoms and exemplars of each subject in the embedded space: their start, and the model."""

from typing import Any, NamedTuple

import numpy as np

from sfdl_dask.data.views import evenly
from sfdl_dask.kernels.images import unit_rows
from sfdl_dask.kernels.margin import oriented
from sfdl_dask.kernels.neighbors import Queries
from sfdl_dask.kernels.ragged import starts_of
from sfdl_dask.methods.features.extraction import Features
from sfdl_dask.methods.sfdl.blocks import Blocks
from sfdl_dask.methods.sfdl.margin.descent import Descent, begin
from sfdl_dask.methods.sfdl.margin.embedding import Embedding
from sfdl_dask.methods.sfdl.paper.start import class_directions
from sfdl_dask.methods.sfdl.paper.state import Projected
from sfdl_dask.runtime.tasks import Node, compute, persist, task

EXEMPLARS = 16  # embedded frames that a model keeps of each subject, for later enrolments


class Exemplars(NamedTuple):
    rows: np.ndarray
    starts: np.ndarray


def atoms_allowed(n_atoms: int, n_components: int) -> int:
    """Subspaces that fill much of the space all capture much the same."""
    return min(n_atoms, max(1, n_components // 4))


def _chosen(block: Queries, numbers: np.ndarray) -> np.ndarray:
    return block.frames[np.isin(block.numbers, numbers)]


def _joined(parts: list[np.ndarray], starts: np.ndarray) -> Exemplars:
    return Exemplars(np.concatenate(parts), starts)


def choose_exemplars(blocks: Blocks) -> Node:
    spans = zip(blocks.class_bounds, np.diff(blocks.class_bounds), strict=False)
    numbers = [first + evenly(size, EXEMPLARS) for first, size in spans]
    cuts = np.searchsorted(np.concatenate(numbers), blocks.bounds[1:-1])
    wanted = zip(blocks.nodes, np.split(np.concatenate(numbers), cuts), strict=True)
    parts = [task("exemplars", _chosen, *pair) for pair in wanted]
    node = task("exemplars", _joined, parts, starts_of(numbers))
    persist([node])
    return node


def towards(bases: list[np.ndarray], exemplars: Exemplars) -> np.ndarray:
    """The subjects' bases, stacked, each turned so that its first row points to its exemplars."""
    own = zip(bases, np.split(exemplars.rows, exemplars.starts[1:-1]), strict=True)
    return np.concatenate([oriented(basis, rows.sum(axis=0)) for basis, rows in own])


def _labelled(block: Queries) -> Projected:
    return Projected(block.frames, block.labels)


def _first_point(
    bases: list[np.ndarray], exemplars: Exemplars, joint: bool, seed: int | None
) -> np.ndarray:
    atoms = towards(bases, exemplars)
    if seed is not None:
        atoms = unit_rows(np.random.default_rng(seed).standard_normal(atoms.shape))
    return np.concatenate([atoms, np.eye(atoms.shape[1], dtype=np.float32)]) if joint else atoms


def start_descent(
    blocks: Blocks, exemplars: Node, *, n_atoms: int, joint: bool, seed: int | None
) -> Descent:
    """Each D_p from its frames' singular vectors, and the trained part of W as the identity."""
    rows = [task("start-D", _labelled, block) for block in blocks.nodes]
    bases = class_directions(blocks, rows, atoms_allowed(n_atoms, blocks.n_features))
    starts = task("start-D", starts_of, bases)
    point = task("start-D", _first_point, bases, exemplars, joint, seed)
    persist([starts, point])
    return begin(blocks, point, compute([starts])[0])


def _embedded_model(
    embedding: Embedding, exemplars: Exemplars, mapping: np.ndarray
) -> dict[str, Any]:
    """`mapping` (k', k) is the trained part of W."""
    trained = embedding._replace(
        projection=mapping @ embedding.projection, offset=mapping @ embedding.offset
    )
    return trained.saved() | {
        "exemplars": unit_rows(exemplars.rows @ mapping.T),
        "exemplar_starts": exemplars.starts,
        "n_trained": len(exemplars.starts) - 1,
    }


def _model_of_search(
    search: dict[str, np.ndarray], embedding: Embedding, exemplars: Exemplars, starts: np.ndarray
) -> dict[str, Any]:
    atoms, mapping = np.split(search["point"], starts[-1:])
    mapping = mapping.T if len(mapping) else np.eye(atoms.shape[1], dtype=np.float32)
    return _embedded_model(embedding, exemplars, mapping) | {"atoms": atoms.copy()}


def finish_descent(
    state: Descent, embedding: Node, exemplars: Node, *, features: Features
) -> dict[str, Any]:
    node = task("model", _model_of_search, state.search, embedding, exemplars, state.starts)
    return compute([node])[0] | {
        "features": features.saved(),
        "atom_starts": state.starts,
        "objective": state.history,
    }


def finish_embedded(model: dict[str, Any], embedding: Node, exemplars: Node) -> dict[str, Any]:
    """The model of Eq. 7's solver, which worked on embedded frames, as a model of descriptors."""
    first, kept = compute([embedding, exemplars])
    model = model | _embedded_model(first, kept, model["projection"])
    bases = np.split(model["bases"], model["basis_starts"][1:-1])
    return model | {"bases": towards(bases, Exemplars(model["exemplars"], kept.starts))}
