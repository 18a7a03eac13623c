"""The margin's solver: L-BFGS on the margin of `kernels.margin`, moving D and W together."""

from collections.abc import Callable
from operator import getitem
from typing import NamedTuple

import numpy as np

from sfdl_dask.kernels.images import unit_rows
from sfdl_dask.kernels.labelled import Labelled
from sfdl_dask.kernels.margin import loss_and_gradient
from sfdl_dask.kernels.ragged import starts_of
from sfdl_dask.methods.sfdl.blocks import ClassBlocks
from sfdl_dask.methods.sfdl.directions import class_directions
from sfdl_dask.methods.sfdl.exemplars import Exemplars, towards
from sfdl_dask.methods.sfdl.margin import rivals
from sfdl_dask.methods.sfdl.paper.solver import converged
from sfdl_dask.runtime.checkpoints import Checkpoints
from sfdl_dask.runtime.progress import report
from sfdl_dask.runtime.tasks import Node, add, compute, persist, persist_soon, task, tree

_MEMORY, _FIRST_STEP, _BACKTRACKS, _SHRINK = 3, 0.5, 6, 0.3
_HISTORY_BYTES = 160e6  # a large point remembers fewer steps, as few as one
_PULL = 0.1  # towards the start, for each subject; without it, a few photos a person are overfitted
_PEOPLE_FOR_W = 50  # with more people, the pull on W stays as it is with so many
_PEOPLE_FOR_ATOMS = 256  # with more, the atoms' share of a step stays as it is with so many

Search = dict[str, np.ndarray]
_SEARCH = "origin", "point", "loss", "gradient", "steps", "changes"  # its keys, once J is known
Margin = Callable[[Node], Node]  # plans the loss and its gradient at a point


class Descent(NamedTuple):
    history: list[float]  # J at the start and after each iteration; empty until the first begins
    starts: np.ndarray  # each class's first atom, and the number of atoms
    search: Node

    @property
    def iteration(self) -> int:
        return max(len(self.history) - 1, 0)


def _sums(
    blocks: list[Labelled], point: np.ndarray, weights: np.ndarray, starts: np.ndarray
) -> tuple[float, np.ndarray]:
    rows, _, labels = map(np.concatenate, zip(*blocks, strict=True))
    return loss_and_gradient(point, rows, labels, weights, starts)


def against_everyone(blocks: ClassBlocks, starts: np.ndarray) -> Margin:
    sizes = np.diff(blocks.class_bounds)
    weights = 1 / (np.maximum(sizes, 1) * len(sizes))  # each subject counts equally
    groups = [blocks.nodes[group] for group in blocks.groups]

    def sums(point: Node) -> Node:
        parts = [task("margin-sums", _sums, group, point, weights, starts) for group in groups]
        return tree("margin-add", add, parts)

    return sums


def _dot(one: np.ndarray, other: np.ndarray) -> float:
    return float(np.einsum("ij,ij->i", one, other).sum(dtype=np.float64))


def _propose(search: Search, length: float, starts: np.ndarray) -> np.ndarray:
    """The two-loop recursion of L-BFGS.

    An atom's slope falls with the number of people, and the map's does not. Among many, the map
    would take the whole step, so the atoms get a gain that restores their share.
    """
    pairs = list(zip(search["steps"], search["changes"], strict=True))
    direction, shares = search["gradient"].copy(), []
    atoms, gain = slice(starts[-1]), max(1, (len(starts) - 1) / _PEOPLE_FOR_ATOMS)

    def squared(slope: np.ndarray) -> float:
        return _dot(slope, slope) + (gain - 1) * _dot(slope[atoms], slope[atoms])

    for step, change in reversed(pairs):
        shares.append(_dot(step, direction) / _dot(step, change))
        direction -= shares[-1] * change
    if pairs:
        direction *= _dot(*pairs[-1]) / squared(pairs[-1][1])
    else:
        direction *= _FIRST_STEP / (squared(direction) ** 0.5 or 1)
    direction[atoms] *= gain
    for (step, change), share in zip(pairs, reversed(shares), strict=True):
        direction += (share - _dot(change, direction) / _dot(step, change)) * step
    direction *= -length
    return np.add(direction, search["point"], out=direction)


def _pulled(
    point: np.ndarray, found: tuple[float, np.ndarray], last: Search, starts: np.ndarray
) -> Search:
    """J and its gradient: the margin that was `found`, and the pull towards the origin."""
    pull, subjects, loss = point - last["origin"], len(starts) - 1, found[0]
    strengths = _PULL / subjects, _PULL / min(subjects, _PEOPLE_FOR_W)
    for moved, strength in zip(np.split(pull, starts[-1:]), strengths, strict=True):
        loss += strength * _dot(moved, moved) / 2
        moved *= strength
    return {"point": point, "loss": np.array(loss), "gradient": np.add(found[1], pull, out=pull)}


