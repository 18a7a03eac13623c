"""The dictionary step (SFDL's Eq. 13), made separable so that classes update in parallel.

Frame i gives class p the weight w_ip ∝ ‖α_iᵖ‖. By Cauchy–Schwarz, a change Δ of the atoms raises
the two fit terms by at most Σ_p tr(Δ_pᵀ H_p Δ_p) − 2 tr(Δ_pᵀ G_p), with G minus half their gradient
and H_p = Σ_i α_iᵖᵀα_iᵖ / w_ip + Â_pᵀÂ_p. Both are sums over frames.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from sfdl_dask.kernels.jit import ordered_kernel
from sfdl_dask.kernels.simd.dot import add_scaled, dot, padded, padded_zeros


class AtomSums(NamedTuple):
    downhill: np.ndarray  # G: (atoms, k)
    curvature: np.ndarray  # each atom's row of its class's H_p: (atoms, largest class)


@ordered_kernel
def _residuals(
    signals: np.ndarray,
    starts: np.ndarray,
    atoms: np.ndarray,
    values: np.ndarray,
    own: np.ndarray,
    dictionary: np.ndarray,
) -> np.ndarray:
    n = len(signals)
    both = padded_zeros(2 * n, dictionary.shape[1])
    for i in range(n):
        for column in range(signals.shape[1]):
            both[n + i, column] = signals[i, column]
        for entry in range(starts[i], starts[i + 1]):
            row = i + n * (own[i, 0] <= atoms[entry] < own[i, 1])
            add_scaled(both, row, -values[entry], dictionary, atoms[entry])
        add_scaled(both, i, 1.0, both, n + i)
    return both


def residuals(
    signals: np.ndarray, codes: csr_array, own: np.ndarray, dictionary: np.ndarray
) -> np.ndarray:
    """(2, frames, k): Y − AD and Y − ÂD, from a `padded` dictionary."""
    both = _residuals(signals, codes.indptr, codes.indices, codes.data, own, dictionary)
    return both.reshape(2, len(signals), -1)[:, :, : signals.shape[1]]


@ordered_kernel
def _accumulate(
    starts: np.ndarray,
    atoms: np.ndarray,
    values: np.ndarray,
    own: np.ndarray,
    pushes: np.ndarray,
    class_start: np.ndarray,
    sums: AtomSums,
) -> None:
    downhill, curvature = sums
    # A row's entries are chained class by class; a class is known by its first atom.
    last, energy = np.full(len(class_start), -1), np.zeros(len(class_start))
    previous, classes = np.empty(len(atoms), np.int64), np.empty(len(class_start) + 1, np.int64)
    dense = np.zeros(curvature.shape[1], np.float32)  # a row's code on one class
    for i in range(len(own)):
        n_classes = 0
        for entry in range(starts[i], starts[i + 1]):
            first = class_start[atoms[entry]]
            row = i + len(own) * (own[i, 0] <= first < own[i, 1])
            add_scaled(downhill, atoms[entry], values[entry], pushes, row)
            classes[n_classes] = first
            n_classes += last[first] < 0
            previous[entry], last[first] = last[first], entry
            energy[first] += np.float64(values[entry]) ** 2
        total = 0.0
        for c in range(n_classes):
            energy[classes[c]] = np.sqrt(energy[classes[c]])
            total += energy[classes[c]]
        for c in range(n_classes):
            first, is_own = classes[c], own[i, 0] <= classes[c] < own[i, 1]
            weight, a = total / energy[first] + is_own, last[first]
            while is_own and a >= 0:
                dense[atoms[a] - first], a = values[a], previous[a]
            a = last[first]
            while a >= 0:
                b, scaled, sums_row = (
                    last[first],
                    np.float32(weight * values[a]),
                    curvature[atoms[a]],
                )
                if is_own:  # most of these atoms are in use, so whole rows are quicker
                    for j in range(len(dense)):
                        sums_row[j] += scaled * dense[j]
                while not is_own and b >= 0:
                    sums_row[atoms[b] - first] += scaled * values[b]
                    b = previous[b]
                a = previous[a]
            if is_own:
                dense[:] = 0
            last[first], energy[first] = -1, 0


def atom_sums(
    features: Sequence[np.ndarray],
    codes: Sequence[csr_array],
    own: Sequence[np.ndarray],
    dictionary: np.ndarray,
    starts: np.ndarray,
) -> AtomSums:
    """G and H over some blocks of frames. Class p has the atoms from starts[p] to starts[p + 1]."""
    sizes = np.diff(starts)
    curvature = np.zeros((len(dictionary), sizes.max()), np.float32)
    sums = AtomSums(padded_zeros(*dictionary.shape), curvature)
    class_start = np.repeat(starts[:-1], sizes)
    for rows, code, ranges in zip(features, codes, own, strict=True):
        arrays = code.indptr, code.indices, code.data, ranges
        pushes = _residuals(rows, *arrays, dictionary)
        pushes[len(rows) :] += pushes[: len(rows)]  # own atoms feel both residuals
        _accumulate(*arrays, pushes, class_start, sums)
    return sums


@ordered_kernel
def _update(atoms: np.ndarray, sums: AtomSums, starts: np.ndarray, sweeps: int) -> None:
    downhill, curvature = sums
    moved, target = padded_zeros(len(atoms), atoms.shape[1]), padded_zeros(1, atoms.shape[1])
    for p in range(len(starts) - 1):
        for _ in range(sweeps):
            for j in range(starts[p], starts[p + 1]):
                target[0] = downhill[j]
                moved[j] = 0
                for other in range(starts[p], starts[p + 1]):
                    add_scaled(target, 0, -curvature[j, other - starts[p]], moved, other)
                add_scaled(target, 0, curvature[j, j - starts[p]], atoms, j)
                length = np.sqrt(dot(target, 0, target, 0))
                if length > 1e-15:  # an unused atom stays
                    add_scaled(moved, j, 1 / length, target, 0)
                    add_scaled(moved, j, -1.0, atoms, j)
    atoms += moved


def update_atoms(atoms: np.ndarray, sums: AtomSums, starts: np.ndarray, sweeps: int) -> np.ndarray:
    """Unit atoms that lower the bound, found one at a time within each class."""
    updated = padded(atoms)
    _update(updated, sums, starts, sweeps)
    return np.ascontiguousarray(updated[:, : atoms.shape[1]])
