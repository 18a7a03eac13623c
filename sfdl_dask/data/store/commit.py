"""What stores and models share: a Zarr group whose attributes are a commit record.

The record names one generation of arrays and holds their digests. A writer adds a new generation
and switches to it with one small write, so that readers see the old contents or the new.
"""

import json
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

import fsspec
import numpy as np

from sfdl_dask import __version__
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

Record = dict[str, Any]
Upgrade = Callable[[Record, dict[str, np.ndarray]], tuple[Record, dict[str, np.ndarray]]]

_BROKEN_ARRAY = (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError, RuntimeError)


def read_group(url: str) -> Record | None:
    """The attributes of the Zarr group at `url`, or None if there is none."""
    try:
        fs, path = fsspec.url_to_fs(url)
        content = fs.cat_file(f"{path}/zarr.json")
    except (FileNotFoundError, NotADirectoryError):
        return None
    except Exception as error:  # each file system has errors of its own
        raise InputError(without_secrets(f"Cannot read {url} ({error}).")) from None
    try:
        return dict(json.loads(content).get("attributes", {}))
    except (ValueError, TypeError, AttributeError) as error:
        raise _damaged(url, f"its zarr.json cannot be read ({error})") from error


def write_group(url: str, attributes: Record) -> None:
    group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    write_atomically(f"{url}/zarr.json", json.dumps(group, default=plain).encode())


def remove_unused(url: str, form: str, used: Collection[str]) -> None:
    """Delete the folder's entries whose names have this form, but for those `used`."""
    fs, path = fsspec.url_to_fs(url)
    fs.invalidate_cache()
    for entry in fs.ls(path, detail=False):
        name = entry.rpartition("/")[2]
        if re.fullmatch(form, name) and name not in used:
            fs.rm(entry, recursive=True)


def _damaged(location: Location, cause: str) -> InputError:
    return InputError(f"{without_secrets(location)} is damaged: {cause}.")


def _digest_of(array: np.ndarray) -> str:
    return digest(array) if array.dtype.kind in "TO" else array_digest(array)


@dataclass(frozen=True)
class Format:
    """A `kind` of group that `command` makes.

    The record's attribute `pointer` names the generation, which starts with `prefix`, and is
    absent until the first commit. `fields` are its other attributes.

    Formats 1 to `version` open, and `upgrades[n]` turns contents of format n into those of n + 1.
    A commit writes `version`, unless its record has a `format_version` of its own.
    """

    kind: str
    command: str
    pointer: str
    prefix: str
    fields: tuple[str, ...]
    version: int = 1
    upgrades: Mapping[int, Upgrade] = field(default_factory=dict)

    def read(self, location: Location) -> Record | None:
        """The record, complete or not, or None where there is nothing of this kind."""
        record = read_group(locate(location))
        if record is None or record.get("format") != f"sfdl-{self.kind}":
            return None
        if (version := record.get("format_version")) not in range(1, self.version + 1):
            if not isinstance(version, int):
                raise _damaged(location, "its zarr.json has no format_version")
            shown = without_secrets(location)
            raise InputError(f"{shown} has format {version}. Upgrade sfdl_dask.")
        return record

    def open(self, location: Location) -> tuple[Record, dict[str, np.ndarray]]:
        """The complete record and its arrays, checked against their digests."""
        url, shown, record = locate(location), without_secrets(location), self.read(location)
        if record is None:
            fs, path = fsspec.url_to_fs(url)
            problem = f"is not a {self.kind}" if fs.exists(path) else "does not exist"
            raise InputError(f"{shown} {problem}. Make a {self.kind} with `{self.command}`.")
        if self.pointer not in record:
            raise InputError(f"{shown} is incomplete. Run the same `{self.command}` again.")
        if missing := [name for name in (*self.fields, "digests") if name not in record]:
            raise _damaged(location, f"its zarr.json has no {missing[0]!r}")
        if record.get("record_digest") not in (None, self._record_digest(record)):
            raise _damaged(location, "its zarr.json has been edited")
        arrays = {
            name: _read_array(location, f"{record[self.pointer]}/{name}", expected)
            for name, expected in record["digests"].items()
        }
        for version in range(record["format_version"], self.version):
            if version in self.upgrades:
                record, arrays = self.upgrades[version](record, arrays)
        return record, arrays

    def _record_digest(self, record: Record) -> str:
        values = [record[name] for name in (*self.fields, "digests")]
        return digest(json.loads(json.dumps(values, default=plain)))  # as a reader will find them

    def check_destination(self, location: Location, replace: bool, remedy: str) -> str | None:
        """Refuse a place where writing would destroy something. Gives the generation there."""
        record, shown = self.read(location), without_secrets(location)
        fs, path = fsspec.url_to_fs(locate(location))
        if record is None and fs.exists(path):
            names = (entry.rpartition("/")[2] for entry in fs.ls(path, detail=False))
            if fs.isfile(path) or not all(map(_is_trace, names)):
                raise InputError(f"{shown} exists and is not a {self.kind}. Choose another place.")
        if record and self.pointer in record and not replace:
            raise InputError(f"{shown} already holds a {self.kind}. {remedy}")
        return record.get(self.pointer) if record else None

    def claim(self, url: str) -> None:
        """Mark a new folder as ours, so that a killed write can be repeated."""
        if self.read(url) is None:
            write_group(url, {"format": f"sfdl-{self.kind}", "format_version": 1})

    def commit(
        self,
        url: str,
        record: Record,
        arrays: Mapping[str, np.ndarray],
        replaces: str | None,
        dimensions: Mapping[str, tuple[str, ...]] | None = None,
    ) -> Record:
        """Write a generation, switch to it from the one it `replaces`, and drop all others."""
        import zarr

        generation = self.prefix + uuid4().hex[:12]
        write_group(f"{url}/{generation}", {})
        for name, array in arrays.items():
            with writing(url):
                zarr.create_array(
                    f"{url}/{generation}/{name}",
                    data=array,
                    chunks=array.shape if dimensions else "auto",
                    dimension_names=dimensions[name] if dimensions else None,
                    zarr_format=3,
                )
        if (self.read(url) or {}).get(self.pointer) != replaces:
            raise InputError(f"Another run changed {without_secrets(url)}. Run this one again.")
        record = record | {
            "format": f"sfdl-{self.kind}",
            "format_version": record.get("format_version", self.version),
            "written_by": __version__,
            self.pointer: generation,
            "digests": {name: _digest_of(array) for name, array in arrays.items()},
        }
        record["record_digest"] = self._record_digest(record)
        write_group(url, record)
        remove_unused(url, self.prefix + "[0-9a-f]{12}", [generation])
        return record


def _is_trace(name: str) -> bool:
    """Whether a killed write, or a file manager that showed the folder, left this."""
    return name.endswith(".partial") or name.lower() in (".ds_store", "thumbs.db", "desktop.ini")


def _read_array(location: Location, path: str, expected: str) -> np.ndarray:
    import zarr

    with suppress(*_BROKEN_ARRAY):
        stored = zarr.open_array(f"{locate(location)}/{path}", mode="r", zarr_format=3)
        array = np.asarray(stored[...])
        if _digest_of(array) == expected:  # a lost chunk reads as zeros
            return np.array(array.tolist(), str) if array.dtype.kind in "TO" else array
    raise _damaged(location, f"{path} has changed")
