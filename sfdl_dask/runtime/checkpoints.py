"""Saving a solver's state after an iteration, so that the same fit can resume from it.

Workers write their own parts as .npz files under <folder>/<fit's key>/<iteration>/. A small record,
written last, makes the checkpoint count.
"""

import io
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any
from zipfile import BadZipFile

import fsspec
import numpy as np

from sfdl_dask.errors import InputError
from sfdl_dask.runtime.context import holding
from sfdl_dask.runtime.storage import Location, locate, without_secrets, write_atomically
from sfdl_dask.runtime.tasks import Node, compute, task

_PREFIX, _RECORD = "sfdl-fit-", "record.json"

_settings: ContextVar[tuple[str, float, set[str]] | None] = ContextVar("checkpoints", default=None)


class UnusableCheckpoint(InputError):
    """A checkpoint's file is damaged or out of sight."""


@contextmanager
def _reading(url: str) -> Iterator[io.BytesIO]:
    fs, path = fsspec.url_to_fs(url)
    try:
        yield io.BytesIO(fs.cat_file(path))
    except (FileNotFoundError, BadZipFile, EOFError, ValueError) as error:
        raise UnusableCheckpoint(
            f"The checkpoint file {without_secrets(url)} is damaged, or this worker cannot see it. "
            "Delete the checkpoint to start again, in a place that all workers share."
        ) from error


@contextmanager
def checkpointing(location: Location, interval: float = 0) -> Iterator[set[str]]:
    """Fits inside resume from `location`, and save there at most every `interval` seconds.

    Gives the keys of those fits: other runs may keep their checkpoints in the same folder.
    """
    keys: set[str] = set()
    with holding(_settings, (locate(location), interval, keys)):
        yield keys


def is_checkpointing() -> bool:
    return _settings.get() is not None


def clear_checkpoints(location: Location, key: str = "") -> None:
    """Delete one fit's checkpoints, or every fit's, and nothing else in the folder."""
    fs, path = fsspec.url_to_fs(locate(location))
    fs.invalidate_cache()
    with suppress(FileNotFoundError):
        for entry in fs.ls(path, detail=False):
            if entry.rsplit("/", 1)[-1].startswith(_PREFIX + key):
                fs.rm(entry, recursive=True)
    if "://" not in locate(location):
        with suppress(OSError):  # something else is in it
            fs.rmdir(path)


def _write(arrays: dict[str, Any], url: str) -> None:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    write_atomically(url, buffer.getvalue())


def _read(url: str) -> dict[str, np.ndarray]:
    with _reading(url) as file, np.load(file, allow_pickle=False) as arrays:
        return dict(arrays)


class Checkpoints:
    """One fit's checkpoints. Outside `checkpointing`, none is ever found or due."""

    def __init__(self, key: str) -> None:
        folder, self._interval, keys = _settings.get() or (None, np.inf, set())
        keys.add(key)
        self._url = folder and f"{folder}/{_PREFIX}{key}"
        self._saved_at = time.monotonic()

    @property
    def due(self) -> bool:
        return time.monotonic() - self._saved_at >= self._interval

    def _iterations(self) -> list[int]:
        if not self._url:
            return []
        fs, path = fsspec.url_to_fs(self._url)
        fs.invalidate_cache()
        return [int(file.split("/")[-2]) for file in fs.find(path) if file.endswith(_RECORD)]

    def _parts(self, iteration: int, count: int) -> list[Node]:
        urls = (f"{self._url}/{iteration}/{part}.npz" for part in range(count))
        return [task("checkpoint-read", _read, url) for url in urls]

    def latest(self, after: int, until: int) -> tuple[Any, list[Node]] | None:
        """The record and the parts of the last checkpoint in (after, until]."""
        iteration = max((i for i in self._iterations() if after < i <= until), default=None)
        if iteration is None:
            return None
        with _reading(f"{self._url}/{iteration}/{_RECORD}") as file:
            saved = json.load(file)
        return saved["record"], self._parts(iteration, saved["parts"])

    def save(self, iteration: int, record: Any, parts: list[Node]) -> list[Node]:
        """Save dicts of arrays, and return tasks that read them back.

        Going on from those cuts the lineage: a lost worker then costs one iteration, not all.
        """
        folder = f"{self._url}/{iteration}"
        compute(task("checkpoint", _write, p, f"{folder}/{i}.npz") for i, p in enumerate(parts))
        saved = {"parts": len(parts), "record": record}
        write_atomically(f"{folder}/{_RECORD}", json.dumps(saved).encode())
        fs, path = fsspec.url_to_fs(self._url)
        for old in self._iterations():
            if old < iteration:
                with suppress(FileNotFoundError):
                    fs.rm(f"{path}/{old}", recursive=True)
        self._saved_at = time.monotonic()
        return self._parts(iteration, len(parts))
