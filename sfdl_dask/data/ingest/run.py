"""`ingest`: from the data that people have to a store."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sfdl_dask.data.experiment import Experiment, Pairs
from sfdl_dask.data.ingest.clips import Found, Request, Unreadable
from sfdl_dask.data.ingest.lists import read_pairs
from sfdl_dask.data.ingest.readers.layouts import read_source
from sfdl_dask.data.ingest.settling import check_like_crops, chosen_recipe, crop_choice, settled
from sfdl_dask.data.ingest.writer import write_store
from sfdl_dask.data.recipe import Recipe, Size
from sfdl_dask.data.store.contents import Store, changing, open_store
from sfdl_dask.errors import InputError
from sfdl_dask.runtime.storage import Location, locate

if TYPE_CHECKING:
    import xarray as xr


def ingest(
    source: Any,
    store: Location,
    *,
    detect: bool = False,
    cropped: bool = False,
    detector: Location | None = None,
    network: Location | None = None,
    size: Size | None = None,
    rate: float | None = None,
    max_frames: int | None = None,
    layout: str | None = None,
    labels: Any = None,
    pairs: Location | None = None,
    append: bool = False,
    overwrite: bool = False,
    skip_bad: bool = False,
) -> "xr.Dataset":
    """Write the sets of `source` to a store, in parallel, and open it.

    Parameters
    ----------
    source : a folder tree, a data set's download, a CSV manifest, a .npz, .npy or .mat file, or
        a list of arrays.
    store : a path or fsspec URL. After an interruption, the same call continues.
    detect, cropped : whether video and large photos are scenes in which to find a face, or faces.
    detector : a YuNet .onnx file to detect with.
    network : "sface", an ONNX face network's path, or "none". With a network, faces are aligned
        and kept in colour. By default, `detect` uses "sface" if it can be had, and warns if not.
    size : the stored frames' (height, width).
    rate : frames taken from a second of video; 10 by default, and 0 for all.
    max_frames : at most this many frames of a set, spread over it; 400 by default for video.
    layout : the source's kind, where it is not recognised.
    labels : a subject for each set of arrays, or a file that lists them.
    pairs : a pair list to keep in the store.
    append, overwrite : add to the store that is there, or replace it.
    skip_bad : go on past unreadable files, and list them in the Dataset's `skipped` attribute.
    """
    from sfdl_dask.data.store.dataset import open_sets

    choices = crop_choice(detect, cropped, detector, network)
    choices |= {"size": size, "rate": rate, "max_frames": max_frames}
    fill_store(
        source, store, choices, layout=layout, labels=labels, pairs=pairs, append=append,
        overwrite=overwrite, skip_bad=skip_bad,
    )  # fmt: skip
    return open_sets(store)


def fill_store(
    source: Any,
    store: Location,
    choices: dict[str, Any],
    *,
    layout: str | None,
    labels: Any,
    pairs: Location | None,
    append: bool,
    overwrite: bool,
    skip_bad: bool,
) -> Store:
    """`ingest` without xarray. `choices` are fields of the recipe, or None where not given."""
    choices = {name: value for name, value in choices.items() if value is not None}
    asked = Recipe(**choices)
    with changing(store, append=append, overwrite=overwrite) as replaces:
        old = open_store(store) if append and replaces else None
        pair_lists = {Path(pairs).name: read_pairs(pairs)} if pairs else {}
        found = read_source(source, Request(layout, choices.get("crop"), asked.size, labels))
        recipe = chosen_recipe(choices, found.defaults, _inherited(old, asked) if old else None)
        if isinstance(found.clips, list):
            if recipe.crop == "cropped" and "crop" not in choices:
                check_like_crops(recipe, found.clips)
            recipe = settled(recipe, found.clips)
        found = _amended(found, recipe, pair_lists)
        try:
            return write_store(
                locate(store), found, recipe, old=old, replaces=replaces, skip_bad=skip_bad
            )
        except Unreadable as error:
            if skip_bad or found.layout == "npz":
                raise
            raise InputError(f"{error} To go on without it, give --skip-bad.") from error


def _inherited(old: Store, asked: Recipe) -> dict[str, Any]:
    """An append prepares frames as the store's were, so that they can be compared."""
    recipe = dict(old.record["recipe"])
    if recipe["size"] and asked.size and list(asked.size) != recipe["size"]:
        height, width = recipe["size"]
        raise InputError(f"The store's frames are {height}x{width}. Append without --size.")
    if recipe["crop"] in ("boxes", "central"):  # these came with the earlier source
        recipe["crop"] = "none"
    return recipe


def _amended(found: Found, recipe: Recipe, pair_lists: dict[str, Pairs]) -> Found:
    """`found` with the user's pair list, and with choices that depart from its paper."""
    usual = Recipe.of(found.defaults)
    departures = []
    if recipe.size and usual.size and recipe.size != usual.size:
        sizes = ("{}x{}".format(*size) for size in (recipe.size, usual.size))
        departures.append("Frames are {}; the paper's are {}.".format(*sizes))
    if recipe.rate != usual.rate:
        departures.append(f"Video is sampled at {recipe.rate:g} frames a second.")
    if recipe.max_frames != usual.max_frames:
        departures.append(f"Sets are thinned to at most {recipe.max_frames} frames.")
    if recipe.network:
        departures.append("Faces are found and aligned by YuNet.")
    elif recipe.detector:
        departures.append("Faces are detected by YuNet.")
    if recipe.crop == "cropped" and found.layout in ("honda", "mobo", "ytc"):
        departures.append("Frames are used whole; the paper detects faces.")

    def experiment(subjects: list[str]) -> Experiment:
        own = found.experiment(subjects)
        return replace(
            own,
            pair_lists=pair_lists or own.pair_lists,
            departures=own.departures + (departures if own.protocol else []),
        )

    return replace(found, experiment=experiment)
