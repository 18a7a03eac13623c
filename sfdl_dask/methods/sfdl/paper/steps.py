"""The tasks of one iteration: the A, D and W steps, and J. Each step lowers a tight bound on J."""

from typing import Any, NamedTuple

import numpy as np

from sfdl_dask.kernels import projection as w_kernels
from sfdl_dask.kernels.labelled import Labelled
from sfdl_dask.kernels.sparse.atoms import AtomSums, atom_sums, residuals, update_atoms
from sfdl_dask.kernels.sparse.coding import Effort, coupling_energy, improve_codes
from sfdl_dask.kernels.sparse.packing import PackedSums, add_packed, pack, unpack
from sfdl_dask.methods.sfdl.blocks import ClassBlocks
from sfdl_dask.methods.sfdl.paper.graph import Codes, Edges, Graph, couple
from sfdl_dask.methods.sfdl.paper.spectrum import Spectrum
from sfdl_dask.methods.sfdl.paper.state import (
    Objective,
    Projection,
    State,
    dictionary_of,
    dictionary_parts,
    project,
)
from sfdl_dask.runtime.tasks import Node, add, few_sums, labelled, task

ATOM_SWEEPS, PROJECTION_STEPS = 5, 2


class Problem(NamedTuple):
    blocks: ClassBlocks
    spectrum: Node
    graph: Graph
    objective: Objective


def own_atoms(labels: np.ndarray, starts: np.ndarray, structured: bool) -> np.ndarray:
    """(frames, 2): where the atoms of each frame's class begin and end. Shared atoms have none."""
    return np.column_stack([starts[labels], starts[labels + structured]])


def _code(
    projected: Labelled,
    codes: Codes,
    edges: Edges,
    parcels: list[Codes],
    atoms: list[np.ndarray],
    starts: np.ndarray,
    objective: Objective,
    effort: Effort,
) -> Codes:
    own = own_atoms(projected.labels, starts, objective.structured)
    coupling = couple(edges, codes, parcels, objective.graph_weight)
    rows, dictionary, penalty = projected.frames, dictionary_of(atoms), objective.code_sparsity / 2
    matrix, _ = improve_codes(rows, dictionary, codes.matrix, penalty, effort, own, coupling)
    return Codes(codes.frames, matrix)


def code_step(problem: Problem, state: State, parcels: list[list[Node]], effort: Effort) -> State:
    each = zip(state.projected, state.codes, problem.graph.edges, parcels, strict=True)
    common = state.atoms, state.starts, problem.objective, effort
    codes = []
    for i, block in enumerate(each):
        with labelled(problem.blocks.classes_in(i, i + 1)):
            codes.append(task("A-step", _code, *block, *common))
    return state._replace(codes=codes)


def _atom_sums(
    projected: list[Labelled],
    codes: list[Codes],
    atoms: list[np.ndarray],
    starts: np.ndarray,
    structured: bool,
) -> AtomSums:
    own = [own_atoms(block.labels, starts, structured) for block in projected]
    rows, matrices = [y.frames for y in projected], [a.matrix for a in codes]
    return atom_sums(rows, matrices, own, dictionary_of(atoms), starts)


def _packed_sums(projected: list[Labelled], *others: Any) -> PackedSums:
    return pack(_atom_sums(projected, *others), projected[0].frames.shape[1])


def _total_for(sums: list[PackedSums], starts: np.ndarray) -> PackedSums:
    rows = slice(starts[0], starts[-1])
    return add_packed([PackedSums(*(field[rows] for field in part)) for part in sums])


def _update_atoms(atoms: np.ndarray, total: PackedSums, starts: np.ndarray) -> np.ndarray:
    return update_atoms(atoms, unpack(total), starts - starts[0], ATOM_SWEEPS)


def atom_step(problem: Problem, state: State) -> State:
    common = state.atoms, state.starts, problem.objective.structured
    sums = [
        task("D-sums", _packed_sums, state.projected[group], state.codes[group], *common)
        for group in problem.blocks.groups
    ]
    # Each sum has a row for every atom. Added in pairs, only one leaves each worker, and then
    # only the rows that a D step needs.
    sums = few_sums("D-add", sums, add_packed, fan_in=2)
    atoms = []
    for old, part in zip(state.atoms, dictionary_parts(state.starts), strict=True):
        with labelled(f"classes {part.start}-{part.stop - 1}"):
            starts = state.starts[part.start : part.stop + 1]
            total = task("D-share", _total_for, sums, starts)
            atoms.append(task("D-step", _update_atoms, old, total, starts))
    return state._replace(atoms=atoms)


