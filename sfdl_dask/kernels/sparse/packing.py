"""The dictionary step's sums in 16 bits, as they travel between workers.

An error δ in G can raise the step's bound by only tr(δᵀH⁻¹δ). With δ at 2⁻¹⁶ of each row's largest
entry, that is far below the float32 rounding of J.
"""

from typing import NamedTuple

import numpy as np

from sfdl_dask.kernels.jit import kernel
from sfdl_dask.kernels.simd.dot import padded
from sfdl_dask.kernels.sparse.atoms import AtomSums

_TOP = np.float32(np.iinfo(np.int16).max)


class PackedSums(NamedTuple):
    levels: np.ndarray  # G is levels · steps
    steps: np.ndarray  # (atoms, 1)
    curvature: np.ndarray


@kernel
def _pack(
    one: np.ndarray, one_steps: np.ndarray, other: np.ndarray, other_steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The levels and steps of one · one_steps + other · other_steps."""
    levels, steps = np.empty(other.shape, np.int16), np.empty_like(other_steps)
    row = np.empty(other.shape[1], np.float32)
    bits = row.view(np.int32)  # without their signs, they are ordered as the numbers are
    for i in range(len(levels)):
        for j in range(len(row)):
            row[j] = one[i, j] * one_steps[i, 0] + other[i, j] * other_steps[i, 0]
        largest = np.int32(0)
        for j in range(len(row)):
            largest = max(largest, np.int32(bits[j] & 0x7FFFFFFF))
        step = steps[i, 0] = max(np.int32(largest).view(np.float32) / _TOP, np.float32(1e-30))
        for j in range(len(row)):
            levels[i, j] = np.int32(np.rint(row[j] / step))
    return levels, steps


def pack(sums: AtomSums, k: int) -> PackedSums:
    ones = np.ones((len(sums.downhill), 1), np.float32)
    nothing = np.zeros((len(ones), k), np.int16)
    levels, steps = _pack(sums.downhill, ones, nothing, ones)
    return PackedSums(levels, steps, sums.curvature)


def add_packed(parts: list[PackedSums]) -> PackedSums:
    total, *others = parts
    for part in others:
        levels, steps = _pack(total.levels, total.steps, part.levels, part.steps)
        total = PackedSums(levels, steps, total.curvature + part.curvature)
    return total


def unpack(sums: PackedSums) -> AtomSums:
    return AtomSums(padded(sums.levels * sums.steps), sums.curvature)
