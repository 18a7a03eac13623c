"""Saving a solver's state after an iteration, so that the same fit can resume from it.

Workers write their own parts as .npz files under <folder>/<fit's key>/<iteration>/. A small record,
written last, makes the checkpoint count. Runs of one fit write the same checkpoints, so they need
not queue; but each may find that another has deleted one, and then does without it.
"""

import io
import json
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any
from zipfile import BadZipFile

import numpy as np

from sfdl_dask.errors import InputError
from sfdl_dask.runtime.commit import update
from sfdl_dask.runtime.context import holding
from sfdl_dask.runtime.storage import (
    Location,
    filesystem,
    is_object_store,
    locate,
    make_folder,
    names,
    read_file,
    remove,
    without_secrets,
    write_atomically,
)
from sfdl_dask.runtime.tasks import Node, compute, current_client, persist, task

_PREFIX, _RECORD = "sfdl-fit-", "record.json"
_ATTEMPTS = 3
_WORK_FOR_A_SAVE = 5  # times as long as it takes, unless every iteration is to be saved

_settings: ContextVar[tuple[str, float, set[str]] | None] = ContextVar("checkpoints", default=None)


class UnusableCheckpoint(InputError):
    """A checkpoint's file is damaged or out of sight."""


class _Missing(UnusableCheckpoint):
    pass


@contextmanager
def _reading(url: str) -> Iterator[io.BytesIO]:
    shown = f"The checkpoint file {without_secrets(url)}"
    if (content := read_file(url)) is None:
        raise _Missing(f"{shown} is gone, or this worker cannot see it. Workers must share it.")
    try:
        yield io.BytesIO(content)
    except (BadZipFile, EOFError, ValueError) as error:
        raise UnusableCheckpoint(f"{shown} is damaged. Delete it to start again.") from error


@contextmanager
def checkpointing(location: Location, interval: float = 0) -> Iterator[set[str]]:
    """Make the fits inside resume from their checkpoints, and save new ones.

    Parameters
    ----------
    location : path or URL
        A folder that all workers can write. Other runs may use it at the same time.
    interval : float
        The fewest seconds between two checkpoints. With 0, every iteration is saved.

    Yields
    ------
    set of str
        The keys of the fits that have run inside so far.
    """
    keys: set[str] = set()
    with holding(_settings, (locate(location), interval, keys)):
        yield keys


def is_checkpointing() -> bool:
    return _settings.get() is not None


def checkpointed_fits(location: Location) -> list[str]:
    """The keys of the fits that have checkpoints in this folder."""
    with suppress(PermissionError):
        return [name.removeprefix(_PREFIX) for name in names(location) if name.startswith(_PREFIX)]
    return []


def clear_checkpoints(location: Location, keys: Iterable[str] | None = None) -> None:
    """Delete some fits' checkpoints, or every fit's, and nothing else in the folder."""
    for key in checkpointed_fits(location) if keys is None else keys:
        _drop(f"{locate(location)}/{_PREFIX}{key}")
    fs, path = filesystem(location)
    if not is_object_store(fs):
        with suppress(Exception):  # something else is in it
            fs.rmdir(path)


def _drop(url: str) -> None:
    with suppress(OSError):  # another run of the fit is writing there, and will clear it
        remove(url)


def _write(arrays: dict[str, Any], url: str, fit: str) -> None:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    write_atomically(url, buffer.getvalue(), like=fit)


def _read(url: str) -> dict[str, np.ndarray]:
    with _reading(url) as file, np.load(file, allow_pickle=False) as arrays:
        return dict(arrays)


class Checkpoints:
    """One fit's checkpoints. Outside `checkpointing`, none is ever found or due."""

    def __init__(self, key: str) -> None:
        folder, self._interval, keys = _settings.get() or (None, np.inf, set())
        keys.add(key)
        self._url = f"{folder}/{_PREFIX}{key}" if folder else ""
        self._saved_at = time.monotonic()

    @property
    def due(self) -> bool:
        return time.monotonic() - self._saved_at >= self._interval

    def _iterations(self) -> set[int]:
        return {int(name) for name in names(self._url) if name.isdecimal()} if self._url else set()

    def _read_back(self, iteration: int, count: int) -> list[Node]:
        urls = (f"{self._url}/{iteration}/{part}.npz" for part in range(count))
        parts = [task("checkpoint-read", _read, url) for url in urls]
        persist(parts)
        compute(task("checkpoint-read", len, part) for part in parts)  # fail here, if at all
        return parts

    def latest(self, after: int, until: int) -> tuple[Any, list[Node]] | None:
        """The record and the parts of the last whole checkpoint in (after, until]."""
        tried: set[int] = set()
        while left := [i for i in self._iterations() - tried if after < i <= until]:
            tried.add(iteration := max(left))
            with suppress(_Missing):
                with _reading(f"{self._url}/{iteration}/{_RECORD}") as file:
                    saved = json.load(file)
                return saved["record"], self._read_back(iteration, saved["parts"])
        return None

    def save(self, iteration: int, record: Any, parts: list[Node]) -> list[Node]:
        """Save dicts of arrays, and return tasks that read them back.

        Going on from those cuts the lineage: a lost worker then costs one iteration, not all.
        """
        persist(parts)
        began = time.monotonic()
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                parts = self._commit(iteration, record, parts)
                break
            except (OSError, _Missing):
                if max(self._iterations(), default=0) > iteration:  # another run is ahead
                    break
                if attempt == _ATTEMPTS:
                    _drop(f"{self._url}/{iteration}")
                    raise
        self._saved_at = time.monotonic()
        if self._interval:
            self._interval = max(self._interval, _WORK_FOR_A_SAVE * (self._saved_at - began))
        return parts

    def _commit(self, iteration: int, record: Any, parts: list[Node]) -> list[Node]:
        fit, folder = self._url, f"{self._url}/{iteration}"
        make_folder(fit)  # here, since workers may have a wider umask
        compute(
            task("checkpoint", _write, p, f"{folder}/{i}.npz", fit) for i, p in enumerate(parts)
        )
        saved = json.dumps({"parts": len(parts), "record": record}).encode()
        update(f"{folder}/{_RECORD}", lambda old: None if old == saved else saved, like=fit)
        if current_client():  # in one process nothing is lost, and a second copy costs memory
            parts = self._read_back(iteration, len(parts))
        for old in self._iterations():
            if old < iteration:
                _drop(f"{fit}/{old}")
        return parts
