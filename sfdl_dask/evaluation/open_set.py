"""Thresholds for "unknown", set on people whom the scorer has not seen, and their test."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from sfdl_dask.data.sets import STILL, Sets, as_sets
from sfdl_dask.data.views import evenly, thinned
from sfdl_dask.decisions.identify import TAIL, subject_scores, thresholds
from sfdl_dask.decisions.verify import pairs_needed
from sfdl_dask.errors import InputError
from sfdl_dask.evaluation.protocols.pairs import deal_subjects
from sfdl_dask.evaluation.protocols.subsets import generator
from sfdl_dask.evaluation.protocols.trials import Identification, Matching, Outcome, Trial, ranked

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
    everyone, arrays = np.concatenate(subjects), {}
    found = {"far": far, "strangers": len(np.unique(everyone)), "frames": [*short, usual]}
    if best:
        share = float(np.mean(known)) / len(model.classes_)
        found["thresholds"] = [_threshold(row, everyone, far, share) for row in np.hstack(best)]
    if impostors and (pairs := np.hstack(impostors)).shape[1] > 1:
        found["pairs"] = pairs.shape[1]
        arrays["impostor_scores"] = -np.sort(-pairs)[:, : int(far * pairs.shape[1]) + TAIL]
    kept = {name: value for name, value in model.fitted.items() if name != "impostor_scores"}
    model.fitted_ = kept | arrays | {"open_set": found}


def _held_out(model: Any, sets: Sets, far: float, seed: int) -> Iterator[tuple[Any, Sets]]:
    """Copies trained without a part of the people, until there are strangers enough."""
    from sklearn.base import clone

    count = len(np.unique(sets.subjects))
    n_parts = min(_PARTS, max(2, count // 4))  # smaller parts would give too few pairs
    part_of = deal_subjects(sets.subjects, n_parts, generator("open set", seed))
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


@dataclass(frozen=True, eq=False)
class OpenSet(Trial):
    """Name each probe or reject it. Some probes show people who are neither trained nor enrolled.

    Its accuracy is the detection and identification rate: the share of known people's probes that
    are both named correctly and accepted.
    """

    gallery: Sets | None
    probes: Sets
    far: float

    task = "open-set identification"

    @property
    def calls(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("decision_function",) if self.gallery is None else ("match",)

    def test(self, model: Any) -> Outcome:
        began = time.perf_counter()
        calibrate_open_set(model, self.train, far=self.far)
        calibrating = time.perf_counter() - began
        subjects, scores = subject_scores(model, self.probes, self.gallery)
        enrolled = None if self.gallery is None else len(self.gallery)
        limits = thresholds(model, self.probes.sizes, enrolled)
        if limits is None:
            raise InputError("No two training people have sets to compare, for a threshold.")
        accepted, known = scores.max(axis=1) > limits, np.isin(self.probes.subjects, subjects)
        rank = np.zeros(len(known), int)
        rank[known] = ranked(subjects, scores[known], self.probes.take(known)).items["rank"]
        rate = float(np.mean((accepted & (rank == 1))[known]))
        metrics = {
            "accuracy": rate,
            "detection_and_identification_rate": rate,
            "false_accept_rate": float(np.mean(accepted[~known])),
        }
        items = {
            "probe": self.probes.names,
            "subject": self.probes.subjects.astype(str),
            "scenario": self.probes.scenarios,
            "predicted": subjects[scores.argmax(axis=1)].astype(str),
            "score": scores.max(axis=1),
            "rank": rank,
            "accepted": accepted,
        }
        return Outcome(metrics, items, len(subjects), calibrating)

    def validation(self, rng: np.random.Generator) -> Trial:
        """Parameters are chosen by closed-set accuracy, which needs no further people held out."""
        if self.gallery is None:
            return Identification(self.train, self.probes).validation(rng)
        return Matching(self.train, self.gallery, self.probes).validation(rng)


def open_set(trial: Trial, far: float, rng: np.random.Generator) -> OpenSet:
    """The trial with a fifth of its probes' people made strangers."""
    if not isinstance(trial, Identification | Matching):
        raise InputError(f"A false accept rate is for identification, not for {trial.task}.")
    people = np.unique(trial.probes.subjects)
    if len(people) < 2:
        raise InputError("An open-set test needs probes of two people or more.")
    strangers = rng.permutation(people)[: max(1, round(len(people) / _PARTS))]
    train, gallery = trial.train.take(~np.isin(trial.train.subjects, strangers)), None
    if isinstance(trial, Matching):
        gallery = trial.gallery.take(~np.isin(trial.gallery.subjects, strangers))
    check_rate(train, far)
    return OpenSet(train, gallery, trial.probes, far)
