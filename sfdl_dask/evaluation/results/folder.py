"""A results folder on any fsspec file system. docs/formats/results.md describes the format.

Every file is published whole, and a cell's name fixes its content, so jobs need not queue.
"""

import json
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from fnmatch import fnmatch
from typing import Any

from sfdl_dask.errors import InputError
from sfdl_dask.runtime.commit import update
from sfdl_dask.runtime.storage import (
    Location,
    access,
    check_writable,
    filesystem,
    locate,
    names,
    plain,
    remove,
    without_secrets,
    write_atomically,
)

VERSION = 2
_MARKER, _FORMAT = "sfdl-results.json", {"format": "sfdl-results", "format_version": 1}
_GROUP = {
    "store", "store_url", "data_digest", "design", "dataset", "protocol", "task", "seed",
    "departures", "method", "estimator", "preset", "noise", "max_frames", "scoring", "folds",
    "splits", "points",
}  # fmt: skip

Record = dict[str, Any]


def is_results(location: Location) -> bool:
    fs, path = filesystem(location)
    return bool(fs.exists(f"{path}/{_MARKER}"))


def _is_plan(record: Any) -> bool:
    match record:
        case {"started": str(), "groups": list(groups)}:
            return all(isinstance(group, dict) and group.keys() >= _GROUP for group in groups)
    return False


def _is_cell(record: Any) -> bool:
    match record:
        case {"key": str(), "error": str()}:
            return True
        case {"key": str(), "metrics": {"accuracy": float()}, "items": dict()}:
            return True
    return False


def _names_held_once(table: Record) -> Record:
    """Thousands of cells repeat the names of the same sets and people."""
    for field, column in table.items():
        if isinstance(column, list) and column and isinstance(column[0], str):
            table[field] = [sys.intern(str(name)) for name in column]
    return table


def as_saved(record: Record) -> Record:
    """The record as it would be read back."""
    return json.loads(json.dumps(record, default=plain), object_hook=_names_held_once)


class ResultsFolder:
    def __init__(self, location: Location) -> None:
        self.url, self._shown = locate(location), without_secrets(location)
        self._fs, self._path = filesystem(self.url)

    def check(self) -> None:
        """Refuse a place that holds anything but results which this release can read."""
        if self._fs.isfile(self._path):
            raise InputError(f"{self._shown} is a file. Results need a folder.")
        entries = [name for name in self._names("") if not name.startswith(".")]
        if entries and _MARKER not in entries:
            raise InputError(
                f"{self._shown} holds other files than results, such as {entries[0]}. "
                "Choose another place."
            )
        match self._read([_MARKER], lambda _: True).get(_MARKER, _FORMAT):
            case {"format_version": int(version)} if version > VERSION:
                raise InputError(f"{self._shown} has format {version}. Upgrade sfdl_dask.")
            case {"format_version": int()}:
                return
        raise InputError(f"{self._shown}/{_MARKER} is damaged. It held {json.dumps(_FORMAT)}.")

    def save_plan(self, name: str, plan: Record) -> None:
        self.check()
        check_writable(self.url)
        # Readers of format 1 would misread halving, and points that have no test.
        points = [group["points"][0] for group in plan["groups"]]
        later = any("early_rounds" in point or not point["test"] for point in points)
        marker = json.dumps(_FORMAT | {"format_version": VERSION if later else 1}).encode()

        def raised(old: bytes | None) -> bytes | None:
            return None if old and (old == marker or not later) else marker

        update(f"{self.url}/{_MARKER}", raised, like=self.url)
        self._write(f"plans/{name}.json", plan)

    def plans(self) -> list[Record]:
        """Oldest first."""
        if not is_results(self.url):
            raise InputError(f"{self._shown} holds no results. Make some with `sfdl sweep`.")
        self.check()
        names = [f"plans/{name}" for name in self._names("plans") if fnmatch(name, "[!.]*.json")]
        plans = self._read(names, _is_plan)
        if damaged := [name for name in names if name not in plans]:
            raise InputError(
                f"{self._shown}/{damaged[0]} is damaged. Delete it and run its sweep again: "
                "no cell is lost."
            )
        return sorted(plans.values(), key=lambda plan: plan["started"])

    def save_cell(self, record: Record) -> None:
        if "error" in record:
            self._write(f"failed/{record['key']}.json", record)
        elif not self._read([name := f"cells/{record['key']}.json"], _is_cell):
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
        return {record["key"]: record for record in self._read(names, _is_cell).values()}

    def holds_work(self) -> bool:
        """Whether it has a finished cell or a running fit."""
        return bool(self._names("cells") or self._names("checkpoints"))

    def remove(self) -> None:
        with suppress(OSError):  # it was never made, or another job is still writing there
            remove(self.url)

    def _names(self, part: str) -> list[str]:
        return names(f"{self.url}/{part}")

    def _read(self, names: list[str], is_valid: Callable[[Any], bool]) -> dict[str, Record]:
        """A file that is gone, cut short or no longer of its kind is left out."""
        paths = [f"{self._path}/{name}" for name in names]
        unbounded = [None] * len(paths)  # unlike cat, cat_ranges takes no path for a pattern
        contents = self._fs.cat_ranges(paths, unbounded, unbounded) if paths else []
        records = {}
        for name, content in zip(names, contents, strict=True):
            with suppress(FileNotFoundError, NotADirectoryError, ValueError):
                if isinstance(content, Exception):
                    raise content
                if is_valid(record := json.loads(content, object_hook=_names_held_once)):
                    records[name] = record
        return records

    def _write(self, name: str, record: Record) -> None:
        content, like = json.dumps(record, default=plain).encode(), f"{self.url}/{_MARKER}"
        write_atomically(f"{self.url}/{name}", content, access(self.url, like))
