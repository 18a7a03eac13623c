"""The descriptor stage: every frame's features, in blocks that stay on the workers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sfdl_dask.data.sets import Sets
from sfdl_dask.methods.features.extraction import Features
from sfdl_dask.methods.features.streaming import Cached
from sfdl_dask.methods.stages import Stage
from sfdl_dask.runtime.tasks import Node, persist, spread, task

LARGE_BYTES = 256 << 20  # more descriptors than this are streamed, not kept in memory


@dataclass(frozen=True)
class Blocks:
    """`nodes[i]` gives the float32 rows of the frames of `batches[i]`, which cover `sets`."""

    sets: Sets
    batches: list[Sets]
    nodes: list[Node]
    width: int  # columns, at most

    def map(
        self, name: str, function: Callable[..., Any], *shared: Any, with_sizes: bool = False
    ) -> list[Node]:
        """Plan `function(rows, [the sets' sizes,] *shared)` for each block."""
        return [
            on_rows(name, function, node, *[batch.sizes][:with_sizes], *shared)
            for batch, node in zip(self.batches, self.nodes, strict=True)
        ]

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """One value for each set, cut to go with the blocks."""
        return np.split(values, np.cumsum([len(batch) for batch in self.batches])[:-1])


def on_rows(name: str, function: Callable[..., Any], rows: Node, *args: Any) -> Node:
    """Plan `function(rows, *args)`.

    A streamed block is made inside that task. Made apart, all blocks would be made at once and
    wait in memory for what they share.
    """
    if rows.call and not rows.wanted:
        make, inputs = rows.call
        return task(name, _after, make, list(inputs), function, *args)
    return task(name, function, rows, *args)


def _after(
    make: Callable[..., np.ndarray], inputs: list[Any], function: Callable[..., Any], *args: Any
) -> Any:
    return function(make(*inputs), *args)


def set_means(rows: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The mean row of each set."""
    frames = np.split(rows, np.cumsum(sizes)[:-1])
    return np.array([block.sum(axis=0) / len(block) for block in frames])


def plan_blocks(
    sets: Sets, features: Features, batches: list[Sets] | None = None, *, fill_cache: bool = False
) -> Blocks:
    """Blocks that are made, or read from a large store's cache, whenever a task needs them."""
    features.check(sets)
    frames = int(sets.sizes.sum())
    batches = batches or sets.batches(
        min(max(frames // 8 + 1, 16 if features.embedders else 256), block_frames(features))
    )
    cache = Cached.open(sets, features) if features.costly and is_large(frames, features) else None
    name = f"describe-{features.descriptor}"
    if cache and cache.writable and fill_cache:
        filled = [task(name, cache.fill, batch) for batch in batches]
        persist(filled)
        nodes = [task(name, Cached.read, *pair) for pair in zip(filled, batches, strict=True)]
    else:
        nodes = [task(name, (cache or features).read, b) for b in batches]
    return Blocks(sets, batches, nodes, features.width)


def describe(sets: Sets, *, features: Features) -> Blocks:
    """Blocks for several passes. Small ones are kept in memory; do not persist the others."""
    blocks = plan_blocks(sets, features, fill_cache=True)
    if not is_large(int(sets.sizes.sum()), features):
        persist(spread(blocks.nodes))
    return blocks


def descriptor_stage(sets: Sets, features: Features) -> Stage:
    return Stage("descriptors", describe, sets, features=features)


def is_large(frames: int, features: Features) -> bool:
    return 4 * features.width * frames > LARGE_BYTES


def block_frames(features: Features) -> int:
    """About 2,000 frames, or more where they are so short that a task would be too."""
    return max(2048, 4_000_000 // features.width)
