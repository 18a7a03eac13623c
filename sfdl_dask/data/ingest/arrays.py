"""Sets that arrive as numbers: images, or features from any model."""

from dataclasses import dataclass

import numpy as np

from sfdl_dask.data.ingest.clips import Content, Prepared
from sfdl_dask.data.recipe import Recipe, check_set_size
from sfdl_dask.data.sets import checked_frames, is_colour_photo
from sfdl_dask.data.views import evenly
from sfdl_dask.errors import InputError
from sfdl_dask.runtime.storage import array_digest

_LUMA = np.array([0.299, 0.587, 0.114])
_WHITES = (1, 255, 1023, 4095, 65535)


def _grey_range(images: np.ndarray) -> tuple[float, float]:
    """Black and white: those of 0 to 1, or of 8 to 16 bits, or else the images' own extremes."""
    low, high = float(images.min()), float(images.max())
    whole = images.dtype.kind != "f" or not (images % 1).any()
    for white in _WHITES:
        slack = 0 if whole else white / 10  # resampling and noise overshoot a little
        if -slack <= low and high <= white + slack and (whole or high >= white / 16):
            return 0, white
    return low, high


def as_bytes(images: np.ndarray) -> np.ndarray:
    if images.dtype == np.uint8:
        return images
    black, white = _grey_range(images)
    levels = (images.astype(float) - black) * (255 / (white - black or 1))
    return np.rint(levels.clip(0, 255)).astype(np.uint8)


@dataclass(frozen=True)
class Array(Content):
    """Frames that are already in memory, as uint8 images or float32 features."""

    frames: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, source: str) -> "Array":
        if isinstance(values, np.ndarray) and is_colour_photo(values):
            values = values[None]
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

    def prepare(self, recipe: Recipe, skip_bad: bool) -> Prepared:
        numbers = evenly(len(self.frames), recipe.max_frames, centred=False)
        frames = self.frames[numbers] if len(numbers) < len(self.frames) else self.frames
        if recipe.size and frames.ndim == 3 and frames.shape[1:] != recipe.size:
            from sfdl_dask.kernels.images import resize

            frames = resize(frames, recipe.size)
        return Prepared(frames, numbers.tolist())
