"""`ingest`: from the data that people have to a store."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sfdl_dask.data.experiment import Experiment, Pairs, checked_splits
from sfdl_dask.data.ingest.clips import Found, Request, Unreadable
from sfdl_dask.data.ingest.cutting import as_photos_if_asked, in_sets_of
from sfdl_dask.data.ingest.excluding import excluding
from sfdl_dask.data.ingest.lists import read_pairs
from sfdl_dask.data.ingest.pictures.sizes import screened
from sfdl_dask.data.ingest.readers.layouts import read_source
from sfdl_dask.data.ingest.settling import check_like_crops, chosen_recipe, crop_choice, settled
from sfdl_dask.data.ingest.writer import write_store
from sfdl_dask.data.recipe import Recipe, Size, check_set_size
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
    sets_of: int | None = None,
    layout: str | None = None,
    labels: Any = None,
    variables: str | Sequence[str] | None = None,
    axes: str | None = None,
    exclude: str | Sequence[str] | None = None,
    splits: Any = None,
    pairs: Location | None = None,
    append: bool = False,
    overwrite: bool = False,
    skip_bad: bool = False,
) -> "xr.Dataset":
    """Write the sets of `source` to a store, in parallel, and open it.

    Parameters
    ----------
    source : path, list of arrays or array
        A folder tree, a data set's download, a CSV manifest, or a .npz, .npy or .mat file. In a
        list, each array is a set. In one array, each row is a picture, a vector or a set.
    store : path or fsspec URL
        Where the store goes. After an interruption, the same call continues.
    detect, cropped : bool
        Whether video and large photos are scenes in which to find a face, or faces already.
    detector : path, optional
        A YuNet .onnx file to detect with.
    network : "sface", "none" or the path of an ONNX face network, optional
        With a network, faces are aligned and kept in colour. By default, `detect` uses "sface" if
        it can be had, and warns if not.
    size : (height, width), optional
        Of the stored frames. By default, the source decides.
    rate : float, optional
        Frames taken from a second of video: 10 by default, and 0 for all.
    max_frames : int, optional
        At most this many frames of a source's set, spread over it: 400 by default for video.
    sets_of : int, optional
        Cut each person's pictures into sets of this many, in order. The last may be shorter.
    layout : str, optional
        The source's kind, where it is not recognised.
    labels : sequence, path or str, optional
        A subject for each set of arrays, a file that lists them, or the name of the source's
        variable or column that holds them. "FILE:NAME" names one in another file.
    variables : str or list of str, optional
        The variable of an array file that holds the sets, or the two to train and to test on.
    axes : str, optional
        What an array's axes mean, such as "nhw", "nchw" or "ntd": n counts what is labelled, t a
        set's frames, h and w pixels, c colours, and d features.
    exclude : str or list of str, optional
        Patterns, such as `*_Ambient.pgm`, for files and folders to leave out.
    splits : array, list or scikit-learn splitter, optional
        Splits of the source's sets to keep in the store: masks shaped (splits, sets) that are true
        for training sets, or (train, test) pairs of positions.
    pairs : path, optional
        A pair list to keep in the store. If it names photos, each photo becomes a set.
    append, overwrite : bool
        Add to the store that is there, or replace it.
    skip_bad : bool
        Go on past what cannot be read, and list it in the Dataset's `skipped` attribute.

    Returns
    -------
    xarray.Dataset
        The store, as `open_sets` gives it.

    Examples
    --------
    >>> import numpy as np
    >>> photos = np.zeros((6, 24, 20), np.uint8) + np.uint8(range(6))[:, None, None]
    >>> labels = [1, 1, 1, 1, 2, 2]
    >>> sets = ingest(photos, "memory://photos", labels=labels, sets_of=2, overwrite=True)
    >>> sets["set"].values.tolist()
    ['1/0', '1/1', '2/0']
    """
    from sfdl_dask.data.store.dataset import open_sets

    choices = crop_choice(detect, cropped, detector, network)
    choices |= {"size": size, "rate": rate, "max_frames": max_frames}
    request = Request(
        layout, labels=labels, variables=_listed(variables), axes=axes, exclude=_listed(exclude),
        sets_of=sets_of, splits=splits, pairs=pairs, skip_bad=skip_bad,
    )  # fmt: skip
    fill_store(source, store, choices, request, append=append, overwrite=overwrite)
    return open_sets(store)


def _listed(texts: str | Sequence[str] | None) -> list[str]:
    return [texts] if isinstance(texts, str) else list(map(str, texts or ()))


def fill_store(
    source: Any,
    store: Location,
    choices: dict[str, Any],
    request: Request,
    *,
    append: bool,
    overwrite: bool,
) -> Store:
    """`ingest` without xarray. `choices` are fields of the recipe, or None where not given."""
    choices = {name: value for name, value in choices.items() if value is not None}
    asked, skip_bad = Recipe(**choices), request.skip_bad
    request = replace(request, crop=choices.get("crop"), size=asked.size)
    if (most := request.sets_of) is not None:
        if isinstance(most, bool) or not isinstance(most, Integral) or most < 1:
            raise InputError(f"--sets-of takes a whole number, 1 or more; got {most!r}.")
        check_set_size(most, "With --sets-of, a set")
    with changing(store, append=append, overwrite=overwrite) as replaces:
        old = open_store(store) if append and replaces else None
        pair_lists = {Path(request.pairs).name: read_pairs(request.pairs)} if request.pairs else {}
        found = _chosen_sets(source, request, old, locate(store))
        recipe = chosen_recipe(choices, found.defaults, _inherited(old, asked) if old else None)
        if isinstance(clips := found.clips, list):
            if recipe.crop == "cropped" and "crop" not in choices:
                check_like_crops(recipe, clips)
            clips = screened(clips, recipe, skip_bad)
            recipe = settled(recipe, clips)
            if found.layout in ("tree", "manifest") and not found.experiment([]).splits:
                clips, most = as_photos_if_asked(clips, most, pair_lists.values())
            found = replace(found, clips=clips)
        if most:
            found = in_sets_of(most, found, recipe, skip_bad)
        found = _amended(found, recipe, pair_lists)
        try:
            return write_store(
                locate(store), found, recipe, old=old, replaces=replaces, skip_bad=skip_bad
            )
        except Unreadable as error:
            if skip_bad or found.layout == "npz":
                raise
            raise InputError(f"{error} To go on without it, give --skip-bad.") from error


def _chosen_sets(source: Any, request: Request, old: Store | None, store: str) -> Found:
    """The source's sets, less what the user leaves out, and with the user's splits."""
    found = read_source(source, request, old.sets if old else None)
    if store in found.ignored:  # a new store in the source's folder, which holds only its lock yet
        found.ignored.remove(store)
    if request.exclude:
        if found.layout in ("arrays", "npz", "mat"):
            raise InputError("--exclude leaves out files and folders, not parts of an array.")
        found = excluding(request.exclude, found, locate(source))
    if request.splits is None:
        return found
    clips = list(found.clips)
    subjects = [clip.subject for clip in clips]
    splits = checked_splits(request.splits, subjects)
    experiment = replace(found.experiment(subjects), protocol=None, splits=splits)
    return replace(found, clips=clips, experiment=lambda _: experiment)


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
