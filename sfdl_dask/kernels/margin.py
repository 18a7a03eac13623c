"""A loss that widens the margin between the energy that a frame's own atoms capture and others'.

Subject p captures E_p(y) = max(d₁·y, 0)² + Σ_{j>1} (d_j·y)² of a unit row y. With orthonormal atoms
that is one minus the squared residual. The first atom points to the subject's mean and takes no
negative code, since centred rows of different people can lie on one line.
"""

import numpy as np

from sfdl_dask.kernels.jit import kernel
from sfdl_dask.kernels.linalg.subspaces import directions_of_rows

_TILE = 256


@kernel
def _energy(codes: np.ndarray) -> np.float32:
    total = np.float32(0)
    for j in range(len(codes)):
        code = max(codes[j], np.float32(0)) if j == 0 else codes[j]
        total += code * code
    return total


def energies(codes: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """(rows, subjects): E_p, from the columns `starts[p]:starts[p + 1]`. Overwrites `codes`."""
    owning = np.diff(starts) > 0
    firsts, found = starts[:-1][owning], np.zeros((len(codes), len(owning)), np.float32)
    codes[:, firsts] = np.maximum(codes[:, firsts], 0)
    found[:, owning] = np.add.reduceat(np.square(codes, out=codes), firsts, axis=1)
    return found


@kernel
def _penalize(
    codes: np.ndarray, labels: np.ndarray, weights: np.ndarray, starts: np.ndarray
) -> float:
    """The rows' weighted loss. `codes` becomes its gradient."""
    loss = 0.0
    for i in range(len(codes)):
        for p in range(len(starts) - 1):
            own = codes[i, starts[p] : starts[p + 1]]
            energy = _energy(own)
            excess = min(energy - 1.0, 0.0) if p == labels[i] else float(energy)
            loss += 0.5 * weights[i] * excess * excess
            if len(own):
                own[0] = max(own[0], np.float32(0))
            slope = np.float32(2 * weights[i] * excess)
            for j in range(len(own)):
                own[j] *= slope
    return loss


def loss_and_gradient(
    point: np.ndarray, rows: np.ndarray, labels: np.ndarray, weights: np.ndarray, starts: np.ndarray
) -> tuple[float, np.ndarray]:
    """½ Σᵢ w_own [(1 − E_own(yᵢ))₊² + Σ_others E_p(yᵢ)²], and its gradient.

    `point` stacks the atoms and then, optionally, a square map M: y = xM / ‖xM‖.
    `weights` has one entry a subject.
    """
    (atoms, mapping), loss = np.split(point, starts[-1:]), 0.0
    gradient = np.zeros_like(point)
    for first in range(0, len(rows), _TILE):
        tile, classes = rows[first : first + _TILE], labels[first : first + _TILE]
        mapped = tile @ mapping if len(mapping) else tile
        lengths = np.maximum(np.linalg.norm(mapped, axis=1, keepdims=True), 1e-12)
        unit = mapped / lengths
        slopes = unit @ atoms.T
        loss += _penalize(slopes, classes, weights[classes], starts)
        gradient[: len(atoms)] += slopes.T @ unit
        if len(mapping):
            pull = slopes @ atoms
            pull -= unit * np.einsum("ij,ij->i", pull, unit)[:, None]
            gradient[len(atoms) :] += tile.T @ (pull / lengths)
    return loss, gradient


@kernel
def _crowd_slopes(
    atoms: np.ndarray, spread: np.ndarray, shares: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """H_p·D_p, where H_p is the loss's slope in G = D_p·C·D_pᵀ. `spread` is D·C.

    Gaussian codes z have mean(z_i² z_j²) = G_ii·G_jj + 2G_ij². The first atom takes half of that.
    """
    slopes = np.zeros_like(atoms)
    for p in range(len(shares)):
        first, stop = starts[p], starts[p + 1]
        for i in range(first, stop):
            for j in range(first, stop):
                product, variance = np.float32(0), np.float32(0)
                for c in range(atoms.shape[1]):
                    product += spread[i, c] * atoms[j, c]
                    variance += spread[j, c] * atoms[j, c]
                share = np.float32(shares[p] / 2 if first in (i, j) else shares[p])
                across, along = np.float32(2) * share * product, share * variance
                for c in range(atoms.shape[1]):
                    slopes[i, c] += across * atoms[j, c] + along * atoms[i, c]
    return slopes


def crowd_loss_and_gradient(
    point: np.ndarray, moment: np.ndarray, shares: np.ndarray, starts: np.ndarray
) -> tuple[float, np.ndarray]:
    """½ Σ_p shares_p · mean E_p(y)² over a crowd whose rows x are not given, and its gradient.

    y is taken to be Gaussian, with the covariance C that M gives the rows' second `moment`, at
    trace 1. The factor k / (k + 2) makes that exact for rows spread evenly over the sphere.
    """
    (atoms, mapping), k = np.split(point, starts[-1:]), len(moment)
    half = moment @ mapping if len(mapping) else moment
    covariance = mapping.T @ half if len(mapping) else moment
    total = np.trace(covariance) or np.float32(1)
    covariance = covariance / total
    slopes = _crowd_slopes(atoms, atoms @ covariance, shares * k / (k + 2), starts)
    pull = atoms.T @ slopes  # the slope in C
    twice_loss = float(np.sum(pull * covariance, dtype=np.float64))
    pull[np.diag_indices(k)] -= twice_loss
    in_mapping = half @ pull / total if len(mapping) else mapping
    return twice_loss / 2, 2 * np.concatenate([slopes @ covariance, in_mapping])


def oriented(basis: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """An orthonormal basis of the same span whose first row is nearest to `mean`."""
    along = basis @ mean
    if not along.any():
        return basis
    turn = np.linalg.qr(along[:, None], mode="complete").Q.T
    return np.sign(turn[0] @ along) * turn @ basis


def flattened(rows: np.ndarray, width: int | None = None) -> np.ndarray:
    """A set's rows, changed least so that their scatter becomes its square root, at trace 1.

    A view that a clip repeats then counts for less against a view that it shows once. Columns past
    `width` take no part in the scatter, and are mixed as the others are.
    """
    squares, left = directions_of_rows(rows[:, :width].T)
    kept = squares > 1e-8 * squares.max(initial=0)
    lengths, left = np.sqrt(squares[kept]), left[kept]
    gains = (1 / np.sqrt(lengths * lengths.sum())).astype(np.float32)
    return left.T @ (gains[:, None] * (left @ rows))