def sparsity_targets(rows: np.ndarray, objective: Objective) -> np.ndarray:
    """What the bound on log cosh adds to the targets of Y."""
    return objective.reconstruction_weight * objective.feature_sparsity / 2 * (rows - np.tanh(rows))


def _projection_sums(
    block: Labelled,
    projected: Labelled,
    codes: Codes,
    atoms: list[np.ndarray],
    starts: np.ndarray,
    objective: Objective,
) -> np.ndarray:
    rows, own = projected.frames, own_atoms(block.labels, starts, objective.structured)
    missed, missed_by_own = residuals(rows, codes.matrix, own, dictionary_of(atoms))
    return (sparsity_targets(rows, objective) + 2 * rows - missed - missed_by_own).T @ block.frames


def projection_bound(
    sums: np.ndarray, spectrum: Spectrum, objective: Objective, fit_terms: int
) -> w_kernels.Bound:
    weight, sparsity = objective.reconstruction_weight, objective.feature_sparsity
    quadratic = fit_terms + weight * (sparsity / 2 - 2)
    energies = spectrum.energies.astype(sums.dtype)
    return w_kernels.Bound(energies, sums @ spectrum.axes.T, quadratic, weight)


def update_projection(
    old: Projection, sums: list[np.ndarray], spectrum: Spectrum, objective: Objective, terms: int
) -> Projection:
    bound = projection_bound(add(sums), spectrum, objective, terms)
    rotated = w_kernels.minimize(old.rotated, bound, PROJECTION_STEPS)
    return Projection(rotated @ spectrum.axes, rotated)


def projection_step(problem: Problem, state: State) -> State:
    blocks, spectrum, _, objective = problem
    each = zip(blocks.nodes, state.projected, state.codes, strict=True)
    common = state.atoms, state.starts, objective
    sums = few_sums("W-add", [task("W-sums", _projection_sums, *block, *common) for block in each])
    terms = 1 + objective.structured
    new = task("W-step", update_projection, state.projection, sums, spectrum, objective, terms)
    return state._replace(projection=new, projected=project(blocks, new))


def _squared(values: np.ndarray) -> float:
    return float(np.einsum("ij,ij->i", values, values).sum(dtype=np.float64))


def _objective_sums(
    projected: Labelled,
    codes: Codes,
    edges: Edges,
    parcels: list[Codes],
    atoms: list[np.ndarray],
    starts: np.ndarray,
    objective: Objective,
) -> float:
    rows, own = projected.frames, own_atoms(projected.labels, starts, objective.structured)
    missed, missed_by_own = residuals(rows, codes.matrix, own, dictionary_of(atoms))
    log_cosh = w_kernels.sum_log_cosh(np.tanh(rows))
    return (
        _squared(missed)
        + objective.structured * _squared(missed_by_own)
        + objective.code_sparsity * np.abs(codes.matrix.data).sum(dtype=np.float64)
        + objective.reconstruction_weight * objective.feature_sparsity * log_cosh
        + coupling_energy(codes.matrix, couple(edges, codes, parcels, objective.graph_weight))
    )


def _objective(
    sums: list[float], projection: Projection, spectrum: Spectrum, weight: float
) -> float:
    error = w_kernels.reconstruction_error(projection.rotated, spectrum.energies)
    return float(sum(sums) + weight * error)


def measure(problem: Problem, state: State, parcels: list[list[Node]]) -> Node:
    """J, as Eq. 7 has it."""
    _, spectrum, graph, objective = problem
    each = zip(state.projected, state.codes, graph.edges, parcels, strict=True)
    common = state.atoms, state.starts, objective
    sums = [task("J-sums", _objective_sums, *block, *common) for block in each]
    return task("J", _objective, sums, state.projection, spectrum, objective.reconstruction_weight)
