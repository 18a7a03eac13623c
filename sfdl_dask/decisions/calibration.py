"""Giving a trained model thresholds, from people whom the scorer has not seen."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from sfdl_dask.data.sets import STILL, Sets, as_sets
from sfdl_dask.data.views import evenly, thinned
from sfdl_dask.decisions.identify import TAIL
from sfdl_dask.decisions.pair_lists import pairs_needed, threshold_at_far
from sfdl_dask.errors import InputError
from sfdl_dask.methods.calibration import FixedThreshold, SteppedThresholds

_PARTS, _FEWEST_SUBJECTS = 5, 4
_FALSE_ACCEPTS = 30  # expected above the threshold, for it to be steady
_SHORT_PROBES = (1, 4, 16)  # frames; strangers' short sets score otherwise than their long ones
_MOST_MATCHED = 2000  # sets on each side of a part's impostor pairs


def check_rate(sets: Sets, far: float) -> None:
    """Refuse, before any fit, a rate that these subjects are too few to measure."""
    count, needed = len(np.unique(sets.subjects)), max(pairs_needed(far), _FEWEST_SUBJECTS)
    if count < needed:
        lowest = np.ceil(1e4 / (count + 1)) / 1e4
        remedy = f"The lowest rate that they support is {lowest:g}."
        raise InputError(
            f"A false accept rate of {far:g} needs {needed} subjects to stand in for strangers; "
            f"there are {count}. " + (remedy if count >= _FEWEST_SUBJECTS else "Add people.")
        )


def _gallery_and_probes(sets: Sets) -> tuple[Sets, Sets]:
    stills = sets.scenarios == STILL
    return (sets.take(stills), sets.take(~stills)) if 0 < stills.mean() < 1 else (sets, sets)


def _threshold(scores: np.ndarray, subjects: np.ndarray, far: float, share: float) -> float:
    """The lowest threshold that one more stranger exceeds with probability `far` at most.

    A person's sets resemble each other, so together they count once. The scores come from models
    that knew only `share` of the people, and so gave a stranger fewer chances.
    """
    _, subject, counts = np.unique(subjects, return_inverse=True, return_counts=True)
    order = np.argsort(-scores, kind="stable")
    above = np.cumsum(1 / counts[subject[order]])
    allowed = share * (far * (len(counts) + 1) - 1)
    return float(scores[order][min(int(np.sum(above <= allowed + 1e-9)), len(scores) - 1)])


def _impostor_scores(scorer: Any, strangers: Sets, caps: list[int | None]) -> np.ndarray:
    gallery, probes = (
        s.take(evenly(len(s), _MOST_MATCHED)) for s in _gallery_and_probes(strangers)
    )
    different = probes.subjects[:, None] != gallery.subjects
    return np.array([scorer.match(gallery, thinned(probes, cap))[different] for cap in caps])


def _set_thresholds(model: Any, parts: Iterable[tuple[Any, Sets]], like: Sets, far: float) -> None:
    """`parts` pairs each scorer with sets of people whom it does not know."""
    usual = int(np.median(_gallery_and_probes(like)[1].sizes))
    short = [cap for cap in _SHORT_PROBES if cap < usual]
    caps: list[int | None] = [*short, None]
    best, subjects, known, impostors = [], [], [], []
    for scorer, strangers in parts:
        subjects.append(strangers.subjects)
        known.append(len(scorer.classes_))
        if hasattr(scorer, "decision_function"):
            best.append([scorer.decision_function(thinned(strangers, c)).max(axis=1) for c in caps])
        if hasattr(scorer, "match"):
            impostors.append(_impostor_scores(scorer, strangers, caps))
    everyone = np.concatenate(subjects)
    found: dict[str, Any] = {
        "far": far,
        "strangers": len(np.unique(everyone)),
        "frames": [*short, usual],
    }
    if best:
        share = float(np.mean(known)) / len(model.classes_)
        found["thresholds"] = [_threshold(row, everyone, far, share) for row in np.hstack(best)]
    if impostors and (pairs := np.hstack(impostors)).shape[1] > 1:
        found["pairs"] = pairs.shape[1]
        found["impostor_scores"] = -np.sort(-pairs)[:, : int(far * pairs.shape[1]) + TAIL]
    model.calibration_ = replace(model.calibration_, open_set=SteppedThresholds(**found))


def _held_out(model: Any, sets: Sets, far: float, seed: int) -> Iterator[tuple[Any, Sets]]:
    """Copies trained without a part of the people, until there are strangers enough."""
    from sklearn.base import clone

    count = len(np.unique(sets.subjects))
    n_parts = min(_PARTS, max(2, count // 4))  # smaller parts would give too few pairs
    part_of = _dealt(sets, n_parts, seed)
    for part in range(n_parts):
        yield clone(model).fit(sets.take(part_of != part)), sets.take(part_of == part)
        if far * count * (part + 1) / n_parts >= _FALSE_ACCEPTS:
            return


def _labelled(sets: Any, labels: Any, scenario: Any, far: float) -> Sets:
    given = as_sets(sets, labels, scenario).labelled()
    check_rate(given, far)
    return given


def calibrate_open_set(
    model: Any, sets: Any, labels: Any = None, *, far: float, scenario: Any = None, seed: int = 0
) -> None:
    """Set the thresholds of `model` so that a share `far` of strangers' sets get a name.

    `sets` are its training sets. Up to five copies are trained, each without a part of the people.
    """
    given = _labelled(sets, labels, scenario, far)
    if not np.array_equal(np.unique(given.subjects), model.classes_):
        raise InputError("These sets do not show the model's subjects. Give its training sets.")
    _set_thresholds(model, _held_out(model, given, far, seed), given, far)


def calibrate_on_strangers(
    model: Any, sets: Any, labels: Any = None, *, far: float, scenario: Any = None
) -> None:
    """Set the same thresholds, with no fit, from sets of people whom the model never saw."""
    given = _labelled(sets, labels, scenario, far)
    if len(both := np.intersect1d(given.subjects.astype(str), model.classes_.astype(str))):
        raise InputError(f"{both[0]} is no stranger: the model knows that subject.")
    _set_thresholds(model, [(model, given)], given, far)


def _dealt(sets: Sets, n_parts: int, seed: int) -> np.ndarray:
    people, person = np.unique(sets.subjects, return_inverse=True)
    return np.random.default_rng(seed).permutation(len(people))[person] % n_parts


def _parts(sets: Sets, far: float, seed: int) -> Iterator[tuple[Sets, Sets, np.ndarray]]:
    """Training sets, held-out sets and impostor pairs of those, until there are pairs enough."""
    wanted, part_of = _FALSE_ACCEPTS * (pairs_needed(far) + 1), _dealt(sets, 3, seed)
    for part in range(3):
        held = sets.take(part_of == part)
        pairs = np.argwhere(np.triu(held.subjects[:, None] != held.subjects))
        if len(pairs := pairs[evenly(len(pairs), wanted)]):
            yield sets.take(part_of != part), held, pairs
            wanted -= len(pairs)


def check_scores_pairs(estimator: Any) -> None:
    if not hasattr(estimator, "score_pairs"):
        raise InputError(f"The method {estimator.name} cannot compare pairs: it has no threshold.")


def check_calibration(sets: Sets, far: float, seed: int = 0) -> None:
    """Refuse, before any fit, a false accept rate that these sets are too few to measure."""
    count = sum(len(pairs) for _, _, pairs in _parts(sets, far, seed))
    if count < max(1, pairs_needed(far)):
        raise InputError(
            f"A false accept rate of {far:g} needs {pairs_needed(far)} pairs of different, "
            f"held-out people; these sets give {count}. Ask for a higher rate, or add people."
        )


def calibrate(
    model: Any, sets: Any, labels: Any = None, *, far: float, scenario: Any = None, seed: int = 0
) -> None:
    """Set the threshold of `model`, which was trained on `sets`.

    Its own training people would score too well, so the scores come from a copy that is trained
    without a third of them.
    """
    from sklearn.base import clone

    check_scores_pairs(model)
    sets = as_sets(sets, labels, scenario)
    check_calibration(sets, far, seed)
    scores = np.concatenate([
        clone(model).fit(train).score_pairs(held, pairs)
        for train, held, pairs in _parts(sets, far, seed)
    ])  # fmt: skip
    found = FixedThreshold(threshold_at_far(scores, far), far, len(scores))
    model.calibration_ = replace(model.calibration_, verification=found, sild=None)
