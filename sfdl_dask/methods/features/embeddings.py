"""A face network's embeddings of sets. They cost so much that no frame is embedded twice.

A process remembers them by each frame's content. Those of a store are cached as well, in one array
for each whole set, with NaN for the frames that nobody has asked for yet.
"""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from pathlib import Path
from threading import Lock
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from filelock import FileLock, Timeout

from sfdl_dask.data.ingest.arrays.frames import Levels
from sfdl_dask.data.networks.alignment import aligned_crop
from sfdl_dask.data.networks.files import Network, find_network, split_options
from sfdl_dask.data.networks.hub import PUBLISHED, NetworkUnavailable, networks_folder
from sfdl_dask.data.networks.running import CROP_SIDE, embed, resized
from sfdl_dask.data.sets import InMemory, Sets, Source
from sfdl_dask.data.store.parts import StoredSet
from sfdl_dask.data.views import whole_of
from sfdl_dask.methods.features.cache import Cache, cache_setting
from sfdl_dask.runtime.storage import array_digest, digest

log = logging.getLogger(__name__)

YUNET = Network("yunet", PUBLISHED["yunet"].digest)
SECONDS_A_FRAME = 0.012
_VERSION = 2  # raise it when the arithmetic changes
_MOST_REMEMBERED, _AT_ONCE = 100_000, 48

_remembered: dict[tuple[str, str], np.ndarray] = {}
_locks: "WeakValueDictionary[str, Lock]" = WeakValueDictionary()
_bookkeeping = Lock()


def _is_aligned(shape: tuple[int, ...], recipe: dict[str, Any]) -> bool:
    """Whether frames of this shape, with any channels, are the crops that networks expect."""
    return shape[:2] == (CROP_SIDE, CROP_SIDE) or (len(shape) == 3 and bool(recipe.get("network")))


def network_for(name: str, recipe: dict[str, Any]) -> Network:
    """The network that a store was made with is known by its digest, wherever its file is now."""
    if name == recipe.get("network") and recipe.get("network_digest"):
        return Network(name, recipe["network_digest"])
    return find_network(name)


def has_unaligned(sets: Sets) -> bool:
    """Whether some of the frames are not yet the crops that networks expect."""
    shapes = map(_shape_as_kept, sets.sources) if sets.recipe.get("network") else sets.frame_shapes
    return not all(_is_aligned(shape, sets.recipe) for shape in shapes)


def _shape_as_kept(source: Source) -> tuple[int, ...]:
    whole = whole_of(source)[0]
    if isinstance(whole, StoredSet):
        return whole.part.frame_shape
    return whole.frames.shape[1:] if isinstance(whole, InMemory) else whole.shape[1:]


def can_align(sets: Sets) -> bool:
    """Whether YuNet can be had. It is not sought until there are crops that need it."""
    return not has_unaligned(sets) or has_yunet()


def has_yunet() -> bool:
    """Whether YuNet is here or can be downloaded."""
    return _has_yunet(networks_folder())


@lru_cache
def _has_yunet(_folder: Path | None) -> bool:
    """A hub that hangs is waited for once, and all the fits of a run take one route."""
    try:
        find_network("yunet")
    except NetworkUnavailable as error:
        log.warning("Crops are resized for the network, but not aligned or checked. %s", error)
        return False
    return True


