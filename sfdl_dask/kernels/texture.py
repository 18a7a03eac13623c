"""A light-invariant, mirror-symmetric descriptor: pooled codes of normalised 5×5 patches.

Each patch is whitened and scaled to unit length, which removes the local brightness and contrast.
Its code is its soft-thresholded product with fixed random filters (after Coates and Ng, 2011).
Saved models depend on every constant here.
"""

from functools import cache

import numpy as np

from sfdl_dask.kernels.images import resize, unit_rows
from sfdl_dask.kernels.jit import kernel

SIDE, PATCH, FILTERS, GRID = 48, 5, 128, 6
THRESHOLD = 1.25  # in standard deviations of a filter's response
FLOOR = 0.01  # added to each patch's length, as a share of the mean length
CELL = 4  # codes are summed in squares of this side, then pooled by Gaussian windows
HALF = SIDE // 2 + CELL  # the columns that the left half's windows reach
_BATCH = 64


@cache
def patch_whitening() -> np.ndarray:
    """(25, 24): the cosine transform without its mean, weighted to undo the 1/f fall of images."""
    order = np.arange(PATCH)
    cosines = np.cos(np.pi * order[:, None] * (order + 0.5) / PATCH)
    cosines /= np.linalg.norm(cosines, axis=1, keepdims=True)
    gains = np.minimum(np.hypot(order[:, None], order).ravel() / PATCH, 0.6)
    return np.ascontiguousarray((np.kron(cosines, cosines).T * gains)[:, 1:], np.float32)


@cache
def filters() -> np.ndarray:
    """(24, 128). NumPy promises that `RandomState` gives the same numbers in every release."""
    drawn = np.random.RandomState(0).standard_normal((FILTERS, PATCH**2 - 1))
    return np.ascontiguousarray(unit_rows(drawn).T * np.sqrt(PATCH**2 - 1), np.float32)


@cache
def windows() -> np.ndarray:
    """(18, cells): the left three columns of a 6×6 grid of Gaussian windows."""
    distance = (np.arange(SIDE // CELL) + 0.5) * CELL * GRID / SIDE - np.arange(0.5, GRID)[:, None]
    down = np.exp(-0.5 * (distance / 0.45) ** 2)
    both = np.kron(down, down[: GRID // 2, : HALF // CELL])
    return (both / both.sum(axis=1, keepdims=True)).astype(np.float32)


@kernel
def _cell_sums(halves: np.ndarray, whitening: np.ndarray, bank: np.ndarray) -> np.ndarray:
    """The first half of the filters ignore the sign of their response; the rest keep one sign."""
    sums = np.zeros((len(halves), SIDE // CELL, HALF // CELL, FILTERS), np.float32)
    patches = np.empty((PATCH * PATCH, SIDE * HALF), np.float32)
    lengths = np.empty(SIDE * HALF, np.float32)
    responses = np.empty((CELL * HALF, FILTERS), np.float32)
    zero, threshold, unsigned = np.float32(0), np.float32(THRESHOLD), FILTERS // 2
    for i in range(len(halves)):
        for pixel in range(PATCH * PATCH):
            for y in range(SIDE):
                for x in range(HALF):
                    patches[pixel, y * HALF + x] = halves[i, y + pixel // PATCH, x + pixel % PATCH]
        whitened = np.dot(patches.T, whitening)
        for place in range(SIDE * HALF):
            squared = zero
            for axis in range(PATCH * PATCH - 1):
                squared += whitened[place, axis] * whitened[place, axis]
            lengths[place] = np.sqrt(squared)
        floor = np.float32(FLOOR * lengths.mean() + 1e-9)
        for band in range(SIDE // CELL):
            first = band * CELL * HALF
            np.dot(whitened[first : first + CELL * HALF], bank, responses)
            for place in range(CELL * HALF):
                gain, cell = np.float32(1) / (lengths[first + place] + floor), place % HALF // CELL
                for f in range(unsigned):
                    sums[i, band, cell, f] += max(abs(responses[place, f]) * gain - threshold, zero)
                for f in range(unsigned, FILTERS):
                    sums[i, band, cell, f] += max(responses[place, f] * gain - threshold, zero)
    return sums


def prepared(frames: np.ndarray) -> np.ndarray:
    """48×48 frames with shadows lifted by a square root, and a border for the patches."""
    light = frames.astype(np.float64) - frames.min(axis=(1, 2), keepdims=True)
    top = light.max(axis=(1, 2), keepdims=True)
    light = resize((light / np.where(top > 0, top, 1)).astype(np.float32), (SIDE, SIDE))
    border = (PATCH // 2, PATCH // 2)
    return np.pad(np.sqrt(light), ((0, 0), border, border), "edge")


def _left_half(padded: np.ndarray) -> np.ndarray:
    halves = np.ascontiguousarray(padded[:, :, : HALF + PATCH - 1])
    sums = _cell_sums(halves, patch_whitening(), filters())
    return np.sqrt(windows() @ sums.reshape(len(padded), -1, FILTERS)).reshape(len(padded), -1)


def texture(frames: np.ndarray) -> np.ndarray:
    """(frames, 2304): the left half's pooled codes plus those of the mirrored right half."""
    batches = (prepared(frames[i : i + _BATCH]) for i in range(0, len(frames), _BATCH))
    return np.concatenate([_left_half(b) + _left_half(b[:, :, ::-1]) for b in batches])
