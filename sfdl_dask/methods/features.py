"""From frames to rows of features: the first stage of every method."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sfdl_dask.data.sets import Sets
from sfdl_dask.errors import InputError, unknown
from sfdl_dask.kernels.gabor import FILTERS, gabor_magnitudes
from sfdl_dask.kernels.images import equalize, resize, unit_rows
from sfdl_dask.kernels.lpq import lpq_histograms


def _pixels(frames: np.ndarray) -> np.ndarray:
    return equalize(frames).reshape(len(frames), -1)


def _cells(frames: np.ndarray, rows: int, columns: int) -> tuple[int, int]:
    """The grid, with no cell narrower than two pixels."""
    height, width = frames.shape[1:]
    return min(rows, max(1, height // 2)), min(columns, max(1, width // 2))


def _lpq(frames: np.ndarray) -> np.ndarray:
    """Square roots of the histograms of 5×4 blocks, which are 24×24 at the paper's size."""
    return np.sqrt(lpq_histograms(frames, _cells(frames, 5, 4))).reshape(len(frames), -1)


def _gabor(frames: np.ndarray) -> np.ndarray:
    """The paper's wavelets, averaged over 10×8 cells; square roots, each filter at unit length."""
    stride = max(1, min(frames.shape[1:]) // 24)
    pooled = gabor_magnitudes(equalize(frames), stride=stride, grid=_cells(frames, 10, 8))
    return unit_rows(np.sqrt(pooled).reshape(len(frames) * FILTERS, -1)).reshape(len(frames), -1)


DESCRIPTORS = {"pixels": _pixels, "lpq": _lpq, "gabor": _gabor}


@dataclass(frozen=True)
class Features:
    """A descriptor of images resampled to `shape`, or precomputed features if `shape` is (n,)."""

    descriptor: str
    shape: tuple[int, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(self.shape))  # JSON gives lists

    @classmethod
    def of(cls, sets: Sets, descriptor: str, frame_size: tuple[int, int] | None) -> "Features":
        """Features for these sets; without `frame_size`, at the size that most frames have."""
        if descriptor not in DESCRIPTORS:
            raise unknown("descriptor", descriptor, DESCRIPTORS)
        frames: Counter[tuple[int, ...]] = Counter()
        for source in sets.sources:
            frames[source.shape[1:]] += source.shape[0]
        usual = frames.most_common(1)[0][0]
        features = cls(descriptor, frame_size if frame_size and len(usual) == 2 else usual)
        features.check(sets)
        return features

    @cached_property
    def width(self) -> int:
        """The length of a row."""
        if not self.costly:
            return math.prod(self.shape)
        return self.describe(np.zeros((1, *self.shape), np.uint8)).shape[1]

    @property
    def costly(self) -> bool:
        """Whether describing a frame takes longer than reading its row from a cache."""
        return len(self.shape) == 2 and self.descriptor != "pixels"

    def check(self, sets: Sets) -> None:
        """Refuse sets that cannot be described in this way, without reading them."""
        for name, source in zip(sets.names, sets.sources, strict=True):
            shape = source.shape[1:]
            if shape != self.shape and not len(shape) == len(self.shape) == 2:
                raise InputError(f"Set {name} holds {_kind(shape)}; expected {_kind(self.shape)}.")

    def describe(self, frames: np.ndarray) -> np.ndarray:
        """One float32 row of unit length for each frame."""
        if frames.ndim == 2:
            return unit_rows(frames.astype(np.float64))
        height, width = self.shape
        return unit_rows(DESCRIPTORS[self.descriptor](resize(frames, (height, width))))

    def read(self, sets: Sets) -> np.ndarray:
        """The rows of all the sets' frames, stacked in order. Call it inside a task."""
        return np.concatenate([self.describe(frames) for frames in sets.read()])


def _kind(shape: tuple[int, ...]) -> str:
    return "images" if len(shape) == 2 else f"{shape[0]} features a frame"
