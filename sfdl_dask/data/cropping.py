"""From pictures to a set's frames: where the face is, and cutting it out."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sfdl_dask.data.clips import Prepared
from sfdl_dask.data.detection import detect
from sfdl_dask.data.recipe import DETECTED_SIZE, Recipe
from sfdl_dask.data.tracking import THUMBNAIL, Point, Sighting, follow
from sfdl_dask.errors import InputError

Size = tuple[int, int]

YTF_MARGIN = 2.2  # YTF's aligned frames show the face box enlarged by this
OVERSAMPLING = 2  # a JPEG is decoded to at least this many pixels for each one stored
_SEARCH_SIDE = 720
_PENDING_PIXELS = 1 << 18  # resized together while they are still in the cache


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

    def scaled(self, factor: float) -> "Box":
        x, y, width, height = (value * factor for value in self[:4])
        return Box(x, y, width, height, self.angle)


@dataclass(slots=True)
class Picture:
    """A decoded image or video frame. `pixels` may be smaller than `size`, in which `box` is."""

    number: int
    pixels: np.ndarray
    size: Size
    path: str
    box: Box | None = None


def is_scene(size: Size, face_side: int) -> bool:
    """Whether a picture is too large, or too wide, to be taken for a cropped face."""
    height, width = size
    return max(size) > face_side or (width > 1.25 * height and width > face_side / 2)


def needs_a_choice(path: str, what: str) -> InputError:
    return InputError(
        f"{path} is {what}, and may show a whole scene. Give --detect to find the face in it, or "
        "--cropped if it shows a face and nothing else."
    )


def _searches(recipe: Recipe, size: Size) -> bool:
    return recipe.crop == "detect" or (recipe.crop == "auto" and is_scene(size, recipe.face_side))


def allowed_shrink(recipe: Recipe, box: Box | None, size: Size) -> float:
    """By what factor a picture can be decoded smaller without changing its frame."""
    height, width = recipe.size or DETECTED_SIZE
    if box is None and _searches(recipe, size):
        return min(size) / _SEARCH_SIDE
    face = (box.height, box.width) if box else size
    margin = YTF_MARGIN if recipe.crop == "central" else 1
    return min(face[0] / height, face[1] / width) / (OVERSAMPLING * margin)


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
            steps = map(_step, extent, shape)
            rows, columns = map(_weights, extent, steps, size)
            stacked = np.rint(rows @ stacked.astype(np.float32) @ columns.T)
        frames[members] = stacked
    return frames


def _step(full: int, decoded: int) -> int:
    return -(-full // decoded)


def _known_face(picture: Picture, recipe: Recipe, size: Size) -> np.ndarray:
    (height, width), box = picture.size, picture.box
    if box:
        inside = 0 <= box.x <= width and 0 <= box.y <= height
        if not inside or max(box.width, box.height) > 2 * max(height, width):
            raise InputError(f"The box of {picture.path} lies outside its {width}x{height} pixels.")
    elif recipe.crop == "central":
        box = Box(width / 2, height / 2, width / YTF_MARGIN, height / YTF_MARGIN)
    elif recipe.crop in ("none", "boxes") and is_scene(picture.size, recipe.face_side):
        raise needs_a_choice(picture.path, f"{width}x{height} pixels")
    else:
        return picture.pixels
    return cut(picture.pixels, box.scaled(1 / _step(height, len(picture.pixels))), size)


def _sighting(picture: Picture, recipe: Recipe, size: Size) -> Sighting:
    pixels = picture.pixels
    boxes = [Box(*found) for found in detect(pixels, recipe).tolist()]
    faces = resized([cut(pixels, box, size) for box in boxes], size)
    looks = resized([cut(pixels, box, THUMBNAIL) for box in boxes], THUMBNAIL)
    places = np.array([(box.x, box.y, box.height) for box in boxes]).reshape(-1, 3)
    scale = picture.size[0] / len(pixels)
    return Sighting(picture.size, resized([pixels], THUMBNAIL)[0], places * scale, looks, faces)


def crop_faces(
    pictures: Iterable[Picture], recipe: Recipe, *, film: bool, start: Point | None = None
) -> Prepared:
    """One face from each picture that shows it. `film`: the pictures are known to be in sequence.

    `start` is where the face to follow is at first, if the data says so.
    """
    size = recipe.size or DETECTED_SIZE
    numbers: list[int] = []
    blocks, pending, extents, pending_pixels = [], [], [], 0
    known: list[int] = []
    sightings: dict[int, Sighting] = {}
    for position, picture in enumerate(pictures):
        numbers.append(picture.number)
        if picture.box is None and _searches(recipe, picture.size):
            sightings[position] = _sighting(picture, recipe, size)
            continue
        known.append(position)
        pending.append(patch := _known_face(picture, recipe, size))
        extents.append(picture.size if patch is picture.pixels else patch.shape)
        pending_pixels += patch.size
        if pending_pixels > _PENDING_PIXELS:
            blocks.append(resized(pending, size, extents))
            pending, extents, pending_pixels = [], [], 0
    frames = np.concatenate([*blocks, resized(pending, size, extents)])
    if not sightings:
        return Prepared(frames, numbers)

    faces = dict(zip(known, frames, strict=True))
    chosen = follow(list(sightings.values()), film=film, start=start)
    for (position, sighting), face in zip(sightings.items(), chosen, strict=True):
        if face is not None:
            faces[position] = sighting.faces[face]
    kept = sorted(faces)
    return Prepared(
        np.array([faces[position] for position in kept], np.uint8),
        [numbers[position] for position in kept],
        without_face=len(numbers) - len(kept),
    )
