""".npz and .npy files of images or features."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from sfdl_dask.data.experiment import Experiment
from sfdl_dask.data.files import stamp
from sfdl_dask.data.ingest.arrays import Array
from sfdl_dask.data.ingest.clips import Clip, Content, Found, Prepared, Unreadable
from sfdl_dask.data.ingest.lists import as_text
from sfdl_dask.data.recipe import Recipe, check_set_size
from sfdl_dask.data.sets import is_colour_photo, listed
from sfdl_dask.errors import InputError

_FRAMES = ("frames", "features", "embeddings")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        pickled = "pickle" in str(error)
        cause = "it holds objects, and pickles are never loaded. Save text with astype(str)"
        raise Unreadable(str(path), cause if pickled else error) from error


def one_for_each(values: Any, what: str, n_sets: int, source: object) -> list[str]:
    text = as_text(values)
    if len(text) != n_sets:
        raise InputError(f"{source} has {n_sets} sets, but {what} has {len(text)} entries.")
    return text


def _stream(path: Path, member: str, sizes: np.ndarray) -> Iterator[np.ndarray]:
    """A member's sets one by one, so that a file larger than memory can be read."""
    with _reading(path), zipfile.ZipFile(path) as archive, archive.open(f"{member}.npy") as file:
        wide = npy.read_magic(file) != (1, 0)
        shape, fortran, dtype = (npy.read_array_header_2_0 if wide else npy.read_array_header_1_0)(
            file
        )
        if len(shape) < 2 or shape[0] != sizes.sum():
            raise InputError(
                f"{path}: set_size adds up to {sizes.sum()} frames, but {member} has shape {shape}."
            )
        if fortran or dtype.hasobject:
            file.seek(0)
            yield from np.split(npy.read_array(file), np.cumsum(sizes)[:-1])
            return
        for size in sizes.tolist():
            content = file.read(size * math.prod(shape[1:]) * dtype.itemsize)
            yield np.frombuffer(content, dtype).reshape(size, *shape[1:])


def holds_many_sets(path: Path) -> bool:
    if path.suffix.lower() != ".npz":
        return False
    with _reading(path), zipfile.ZipFile(path) as archive:
        return "set_size.npy" in archive.namelist()


def read_one_set(path: Path) -> np.ndarray:
    """The only array of a .npy or .npz file. A vector is one frame's features."""
    if holds_many_sets(path):
        raise InputError(f"{path} holds many sets. Ingest it by itself, with --append if need be.")
    with _reading(path):
        loaded = np.load(path)
        if not isinstance(loaded, np.ndarray):
            with loaded:
                names = [name for name in _FRAMES if name in loaded] or loaded.files
                if len(names) != 1:
                    raise InputError(f"{path} holds the arrays {names}; expected one, or 'frames'.")
                loaded = loaded[names[0]]
    return np.atleast_2d(loaded)


def _is_one_image(frame: np.ndarray) -> bool:
    """A matrix of integers is a picture, and one of floats holds features."""
    return is_colour_photo(frame) or (
        frame.ndim == 2 and len(frame) > 1 and frame.dtype.kind != "f"
    )


@dataclass(frozen=True)
class ArrayFiles(Content):
    """One set in .npy or .npz files, which the worker opens."""

    paths: list[str]

    @property
    def length(self) -> int:
        return 16 + len(self.paths)

    def fingerprint(self) -> Any:
        return list(map(stamp, self.paths))

    def prepare(self, recipe: Recipe, skip_bad: bool) -> Prepared:
        arrays = [read_one_set(Path(path)) for path in self.paths]
        if len(arrays) > 1:  # a frame to a file
            arrays = [array[None] if _is_one_image(array) else array for array in arrays]
        for path, array in zip(self.paths, arrays, strict=True):
            if array.shape[1:] != arrays[0].shape[1:]:
                raise InputError(f"{path} and {self.paths[0]} hold frames of different sizes.")
        return Array.of(np.concatenate(arrays), self.paths[0]).prepare(recipe, skip_bad)


def read_numpy(path: Path, labels: Any = None) -> Found:
    """`frames` with `set_size` and `subject`, or a .npy array with a label for each row."""
    if not holds_many_sets(path):
        if labels is None:
            raise InputError(
                f"{path} does not say which frames form a set or whom they show. Expected a .npz "
                "with frames (or features), set_size and subject; or give --labels, with a "
                "subject for each row; or keep one file a set, as subject/set.npy."
            )
        rows = read_one_set(path)
        # With three dimensions, rows of bytes are images and rows of floats are sets of features.
        single = rows.ndim == 2 or (rows.ndim == 3 and rows.dtype.kind != "f")
        return read_arrays(list(rows[:, None] if single else rows), labels, str(path))

    with _reading(path), np.load(path) as file:
        member = next((name for name in _FRAMES if name in file), None)
        if member is None:
            raise InputError(f"{path} has no array 'frames' or 'features', only {file.files}.")
        known = ("set_size", "subject", "scenario", "set_name", "splits")
        table = {name: file[name] for name in known if name in file}
    sizes = table.pop("set_size")
    if sizes.ndim != 1 or sizes.dtype.kind not in "iuf" or (sizes % 1).any() or (sizes < 0).any():
        raise InputError(f"{path}: set_size must be a list of frame counts.")
    check_set_size(int(sizes.max(initial=0)), f"A set of {path}")
    splits = np.atleast_2d(table.pop("splits", []))
    if splits.size and (splits.shape[1:] != sizes.shape or not np.isin(splits, (0, 1)).all()):
        raise InputError(f"{path}: splits must be true or false, shaped (splits, {len(sizes)}).")
    table = {"set_name": [""] * len(sizes), "scenario": ["video"] * len(sizes)} | table
    table["subject"] = table.get("subject", [""] * len(sizes)) if labels is None else labels
    text = {name: one_for_each(values, name, len(sizes), path) for name, values in table.items()}

    def clips() -> Iterator[Clip]:
        for i, frames in enumerate(_stream(path, member, sizes.astype(np.int64))):
            source = f"{path}[{i}]"
            content = Array.of(frames, source)
            yield Clip(
                text["set_name"][i], text["subject"][i], source, content, text["scenario"][i]
            )

    experiment = Experiment.of({}, {"splits": splits} if splits.size else {})
    return Found("npz", clips(), experiment=lambda _: experiment)


def read_arrays(sets: Any, labels: Any, source: str = "arrays") -> Found:
    """Sets that are already in memory."""
    sets = listed(sets)
    subjects = one_for_each(
        [""] * len(sets) if labels is None else labels, "labels", len(sets), source
    )
    clips = [
        Clip("", subject, f"{source}[{i}]", Array.of(frames, f"{source}[{i}]"))
        for i, (frames, subject) in enumerate(zip(sets, subjects, strict=True))
    ]
    return Found("arrays", clips)