def _older_steps(point: np.ndarray) -> int:
    """How many are remembered besides the last."""
    return min(_MEMORY, int(_HISTORY_BYTES // point.nbytes)) - 1


def _with_room(search: Search) -> Search:
    """A search that has no steps yet, or room for only one, gets an empty history."""
    if "steps" in search and _older_steps(search["point"]) > 0:
        return search
    nothing = np.zeros((0, *search["point"].shape), np.float32)
    return search | {"steps": nothing, "changes": nothing}


def _arrive(here: Search, last: Search) -> Search:
    if "gradient" not in last:
        return last | here
    new = {"steps": here["point"] - last["point"], "changes": here["gradient"] - last["gradient"]}
    if min(_dot(one, new["changes"]) for one in new.values()) <= 1e-30:
        return last | here
    older = _older_steps(here["point"])
    history = {
        name: np.concatenate([last[name][-older:], one[None]]) if older > 0 else one[None]
        for name, one in new.items()
    }
    return last | here | history


def _loss(search: Search) -> float:
    return float(search["loss"])


def _visit(margin: Margin, point: Node, state: Descent) -> tuple[Node, float]:
    """The point with J and its gradient there, and J."""
    here = task("margin-step", _pulled, point, margin(point), state.search, state.starts)
    loss = task("margin-step", _loss, here)
    persist([here, loss])
    return here, compute([loss])[0]


def _standing(history: list[float], starts: np.ndarray, search: Node) -> Descent:
    persist([search])
    return Descent(history, starts, search)


def _moved(state: Descent, here: Node, loss: float) -> Descent:
    """On threads the search is put off, so that the caller can first free the forgotten step."""
    last = task("margin-step", _with_room, state.search)
    persist([last])
    search = task("margin-step", _arrive, here, last)
    persist_soon([search])
    return Descent([*state.history, loss], state.starts, search)


def _search_at(point: np.ndarray) -> Search:
    return {"origin": point, "point": point}


def standing_at(point: Node, starts: np.ndarray) -> Descent:
    """A descent that has not yet computed J."""
    return _standing([], starts, task("start-D", _search_at, point))


def begin(state: Descent, margin: Margin) -> Descent:
    return _moved(
        state, *_visit(margin, task("margin-step", getitem, state.search, "point"), state)
    )


def step(state: Descent, margin: Margin) -> Descent:
    """One iteration. Where no shorter step lowers J either, the point stays."""
    before = state.history[-1]
    for backtrack in range(_BACKTRACKS if before else 0):
        point = task("margin-step", _propose, state.search, _SHRINK**backtrack, state.starts)
        trial, loss = _visit(margin, point, state)
        if loss < before:
            return _moved(state, trial, loss)
        del trial  # a large point and its gradient
    return state._replace(history=[*state.history, before])


def _apart(search: Search, name: str) -> Search:
    return {name: search[name]}


def _together(parts: list[Search]) -> Search:
    return {name: array for part in parts for name, array in part.items()}


def _saved(state: Descent, checkpoints: Checkpoints) -> Descent:
    """Each array has its own file, since writing one takes a copy of it."""
    parts = [task("checkpoint", _apart, state.search, name) for name in _SEARCH]
    kept = checkpoints.save(state.iteration, state.history, parts)
    return _standing(state.history, state.starts, task("checkpoint-read", _together, kept))


def descend(
    state: Descent, blocks: ClassBlocks, exemplars: Node, *, tol: float, until: int, key: str
) -> Descent:
    """Iterate until `until` iterations are done, or J changes by less than the share `tol`."""
    if not until:
        return state
    checkpoints = Checkpoints(key)
    if saved := checkpoints.latest(state.iteration, until):
        state = _standing(saved[0], state.starts, task("checkpoint-read", _together, saved[1]))
        del saved  # or its arrays would stay to the end
    if len(state.starts) - 1 > rivals.FEW_PEOPLE:
        margin = rivals.against_rivals(blocks, exemplars, state.starts)
    else:
        margin = against_everyone(blocks, state.starts)
    state = state if state.history else begin(state, margin)
    while True:
        report("SFDL", state.iteration, until, f"J = {state.history[-1]:.6g}")
        if state.iteration >= until or converged(state.history, tol):
            return state
        state = step(state, margin)
        persist([state.search])
        if checkpoints.due:
            state = _saved(state, checkpoints)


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
    return standing_at(point, compute([starts])[0])
