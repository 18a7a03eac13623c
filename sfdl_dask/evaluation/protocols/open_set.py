"""The trial in which some probes show strangers."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from sfdl_dask.data.sets import Sets
from sfdl_dask.decisions.calibration import calibrate_open_set, check_rates
from sfdl_dask.decisions.identify import identify
from sfdl_dask.decisions.scores import subject_scores
from sfdl_dask.errors import InputError
from sfdl_dask.evaluation.protocols.trials import (
    Identification,
    Matching,
    Outcome,
    Trial,
    predictions,
    ranked,
)
from sfdl_dask.methods.interfaces import Identifies, Matches

_STRANGERS = 0.2  # of the probes' people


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
    def needs(self) -> tuple[Any, ...]:  # type: ignore[override]
        return (Identifies if self.gallery is None else Matches,)

    def test(self, model: Any) -> Outcome:
        began = time.perf_counter()
        calibrate_open_set(model, self.train, far=self.far)
        calibrating = time.perf_counter() - began
        subjects, scores = subject_scores(model, self.probes, self.gallery)
        found = identify(model, self.probes, gallery=self.gallery)
        answers = predictions(model, self.probes) if self.gallery is None else None
        items = ranked(subjects, scores, self.probes, answers).items
        accepted, known = np.array([bool(one.accepted) for one in found]), items["rank"] > 0
        rate = float(np.mean((accepted & (items["rank"] == 1))[known]))
        metrics = {
            "accuracy": rate,
            "detection_and_identification_rate": rate,
            "false_accept_rate": float(np.mean(accepted[~known])),
        }
        return Outcome(metrics, items | {"accepted": accepted}, len(subjects), calibrating)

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
    strangers = rng.permutation(people)[: max(1, round(len(people) * _STRANGERS))]
    train, gallery = trial.train.take(~np.isin(trial.train.subjects, strangers)), None
    if isinstance(trial, Matching):
        gallery = trial.gallery.take(~np.isin(trial.gallery.subjects, strangers))
    check_rates(train, far=far)
    faceless = tuple(entry for entry in trial.faceless if entry[1] not in strangers.astype(str))
    return OpenSet(train, gallery, trial.probes, far, faceless=faceless)
