"""Light-invariant, mirror-symmetric descriptors: pooled codes of normalised 5×5 patches.

Each patch is whitened and scaled to about unit length, which removes local brightness and contrast.
Its code is max(r − 1, 0) for its response r to each fixed filter (after Coates and Ng, 2011), where
1 is the responses' standard deviation. Saved models depend on every constant here.
"""

from functools import cache

import numpy as np

from sfdl_dask.kernels.images import resize, unit_rows
from sfdl_dask.kernels.jit import kernel, ordered_kernel
from sfdl_dask.kernels.simd.dot import padded, padded_zeros
from sfdl_dask.kernels.simd.vectors import LANES, add_positive, filled, load, multiply_add, store

SIDE, PATCH, GRID, LEVELS = 48, 5, 6, 32
AXES = PATCH**2 - 1  # of a patch without its mean
RICH_FILTERS = 256
SQUARE = 4  # codes are summed in squares of this side, then pooled by Gaussian windows
HALF = SIDE // 2 + SQUARE  # the columns that the left half's windows reach; a vector holds them
_BATCH = 16  # frames whose sums stay in cache

_ORDER = np.arange(PATCH)
_COSINES = unit_rows(np.cos(np.pi * _ORDER[:, None] * (_ORDER + 0.5) / PATCH))
# A patch is whitened by its cosine transform, weighted to undo the 1/f fall of images.
_GAINS = np.minimum(np.hypot(_ORDER[:, None], _ORDER) / PATCH, 0.6).astype(np.float32)


def _drawn(count: int) -> np.ndarray:
    """NumPy promises that `RandomState` gives the same numbers in every release."""
    drawn = np.random.RandomState(0).standard_normal((count, AXES))
    return drawn / np.linalg.norm(drawn, axis=1, keepdims=True)


@cache
def random_filters() -> np.ndarray:
    """(24, 128)"""
    return padded(_drawn(128).T * np.sqrt(AXES))


@cache
def spread_filters() -> np.ndarray:
    """(24, 256): random filters, pushed apart down the slope of Σ cosine⁴."""
    filters = _drawn(RICH_FILTERS)
    for _ in range(30):
        cosines = filters @ filters.T - np.eye(RICH_FILTERS)
        filters -= 0.25 * (cosines * cosines * cosines) @ filters
        filters /= np.linalg.norm(filters, axis=1, keepdims=True)
    return padded(filters.T * np.sqrt(AXES))


@cache
def windows() -> np.ndarray:
    """(18, squares): the left three columns of a 6×6 grid of Gaussian windows."""
    distance = (np.arange(SIDE // SQUARE) + 0.5) * SQUARE * GRID / SIDE - np.arange(0.5, GRID)[
        :, None
    ]
    down = np.exp(-0.5 * (distance / 0.45) ** 2)
    both = np.kron(down, down[: GRID // 2, : HALF // SQUARE])
    return (both / both.sum(axis=1, keepdims=True)).astype(np.float32)


@ordered_kernel
def _whiten(image: np.ndarray, floor: float, across: np.ndarray, patches: np.ndarray) -> None:
    """`patches[y * AXES + axis, x]` becomes the whitened patch at (y, x), over its length.

    `floor` times the mean length is added to each, so that the noise of flat patches stays small.
    """
    for y in range(SIDE + PATCH - 1):
        for u in range(PATCH):
            total = filled(0)
            for t in range(PATCH):
                total = multiply_add(filled(_COSINES[u, t]), load(image, y, t), total)
            store(total, across, y * PATCH + u, 0)
    lengths = np.empty((SIDE, LANES), np.float32)
    for y in range(SIDE):
        squares = filled(0)
        for axis in range(AXES):
            (v, u), total = divmod(axis + 1, PATCH), filled(0)
            for t in range(PATCH):
                weight = filled(_COSINES[v, t] * _GAINS[v, u])
                total = multiply_add(weight, load(across, (y + t) * PATCH + u, 0), total)
            store(total, patches, y * AXES + axis, 0)
            squares = multiply_add(total, total, squares)
        store(squares, lengths, y, 0)
    lengths = np.sqrt(lengths)
    least = np.float32(floor * lengths[:, :HALF].mean() + 1e-9)
    gains = np.float32(1) / (lengths + least)
    for row in range(SIDE * AXES):
        scaled = multiply_add(load(patches, row, 0), load(gains, row // AXES, 0), filled(0))
        store(scaled, patches, row, 0)


@ordered_kernel
def _square_sums(
    images: np.ndarray, filters: np.ndarray, unsigned: int, floor: float
) -> np.ndarray:
    """(images, squares, filters): the codes of the left half's patches, summed in each square.

    The first `unsigned` filters ignore the sign of their response.
    """
    columns, count = HALF // SQUARE, filters.shape[1]
    sums = np.empty((len(images), SIDE // SQUARE * columns, count), np.float32)
    across = padded_zeros((SIDE + PATCH - 1) * PATCH, LANES)
    patches = padded_zeros(SIDE * AXES, LANES)
    for i in range(len(images)):
        _whiten(images[i], floor, across, patches)
        own = sums[i]
        for square in range(len(own)):
            top, left = square // columns * SQUARE, square % columns * SQUARE
            for first in range(0, count, LANES):
                total = filled(0)
                for pair in range(
                    SQUARE * SQUARE // 2
                ):  # more at once would not fit AVX2's registers
                    row, x = (top + pair // 2) * AXES, left + pair % 2 * 2
                    one = other = filled(-1)
                    for axis in range(AXES):
                        weights, two = load(filters, axis, first), patches[row + axis, x:]
                        one = multiply_add(filled(two[0]), weights, one)
                        other = multiply_add(filled(two[1]), weights, other)
                    for excess in (one, other):
                        total = add_positive(total, excess)
                        if first < unsigned:  # −r − 1, from r − 1
                            total = add_positive(
                                total, multiply_add(filled(-1), excess, filled(-2))
                            )
                store(total, own, square, first)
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


def _prepared(frames: np.ndarray) -> np.ndarray:
    """48×48 frames with their tones evened out, and a border for the patches."""
    toned = _half_equalized(frames.astype(np.float64, order="C").reshape(len(frames), -1))
    border = (PATCH // 2, PATCH // 2)
    return np.pad(
        resize(toned.reshape(frames.shape), (SIDE, SIDE)), ((0, 0), border, border), "edge"
    )


def _described(frames: np.ndarray, filters: np.ndarray, unsigned: int, floor: float) -> np.ndarray:
    """The square roots of the left half's pooled codes, plus those of the mirrored right half."""
    rows = np.zeros((len(frames), len(windows()), filters.shape[1]), np.float32)
    for first in range(0, len(frames), _BATCH):
        images = _prepared(frames[first : first + _BATCH])
        for view in (images, images[:, :, ::-1].copy()):
            pooled = windows() @ _square_sums(view, filters, unsigned, floor)
            rows[first : first + _BATCH] += np.sqrt(pooled)
    return rows.reshape(len(frames), -1)


def texture(frames: np.ndarray) -> np.ndarray:
    """(frames, 2304)"""
    return _described(frames, random_filters(), unsigned=64, floor=0.3)


def rich_texture(frames: np.ndarray) -> np.ndarray:
    """(frames, 4608)"""
    return _described(frames, spread_filters(), unsigned=0, floor=0.2)
