"""A plan names every cell that a table needs, and reads no frame."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any, NamedTuple

from sfdl_dask.errors import InputError
from sfdl_dask.evaluation.protocols.conditions import Conditions
from sfdl_dask.evaluation.protocols.design import Design
from sfdl_dask.evaluation.protocols.trials import Trial
from sfdl_dask.evaluation.results.folder import Record
from sfdl_dask.evaluation.sweeps.cells import Cell
from sfdl_dask.evaluation.sweeps.file import Config
from sfdl_dask.methods.base import Method
from sfdl_dask.methods.stages import Stage
from sfdl_dask.runtime.storage import digest, plain

_TEST_VERSION = 1  # raise it when a trial's outcome changes for the same model


class Point(NamedTuple):
    """An estimator, and those of its parameters that the user gave."""

    estimator: Method
    given: dict[str, Any]


class Plan:
    """`groups` is what a results folder keeps: for each store, method and conditions, the keys.

    `source` is the path of the sweep's file, if it has one.
    """

    def __init__(self, source: str | None = None) -> None:
        self.source = source
        self.groups: list[Record] = []
        self.cells: dict[str, Cell] = {}
        self._trials: dict[tuple[Any, ...], Trial] = {}

    @classmethod
    def of(cls, config: Config) -> "Plan":
        """A sweep. It is refused only if none of its cells can run."""
        plan = cls(config.source)
        designs = [Design.of(url, **config.design) for url in config.stores]
        names = [design.name for design in designs]
        for design in designs:
            store = design.url if names.count(design.name) > 1 else design.name
            for entry in config.methods:
                points = [
                    Point(design.estimator(entry.name, entry.preset, p), p) for p in entry.points
                ]
                for conditions in config.conditions:
                    plan._add(
                        design, points, conditions, folds=config.folds, select=config.select,
                        store=store, label=entry.label, preset=entry.preset,
                    )  # fmt: skip
        if len(refusals := plan.refusals()) == len(plan.cells):
            raise refusals[0]
        return plan

    @classmethod
    def single(
        cls,
        design: Design,
        point: Point,
        conditions: Conditions,
        preset: str | None,
        fold: int | None,
    ) -> "Plan":
        """One estimator on one fold, or on all."""
        plan, label = cls(), _subclass(point.estimator) or point.estimator.name
        plan._add(
            design, [point], conditions, folds=None if fold is None else [fold], select=False,
            store=design.name, label=label, preset=preset,
        )  # fmt: skip
        if refusals := plan.refusals():
            raise refusals[0]
        return plan

    def refusals(self) -> list[Exception]:
        return [cell.fit for cell in self.cells.values() if isinstance(cell.fit, Exception)]

    def _add(
        self,
        design: Design,
        points: Sequence[Point],
        conditions: Conditions,
        *,
        folds: list[int] | None,
        select: bool,
        store: str,
        label: str,
        preset: str | None,
    ) -> None:
        method = points[0].estimator
        conditions = _resolved(conditions, design, method, preset)
        folds = folds or list(range(len(design.trials)))
        trials = [self._trial(design, fold, conditions, inner=False) for fold in folds]
        if not any(hasattr(method, call) for call in trials[0].calls):
            raise InputError(
                f"The method {method.name} cannot do {trials[0].task} under the protocol "
                f"{design.protocol}."
            )
        splits = [design.trial(fold).key for fold in folds]
        if conditions.far:  # strangers make it another test, with another meaning of accuracy
            splits = [digest(split, conditions.far) for split in splits]
        distinct = {_identity(point.estimator): point for point in points}
        inner = []
        if select and len(distinct) > 1:
            inner = [self._trial(design, fold, conditions, inner=True) for fold in folds]
        self.groups.append({
            "store": store,
            "store_url": design.url,
            "data_digest": design.sets.key,
            "design": digest(design.key, conditions.far) if conditions.far else design.key,
            "dataset": design.experiment.protocol or "",
            "protocol": design.protocol,
            "task": trials[0].task,
            "seed": design.seed,
            "departures": design.departures,
            "method": label,
            "estimator": method.name,
            "preset": preset or "",
            **asdict(conditions),
            "folds": folds,
            "splits": splits,
            "other_folds": list(self._other_folds(design, folds, conditions, method)),
            "points": [
                {
                    "id": key,
                    "given": point.given,
                    "parameters": point.estimator.get_params(deep=False),
                    "test": [self._enter(key, point.estimator, trial) for trial in trials],
                    "validation": [self._enter(key, point.estimator, trial) for trial in inner],
                }
                for key, point in distinct.items()
            ],
        })  # fmt: skip

    def _trial(self, design: Design, fold: int, conditions: Conditions, *, inner: bool) -> Trial:
        key = design, fold, conditions, inner
        if key not in self._trials:
            self._trials[key] = conditions.apply(design.trial(fold), design.seed, validation=inner)
        return self._trials[key]

    def _other_folds(
        self, design: Design, folds: list[int], conditions: Conditions, estimator: Method
    ) -> Iterator[tuple[int, str]]:
        """Keys by which readers tell whether other jobs ran those folds with the same method."""
        for fold in sorted(set(range(len(design.trials))) - set(folds)):
            with suppress(InputError):
                trial = self._trial(design, fold, conditions, inner=False)
                yield fold, _cell(_identity(estimator), estimator, trial).key

    def _enter(self, identity: str, estimator: Method, trial: Trial) -> str:
        cell = _cell(identity, estimator, trial)
        return self.cells.setdefault(cell.key, cell).key


def _cell(identity: str, estimator: Method, trial: Trial) -> Cell:
    fit: Stage | Exception
    try:
        fit = estimator.plan(trial.train)
    except InputError as error:
        fit = error
    return Cell(digest(identity, trial.key, getattr(fit, "key", None)), estimator, trial, fit)


def _subclass(estimator: Method) -> str | None:
    """The name of a user's subclass, which inherits its method's `name` but not its results."""
    return None if "name" in vars(type(estimator)) else type(estimator).__qualname__


def _identity(estimator: Method) -> str:
    parameters = estimator.get_params(deep=False)
    for name, value in parameters.items():
        try:
            json.dumps(value, default=plain)
        except TypeError as error:
            raise InputError(f"{name} must be a number, text or a list; got {value!r}.") from error
    return digest(_TEST_VERSION, _subclass(estimator) or estimator.name, parameters)


def _resolved(
    conditions: Conditions, design: Design, method: Method, preset: str | None
) -> Conditions:
    if conditions.scoring == "sild" and not hasattr(method, "signatures"):
        raise InputError(f"SILD needs the sets' signatures, which {method.name} does not give.")
    return replace(conditions, scoring=conditions.scoring or design.scoring(method, preset))
