"""Rows of one method that differ in their parameters alone."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from sfdl_dask.evaluation.values import as_text, grouped, is_number, spelt
from sfdl_dask.report.comparisons import Comparison, Row
from sfdl_dask.report.tables.table import (
    EXPLORATORY,
    METHOD,
    MISSING,
    Column,
    Field,
    Table,
    accuracy_field,
    measure,
    name_field,
    percent,
    three_digits,
    under,
)

_VALIDATION = (
    "Scored on sets held out from training, to choose parameters. These are not test figures."
)
_WIDEST_HEAT_MAP, _MOST_HEAT_MAPS = 16, 10


def _order(value: Any) -> tuple[int, float, str]:
    return (0, value, "") if is_number(value) else (1, 0, as_text(value))


@dataclass(eq=False)
class Grid:
    comparison: Comparison
    rows: list[Row]
    on_test: bool

    @cached_property
    def axes(self) -> dict[str, list[Any]]:
        """The parameters that vary, each with its values in order."""
        found: dict[str, dict[str, Any]] = {}
        for row in self.rows:
            for name, value in row.summary["parameters"].items():
                found.setdefault(name, {})[as_text(value)] = value
        return {n: sorted(own.values(), key=_order) for n, own in found.items() if len(own) > 1}

    @cached_property
    def folds(self) -> set[int]:
        return {fold for row in self.rows for fold in row.summary["fold_numbers"]}

    @cached_property
    def complete(self) -> list[Row]:
        """The points that may share a figure, since they have the same folds."""
        return [row for row in self.rows if row.folds.keys() == self.folds]

    @property
    def name(self) -> str:
        return under(self.rows[0].name, self.rows[0].condition)

    @property
    def role(self) -> str:
        return "exploratory" if self.on_test else "validation"

    @property
    def measure(self) -> str:
        return measure(self.comparison, on_validation=not self.on_test)

    @property
    def caveat(self) -> str:
        return EXPLORATORY if self.on_test else _VALIDATION

    def table(self, about: str, columns: list[Column], rows: list[list[Field]], note: str) -> Table:
        topic = f"{about} of {self.name} ({self.role})"
        return Table(topic, [self.comparison], columns, rows, [note], [self.caveat])

    def at(self, *names: str) -> dict[tuple[str, ...], list[Row]]:
        """The complete points, by the values of these parameters as text."""
        return grouped(self.complete, lambda row: tuple(as_text(value(row, n)) for n in names))


def value(row: Row, name: str) -> Any:
    return row.summary["parameters"].get(name)


def _family(row: Row) -> tuple[Any, ...]:
    return row.name, row.condition, *(row.group[k] for k in ("estimator", "preset", "scoring"))


def grids(comparison: Comparison) -> Iterator[Grid]:
    exploratory = [row for row in comparison.rows if row.summary["exploratory"]]
    validation = [row for row in comparison.validation if "round" not in row.summary]
    for rows, on_test in ((exploratory, True), (validation, False)):
        yield from (Grid(comparison, own, on_test) for own in grouped(rows, _family).values())


def points(grid: Grid) -> Table:
    """In the order of the parameters, so that nothing singles out the best."""
    rows = sorted(grid.rows, key=lambda row: [_order(value(row, name)) for name in grid.axes])
    lines = [
        [
            *(Field(as_text(value(row, name))) for name in grid.axes),
            accuracy_field(row, len(grid.folds)),
            Field(three_digits(row.summary["train_seconds"]) if row.folds else ""),
        ]
        for row in rows
    ]
    columns = [*map(Column, grid.axes), Column("Accuracy"), Column("Training (s)")]
    notes = [f"{grid.measure} in %, mean ± standard deviation over folds."]
    first = grid.rows[0]
    common = (
        "paper's preset" * bool(first.summary["preset"]),
        spelt({name: own for name, own in first.given.items() if name not in grid.axes}),
        "SILD scoring" * (first.summary["scoring"] == "sild"),
    )
    if any(common):
        notes.append(f"All points: {', '.join(filter(None, common))}.")
    return grid.table("Every point", columns, lines, " ".join(notes))


def _headings(values: list[Any]) -> dict[str, str]:
    """Each value's text, and the same with three digits if that keeps them all apart."""
    short = {as_text(v): f"{v:.3g}" if isinstance(v, float) else as_text(v) for v in values}
    return short if len(set(short.values())) == len(short) else {text: text for text in short}


