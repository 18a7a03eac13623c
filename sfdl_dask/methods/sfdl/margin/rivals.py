"""The margin among many people, at a cost in proportion to their number.

People are taken a few at a time, as a team. A team's atoms meet its own frames and some
exemplars of its nearest rivals. Everyone else is a crowd, of which only the second moment counts.
The rivals never change during a fit, so J remains one fixed function.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sfdl_dask.kernels.images import unit_rows
from sfdl_dask.kernels.labelled import Labelled
from sfdl_dask.kernels.margin import crowd_loss_and_gradient, loss_and_gradient
from sfdl_dask.methods.sfdl.blocks import ClassBlocks, runs
from sfdl_dask.methods.sfdl.exemplars import Exemplars
from sfdl_dask.runtime.tasks import Node, persist, task

FEW_PEOPLE = 256  # up to so many, every frame meets every atom
TEAM, RIVALS, ROWS_MET = 8, 64, 4
_MOST_TASKS, _PEOPLE_AT_ONCE = 64, 16 * TEAM

Sums = tuple[float, np.ndarray]  # the loss and its gradient


class Teams(NamedTuple):
    """Consecutive people, in teams."""

    first: int
    stop: int
    rivals: np.ndarray  # (teams, RIVALS)


def _means(exemplars: Exemplars) -> np.ndarray:
    return unit_rows(np.add.reduceat(exemplars.rows, exemplars.starts[:-1]))


def _moment(exemplars: Exemplars) -> np.ndarray:
    sizes = np.diff(exemplars.starts)
    rows = exemplars.rows * np.repeat(sizes**-0.5, sizes).astype(np.float32)[:, None]
    return rows.T @ rows


def _teams(means: np.ndarray, first: int, stop: int) -> Teams:
    """A team's rivals are those whose mean is nearest to that of any of its people."""
    rivals = []
    for start in range(first, stop, _PEOPLE_AT_ONCE):
        cosines = means[start : min(start + _PEOPLE_AT_ONCE, stop)] @ means.T
        for row in range(0, len(cosines), TEAM):
            nearest = cosines[row : row + TEAM].max(axis=0)
            nearest[start + row : min(start + row + TEAM, stop)] = -np.inf
            rivals.append(np.sort(np.argpartition(nearest, -RIVALS)[-RIVALS:]))
    return Teams(first, stop, np.array(rivals))


def _met(starts: np.ndarray, rivals: np.ndarray, team: int) -> tuple[np.ndarray, np.ndarray]:
    """The exemplars that a team meets, and how many of each rival. Teams meet different ones."""
    sizes, places = (starts[rivals + 1] - starts[rivals])[:, None], np.arange(ROWS_MET)
    counts = np.minimum(sizes, ROWS_MET)
    rows = starts[rivals, None] + (team + places * sizes // counts) % sizes
    return rows[places < counts], counts[:, 0]


def _largest_crowd(starts: np.ndarray, k: int) -> float:
    """A stranger has about atoms / k of energy, so this many outweigh a person's own frames.

    A heavier crowd would only shrink every atom towards nothing.
    """
    return max(FEW_PEOPLE, float(k / np.diff(starts).mean()) ** 2)


def _sums(
    blocks: list[Labelled],
    teams: Teams,
    exemplars: Exemplars,
    moment: np.ndarray,
    point: np.ndarray,
    starts: np.ndarray,
) -> tuple[float, np.ndarray, np.ndarray]:
    """These teams' loss, and its gradient in their atoms and in the map."""
    frames, _, labels = map(np.concatenate, zip(*blocks, strict=True))
    mapping, people = point[starts[-1] :], len(starts) - 1
    own_starts = starts[teams.first : teams.stop + 1]
    atoms, own_starts = point[own_starts[0] : own_starts[-1]], own_starts - own_starts[0]
    bounds = np.searchsorted(labels, np.arange(teams.first, teams.stop + 1))
    team_of = np.arange(teams.stop - teams.first) // TEAM
    crowds = people - np.bincount(team_of)[team_of] - RIVALS
    unmet = np.minimum(crowds, _largest_crowd(starts, point.shape[1])) / people
    loss, gradient = crowd_loss_and_gradient(np.vstack([atoms, mapping]), moment, unmet, own_starts)
    for team, rivals in enumerate(teams.rivals):
        edges, firsts = (own[team * TEAM :][: TEAM + 1] for own in (bounds, own_starts))
        met, counts = _met(exemplars.starts, rivals, teams.first // TEAM + team)
        sizes = np.append(np.diff(edges), counts)
        part, slopes = loss_and_gradient(
            np.concatenate([atoms[firsts[0] : firsts[-1]], mapping]),
            np.concatenate([frames[edges[0] : edges[-1]], exemplars.rows[met]]),
            np.repeat(np.arange(len(sizes)), sizes),
            1 / (sizes * people),
            firsts - firsts[0],
        )
        loss += part
        gradient[firsts[0] : firsts[-1]] += slopes[: firsts[-1] - firsts[0]]
        gradient[len(atoms) :] += slopes[firsts[-1] - firsts[0] :]
    return loss, gradient[: len(atoms)], gradient[len(atoms) :]


def _joined(parts: list[tuple[float, np.ndarray, np.ndarray]]) -> Sums:
    losses, atoms, mappings = zip(*parts, strict=True)
    return sum(losses), np.concatenate([*atoms, sum(mappings)])


def against_rivals(
    blocks: ClassBlocks, exemplars: Node, starts: np.ndarray
) -> Callable[[Node], Node]:
    """Find the rivals, and give what plans the `Sums` at a point."""
    people, shares = len(starts) - 1, []
    means, moment = task("rivals", _means, exemplars), task("rivals", _moment, exemplars)
    for run in runs(-(-people // TEAM), min(len(blocks.nodes), _MOST_TASKS)):
        first, stop = run.start * TEAM, min(run.stop * TEAM, people)
        teams = task("rivals", _teams, means, first, stop)
        shares.append((blocks.holding(first, stop), teams))
    persist([moment, *(teams for _, teams in shares)])

    def sums(point: Node) -> Node:
        parts = [task("margin-sums", _sums, *s, exemplars, moment, point, starts) for s in shares]
        return task("margin-add", _joined, parts)

    return sums
