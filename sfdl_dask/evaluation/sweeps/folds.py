"""Some folds of a design under one set of conditions, and a point's cell on each."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from sfdl_dask.errors import InputError
from sfdl_dask.evaluation.points import Point
from sfdl_dask.evaluation.protocols.conditions import Conditions
from sfdl_dask.evaluation.protocols.design import Design
from sfdl_dask.evaluation.protocols.trials import Trial
from sfdl_dask.evaluation.sweeps.cells import Cell
from sfdl_dask.evaluation.sweeps.halving import reduced
from sfdl_dask.methods.adapter import defines
from sfdl_dask.methods.interfaces import HasSignatures
from sfdl_dask.methods.stages import Stage
from sfdl_dask.runtime.storage import digest


@dataclass(frozen=True, eq=False)
class Folds:
    design: Design
    conditions: Conditions
    numbers: Sequence[int]
    _trials: dict[tuple[Any, ...], Trial] = field(default_factory=dict)  # all methods share them

    def for_method(self, point: Point, preset: str | None) -> "Folds":
        """With the scoring that suits this method, which is refused if it cannot be tested."""
        scoring = self.conditions.scoring or self.design.scoring(point.method, preset)
        folds = replace(self, conditions=replace(self.conditions, scoring=scoring))
        trial = folds.trial(self.numbers[0])
        if not any(defines(point.method, interface) for interface in trial.needs):
            raise InputError(
                f"The method {point.label} cannot do {trial.task} under the protocol "
                f"{self.design.protocol}: that needs {trial.needed_calls}."
            )
        if scoring == "sild" and not defines(point.method, HasSignatures):
            raise InputError(f"SILD needs the sets' signatures, which {point.label} does not give.")
        return folds

    def trial(self, fold: int, role: str = "test", people: float = 1) -> Trial:
        if (key := (self.conditions, fold, role, people)) not in self._trials:
            whole, seed = self.design.trial(fold), self.design.seed
            trial = self.conditions.apply(whole, seed, validation=role == "validation")
            self._trials[key] = reduced(trial, people, seed) if people < 1 else trial
        return self._trials[key]

    def cell(self, point: Point, fold: int, role: str = "test", people: float = 1) -> Cell:
        trial = self.trial(fold, role, people)
        fit: Stage | Exception
        try:
            fit = point.method.plan(trial.train, only_compares=trial.only_compares)
        except InputError as error:
            fit = error
        name = f"{self.design.name}, fold {fold}" + ", validation" * (role == "validation")
        return Cell(digest(point.id, trial.key, getattr(fit, "key", None)), point, trial, fit, name)

    def other_folds(self, point: Point) -> Iterator[tuple[int, str]]:
        """Keys by which readers tell whether other jobs ran those folds with the same method."""
        for fold in sorted(set(self.design.folds) - set(self.numbers)):
            with suppress(InputError):
                yield fold, self.cell(point, fold).key

    def described(self) -> dict[str, Any]:
        """As a plan's groups record them."""
        design, far = self.design, self.conditions.far
        keys = [design.key, *(design.trial(fold).key for fold in self.numbers)]
        if far:  # strangers make it another test, with another meaning of accuracy
            keys = [digest(key, far) for key in keys]
        return {
            "store": design.name,
            "store_url": design.url,
            "data_digest": design.sets.key,
            "design": keys[0],
            "dataset": design.experiment.protocol or "",
            "protocol": design.protocol,
            "task": self.trial(self.numbers[0]).task,
            "seed": design.seed,
            "departures": design.departures,
            **asdict(self.conditions),
            "folds": list(self.numbers),
            "splits": keys[1:],
        }
