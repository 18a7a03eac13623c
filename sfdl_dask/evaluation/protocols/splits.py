"""The identification and still-to-video protocols, for any labelled sets."""

import warnings
from copy import copy
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from sfdl_dask.data.experiment import Experiment, Split
from sfdl_dask.data.sets import STILL, Sets
from sfdl_dask.errors import InputError
from sfdl_dask.evaluation.protocols.pairs import Pairs, deal_subjects
from sfdl_dask.evaluation.protocols.trials import Identification, Matching, Trial, shuffled_places

MOST_FOLDS = 1000
_YTC_FOLDS, _YTC_CLIPS = 5, 9
_COX_PEOPLE, _COX_TRAINING = 1000, 300


@dataclass
class Material:
    """What a protocol works from. It notes in `departures` whatever it has to do differently."""

    sets: Sets
    rng: np.random.Generator
    experiment: Experiment = field(default_factory=Experiment)
    n_folds: int | None = None
    pairs: Pairs | None = None
    train_subjects: list[str] | None = None
    train_sets: int | None = None
    departures: list[str] = field(default_factory=list)

    @property
    def labelled(self) -> np.ndarray:
        return self.sets.subjects.astype(str) != ""

    def depart(self, sentence: str) -> None:
        if sentence not in self.departures:
            self.departures.append(sentence)


def _trial(given: Material, train: np.ndarray, test: np.ndarray) -> Trial:
    """Identification if any test subject is trained, and otherwise matching to a gallery."""
    sets = given.sets
    train, test = train & given.labelled, test & given.labelled
    if (copies := test & np.isin(sets.digests, sets.digests[train])).any():
        given.depart("Test sets whose frames equal a training set's are left out.")
        test = test & ~copies
    if not train.any() or not test.any():
        side = "test" if train.any() else "train on"
        raise InputError(f"A fold has no sets to {side}. Each subject needs two sets or more.")
    known = np.isin(sets.subjects, sets.subjects[train])
    if (test & known).any():
        if (test & ~known).any():
            given.depart("Test sets of people who have no training set are left out.")
        return Identification(sets.take(train), sets.take(test & known))
    trial = Matching.of(sets.take(train), sets.take(test), given.rng)
    if len(np.unique(trial.gallery.subjects)) < 2:
        raise InputError("A fold tests one unseen person, so there is nobody to mistake them for.")
    if not np.isin(sets.subjects[test], trial.gallery.subjects).all():
        given.depart("Videos of people who have no still are left out.")
    if np.isin(sets.digests[test], trial.gallery.digests).sum() > len(trial.gallery):
        given.depart("Probes whose frames equal a gallery set's are left out.")
    return trial


def _from_splits(given: Material, splits: list[Split]) -> list[Trial]:
    trials = [_trial(given, *split) for split in splits]
    if len({trial.task for trial in trials}) > 1:
        raise InputError("Some splits test the trained people and some test others.")
    return trials


def stored(given: Material) -> list[Trial]:
    if not given.experiment.splits:
        raise InputError("These sets have no stored splits. Choose a protocol, such as kfold.")
    return _from_splits(given, list(given.experiment.splits.values()))


def from_splitter(given: Material, splitter: Any, groups: Any, seed: int) -> list[Trial]:
    """The folds of a scikit-learn splitter, or of (train, test) positions. Groups are subjects."""
    sets, folds = given.sets, splitter
    if hasattr(splitter, "split"):
        if getattr(splitter, "random_state", 0) is None:  # or no run could continue another
            splitter = copy(splitter)
            splitter.random_state = seed
        groups = sets.subjects if groups is None else groups
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            try:
                folds = list(islice(splitter.split(sets, sets.subjects, groups), MOST_FOLDS + 1))
            except ValueError as error:
                raise InputError(f"The splitter cannot split these sets: {error}") from error
    every = np.arange(len(sets))
    try:
        masks = [[np.isin(every, every[np.asarray(side)]) for side in fold] for fold in folds]
        splits = [Split(*fold) for fold in masks]
    except (TypeError, IndexError) as error:
        raise InputError(
            f"A protocol is a name, a splitter or (train, test) positions; got {splitter!r}."
        ) from error
    if not 0 < len(splits) <= MOST_FOLDS:
        raise InputError(f"The splitter must give from 1 to {MOST_FOLDS:,} folds.")
    return _from_splits(given, splits)


