"""Resampling and normalising stacks of grey frames, shaped (frames, height, width)."""

from functools import lru_cache

import numpy as np

from sfdl_dask.kernels.jit import ordered_kernel


@lru_cache(1024)
def resampling_weights(source: int, target: int) -> np.ndarray:
    """Linear interpolation, widened when shrinking so that it does not alias."""
    scale = source / target
    centres = (np.arange(target) + 0.5) * scale
    distance = np.abs(np.arange(source) + 0.5 - centres[:, None]) / max(scale, 1)
    weights = np.maximum(1 - distance, 0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def resize(frames: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Frames of `size` (height, width). uint8 stays uint8; anything else becomes float32."""
    if frames.shape[1:] == tuple(size):
        return frames
    rows, columns = map(resampling_weights, frames.shape[1:], size)
    resized = rows @ frames.astype(np.float32) @ columns.T
    return np.rint(resized).astype(np.uint8) if frames.dtype == np.uint8 else resized


@ordered_kernel
def _equalize_bytes(pixels: np.ndarray) -> np.ndarray:
    equalized = np.empty(pixels.shape, np.float32)
    share = np.empty(256, np.float32)
    for i in range(len(pixels)):
        share[:] = 0
        for value in pixels[i]:
            share[value] += 1
        below = np.float32(0)
        for level in range(256):
            below += share[level]
            share[level] = below / pixels.shape[1]
        for j in range(pixels.shape[1]):
            equalized[i, j] = share[pixels[i, j]]
    return equalized


def equalize(frames: np.ndarray) -> np.ndarray:
    """Replace each pixel by the share of its frame's pixels that are no brighter (float32)."""
    pixels = frames.reshape(len(frames), -1)
    if pixels.dtype == np.uint8:
        return _equalize_bytes(np.ascontiguousarray(pixels)).reshape(frames.shape)
    ranks = [np.searchsorted(np.sort(row), row, side="right") for row in pixels]
    return (np.array(ranks, np.float32) / pixels.shape[1]).reshape(frames.shape)


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Each row at unit length, as float32. A row of zeros stays zero."""
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    return (rows / np.where(lengths > 0, lengths, 1)).astype(np.float32, copy=False)
