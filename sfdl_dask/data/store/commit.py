"""What stores and models share: a Zarr group whose attributes are a commit record.

The record names one generation of arrays and holds their digests. A writer adds a new generation
and switches to it with one small write, so that readers see the old contents or the new.
"""

import errno
import json
import logging
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

import numpy as np
from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper

from sfdl_dask import __version__
from sfdl_dask.errors import InputError
from sfdl_dask.runtime.commit import LOCK, Conflict, locked, update
from sfdl_dask.runtime.storage import (
    PARTIAL,
    Like,
    Location,
    access,
    array_digest,
    check_writable,
    digest,
    filesystem,
    flush,
    locate,
    names,
    on_disk,
    plain,
    read_file,
    remove,
    without_secrets,
    write_atomically,
)

Record = dict[str, Any]
Upgrade = Callable[[Record, dict[str, np.ndarray]], tuple[Record, dict[str, np.ndarray]]]

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_BROKEN_ARRAY = (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError, RuntimeError)


def read_group(url: str) -> Record | None:
    """The attributes of the Zarr group at `url`, or None if there is none."""
    try:
        content = read_file(f"{url}/zarr.json")
    except Exception as error:  # each file system has errors of its own
        raise InputError(without_secrets(f"Cannot read {url} ({error}).")) from None
    return None if content is None else _attributes(url, content)


def _attributes(url: str, content: bytes) -> Record:
    try:
        return dict(json.loads(content).get("attributes", {}))
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise _damaged(url, f"its zarr.json cannot be read ({error})") from error


def _group(attributes: Record) -> bytes:
    group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    return json.dumps(group, default=plain).encode()


def write_group(url: str, attributes: Record, like: Like) -> None:
    write_atomically(f"{url}/zarr.json", _group(attributes), like)


def write_array(url: str, like: Like, **definition: Any) -> None:
    """`zarr.create_array`, but Zarr's own stores would leave the files open to all."""
    import zarr

    files: dict[str, Any] = {}
    zarr.create_array(files, zarr_format=3, **definition)
    for key, content in files.items():
        write_atomically(f"{url}/{key}", content.to_bytes(), like)


