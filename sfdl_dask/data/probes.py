"""Reading what a model is asked about, prepared as its training frames were."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sfdl_dask.data.batches import in_batches, prepare_batch
from sfdl_dask.data.clips import Clip, Request
from sfdl_dask.data.cropping import needs_a_choice
from sfdl_dask.data.files import IMAGES, listing, suffix
from sfdl_dask.data.planning import crop_choice, settled
from sfdl_dask.data.readers.layouts import read_source
from sfdl_dask.data.readers.numpy_files import holds_many_sets
from sfdl_dask.data.readers.tree import content_of, file_clips
from sfdl_dask.data.recipe import DETECTED_SIZE, Recipe
from sfdl_dask.data.sets import STILL, Sets, in_memory, join
from sfdl_dask.data.store import is_store, open_store
from sfdl_dask.errors import InputError
from sfdl_dask.runtime.storage import Location, locate


def read_probes(
    paths: Location | Sequence[Location],
    recipe: dict[str, Any],
    *,
    detect: bool = False,
    cropped: bool = False,
    detector: Location | None = None,
    gallery: bool = False,
) -> Sets:
    """The sets in stores, trees, manifests, .npz files, folders of frames, photos and videos.

    `recipe` is a model's `recipe_`; `detect`, `cropped` and `detector` override it. Subjects are
    "" where a source names none. In a `gallery`, each loose file shows the subject it is named for.
    """
    choices = crop_choice(detect, cropped, detector)
    groups = []
    for location in [paths] if isinstance(paths, str | os.PathLike) else paths:
        if "://" in os.fspath(location) or is_store(location):
            groups.append(open_store(location).sets)
        else:
            clips, defaults = _clips(location, gallery)
            groups.append(_prepared(clips, _recipe(Recipe.of(recipe), defaults, choices, clips)))
    if not groups:
        raise InputError("No probes were given.")
    return replace(join(groups), recipe=recipe)


def _clips(location: Location, gallery: bool) -> tuple[list[Clip], dict[str, Any]]:
    path, shown = Path(locate(location)), os.fspath(location)
    if not path.exists():
        raise InputError(f"{shown} does not exist.")
    if path.is_dir():
        folder = listing(path)
        flat = bool(folder.media) and len(folder.media) > len(folder.folders)
        if flat and (gallery or not folder.images or folder.videos):
            clips = file_clips(folder, folder.media, "", "")
            return [
                _loose(Path(c.source), str(Path(shown, Path(c.source).name)), gallery)
                for c in clips
            ], {}
        if flat:
            aligned = folder.images[0].startswith("aligned_detect_")
            return [_loose(path, shown, False)], {"crop": "central"} if aligned else {}
    elif suffix(path.name) not in (".csv", ".tsv", ".txt", ".mat") and not holds_many_sets(path):
        return [_loose(path, shown, gallery)], {}
    found = read_source(path, Request())
    return list(found.clips), found.defaults


def _loose(path: Path, name: str, gallery: bool) -> Clip:
    scenario = STILL if suffix(path.name) in IMAGES else "video"
    return Clip(name, path.stem if gallery else "", str(path), content_of(path), scenario)


def _recipe(
    trained: Recipe, defaults: dict[str, Any], choices: dict[str, Any], clips: list[Clip]
) -> Recipe:
    recipe = trained
    if defaults.get("crop") == "central":
        recipe = replace(recipe, crop="central")
    elif trained.crop == "detect":  # only an image as small as the stored crops is one already
        recipe = replace(recipe, crop="auto", face_side=max(recipe.size or DETECTED_SIZE))
    elif trained.crop in ("boxes", "central"):
        recipe = replace(recipe, crop="auto")
    elif trained.crop == "cropped" and not choices:
        for clip in clips:
            size = clip.content.frame_size()
            if size and max(size) > trained.face_side:
                raise needs_a_choice(clip.source, f"{size[1]}x{size[0]} pixels")
    elif trained.crop == "none" and defaults.get("crop"):
        recipe = replace(recipe, crop=defaults["crop"])
    return settled(replace(recipe, **choices), clips)


def _prepared(clips: list[Clip], recipe: Recipe) -> Sets:
    frames = []
    for batch, results in in_batches(clips, recipe, prepare_batch, False):
        for clip, prepared in zip(batch, results, strict=True):
            if not prepared.numbers:
                raise InputError(
                    f"No face was found in {clip.source}. If it is cropped already, give --cropped."
                )
            frames.append(prepared.frames)
    return replace(
        in_memory(frames),
        names=np.array([clip.name or clip.source for clip in clips]),
        subjects=np.array([clip.subject for clip in clips]),
        scenarios=np.array([clip.scenario for clip in clips]),
    )
