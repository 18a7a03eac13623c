"""Two ways from the moments to the maps: the paper's descent, and a closed form."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import eigsh

from sfdl_dask.errors import InputError
from sfdl_dask.kernels.images import unit_rows
from sfdl_dask.kernels.linalg.eigen import eigh
from sfdl_dask.methods.sda.moments import FOLDS, Moments
from sfdl_dask.runtime.tasks import Node, persist_soon, task

PATIENCE = 3  # steps without a better held-out score
UNVALIDATED_LENGTH = 2  # steps × learning rate, where too few subjects can be held out
LEAST_RANK = 0.5  # the share of its dimensions that a map must go on using
MOST_GROWTH = 1e4


class Maps(NamedTuple):
    weights: np.ndarray  # (d′, 2k): [F_s F_v]
    centres: np.ndarray  # (2, k): subtracted from stills and from frames before they are mapped
    outside: float  # the weight of what PCA leaves out
    objective: list[float]  # J at the start and after each step


class Point:
    """The maps F, with J and its gradient there. These cost a product, so they wait to be asked."""

    def __init__(self, weights: np.ndarray, criterion: np.ndarray) -> None:
        self.weights, self._criterion = weights, criterion
        self._gradient: np.ndarray | None = None  # cached_property would lock other threads out

    @classmethod
    def start(cls, criterion: np.ndarray, n_components: int | None) -> "Point":
        """F_s = F_v = the first principal components, so F·M only picks rows of M."""
        k = len(criterion) // 2
        rows = min(k, n_components or k)
        point = cls(np.tile(np.eye(rows, k, dtype=np.float32), 2), criterion)
        point._gradient = 2 * (criterion[:rows] + criterion[k : k + rows])
        return point

    @property
    def gradient(self) -> np.ndarray:
        """Eq. 8."""
        if self._gradient is None:
            self._gradient = 2 * (self.weights @ self._criterion)
        return self._gradient

    @property
    def objective(self) -> float:
        """Eq. 7."""
        return float(np.sum(self.gradient * self.weights, dtype=np.float64)) / 2


def effective_rank(weights: np.ndarray) -> float:
    """(Σσ²)²/Σσ⁴: the number of singular values if they are equal, and 1 if one dominates."""
    gram = (weights @ weights.T).astype(np.float64)
    return float(np.trace(gram) ** 2 / np.sum(gram**2))


def descend(
    criterion: np.ndarray, n_components: int | None, learning_rate: float
) -> Iterator[Point]:
    """The start, and the point after each step of Eq. 9, with γ = learning_rate / 2‖M‖₂.

    J has no minimum: the steps are a power iteration. They end before the map collapses.
    """
    point = Point.start(criterion, n_components)
    yield point
    start, norm = float(np.linalg.norm(point.weights)), _spectral_norm(criterion)
    while norm:
        weights = point.weights - point.gradient * (learning_rate / (2 * norm))
        growth = float(np.linalg.norm(weights)) / start
        if not 1 / MOST_GROWTH < growth < MOST_GROWTH:
            return
        if effective_rank(weights) - 1 < LEAST_RANK * (len(weights) - 1) - 1e-6:
            return
        yield (point := Point(weights, criterion))


def _spectral_norm(matrix: np.ndarray) -> float:
    if len(matrix) < 200 or not matrix.any():
        return float(np.linalg.norm(matrix, 2))
    return float(abs(eigsh(matrix, 1, tol=1e-4, rng=0, return_eigenvectors=False)[0]))


def separation(weights: np.ndarray, moments: Moments) -> float:
    """How far, in standard deviations of a video's cosines, its own stills lie above the mean."""
    for_stills, for_frames = np.hsplit(weights, 2)
    cosines = unit_rows(moments.means @ for_frames.T) @ unit_rows(moments.stills @ for_stills.T).T
    cosines -= cosines.mean(axis=1, keepdims=True)
    cosines /= cosines.std(axis=1, keepdims=True) + 1e-6
    return float(cosines[moments.video_subjects[:, None] == moments.still_subjects].mean())


