"""From pictures to a set's frames: where in each the face is."""

from collections.abc import Iterable

import numpy as np

from sfdl_dask.data.ingest.clips import Prepared, runs
from sfdl_dask.data.ingest.pictures.boxes import Box, cut, resized, shrinkage
from sfdl_dask.data.ingest.pictures.detection import detect
from sfdl_dask.data.ingest.pictures.picture import Picture
from sfdl_dask.data.ingest.pictures.tracking import THUMBNAIL, Origin, Point, Sighting, follow
from sfdl_dask.data.recipe import DETECTED_SIZE, VIDEO_FRAMES, Recipe, Size
from sfdl_dask.data.views import evenly
from sfdl_dask.errors import InputError

YTF_MARGIN = 2.2  # YTF's aligned frames show the face box enlarged by this
OVERSAMPLING = 2  # a JPEG is decoded to at least this many pixels for each one stored
_SEARCH_SIDE = 720
_CACHED_PIXELS = 1 << 18  # resized together while they are still in the cache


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


def _searches(recipe: Recipe, box: Box | None, size: Size) -> bool:
    scene = recipe.crop == "auto" and is_scene(size, recipe.face_side)
    return box is None and (recipe.crop == "detect" or scene)


def allowed_shrink(recipe: Recipe, box: Box | None, size: Size) -> float:
    """By what factor a picture can be decoded smaller without changing its frame."""
    height, width = recipe.size or DETECTED_SIZE
    if _searches(recipe, box, size):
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
    faces: dict[int, np.ndarray] = {}
    sightings: dict[int, Sighting] = {}
    for run in runs(pictures, lambda picture: picture.pixels.size / _CACHED_PIXELS):
        known, patches, extents = [], [], []
        for picture in run:
            numbers.append(picture.number)
            if _searches(recipe, picture.box, picture.size):
                sightings[picture.number] = _sighting(picture, recipe, size)
            else:
                known.append(picture.number)
                patches.append(patch := _known_face(picture, recipe, size))
                extents.append(picture.size if patch is picture.pixels else patch.shape)
        faces.update(zip(known, resized(patches, size, extents), strict=True))
    chosen = zip(sightings, follow(list(sightings.values()), origin, start), strict=True)
    faces |= {number: sightings[number].faces[face] for number, face in chosen if face is not None}
    kept = [number for number in numbers if number in faces]
    without_face = len(numbers) - len(kept)
    most = recipe.max_frames or (VIDEO_FRAMES if origin == "film" else None)
    kept = [kept[i] for i in evenly(len(kept), most, centred=False)]
    frames = np.array([faces[number] for number in kept], np.uint8)
    return Prepared(frames, kept, without_face=without_face)
