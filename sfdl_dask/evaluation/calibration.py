"""Giving a trained model a verification threshold, from people whom the scorer has not seen."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from sfdl_dask.data.sets import Sets, as_sets
from sfdl_dask.decisions.verify import pairs_needed, threshold_at_far
from sfdl_dask.errors import InputError
from sfdl_dask.evaluation.protocols.conditions import Conditions
from sfdl_dask.evaluation.protocols.pairs import Pairs, deal_subjects, draw_pairs
from sfdl_dask.evaluation.protocols.subsets import generator
from sfdl_dask.evaluation.protocols.verification import Verification

_PARTS = 3
_FALSE_ACCEPTS = 30  # expected above the threshold, for it to be steady


def _parts(sets: Sets, far: float, seed: int) -> Iterator[tuple[Sets, Sets, Pairs]]:
    """Training sets, held-out sets and impostor pairs of those, until there are pairs enough."""
    wanted, rng = _FALSE_ACCEPTS * (pairs_needed(far) + 1), generator("calibration", seed)
    part_of = deal_subjects(sets.subjects, _PARTS, rng)
    for part in range(_PARTS):
        pairs = draw_pairs(sets, np.flatnonzero(part_of == part), 0, wanted, rng)
        if len(pairs):
            yield sets.take(part_of != part), *pairs.with_sets(sets)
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
    check_scores_pairs(model)
    sets = as_sets(sets, labels, scenario)
    check_calibration(sets, far, seed)
    scores = np.concatenate([
        clone(model).fit(train).score_pairs(held, pairs.sets)
        for train, held, pairs in _parts(sets, far, seed)
    ])  # fmt: skip
    found = {"threshold": threshold_at_far(scores, far), "far": far, "pairs": len(scores)}
    model.fitted_ = model.fitted | {"verification": found}


def check_trial(estimator: Any, trial: Verification, far: float | None) -> None:
    """Refuse, before any fit, what `calibrate_on_trial` would."""
    check_scores_pairs(estimator)
    if far is not None:
        threshold_at_far(np.zeros(np.count_nonzero(~trial.calibration.same)), far)


def calibrate_on_trial(
    model: Any, trial: Verification, *, far: float | None = None, scoring: str = "own"
) -> None:
    """Set the threshold of a model of `trial.train`: at `far`, or else for the best accuracy."""
    check_trial(model, trial, far)
    scored = replace(trial, scoring=Conditions(scoring=scoring).scoring or "own")
    model.fitted_ = model.fitted | scored.calibrate(model, far)
