"""Sets made of other sets' frames. They are views: no frame is read before a fit asks."""

from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from sfdl_dask.data.sets import Sets, Source
from sfdl_dask.data.views import SomeFrames, some_frames
from sfdl_dask.errors import InputError
from sfdl_dask.runtime.storage import digest

_POOL_FRAMES = 32  # of each subject, from which intruders are drawn


def generator(*seeds: object) -> np.random.Generator:
    """Random numbers that depend on these JSON values alone."""
    return np.random.default_rng(int(digest(*seeds), 16))


@dataclass(frozen=True)
class _Pool:
    key: str
    parts: tuple[Source, ...] = field(compare=False)


@lru_cache(maxsize=8)  # or each noisy set would read a whole set of every other subject
def _read_pool(pool: _Pool) -> np.ndarray:
    return np.concatenate([part.read() for part in pool.parts])


@dataclass(frozen=True, eq=False)
class _WithIntruders:
    source: Source
    pool: _Pool
    intruders: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.source.shape[0] + len(self.intruders), *self.source.shape[1:])

    def read(self) -> np.ndarray:
        return np.concatenate([self.source.read(), _read_pool(self.pool)[self.intruders]])


def capped(sets: Sets, max_frames: int, seed: int) -> Sets:
    """At most `max_frames` random frames of each set. A higher cap keeps those of a lower one."""
    frames = [
        np.sort(generator("cap", seed, content).permutation(size)[:max_frames])
        for content, size in zip(sets.digests, sets.sizes, strict=True)
    ]
    return some_frames(sets, frames)


def noisy(sets: Sets, seed: int) -> Sets:
    """Each set with one more frame of every other subject, taken from these same sets."""
    if len({source.shape[1:] for source in sets.sources}) > 1:
        raise InputError("Noisy sets need frames of one size. Ingest the data with --size.")
    rng = generator("noise", seed, sets.key)
    names, subject = np.unique(sets.subjects, return_inverse=True)
    frame_subject = np.repeat(subject, sets.sizes)
    pooled = np.zeros(len(frame_subject), bool)
    for one in range(len(names)):
        pooled[rng.permutation(np.flatnonzero(frame_subject == one))[:_POOL_FRAMES]] = True
    by_set = zip(sets.sources, np.split(pooled, np.cumsum(sets.sizes)[:-1]), strict=True)
    parts = (SomeFrames(source, np.flatnonzero(mask)) for source, mask in by_set if mask.any())
    pool = _Pool(digest(seed, sets.key), tuple(parts))

    by_subject = np.argsort(frame_subject[pooled], kind="stable")
    counts = np.bincount(frame_subject[pooled])
    sources, digests = [], []
    for source, content, own in zip(sets.sources, sets.digests, subject, strict=True):
        intruders = np.delete(by_subject[np.cumsum(counts) - 1 - rng.integers(counts)], own)
        sources.append(_WithIntruders(source, pool, intruders))
        digests.append(digest(content, pool.key, intruders))
    return replace(sets, sources=sources, digests=np.array(digests))
