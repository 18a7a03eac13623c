"""Reading what a model is asked about, prepared as its training frames were."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, repeat
from pathlib import Path
from typing import Any

import numpy as np

from sfdl_dask.data.files import IMAGES, Listing, listing, suffix
from sfdl_dask.data.ingest.batches import in_batches, prepare_batch
from sfdl_dask.data.ingest.clips import Clip, Prepared, Request
from sfdl_dask.data.ingest.readers.layouts import read_source
from sfdl_dask.data.ingest.readers.manifest import has_manifest
from sfdl_dask.data.ingest.readers.numpy_files import holds_many_sets
from sfdl_dask.data.ingest.readers.tree import content_of, media_listing
from sfdl_dask.data.ingest.settling import check_like_crops, crop_choice, settled
from sfdl_dask.data.names import Roll
from sfdl_dask.data.recipe import DETECTED_SIZE, Recipe
from sfdl_dask.data.sets import STILL, Sets, in_memory, join
from sfdl_dask.data.store.contents import is_store, open_store
from sfdl_dask.errors import InputError, printable
from sfdl_dask.runtime.storage import Location, expanded, without_secrets

_LISTS_OF_SETS = (".csv", ".tsv", ".txt", ".mat")


@dataclass(frozen=True)
class Probe:
    """What was seen in one clip, folder or photo.

    Attributes
    ----------
    name : str
        The probe's name.
    sets : Sets or None
        Its one set, or None if it shows no face.
    frames_read : int
        The frames that were looked at.
    others : Sets
        A set for each other person who was seen.
    """

    name: str
    sets: Sets | None
    frames_read: int
    others: Sets

    @property
    def frames_used(self) -> int:
        return int(self.sets.sizes[0]) if self.sets else 0

    @property
    def reason(self) -> str | None:
        """Why there is no set."""
        frames = f"{self.frames_read:,} frame{'s' * (self.frames_read != 1)}"
        return None if self.sets else f"no face was found in {frames}"


def read_probes(
    paths: Location | Sequence[Location],
    recipe: dict[str, Any],
    *,
    detect: bool = False,
    cropped: bool = False,
    detector: Location | None = None,
    gallery: bool = False,
) -> Sets:
    """Read pictures or features, and prepare them as a model's training frames were.

    Parameters
    ----------
    paths : path or list of paths
        Stores, folder trees, manifests, .npz files, folders of frames, photos or videos.
    recipe : dict
        A model's `recipe_`. Its network, or the lack of one, always applies.
    detect, cropped : bool
        Whether the pictures are scenes or faces, where that differs from the training pictures.
    detector : path, optional
        A YuNet file to detect with.
    gallery : bool
        Whether each loose file shows the subject that it is named for.

    Returns
    -------
    Sets
        Subjects are "" where a source names none.

    Raises
    ------
    InputError
        If a source cannot be read, or shows no face.
    """
    groups = []
    for group in _read(paths, recipe, crop_choice(detect, cropped, detector), gallery):
        sets = group if isinstance(group, Sets) else group.sets
        if sets is None:
            assert isinstance(group, Probe)
            raise InputError(
                f"No face was found in {group.name}. If it is cropped already, give --cropped."
            )
        groups.append(sets)
    return replace(join(groups), recipe=recipe)


def read_footage(
    paths: Location | Sequence[Location],
    recipe: dict[str, Any],
    *,
    detect: bool = False,
    cropped: bool = False,
    detector: Location | None = None,
) -> list[Probe]:
    """As `read_probes`, but with all that was seen in each probe, even one without a face.

    Parameters
    ----------
    paths : path or list of paths
        Stores, folder trees, manifests, .npz files, folders of frames, photos or videos.
    recipe : dict
        A model's `recipe_`.
    detect, cropped : bool
        Whether the pictures are scenes or faces, where that differs from the training
        pictures.
    detector : path, optional
        A YuNet file to detect with.

    Returns
    -------
    list of Probe
        One for each probe, to be given to `identify`.
    """
    probes, nobody = [], in_memory([])
    for group in _read(paths, recipe, crop_choice(detect, cropped, detector), False):
        if isinstance(group, Probe):
            probes.append(group)
        else:
            for i, name in enumerate(group.names.tolist()):
                probes.append(Probe(name, group.take(slice(i, i + 1)), int(group.sizes[i]), nobody))
    return probes


def _read(
    paths: Location | Sequence[Location],
    recipe: dict[str, Any],
    choices: dict[str, Any],
    gallery: bool,
) -> Iterator[Sets | Probe]:
    """Each store whole, and each other probe by itself. Neighbours of one kind are read at once."""
    locations = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not locations:
        raise InputError("No probes were given.")
    sources: list[tuple[Recipe | None, Any]] = []
    subjects = Roll()
    for location in locations:
        if "://" in os.fspath(location) or (expanded(location).is_dir() and is_store(location)):
            sources.append((None, _stored(location, recipe)))
        else:
            clips, defaults = _clips(location, gallery)
            clips = [replace(c, subject=subjects.admit(c.subject, c.source)) for c in clips]
            sources.append((_recipe(Recipe.of(recipe), defaults, choices, clips), clips))
    for own, run in groupby(sources, lambda source: source[0]):
        if own is None:
            yield from (sets for _, sets in run)
        else:
            clips = [clip for _, some in run for clip in some]
            for batch, results in in_batches(clips, own, prepare_batch, False):
                yield from map(_probe, batch, results, repeat(recipe))


def _stored(location: Location, recipe: dict[str, Any]) -> Sets:
    sets = open_store(location).sets
    if sets.recipe.get("network") and recipe.get("crop") == "detect" and not recipe.get("network"):
        raise InputError(
            f"The faces in {without_secrets(location)} are aligned for a network, and the model's "
            "are not. Give the store's source, or ingest it again with --network none."
        )
    return replace(sets, recipe=recipe)


def _clips(location: Location, gallery: bool) -> tuple[list[Clip], dict[str, Any]]:
    """The clips, and the fields of the recipe that their layout sets."""
    path, shown = expanded(location).absolute(), os.fspath(location)
    if not path.exists():
        raise InputError(f"{shown} does not exist.")
    if path.is_dir() and not has_manifest(folder := media_listing(path)):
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
    elif trained.crop in ("boxes", "central") or trained.network:
        recipe = replace(recipe, crop="auto")
    elif trained.crop == "cropped" and not choices:
        check_like_crops(trained, clips)
    return settled(replace(recipe, **choices), clips)


def _probe(clip: Clip, prepared: Prepared, recipe: dict[str, Any]) -> Probe:
    name = clip.name or clip.source
    for entry in prepared.skipped:
        logging.getLogger(__name__).warning("%s: %s.", printable(entry["path"]), entry["reason"])

    def named(frames: list[np.ndarray], subject: str) -> Sets:
        names, subjects, scenarios = (
            np.full(len(frames), t) for t in (name, subject, clip.scenario)
        )
        sets = in_memory(frames)
        return replace(sets, names=names, subjects=subjects, scenarios=scenarios, recipe=recipe)

    own = named([prepared.frames], clip.subject) if prepared.numbers else None
    return Probe(name, own, prepared.read or len(prepared.numbers), named(prepared.others, ""))
