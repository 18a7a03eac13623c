"""A results folder on any fsspec file system. docs/formats/results.md describes the format.

Every file is published whole, and a cell's name fixes its content, so jobs need no lock.
"""

import json
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import fsspec

from sfdl_dask.errors import InputError
from sfdl_dask.runtime.storage import Location, locate, plain, without_secrets, write_atomically

FORMAT, VERSION = "sfdl-results", 1
_MARKER = "sfdl-results.json"

Record = dict[str, Any]


def is_results(location: Location) -> bool:
    fs, path = fsspec.url_to_fs(locate(location))
    return bool(fs.exists(f"{path}/{_MARKER}"))


def parse(content: bytes | str) -> Record:
    """A file's record. Names are held once, since thousands of cells repeat the same ones."""
    record: Record = json.loads(content)
    for name, column in record.get("items", {}).items():
        is_text = bool(column) and isinstance(column[0], str)
        record["items"][name] = list(map(sys.intern, column)) if is_text else column
    return record


class ResultsFolder:
    def __init__(self, location: Location) -> None:
        self.url, self._shown = locate(location), without_secrets(location)
        self._fs, self._path = fsspec.url_to_fs(self.url)

    def check(self) -> None:
        """Refuse a place that holds anything but results which this release can read."""
        if self._fs.isfile(self._path):
            raise InputError(f"{self._shown} is a file. Results need a folder.")
        entries = [name for name in self._names("") if not name.startswith(".")]
        if entries and _MARKER not in entries:
            raise InputError(f"{self._shown} holds other files than results. Choose another place.")
        marker = self._read([_MARKER]).get(_MARKER, {}) if entries else {}
        if marker.get("format_version", VERSION) > VERSION:
            raise InputError(
                f"{self._shown} has format {marker['format_version']}. Upgrade sfdl_dask."
            )

    def save_plan(self, name: str, plan: Record) -> None:
        self.check()
        self._write(_MARKER, {"format": FORMAT, "format_version": VERSION})
        self._write(f"plans/{name}.json", plan)

    def plans(self) -> list[Record]:
        """Oldest first."""
        if not is_results(self.url):
            raise InputError(f"{self._shown} holds no results. Make some with `sfdl sweep`.")
        self.check()
        names = [f"plans/{name}" for name in self._names("plans") if not name.startswith(".")]
        plans = self._read(names)
        if damaged := [name for name in names if name not in plans]:
            raise InputError(
                f"{self._shown}/{damaged[0]} is damaged. Run its sweep again: no cell is lost."
            )
        return sorted(plans.values(), key=lambda plan: plan["started"])

    def save_cell(self, record: Record) -> None:
        if "error" in record:
            self._write(f"failed/{record['key']}.json", record)
        elif not self._read([name := f"cells/{record['key']}.json"]):
            self._write(name, record)

    def cells(self, keys: Iterable[str]) -> dict[str, Record]:
        """The records that exist. A finished cell hides its earlier failure."""
        wanted = {f"{key}.json" for key in keys}
        names = [
            f"{part}/{name}"
            for part in ("failed", "cells")
            for name in self._names(part)
            if name in wanted
        ]
        return {record["key"]: record for record in self._read(names).values()}

    def holds_work(self) -> bool:
        """Whether it has a finished cell or a running fit."""
        return bool(self._names("cells") or self._names("checkpoints"))

    def remove(self) -> None:
        with suppress(OSError):  # it was never made, or another job is still writing there
            self._fs.rm(self._path, recursive=True)

    def _names(self, part: str) -> list[str]:
        self._fs.invalidate_cache()  # another job may have written since
        try:
            entries = self._fs.ls(f"{self._path}/{part}".rstrip("/"), detail=False)
        except FileNotFoundError:
            return []
        return [entry.rsplit("/", 1)[-1] for entry in entries]

    def _read(self, names: list[str]) -> dict[str, Record]:
        """A file that is gone, or that a power cut left short, is left out."""
        paths = [f"{self._path}/{name}" for name in names]
        unbounded = [None] * len(paths)  # unlike cat, cat_ranges takes no path for a pattern
        contents = self._fs.cat_ranges(paths, unbounded, unbounded) if paths else []
        records = {}
        for name, content in zip(names, contents, strict=True):
            with suppress(FileNotFoundError, ValueError):
                if isinstance(content, Exception):
                    raise content
                records[name] = parse(content)
        return records

    def _write(self, name: str, record: Record) -> None:
        write_atomically(f"{self.url}/{name}", json.dumps(record, default=plain).encode())
