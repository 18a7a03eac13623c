"""The tables of methods by noise, and by the frames of each set."""

import math
from collections.abc import Iterator
from typing import Any, get_args

from sfdl_dask.evaluation.values import Noise, grouped
from sfdl_dask.report.comparisons import Comparison, Row
from sfdl_dask.report.tables import quoted
from sfdl_dask.report.tables.table import (
    METHOD,
    QUOTED,
    Column,
    Table,
    accuracy_field,
    legend,
    name_field,
    quote_field,
    under,
)


def _by_condition(
    comparison: Comparison, title: str, rows: list[Row], axis: str, headings: dict[Any, str]
) -> Table:
    lines = []
    for own in grouped(rows, lambda row: row.name).values():
        found = {getattr(row.condition, axis): row for row in own}
        lines.append([name_field(own[0])])
        for row in map(found.get, headings):
            lines[-1].append(accuracy_field(row, len(comparison.folds)))
            lines[-1].append(quote_field(quoted.accuracy(row) if row and axis == "noise" else None))
    columns = [METHOD, *(c for text in headings.values() for c in (Column(text), QUOTED))]
    return Table(title, [comparison], columns, lines, [legend(comparison)])


def _beyond_ranking(comparison: Comparison, rows: list[Row]) -> list[Row]:
    """The rows of those methods of which the ranking does not show all."""
    names = {row.name for row in rows if row.condition != comparison.condition}
    return [row for row in rows if row.name in names]


def noisy_sets(comparison: Comparison) -> Iterator[Table]:
    for alike in grouped(comparison.estimates, lambda row: row.condition.max_frames).values():
        rows = _beyond_ranking(comparison, alike)
        if (noises := {row.condition.noise for row in rows}) - {"none"}:
            shown = (noise for noise in get_args(Noise) if noise in noises)
            names = {noise: "Original" if noise == "none" else noise.upper() for noise in shown}
            title = under("Noisy sets", rows[0].condition._replace(noise="none"))
            table = _by_condition(comparison, title, rows, "noise", names)
            table.notes.append(
                "Each training set (NTR), test set (NTE) or both (NTT) gains one frame of every "
                "other subject."
            )
            yield table


def frame_rows(comparison: Comparison) -> list[Row]:
    """The estimates on sets without noise, fewest frames first."""
    rows = [row for row in comparison.estimates if row.condition.noise == "none"]
    rows.sort(key=lambda row: row.condition.max_frames or math.inf)
    return _beyond_ranking(comparison, rows)


def frames(comparison: Comparison) -> Table:
    rows = frame_rows(comparison)
    names = {row.condition.max_frames: str(row.condition.max_frames or "All") for row in rows}
    return _by_condition(comparison, "Frames for each set", rows, "max_frames", names)
