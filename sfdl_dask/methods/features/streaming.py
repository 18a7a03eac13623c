"""Reading a large store's descriptors through the cache."""

from dataclasses import dataclass

import numpy as np

from sfdl_dask.data.sets import Sets
from sfdl_dask.data.store.parts import StoredSet
from sfdl_dask.data.views import whole_of
from sfdl_dask.methods.features.cache import Cache, cache_setting
from sfdl_dask.methods.features.extraction import Features, sample_row
from sfdl_dask.runtime.storage import array_digest, digest


@dataclass(frozen=True)
class Cached:
    cache: Cache
    features: Features
    writable: bool

    @classmethod
    def open(cls, sets: Sets, features: Features) -> "Cached | None":
        """None unless the sets lie in one store. A network's embeddings are cached anyway."""
        wholes = (whole_of(source)[0] for source in sets.sources)
        store, *others = {s.part.store if isinstance(s, StoredSet) else "" for s in wholes}
        if others or not store or features.descriptor in features.embedders:
            return None
        key = digest(features, array_digest(sample_row(features)))
        if not (cache := Cache.open(cache_setting(), store, features.descriptor, key)):
            return None
        new_frames = sets.sizes[[not cache.lists(own) for own in sets.digests]].sum()
        cache.prune()
        return cls(cache, features, cache.has_room_for(4 * features.width * int(new_frames)))

    def fill(self, batch: Sets) -> "Cached":
        """Describe the sets that are not listed, so that `read` need not."""
        self._describe(batch.take(np.array([not self.cache.lists(own) for own in batch.digests])))
        return self

    def read(self, batch: Sets) -> np.ndarray:
        """The same rows as `features.read(batch)`."""
        rows = list(map(self.cache.get, batch.digests))
        new = iter(self._describe(batch.take(np.array([own is None for own in rows]))))
        return np.concatenate([next(new) if own is None else own for own in rows])

    def _describe(self, sets: Sets) -> list[np.ndarray]:
        rows = self.features.read_each(sets) if len(sets) else []
        if self.writable:
            for key, own in zip(sets.digests, rows, strict=True):
                self.cache.put(key, own)
        return rows
