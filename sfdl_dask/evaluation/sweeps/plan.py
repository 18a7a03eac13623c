"""A plan names every cell that a table needs, and reads no frame."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from itertools import pairwise
from typing import Any

from sfdl_dask.errors import InputError
from sfdl_dask.evaluation.points import Point
from sfdl_dask.evaluation.protocols.conditions import Conditions
from sfdl_dask.evaluation.protocols.design import Design
from sfdl_dask.evaluation.protocols.trials import Trial
from sfdl_dask.evaluation.results.entries import ROLES
from sfdl_dask.evaluation.results.folder import Record
from sfdl_dask.evaluation.sweeps.cells import Cell
from sfdl_dask.evaluation.sweeps.file import Search, SweepFile
from sfdl_dask.evaluation.sweeps.halving import early_rounds, reduced, shortened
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
        self._next: dict[str, str] = {}  # the cell that follows each of an early round
        self._trials: dict[tuple[Any, ...], Trial] = {}

    @classmethod
    def of(cls, file: SweepFile) -> "Plan":
        """A sweep. It is refused only if none of its cells can run."""
        plan = cls(file.source)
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
                    plan.add(design, points, conditions, entry.preset, folds, search=file.search)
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

    def continuations(self, keys: list[str]) -> list[Cell]:
        """The cells that the next round may ask for, after these."""
        return [self.cells[self._next[key]] for key in keys if key in self._next]

    def add(
        self,
        design: Design,
        points: Sequence[Point],
        conditions: Conditions,
        preset: str | None,
        folds: Sequence[int] | None,
        *,
        search: Search | None = None,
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

        roles = ROLES if search and len(points) > 1 else [role]

        def cells(point: Point, part: str, people: float = 1) -> list[Cell]:
            own = (self._cell(design, conditions, point, fold, part, people) for fold in folds)
            return [self.cells.setdefault(cell.key, cell) for cell in own]

        records: list[Record] = []
        for point in points:
            own = {part: cells(point, part) for part in roles}
            keys = {part: [cell.key for cell in own.get(part, ())] for part in ROLES}
            described = {"given": point.given, "parameters": point.parameters}
            features = own[roles[0]][0].features
            records.append({"id": point.id, **described, "features": features, **keys})
        rounds = []
        if search and search.halving and len(points) > 1:
            iterates = all(self.cells[record["validation"][0]].loops for record in records)
            rounds = early_rounds(points, search.halve, iterates)
        for point, record in zip(points, records, strict=True) if rounds else ():
            early = (cells(shortened(point, r.iterations), "validation", r.people) for r in rounds)
            record["early_rounds"] = [[cell.key for cell in own] for own in early]
            for pair in pairwise([*record["early_rounds"], record["validation"]]):
                self._next.update(zip(*pair, strict=True))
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
            "points": records,
            **({"early_rounds": [own._asdict() for own in rounds]} if rounds else {}),
        })  # fmt: skip

    def _other_folds(
        self, design: Design, conditions: Conditions, point: Point, folds: list[int]
    ) -> Iterator[tuple[int, str]]:
        """Keys by which readers tell whether other jobs ran those folds with the same method."""
        for fold in folds:
            with suppress(InputError):
                yield fold, self._cell(design, conditions, point, fold, "test").key

    def _trial(
        self, design: Design, conditions: Conditions, fold: int, role: str, people: float = 1
    ) -> Trial:
        if (key := (design, conditions, fold, role, people)) not in self._trials:
            inner = role == "validation"
            trial = conditions.apply(design.trial(fold), design.seed, validation=inner)
            self._trials[key] = reduced(trial, people, design.seed) if people < 1 else trial
        return self._trials[key]

    def _cell(
        self,
        design: Design,
        conditions: Conditions,
        point: Point,
        fold: int,
        role: str,
        people: float = 1,
    ) -> Cell:
        trial = self._trial(design, conditions, fold, role, people)
        fit: Stage | Exception
        try:
            fit = point.method.plan(trial.train)
        except InputError as error:
            fit = error
        key = digest(point.id, trial.key, getattr(fit, "key", None))
        fold_name = f"{design.name}, fold {fold}" + ", validation" * (role == "validation")
        return Cell(key, point, trial, fit, fold_name)
