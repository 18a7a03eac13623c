"""Settling a recipe from the user's choices, a layout's defaults and a look at the frames."""

import logging
import os
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from sfdl_dask.data.ingest.clips import Clip, Unreadable
from sfdl_dask.data.ingest.pictures.cropping import is_scene, needs_a_choice
from sfdl_dask.data.ingest.pictures.detection import check_finder
from sfdl_dask.data.ingest.pictures.images import Images
from sfdl_dask.data.ingest.pictures.video import Video
from sfdl_dask.data.networks.files import find_network, names_a_face_network
from sfdl_dask.data.recipe import (
    ALIGNED_SIZE,
    DETECTED_SIZE,
    FACE_SIDE,
    LARGEST_DEFAULT_SIDE,
    Recipe,
    Size,
)
from sfdl_dask.data.views import evenly
from sfdl_dask.errors import InputError, require
from sfdl_dask.runtime.storage import Location, locate

DEFAULT_NETWORK = "sface"
NO_NETWORK = "none"
_SAMPLE = 15


def crop_choice(
    detect: bool, cropped: bool, detector: Location | None, network: Location | None = None
) -> dict[str, Any]:
    """The recipe's fields that --detect, --cropped, --detector and --network set."""
    if not isinstance(detect, bool | int):
        raise InputError(f"detect is true or false; got {detect!r}. Name a model with detector.")
    if cropped and (detect or detector):
        raise InputError("Give only one of --detect and --cropped.")
    choices: dict[str, Any] = {}
    if network is not None:
        choices |= _network_choice(
            os.fspath(network) if isinstance(network, os.PathLike) else network
        )
    if detector:
        path = locate(detector)
        choices |= {"detector": path, "detector_digest": find_network(path).digest[:32]}
    if cropped or detect or detector or choices.get("network_digest"):
        choices["crop"] = "cropped" if cropped else "detect"
    return choices


def _network_choice(name: Any) -> dict[str, Any]:
    if name == NO_NETWORK:
        return {"network": name}
    if not (isinstance(name, str) and names_a_face_network(name)):
        raise InputError(f"--network takes sface, FILE.onnx or none; got {name!r}.")
    network = find_network(name)
    return {"network": network.name, "network_digest": network.digest}


def chosen_recipe(
    choices: dict[str, Any], defaults: dict[str, Any], earlier: dict[str, Any] | None = None
) -> Recipe:
    """The user's choices, over a layout's defaults, over the recipe of a store that is added to.

    A new detection uses the default network if that can be had, except in a paper's layout.
    """
    fields, asked = (earlier or {}) | defaults | choices, choices.get("network")
    is_paper = "size" in defaults or defaults.get("crop") == "auto"
    if earlier is not None:
        if asked and choices.get("network_digest") != earlier.get("network_digest"):
            raise InputError(
                f"The store was made with --network {earlier.get('network') or NO_NETWORK}, and "
                "its faces must all be prepared alike. Append without --network."
            )
        fields |= {"size": earlier["size"] or fields["size"]}
    elif not asked and choices.get("crop") == "detect" and not is_paper:
        fields |= _default_network(needs_yunet="detector" not in choices)
    if fields.get("network") == NO_NETWORK:
        fields["network"] = None
    if fields.get("network") and earlier is None:
        fields["size"] = choices.get("size") or ALIGNED_SIZE
    return Recipe.of(fields)


def _default_network(needs_yunet: bool) -> dict[str, Any]:
    """The recipe's fields for the default network, or else for going on without it."""
    try:
        require("onnxruntime", "networks")
        if needs_yunet:
            find_network("yunet")
        return _network_choice(DEFAULT_NETWORK)
    except InputError as error:
        logging.getLogger(__name__).warning(
            "%s Going on without a network, which names far fewer people in real footage. "
            "--network sface insists on one, and --network none does without.",
            error,
        )
        return {"fallback": str(error)}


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
    if recipe.crop == "detect" or recipe.network or (recipe.searches and recipe.detector):
        check_finder(recipe)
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
