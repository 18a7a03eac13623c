"""The verification protocols: YTF's, and any list of pairs."""

from contextlib import suppress

import numpy as np

from sfdl_dask.errors import InputError
from sfdl_dask.evaluation.protocols.pairs import Pairs, deal_subjects, draw_pairs
from sfdl_dask.evaluation.protocols.splits import Material
from sfdl_dask.evaluation.protocols.trials import Trial
from sfdl_dask.evaluation.protocols.verification import Verification

_FOLDS, _PAIRS_OF_A_KIND = 10, 250
_FEWEST_TO_ROTATE = 4  # one to test, one to calibrate, two to train


def ytf(given: Material) -> list[Trial]:
    """The store's pair list or, for other data, ten folds of pairs drawn in YTF's manner."""
    if given.pairs is None and given.experiment.protocol == "ytf":
        raise InputError("This YTF store has no pair list. Give splits.txt with --pairs.")
    if given.pairs is None:
        given.pairs = _drawn_list(given)
    return pair_list(given)


def _drawn_list(given: Material) -> Pairs:
    labelled = np.flatnonzero(given.labelled)
    subjects = given.sets.subjects[labelled]
    n_people = np.count_nonzero(np.unique(subjects, return_counts=True)[1] > 1)
    n_folds = given.n_folds or int(np.clip(n_people // 2, _FEWEST_TO_ROTATE, _FOLDS))
    if not _FEWEST_TO_ROTATE <= n_folds <= n_people // 2:
        raise InputError(
            f"Drawing pairs needs {_FEWEST_TO_ROTATE} folds or more, and for each fold two people "
            f"who have two sets. There are {n_folds} folds and {n_people} such people."
        )
    folds, parts = deal_subjects(subjects, n_folds, given.rng), []
    for fold in range(n_folds):
        among = labelled[folds == fold]
        most = draw_pairs(given.sets, among, _PAIRS_OF_A_KIND, _PAIRS_OF_A_KIND, given.rng)
        count = min(most.same.sum(), (~most.same).sum())
        parts.append(draw_pairs(given.sets, among, count, count, given.rng))
    pairs = Pairs.join(parts)
    given.depart(f"The {len(pairs)} pairs in {n_folds} folds are a seeded draw.")
    return pairs


def pair_list(given: Material) -> list[Trial]:
    """Test each fold of the list, and keep its people out of training wherever the data allows."""
    pairs = given.pairs
    if pairs is None:
        raise InputError("The protocol 'pairs' needs a list of pairs. Give one with --pairs.")
    given.depart("Training uses the people's identities: this is the unrestricted setting.")
    if not (labelled := given.labelled[pairs.members].all()):
        given.depart("Some test sets have no subject, so training may see their people.")
    folds = [pairs.take(pairs.groups == fold) for fold in np.unique(pairs.groups)]
    people = np.concatenate([np.unique(given.sets.subjects[fold.members]) for fold in folds])
    if labelled and len(np.unique(people)) == len(people) and len(folds) >= _FEWEST_TO_ROTATE:
        return [_rotated(given, folds[i:] + folds[:i]) for i in range(len(folds))]

    with suppress(InputError):
        return [_beside(given, fold, given.sets.subjects) for fold in folds]
    given.depart("Too few people are outside the test pairs: training sees their other sets.")
    with suppress(InputError):
        return [_beside(given, fold, given.sets.digests) for fold in folds]
    if len(folds) == 1 and len(pairs) >= 2 * _FOLDS:
        given.depart(f"The list has no folds, and is dealt into {_FOLDS}.")
        dealt = pairs.dealt(_FOLDS).groups
        with suppress(InputError):
            return [
                _beside(given, pairs.take(dealt == i), given.sets.digests) for i in range(_FOLDS)
            ]
    raise InputError(
        "The test pairs leave too little to train on and to set a threshold: that takes 4 people, "
        "each with two sets outside the pairs. Add sets, or split the list with a fold column."
    )


def _rotated(given: Material, folds: list[Pairs]) -> Trial:
    """The first fold tests, the next third of the others calibrate, and the rest train."""
    first_training = 1 + (len(folds) - 1) // 3
    train = Pairs.join(folds[first_training:]).members
    calibration, copies = Pairs.join(folds[1:first_training]), _same_frames(given, folds[0])
    if copies[train].any() or copies[calibration.sets].any():
        given.depart("Sets whose frames equal a test set's neither train nor set the threshold.")
    calibration = calibration.take(~copies[calibration.sets].any(axis=1))
    train = train[~copies[train]]
    return Verification.of(given.sets.take(train), given.sets, calibration, folds[0])


def _same_frames(given: Material, test: Pairs) -> np.ndarray:
    """A mask of the test sets, and of their copies under any name."""
    return np.isin(given.sets.digests, given.sets.digests[test.members])


def _beside(given: Material, test: Pairs, identity: np.ndarray) -> Trial:
    """Train and calibrate on the sets whose `identity` no test set has."""
    tested = np.isin(identity, identity[test.members]) | _same_frames(given, test)
    return Verification.drawn(given.sets, np.flatnonzero(given.labelled & ~tested), test, given.rng)