@dataclass(frozen=True)
class Embedder:
    """`aligner` is the YuNet for unaligned crops. Frames are first resampled to `size`, if any."""

    network: Network
    aligner: Network | None
    size: tuple[int, ...] | None
    setting: str = field(default_factory=cache_setting)  # read where the tasks are planned

    def describe(self, frames: np.ndarray, recipe: dict[str, Any]) -> np.ndarray:
        """The network's own output for each frame of a set."""
        route, frames = self._key(recipe), as_bytes(frames)
        keys = [(route, array_digest(frame)) for frame in frames]
        rows = {key: _remembered.get(key) for key in keys}
        new = {key: frame for key, frame in zip(keys, frames, strict=True) if rows[key] is None}
        while crops := {key: self._crop(new.pop(key), recipe) for key in [*islice(new, _AT_ONCE)]}:
            found = dict(zip(crops, embed(self.network, [*crops.values()]), strict=True))
            rows |= found
            _remembered.update(found)
        if len(_remembered) > _MOST_REMEMBERED:
            _remembered.clear()
        return np.array([rows[key] for key in keys])

    def read(self, sets: Sets) -> list[np.ndarray]:
        """`describe` of each set. Sets that another task is embedding wait until the last."""
        wholes, key = list(map(whole_of, sets.sources)), self._key(sets.recipe)
        name = split_options(self.network.name)[0].rpartition("/")[2]
        found: dict[int, np.ndarray] = {}
        stores = {whole.part.store for whole, _ in wholes if isinstance(whole, StoredSet)}
        caches = {store: Cache.open(self.setting, store, name, key) for store in stores}
        for wait in (False, True):
            for i in sorted(set(range(len(sets))) - found.keys()):
                whole, chosen = wholes[i]
                if isinstance(whole, StoredSet) and (cache := caches[whole.part.store]):
                    rows = self._cached(cache, whole, chosen, sets.recipe, wait)
                else:
                    with _claimed(sets.digests[i], wait) as mine:
                        rows = self.describe(sets.sources[i].read(), sets.recipe) if mine else None
                if rows is not None:
                    found[i] = rows
        for cache in filter(None, caches.values()):
            cache.prune()
        return [found[i] for i in range(len(sets))]

    def _cached(
        self, cache: Cache, whole: StoredSet, chosen: np.ndarray, recipe: dict[str, Any], wait: bool
    ) -> np.ndarray | None:
        """None if another task is at work on the set."""
        rows = cache.get(whole.digest)
        if rows is not None and not np.isnan(rows[chosen]).any():
            return rows[chosen]
        with _claimed(whole.digest, wait, cache) as mine:
            if not mine:
                return None
            if (rows := cache.get(whole.digest)) is None:
                rows = np.full((whole.size, _width(self.network)), np.nan, np.float32)
            if len(lacking := chosen[np.isnan(rows[chosen, 0])]):
                rows[lacking] = self.describe(whole.read()[lacking], recipe)
                cache.put(whole.digest, rows)
            return rows[chosen]

    def _key(self, recipe: dict[str, Any]) -> str:
        options, by_ingest = split_options(self.network.name)[1:], bool(recipe.get("network"))
        return digest(_VERSION, self.network.digest, options, self.aligner, self.size, by_ingest)

    def _crop(self, frame: np.ndarray, recipe: dict[str, Any]) -> np.ndarray:
        crop = resized(frame, (self.size[0], self.size[1])) if self.size else frame
        if self.aligner and not _is_aligned(frame.shape, recipe):
            crop = aligned_crop(crop, self.aligner)
        return crop


@lru_cache
def _width(network: Network) -> int:
    return embed(network, [np.zeros((CROP_SIDE, CROP_SIDE), np.uint8)]).shape[1]


@contextmanager
def _claimed(key: str, wait: bool, cache: Cache | None = None) -> Iterator[bool]:
    """Whether no other thread, nor any process that shares the cache, is embedding this set."""
    with _bookkeeping:
        among_threads = _locks.setdefault(key, Lock())
    with ExitStack() as held:
        if mine := among_threads.acquire(wait):
            held.callback(among_threads.release)
        if mine and cache:
            path = cache.folder / f"{key}.lock"
            try:
                held.enter_context(FileLock(path, timeout=-1 if wait else 0, mode=0o600))
                held.callback(_remove, path)
            except Timeout:
                mine = False
            except (OSError, NotImplementedError):
                pass  # without locks, work is only done twice
        yield mine


def _remove(lock: Path) -> None:
    with suppress(OSError):  # Windows keeps an open file, which FileLock then removes
        lock.unlink()


def as_bytes(frames: np.ndarray) -> np.ndarray:
    """The levels that `ingest` would store."""
    return frames if frames.dtype == np.uint8 else Levels.of([frames]).as_bytes(frames)
