"""From numbers of any type and range to a set's 8-bit images or float32 features."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sfdl_dask.data.ingest.arrays.limits import check_frames
from sfdl_dask.data.ingest.clips import Clip, Content, Prepared, Ready, Unreadable
from sfdl_dask.data.recipe import Recipe
from sfdl_dask.data.sets import checked_frames, grey
from sfdl_dask.data.views import evenly
from sfdl_dask.errors import InputError
from sfdl_dask.runtime.storage import array_digest

_RANGES = ((0, 1), (-1, 1), (0, 255), (0, 1023), (0, 4095), (0, 16383), (0, 65535))


class Levels(NamedTuple):
    """The values that are stored as black and as white."""

    black: float = 0
    white: float = 255

    @classmethod
    def of(cls, images: Iterable[np.ndarray]) -> "Levels":
        """One range for all the images: a usual one that fits them, or else their own extremes."""
        low, high, whole, in_bytes = np.inf, -np.inf, True, True
        for one in images:
            one = one[..., :3] if one.ndim == 4 else one  # opacity has a range of its own
            if one.size and one.dtype.kind in "biuf":
                low, high = np.fmin(low, float(one.min())), np.fmax(high, float(one.max()))
                whole = whole and (one.dtype.kind != "f" or bool((np.rint(one) == one).all()))
                in_bytes = in_bytes and one.dtype == np.uint8
        if in_bytes:
            return cls()
        for black, white in _RANGES:
            slack = 0 if whole else white / 10  # resampling and noise overshoot a little
            if black - slack <= low and high <= white + slack and (whole or high >= white / 16):
                return cls(black, white)
        return cls(low, high)

    def as_bytes(self, images: np.ndarray) -> np.ndarray:
        if images.dtype == np.uint8 and self == Levels():
            return images
        scale = 255 / (self.white - self.black or 1)
        stored = np.empty(images.shape, np.uint8)
        for part in np.array_split(np.arange(len(images)), (images.size >> 22) + 1):
            stored[part] = np.rint(((images[part].astype(float) - self.black) * scale).clip(0, 255))
        return stored


@dataclass(frozen=True)
class Array(Content):
    """Frames that are already in memory, as uint8 images or float32 features."""

    frames: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, source: str, levels: Levels | None = None) -> "Array":
        """`values` are frames first and any colours last. `levels` are their whole source's."""
        check_frames(values.shape, source)
        if values.ndim == 4 and values.dtype.kind in "biuf":
            values = values[..., 0] if values.shape[-1] < 3 else grey(values[..., :3])
        frames = checked_frames(values, source)
        if frames.ndim == 3:
            return cls(np.ascontiguousarray((levels or Levels.of([frames])).as_bytes(frames)))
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


def array_clip(
    values: np.ndarray, subject: str, source: str, levels: Levels | None, skip_bad: bool
) -> Clip:
    """A nameless set, or with `skip_bad`, a note in the place of one that cannot be stored."""
    try:
        return Clip("", subject, source, Array.of(values, source, levels))
    except InputError as error:
        if not skip_bad:
            raise
        return Clip(
            "", subject, source, Ready(Prepared(skipped=[Unreadable(source, error).entry()]))
        )
