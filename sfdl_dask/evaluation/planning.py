"""A plan names every cell that a table needs, and reads no frame."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

from sfdl_dask.errors import InputError
from sfdl_dask.evaluation.cells import Cell
from sfdl_dask.evaluation.conditions import Conditions
from sfdl_dask.evaluation.config import Config
from sfdl_dask.evaluation.design import Design
from sfdl_dask.evaluation.folder import Record
from sfdl_dask.evaluation.trials import Trial
from sfdl_dask.methods.base import Method
from sfdl_dask.methods.stages import Stage
from sfdl_dask.runtime.storage import digest

_TEST_VERSION = 1  # raise it when a trial's outcome changes for the same model


class Point(NamedTuple):
    """An estimator, and those of its parameters that the user gave."""

    estimator: Method
    given: dict[str, Any]


class Plan:
    """`groups` is what a results folder keeps: for each store, method and conditions, the keys."""

    def __init__(self) -> None:
        self.groups: list[Record] = []
        self.cells: dict[str, Cell] = {}
        self._trials: dict[tuple[Any, ...], Trial] = {}

    @classmethod
    def of(cls, config: Config) -> "Plan":
        plan, designs = cls(), [Design.of(url, **config.design) for url in config.stores]
        names = [design.name for design in designs]
        for design in designs:
            store = design.url if names.count(design.name) > 1 else design.name
            for entry in config.methods:
                points = [
                    Point(design.estimator(entry.name, entry.preset, p), p) for p in entry.points
                ]
                for conditions in config.conditions:
                    plan.add(
                        design, points, conditions, folds=config.folds, select=config.select,
                        store=store, label=entry.label, preset=entry.preset,
                    )  # fmt: skip
        return plan

    def add(
        self,
        design: Design,
        points: Sequence[Point],
        conditions: Conditions,
        *,
        store: str,
        label: str,
        preset: str | None = None,
        folds: Iterable[int] | None = None,
        select: bool = False,
    ) -> None:
        method = points[0].estimator
        conditions = _resolved(conditions, design, method, preset)
        folds = list(range(len(design.trials)) if folds is None else folds)
        trials = [self._trial(design, fold, conditions, inner=False) for fold in folds]
        if not any(hasattr(method, call) for call in trials[0].calls):
            raise InputError(
                f"The method {method.name} cannot do {trials[0].task} under the protocol "
                f"{design.protocol}."
            )
        splits = [design.trial(fold).key for fold in folds]
        if conditions.far:  # strangers make it another test, with another meaning of accuracy
            splits = [digest(split, conditions.far) for split in splits]
        distinct = {}
        for point in points:
            parameters = plain_parameters(point.estimator)
            distinct[digest(_TEST_VERSION, method.name, parameters)] = point, parameters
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
            "points": [
                {
                    "id": key,
                    "given": point.given,
                    "parameters": parameters,
                    "test": [self._cell(key, point.estimator, trial) for trial in trials],
                    "validation": [self._cell(key, point.estimator, trial) for trial in inner],
                }
                for key, (point, parameters) in distinct.items()
            ],
        })  # fmt: skip

    def _trial(self, design: Design, fold: int, conditions: Conditions, *, inner: bool) -> Trial:
        key = design, fold, conditions, inner
        if key not in self._trials:
            self._trials[key] = conditions.apply(design.trial(fold), design.seed, validation=inner)
        return self._trials[key]

    def _cell(self, estimator_key: str, estimator: Method, trial: Trial) -> str:
        fit: Stage | Exception
        try:
            fit = estimator.plan(trial.train)
        except InputError as error:
            fit = error
        key = digest(estimator_key, trial.key, getattr(fit, "key", None))
        self.cells.setdefault(key, Cell(key, estimator, trial, fit))
        return key


def plain_parameters(estimator: Method) -> dict[str, Any]:
    """Its parameters, which have to be JSON values to name a cell."""
    parameters: dict[str, Any] = estimator.get_params(deep=False)
    for name, value in parameters.items():
        try:
            digest(value)
        except TypeError as error:
            raise InputError(f"{name} must be a number, text or a list; got {value!r}.") from error
    return parameters


def _resolved(
    conditions: Conditions, design: Design, method: Method, preset: str | None
) -> Conditions:
    if conditions.scoring == "sild" and not hasattr(method, "signatures"):
        raise InputError(f"SILD needs the sets' signatures, which {method.name} does not give.")
    return replace(conditions, scoring=conditions.scoring or design.scoring(method, preset))
