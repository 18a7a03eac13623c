"""A light-invariant, mirror-symmetric descriptor: pooled codes of normalised 5×5 patches.

Each patch is whitened and scaled to about unit length, which removes local brightness and contrast.
Its code is its soft-thresholded product with fixed random filters (after Coates and Ng, 2011).
Saved models depend on every constant here.
"""

from functools import cache

import numpy as np

from sfdl_dask.kernels.images import resize, unit_rows
from sfdl_dask.kernels.jit import kernel

SIDE, PATCH, FILTERS, GRID = 48, 5, 128, 6
THRESHOLD = 1.0  # in standard deviations of a filter's response
FLOOR = 0.3  # of the mean length, added to each patch's, so that flat patches' noise stays small
LEVELS = 32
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


@kernel
def _half_equalized(pixels: np.ndarray) -> np.ndarray:
    """Each row through a tone curve whose slope is the square root of its histogram.

    That opens up shadows and backlit faces, but amplifies a plain background less than
    equalisation does.
    """
    toned = np.zeros(pixels.shape, np.float32)
    for i in range(len(pixels)):
        low, high = pixels[i].min(), pixels[i].max()
        if low == high:
            continue
        places, counts = (pixels[i] - low) / (high - low) * LEVELS, np.zeros(LEVELS + 1)
        for place in places:
            level = min(int(place), LEVELS - 1)
            counts[level] += level + 1 - place
            counts[level + 1] += place - level
        slopes = np.sqrt(counts[:-1] + counts[1:])
        slopes /= slopes.sum()
        tops = np.cumsum(slopes)
        for j, place in enumerate(places):
            level = min(int(place), LEVELS - 1)
            toned[i, j] = tops[level] - slopes[level] * (level + 1 - place)
    return toned


def prepared(frames: np.ndarray) -> np.ndarray:
    """48×48 frames with their tones evened out, and a border for the patches."""
    toned = _half_equalized(frames.astype(np.float64, order="C").reshape(len(frames), -1))
    border = (PATCH // 2, PATCH // 2)
    return np.pad(
        resize(toned.reshape(frames.shape), (SIDE, SIDE)), ((0, 0), border, border), "edge"
    )


def _left_half(padded: np.ndarray) -> np.ndarray:
    halves = np.ascontiguousarray(padded[:, :, : HALF + PATCH - 1])
    sums = _cell_sums(halves, patch_whitening(), filters())
    return np.sqrt(windows() @ sums.reshape(len(padded), -1, FILTERS)).reshape(len(padded), -1)


def texture(frames: np.ndarray) -> np.ndarray:
    """(frames, 2304): the left half's pooled codes plus those of the mirrored right half."""
    batches = (prepared(frames[i : i + _BATCH]) for i in range(0, len(frames), _BATCH))
    return np.concatenate([_left_half(b) + _left_half(b[:, :, ::-1]) for b in batches])
