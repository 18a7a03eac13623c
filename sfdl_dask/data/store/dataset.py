"""Stores as lazy xarray Datasets, and Datasets as `Sets`."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import dask.array
import numpy as np
import xarray as xr
from dask.task_spec import Task
from xarray.backends import BackendArray
from xarray.core import indexing

from sfdl_dask.data.experiment import Experiment
from sfdl_dask.data.sets import InMemory, Sets, Source, checked_frames, one_for_each_set
from sfdl_dask.data.store.contents import DIMENSIONS, open_store
from sfdl_dask.data.store.parts import StoredSet, frame_dimensions, read_stored
from sfdl_dask.errors import InputError
from sfdl_dask.runtime.storage import Location, array_digest, digest, without_secrets


@dataclass(frozen=True)
class _Origin:
    """The stored sets behind a frame variable, by their first frame.

    Any change to a Dask array renames it, so the name tells whether the frames are still these.
    """

    dask_name: str
    sets: dict[int, StoredSet]


class SetsDataset(xr.Dataset):
    """A Dataset that scikit-learn can cut into folds, for which its samples are the sets."""

    __slots__ = ()

    @property
    def shape(self) -> tuple[int]:
        return (self.sizes.get("set", 1),)

    def __getitem__(self, key: Any) -> Any:
        """`[positions, ...]`, which means nothing to xarray, gives a lazy sequence of arrays."""
        if isinstance(key, tuple) and key[1:] == (...,):
            return sets_of(self)[key[0]]
        return super().__getitem__(key)


def open_sets(location: Location) -> xr.Dataset:
    """Open a store as a Dataset whose frames are Dask arrays, read only when they are needed.

    Parameters
    ----------
    location : path or URL
        Where `ingest` wrote the store.

    Returns
    -------
    xarray.Dataset
        Set i is `frames[set_start[i] : set_start[i] + set_size[i]]`. Choose sets with
        `isel(set=...)` or `sel(set=...)`. Frames of further shapes are in `frames_1`, `frames_2`
        and so on, and `set_array` names each set's variable. The other variables are these:

        - For each set: `set`, `subject`, `scenario`, `source` and `digest`.
        - For each frame: `frame_number`, from its file's name or its place in the video.
        - `splits` and `splits_test`, shaped (split, set), mark training and test sets.
        - For each pair: `pair_list`, `pair_first`, `pair_second`, `pair_same` and `pair_fold`.

        The attributes are `recipe`, `protocol`, `paper`, `departures`, `skipped`, `faceless` (the
        sets without a face) and `store`. `xarray.open_dataset` gives the same Dataset, but
        estimators then read its frames once more, to see whether you have changed them.

    Examples
    --------
    >>> from sfdl_dask import ingest, open_sets
    >>> _ = ingest([[[1, 2], [3, 4]], [[5, 6]]], "memory://opened", labels=["ann", "bob"])
    >>> open_sets("memory://opened")["set_size"].values.tolist()
    [2, 1]
    """
    store = open_store(location)
    index, sizes = store.index, store.index["set_size"]
    stored = [source for source in store.sets.sources if isinstance(source, StoredSet)]
    kinds = defaultdict(list)
    for i, source in enumerate(stored):
        kinds[source.part.frame_shape, source.part.dtype].append(i)

    hidden = ("part", "part_start", "frame_number")
    variables: dict[str, Any] = {n: (DIMENSIONS[n], v) for n, v in index.items() if n not in hidden}
    starts, homes = np.zeros_like(sizes), np.empty(len(sizes), object)
    for k, members in enumerate(kinds.values()):
        suffix = f"_{k}" if k else ""
        starts[members] = np.cumsum(sizes[members]) - sizes[members]
        homes[members] = f"frames{suffix}"
        numbers = index["frame_number"][np.repeat(homes == f"frames{suffix}", sizes)]
        variables[f"frames{suffix}"] = _lazy({int(starts[i]): stored[i] for i in members}, suffix)
        variables[f"frame_number{suffix}"] = (f"frame{suffix}", numbers)
        variables[f"frame{suffix}"] = (f"frame{suffix}", np.arange(len(numbers)))
    variables |= {"set_start": ("set", starts), "set_array": ("set", homes.astype(str))}
    attributes = {name: store.record[name] for name in ("recipe", "skipped")}
    attributes["faceless"] = store.faceless
    attributes |= store.experiment.attributes() | {"store": without_secrets(store.url)}
    return SetsDataset(variables, attrs=attributes)


def _lazy(sets: dict[int, StoredSet], suffix: str) -> xr.Variable:
    runs = [list(run) for _, run in groupby(sets.values(), lambda stored: stored.part)]
    part = runs[0][0].part
    name = "frames-" + digest(part.store, [(s.part.path, s.digest) for s in sets.values()])
    keys = [(name, i, *(0 for _ in part.frame_shape)) for i in range(len(runs))]
    graph = {key: Task(key, _read_run, run) for key, run in zip(keys, runs, strict=True)}
    lengths = tuple(sum(stored.size for stored in run) for run in runs)
    chunks = (lengths, *((n,) for n in part.frame_shape))
    frames = dask.array.Array(graph, name, chunks, dtype=part.dtype)
    dimensions = [d + suffix for d in ("frame", *frame_dimensions(part.frame_shape))]
    return xr.Variable(dimensions, frames, encoding={"origin": _Origin(name, sets)})


def _read_run(run: list[StoredSet]) -> np.ndarray:
    return np.concatenate(read_stored(run))


def open_without_dask(location: Location) -> xr.Dataset:
    """`open_sets` as xarray wants it of a backend, which leaves chunking to the caller."""
    dataset = open_sets(location)
    for variable in dataset.variables.values():
        if origin := variable.encoding.get("origin"):
            variable.encoding["preferred_chunks"] = dict(variable.chunksizes)
            variable.data = indexing.LazilyIndexedArray(_StoredFrames(variable, origin.sets))
    return dataset


class _StoredFrames(BackendArray):
    def __init__(self, frames: xr.Variable, sets: dict[int, StoredSet]) -> None:
        self.shape, self.dtype = frames.shape, frames.dtype
        self._starts, self._sets = np.array(list(sets)), list(sets.values())

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        support = indexing.IndexingSupport.OUTER_1VECTOR
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        """Whole sets are read, since a digest covers a set."""
        chosen, *rest = key
        is_slice = isinstance(chosen, slice)
        numbers = np.arange(*chosen.indices(self.shape[0])) if is_slice else np.ravel(chosen)
        owners = np.searchsorted(self._starts, numbers, "right") - 1
        frames = np.empty((len(numbers), *self.shape[1:]), self.dtype)
        if len(numbers):
            needed, places = np.unique(owners, return_inverse=True)
            sets = [self._sets[i] for i in needed]
            starts = np.cumsum([0, *(stored.size for stored in sets)])
            frames = _read_run(sets)[starts[places] + numbers - self._starts[owners]]
        for axis, index in reversed(list(enumerate(rest, 1))):
            frames = frames[(slice(None),) * axis + (index,)]
        return frames if is_slice or np.ndim(chosen) else frames[0]


def _column(dataset: xr.Dataset, name: str, default: Any = None) -> np.ndarray:
    """A variable with one entry a set, also after `isel(set=3)` has dropped that dimension."""
    if name not in dataset.variables and default is None:
        raise InputError(f"The Dataset has no variable {name!r}. Open a store with open_sets.")
    values = np.asarray(dataset.variables.get(name, default))
    if values.ndim > 1:
        raise InputError(f"The Dataset's {name!r} must have the dimension 'set' alone.")
    values = np.broadcast_to(values, dataset.sizes.get("set", 1))
    plain = values.tolist() if values.dtype.kind in "OT" else values.copy()
    return one_for_each_set(plain, name, len(values))


def _frames(dataset: xr.Dataset, name: str) -> xr.Variable:
    if name not in dataset.variables:
        raise InputError(f"The Dataset has no variable {name!r}. Open a store with open_sets.")
    frames, dimension = dataset.variables[name], name.replace("frames", "frame")
    whole = dimension in frames.dims and "set" not in frames.dims
    if whole and dimension in dataset.coords:
        whole = np.array_equal(dataset[dimension], np.arange(frames.sizes[dimension]))
    if not whole:
        raise InputError(
            f"The Dataset's {name!r} no longer lines up with its sets. Choose sets with "
            "isel(set=...) or sel(set=...), or pass a list of arrays."
        )
    return frames.transpose(dimension, ...) if frames.dims[0] != dimension else frames


def sets_of(dataset: xr.Dataset) -> Sets:
    """Sets that workers read from the store or, if the frames were changed, the changed frames."""
    sizes = _column(dataset, "set_size").astype(np.int64)
    starts = _column(dataset, "set_start", np.cumsum(sizes) - sizes).astype(np.int64)
    homes = _column(dataset, "set_array", "frames")
    names = _column(dataset, "set", np.arange(len(sizes))).astype(str)
    frames = {home: _frames(dataset, home) for home in set(homes.tolist())}
    places = list(zip(homes.tolist(), starts.tolist(), sizes.tolist(), strict=True))
    if "set_start" not in dataset and frames and sizes.sum() != len(frames["frames"]):
        raise InputError("The Dataset's 'set_size' does not add up to its number of frames.")

    origins = {home: _unchanged(variable) for home, variable in frames.items()}
    stored = [origins[home].get(start) for home, start, _ in places]
    intact = [s for s, size in zip(stored, sizes, strict=True) if s and s.size == size]
    subjects, scenarios = _column(dataset, "subject", ""), _column(dataset, "scenario", "video")
    recipe = dataset.attrs.get("recipe", {})
    if len(intact) == len(stored):
        return Sets(
            names, subjects, scenarios, np.array([s.digest for s in intact]), intact, recipe
        )

    if any(not 0 <= start <= len(frames[home]) - size for home, start, size in places):
        raise InputError("The Dataset's sets reach past its frames. Choose with isel(set=...).")
    sources: list[Source] = []
    digests = []
    for (home, start, _), name, array in zip(places, names, _loaded(frames, places), strict=True):
        digests.append(array_digest(array := checked_frames(array, name)))
        origin = frames[home].encoding.get("origin")
        same = origin.sets.get(start) if origin else None
        sources.append(same if same and same.digest == digests[-1] else InMemory(array))
    return Sets(names, subjects, scenarios, np.array(digests), sources, recipe)


def _unchanged(frames: xr.Variable) -> dict[int, StoredSet]:
    origin = frames.encoding.get("origin")
    return origin.sets if origin and origin.dask_name == _dask_name(frames) else {}


def _dask_name(frames: xr.Variable) -> str:
    return frames.data.name if frames.chunks else ""


def _loaded(frames: dict[str, xr.Variable], places: list[tuple[str, int, int]]) -> Iterator[Any]:
    """One set at a time, unless the frames are computed and the sets may share that work."""
    slices = (frames[home][start : start + size] for home, start, size in places)
    if all(_dask_name(v).partition("-")[0] in ("", "open_dataset") for v in frames.values()):
        return (piece.to_numpy() for piece in slices)
    return iter(dask.compute(*(piece.data for piece in slices), traverse=False))


def experiment_of(dataset: xr.Dataset) -> Experiment:
    """The Dataset's splits, pair lists, protocol, paper parameters and departures."""
    arrays = {
        name: dataset.variables[name].set_dims(dimensions).to_numpy()
        for name, dimensions in DIMENSIONS.items()
        if name in dataset.variables and dimensions[0] in ("split", "pair")
    }
    return Experiment.of(dataset.attrs, arrays)
