"""The descriptor stage: every frame's features, in blocks that stay on the workers."""

from dataclasses import dataclass

import numpy as np

from sfdl_dask.data.sets import Sets
from sfdl_dask.methods.descriptor_cache import Cache
from sfdl_dask.methods.features import Features
from sfdl_dask.methods.stages import Stage
from sfdl_dask.runtime.tasks import Node, persist, task

LARGE_BYTES = 256 << 20  # more descriptors than this are streamed, not kept in memory


@dataclass(frozen=True)
class Blocks:
    """`nodes[i]` gives the float32 rows of the frames of `batches[i]`; together, of `sets`."""

    sets: Sets
    batches: list[Sets]
    nodes: list[Node]
    width: int  # columns, at most

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """One value for each set, cut to go with the blocks."""
        return np.split(values, np.cumsum([len(batch) for batch in self.batches])[:-1])


def set_means(rows: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The mean row of each set."""
    frames = np.split(rows, np.cumsum(sizes)[:-1])
    return np.array([block.sum(axis=0) / len(block) for block in frames])


def plan_blocks(sets: Sets, features: Features) -> Blocks:
    """Blocks that are made, or read from a large store's cache, whenever a task needs them."""
    features.check(sets)
    batches = sets.batches(int(np.clip(sets.sizes.sum() // 8 + 1, 256, 2048)))
    cache = Cache.open(sets, features) if features.costly and _large(sets, features) else None
    name = f"describe-{features.descriptor}"
    nodes = [task(name, (cache.about(b) if cache else features).read, b) for b in batches]
    return Blocks(sets, batches, nodes, features.width)


def describe(sets: Sets, *, features: Features) -> Blocks:
    """Blocks for several passes. Small ones are kept in memory; do not persist the others."""
    blocks = plan_blocks(sets, features)
    if not _large(sets, features):
        persist(blocks.nodes)
    return blocks


def descriptor_stage(sets: Sets, features: Features) -> Stage:
    return Stage("descriptors", describe, sets, features=features)


def _large(sets: Sets, features: Features) -> bool:
    return bool(4 * features.width * sets.sizes.sum() > LARGE_BYTES)
