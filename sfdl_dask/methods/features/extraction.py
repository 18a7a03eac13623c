"""From frames to rows of features: the first stage of every method."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from sfdl_dask.data.sets import Sets, kind_of
from sfdl_dask.errors import InputError, unknown
from sfdl_dask.kernels.images import resize, unit_rows
from sfdl_dask.methods import parameters as check
from sfdl_dask.methods.features.descriptors import CELL_WIDTHS, DESCRIPTORS
from sfdl_dask.methods.features.memo import rows_of
from sfdl_dask.runtime.threads import one_blas_thread

LONGEST_SIDE = 1024


@dataclass(frozen=True)
class Features:
    """A descriptor of images resampled to `shape`, or precomputed features if `shape` is (n,).

    The rows of "lpq+gabor" are both descriptors side by side, so their cosines are averaged.
    """

    descriptor: str
    shape: tuple[int, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(self.shape))  # JSON gives lists

    @classmethod
    def of(cls, sets: Sets, descriptor: str, frame_size: tuple[int, int] | None) -> "Features":
        """Features for these sets; without `frame_size`, at the size that most frames have."""
        descriptor = "+".join(_names(descriptor))
        usual = sets.frame_shapes.most_common(1)[0][0]
        features = cls(descriptor, frame_size if frame_size and len(usual) == 2 else usual)
        if features.costly and max(features.shape) > LONGEST_SIDE:
            raise InputError(
                f"The descriptor {descriptor!r} takes at most {LONGEST_SIDE} pixels a side; "
                f"got {features.shape}. Set a smaller frame_size."
            )
        features.check(sets)
        return features

    def saved(self) -> dict[str, Any]:
        """The JSON values that a model holds, and `Features(**saved)` takes."""
        return {"descriptor": self.descriptor, "shape": list(self.shape)}

    @property
    def width(self) -> int:
        """The length of a row."""
        return len(sample_row(self)) if self.costly else math.prod(self.shape)

    @property
    def cell_width(self) -> int | None:
        """The values in a cell, for a descriptor whose cells are whitened one by one."""
        return CELL_WIDTHS.get(self.descriptor) if self.costly else None

    @property
    def costly(self) -> bool:
        """Whether describing a frame takes longer than reading its row from a cache."""
        return len(self.shape) == 2 and self.descriptor != "pixels"

    def check(self, sets: Sets) -> None:
        """Refuse sets that cannot be described in this way, without reading them."""
        for shape in sets.frame_shapes:
            if shape != self.shape and not len(shape) == len(self.shape) == 2:
                name = sets.names[[source.shape[1:] for source in sets.sources].index(shape)]
                raise InputError(
                    f"Set {name} holds {kind_of(shape)}; expected {kind_of(self.shape)}."
                )

    def describe(self, frames: np.ndarray) -> np.ndarray:
        """One float32 row of unit length for each frame."""
        if frames.ndim == 2:
            return unit_rows(frames.astype(np.float64))
        height, width = self.shape
        resized = resize(frames, (height, width))
        rows = [unit_rows(DESCRIPTORS[name](resized)) for name in self.descriptor.split("+")]
        return rows[0] if len(rows) == 1 else unit_rows(np.hstack(rows))

    def read(self, sets: Sets) -> np.ndarray:
        """The rows of all the sets' frames, stacked in order. Call it inside a task."""
        return np.concatenate(rows_of(sets, self, self.describe))


def features_of(method: Any, sets: Sets) -> Features:
    """By the method's `descriptor` and `frame_size`."""
    return Features.of(sets, method.descriptor, check.size("frame_size", method.frame_size))


def fused_features(sets: Sets, names: str, frame_size: tuple[int, int] | None) -> list[Features]:
    """The features of each name in "lpq+gabor". Precomputed features are used once, as they are."""
    features = [Features.of(sets, name, frame_size) for name in _names(names)]
    return features if len(features[0].shape) == 2 else features[:1]


def _names(descriptor: str) -> list[str]:
    names = dict.fromkeys(name.strip() for name in str(descriptor).split("+"))
    for name in names:
        if name not in DESCRIPTORS:
            raise unknown("descriptor", name, DESCRIPTORS)
    return list(names)


@cache
def sample_row(features: Features) -> np.ndarray:
    """The row of one fixed image. It changes if the descriptor's arithmetic does."""
    image = np.random.default_rng(0).integers(0, 256, (1, *features.shape), np.uint8)
    with one_blas_thread():
        return features.describe(image)[0]
