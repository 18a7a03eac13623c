"""Sets that arrive as numbers: images, or features from any model."""

from dataclasses import dataclass

import numpy as np

from sfdl_dask.data.clips import Prepared
from sfdl_dask.data.recipe import Recipe, check_set_size
from sfdl_dask.data.sets import checked_frames
from sfdl_dask.errors import InputError
from sfdl_dask.runtime.storage import array_digest

_LUMA = np.array([0.299, 0.587, 0.114])
_WHITES = (1, 255, 1023, 4095, 65535)


def evenly(total: int, most: int | None) -> np.ndarray:
    """The positions of at most `most` of `total` frames, spread over all of them."""
    return np.arange(min(total, most or total)) * total // max(min(total, most or total), 1)


def as_bytes(images: np.ndarray) -> np.ndarray:
    """Grey levels as uint8: 0 to 1 and up to 16 bits are scaled, and other ranges stretched."""
    if images.dtype == np.uint8:
        return images
    low, high = float(images.min()), float(images.max())
    if low >= 0 and high <= _WHITES[-1]:
        low, high = 0, next(white for white in _WHITES if high <= white)
    return np.rint((images.astype(float) - low) * (255 / (high - low or 1))).astype(np.uint8)


@dataclass(frozen=True)
class Array:
    """Frames that are already in memory, as uint8 images or float32 features."""

    frames: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, source: str) -> "Array":
        if getattr(values, "ndim", 0) == 4 and values.shape[-1] in (1, 3, 4):
            grey = values[..., 0] if values.shape[-1] == 1 else values[..., :3] @ _LUMA
            values = np.rint(grey).astype(np.uint8) if values.dtype == np.uint8 else grey
        frames = checked_frames(values, source)
        check_set_size(len(frames), source)
        if frames.ndim == 3:
            return cls(np.ascontiguousarray(as_bytes(frames)))
        if np.abs(frames).max() > np.finfo(np.float32).max:
            raise InputError(f"Set {source} holds features too large for float32.")
        return cls(np.ascontiguousarray(frames, "<f4"))

    @property
    def length(self) -> int:
        return len(self.frames)

    @property
    def held_bytes(self) -> int:
        return self.frames.nbytes

    def fingerprint(self) -> str:
        return array_digest(self.frames)

    def frame_size(self) -> None:
        return None

    def prepare(self, recipe: Recipe, skip_bad: bool) -> Prepared:
        numbers = evenly(len(self.frames), recipe.max_frames)
        frames = self.frames[numbers] if len(numbers) < len(self.frames) else self.frames
        if recipe.size and frames.ndim == 3 and frames.shape[1:] != recipe.size:
            from sfdl_dask.kernels.images import resize

            frames = resize(frames, recipe.size)
        return Prepared(frames, numbers.tolist())