def heat_maps(grid: Grid) -> Iterator[Table]:
    narrow = [name for name, values in grid.axes.items() if len(values) <= _WIDEST_HEAT_MAP]
    for down, across in list(combinations(narrow, 2))[:_MOST_HEAT_MAPS]:
        means = {
            key: float(np.mean([row.mean or 0 for row in rows]))
            for key, rows in grid.at(down, across).items()
        }
        if 2 * len(means) <= len(grid.axes[down]) * len(grid.axes[across]):
            continue  # the points of a random search fill no map
        low, high = min(means.values()), max(means.values())
        fields = {
            key: Field(percent(mean), shade=(mean - low) / (high - low or 1))
            for key, mean in means.items()
        }
        xs, ys = _headings(grid.axes[across]), _headings(grid.axes[down])
        lines = [[Field(ys[y]), *(fields.get((y, x), Field(MISSING)) for x in xs)] for y in ys]
        columns = [
            Column(f"{down}↓ {across}→", "text"),
            *(Column(x, "shaded") for x in xs.values()),
        ]
        others = " and the other parameters" if len(grid.axes) > 2 else ""
        note = f"{grid.measure} in %, mean over folds{others}."
        yield grid.table(f"{down} and {across}", columns, lines, note)


def choices(comparison: Comparison) -> Table:
    """What validation chose, for the rows that stand in the other tables as estimates."""
    lines = []
    for row in (row for row in comparison.estimates if row.summary["selected"]):
        for setting, count in Counter(row.values("setting")).most_common():
            name = name_field(row, str(row.condition))
            lines.append([name, Field(setting), Field(f"{count} of {len(row.folds)}")])
    columns = [METHOD, Column("Chosen", "text"), Column("Folds")]
    note = "Each fold chooses on its own training sets, and is then tested once."
    return Table("Parameters chosen on validation", [comparison], columns, lines, [note])


def _in_round(row: Row | None) -> Field:
    if row is None:
        return Field()
    dropped, folds = row.summary["dropped"], row.summary["fold_numbers"]
    which = f" in fold{'s' * (len(dropped) > 1)} {', '.join(map(str, dropped))}"
    return Field(percent(row.mean), f"dropped{which * (dropped != folds)}" if dropped else "")


def halving(comparison: Comparison) -> Iterator[Table]:
    """Which points were dropped when. Those that lasted longest come first."""
    searched = (row for row in comparison.validation if "round" in row.summary)
    for rows in grouped(searched, _family).values():
        early = rows[0].group["early_rounds"]
        numbers = range(1, len(early) + 2)
        points = [
            {row.summary["round"]: row for row in own}
            for own in grouped(rows, lambda row: row.summary["setting"]).values()
        ]
        lines = [
            [Field(own[max(own)].summary["setting"]), *(_in_round(own.get(n)) for n in numbers)]
            for own in sorted(points, key=lambda own: -max(own))
        ]
        notes = [f"{measure(comparison, on_validation=True)} in %, mean over the folds that ran."]
        for number, own in zip(numbers, early, strict=False):
            notes.append(
                f"Round {number} uses about {own['people']:.0%} of the training data and "
                f"{own['iterations']:.0%} of the iterations, and keeps {own['kept']} points."
            )
        notes.append("The last round uses all, and keeps the point that is tested.")
        columns = [Column("Point", "text"), *(Column(f"Round {number}") for number in numbers)]
        topic = f"Halving of {under(rows[0].name, rows[0].condition)} (validation)"
        yield Table(topic, [comparison], columns, lines, notes, [_VALIDATION])
