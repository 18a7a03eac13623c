"""A trial is one fold of a protocol: the sets to train on, and the test of the fitted model."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from sfdl_dask.data.names import spelt_as
from sfdl_dask.data.sets import STILL, Sets
from sfdl_dask.data.views import some_frames
from sfdl_dask.decisions.scores import finite, subject_scores
from sfdl_dask.errors import InputError
from sfdl_dask.evaluation.protocols.metrics import margin, ranks
from sfdl_dask.evaluation.protocols.pairs import deal_subjects
from sfdl_dask.methods.adapter import defines
from sfdl_dask.methods.interfaces import Identifies, Matches, Predicts
from sfdl_dask.runtime.storage import digest


class Outcome(NamedTuple):
    """`metrics` holds numbers, "accuracy" among them; `items` a value for each probe or pair.

    `calibration_seconds` went into setting a threshold, which counts as training. `margin` is
    higher the more clearly the answers were right, whatever the scale of the scores.
    """

    metrics: dict[str, float]
    items: dict[str, np.ndarray]
    n_candidates: int = 0
    calibration_seconds: float = 0
    margin: float = 0


@dataclass(frozen=True, eq=False)
class Trial:
    """A fit sees `train` and nothing else. Subclasses add what the test needs as fields."""

    train: Sets
    # The name, subject and scenario of each probe in which ingest found no face.
    faceless: tuple[tuple[str, ...], ...] = field(default=(), kw_only=True)

    task: ClassVar[str]
    needs: ClassVar[tuple[Any, ...]]  # a method must have one of these interfaces

    @property
    def needed_calls(self) -> str:
        return " or ".join(name for own in self.needs for name in vars(own) if name[0] != "_")

    @property
    def only_compares(self) -> bool:
        """Whether the test calls nothing but `match` and `score_pairs`."""
        return False

    def test(self, model: Any) -> Outcome:
        raise NotImplementedError

    def validation(self, rng: np.random.Generator) -> "Trial":
        """A trial of the same kind that holds no test set, for choosing parameters."""
        raise NotImplementedError

    def trained_on(self, people: np.ndarray) -> Self:
        """A cheaper trial, with these training people only."""
        return replace(self, train=self.train.take(np.isin(self.train.subjects, people)))

    @cached_property
    def key(self) -> str:
        """A hash of all that the outcome depends on, the model apart."""
        names = (own.name for own in fields(self) if own.name != "faceless" or self.faceless)
        values = (getattr(self, name) for name in names)
        return digest(self.task, [(v.key, v.names) if isinstance(v, Sets) else v for v in values])

    def with_each(self, change: Callable[[Sets], Sets]) -> Self:
        """The trial with `change` applied to all its sets."""
        values = {own.name: getattr(self, own.name) for own in fields(self)}
        changed: dict[str, Any] = {k: change(v) for k, v in values.items() if isinstance(v, Sets)}
        return replace(self, **changed)


def predictions(model: Any, probes: Sets) -> np.ndarray | None:
    """The answers of a model that has a `predict` of its own. They overrule its scores."""
    if not defines(model, Predicts):
        return None
    return np.array(spelt_as(model.predict(probes), model.classes_.tolist()), object)


def ranked(
    subjects: np.ndarray, scores: np.ndarray | None, probes: Sets, answers: np.ndarray | None = None
) -> Outcome:
    """The outcome of scores shaped (probes, sorted subjects), and of `answers` that come first.

    Without scores, a wrong answer leaves the truth in the last place. A stranger's rank is 0.
    """
    known = np.isin(probes.subjects, subjects)
    truth = np.searchsorted(subjects, probes.subjects) * known
    rank, best = np.full(len(probes), len(subjects)), np.full(len(probes), np.nan)
    clarity = 0.0 if scores is None else margin(finite(scores), truth)
    if scores is not None:
        scores = finite(scores)
        best, first = scores.max(axis=1), subjects[scores.argmax(axis=1)]
        if answers is not None:
            scores = np.where(subjects == answers[:, None], np.inf, scores)
        rank = ranks(scores, truth)
    if answers is not None:
        first, rank = answers, np.where(answers == probes.subjects, 1, np.maximum(rank, 2))
    items = {
        "probe": probes.names,
        "subject": probes.subjects.astype(str),
        "scenario": probes.scenarios,
        "predicted": first.astype(str),
        "score": best,
        "rank": rank * known,
    }
    metrics = {"accuracy": float(np.mean(rank[known] == 1))}
    return Outcome(metrics, items, len(subjects), margin=clarity)


def shuffled_places(subjects: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """For each set: its place in a random order of its subject's sets, and their number."""
    _, subject, counts = np.unique(subjects, return_inverse=True, return_counts=True)
    order = np.lexsort((rng.random(len(subject)), subject))
    return np.argsort(order) - (np.cumsum(counts) - counts)[subject], counts[subject]


