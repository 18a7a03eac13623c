"""From frames to rows of features: the first stage of every method."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from sfdl_dask.data.sets import Sets
from sfdl_dask.errors import InputError, unknown
from sfdl_dask.kernels.images import equalize, resize, unit_rows


def _pixels(frames: np.ndarray) -> np.ndarray:
    return equalize(frames).reshape(len(frames), -1)


DESCRIPTORS = {"pixels": _pixels}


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
