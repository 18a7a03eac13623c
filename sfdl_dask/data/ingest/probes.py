"""Reading what a model is asked about, prepared as its training frames were."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sfdl_dask.data.files import IMAGES, Listing, listing, suffix
from sfdl_dask.data.ingest.batches import in_batches, prepare_batch
from sfdl_dask.data.ingest.clips import Clip, Request
from sfdl_dask.data.ingest.readers.layouts import read_source
from sfdl_dask.data.ingest.readers.manifest import has_manifest
from sfdl_dask.data.ingest.readers.numpy_files import holds_many_sets
from sfdl_dask.data.ingest.readers.tree import content_of
from sfdl_dask.data.ingest.settling import check_like_crops, crop_choice, settled
from sfdl_dask.data.recipe import DETECTED_SIZE, Recipe
from sfdl_dask.data.sets import STILL, Sets, in_memory, join
from sfdl_dask.data.store.contents import is_store, open_store
from sfdl_dask.errors import InputError
from sfdl_dask.runtime.storage import Location, expanded

_LISTS_OF_SETS = (".csv", ".tsv", ".txt", ".mat")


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
        if "://" in os.fspath(location) or (expanded(location).is_dir() and is_store(location)):
            groups.append(open_store(location).sets)
        else:
            clips, defaults = _clips(location, gallery)
            groups.append(_prepared(clips, _recipe(Recipe.of(recipe), defaults, choices, clips)))
    if not groups:
        raise InputError("No probes were given.")
    return replace(join(groups), recipe=recipe)


def _clips(location: Location, gallery: bool) -> tuple[list[Clip], dict[str, Any]]:
    """The clips, and the fields of the recipe that their layout sets."""
    path, shown = expanded(location).absolute(), os.fspath(location)
    if not path.exists():
        raise InputError(f"{shown} does not exist.")
    if path.is_dir() and not has_manifest(folder := listing(path)):
        return _folder_clips(folder, shown, gallery)
    if path.is_dir() or suffix(path.name) in _LISTS_OF_SETS or holds_many_sets(path):
        found = read_source(path, Request())
        return list(found.clips), found.defaults
    return [_loose(path, shown, gallery)], {}


def _folder_clips(folder: Listing, shown: str, gallery: bool) -> tuple[list[Clip], dict[str, Any]]:
    """One set's frames, a data set, or else loose files beside any subjects' folders."""
    if folder.is_flat and folder.images and not (gallery or folder.videos):
        aligned = folder.images[0].startswith("aligned_detect_")
        return [_loose(folder.path, shown, False)], {"crop": "central"} if aligned else {}
    files = folder.paths(folder.media)
    loose = [_loose(file, str(Path(shown, file.name)), gallery) for file in files]
    if loose and not any(inner.media or inner.folders for inner in map(listing, folder.folders)):
        return loose, {}
    found = read_source(folder.path, Request("tree" if folder.is_flat else None))
    return [*(loose if found.layout == "tree" else ()), *found.clips], found.defaults


def _loose(path: Path, name: str, gallery: bool) -> Clip:
    scenario = STILL if suffix(path.name) in IMAGES else "video"
    return Clip(name, path.stem if gallery else "", str(path), content_of(path), scenario)


def _recipe(
    trained: Recipe, defaults: dict[str, Any], choices: dict[str, Any], clips: list[Clip]
) -> Recipe:
    """The model's recipe, for pictures that may be of another kind than it was trained on."""
    recipe, own = trained, defaults.get("crop")
    if own and (own == "central" or trained.crop == "none"):
        recipe = replace(recipe, crop=own)
    elif own == "boxes" and trained.crop in ("detect", "cropped"):
        pass  # a manifest's boxes are used as they were in the store
    elif trained.crop == "detect":
        # Only an image as small as the stored crops is one already.
        recipe = replace(recipe, crop="auto", face_side=max(recipe.size or DETECTED_SIZE))
    elif trained.crop in ("boxes", "central"):
        recipe = replace(recipe, crop="auto")
    elif trained.crop == "cropped" and not choices:
        check_like_crops(trained, clips)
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
