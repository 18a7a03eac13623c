"""A store's commit record and index. docs/formats/store.md describes the format."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from uuid import uuid4

import fsspec
import numpy as np

from sfdl_dask import __version__
from sfdl_dask.data.experiment import Experiment
from sfdl_dask.data.parts import Part, StoredSet
from sfdl_dask.data.sets import Sets
from sfdl_dask.errors import InputError
from sfdl_dask.runtime.storage import (
    Location,
    array_digest,
    digest,
    locate,
    plain,
    without_secrets,
    write_atomically,
    writing,
)

FORMAT, VERSION = "sfdl-store", 1
PARTS, _INDEX = "parts", "index-"

SET_VARIABLES = ("set", "subject", "scenario", "source", "digest", "set_size", "part", "part_start")
DIMENSIONS = {
    **dict.fromkeys(SET_VARIABLES, ("set",)),
    "frame_number": ("frame",),
    "split": ("split",),
    "splits": ("split", "set"),
    "splits_test": ("split", "set"),
    **{f"pair_{column}": ("pair",) for column in ("list", "first", "second", "same", "fold")},
}


@dataclass(frozen=True, eq=False)
class Store:
    """Everything in a store but its frames."""

    url: str
    record: dict[str, Any]
    index: dict[str, np.ndarray]

    @cached_property
    def sets(self) -> Sets:
        index = self.index
        parts = [Part.of(self.url, entry) for entry in self.record["parts"]]
        columns = (index[name].tolist() for name in ("part_start", "set_size", "digest", "set"))
        sources = list(map(StoredSet, (parts[i] for i in index["part"]), *columns))
        labels = index["set"], index["subject"], index["scenario"], index["digest"]
        return Sets(*labels, sources, self.record["recipe"])

    @cached_property
    def experiment(self) -> Experiment:
        return Experiment.of(self.record, self.index)


def read_group(url: str) -> dict[str, Any] | None:
    """The attributes of the Zarr group at `url`, or None if there is none."""
    fs, path = fsspec.url_to_fs(url)
    try:
        return dict(json.loads(fs.cat_file(f"{path}/zarr.json"))["attributes"])
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return None


def write_group(url: str, attributes: dict[str, Any]) -> None:
    group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    write_atomically(f"{url}/zarr.json", json.dumps(group, default=plain).encode())


def read_record(location: Location) -> dict[str, Any] | None:
    """The commit record, complete or not, or None where there is no store."""
    record = read_group(locate(location))
    if record is None or record.get("format") != FORMAT:
        return None
    if record["format_version"] > VERSION:
        shown = without_secrets(location)
        raise InputError(f"{shown} has format {record['format_version']}. Upgrade sfdl_dask.")
    return record


def is_store(location: Location) -> bool:
    return read_record(location) is not None


def open_store(location: Location) -> Store:
    url, shown = locate(location), without_secrets(location)
    record = read_record(location)
    if record is None:
        fs, path = fsspec.url_to_fs(url)
        problem = "is not a store" if fs.exists(path) else "does not exist"
        raise InputError(f"{shown} {problem}. Make a store with `sfdl ingest`.")
    if "index" not in record:
        raise InputError(f"{shown} is incomplete. Run the same `sfdl ingest` again to finish it.")
    index = {}
    for name, expected in record["digests"].items():
        array = _read_variable(f"{url}/{record['index']}/{name}")
        if array is None or _variable_digest(array) != expected:  # a lost chunk reads as zeros
            raise InputError(f"{shown} is damaged: {record['index']}/{name} has changed.")
        index[name] = array
    return Store(url, record, index)


def _read_variable(url: str) -> np.ndarray | None:
    import zarr

    try:
        array = np.asarray(zarr.open_array(url, mode="r", zarr_format=3)[...])
    except (FileNotFoundError, ValueError, RuntimeError):
        return None
    return np.array(array.tolist(), str) if array.dtype.kind in "TO" else array


def _variable_digest(array: np.ndarray) -> str:
    return digest(array) if array.dtype.kind == "U" else array_digest(array)


def check_destination(location: Location, *, append: bool, overwrite: bool) -> str | None:
    """Refuse a place where writing would destroy something. Gives the index there, if any."""
    record, shown = read_record(location), without_secrets(location)
    if append and overwrite:
        raise InputError("Give only one of --append and --overwrite.")
    fs, path = fsspec.url_to_fs(locate(location))
    if record is None and fs.exists(path):
        entries = fs.ls(path, detail=False)
        if fs.isfile(path) or not all(entry.endswith(".partial") for entry in entries):
            raise InputError(f"{shown} exists and is not a store. Choose another place.")
    if record and "index" in record and not (append or overwrite):
        raise InputError(
            f"{shown} already holds a store. Add to it with --append, or replace it with "
            "--overwrite."
        )
    return record.get("index") if record else None


def claim(url: str) -> None:
    """Mark a new folder as an incomplete store. An old store stays whole until `commit`."""
    if not is_store(url):
        write_group(url, {"format": FORMAT, "format_version": VERSION})
    write_group(f"{url}/{PARTS}", {})


def commit(
    url: str, record: dict[str, Any], index: dict[str, np.ndarray], *, replaces: str | None
) -> Store:
    """Write the index beside the old one, switch with one small write, and drop what is unused."""
    import zarr

    generation = _INDEX + uuid4().hex[:12]
    write_group(f"{url}/{generation}", {})
    for name, array in index.items():
        data = array.astype(np.dtypes.StringDType()) if array.dtype.kind == "U" else array
        place = f"{url}/{generation}/{name}"
        with writing(url):
            zarr.create_array(
                place, data=data, chunks=data.shape, dimension_names=DIMENSIONS[name], zarr_format=3
            )
    if (read_record(url) or {}).get("index") != replaces:
        raise InputError(f"Another ingest changed {without_secrets(url)}. Run this one again.")
    record = record | {
        "format": FORMAT,
        "format_version": VERSION,
        "written_by": __version__,
        "index": generation,
        "digests": {name: _variable_digest(array) for name, array in index.items()},
    }
    write_group(url, record)
    _remove_unused(url, {generation, *(entry["path"].split("/")[1] for entry in record["parts"])})
    return Store(url, record, index)


def _remove_unused(url: str, used: set[str]) -> None:
    fs, root = fsspec.url_to_fs(url)
    fs.invalidate_cache()
    indexes = [e for e in fs.ls(root, detail=False) if e.rsplit("/", 1)[-1].startswith(_INDEX)]
    for entry in indexes + fs.ls(f"{root}/{PARTS}", detail=False):
        if entry.rsplit("/", 1)[-1] not in used | {"zarr.json"}:
            fs.rm(entry, recursive=True)
