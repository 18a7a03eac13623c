"""Results folders, sorted into comparisons: rows that were tested on identical splits."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sfdl_dask.errors import InputError
from sfdl_dask.evaluation.results.dataset import as_dataset, cell_columns
from sfdl_dask.evaluation.results.entries import (
    Claims,
    changed_methods,
    current_groups,
    entries,
    saved_cells,
)
from sfdl_dask.evaluation.results.folder import Record, ResultsFolder
from sfdl_dask.evaluation.results.summary import row_positions, summarize
from sfdl_dask.evaluation.values import grouped
from sfdl_dask.runtime.storage import Location, without_secrets


class Condition(NamedTuple):
    noise: str = "none"
    max_frames: int | None = None

    def __str__(self) -> str:
        noise = [f"noisy sets {self.noise.upper()}"] * (self.noise != "none")
        return ", ".join(noise + [f"at most {self.max_frames} frames"] * bool(self.max_frames))


@dataclass(eq=False)
class Row:
    """One configuration of a method under one condition. `summary` is from `summarize`."""

    name: str
    summary: dict[str, Any]
    group: Record
    given: dict[str, Any]  # the parameters that the user gave; none if validation chose them
    columns: dict[str, np.ndarray]
    done: np.ndarray  # positions of its finished cells in `columns`, by fold

    def values(self, variable: str) -> np.ndarray:
        """A variable of the results Dataset, over the finished folds."""
        if variable not in self.columns:
            return np.empty((len(self.done), 0))
        return self.columns[variable][self.done]

    @cached_property
    def folds(self) -> dict[int, float]:
        """The accuracy of each finished fold."""
        return dict(zip(self.values("fold").tolist(), self.values("accuracy"), strict=True))

    @property
    def mean(self) -> float | None:
        return self.summary["mean"]

    @property
    def condition(self) -> Condition:
        return Condition(self.summary["noise"], self.summary["max_frames"])

    def details(self, *, preset: bool = True) -> str:
        setting = self.summary["setting"]
        parts = (
            "paper's preset" if preset and self.summary["preset"] else "",
            f"parameters {setting}" if self.summary["selected"] else setting,
            "SILD scoring" if self.summary["scoring"] == "sild" else "",
        )
        return "; ".join(filter(None, parts))


@dataclass(eq=False)
class Comparison:
    """A protocol applied to a store. `group` is the plan's record of one of its rows."""

    title: str
    group: Record
    rows: list[Row]
    validation: list[Row]

    @property
    def task(self) -> str:
        return self.group["task"]

    @property
    def far(self) -> float | None:
        """The false accept rate that an open-set test aims at."""
        return self.group.get("far")

    @property
    def departures(self) -> list[str]:
        return list(dict.fromkeys(d for row in self.rows for d in row.summary["departures"]))

    @cached_property
    def estimates(self) -> list[Row]:
        """The rows whose parameters were not picked from several on the test sets."""
        return [row for row in self.rows if not row.summary["exploratory"]]

    @cached_property
    def folds(self) -> set[int]:
        """The folds that an estimate must have finished to be compared by its mean."""
        return {fold for row in self.estimates for fold in row.summary["fold_numbers"]}

    def is_complete(self, row: Row) -> bool:
        return row.folds.keys() == self.folds

    @cached_property
    def condition(self) -> Condition:
        """That of the ranking: unchanged sets, if any estimate has them."""
        found = [row.condition for row in self.estimates] or [Condition()]
        return Condition() if Condition() in found else found[0]

    @cached_property
    def ranking(self) -> list[Row]:
        """The estimates, best first, and then those that lack a fold."""
        rows = [row for row in self.estimates if row.condition == self.condition]
        return sorted(rows, key=lambda row: (not self.is_complete(row), -round(row.mean or 0, 12)))

    @cached_property
    def places(self) -> dict[Row, int]:
        """Equal means share a place."""
        means = {row: round(row.mean or 0, 12) for row in self.ranking if self.is_complete(row)}
        return {row: 1 + sum(m > mean for m in means.values()) for row, mean in means.items()}

    @property
    def leader(self) -> Row | None:
        return next(iter(self.places), None)


def read_comparisons(locations: Sequence[Location]) -> list[Comparison]:
    groups, records = _merged(locations)
    if not any("error" not in record for record in records.values()):
        failures = dict.fromkeys(record["error"] for record in records.values())
        raise InputError(
            " ".join(["No cell has finished, so there is nothing to report.", *list(failures)[:1]])
        )
    comparisons = [
        Comparison(store, own[0], _rows(own, records, "test"), _rows(own, records, "validation"))
        for (store, _), own in grouped(groups, lambda g: (g["store"], g["design"])).items()
    ]
    _title_apart(comparisons)
    for comparison in comparisons:
        _name_apart(comparison.estimates)
    return comparisons


def _merged(locations: Sequence[Location]) -> tuple[list[Record], dict[str, Record]]:
    """The folders as one. A row that two of them computed differently is kept from both."""
    groups: list[Record] = []
    records: dict[str, Record] = {}
    tested: dict[Any, str | None] = {}
    claims: Claims = {}
    for location in locations:
        folder = ResultsFolder(location)
        own = current_groups(folder.plans())
        for key, record in saved_cells(own, folder).items():
            if key not in records or "error" in records[key]:
                records[key] = record
        rivals = changed_methods(own, claims) | {
            entry.group["method"]
            for entry in entries(own, records, "test")
            if entry.key != tested.setdefault((entry.row, entry.fold), entry.key)
        }
        for group in own:
            if group["method"] in rivals:
                group["method"] += f" ({without_secrets(location)})"
        groups += own
    return groups, records


def _rows(groups: list[Record], records: dict[str, Record], role: str) -> list[Row]:
    if not (found := entries(groups, records, role)):
        return []
    cells = as_dataset(groups, records, role)
    columns, rows = cell_columns(cells), []
    for summary, positions in zip(summarize(cells), row_positions(columns), strict=True):
        first = found[positions[0]]
        given = first.point["given"] if first.point and not first.selected else {}
        done = positions[columns["status"][positions] == "done"]
        rows.append(Row(summary["method"], summary, first.group, given, columns, done))
    return rows


def _title_apart(comparisons: list[Comparison]) -> None:
    """Open-set tests say so. Comparisons on stores of one name gain what tells them apart."""
    marks = {c: [f"open set, FAR {100 * c.far:g}%"] if c.far else [] for c in comparisons}
    for word, key in (("", "protocol"), ("seed ", "seed"), ("splits ", "design")):
        for alike in grouped(comparisons, lambda c: (c.title, *marks[c])).values():
            if len({comparison.group[key] for comparison in alike}) > 1:
                for comparison in alike:
                    value = comparison.group[key]
                    marks[comparison].append(f"{word}{value[:6] if key == 'design' else value}")
    for comparison, own in marks.items():
        comparison.title += f" ({', '.join(own)})" if own else ""


def _name_apart(rows: list[Row]) -> None:
    """Different configurations with one label gain their details."""
    for alike in grouped(rows, lambda row: row.name).values():
        estimators = len({row.group["estimator"] for row in alike}) > 1
        presets = len({row.summary["preset"] for row in alike}) > 1
        if estimators or len({row.details() for row in alike}) > 1:
            for row in alike:
                own = row.details(preset=presets) or "defaults"
                row.name += f" ({row.group['estimator']}; {own})" if estimators else f" ({own})"