def per_person(given: Material, usual: int | None = None) -> list[Trial]:
    """Ten draws of so many training sets a person: one for Honda and MoBo, five for ETH-80."""
    if not (n_train := given.train_sets or usual):
        raise InputError("The protocol per-person needs the number of training sets, train_sets.")
    trials = []
    for _ in range(given.n_folds or 10):
        place, count = shuffled_places(given.sets.subjects, given.rng)
        if n_train > 1 and (count[given.labelled] <= n_train).any():
            given.depart(f"People with {n_train} sets or fewer train on all, and are not tested.")
        trials.append(_trial(given, place < n_train, place >= n_train))
    return trials


def ytc(given: Material) -> list[Trial]:
    """Five folds of nine clips a person, of which three train.

    Folds take consecutive clips from a shuffled ring, so that a clip comes up again only after
    all the person's others have.
    """
    subjects = given.sets.subjects
    place, count = shuffled_places(subjects, given.rng)
    if (count < _YTC_CLIPS).any():
        given.depart("People with fewer than nine clips train on a third of those they have.")
    n_train = np.maximum(1, np.minimum(count, _YTC_CLIPS) // 3)
    trials = []
    for fold in range(given.n_folds or _YTC_FOLDS):
        used = (place - fold * _YTC_CLIPS) % count < _YTC_CLIPS
        train = np.zeros_like(used)
        train[used] = shuffled_places(subjects[used], given.rng)[0] < n_train[used]
        trials.append(_trial(given, train, used & ~train))
    return trials


def kfold(given: Material) -> list[Trial]:
    """Each subject's sets are dealt to the folds. A subject's only set always trains."""
    place, count = shuffled_places(given.sets.subjects, given.rng)
    tested = (count > 1) & given.labelled
    n_folds = given.n_folds or int(np.clip(tested.sum(), 2, 5))
    if tested.sum() < n_folds or n_folds < 2:
        raise InputError(
            f"{n_folds} folds cannot be made: {tested.sum()} sets belong to people who have two "
            "sets or more."
        )
    folds = np.full(len(place), -1)
    order = np.flatnonzero(tested)[np.lexsort((place[tested], given.sets.subjects[tested]))]
    folds[order] = np.arange(len(order)) % n_folds
    return [_trial(given, folds != fold, folds == fold) for fold in range(n_folds)]


def subject_kfold(given: Material) -> list[Trial]:
    """Subjects are dealt to the folds, and each fold's are matched to a gallery of their own."""
    subjects = given.sets.subjects[given.labelled]
    n_people = np.count_nonzero(np.unique(subjects, return_counts=True)[1] > 1)
    n_folds = given.n_folds or int(np.clip(n_people // 2, 2, 5))
    if not 2 <= n_folds <= n_people // 2:
        raise InputError(
            f"{n_folds} folds by subject cannot be made: each needs two people who have two sets "
            f"or more, and there are {n_people}."
        )
    folds = np.full(len(given.sets), -1)
    folds[given.labelled] = deal_subjects(subjects, n_folds, given.rng)
    return [_trial(given, folds != fold, folds == fold) for fold in range(n_folds)]


def listed_subjects(given: Material) -> list[Trial]:
    """Train on the listed people, and test on the others."""
    subjects, listed = given.sets.subjects.astype(str), given.train_subjects or []
    if absent := sorted(set(listed) - set(subjects.tolist())):
        raise InputError(
            f"{len(absent)} of the training subjects are not in the data, such as {absent[0]!r}. "
            f"Subjects have names such as {str(subjects[0])!r}."
        )
    train = np.isin(subjects, listed)
    return [_trial(given, train, ~train)]


def _drawn_people(given: Material, n_draws: int) -> list[Trial]:
    people = np.unique(given.sets.subjects[given.labelled])
    if not (given.sets.scenarios == STILL).any():
        given.depart("There are no stills: one video of each test person is the gallery.")
    if len(people) < 4:
        raise InputError(f"This protocol needs 4 people or more; there are {len(people)}.")
    n_train = max(2, round(len(people) * _COX_TRAINING / _COX_PEOPLE))
    given.depart(
        f"The split into {n_train} training and {len(people) - n_train} test people is a seeded "
        "draw, not the official one."
    )
    draws = (given.rng.permutation(people)[:n_train] for _ in range(given.n_folds or n_draws))
    masks = [np.isin(given.sets.subjects, draw) for draw in draws]
    return [_trial(given, train, ~train) for train in masks]


def cox_s2v(given: Material) -> list[Trial]:
    """300 people train; the other 700's videos are matched to their stills."""
    return _drawn_people(given, 1) if given.train_subjects is None else listed_subjects(given)


def cox_face_db(given: Material) -> list[Trial]:
    """The ten official partitions of 300 and 700 people, where the store has them."""
    official = given.experiment.protocol == "cox-face-db" and given.experiment.splits
    return stored(given) if official and not given.n_folds else _drawn_people(given, 10)