@dataclass(frozen=True, eq=False)
class Identification(Trial):
    """Name each probe among the trained subjects."""

    probes: Sets

    task = "identification"
    needs = Predicts, Identifies, Matches

    def test(self, model: Any) -> Outcome:
        subjects, scores = np.unique(self.train.subjects), None
        if defines(model, Identifies) or defines(model, Matches):
            gallery = None if defines(model, Identifies) else self.train
            subjects, scores = subject_scores(model, self.probes, gallery)
        return ranked(subjects, scores, self.probes, predictions(model, self.probes))

    def trained_on(self, people: np.ndarray) -> Self:
        if not np.isin(self.probes.subjects, people).any():
            return self
        return self.with_each(lambda sets: sets.take(np.isin(sets.subjects, people)))

    def validation(self, rng: np.random.Generator) -> "Identification":
        """Hold out a third of each subject's sets, or the last third of an only set's frames."""
        sets = self.train
        place, count = shuffled_places(sets.subjects, rng)
        held = (count > 1) & (place < np.maximum(1, count // 3))
        cut = (count == 1) & (sets.sizes > 1)
        if not (held | cut).any():
            raise InputError("Choosing parameters needs more than one training frame a subject.")
        ends = np.where(cut, 2 * sets.sizes // 3, sets.sizes)
        heads = [np.arange(end) for end in ends]
        tails = [np.arange(*span) for span in zip(ends * cut, sets.sizes, strict=True)]
        return Identification(
            some_frames(sets, heads).take(~held), some_frames(sets, tails).take(held | cut)
        )


@dataclass(frozen=True, eq=False)
class Matching(Trial):
    """Name each probe among a gallery of people whom training did not see."""

    gallery: Sets
    probes: Sets

    task = "matching"
    needs = (Matches,)
    only_compares = True

    @classmethod
    def of(cls, train: Sets, test: Sets, rng: np.random.Generator) -> "Matching":
        """The gallery is the test people's stills or, without any, one set of each."""
        enrolled = test.scenarios == STILL
        if enrolled.all() or not enrolled.any():
            enrolled = shuffled_places(test.subjects, rng)[0] == 0
        probes = np.isin(test.subjects, test.subjects[enrolled])
        probes &= ~np.isin(test.digests, test.digests[enrolled])
        if not probes.any():
            raise InputError("No test subject has both a set to enrol and a set to identify.")
        return cls(train, test.take(enrolled), test.take(probes))

    def test(self, model: Any) -> Outcome:
        return ranked(*subject_scores(model, self.probes, self.gallery), self.probes)

    def validation(self, rng: np.random.Generator) -> "Matching":
        held = hold_out_subjects(self.train, rng)
        return Matching.of(self.train.take(~held), self.train.take(held), rng)


def hold_out_subjects(sets: Sets, rng: np.random.Generator) -> np.ndarray:
    """A mask of the sets of a third of the subjects, with two subjects or more on each side."""
    n_subjects = len(np.unique(sets.subjects))
    if n_subjects < 4:
        raise InputError(f"Holding people out needs 4 training subjects; there are {n_subjects}.")
    return deal_subjects(sets.subjects, 3, rng) == 0
