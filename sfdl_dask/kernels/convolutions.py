"""The layers of a MobileNet whose weights are 8-bit integers with a scale for each block of 64.

Images are float32 rows of channels, one for each pixel of a square. Products with the weights are
exact, but their inputs are rounded to 16 bits a block. Channels come in multiples of 32. A layer
writes into `room`, a flat array that must hold its pixels rounded up to whole tiles.
"""

from typing import NamedTuple

import numpy as np

from sfdl_dask.kernels.jit import ordered_kernel
from sfdl_dask.kernels.simd.dot import padded_zeros
from sfdl_dask.kernels.simd.integers import BLOCK, COLUMNS, ROWS, add_tile, store_rounded
from sfdl_dask.kernels.simd.vectors import LANES, add_positive, filled, load, multiply_add, store

_PIXELS = 33 * ROWS  # whose codes stay in the cache while the weights pass


class Filters(NamedTuple):
    """3×3 filters with a border of zeros, followed by PRelu."""

    taps: np.ndarray  # (9, channel), or (9 × input channel, channel) for the first layer
    ends: np.ndarray  # (3, channel): the bias, the slope below zero, and one minus that
    stride: int


class Product(NamedTuple):
    """A 1×1 convolution followed by PRelu, laid out for `add_tile`."""

    weights: np.ndarray
    scales: np.ndarray
    ends: np.ndarray

    @classmethod
    def of(cls, weights: np.ndarray, scales: np.ndarray, ends: np.ndarray) -> "Product":
        """From integer weights (output, block, input) and their scales (output, block)."""
        panels, blocks = len(scales) // COLUMNS, scales.shape[1]
        pairs = np.ascontiguousarray(weights, np.int16).view(np.int32)
        pairs = pairs.reshape(panels, COLUMNS, blocks, -1).transpose(0, 2, 3, 1)
        laid = padded_zeros(1, pairs.size).view(np.int32).reshape(pairs.shape)  # on cache lines
        laid[:] = pairs
        scales = scales.reshape(panels, COLUMNS, blocks).transpose(0, 2, 1).copy()
        return cls(laid[..., None].view(np.int16), scales, ends)


@ordered_kernel
def _bend(rows: np.ndarray, row: int, column: int, found: object, ends: np.ndarray) -> None:
    linear = multiply_add(load(ends, 1, column), found, filled(np.float32(0)))
    positive = add_positive(filled(np.float32(0)), found)
    store(multiply_add(load(ends, 2, column), positive, linear), rows, row, column)


@ordered_kernel
def convolve(padded: np.ndarray, filters: Filters, room: np.ndarray) -> np.ndarray:
    """The first layer, of 32 filters, on an image (y, x, channel) that has its border."""
    side, channels = len(padded) - 2, padded.shape[2]
    lines, taps = padded.reshape(side + 2, -1), filters.taps
    out = room[: side * side * LANES].reshape(-1, LANES)
    for y in range(side):
        for x in range(side):
            total = load(filters.ends, 0, 0)
            for i in range(3):
                for j in range(3 * channels):
                    value = filled(lines[y + i, np.uint64(x * channels + j)])
                    total = multiply_add(value, load(taps, 3 * channels * i + j, 0), total)
            _bend(out, y * side + x, 0, total, filters.ends)
    return out


@ordered_kernel
def _multiply(out: np.ndarray, codes: np.ndarray, steps: np.ndarray, product: Product) -> None:
    weights, scales, ends = product
    for row in range(len(out)):
        for column in range(0, out.shape[1], LANES):
            store(load(ends, 0, column), out, row, column)
    for panel in range(len(weights)):
        for row in range(0, len(out), ROWS):
            for block in range(len(codes)):
                add_tile(out, codes, steps, weights, scales, (row, panel, block))
    for row in range(len(out)):
        for column in range(0, out.shape[1], LANES):
            _bend(out, row, column, load(out, row, column), ends)


@ordered_kernel
def separable(
    image: np.ndarray, filters: Filters, product: Product, room: np.ndarray
) -> np.ndarray:
    """A filter for each channel, and then a product over the channels."""
    (taps, ends, stride), channels = filters, image.shape[1]
    before = round(len(image) ** 0.5)
    side, blocks = before // stride, product.scales.shape[1]
    width = product.ends.shape[1]
    out = room[: -(-side * side // ROWS) * ROWS * width].reshape(-1, width)
    codes = np.zeros((blocks, _PIXELS, BLOCK), np.int16)
    steps = np.zeros((blocks, _PIXELS), np.float32)
    pixel = np.zeros((1, blocks * BLOCK), np.float32)
    for first in range(0, side * side, _PIXELS):
        for row in range(min(_PIXELS, side * side - first)):
            y, x = divmod(first + row, side)
            top, left = y * stride - 1, x * stride - 1
            for column in range(0, channels, LANES):
                total = load(ends, 0, column)
                for i in range(3):
                    for j in range(3):
                        if 0 <= top + i < before and 0 <= left + j < before:
                            value = load(image, (top + i) * before + left + j, column)
                            total = multiply_add(value, load(taps, 3 * i + j, column), total)
                _bend(pixel, 0, column, total, ends)
            for block in range(blocks):
                steps[block, row] = store_rounded(codes, block, row, pixel, block * BLOCK)
        _multiply(out[first : first + _PIXELS], codes, steps, product)
    return out[: side * side]


@ordered_kernel
def connect(rows: np.ndarray, product: Product) -> np.ndarray:
    """The product of at most `ROWS` rows."""
    blocks = product.scales.shape[1]
    out = np.empty((ROWS, product.ends.shape[1]), np.float32)
    codes, steps = np.zeros((blocks, ROWS, BLOCK), np.int16), np.zeros((blocks, ROWS), np.float32)
    for row in range(len(rows)):
        for block in range(blocks):
            steps[block, row] = store_rounded(codes, block, row, rows[row:], block * BLOCK)
    _multiply(out, codes, steps, product)
    return out[: len(rows)]
