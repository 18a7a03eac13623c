"""Sparse codes of a block of signals, updated in order (SFDL's Eq. 9 to 12, and the lasso).

A pass finds the atoms that violate optimality with one matrix product for a tile of signals. Each
code is then improved on a working set: its own class's atoms, its support and the worst violators.

In place of that product, a signal can try only its neighbours' atoms and a window of the others, so
that a pass costs the same however many atoms there are. Signals and turns take different windows,
and an atom that suits one frame soon reaches those like it. The search only chooses atoms. Their
values are found exactly, so the objective falls all the same.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from sfdl_dask.kernels.jit import ordered_kernel
from sfdl_dask.kernels.simd.dot import dot, padded, padded_zeros
from sfdl_dask.kernels.sparse.working_set import WHOLE, WorkingSet, find_residuals, solve, sweep

_TILE = 256
_SCAN = 64
_APART = 97  # windows between those of consecutive signals, which share what they find
_FAINT = 0.05  # of the penalty: an atom that the neighbours pull less is not worth trying
_ROUNDING = 2e-6  # of a float32 dot product, relative to its factors' lengths


class Coupling(NamedTuple):
    """Signal i's objective has ½·ridge[i]·‖a‖² − a·Σⱼ pulls[i, j]·code j.

    The first columns of `pulls` are the block's own codes as they change. The rest are the rows of
    `fixed`, stacked, which stay as they are.
    """

    ridge: np.ndarray
    pulls: csr_array
    fixed: list[csr_array]


class Effort(NamedTuple):
    passes: int
    new_atoms: int  # most violators that join a working set in one pass
    sweeps: int
    newton: bool
    tol: float  # violations below this share of the penalty are left alone
    window: int = 0  # atoms that a signal tries besides its neighbours'. 0: all
    turn: int = 0  # another turn searches other atoms


class _Problem(NamedTuple):
    signals: np.ndarray
    dictionary: np.ndarray
    lengths: np.ndarray  # squared, of each atom
    own: np.ndarray
    penalty: np.float32
    slack: np.ndarray
    ridge: np.ndarray
    pull_starts: np.ndarray
    pull_codes: np.ndarray
    pull_weights: np.ndarray


class _Pool(NamedTuple):
    """Codes of any length. An improved code is appended, so none has to be moved."""

    starts: np.ndarray
    stops: np.ndarray
    atoms: np.ndarray
    values: np.ndarray


class _Violators(NamedTuple):
    """The steepest atoms so far, steepest first. Free places hold the slope to be exceeded."""

    atoms: np.ndarray
    slopes: np.ndarray


@ordered_kernel
def _offer(worst: _Violators, atom: int, slope: np.float32) -> None:
    atoms, slopes = worst
    at = len(slopes) - 1
    if slope > slopes[at]:
        while at and slopes[at - 1] < slope:
            atoms[at], slopes[at] = atoms[at - 1], slopes[at - 1]
            at -= 1
        atoms[at], slopes[at] = atom, slope


@ordered_kernel
def _offer_all(worst: _Violators, slopes: np.ndarray) -> None:
    for start in range(0, len(slopes), _SCAN):
        chunk, floor = slopes[start : start + _SCAN], worst.slopes[-1]
        above = False
        for j in range(len(chunk)):  # branch-free, so that it runs in vectors
            above |= abs(chunk[j]) > floor
        if above:
            for j in range(len(chunk)):
                if abs(chunk[j]) > floor:
                    _offer(worst, start + j, abs(chunk[j]))


@ordered_kernel
def _improve_tile(
    problem: _Problem,
    pool: _Pool,
    used: int,
    rows: np.ndarray,
    slopes: np.ndarray,
    effort: Effort,
    residuals: np.ndarray,
    settled: np.ndarray,
) -> int:
    """Improve each row's code. `slopes` holds the rows' residuals · all atoms.

    Given no `slopes`, a support is refitted, which makes its residual fit to choose atoms by. It
    then grows only if there is a window to search.
    """
    dictionary, n_atoms = problem.dictionary, len(problem.dictionary)
    starts, stops, pool_atoms, pool_values = pool
    pull = np.zeros(n_atoms, np.float32)
    pulled, is_pulled = np.empty(n_atoms + 1, np.uint32), np.zeros(n_atoms, np.bool_)
    tried = np.full(n_atoms, -1, np.int32)  # the last signal to have tried each atom
    worst = _Violators(
        np.empty(effort.new_atoms, np.uint32), np.empty(effort.new_atoms, np.float32)
    )
    atoms, values = np.empty(n_atoms + effort.new_atoms, np.uint32), np.empty_like(pull)
    work = WorkingSet(atoms, values, np.empty_like(pull), padded_zeros(3, dictionary.shape[1]))
    for position, i in enumerate(rows):
        neighbours = range(problem.pull_starts[i], problem.pull_starts[i + 1])
        n_pulled = 0
        for edge in neighbours:
            code, weight = problem.pull_codes[edge], problem.pull_weights[edge]
            for entry in range(starts[code], stops[code]):
                atom = pulled[n_pulled] = pool_atoms[entry]
                n_pulled += not is_pulled[atom]
                is_pulled[atom] = True
                pull[atom] += weight * pool_values[entry]

        first, stop = problem.own[i, 0], problem.own[i, 1]
        size = n_own = stop - first
        for j in range(n_own):
            atoms[j], values[j] = first + j, 0
        for entry in range(starts[i], stops[i]):
            atom = pool_atoms[entry]
            if first <= atom < stop:
                values[atom - first] = pool_values[entry]
            else:
                atoms[size], values[size] = atom, pool_values[entry]
                size += 1
        for j in range(size):
            work.pull[j] = pull[atoms[j]]
        floor = problem.penalty + problem.slack[i]
        worst.slopes[:] = floor
        if len(slopes):
            row = slopes[position]
            for atom in pulled[:n_pulled]:
                row[atom] += pull[atom]
            for atom in atoms[:size]:
                row[atom] = 0
            _offer_all(worst, row)
            if settled[i] and worst.slopes[0] == floor and not len(neighbours):
                settled[i] = 2
                continue
        find_residuals(problem.signals, i, dictionary, work, n_own, size)
        if effort.window:
            sweep(dictionary, problem.lengths, work, n_own, size, problem.penalty, problem.ridge[i])
            for atom in atoms[:size]:
                tried[atom] = i
            begin = (i * _APART + effort.turn) * effort.window
            for j in range(n_pulled + effort.window):
                atom = pulled[j] if j < n_pulled else np.uint32((begin + j - n_pulled) % n_atoms)
                if tried[atom] != i and (j >= n_pulled or abs(pull[atom]) >= _FAINT * floor):
                    slope = dot(work.residuals, WHOLE, dictionary, atom) + pull[atom]
                    _offer(worst, atom, abs(slope))
                    tried[atom] = i
        for j in range(effort.new_atoms):
            if worst.slopes[j] > floor:
                atom = worst.atoms[j]
                atoms[size], values[size], work.pull[size] = atom, 0, pull[atom]
                size += 1
        for atom in pulled[:n_pulled]:
            pull[atom], is_pulled[atom] = 0, False

        settled[i] = solve(
            dictionary, problem.lengths, work, n_own, size, problem.penalty, problem.ridge[i],
            effort.sweeps, effort.newton, problem.slack[i],
        )  # fmt: skip
        for column in range(residuals.shape[1]):
            residuals[i, column] = work.residuals[WHOLE, column]
        starts[i] = used
        for j in range(size):
            pool_atoms[used], pool_values[used] = atoms[j], values[j]
            used += values[j] != 0
        stops[i] = used
    return used


@ordered_kernel
def _compact(pool: _Pool, n_codes: int, room: int) -> _Pool:
    """The first codes side by side, in a pool with `room` to spare."""
    stops = np.cumsum(pool.stops[:n_codes] - pool.starts[:n_codes])
    starts = stops - (pool.stops[:n_codes] - pool.starts[:n_codes])
    atoms = np.empty(np.int64(stops[-1]) + room, np.uint32)
    values = np.empty(len(atoms), np.float32)
    for code in range(n_codes):
        for j in range(stops[code] - starts[code]):
            atoms[starts[code] + j] = pool.atoms[pool.starts[code] + j]
            values[starts[code] + j] = pool.values[pool.starts[code] + j]
    return _Pool(starts, stops, atoms, values)


@ordered_kernel
def _squared_lengths(matrix: np.ndarray) -> np.ndarray:
    lengths = np.empty(len(matrix), np.float32)
    for i in range(len(matrix)):
        lengths[i] = dot(matrix, i, matrix, i)
    return lengths


def _pool_of(parts: list[csr_array]) -> _Pool:
    counts = np.concatenate([np.diff(part.indptr) for part in parts]).astype(np.uint64)
    stops = np.cumsum(counts)
    atoms = np.concatenate([part.indices for part in parts], dtype=np.uint32, casting="unsafe")
    return _Pool(stops - counts, stops, atoms, np.concatenate([part.data for part in parts]))


def improve_codes(
    signals: np.ndarray,
    dictionary: np.ndarray,
    codes: csr_array,
    penalty: float,
    effort: Effort,
    own: np.ndarray | None = None,
    coupling: Coupling | None = None,
) -> tuple[csr_array, bool]:
    """Better codes, and whether they are known to be optimal. `working_set` has the objective.

    `signals` is (n, k), `dictionary` is (K, k) and `padded`, and `codes` is (n, K). Row i of `own`
    holds the first atom of signal i's class and the one after its last.
    """
    n, k = signals.shape
    own = np.zeros((n, 2), np.int64) if own is None else own
    if coupling is None:
        coupling = Coupling(np.zeros(n, np.float32), csr_array((n, n), dtype=np.float32), [])
    targets, lengths = padded(signals), _squared_lengths(dictionary)
    rounding = _ROUNDING * np.sqrt(_squared_lengths(targets) * lengths.max())
    problem = _Problem(
        targets, dictionary, lengths, own, np.float32(penalty),
        np.maximum(rounding, np.float32(effort.tol * penalty)), coupling.ridge,
        coupling.pulls.indptr.astype(np.uint64), coupling.pulls.indices.astype(np.uint64),
        coupling.pulls.data,
    )  # fmt: skip
    pool = _pool_of([codes, *coupling.fixed])
    used = len(pool.atoms)
    growth = int(np.diff(own).max()) + effort.new_atoms + 1
    residuals = padded_zeros(n, k)
    products = np.empty((0 if effort.window else min(n, _TILE), len(dictionary)), np.float32)
    settled = np.zeros(n, np.int8)  # 1: optimal on its working set; 2: optimal

    def visit(rows: np.ndarray, slopes: np.ndarray) -> None:
        nonlocal pool, used
        room = int((pool.stops[rows] - pool.starts[rows]).sum()) + len(rows) * growth
        if used + room > len(pool.atoms):
            pool = _compact(pool, len(pool.starts), 3 * n // len(rows) * room)
            used = int(pool.stops[-1])
        used = _improve_tile(problem, pool, used, rows, slopes, effort, residuals, settled)

    for done in range(effort.passes):
        open_rows = np.flatnonzero(settled < 2)
        for start in range(0, len(open_rows), _TILE):
            rows = open_rows[start : start + _TILE]
            if effort.window or not done:
                visit(rows, products[:0])
            if not effort.window:
                slopes = products[: len(rows)]
                visit(rows, np.matmul(residuals[rows, :k], dictionary[:, :k].T, out=slopes))
    pool = _compact(pool, n, 0)
    indptr = np.append(0, pool.stops.astype(np.int32)).astype(np.int32)
    improved = csr_array((pool.values, pool.atoms.view(np.int32), indptr), shape=codes.shape)
    return improved, bool((settled == 2).all())


@ordered_kernel
def _coupling_energy(
    pool: _Pool,
    ridge: np.ndarray,
    starts: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    n_atoms: int,
) -> float:
    dense, total = np.zeros(n_atoms, np.float32), 0.0
    for i in range(len(ridge)):
        for entry in range(pool.starts[i], pool.stops[i]):
            dense[pool.atoms[entry]] = pool.values[entry]
            total += ridge[i] * pool.values[entry] * pool.values[entry]
        for edge in range(starts[i], starts[i + 1]):
            overlap = np.float32(0)
            for entry in range(pool.starts[codes[edge]], pool.stops[codes[edge]]):
                overlap += dense[pool.atoms[entry]] * pool.values[entry]
            total -= weights[edge] * overlap
        for entry in range(pool.starts[i], pool.stops[i]):
            dense[pool.atoms[entry]] = 0
    return total


def coupling_energy(codes: csr_array, coupling: Coupling) -> float:
    """Σᵢ ridge[i]·‖aᵢ‖² − aᵢ·Σⱼ pulls[i, j]·code j: a block's share of a quadratic form."""
    ridge, pulls, fixed = coupling
    pool = _pool_of([codes, *fixed])
    return _coupling_energy(pool, ridge, pulls.indptr, pulls.indices, pulls.data, codes.shape[1])
