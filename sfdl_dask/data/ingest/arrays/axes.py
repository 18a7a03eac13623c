"""Telling what an array's axes mean. Where two readings are plausible, the user chooses.

Axes are spelt with a letter each: `n` counts the things that have a label, `t` a set's frames, `h`
and `w` a picture's rows and columns, `c` its colours, and `d` features.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sfdl_dask.data.ingest.arrays.limits import check_frames
from sfdl_dask.errors import InputError

_ORDER = "thwcd"
_CHANNELS = (1, 3, 4)
_SMALLEST_SIDE, _MOST_OBLONG = 8, 3  # of what may be taken for a picture
_SAMPLE = 16
_TELLING_NAME = re.compile(r":(?:(img|image|face|picture|photo)|\w*(?:feature|embedding))s?$", re.I)


def check_axes(axes: str) -> None:
    letters = sorted(str(axes).replace("n", "", 1).replace("t", "", 1))
    if "".join(letters) not in ("d", "hw", "chw"):
        raise InputError(
            "--axes takes a letter for each axis, such as nhw, nchw or ntd: n for what is "
            f"labelled, t for frames, then h, w and perhaps c, or d for features; got {axes!r}."
        )


def is_smooth(pictures: np.ndarray) -> bool:
    """Whether neighbours along both of the last two axes are alike, as a picture's pixels are."""
    spread = pictures.var(axis=(-2, -1)).mean()
    return all(np.diff(pictures, axis=axis).var() < spread for axis in (-2, -1))


def _is_colour(planes: np.ndarray) -> bool:
    """Colours show the same edges at other levels. Frames of a clip keep their level, and move."""
    first, last = planes[0].astype(float), planes[2].astype(float)
    edges = [np.diff(plane).ravel() for plane in (first, last)]
    alike = edges[0] @ edges[1] > 0.8 * np.linalg.norm(edges[0]) * np.linalg.norm(edges[1])
    return bool(alike and abs(first.mean() - last.mean()) > 0.1 * first.std())


