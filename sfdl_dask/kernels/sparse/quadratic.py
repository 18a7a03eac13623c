"""Small dense quadratic problems in float64, for use inside kernels.

The active-set solver minimises ½ zᵀQz − linear·z + Σ penalty·|z| exactly. It asks for a column of
Q only when that variable enters, so its caller drives the loop:

    while (j := worst_violator(work, ...)) >= 0:
        work.columns[j] = column j of Q
        size = admit(work, size, j, ...)
"""

from typing import NamedTuple

import numpy as np

from sfdl_dask.kernels.jit import ordered_kernel

# Inner products of float32 unit vectors cannot be trusted below this.
NOISE = 1e-6


@ordered_kernel
def eliminate(factor: np.ndarray, row: np.ndarray, n: int) -> float:
    """Solve L x = row[:n] in place for the lower triangle L; return ‖x‖²."""
    squared = 0.0
    for i in range(n):
        line, total = factor[i], 0.0
        for k in range(i):
            total += line[k] * row[k]
        row[i] = (row[i] - total) / line[i]
        squared += row[i] * row[i]
    return squared


@ordered_kernel
def pivot(factor: np.ndarray, i: int) -> float:
    """Turn row i of a symmetric matrix into its Cholesky row; the caller sets the diagonal."""
    return factor[i, i] - eliminate(factor, factor[i], i)


@ordered_kernel
def solve_factored(factor: np.ndarray, row: np.ndarray, n: int) -> None:
    """Solve L Lᵀ x = row[:n] in place."""
    eliminate(factor, row, n)
    for i in range(n - 1, -1, -1):
        line = factor[i]
        value = row[i] = row[i] / line[i]
        for k in range(i):
            row[k] -= value * line[k]


class ActiveSet(NamedTuple):
    members: np.ndarray  # the variables that are not zero, in the order of `factor`
    values: np.ndarray  # by variable, like all that follow
    signs: np.ndarray
    linear: np.ndarray
    penalty: np.ndarray
    slopes: np.ndarray  # linear − Qz
    columns: np.ndarray
    factor: np.ndarray


@ordered_kernel
def active_set(n: int) -> ActiveSet:
    """Room for problems of up to n variables."""
    flat = np.zeros((5, n))
    columns, factor = np.empty((n, n)), np.empty((n, n))
    return ActiveSet(
        np.empty(n, np.int64), flat[0], flat[1], flat[2], flat[3], flat[4], columns, factor
    )


@ordered_kernel
def restart(work: ActiveSet, n: int) -> None:
    """Begin at zero, once `linear` and `penalty` are set."""
    for j in range(n):
        work.values[j], work.slopes[j] = 0.0, work.linear[j]


@ordered_kernel
def worst_violator(work: ActiveSet, n: int, nonnegative: bool) -> int:
    """The zero variable that most wants to move, or −1 at the minimum."""
    slopes, penalty, values = work.slopes, work.penalty, work.values
    worst, found = NOISE, -1
    for j in range(n):
        excess = (slopes[j] if nonnegative else abs(slopes[j])) - penalty[j]
        if excess > worst and values[j] == 0:
            worst, found = excess, j
    return found


@ordered_kernel
def admit(work: ActiveSet, n: int, size: int, entering: int) -> int:
    """Minimise with one more variable, dropping those that reach zero. Returns the new size."""
    members, values, signs, linear, penalty, slopes, columns, factor = work
    members[size], signs[entering] = entering, np.sign(slopes[entering])
    factored, size = size, size + 1
    target = np.empty(size)
    while True:
        for a in range(factored, size):
            for b in range(a + 1):
                factor[a, b] = columns[members[a], members[b]]
            factor[a, a] = np.sqrt(max(pivot(factor, a), NOISE))
        for a in range(size):
            j = members[a]
            target[a] = linear[j] - signs[j] * penalty[j]
        solve_factored(factor, target, size)
        reach, blocking = 1.0, -1
        for a in range(size):
            j = members[a]
            if target[a] * signs[j] < 0 and values[j] / (values[j] - target[a]) <= reach:
                reach, blocking = values[j] / (values[j] - target[a]), a
        for a in range(size):
            values[members[a]] += reach * (target[a] - values[members[a]])
        if blocking < 0:
            break
        values[members[blocking]] = 0
        factored, size = blocking, size - 1
        for a in range(blocking, size):
            members[a] = members[a + 1]
    for k in range(n):
        slopes[k] = linear[k]
    for a in range(size):
        value, column = values[members[a]], columns[members[a]]
        for k in range(n):
            slopes[k] -= value * column[k]
    return size
