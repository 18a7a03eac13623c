"""Descriptors of stored sets, kept in Zarr and found again by each set's digest.

    CACHE/<descriptor>-<hash of its parameters>/<set's digest>/      a Zarr array (frame, feature)
    CACHE/<descriptor>-<hash of its parameters>/<set's digest>.json  its own digest; written last

The cache never changes a result: what cannot be read back exactly is computed again, and what
cannot be written is not kept. What has lain unused for a month is removed.
"""

import json
import logging
import os
import re
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sfdl_dask.data.store.parts import Part, StoredSet, write_part
from sfdl_dask.errors import InputError
from sfdl_dask.runtime.storage import array_digest, locate, make_folder, write_atomically

log = logging.getLogger(__name__)

KEPT_DAYS = 30
_DAY = 86400
_DIGEST = "[0-9a-f]" * 32


def cache_setting() -> str:
    """$SFDL_CACHE: "off", a folder, or "" for the place beside each store."""
    chosen = os.environ.get("SFDL_CACHE", "")
    if "://" in chosen:
        raise InputError('SFDL_CACHE must be a folder on a disk, or "off"; got a URL.')
    return chosen if chosen in ("", "off") else locate(chosen)


@dataclass(frozen=True)
class Cache:
    """The rows of one descriptor."""

    folder: Path

    @classmethod
    def open(cls, setting: str, store: str, descriptor: str, key: str) -> "Cache | None":
        """The cache that `setting` chooses for a store, if one can be made."""
        root = setting or f"{store}.descriptors"
        if setting == "off" or "://" in root:
            return None
        folder = Path(root, f"{re.sub(r'[^A-Za-z0-9+-]+', '_', descriptor)[-60:]}-{key}")
        try:
            make_folder(folder, like=store)  # descriptors identify people
        except OSError as error:
            log.info("Descriptors are not cached: %s", error)
            return None
        return cls(folder)

    def has_room_for(self, size: int) -> bool:
        return size < shutil.disk_usage(self.folder).free / 2

    def lists(self, digest: str) -> bool:
        """Whether the set has an entry, which then counts as used now."""
        index = self.folder / f"{digest}.json"
        with suppress(OSError):  # it is absent, or another user's
            os.utime(index)
            os.utime(self.folder / digest)
        return index.exists()

    def get(self, digest: str) -> np.ndarray | None:
        if self.lists(digest):
            with suppress(OSError, ValueError, KeyError, TypeError):
                record = json.loads((self.folder / f"{digest}.json").read_bytes())
                part = Part.of(str(self.folder), record["part"])
                return StoredSet(part, 0, record["frames"], record["digest"], digest).read()
        return None

    def put(self, digest: str, rows: np.ndarray) -> None:
        try:
            part = write_part(str(self.folder), digest, rows)
            record = {"part": part, "frames": len(rows), "digest": array_digest(rows)}
            write_atomically(
                self.folder / f"{digest}.json", json.dumps(record).encode(), self.folder
            )
        except (OSError, InputError) as error:
            log.info("Descriptors are not cached: %s", error)
            shutil.rmtree(self.folder / digest, ignore_errors=True)

    def prune(self) -> None:
        """Remove unused entries of any descriptor, once a day. Other files beside them stay."""
        stamp, now = self.folder / "pruned", time.time()
        with suppress(OSError):
            if stamp.exists() and stamp.stat().st_mtime > now - _DAY:
                return
            write_atomically(stamp, b"", self.folder)
        for ending, remove in ((".json", Path.unlink), ("", shutil.rmtree)):
            for path in self.folder.parent.glob(f"*-{_DIGEST}/{_DIGEST}{ending}"):
                with suppress(OSError):
                    if path.stat().st_mtime < now - KEPT_DAYS * _DAY:
                        remove(path)
