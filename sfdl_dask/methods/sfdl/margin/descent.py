"""The margin's solver: L-BFGS on the margin of `kernels.margin`, moving D and W together."""

from typing import NamedTuple

import numpy as np

from sfdl_dask.kernels.images import unit_rows
from sfdl_dask.kernels.labelled import Labelled
from sfdl_dask.kernels.margin import loss_and_gradient
from sfdl_dask.kernels.ragged import starts_of
from sfdl_dask.methods.sfdl.blocks import ClassBlocks
from sfdl_dask.methods.sfdl.directions import class_directions
from sfdl_dask.methods.sfdl.exemplars import Exemplars, towards
from sfdl_dask.methods.sfdl.paper.solver import converged
from sfdl_dask.runtime.checkpoints import Checkpoints
from sfdl_dask.runtime.progress import report
from sfdl_dask.runtime.tasks import Node, add, compute, persist, task, tree

_MEMORY, _FIRST_STEP, _BACKTRACKS, _SHRINK = 3, 0.5, 6, 0.3
_PULL = 0.1  # towards the start, for each subject; without it, a few photos a person are overfitted
_PEOPLE_FOR_W = 50  # with more people, the pull on W stays as it is with so many

Search = dict[str, np.ndarray]  # origin, point, loss, gradient, the last steps and their changes


class Descent(NamedTuple):
    history: list[float]  # J at the start and after each iteration
    starts: np.ndarray  # each class's first atom, and the number of atoms
    search: Node

    @property
    def iteration(self) -> int:
        return len(self.history) - 1


def _sums(
    blocks: list[Labelled], point: np.ndarray, weights: np.ndarray, starts: np.ndarray
) -> tuple[float, np.ndarray]:
    rows, _, labels = map(np.concatenate, zip(*blocks, strict=True))
    return loss_and_gradient(point, rows, labels, weights, starts)


def _evaluate(blocks: ClassBlocks, point: Node, starts: np.ndarray) -> Node:
    sizes = np.diff(blocks.class_bounds)
    weights = 1 / (np.maximum(sizes, 1) * len(sizes))  # each subject counts equally
    groups = (blocks.nodes[group] for group in blocks.groups)
    parts = [task("margin-sums", _sums, group, point, weights, starts) for group in groups]
    return tree("margin-add", add, parts)


def _dot(one: np.ndarray, other: np.ndarray) -> float:
    return float(np.einsum("ij,ij->i", one, other).sum(dtype=np.float64))


def _propose(search: Search, length: float) -> np.ndarray:
    """The two-loop recursion of L-BFGS."""
    pairs, direction = (
        list(zip(search["steps"], search["changes"], strict=True)),
        search["gradient"],
    )
    shares = []
    for step, change in reversed(pairs):
        shares.append(_dot(step, direction) / _dot(step, change))
        direction = direction - shares[-1] * change
    if pairs:
        direction = direction * (_dot(*pairs[-1]) / _dot(pairs[-1][1], pairs[-1][1]))
    else:
        direction = direction * (_FIRST_STEP / (_dot(direction, direction) ** 0.5 or 1))
    for (step, change), share in zip(pairs, reversed(shares), strict=True):
        direction += (share - _dot(change, direction) / _dot(step, change)) * step
    return search["point"] - length * direction


def _arrive(
    point: np.ndarray, found: tuple[float, np.ndarray], last: Search | None, starts: np.ndarray
) -> Search:
    origin = point if last is None else last["origin"]
    moved, subjects = point - origin, len(starts) - 1
    pull = moved * np.float32(_PULL / subjects)
    pull[starts[-1] :] *= max(1, subjects / _PEOPLE_FOR_W)
    loss, gradient = found[0] + _dot(moved, pull) / 2, found[1] + pull
    steps = changes = np.zeros((0, *point.shape), np.float32)
    if last is not None:
        steps, changes = last["steps"], last["changes"]
        step, change = point - last["point"], gradient - last["gradient"]
        if min(_dot(step, change), _dot(change, change)) > 1e-30:
            steps = np.concatenate([steps[1 - _MEMORY :], step[None]])
            changes = np.concatenate([changes[1 - _MEMORY :], change[None]])
    here = {"origin": origin, "point": point, "loss": np.array(loss), "gradient": gradient}
    return here | {"steps": steps, "changes": changes}


def _loss(search: Search) -> float:
    return float(search["loss"])


def _visit(
    blocks: ClassBlocks, point: Node, starts: np.ndarray, last: Node | None
) -> tuple[Node, float]:
    found = _evaluate(blocks, point, starts)
    search = task("margin-step", _arrive, point, found, last, starts)
    loss = task("margin-step", _loss, search)
    persist([search, loss])
    return search, compute([loss])[0]


def begin(blocks: ClassBlocks, point: Node, starts: np.ndarray) -> Descent:
    search, loss = _visit(blocks, point, starts, None)
    return Descent([loss], starts, search)


def step(state: Descent, blocks: ClassBlocks) -> Descent:
    """One iteration. Where no shorter step lowers J either, the point stays."""
    history, starts, search = state
    for backtrack in range(_BACKTRACKS if history[-1] else 0):
        point = task("margin-step", _propose, search, _SHRINK**backtrack)
        trial, loss = _visit(blocks, point, starts, search)
        if loss < history[-1]:
            return Descent([*history, loss], starts, trial)
    return Descent([*history, history[-1]], starts, search)


def descend(state: Descent, blocks: ClassBlocks, *, tol: float, until: int, key: str) -> Descent:
    """Iterate until `until` iterations are done, or J changes by less than the share `tol`."""
    checkpoints = Checkpoints(key)
    if saved := checkpoints.latest(state.iteration, until):
        state = Descent(saved[0], state.starts, saved[1][0])
    while True:
        report("SFDL", state.iteration, until, f"J = {state.history[-1]:.6g}")
        if state.iteration >= until or converged(state.history, tol):
            return state
        state = step(state, blocks)
        if checkpoints.due:
            [search] = checkpoints.save(state.iteration, state.history, [state.search])
            state = state._replace(search=search)


def atoms_allowed(n_atoms: int, n_components: int) -> int:
    """Subspaces that fill much of the space all capture much the same."""
    return min(n_atoms, max(1, n_components // 4))


def _first_point(
    bases: list[np.ndarray], exemplars: Exemplars, joint: bool, seed: int | None
) -> np.ndarray:
    atoms = towards(bases, exemplars)
    if seed is not None:
        atoms = unit_rows(np.random.default_rng(seed).standard_normal(atoms.shape))
    return np.concatenate([atoms, np.eye(atoms.shape[1], dtype=np.float32)]) if joint else atoms


def start_descent(
    blocks: ClassBlocks, exemplars: Node, *, n_atoms: int, joint: bool, seed: int | None
) -> Descent:
    """Each D_p from its frames' singular vectors, and the trained part of W as the identity."""
    bases = class_directions(blocks, blocks.nodes, atoms_allowed(n_atoms, blocks.n_features))
    starts = task("start-D", starts_of, bases)
    point = task("start-D", _first_point, bases, exemplars, joint, seed)
    persist([starts, point])
    return begin(blocks, point, compute([starts])[0])
