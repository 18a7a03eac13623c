"""Sets cut to some of their frames. They are views: no frame is read before a task asks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sfdl_dask.data.sets import Sets, Source
from sfdl_dask.runtime.storage import digest


@dataclass(frozen=True, eq=False)
class SomeFrames:
    source: Source
    frames: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.frames), *self.source.shape[1:])

    def read(self) -> np.ndarray:
        return self.source.read()[self.frames]


def whole_of(source: Source) -> tuple[Source, np.ndarray]:
    """The set of which this is a view, and the positions of the view's frames in it."""
    if not isinstance(source, SomeFrames):
        return source, np.arange(source.shape[0])
    whole, chosen = whole_of(source.source)
    return whole, chosen[source.frames]


def some_frames(sets: Sets, frames: Sequence[np.ndarray]) -> Sets:
    """Each set cut to the frames at these ascending positions."""
    sources, digests = list(sets.sources), sets.digests.tolist()
    for i, chosen in enumerate(frames):
        if len(chosen) < sets.sizes[i]:
            sources[i], digests[i] = SomeFrames(sources[i], chosen), digest(digests[i], chosen)
    return replace(sets, sources=sources, digests=np.array(digests))


def evenly(length: int, most: int | None, *, centred: bool = True) -> np.ndarray:
    """At most `most` positions: the middles, or else the starts, of equal parts of `length`."""
    count = length if most is None else min(length, most)
    return (2 * np.arange(count) + centred) * length // (2 * count or 1)


def thinned(sets: Sets, most: int | None) -> Sets:
    """Each set cut to at most `most` evenly spaced frames."""
    if most is None or sets.sizes.max() <= most:
        return sets
    return some_frames(sets, [evenly(size, most) for size in sets.sizes])
