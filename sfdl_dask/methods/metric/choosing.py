"""Choosing shrinkage, pooling and a fusion weight by the scores of held-out trials.

Each choice starts at no learning, and moves only on evidence: a gain that is worth having, and
that is steady over the held-out people.
"""

from collections.abc import Callable, Iterable
from functools import cache, reduce
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from sfdl_dask.data.sets import Sets
from sfdl_dask.kernels.images import unit_rows
from sfdl_dask.methods.metric.nuisance import Nuisance
from sfdl_dask.methods.metric.templates import Templates, cosines
from sfdl_dask.methods.metric.trials import Trial
from sfdl_dask.validation import Number, Positive, Table

POOLINGS = {"mean": 0.0, "blend": 0.5, "closest": 1.0}  # the closest frames' share of a score
_SHRINKAGES = (8.0, 3.0, 1.0, 0.3, 0.1, 0.03)
_WEIGHTS = (0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 1.0)

_SHARPNESSES = (1.0, 1.4, 2.0, 2.8, 4.0)  # of the softmax, in standard deviations of wrong scores
_GALLERY = 300  # the few people who are held out stand for so many
_LEAST_GAIN, _CONFIDENCE = 0.005, 0.95

Fraction = Annotated[Number, Field(le=1)]


class Choice(Table):
    """score = (1 − weight) · the embeddings' cosine + weight · gain · the method's own score."""

    shrinkage: Positive | None = None  # None leaves the embeddings as they are
    closest: Fraction = POOLINGS["blend"]
    weight: Fraction = 0.0
    gain: Positive = 1.0  # gives the method's own scores the spread of the cosines

    def mapped(self, templates: Templates, nuisance: Nuisance | None) -> Templates:
        if nuisance and self.shrinkage:
            templates = nuisance.whitened(templates, self.shrinkage)
        return templates._replace(sums=unit_rows(templates.sums))

    def fused(self, found: Callable[[], Any], own: Callable[[], Any]) -> np.ndarray:
        """A score that has no weight is not computed."""
        parts = (1 - self.weight, found), (self.weight * self.gain, own)
        return reduce(np.add, (np.float64(share) * scores() for share, scores in parts if share))


class Evidence:
    """The scores that any choice would give in one trial, whose sets are embeddings."""

    def __init__(self, trial: Trial, own: np.ndarray | None) -> None:
        self.trial, self.own, self.truth = trial, own, trial.truth
        train, self.probes = _templates(trial.train), _templates(trial.probes)
        subjects = trial.train.subjects
        self.gallery = (
            train.merged(subjects) if trial.gallery is None else _templates(trial.gallery)
        )
        self.nuisance = Nuisance.of(train, subjects)
        self.cosines = cache(self._cosines)

    def _cosines(self, shrinkage: float | None, closest: float) -> np.ndarray:
        choice = Choice(shrinkage=shrinkage)
        probes, gallery = (choice.mapped(one, self.nuisance) for one in (self.probes, self.gallery))
        return cosines(probes, gallery, closest)

    def spread(self, scores: np.ndarray) -> float:
        """The standard deviation of the scores of different people."""
        return float(scores[np.arange(scores.shape[1]) != self.truth[:, None]].std()) + 1e-9

    def losses(self, choice: Choice) -> np.ndarray:
        """(sharpness, probe): the log loss of a softmax, capped so that no one probe decides."""
        found = self.cosines(choice.shrinkage, choice.closest)
        scores, rows = choice.fused(lambda: found, lambda: self.own), np.arange(len(found))
        leads = (scores - scores[rows, self.truth, None]).astype(np.float32) / self.spread(scores)
        leads[rows, self.truth] = -np.inf
        crowd = 1 if self.trial.gallery is None else max(1, _GALLERY / (found.shape[1] - 1))
        rivals = [np.exp(np.clip(t * leads, -40, 10)).sum(axis=1) for t in _SHARPNESSES]
        return np.minimum(np.log1p(crowd * np.array(rivals)), np.log(_GALLERY))


def _templates(sets: Sets) -> Templates:
    return Templates.of(np.concatenate(sets.read()), sets.sizes)


def choose(trials: list[Trial], own: list[np.ndarray | None], closest: float | None) -> dict:
    """A `Choice`, as JSON. `own` has the method's own scores in each trial, or else None."""
    from scipy.special import stdtrit  # slow to import, and only a fit needs it

    choice = Choice() if closest is None else Choice(closest=closest)
    if not trials:
        return choice.model_dump()
    evidence = list(map(Evidence, trials, own))
    subjects = np.concatenate([trial.probes.subjects for trial in trials])
    people = np.unique(subjects, return_inverse=True)[1]
    weights = np.concatenate([trial.weights for trial in trials])
    weights /= np.bincount(people, weights)[people]

    @cache
    def by_person(candidate: Choice) -> np.ndarray:
        losses = np.hstack([one.losses(candidate) for one in evidence]) * weights
        return np.bincount(people, losses[losses.sum(axis=1).argmin()])

    def improved(start: Choice, name: str, values: Iterable[float]) -> Choice:
        before, candidates = by_person(start), [start.model_copy(update={name: v}) for v in values]
        gains = before - np.array(list(map(by_person, candidates)))
        count = gains.shape[1]
        doubt = stdtrit(count - 1, _CONFIDENCE) * gains.std(axis=1) / np.sqrt(max(count - 1, 1))
        shown = gains.mean(axis=1) * (gains.mean(axis=1) > np.maximum(doubt, _LEAST_GAIN))
        return candidates[shown.argmax()] if shown.any() else start

    choice = improved(choice, "shrinkage", _SHRINKAGES)
    if closest is None:
        choice = improved(choice, "closest", POOLINGS.values())
    if all(scores is not None for scores in own):
        ratios = [
            one.spread(one.cosines(choice.shrinkage, choice.closest)) / one.spread(one.own)
            for one in evidence
            if one.own is not None
        ]
        scaled = choice.model_copy(update={"gain": float(np.mean(ratios))})
        fused = improved(scaled, "weight", _WEIGHTS)
        choice = fused if fused.weight else choice
    return choice.model_dump()
