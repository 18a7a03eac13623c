"""A plan names every cell that a table needs, and reads no frame."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from sfdl_dask.errors import InputError
from sfdl_dask.evaluation.points import Point
from sfdl_dask.evaluation.protocols.conditions import Conditions
from sfdl_dask.evaluation.protocols.design import Design
from sfdl_dask.evaluation.protocols.trials import Trial
from sfdl_dask.evaluation.results.folder import Record
from sfdl_dask.evaluation.sweeps.cells import Cell
from sfdl_dask.evaluation.sweeps.file import SweepFile
from sfdl_dask.methods.adapter import defines
from sfdl_dask.methods.interfaces import HasSignatures
from sfdl_dask.methods.stages import Stage
from sfdl_dask.runtime.storage import digest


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
    def of(cls, file: SweepFile) -> "Plan":
        """A sweep. It is refused only if none of its cells can run."""
        plan, select = cls(file.source), file.select == "inner"
        designs = [
            (Design.of(store.path, seed=seed, **store.options()), store.folds)
            for store in file.stores
            for seed in file.seeds
        ]
        urls = {design.url: design.name for design, _ in designs}
        for design, folds in designs:
            if list(urls.values()).count(design.name) > 1:
                design = replace(design, name=design.url)
            for entry in file.methods:
                build = partial(design.estimator, entry.name, entry.preset, folder=file.folder)
                points = [Point.of(build(p), p, entry.label) for p in entry.points[design.seed]]
                for conditions in file.conditions:
                    plan.add(design, points, conditions, entry.preset, folds, select=select)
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
        role: str = "test",
    ) -> "Plan":
        """One estimator on one fold, or on all."""
        plan = cls()
        plan.add(design, [point], conditions, preset, None if fold is None else [fold], role=role)
        if refusals := plan.refusals():
            raise refusals[0]
        return plan

    def refusals(self) -> list[Exception]:
        return [cell.fit for cell in self.cells.values() if isinstance(cell.fit, Exception)]

    def add(
        self,
        design: Design,
        points: Sequence[Point],
        conditions: Conditions,
        preset: str | None,
        folds: Sequence[int] | None,
        *,
        select: bool = False,
        role: str = "test",
    ) -> None:
        """One method's points on one design, under one set of conditions."""
        first, points = points[0], list({point.id: point for point in points}.values())
        scoring = conditions.scoring or design.scoring(first.method, preset)
        conditions, folds = replace(conditions, scoring=scoring), folds or design.folds
        sample = self._trial(design, conditions, folds[0], "test")
        if not any(defines(first.method, interface) for interface in sample.needs):
            raise InputError(
                f"The method {first.label} cannot do {sample.task} under the protocol "
                f"{design.protocol}: that needs {sample.needed_calls}."
            )
        if scoring == "sild" and not defines(first.method, HasSignatures):
            raise InputError(f"SILD needs the sets' signatures, which {first.label} does not give.")
        splits = [design.trial(fold).key for fold in folds]
        if conditions.far:  # strangers make it another test, with another meaning of accuracy
            splits = [digest(split, conditions.far) for split in splits]

        def keys(point: Point, part: str) -> list[str]:
            if part != role and not (select and len(points) > 1):
                return []
            cells = (self._cell(design, conditions, point, fold, part) for fold in folds)
            return [self.cells.setdefault(cell.key, cell).key for cell in cells]

        others = [fold for fold in design.folds if fold not in folds and role == "test"]
        self.groups.append({
            **design.described(),
            "design": digest(design.key, conditions.far) if conditions.far else design.key,
            "task": sample.task,
            "method": first.label,
            "estimator": first.name,
            "preset": preset or "",
            **asdict(conditions),
            "folds": folds,
            "splits": splits,
            "other_folds": list(self._other_folds(design, conditions, first, others)),
            "points": [
                {"id": point.id, "given": point.given, "parameters": point.parameters}
                | {part: keys(point, part) for part in ("test", "validation")}
                for point in points
            ],
        })  # fmt: skip

    def _other_folds(
        self, design: Design, conditions: Conditions, point: Point, folds: list[int]
    ) -> Iterator[tuple[int, str]]:
        """Keys by which readers tell whether other jobs ran those folds with the same method."""
        for fold in folds:
            with suppress(InputError):
                yield fold, self._cell(design, conditions, point, fold, "test").key

    def _trial(self, design: Design, conditions: Conditions, fold: int, role: str) -> Trial:
        if (key := (design, conditions, fold, role)) not in self._trials:
            inner = role == "validation"
            self._trials[key] = conditions.apply(design.trial(fold), design.seed, validation=inner)
        return self._trials[key]

    def _cell(
        self, design: Design, conditions: Conditions, point: Point, fold: int, role: str
    ) -> Cell:
        trial = self._trial(design, conditions, fold, role)
        fit: Stage | Exception
        try:
            fit = point.method.plan(trial.train)
        except InputError as error:
            fit = error
        key = digest(point.id, trial.key, getattr(fit, "key", None))
        fold_name = f"{design.name}, fold {fold}" + ", validation" * (role == "validation")
        return Cell(key, point, trial, fit, fold_name)