def entries(url: str, form: str) -> list[str]:
    """The folder's entries whose names have this form. Users may keep others there."""
    return [f"{url}/{name}" for name in names(url) if re.fullmatch(form, name)]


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
    Other folders that records share and drop are listed by `data_at(url)`, and those that one
    record needs by `data_of(url, record)`.
    """

    kind: str
    command: str
    pointer: str
    prefix: str
    fields: tuple[str, ...]
    version: int = 1
    upgrades: Mapping[int, Upgrade] = field(default_factory=dict)
    data_at: Callable[[str], list[str]] = lambda url: []
    data_of: Callable[[str, Record], Collection[str]] = lambda url, record: ()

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
        while True:
            record = self._complete_record(location)
            try:
                arrays = {
                    name: _read_array(location, f"{record[self.pointer]}/{name}", expected)
                    for name, expected in record["digests"].items()
                }
                break
            except (InputError, OSError):
                if self.generation(location) == record[self.pointer]:  # else a commit removed them
                    raise
        for version in range(record["format_version"], self.version):
            if version in self.upgrades:
                record, arrays = self.upgrades[version](record, arrays)
        return record, arrays

    def generation(self, location: Location) -> str | None:
        return (self.read(location) or {}).get(self.pointer)

    def _complete_record(self, location: Location) -> Record:
        url, shown, record = locate(location), without_secrets(location), self.read(location)
        if record is None:
            fs, path = filesystem(url)
            problem = f"is not a {self.kind}" if fs.exists(path) else "does not exist"
            raise InputError(f"{shown} {problem}. Make a {self.kind} with `{self.command}`.")
        if self.pointer not in record:
            raise InputError(f"{shown} is incomplete. Run the same `{self.command}` again.")
        if missing := [name for name in (*self.fields, "digests") if name not in record]:
            raise _damaged(location, f"its zarr.json has no {missing[0]!r}")
        if record.get("record_digest") not in (None, self._record_digest(record)):
            raise _damaged(location, "its zarr.json has been edited")
        return record

    def _record_digest(self, record: Record) -> str:
        values = [record[name] for name in (*self.fields, "digests")]
        return digest(json.loads(json.dumps(values, default=plain)))  # as a reader will find them

    def check_destination(self, location: Location, replace: bool, remedy: str) -> None:
        """Refuse a place that cannot be written, or where writing would destroy something."""
        self._replaceable(location, replace, remedy)
        check_writable(location)

    def _replaceable(self, location: Location, replace: bool, remedy: str) -> str | None:
        record, shown = self.read(location), without_secrets(location)
        if record is None:
            fs, path = filesystem(location)
            is_taken = fs.isfile(path) or not all(map(_is_trace, names(location)))
            if (record := self.read(location)) is None and is_taken:  # or a rival has just begun
                raise InputError(f"{shown} exists and is not a {self.kind}. Choose another place.")
        if record and self.pointer in record and not replace:
            raise InputError(f"{shown} already holds a {self.kind}. {remedy}")
        return record.get(self.pointer) if record else None

    @contextmanager
    def changing(
        self, location: Location, replace: bool, remedy: str, like: Like = None
    ) -> Iterator[str | None]:
        """Wait for other writers, and give the generation that a commit inside `replaces`."""
        self.check_destination(location, replace, remedy)
        url = locate(location)
        with locked(url, like) as is_alone:
            replaces = self._replaceable(location, replace, remedy)
            try:
                yield replaces
            except OSError as error:
                record = self.read(url) or {}
                if record.get(self.pointer) != replaces:
                    raise Conflict.at(url) from error  # the winner has cleared our files away
                if is_alone and error.errno in _NO_ROOM:
                    _remove_all(self._unused(url, record))
                raise

    def claim(self, url: str, like: Like = None) -> None:
        """Mark a new folder as ours, so that a killed write can be repeated."""
        mark = _group({"format": f"sfdl-{self.kind}", "format_version": 1})
        update(f"{url}/zarr.json", lambda old: mark if old is None else None, access(url, like))

    def commit(
        self,
        url: str,
        record: Record,
        arrays: Mapping[str, np.ndarray],
        replaces: str | None,
        like: Like = None,
        dimensions: Mapping[str, tuple[str, ...]] | None = None,
    ) -> Record:
        """Write a generation, switch to it from the one it `replaces`, and drop what it lacks."""
        generation = self.prefix + uuid4().hex[:12]
        record = record | {
            "format": f"sfdl-{self.kind}",
            "format_version": record.get("format_version", self.version),
            "written_by": __version__,
            self.pointer: generation,
            "digests": {name: _digest_of(array) for name, array in arrays.items()},
        }
        record["record_digest"] = self._record_digest(record)

        def switch(old: bytes | None) -> bytes | None:
            current = _attributes(url, old or b"{}").get(self.pointer)
            if current not in (replaces, generation):  # ours, if a server's reply was lost
                raise Conflict.at(url)
            return None if current == generation else _group(record)

        allowed = access(url, like)
        try:
            write_group(f"{url}/{generation}", {}, allowed)
            for name, array in arrays.items():
                write_array(
                    f"{url}/{generation}/{name}",
                    allowed,
                    data=array,
                    chunks=array.shape if dimensions else "auto",
                    dimension_names=dimensions[name] if dimensions else None,
                )
            if replaces:  # or a power cut could take the old contents and the new
                for entry in self._used(url, record) - self._used(url, self.read(url) or {}):
                    flush(entry)
            # Listed first: whatever appears after the switch is the next writer's.
            unused = self._unused(url, record)
            update(f"{url}/zarr.json", switch, allowed)
        except BaseException:
            with suppress(OSError, InputError):
                if self.generation(url) != generation:
                    remove(f"{url}/{generation}")
            raise
        _remove_all(unused)
        return record

    def _used(self, url: str, record: Record) -> set[str]:
        if self.pointer not in record:
            return set()
        return {f"{url}/{record[self.pointer]}", *self.data_of(url, record)}

    def _unused(self, url: str, record: Record) -> set[str]:
        present = entries(url, self.prefix + "[0-9a-f]{12}") + self.data_at(url)
        return set(present) - self._used(url, record)


def _remove_all(unused: set[str]) -> None:
    for entry in unused:
        try:
            remove(entry)
        except OSError as error:
            if error.errno == errno.ENOTEMPTY:
                continue  # a rival, about to be refused, is still writing its draft
            message = f"{entry} is not needed, but could not be deleted ({error})."
            logging.getLogger(__name__).warning("%s", without_secrets(message))


def _is_trace(name: str) -> bool:
    """Whether a writer, or a file manager that showed the folder, left this."""
    return name.endswith(PARTIAL) or name.lower() in (LOCK, ".ds_store", "thumbs.db", "desktop.ini")


def _read_array(location: Location, path: str, expected: str) -> np.ndarray:
    import zarr

    fs, root = filesystem(location)
    store: Any = locate(location) if fs.async_impl else on_disk(location)
    if store is None:  # one connection, as FTP has, cannot serve Zarr's threads at once
        in_turn = AsyncFileSystemWrapper(fs, asynchronous=True, max_concurrent_tasks=1)
        store = zarr.storage.FsspecStore(in_turn, read_only=True, path=root)
    with suppress(*_BROKEN_ARRAY):
        stored = zarr.open_array(store, path=path, mode="r", zarr_format=3)
        array = np.asarray(stored[...])
        if _digest_of(array) == expected:  # a lost chunk reads as zeros
            return np.array(array.tolist(), str) if array.dtype.kind in "TO" else array
    raise _damaged(location, f"{path} has changed")
