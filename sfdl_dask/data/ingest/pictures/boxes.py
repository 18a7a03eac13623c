"""Cutting a box out of a picture, and resizing it to a frame."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sfdl_dask.data.recipe import Size
from sfdl_dask.errors import require

Point = tuple[float, float]


class Box(NamedTuple):
    """A face by its centre and size in pixels, tilted clockwise by `angle` degrees."""

    x: float
    y: float
    width: float
    height: float
    angle: float = 0

    @classmethod
    def from_eyes(cls, first: Point, second: Point) -> "Box":
        """The box that Viola-Jones typically draws around these eyes, turned to level them."""
        (x0, y0), (x1, y1) = sorted((first, second))
        dx, dy = x1 - x0, y1 - y0
        side = 2.6 * math.hypot(dx, dy)
        x, y = (x0 + x1) / 2 - 0.26 * dy, (y0 + y1) / 2 + 0.26 * dx
        return cls(x, y, side, side, math.degrees(math.atan2(dy, dx)))

    @property
    def side(self) -> float:
        return math.sqrt(self.width * self.height)

    def distance(self, other: "Box") -> float:
        """From centre to centre, in sides of this box."""
        return math.hypot(other.x - self.x, other.y - self.y) / self.side

    def zoom(self, other: "Box") -> float:
        return abs(math.log(other.side / self.side))

    def scaled(self, factor: float) -> "Box":
        x, y, width, height = (value * factor for value in self[:4])
        return Box(x, y, width, height, self.angle)


def cut(pixels: np.ndarray, box: Box, size: Size) -> np.ndarray:
    """The box, made as wide as `size` asks. Past the picture's edge, the edge is repeated."""
    from PIL import Image

    height = max(round(box.height), 1)
    width = max(round(box.height * size[1] / size[0]), 1)
    reach = math.ceil(math.hypot(height, width) / 2) - min(height, width) // 2 if box.angle else 0
    top, left = round(box.y - height / 2) - reach, round(box.x - width / 2) - reach
    rows = pixels.take(np.arange(top, top + height + 2 * reach), axis=0, mode="clip")
    patch = rows.take(np.arange(left, left + width + 2 * reach), axis=1, mode="clip")
    if not box.angle:
        return patch
    level = np.asarray(Image.fromarray(patch).rotate(box.angle, Image.Resampling.BILINEAR))
    return level[reach : reach + height, reach : reach + width]


def shrunk(pixels: np.ndarray, factor: float) -> np.ndarray:
    height, width = (max(round(side / factor), 1) for side in pixels.shape[:2])
    return averaged(pixels, (height, width))


def averaged(pixels: np.ndarray, size: Size) -> np.ndarray:
    """Grey or RGB pixels at another size. `resized` is for stacks of grey ones, without OpenCV."""
    cv2 = require("cv2", "video")
    return cv2.resize(pixels, size[::-1], interpolation=cv2.INTER_AREA)


def warped(pixels: np.ndarray, centre: np.ndarray, axes: np.ndarray, size: Size) -> np.ndarray:
    """A patch around `centre`, whose steps right and down are the columns of `axes`.

    What lies outside the picture is black.
    """
    cv2, middle = require("cv2", "video"), (np.array(size[::-1]) - 1) / 2
    if (step := int(np.hypot(*axes).min())) > 1:  # or the patch would alias
        reach = abs(axes) @ (middle + 1)
        corner = (centre - reach).clip(0).astype(int)
        width, height = (np.minimum(centre + reach, pixels.shape[1::-1]) - corner).astype(
            int
        ) // step
        if min(width, height) > 0:
            region = pixels[corner[1] :, corner[0] :][: height * step, : width * step]
            pixels, axes = averaged(region, (height, width)), axes / step
            centre = (centre - corner + 0.5) / step - 0.5
    matrix = np.column_stack([axes, centre - axes @ middle])
    return cv2.warpAffine(pixels, matrix, size[::-1], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)


@lru_cache(maxsize=1024)
def _weights(full: int, step: int, target: int) -> np.ndarray:
    """Resampling to `target` pixels from `full` pixels that were averaged `step` at a time."""
    from sfdl_dask.kernels.images import resampling_weights

    return np.add.reduceat(resampling_weights(full, target), range(0, full, step), axis=1)


def resized(patches: list[np.ndarray], size: Size, full: Sequence[Size] = ()) -> np.ndarray:
    """`full` are the sizes of patches that were decoded small: their last pixels overhang."""
    frames = np.empty((len(patches), *size), np.uint8)
    kinds = defaultdict(list)
    for i, patch in enumerate(patches):
        kinds[patch.shape, full[i] if full else patch.shape].append(i)
    for (shape, extent), members in kinds.items():
        stacked = np.array([patches[i] for i in members])
        if extent != size:
            steps = map(shrinkage, extent, shape)
            rows, columns = map(_weights, extent, steps, size)
            stacked = np.rint(rows @ stacked.astype(np.float32) @ columns.T)
        frames[members] = stacked
    return frames


def shrinkage(full: int, decoded: int) -> int:
    """By what whole factor a side was decoded smaller."""
    return -(-full // decoded)
