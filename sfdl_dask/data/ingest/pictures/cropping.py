"""From pictures to a set's frames: where in each the face is."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from sfdl_dask.data.ingest.clips import Prepared, runs
from sfdl_dask.data.ingest.pictures.boxes import Box, Point, averaged, cut, resized, shrinkage
from sfdl_dask.data.ingest.pictures.detection import finder_of
from sfdl_dask.data.ingest.pictures.following import blocks_of
from sfdl_dask.data.ingest.pictures.picture import Picture
from sfdl_dask.data.ingest.pictures.tracking import Origin, Track, best_crops, who_is_shown
from sfdl_dask.data.networks.alignment import aligned_crop
from sfdl_dask.data.recipe import DETECTED_SIZE, Recipe, Size
from sfdl_dask.data.views import evenly
from sfdl_dask.errors import InputError

YTF_MARGIN = 2.2  # YTF's aligned frames show the face box enlarged by this
OVERSAMPLING = 2  # a JPEG is decoded to at least this many pixels for each one stored
_SEARCH_SIDE, _ALIGNMENT_SIDE = (
    720,
    1600,
)  # a small face is aligned in finer pixels than are searched
_CACHED_PIXELS = 1 << 18  # resized together while they are still in the cache
_FRAMES_OF_OTHERS = 8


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
        return min(size) / (_ALIGNMENT_SIDE if recipe.network else _SEARCH_SIDE)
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
    if recipe.network:  # its crop shows more than a box does
        box = Box(box.x, box.y, 1.3 * box.width, 1.3 * box.height, box.angle)
    return cut(picture.pixels, box.scaled(1 / shrinkage(height, len(picture.pixels))), size)


def _known_faces(pictures: list[Picture], recipe: Recipe, size: Size) -> Iterable[np.ndarray]:
    patches = [_known_face(picture, recipe, size) for picture in pictures]
    extents = [
        picture.size if patch is picture.pixels else patch.shape[:2]
        for picture, patch in zip(pictures, patches, strict=True)
    ]
    if not (recipe.network and (yunet := finder_of(recipe).yunet)):
        return resized(patches, size, extents)
    return (  # an image of the stored size is a stored crop
        patch if picture.size == size else averaged(aligned_crop(patch, yunet), size)
        for picture, patch in zip(pictures, patches, strict=True)
    )


def crop_faces(
    pictures: Iterable[Picture], recipe: Recipe, origin: Origin, start: Point | None = None
) -> Prepared:
    """The main face in each picture that shows it. `start` is where it is at first, if known."""
    size, film = recipe.size or DETECTED_SIZE, origin == "film"
    numbers: list[int] = []
    faces: dict[int, np.ndarray | None] = {}

    def to_search() -> Iterator[Picture]:
        for run in runs(pictures, lambda picture: picture.pixels.size / _CACHED_PIXELS):
            numbers.extend(picture.number for picture in run)
            known = [picture for picture in run if not _searches(recipe, picture.box, picture.size)]
            crops = _known_faces(known, recipe, size)
            faces.update(zip((picture.number for picture in known), crops, strict=True))
            yield from (picture for picture in run if picture.number not in faces)

    scenes = to_search()
    others: list[Track] = []
    if first := next(scenes, None):
        blocks = blocks_of(chain([first], scenes), recipe, film=film)
        main, others = who_is_shown(blocks, recipe, origin, start, numbers)
        faces |= {sighting.number: sighting.crop for sighting in main}
    kept = [number for number in numbers if faces.get(number) is not None]
    kept = [kept[i] for i in evenly(len(kept), recipe.most_frames(film), centred=False)]
    glimpses = (best_crops(person.sightings, _FRAMES_OF_OTHERS) for person in others)
    return Prepared(
        np.array([faces[number] for number in kept], np.uint8),
        kept,
        without_face=len(numbers) - len(faces),
        read=len(numbers),
        others=[np.array(crops) for crops in glimpses if crops],
    )
