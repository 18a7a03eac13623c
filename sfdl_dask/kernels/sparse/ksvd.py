"""K-SVD for the small dictionaries of one piece of a video."""

import numpy as np

from sfdl_dask.kernels.jit import ordered_kernel
from sfdl_dask.kernels.linalg.axes import principal_axes
from sfdl_dask.kernels.sparse.quadratic import NOISE, pivot, solve_factored

_POWER_STEPS = 3


@ordered_kernel
def pursue(signals: np.ndarray, atoms: np.ndarray, n_nonzero: int) -> np.ndarray:
    """Codes by orthogonal matching pursuit on unit atoms."""
    gram, matches = np.dot(atoms, atoms.T), np.dot(signals, atoms.T)
    codes = np.zeros_like(matches)
    factor, chosen = np.empty((n_nonzero, n_nonzero)), np.empty(n_nonzero, np.int64)
    values = np.empty(n_nonzero)
    for i in range(len(signals)):
        for size in range(n_nonzero):
            strongest = NOISE
            for j in range(len(atoms)):
                left = matches[i, j]
                for a in range(size):
                    left -= values[a] * gram[j, chosen[a]]
                if abs(left) > strongest:
                    strongest, chosen[size] = abs(left), j
            if strongest == NOISE:
                break
            for a in range(size + 1):
                factor[size, a] = gram[chosen[size], chosen[a]]
                values[a] = matches[i, chosen[a]]
            factor[size, size] = np.sqrt(max(pivot(factor, size), NOISE * NOISE))
            solve_factored(factor, values, size + 1)
            for a in range(size + 1):
                codes[i, chosen[a]] = values[a]
    return codes


@ordered_kernel
def _update_atoms(residuals: np.ndarray, atoms: np.ndarray, codes: np.ndarray) -> None:
    """Give each atom and its codes the best rank-one fit of what its users leave unexplained."""
    for j in range(len(atoms)):
        atom, users = atoms[j], np.flatnonzero(codes[:, j])
        if not len(users):
            continue
        errors, weights = np.empty((len(users), len(atom))), np.empty(len(users))
        for a, i in enumerate(users):
            weights[a] = codes[i, j]
            for k in range(len(atom)):
                errors[a, k] = residuals[i, k] + weights[a] * atom[k]
        for _ in range(_POWER_STEPS):
            direction = np.dot(weights, errors)
            length = np.sqrt(np.dot(direction, direction))
            if length > 0:
                for k in range(len(atom)):
                    atom[k] = direction[k] / length
            weights = np.dot(errors, atom)
        for a, i in enumerate(users):
            codes[i, j] = weights[a]
            for k in range(len(atom)):
                residuals[i, k] = errors[a, k] - weights[a] * atom[k]


def learn_atoms(rows: np.ndarray, n_atoms: int, n_nonzero: int, max_iter: int) -> np.ndarray:
    """Unit atoms, started from evenly spaced rows. Few rows are their own atoms."""
    rows = rows[rows.any(axis=1)]
    if len(rows) <= n_atoms:
        return rows
    span, _ = principal_axes(rows)  # atoms never leave it, and it is far narrower than the rows
    signals = (rows @ span.T).astype(np.float64)
    atoms = signals[np.linspace(0, len(rows) - 1, n_atoms).round().astype(int)]
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    for _ in range(max_iter):
        codes = pursue(signals, atoms, min(n_nonzero, n_atoms))
        _update_atoms(signals - codes @ atoms, atoms, codes)
    return atoms.astype(np.float32) @ span
