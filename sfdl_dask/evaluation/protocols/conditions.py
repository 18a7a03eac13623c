"""Conditions of a test that belong to no method. A sweep varies them, and never selects on them."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from sfdl_dask.errors import InputError
from sfdl_dask.evaluation.protocols.open_set import open_set
from sfdl_dask.evaluation.protocols.subsets import capped, generator, noisy
from sfdl_dask.evaluation.protocols.trials import Identification, Trial
from sfdl_dask.evaluation.protocols.verification import Verification
from sfdl_dask.evaluation.values import AnyCase, Noise
from sfdl_dask.validation import Count, Positive, checked


def _none_for(word: str) -> Any:
    return BeforeValidator(lambda value: None if str(value).lower() == word else value)


@dataclass(frozen=True)
class Conditions:
    """`scoring` of None stands for SILD under the paper's preset, and for "own" otherwise."""

    noise: Annotated[Noise, AnyCase] = "none"
    max_frames: Annotated[Count | None, _none_for("all")] = None
    scoring: Annotated[Literal["own", "sild"] | None, AnyCase] = None
    far: Annotated[Positive | None, _none_for("none")] = None

    @classmethod
    def of(cls, **given: Any) -> "Conditions":
        """From what a user typed."""
        conditions: Conditions = checked(cls, given)
        return conditions

    def apply(self, trial: Trial, seed: int, *, validation: bool = False) -> Trial:
        """The trial under these conditions, or its validation trial, which has no stranger."""
        if self.far is not None:
            trial = open_set(trial, self.far, generator("strangers", seed, trial.key))
        if validation:
            trial = trial.validation(generator("validation", seed, trial.train.key))
        if max_frames := self.max_frames:
            trial = trial.with_each(lambda sets: capped(sets, max_frames, seed))
        if self.noise != "none":
            if not isinstance(trial, Identification):
                raise InputError(f"Noisy sets are for identification, not for {trial.task}.")
            if self.noise in ("ntr", "ntt"):
                trial = replace(trial, train=noisy(trial.train, seed))
            if self.noise in ("nte", "ntt"):
                trial = replace(trial, probes=noisy(trial.probes, seed))
        if self.scoring == "sild":
            if not isinstance(trial, Verification):
                raise InputError(f"SILD scores pairs, and this protocol is for {trial.task}.")
            trial = replace(trial, scoring="sild")
        return trial
