"""SFDL's iterations (Algorithm 1, in the order A, D, W), with checkpoints."""

from itertools import chain

import numpy as np

from sfdl_dask.kernels.labelled import Labelled
from sfdl_dask.kernels.sparse.coding import Effort
from sfdl_dask.methods.sfdl.blocks import ClassBlocks
from sfdl_dask.methods.sfdl.paper import steps
from sfdl_dask.methods.sfdl.paper.graph import Graph, exchange
from sfdl_dask.methods.sfdl.paper.state import Objective, Projection, State, from_arrays, to_arrays
from sfdl_dask.runtime.checkpoints import Checkpoints
from sfdl_dask.runtime.progress import report
from sfdl_dask.runtime.tasks import Node, compute, current_client, persist, task

# Violators are nearly parallel, so letting in more of them at a time makes J fall more slowly. For
# the same reason, the neighbours' atoms and a few others are as good as the whole dictionary.
EFFORT = Effort(passes=1, new_atoms=8, sweeps=3, newton=False, tol=0.01, window=32)
_STEPS_APART = 15


def step(problem: steps.Problem, state: State, parcels: list[list[Node]], joint: bool) -> State:
    state = steps.code_step(problem, state, parcels, EFFORT._replace(turn=state.iteration))
    state = steps.atom_step(problem, state)
    if joint:
        state = steps.projection_step(problem, state)
    return state._replace(iteration=state.iteration + 1)


def converged(history: list[float], tol: float) -> bool:
    return len(history) > 1 and abs(history[-2] - history[-1]) < tol * abs(history[-2])


def _nodes(state: State) -> list[Node]:
    return [state.projection, *state.projected, *state.atoms, *state.codes]


def solve(
    state: State,
    blocks: ClassBlocks,
    spectrum: Node,
    graph: Graph,
    *,
    objective: Objective,
    joint: bool,
    tol: float,
    until: int,
    key: str,
) -> State:
    """Iterate until `until` iterations are done, or J changes by less than the share `tol`."""
    if not until:
        return state
    problem, checkpoints = steps.Problem(blocks, spectrum, graph, objective), Checkpoints(key)
    if saved := checkpoints.latest(state.iteration, until):
        state = from_arrays(blocks, state.starts, *saved)
    while True:
        parcels = exchange(graph, state.codes)
        pending = [steps.measure(problem, state, parcels)] * (len(state.history) == state.iteration)
        persist([*_nodes(state), *dict.fromkeys(chain(*parcels)), *pending])
        following = step(problem, state, parcels, joint)
        del parcels
        if state.iteration < until and current_client():
            persist(_nodes(following))  # so that workers do not idle while J travels
        state = state._replace(history=state.history + compute(pending))
        report("SFDL", state.iteration, until, f"J = {state.history[-1]:.6g}")
        if state.iteration >= until or converged(state.history, tol):
            return state
        state = following._replace(history=state.history)
        del following
        if checkpoints.due:
            parts = checkpoints.save(state.iteration, state.history, to_arrays(state))
            state = from_arrays(blocks, state.starts, state.history, parts)


def _sums_apart(blocks: list[Labelled], projection: Projection, objective: Objective) -> np.ndarray:
    frames = np.concatenate([block.frames for block in blocks])
    return steps.sparsity_targets(frames @ projection.matrix.T, objective).T @ frames


def learn_apart(
    projection: Node, blocks: ClassBlocks, spectrum: Node, *, objective: Objective
) -> Node:
    """IFDL's W: it minimises J₂ alone, before there is a dictionary."""
    for _ in range(_STEPS_APART):
        groups = (blocks.nodes[group] for group in blocks.groups)
        sums = [task("W-sums", _sums_apart, group, projection, objective) for group in groups]
        projection = task(
            "W-step", steps.update_projection, projection, sums, spectrum, objective, 0
        )
    persist([projection])
    return projection
