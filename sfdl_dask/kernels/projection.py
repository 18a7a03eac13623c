"""The projection step (SFDL's Eq. 8), on k × d matrices in the eigenbasis of XᵀX = VᵀΛV.

With log cosh z ≤ log cosh z₀ + tanh z₀·(z − z₀) + ½(z − z₀)², J is at most a constant plus

    quadratic·tr(WΛWᵀ) + quartic·tr(WΛWᵀ·WWᵀ) − 2 tr(W·linearᵀ)

and equals it at the present W. One pass over the frames gives `linear`.
"""

from typing import NamedTuple

import numpy as np

from sfdl_dask.kernels.jit import kernel


class Bound(NamedTuple):
    energies: np.ndarray  # Λ's diagonal
    linear: np.ndarray
    quadratic: float
    quartic: float


def _inner(left: np.ndarray, right: np.ndarray) -> float:
    return float(np.vdot(left, right))


def _grams(projection: np.ndarray, energies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    weighted = projection * np.sqrt(energies)
    return weighted @ weighted.T, projection @ projection.T


def reconstruction_error(projection: np.ndarray, energies: np.ndarray) -> float:
    """‖XWᵀW − X‖²"""
    weighted, plain = _grams(projection.astype(np.float64), energies)
    return float(energies.sum() - 2 * np.trace(weighted) + _inner(weighted, plain))


@kernel
def sum_log_cosh(tanhs: np.ndarray) -> float:
    """Σ log cosh y = −½ log Π(1 − tanh² y): one logarithm a row, and precise near 0."""
    total = 0.0
    for i in range(len(tanhs)):
        product = 1.0
        for j in range(tanhs.shape[1]):
            product *= 1 - np.float64(tanhs[i, j]) ** 2
        total += np.log(product)
    return -0.5 * total


def gradient(
    projection: np.ndarray, bound: Bound, grams: tuple[np.ndarray, np.ndarray] | None = None
) -> np.ndarray:
    weighted, plain = grams or _grams(projection, bound.energies)
    scaled = projection * bound.energies
    quartic = plain @ scaled + weighted @ projection
    return 2 * (bound.quadratic * scaled + bound.quartic * quartic - bound.linear)


def minimize(projection: np.ndarray, bound: Bound, steps: int) -> np.ndarray:
    """Preconditioned conjugate gradients. Along a line the bound is a quartic, solved exactly."""
    grams = weighted, plain = _grams(projection, bound.energies)
    # Close to the Hessian's diagonal while W's rows are close to eigenvectors.
    stiffness = bound.quartic * np.diag(weighted)[:, None]
    stiffness = stiffness + max(bound.quadratic + bound.quartic, bound.quartic) * bound.energies
    direction, before, size = np.zeros_like(projection), np.zeros_like(projection), np.inf
    for _ in range(steps):
        slope = gradient(projection, bound, grams)
        scaled = slope / stiffness
        old_size, size = size, _inner(slope, scaled)
        if not size > 0:
            break
        direction = max(0.0, (size - _inner(before, scaled)) / old_size) * direction - scaled
        before = slope
        weighted1, plain1 = (direction * bound.energies) @ projection.T, direction @ projection.T
        weighted1, plain1 = weighted1 + weighted1.T, plain1 + plain1.T
        weighted2, plain2 = _grams(direction, bound.energies)
        line = bound.quartic * np.array(
            [
                _inner(weighted2, plain2),
                _inner(weighted2, plain1) + _inner(weighted1, plain2),
                _inner(weighted2, plain) + _inner(weighted1, plain1) + _inner(weighted, plain2),
                0,
                0,
            ]
        )
        line[2:4] += bound.quadratic * np.trace(weighted2), _inner(slope, direction)
        lengths = np.append(np.roots(np.polyder(line)).real, 0)
        length = float(lengths[np.polyval(line, lengths).argmin()])
        projection = projection + length * direction
        weighted += length * (weighted1 + length * weighted2)
        plain += length * (plain1 + length * plain2)
    return projection
