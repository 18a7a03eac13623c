"""Scores of people whom the scorer does not know, in sets of several lengths."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from sfdl_dask.data.sets import STILL, Sets, Source, grey, join
from sfdl_dask.data.views import evenly, some_frames
from sfdl_dask.decisions.footage import LONGEST
from sfdl_dask.decisions.scores import Subjects, finite
from sfdl_dask.methods.metric.estimators import MetricMethod
from sfdl_dask.runtime.storage import digest

_MOST_PARTS, _MOST_FITS = 5, 6
_LENGTHS, _MOST_VIEWS, _FRAMES_A_LENGTH = (1, 2, 4, 16), 4, 32
_MOST_MATCHED, _MOST_PAIRS = 120, 30_000  # people of a part; pairs of sets, where each is costly


def held_out(model: Any, sets: Sets, seed: int) -> Iterator[tuple[Any, Sets]]:
    """Copies that are trained without a part of the people, each with that part's sets."""
    unfitted = model.settled() if isinstance(model, MetricMethod) else model
    for part in dealt(sets.subjects, seed):
        yield clone(unfitted).fit(sets.take(~part)), sets.take(part)


def dealt(subjects: np.ndarray, seed: int) -> Iterator[np.ndarray]:
    """A mask for each part of the people. Few are dealt several times, so that more pairs meet."""
    people, person = np.unique(subjects, return_inverse=True)
    n_parts, rng = min(_MOST_PARTS, max(2, len(people) // 4)), np.random.default_rng(seed)
    for _ in range(_MOST_FITS // n_parts):
        part_of = rng.permutation(len(people))[person] % n_parts
        yield from (part_of == part for part in range(n_parts))


def lengths_for(sets: Sets) -> list[int]:
    """Numbers of frames to measure, up to what three people in four have."""
    person = np.unique(sets.subjects, return_inverse=True)[1]
    most = min(LONGEST, int(np.quantile(np.bincount(person, sets.sizes), 0.25)))
    return [*(length for length in _LENGTHS if length == 1 < most or 1.9 * length < most), most]


@dataclass(frozen=True)
class _Joined:
    parts: list[Source]

    @property
    def shape(self) -> tuple[int, ...]:
        return (sum(part.shape[0] for part in self.parts), *self.parts[0].shape[1:])

    def read(self) -> np.ndarray:
        arrays = [part.read() for part in self.parts]
        alike = len({array.ndim for array in arrays}) == 1
        return np.concatenate(arrays if alike else list(map(grey, arrays)))


class Views(NamedTuple):
    """Sets made of strangers' frames. `levels` are their lengths' positions in `lengths_for`."""

    sets: Sets
    levels: np.ndarray

    @classmethod
    def of(cls, sets: Sets, lengths: list[int], *, stills_first: bool) -> "Views":
        """A few sets of each length for each person: from one set if it is long enough."""
        later = (sets.scenarios == STILL) != stills_first
        people, person = np.unique(sets.subjects, return_inverse=True)
        counts = np.clip(min(lengths[-1], _FRAMES_A_LENGTH) // np.array(lengths), 1, _MOST_VIEWS)
        orders, levels, shifts = [], [], []
        for i, level in product(range(len(people)), range(len(lengths))):
            preferred, rest = (np.flatnonzero((person == i) & (later == b)) for b in (False, True))
            for turn in range(counts[level]):
                order = np.append(np.roll(preferred, -turn), np.roll(rest, -turn))
                order = order[[_size(sets, j) == _size(sets, order[0]) for j in order.tolist()]]
                order = order[: np.searchsorted(np.cumsum(sets.sizes[order]), lengths[level]) + 1]
                orders.append(order.tolist())
                levels.append(level)
                shifts.append(turn / counts[level])
        joined = replace(
            sets.take([order[0] for order in orders]),
            sources=[_Joined([sets.sources[j] for j in order]) for order in orders],
            digests=np.array([digest(sets.digests[order]) for order in orders]),
        )
        frames = [
            evenly(size, lengths[level], centred=False) + int(shift * (size // lengths[level]))
            for size, level, shift in zip(joined.sizes, levels, shifts, strict=True)
        ]
        return cls(some_frames(joined, frames), np.array(levels))

    def of_at_most(self, people: int) -> "Views":
        names = np.unique(self.sets.subjects)
        kept = np.isin(self.sets.subjects, names[evenly(len(names), people)])
        return Views(self.sets.take(kept), self.levels[kept])


def _size(sets: Sets, position: int) -> tuple[int, ...]:
    return sets.sources[position].shape[1:]


class Scores(NamedTuple):
    """Strangers' `scores`, the `levels` of their sets, and the people or pairs behind them."""

    scores: np.ndarray
    levels: np.ndarray
    cases: set[Any]

    @classmethod
    def join(cls, parts: list["Scores"]) -> "Scores":
        scores, levels, cases = zip(*parts, strict=True)
        return cls(np.concatenate(scores), np.concatenate(levels), set().union(*cases))


def named(scorer: Any, probes: Views) -> Scores:
    """Each probe's highest score for a subject of the scorer's who is someone else."""
    positions, scores = Subjects(scorer, None).nearest(probes.sets, 2)
    own = scorer.classes_[positions[:, 0]].astype(str) == probes.sets.subjects.astype(str)
    best = np.where(own, scores[:, -1], scores[:, 0])
    return Scores(best, probes.levels[:, None], set(probes.sets.subjects.tolist()))


def matched(scorer: Any, gallery: Views, probes: Views, *, as_pairs: bool) -> Scores:
    """Scores between different people, by `match` or else by `score_pairs`."""
    gallery, probes = gallery.of_at_most(_MOST_MATCHED), probes.of_at_most(_MOST_MATCHED)
    pairs = np.argwhere(probes.sets.subjects[:, None] != gallery.sets.subjects)
    levels = np.column_stack([probes.levels[pairs[:, 0]], gallery.levels[pairs[:, 1]]])
    if as_pairs:  # as many for each two lengths, though the longest have the fewest views
        kinds = np.unique(levels @ [1, LONGEST], return_inverse=True)[1]
        counts = np.bincount(kinds)
        kept = np.random.default_rng(0).random(len(pairs)) * counts[kinds] < _MOST_PAIRS / len(
            counts
        )
        pairs, levels = pairs[kept], levels[kept]
        scores = scorer.score_pairs(
            join([probes.sets, gallery.sets]), np.add(pairs, [0, len(probes.sets)])
        )
    else:
        scores = scorer.match(gallery.sets, probes.sets)[tuple(pairs.T)]
    people = np.unique(probes.sets.subjects).tolist()
    return Scores(finite(scores), levels, {(a, b) for a in people for b in people if a < b})
