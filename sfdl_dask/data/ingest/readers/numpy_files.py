"""NumPy arrays: many sets packed in a .npz file, one set in files of its own, and lists."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from sfdl_dask.data.experiment import Experiment, checked_splits
from sfdl_dask.data.files import stamp
from sfdl_dask.data.ingest.arrays.axes import Arrangement
from sfdl_dask.data.ingest.arrays.files import NumpyFile, contents
from sfdl_dask.data.ingest.arrays.frames import Array, Levels, array_clip
from sfdl_dask.data.ingest.clips import Clip, Content, Found, Prepared, Request, Unreadable
from sfdl_dask.data.ingest.labels import given_names, label_variables, one_for_each, subjects_in
from sfdl_dask.data.recipe import Recipe, check_set_size
from sfdl_dask.data.sets import checked_frames, listed
from sfdl_dask.errors import InputError

FRAMES = ("frames", "features", "embeddings")


def holds_many_sets(path: Path) -> bool:
    """Whether this is a .npz file with the sizes of its sets, or with a label for each row."""
    if path.suffix.lower() != ".npz":
        return False
    file = NumpyFile(path)
    labels = [name for name in label_variables(file) if name not in ("id", "ids")]
    return "set_size" in file.outline or any(file.outline[name].size > 1 for name in labels)


def _only_array(path: str, arrangement: Arrangement) -> np.ndarray:
    file = NumpyFile(Path(path))
    if "set_size" in file.outline:
        raise InputError(f"{path} holds many sets. Ingest it by itself, with --append if need be.")
    names = [name for name in FRAMES if name in file.outline] or list(file.outline)
    if len(names) != 1:
        raise Unreadable(path, f"it holds {contents(file)}; expected one array, or 'frames'")
    arrangement.check(file.outline[names[0]])
    array = file.load(names)[names[0]]
    if not (array.size and array.dtype.kind in "biuf" and np.isfinite(array).all()):
        raise Unreadable(path, "it is empty, or holds NaN, infinite values or text")
    return array


@dataclass(frozen=True)
class ArrayFiles(Content):
    """One set in .npy or .npz files, which the worker opens. Several files are a frame each."""

    paths: list[str]
    axes: str | None = None

    @property
    def length(self) -> int:
        return 16 + len(self.paths)

    def fingerprint(self) -> Any:
        return [list(map(stamp, self.paths)), self.axes]

    def prepare(self, recipe: Recipe, skip_bad: bool) -> Prepared:
        arrangement = Arrangement(self.paths[0], self.axes, 0 if self.paths[1:] else None)
        arrays, skipped = {}, []
        for path in self.paths:
            try:
                arrays[path] = _only_array(path, arrangement)
            except Unreadable as error:
                if not skip_bad:
                    raise
                skipped.append(error.entry())
        if not arrays:
            return Prepared(skipped=skipped)
        pieces = arrangement.sets(list(arrays.values()))
        for path, piece in zip(arrays, pieces, strict=True):
            if piece.shape[1:] != pieces[0].shape[1:]:
                raise InputError(f"{path} and {self.paths[0]} hold frames of different sizes.")
        prepared = Array.of(np.concatenate(pieces), self.paths[0]).prepare(recipe, skip_bad)
        prepared.skipped = skipped
        return prepared


def _set_sizes(file: NumpyFile, member: str) -> np.ndarray:
    sizes, shape = file.load(["set_size"])["set_size"], file.outline[member].shape
    if sizes.ndim != 1 or sizes.dtype.kind not in "iuf" or (sizes % 1).any() or (sizes < 0).any():
        raise InputError(f"{file.path}: set_size must be a list of frame counts.")
    check_set_size(int(sizes.max(initial=0)), f"A set of {file.path}")
    if len(shape) < 2 or shape[0] != sizes.sum():
        raise InputError(
            f"{file.path}: set_size adds up to {sizes.sum()} frames, but {member} is {shape}."
        )
    return sizes.astype(np.int64)


def read_packed(file: NumpyFile, request: Request) -> Found:
    """The `frames` of all sets in order, with each set's `set_size` and subject. It is streamed."""
    path = file.path
    member = next((name for name in request.variables or FRAMES if name in file.outline), None)
    if member is None:
        raise InputError(
            f"{path} holds {contents(file)}. Name the frames or features with --variables NAME."
        )
    sizes, declared = _set_sizes(file, member), file.outline[member]
    usual = {2: "td", 3: "thw"}.get(declared.ndim)
    arrangement = Arrangement(f"{path}:{member}", request.axes or usual)
    arrangement.check(declared[:1])
    table = file.load([n for n in ("scenario", "set_name", "splits") if n in file.outline])
    splits = checked_splits(table.pop("splits", []), [""] * len(sizes))
    table = {"set_name": np.full(len(sizes), ""), "scenario": np.full(len(sizes), "video")} | table
    text = {name: one_for_each(values, name, len(sizes), path) for name, values in table.items()}
    labels = subjects_in(file, request.labels, label_variables(file), lambda _: True)
    what = "subject" if request.labels is None else "labels"
    subjects = one_for_each(labels or [""] * len(sizes), what, len(sizes), path)

    def sets() -> Iterator[np.ndarray]:
        return (arrangement.sets([frames])[0] for frames in file.stream(member, sizes))

    def clips() -> Iterator[Clip]:
        levels = Levels() if declared.ndim == 2 or declared.dtype == np.uint8 else Levels.of(sets())
        for i, frames in enumerate(sets()):
            clip = array_clip(frames, subjects[i], f"{path}[{i}]", levels, request.skip_bad)
            yield replace(clip, name=text["set_name"][i], scenario=text["scenario"][i])

    return Found("npz", clips(), experiment=lambda _: Experiment(splits=splits))


def read_arrays(sets: Any, request: Request) -> Found:
    """Sets that are already in memory: a list of arrays, or one array with a row for each."""
    stacked = None
    if isinstance(sets, np.ndarray) and sets.dtype.kind != "O":
        stacked = max((request.axes or "").find("n"), 0)
        sets = np.moveaxis(sets, stacked, 0)
    arrays = [
        one if isinstance(one, np.ndarray) else _as_array(one, f"arrays[{i}]")
        for i, one in enumerate(listed(sets))
    ]
    if isinstance(request.labels, str):
        raise InputError(f"The file of labels {request.labels} does not exist.")
    labels = [""] * len(arrays) if request.labels is None else given_names(request.labels)
    subjects = one_for_each(labels, "labels", len(arrays), "arrays")
    arrays = Arrangement("The source", request.axes, stacked).sets(arrays)
    alike = len({array.dtype for array in arrays}) == 1
    levels = Levels.of(array for array in arrays if array.ndim > 2) if alike else None
    clips = [
        array_clip(frames, subject, f"arrays[{i}]", levels, request.skip_bad)
        for i, (frames, subject) in enumerate(zip(arrays, subjects, strict=True))
    ]
    return Found("arrays", clips)


def _as_array(frames: Any, name: str) -> np.ndarray:
    """Tensors convert themselves, whatever their axes. Anything else must be a set as it stands."""
    return np.asarray(frames) if hasattr(frames, "__array__") else checked_frames(frames, name)
