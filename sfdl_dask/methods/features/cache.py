"""Descriptors of stored sets, kept in Zarr and found again by each set's digest.

    CACHE/<descriptor>-<hash of its parameters>/<part>/       a Zarr array (frame, feature)
    CACHE/<descriptor>-<hash of its parameters>/<batch>.json  which sets it holds; written last

The cache never changes a result: what cannot be read back exactly is computed again, and what
cannot be written is not kept. What has lain unused for a month is removed.
"""

import json
import logging
import os
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from uuid import uuid4

import numpy as np

from sfdl_dask.data.sets import Sets
from sfdl_dask.data.store.parts import Part, StoredSet, read_stored, write_part
from sfdl_dask.errors import InputError
from sfdl_dask.methods.features.extraction import Features, sample_row
from sfdl_dask.runtime.storage import array_digest, digest, locate, write_atomically

log = logging.getLogger(__name__)

KEPT_DAYS = 30
_DIGEST = "[0-9a-f]" * 32


@dataclass(frozen=True)
class Cache:
    folder: Path
    features: Features
    entries: dict[str, StoredSet]  # by the digest of the set's frames
    writable: bool

    @classmethod
    def open(cls, sets: Sets, features: Features) -> "Cache | None":
        """The cache in $SFDL_CACHE, or else beside the sets' store if that is on a disk."""
        chosen = os.environ.get("SFDL_CACHE")
        store, *others = {s.part.store if isinstance(s, StoredSet) else "" for s in sets.sources}
        if chosen == "off" or others or not store:
            return None
        root = locate(chosen or f"{store}.descriptors")
        if "://" in root:
            if chosen:
                raise InputError('SFDL_CACHE must be a folder on a disk, or "off"; got a URL.')
            return None
        key = digest(features, array_digest(sample_row(features)))
        folder = Path(root, f"{features.descriptor}-{key}")
        try:
            # Descriptors identify people, so they are as private as the store.
            mode = 0o700 if "://" in store else Path(store).stat().st_mode | 0o700
            folder.parent.mkdir(mode, parents=True, exist_ok=True)
            folder.mkdir(mode, exist_ok=True)
            free = shutil.disk_usage(folder).free
        except OSError as error:
            log.info("Descriptors are not cached: %s", error)
            return None
        entries = _claim(folder, set(sets.digests.tolist()))
        _prune(folder.parent)
        new_frames = sets.sizes[[key not in entries for key in sets.digests]].sum()
        return cls(folder, features, entries, bool(4 * features.width * new_frames < free / 2))

    def about(self, batch: Sets) -> "Cache":
        """The share of the cache that a task needs."""
        wanted = self.entries.keys() & batch.digests.tolist()
        return replace(self, entries={key: self.entries[key] for key in wanted})

    def fill(self, batch: Sets) -> "Cache":
        """Describe the sets that are not listed, so that `read` need not."""
        missing = batch.take(np.array([key not in self.entries for key in batch.digests]))
        if len(missing):
            self._fetch(missing)
        return self

    def read(self, batch: Sets) -> np.ndarray:
        """The same rows as `features.read(batch)`."""
        rows = _intact(self.entries)
        missing = batch.take(np.array([key not in rows for key in batch.digests]))
        if len(missing):
            rows |= self._fetch(missing)
        return np.concatenate([rows[key] for key in batch.digests])

    def _fetch(self, sets: Sets) -> dict[str, np.ndarray]:
        index = self.folder / f"{digest(sets.digests)}.json"
        if written := _intact(dict(_listed(index))):  # since the cache was opened
            return written
        stacked, starts = self.features.read(sets), np.cumsum(sets.sizes) - sets.sizes
        rows = np.split(stacked, starts[1:])
        if self.writable:
            part = uuid4().hex  # another job may be describing the same sets
            try:
                record = {
                    "part": write_part(str(self.folder), part, stacked),
                    "sets": {
                        key: [int(start), len(block), array_digest(block)]
                        for key, start, block in zip(sets.digests, starts, rows, strict=True)
                    },
                }
                write_atomically(str(index), json.dumps(record).encode())
            except OSError as error:
                log.info("Descriptors are not cached: %s", error)
                shutil.rmtree(self.folder / part, ignore_errors=True)
        return dict(zip(sets.digests, rows, strict=True))


def _claim(folder: Path, wanted: set[str]) -> dict[str, StoredSet]:
    """The entries of the parts that hold a wanted set. Those parts count as used now."""
    entries: dict[str, StoredSet] = {}
    for index in folder.glob("*.json"):
        listed = dict(_listed(index))
        if found := wanted & listed.keys():
            entries |= listed
            with suppress(OSError):  # it is another user's
                os.utime(index)
                os.utime(folder / listed[found.pop()].part.path)
    return entries


def _prune(root: Path) -> None:
    """Remove unused parts of any descriptor. The user may keep other things in `root`."""
    expired = time.time() - KEPT_DAYS * 86400
    for ending, remove in ((".json", Path.unlink), ("", shutil.rmtree)):
        for path in root.glob(f"*-{_DIGEST}/{_DIGEST}{ending}"):
            with suppress(OSError):
                if path.stat().st_mtime < expired:
                    remove(path)


def _listed(index: Path) -> list[tuple[str, StoredSet]]:
    with suppress(OSError, ValueError, KeyError, TypeError):
        record = json.loads(index.read_bytes())
        part = Part.of(str(index.parent), record["part"])
        return [
            (key, StoredSet(part, start, size, content, key))
            for key, (start, size, content) in record["sets"].items()
        ]
    return []


def _intact(entries: dict[str, StoredSet]) -> dict[str, np.ndarray]:
    """All the entries' rows, or none if any is damaged."""
    if entries:
        with suppress(InputError, OSError):
            return dict(zip(entries, read_stored(list(entries.values())), strict=True))
    return {}
