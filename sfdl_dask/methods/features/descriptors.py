"""The descriptors by name: images (frame, y, x) in, one row a frame out.

Saved models and caches know a descriptor by its name alone, so a changed recipe needs a new name.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from sfdl_dask.kernels.descriptors.gabor import (
    FILTERS,
    ORIENTATIONS,
    SCALES,
    gabor_chunks,
    gabor_magnitudes,
    pooled,
)
from sfdl_dask.kernels.descriptors.lpq import lpq_histograms, weighted_lpq_histograms
from sfdl_dask.kernels.descriptors.texture import RICH_FILTERS, rich_texture, texture
from sfdl_dask.kernels.images import equalize, unit_rows

_MIRRORED_SIDE = 64  # the mirrored descriptors' lengths are in pixels of a frame this wide


def pixels(frames: np.ndarray) -> np.ndarray:
    return equalize(frames).reshape(len(frames), -1)


def lpq(frames: np.ndarray) -> np.ndarray:
    """Square roots of the histograms of 5×4 blocks, which are 24×24 at the paper's size."""
    return np.sqrt(lpq_histograms(frames, _regions(frames, 5, 4))).reshape(len(frames), -1)


def gabor(frames: np.ndarray) -> np.ndarray:
    """The paper's wavelets, averaged over 10×8 regions; roots, each filter at unit length."""
    stride = max(1, min(frames.shape[1:]) // 24)
    means = gabor_magnitudes(equalize(frames), stride=stride, grid=_regions(frames, 10, 8))
    return unit_rows(np.sqrt(means).reshape(len(frames) * FILTERS, -1)).reshape(len(frames), -1)


def mirrored_lpq(frames: np.ndarray) -> np.ndarray:
    """LPQ of the smoothed frame in 6×6 overlapping blocks, plus that of its mirror image.

    The sum is symmetric, so only the left three columns of blocks are kept.
    """
    count, height, width = frames.shape
    spread = 1.2 * width / _MIRRORED_SIDE
    smooth = _blur(height, spread) @ frames.astype(np.float32) @ _blur(width, spread).T
    rows, columns = _overlapping(6, height), _overlapping(6, width)[:3]
    views = (weighted_lpq_histograms(view, rows, columns) for view in (smooth, smooth[:, :, ::-1]))
    return np.add(*map(np.sqrt, views)).reshape(count, -1)


def mirrored_gabor(frames: np.ndarray) -> np.ndarray:
    """Each wavelet's share of the local energy in 11×10 overlapping regions, plus its mirror image.

    The sum is symmetric, so only the left five columns of regions are kept.
    """
    count, _, width = frames.shape
    light = frames.astype(np.float32)
    light -= np.minimum(light.min(axis=(1, 2), keepdims=True), 0)
    light = np.sqrt(light + light.max(axis=(1, 2), keepdims=True) / 255)
    scale = width / _MIRRORED_SIDE
    stride = max(1, round(3 * scale))
    # A flat frame has only rounding noise, which must not be scaled up.
    noise = 1e-4 * light.max(axis=(1, 2)) + np.finfo(np.float32).tiny
    shares = np.empty((count, FILTERS, 11, 10), np.float32)
    for chunk, found in gabor_chunks(light, stride, 1.1 / max(scale, 0.4), np.pi):
        energy = found.mean(axis=0)
        found /= energy + 0.3 * energy.mean(axis=(0, 1)) + noise[chunk]
        rows, columns = _overlapping(11, found.shape[2]), _overlapping(10, found.shape[1])
        shares[chunk] = pooled(found, rows, columns).transpose(3, 0, 2, 1)
    regions = np.sqrt(shares).reshape(count, SCALES, ORIENTATIONS, 11, 10)
    return (regions[..., :5] + regions[:, :, -np.arange(ORIENTATIONS), :, :4:-1]).reshape(count, -1)


DESCRIPTORS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "pixels": pixels,
    "lpq": lpq,
    "gabor": gabor,
    "texture": texture,
    "rich-texture": rich_texture,
    "mirrored-lpq": mirrored_lpq,
    "mirrored-gabor": mirrored_gabor,
}
# Descriptors whose regions SFDL whitens one by one, and the values in a region.
REGION_WIDTHS = {"rich-texture": RICH_FILTERS}


def _regions(frames: np.ndarray, rows: int, columns: int) -> tuple[int, int]:
    """The grid, with no region narrower than two pixels."""
    height, width = frames.shape[1:]
    return min(rows, max(1, height // 2)), min(columns, max(1, width // 2))


@cache
def _overlapping(regions: int, samples: int) -> np.ndarray:
    """(regions, samples): averages that share each sample between the two nearest regions."""
    distance = np.abs(
        (np.arange(samples) + 0.5) / samples - (np.arange(regions)[:, None] + 0.5) / regions
    )
    weights = np.maximum(1 - distance * min(regions, samples), 0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


@cache
def _blur(samples: int, spread: float) -> np.ndarray:
    distance = np.abs(np.arange(samples) - np.arange(samples)[:, None]) / spread
    weights = np.exp(-0.5 * distance**2) * (distance <= 4)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
