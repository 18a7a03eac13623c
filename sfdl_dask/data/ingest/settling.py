"""Settling a recipe from the user's choices, a layout's defaults and a look at the frames."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from sfdl_dask.data.ingest.clips import Clip, Unreadable
from sfdl_dask.data.ingest.pictures.cropping import is_scene, needs_a_choice
from sfdl_dask.data.ingest.pictures.detection import load_detector, model_digest
from sfdl_dask.data.ingest.pictures.images import Images
from sfdl_dask.data.ingest.pictures.video import Video
from sfdl_dask.data.recipe import DETECTED_SIZE, FACE_SIDE, LARGEST_DEFAULT_SIDE, Recipe, Size
from sfdl_dask.data.views import evenly
from sfdl_dask.errors import InputError
from sfdl_dask.runtime.storage import Location, locate

_SAMPLE = 15


def crop_choice(detect: bool, cropped: bool, detector: Location | None) -> dict[str, Any]:
    """The recipe's fields that --detect, --cropped and --detector set."""
    if not isinstance(detect, bool | int):
        raise InputError(f"detect is true or false; got {detect!r}. Name a model with detector.")
    if cropped and (detect or detector):
        raise InputError("Give only one of --detect and --cropped.")
    if detector:
        path = locate(detector)
        return {"crop": "detect", "detector": path, "detector_digest": model_digest(path)}
    return {"crop": "detect"} if detect else {"crop": "cropped"} if cropped else {}


def _sizes(clips: list[Clip], most: int | None) -> list[tuple[Clip, Size]]:
    sizes = []
    for i in evenly(len(clips), most, centred=False):
        with suppress(Unreadable):  # reported, or skipped, when its turn comes
            if size := clips[i].content.frame_size():
                sizes.append((clips[i], size))
    return sizes


def check_like_crops(earlier: Recipe, clips: list[Clip]) -> None:
    """That the user called earlier pictures faces says nothing of far larger ones."""
    for clip, size in _sizes(clips, None):
        if max(size) > earlier.face_side:
            raise needs_a_choice(clip.source, size)


def _usual_size(sampled: list[tuple[Clip, Size]]) -> Size:
    """The size of most frames, or failing that the median, within the largest default."""
    frames: Counter[Size] = Counter()
    for clip, size in sampled:
        frames[size] += clip.content.length
    common, count = frames.most_common(1)[0]
    usual = np.array(common) if 2 * count > frames.total() else np.median(list(frames), axis=0)
    height, width = np.rint(usual * min(LARGEST_DEFAULT_SIDE / usual.max(), 1)).clip(1)
    return int(height), int(width)


def settled(recipe: Recipe, clips: list[Clip]) -> Recipe:
    """`recipe` with a frame size. Refuses evident scenes before any work is done."""
    pictured = [clip for clip in clips if isinstance(clip.content, Images | Video)]
    if not pictured:
        return recipe
    if recipe.crop == "detect":
        load_detector(recipe)
    if recipe.crop in ("detect", "boxes", "central"):
        return replace(recipe, size=recipe.size or DETECTED_SIZE)
    if recipe.crop == "none":
        for clip in pictured:
            if isinstance(clip.content, Video):
                raise needs_a_choice(clip.source)
    if recipe.size and recipe.crop != "cropped":
        return recipe
    sampled = _sizes(pictured, _SAMPLE)
    scenes = [(clip, size) for clip, size in sampled if is_scene(size, recipe.face_side)]
    if recipe.crop == "none" and scenes:
        clip, size = scenes[0]
        raise needs_a_choice(clip.source, size)
    if recipe.crop == "cropped":  # a probe far larger than these will be taken for a scene
        largest = max((max(size) for _, size in sampled), default=0)
        recipe = replace(recipe, face_side=max(FACE_SIDE, recipe.face_side, 3 * largest // 2))
    elif scenes:
        sampled = [entry for entry in sampled if entry not in scenes]
    return replace(recipe, size=recipe.size or (_usual_size(sampled) if sampled else DETECTED_SIZE))
