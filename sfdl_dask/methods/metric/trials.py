"""Trials inside the training sets, on which a fit chooses how much to learn.

They depend on subjects, scenarios and sizes alone, so all descriptors of the sets get equal ones.
"""

from typing import NamedTuple

import numpy as np

from sfdl_dask.data.sets import STILL, Sets, join
from sfdl_dask.data.views import evenly, some_frames

FOLDS = 3
_MOST_PEOPLE, _MOST_SETS, _SINGLE_FRAMES = 450, 12, 6


class Trial(NamedTuple):
    train: Sets
    gallery: Sets | None  # one set a person, in their sorted order; None for the trained people
    probes: Sets  # the held-out sets, and some of their frames singly
    weights: np.ndarray  # of the probes; a held-out set weighs as much as its single frames

    @property
    def truth(self) -> np.ndarray:
        """Each probe's own column."""
        known = self.train if self.gallery is None else self.gallery
        return np.searchsorted(np.unique(known.subjects), self.probes.subjects)


def sampled(sets: Sets) -> np.ndarray:
    """The positions of few enough sets that the trials' cost is bounded."""
    people = np.unique(sets.subjects)
    chosen = np.isin(sets.subjects, people[evenly(len(people), _MOST_PEOPLE)])
    return np.flatnonzero(chosen & (_ranks(sets) < _MOST_SETS))


def unseen_trials(sets: Sets) -> list[Trial]:
    """Each third of the people is held out in turn, and found by their still or first set."""
    parts = _halved(sets)
    people = np.unique(parts.subjects[(ranks := _ranks(parts)) > 0])
    trials = []
    for fold in range(FOLDS if len(people) >= 3 * FOLDS else 0):
        held = np.isin(parts.subjects, people[fold::FOLDS])
        gallery = parts.take(held & (ranks == 0))
        trials.append(
            Trial(
                sets.take(~np.isin(sets.subjects, people[fold::FOLDS])),
                gallery.take(np.argsort(gallery.subjects)),
                *_probes(parts.take(held & (ranks > 0))),
            )
        )
    return trials


def trained_trials(sets: Sets) -> list[Trial]:
    """Each third of each person's sets is held out in turn."""
    parts = _halved(sets)
    several = np.isin(parts.subjects, parts.subjects[(ranks := _ranks(parts)) > 0])
    folds = (several & (ranks % FOLDS == fold) for fold in range(FOLDS))
    return [
        Trial(parts.take(~held), None, *_probes(parts.take(held))) for held in folds if held.any()
    ]


def mostly_one_set_each(sets: Sets) -> bool:
    """Whether the trials mostly compare two halves of one clip, which share their room."""
    return bool(np.median(np.unique(sets.subjects, return_counts=True)[1]) < 2)


def _ranks(sets: Sets) -> np.ndarray:
    """Each set's place among its subject's, with stills first."""
    order = np.lexsort((sets.scenarios != STILL, sets.subjects))
    ranks = np.empty(len(sets), int)
    subjects = sets.subjects[order]
    ranks[order] = np.arange(len(sets)) - np.searchsorted(subjects, subjects)
    return ranks


def _halved(sets: Sets) -> Sets:
    """The sets, with each that is its subject's only one cut in two."""
    lone = ~np.isin(sets.subjects, sets.subjects[_ranks(sets) > 0]) & (sets.sizes > 1)
    whole = sets.take(lone)
    halves = zip(*(np.array_split(np.arange(size), 2) for size in whole.sizes), strict=True)
    return join([sets.take(~lone), *(some_frames(whole, half) for half in halves)])


def _probes(held: Sets) -> tuple[Sets, np.ndarray]:
    frames = [evenly(size, _SINGLE_FRAMES) for size in held.sizes]
    counts = np.array(list(map(len, frames)))
    owners = np.repeat(np.arange(len(held)), counts)
    singles = some_frames(held.take(owners), list(np.concatenate(frames)[:, None]))
    return join([held, singles]), np.append(np.ones(len(held)), 1 / counts[owners])
