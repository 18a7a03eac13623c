"""A plan names every cell that a table needs, and reads no frame."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

from sfdl_dask.evaluation.points import Point
from sfdl_dask.evaluation.protocols.conditions import Conditions
from sfdl_dask.evaluation.protocols.design import Design
from sfdl_dask.evaluation.results.entries import ROLES
from sfdl_dask.evaluation.results.folder import Record
from sfdl_dask.evaluation.sweeps.cells import Cell
from sfdl_dask.evaluation.sweeps.file import Search, SweepFile
from sfdl_dask.evaluation.sweeps.folds import Folds
from sfdl_dask.evaluation.sweeps.halving import Round, early_rounds, shortened


class Plan:
    """`groups` is what a results folder keeps: for each store, method and conditions, the keys.

    `source` is the path of the sweep's file, if it has one.
    """

    def __init__(self, source: str | None = None) -> None:
        self.source = source
        self.groups: list[Record] = []
        self.cells: dict[str, Cell] = {}
        self._next: dict[str, str] = {}  # the cell that follows each of an early round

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
        for design, numbers in designs:
            if list(urls.values()).count(design.name) > 1:
                design = replace(design, name=design.url)
            tested = [Folds(design, own, numbers or design.folds) for own in file.conditions]
            for entry in file.methods:
                build = partial(design.estimator, entry.name, entry.preset, folder=file.folder)
                points = [Point.of(build(p), p, entry.label) for p in entry.points[design.seed]]
                for folds in tested:
                    plan.add(folds, points, entry.preset, file.search)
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
        folds = Folds(design, conditions, design.folds if fold is None else [fold])
        plan.add(folds, [point], preset, role=role)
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
        folds: Folds,
        points: Sequence[Point],
        preset: str | None,
        search: Search | None = None,
        role: str = "test",
    ) -> None:
        """One method's points, as a group. Several that are searched get validation cells too."""
        first, points = points[0], list({point.id: point for point in points}.values())
        folds, search = folds.for_method(first, preset), search if len(points) > 1 else None
        records = [self._point(folds, point, ROLES if search else [role]) for point in points]
        group = folds.described() | {
            "method": first.label,
            "estimator": first.name,
            "preset": preset or "",
            "other_folds": list(folds.other_folds(first)) if role == "test" else [],
            "points": records,
        }
        if search and search.halving:
            iterates = any(self.cells[record["validation"][0]].loops for record in records)
            if rounds := early_rounds(points, search.halve, iterates):
                group["early_rounds"] = [own._asdict() for own in rounds]
                for point, record in zip(points, records, strict=True):
                    self._add_rounds(folds, point, record, rounds)
        self.groups.append(group)

    def _point(self, folds: Folds, point: Point, roles: Sequence[str]) -> Record:
        keys = {role: self._keys(folds, point, role) if role in roles else [] for role in ROLES}
        features = self.cells[keys[roles[0]][0]].features
        described = {"given": point.given, "parameters": point.parameters, "features": features}
        return {"id": point.id, **described, **keys}

    def _add_rounds(self, folds: Folds, point: Point, record: Record, rounds: list[Round]) -> None:
        record["early_rounds"] = [
            self._keys(folds, shortened(point, own.iterations), "validation", own.people)
            for own in rounds
        ]
        for earlier, later in pairwise([*record["early_rounds"], record["validation"]]):
            self._next.update(zip(earlier, later, strict=True))

    def _keys(self, folds: Folds, point: Point, role: str, people: float = 1) -> list[str]:
        """Enter the point's cell on each fold. One that is there already is shared."""
        cells = (folds.cell(point, fold, role, people) for fold in folds.numbers)
        return [self.cells.setdefault(cell.key, cell).key for cell in cells]
