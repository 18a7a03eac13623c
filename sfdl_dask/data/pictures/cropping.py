"""From pictures to a set's frames: where in each the face is."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from sfdl_dask.data.clips import Prepared
from sfdl_dask.data.pictures.boxes import Box, cut, resized, shrinkage
from sfdl_dask.data.pictures.detection import detect
from sfdl_dask.data.pictures.tracking import THUMBNAIL, Origin, Point, Sighting, follow
from sfdl_dask.data.recipe import DETECTED_SIZE, Recipe, Size
from sfdl_dask.errors import InputError

YTF_MARGIN = 2.2  # YTF's aligned frames show the face box enlarged by this
OVERSAMPLING = 2  # a JPEG is decoded to at least this many pixels for each one stored
_SEARCH_SIDE = 720
_PENDING_PIXELS = 1 << 18  # resized together while they are still in the cache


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


def needs_a_choice(path: str, size: Size | None = None) -> InputError:
    what = f"{size[1]}x{size[0]} pixels" if size else "a video"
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


def _known_face(picture: Picture, recipe: Recipe, size: Size) -> np.ndarray:
    (height, width), box = picture.size, picture.box
    if box:
        inside = 0 <= box.x <= width and 0 <= box.y <= height
        if not inside or max(box.width, box.height) > 2 * max(height, width):
            raise InputError(f"The box of {picture.path} lies outside its {width}x{height} pixels.")
    elif recipe.crop == "central":
        box = Box(width / 2, height / 2, width / YTF_MARGIN, height / YTF_MARGIN)
    elif recipe.crop in ("none", "boxes") and is_scene(picture.size, recipe.face_side):
        raise needs_a_choice(picture.path, picture.size)
    else:
        return picture.pixels
    return cut(picture.pixels, box.scaled(1 / shrinkage(height, len(picture.pixels))), size)


def _sighting(picture: Picture, recipe: Recipe, size: Size) -> Sighting:
    pixels = picture.pixels
    boxes = [Box(*found) for found in detect(pixels, recipe).tolist()]
    faces = resized([cut(pixels, box, size) for box in boxes], size)
    looks = resized([cut(pixels, box, THUMBNAIL) for box in boxes], THUMBNAIL)
    places = np.array([(box.x, box.y, box.height) for box in boxes]).reshape(-1, 3)
    scale = picture.size[0] / len(pixels)
    return Sighting(picture.size, resized([pixels], THUMBNAIL)[0], places * scale, looks, faces)


def crop_faces(
    pictures: Iterable[Picture], recipe: Recipe, origin: Origin, start: Point | None = None
) -> Prepared:
    """One face from each picture that shows it. `start` is where it is at first, if known."""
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
    chosen = follow(list(sightings.values()), origin, start)
    for (position, sighting), face in zip(sightings.items(), chosen, strict=True):
        if face is not None:
            faces[position] = sighting.faces[face]
    kept = sorted(faces)
    return Prepared(
        np.array([faces[position] for position in kept], np.uint8),
        [numbers[position] for position in kept],
        without_face=len(numbers) - len(kept),
    )
