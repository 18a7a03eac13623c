"""Conditions of a test that belong to no method. A sweep varies them, and never selects on them."""

from dataclasses import dataclass, replace

from sfdl_dask.errors import InputError
from sfdl_dask.evaluation.open_set import open_set
from sfdl_dask.evaluation.protocols.subsets import capped, generator, noisy
from sfdl_dask.evaluation.protocols.trials import Identification, Trial
from sfdl_dask.evaluation.protocols.verification import Verification
from sfdl_dask.methods.parameters import choice, number, whole

NOISES = ("none", "ntr", "nte", "ntt")
SCORINGS = ("own", "sild")


@dataclass(frozen=True)
class Conditions:
    """`scoring` of None stands for SILD under the paper's preset, and for "own" otherwise."""

    noise: str = "none"
    max_frames: int | None = None
    scoring: str | None = None
    far: float | None = None

    def __post_init__(self) -> None:
        for name, valid in (("noise", NOISES), ("scoring", SCORINGS)):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, choice(name, str(value).lower(), valid))
        if self.max_frames is not None:
            every = str(self.max_frames).lower() == "all"
            frames = None if every else whole("max_frames", self.max_frames)
            object.__setattr__(self, "max_frames", frames)
        if self.far is not None:
            closed = str(self.far).lower() == "none"
            rate = None if closed else number("far", self.far, positive=True)
            object.__setattr__(self, "far", rate)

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
