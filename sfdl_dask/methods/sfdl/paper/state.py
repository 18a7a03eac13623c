"""What SFDL's solver is given, and the state that it improves."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from sfdl_dask.kernels.labelled import Labelled
from sfdl_dask.kernels.simd.dot import padded
from sfdl_dask.methods.sfdl.blocks import ClassBlocks, runs
from sfdl_dask.methods.sfdl.paper.graph import Codes
from sfdl_dask.runtime.derived import derived
from sfdl_dask.runtime.tasks import Node, spread, task

_ATOMS_FOR_A_TASK, _MOST_PARTS = 2048, 16


@dataclass(frozen=True)
class Objective:
    """The weights of J (Eq. 7), and its ablations."""

    code_sparsity: float
    feature_sparsity: float
    reconstruction_weight: float
    graph_weight: float
    structured: bool  # False: a shared dictionary, without the term ‖Y − ÂD‖²


class Projection(NamedTuple):
    matrix: np.ndarray  # W
    rotated: np.ndarray  # W in the eigenbasis of XᵀX


class State(NamedTuple):
    iteration: int
    history: list[float]  # J at the start and after each iteration; the last may be pending
    starts: np.ndarray  # each class's first atom, and the number of atoms
    projection: Node
    projected: list[Node]  # Y, by blocks
    atoms: list[Node]  # D, by `dictionary_parts`
    codes: list[Node]  # A, by blocks


def _project(block: Labelled, projection: Projection) -> Labelled:
    return block._replace(frames=block.frames @ projection.matrix.T)


def project(blocks: ClassBlocks, projection: Node) -> list[Node]:
    return [task("project", _project, block, projection) for block in blocks.nodes]


def dictionary_parts(starts: np.ndarray) -> list[slice]:
    """The classes that each task of the D step updates."""
    return runs(len(starts) - 1, int(np.clip(starts[-1] // _ATOMS_FOR_A_TASK, 2, _MOST_PARTS)))


def dictionary_of(atoms: list[np.ndarray]) -> np.ndarray:
    """D, stacked and `padded`. As a task of its own, it would leave one worker for all the rest."""
    return derived(padded, *atoms)


def _pack_model(projection: Projection, atoms: list[np.ndarray]) -> dict[str, np.ndarray]:
    return {**projection._asdict(), "atoms": np.concatenate(atoms)}


def _pack_codes(codes: Codes) -> dict[str, np.ndarray]:
    frames, matrix = codes
    return {"frames": frames, "data": matrix.data, "atoms": matrix.indices, "rows": matrix.indptr}


def _saved_projection(saved: dict[str, np.ndarray]) -> Projection:
    return Projection(saved["matrix"], saved["rotated"])


def _saved_atoms(saved: dict[str, np.ndarray], first: int, stop: int) -> np.ndarray:
    return saved["atoms"][first:stop].copy()


def _saved_codes(saved: dict[str, np.ndarray], n_atoms: int) -> Codes:
    shape = (len(saved["frames"]), n_atoms)
    return Codes(saved["frames"], csr_array((saved["data"], saved["atoms"], saved["rows"]), shape))


def to_arrays(state: State) -> list[Node]:
    """The state as dicts of arrays, for a checkpoint."""
    model = task("checkpoint", _pack_model, state.projection, state.atoms)
    return [model, *(task("checkpoint", _pack_codes, codes) for codes in state.codes)]


def from_arrays(
    blocks: ClassBlocks, starts: np.ndarray, history: list[float], saved: list[Node]
) -> State:
    """The state after `len(history)` iterations, with its own J still to be measured."""
    model, *codes = saved
    spread(codes)
    projection = task("checkpoint-read", _saved_projection, model)
    spans = (starts[[part.start, part.stop]] for part in dictionary_parts(starts))
    return State(
        len(history),
        history,
        starts,
        projection,
        project(blocks, projection),
        spread([task("checkpoint-read", _saved_atoms, model, *span) for span in spans]),
        [task("checkpoint-read", _saved_codes, part, starts[-1]) for part in codes],
    )