@dataclass(frozen=True)
class Arrangement:
    """How to read arrays that each have a label, or that each are in a file of their own.

    `axes` is the user's choice. `stacked` is the axis along which the arrays were one, if they
    were. MATLAB keeps frames on the last axis, and NumPy on the first.
    """

    source: str
    axes: str | None = None
    stacked: int | None = None
    matlab: bool = False

    def _readings(self, array: np.ndarray) -> tuple[str, ...]:
        """The ways in which an array of this shape can be read, with the usual one first."""
        shape = array.shape
        if self.axes:
            axes = self.axes.replace("n", "")
            if len(axes) - self.matlab <= array.ndim <= len(axes):  # MATLAB drops a last axis of 1
                return (axes,)
            raise InputError(f"--axes {self.axes} does not fit {self.source}: a set is {shape}.")
        if array.ndim < 2:
            return ("d",)
        if array.ndim == 2:
            return self._of_matrix(array)
        if array.ndim == 3:
            if self.matlab:
                return ("hwt", "hwc") if shape[2] == 3 else ("hwt",)
            if shape[2] in _CHANNELS and min(shape[:2]) >= 2 * _SMALLEST_SIDE:
                return ("hwc",)
            return (
                ("thw", "chw")
                if shape[0] in (3, 4) and min(shape[1:]) >= _SMALLEST_SIDE
                else ("thw",)
            )
        if array.ndim == 4:
            for axes in ("hwct",) * self.matlab + ("thwc", "tchw"):
                if shape[axes.index("c")] in _CHANNELS:
                    return (axes,)
        raise InputError(
            f"{self.source} has a set shaped {shape}, which is neither pictures nor features."
        )

    def _of_matrix(self, matrix: np.ndarray) -> tuple[str, ...]:
        features, (short, long) = "dt" if self.matlab else "td", sorted(matrix.shape)
        shaped = long <= _MOST_OBLONG * short
        if self.stacked is not None and short > 1:
            if matrix.dtype.kind != "f" and (shaped or not self.matlab):
                return ("hw",)
            if shaped and (self.matlab or short >= _SMALLEST_SIDE):
                return ("hw", features)
        return (features, "hw") if shaped and short >= _SMALLEST_SIDE else (features,)

    def _is_picture(self, matrices: Sequence[np.ndarray]) -> bool | None:
        """Whether these are pictures and not sets of features, or None if that cannot be told."""
        if len({matrix.shape for matrix in matrices}) > 1:
            return False
        sample, stacked = np.array(matrices[:_SAMPLE], float), self.stacked is not None
        if stacked and (named := _TELLING_NAME.search(self.source)):
            return bool(named[1])
        height, width = sample.shape[1:]
        unsigned = sample.min() >= 0
        levels = unsigned and not (sample % 1).any()
        if not is_smooth(sample):  # features, unless they could be pictures of noise
            dim = unsigned and sample.mean() < (1 if sample.max() <= 1 else 255) / 4
            if dim or not stacked:
                return False
            if levels or (unsigned and self.matlab):
                return True
            return None if unsigned or height == width else False
        rows = sample.mT if self.matlab else sample
        side = math.isqrt(length := rows.shape[-1])
        if height != width and length > 100 and side**2 == length:  # perhaps square frames' pixels
            below, along = (np.var(rows[..., n:] - rows[..., :-n]) for n in (side, side // 2))
            return None if stacked and below > along else False
        return True if stacked or (levels and max(height, width) <= 256) else None

    def _chosen(self, arrays: Sequence[np.ndarray], readings: tuple[str, ...]) -> str:
        if "hw" in readings:
            if (picture := self._is_picture(arrays)) is not None:
                return next(axes for axes in readings if (axes == "hw") == picture)
        else:
            planes = [np.moveaxis(a, readings[1].index("c"), 0) for a in arrays[:_SAMPLE]]
            colour = 2 * sum(map(_is_colour, planes)) > len(planes)
            if self.stacked is None or len(planes[0]) == 4:
                if not colour:
                    return readings[0]
            elif self.matlab:  # its pictures are height x width x 3 x number
                return readings[1]
        either, other = (self._described(axes, arrays) for axes in readings)
        raise InputError(f"{self.source} can be read in two ways: as {either}, or as {other}.")

    def _described(self, axes: str, arrays: Sequence[np.ndarray]) -> str:
        size = dict(zip(axes, arrays[0].shape, strict=True))
        what = f"{size['d']} features" if "d" in size else f"{size['h']}x{size['w']} pixels"
        if "t" in size:
            what = f"set(s) of {size['t']} frames of {what}"
        else:
            what = f"{'colour ' * ('c' in size)}picture(s) of {what}"
        if self.stacked is not None:
            axes = f"{axes[: self.stacked]}n{axes[self.stacked :]}"
        return f"{len(arrays)} {what} (give --axes {axes})"

    def check(self, declared: np.ndarray) -> None:
        """Refuse an array that is past the limits in its usual reading, by its shape alone."""
        check_frames(_arranged(declared, self._readings(declared)[0]).shape, self.source)

    def sets(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Each array as (frames, features), (frames, height, width) or that with colours last."""
        readings = list(map(self._readings, arrays))
        if len(set(readings)) == 1 and len(readings[0]) > 1:
            readings = [(self._chosen(arrays, readings[0]),)] * len(arrays)
        return [_arranged(array, axes[0]) for array, axes in zip(arrays, readings, strict=True)]


def _arranged(array: np.ndarray, axes: str) -> np.ndarray:
    axes += "" if "t" in axes else "t"
    array = array.reshape(array.shape + (1,) * (len(axes) - array.ndim))
    return array.transpose([axes.index(axis) for axis in _ORDER if axis in axes])
