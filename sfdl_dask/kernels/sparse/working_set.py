"""One signal's code on a small set of atoms. With â the part of a on the `own` atoms, minimise

    ½‖y − aD‖² + ½‖y − âD‖² + penalty·‖a‖₁ + ½·ridge·‖a‖² − a·pull

The own atoms come first. Without any, the second term is constant and this is an elastic net.
"""

from typing import NamedTuple

import numpy as np

from sfdl_dask.kernels.jit import ordered_kernel
from sfdl_dask.kernels.simd.dot import add_scaled, dot, padded_zeros

# Rows of WorkingSet.residuals.
WHOLE, OWN, _BOTH = 0, 1, 2
_SWEEPS_BETWEEN_NEWTON_STEPS = 2


class WorkingSet(NamedTuple):
    atoms: np.ndarray  # rows of the dictionary
    values: np.ndarray
    pull: np.ndarray
    residuals: np.ndarray  # y − aD, y − âD and their sum


@ordered_kernel
def find_residuals(
    signals: np.ndarray, i: int, dictionary: np.ndarray, work: WorkingSet, n_own: int, size: int
) -> None:
    atoms, values, residuals = work.atoms, work.values, work.residuals
    residuals[:] = 0
    add_scaled(residuals, OWN, 1.0, signals, i)
    for j in range(size):
        if values[j] != 0:
            add_scaled(residuals, OWN if j < n_own else WHOLE, -values[j], dictionary, atoms[j])
    add_scaled(residuals, WHOLE, 1.0, residuals, OWN)


@ordered_kernel
def sweep(
    dictionary: np.ndarray,
    lengths: np.ndarray,
    work: WorkingSet,
    n_own: int,
    size: int,
    penalty: np.float32,
    ridge: np.float32,
) -> np.float32:
    """Minimise along each coordinate in turn. Returns the largest violation that it removed."""
    atoms, values, pull, residuals = work
    worst = np.float32(0)
    for row, first, stop in ((_BOTH, 0, n_own), (WHOLE, n_own, size)):
        if first == stop:
            continue
        terms = np.float32(2 if row == _BOTH else 1)
        if row == _BOTH:
            # Own atoms move both residuals alike: follow their sum and keep their difference.
            add_scaled(residuals, _BOTH, -1.0, residuals, _BOTH)
            add_scaled(residuals, _BOTH, 1.0, residuals, WHOLE)
            add_scaled(residuals, _BOTH, 1.0, residuals, OWN)
            add_scaled(residuals, WHOLE, -0.5, residuals, _BOTH)
            add_scaled(residuals, OWN, -0.5, residuals, _BOTH)
        for j in range(first, stop):
            atom, old = atoms[j], values[j]
            curvature = terms * lengths[atom]
            inverse = np.float32(1) / (curvature + ridge)
            slope = dot(residuals, row, dictionary, atom) + (pull[j] + curvature * old)
            new = (slope - min(max(slope, -penalty), penalty)) * inverse
            if new != old:
                add_scaled(residuals, row, terms * (old - new), dictionary, atom)
                values[j] = new
                worst = max(worst, abs(new - old) * (curvature + ridge))
        if row == _BOTH:
            add_scaled(residuals, WHOLE, 0.5, residuals, _BOTH)
            add_scaled(residuals, OWN, 0.5, residuals, _BOTH)
    return worst


@ordered_kernel
def _invert(matrix: np.ndarray, n: int) -> bool:
    """Gauss–Jordan, in place. False if rounding has made the matrix indefinite."""
    for j in range(n):
        pivot = matrix[j, j]
        if not pivot > 0:
            return False
        matrix[j, j] = 1
        for column in range(n):
            matrix[j, column] /= pivot
        for row in range(n):
            matrix[n, row], matrix[row, j] = matrix[row, j], matrix[row, j] * (row == j)
        for row in range(n):
            if row != j:
                add_scaled(matrix, row, -matrix[n, row], matrix, j)
    return True


@ordered_kernel
def _newton_step(
    dictionary: np.ndarray,
    work: WorkingSet,
    n_own: int,
    size: int,
    penalty: np.float32,
    ridge: np.float32,
) -> None:
    """Move to the minimum with the present signs, dropping each atom that reaches zero.

    Coordinate descent alone crawls when atoms are nearly parallel, as atoms of faces are.
    """
    atoms, values, pull, residuals = work
    support = np.flatnonzero(values[:size])
    n = len(support)
    inverse = padded_zeros(n + 2, n)
    downhill, step, new = np.empty(n, np.float32), inverse[n + 1], values[support]
    for a, j in enumerate(support):
        downhill[a] = dot(residuals, WHOLE, dictionary, atoms[j]) + pull[j] - ridge * values[j]
        downhill[a] -= penalty * np.sign(values[j])
        if j < n_own:
            downhill[a] += dot(residuals, OWN, dictionary, atoms[j])
        for b in range(a + 1):
            overlap = dot(dictionary, atoms[j], dictionary, atoms[support[b]])
            inverse[a, b] = inverse[b, a] = overlap * (2 if j < n_own else 1)
        inverse[a, a] = inverse[a, a] * 1.00002 + ridge  # dependent atoms are damped, not fatal
    if not _invert(inverse, n):
        return
    for a in range(n):
        add_scaled(inverse, n + 1, downhill[a], inverse, a)
    for _ in range(n):
        reach, blocking = np.float32(1), -1
        for a in range(n):
            if new[a] * (new[a] + reach * step[a]) < 0:
                reach, blocking = -new[a] / step[a], a
        for a in range(n):
            new[a] += reach * step[a] * (new[a] != 0)
            step[a] *= 1 - reach
        if blocking < 0 or not inverse[blocking, blocking] > 0:
            break
        new[blocking] = 0
        scale = -1 / inverse[blocking, blocking]
        add_scaled(inverse, n + 1, scale * step[blocking], inverse, blocking)
        for a in range(n):
            if new[a] != 0:
                add_scaled(inverse, a, scale * inverse[blocking, a], inverse, blocking)

    # The inverse is only approximate, so the step has to prove itself.
    moved = padded_zeros(2, residuals.shape[1])
    rise = 0.0
    for a, j in enumerate(support):
        change = new[a] - values[j]
        add_scaled(moved, OWN if j < n_own else WHOLE, change, dictionary, atoms[j])
        rise += change * (0.5 * ridge * change - downhill[a])
        rise += penalty * (abs(new[a]) - np.sign(values[j]) * new[a])
    add_scaled(moved, WHOLE, 1.0, moved, OWN)
    if rise + 0.5 * (dot(moved, WHOLE, moved, WHOLE) + dot(moved, OWN, moved, OWN)) < 0:
        values[support] = new
        add_scaled(residuals, WHOLE, -1.0, moved, WHOLE)
        add_scaled(residuals, OWN, -1.0, moved, OWN)


@ordered_kernel
def solve(
    dictionary: np.ndarray,
    lengths: np.ndarray,
    work: WorkingSet,
    n_own: int,
    size: int,
    penalty: np.float32,
    ridge: np.float32,
    sweeps: int,
    newton: bool,
    slack: np.float32,
) -> bool:
    """Sweep until no condition of optimality is violated by more than `slack`; say if that held."""
    for done in range(1, sweeps + 1):
        if sweep(dictionary, lengths, work, n_own, size, penalty, ridge) <= slack:
            return True
        if newton and done % _SWEEPS_BETWEEN_NEWTON_STEPS == 0:
            _newton_step(dictionary, work, n_own, size, penalty, ridge)
    return False