class Descent(NamedTuple):
    alpha: float
    n_components: int | None
    learning_rate: float
    max_iter: int

    def path(self, moments: Moments) -> Iterator[Point]:
        steps = descend(moments.criterion(self.alpha), self.n_components, self.learning_rate)
        return islice(steps, self.max_iter + 1)


def by_descent(moments: Node, *, validate: bool, **params: Any) -> Node:
    """A node that gives `Maps`. Each fold of subjects is held out in turn to find when to stop."""
    descent = Descent(**params)
    folds = range(FOLDS if validate and descent.max_iter else 0)
    stops = [task("sda-validate", _best_stop, moments, descent, fold) for fold in folds]
    maps = task("sda-descend", _descended, moments, descent, stops)
    persist_soon([maps])
    return maps


def _best_stop(moments: Moments, descent: Descent, fold: int) -> int:
    held_out = moments.of_folds([fold])
    scores: list[float] = []
    for point in descent.path(moments.of_folds([f for f in range(FOLDS) if f != fold])):
        scores.append(separation(point.weights, held_out))
        if len(scores) - np.argmax(scores) > PATIENCE:
            break
    return int(np.argmax(scores))


def _descended(moments: Moments, descent: Descent, stops: list[int]) -> Maps:
    steps = np.median(stops) if stops else np.ceil(UNVALIDATED_LENGTH / descent.learning_rate)
    history = []
    for point in descent._replace(max_iter=int(min(steps, descent.max_iter))).path(moments):
        history.append(point.objective)
    return Maps(point.weights, np.zeros_like(moments.centres()), 0.0, history)


def in_closed_form(moments: Node, **params: Any) -> Node:
    """A node that gives `Maps`."""
    maps = task("sda-solve", partial(closed_form, **params), moments)
    persist_soon([maps])
    return maps


def closed_form(
    moments: Moments,
    alpha: float,
    n_components: int | None,
    shrinkage: float,
    tying: float,
    spread_weight: float,
) -> Maps:
    """The maps that whiten B = M_w + λ/2·I + tying·λ·[[I, −I], [−I, I]], so that F·B·Fᵀ = I.

    In M_w, the frames' scatter about their video's mean counts `spread_weight` times.
    Write F = [A + Δ, A − Δ]. For any common map A, the Δ that minimises tr(F·B·Fᵀ) is linear in A;
    A then whitens what remains. With `n_components`, the rows with the largest J_b are kept.
    Without, all are, and directions beyond PCA get the weight 1/√λ of a direction with no scatter.
    """
    centred = moments.centred()
    within = centred._replace(spreads=spread_weight * centred.spreads).within()
    between = centred.between()
    k = len(within) // 2
    ss, sv, vv = (
        part.astype(np.float64) for part in (within[:k, :k], within[:k, k:], within[k:, k:])
    )
    common, mixed, apart = ss + vv + sv + sv.T, ss - vv - sv + sv.T, ss + vv - sv - sv.T
    if np.trace(apart) < 1e-10:
        raise InputError("The training subjects all have the same features.")
    # The floor serves videos that are copies of the stills, and outweighs rounding in M_w.
    ridge = max(shrinkage * np.trace(common), 1e-6 * np.trace(apart))
    apart.flat[:: k + 1] += ridge * (1 + 4 * tying)
    common.flat[:: k + 1] += ridge
    root = linalg.cholesky(apart, lower=True)
    half = linalg.solve_triangular(root, mixed.T, lower=True)
    difference = -linalg.solve_triangular(root, half, lower=True, trans="T").T
    whitening = linalg.cholesky(common - half.T @ half, lower=True)
    both = np.hstack([np.eye(k) + difference, np.eye(k) - difference])
    weights = linalg.solve_triangular(whitening, both, lower=True).astype(np.float32)
    if n_components and n_components < k:
        weights = eigh(weights @ between @ weights.T)[1][:, : -n_components - 1 : -1].T @ weights
    criterion = centred.within() - alpha * between
    reached = np.sum(weights.T @ weights * criterion, dtype=np.float64)  # half the work of F·M
    history = [Point.start(criterion, n_components).objective, float(reached)]
    return Maps(weights, moments.centres(), 0.0 if n_components else float(ridge**-0.5), history)
