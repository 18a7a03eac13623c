"""The tables of methods by noise, and by the frames of each set."""

import math
from collections.abc import Iterator
from typing import Any

from sfdl_dask.evaluation.protocols.conditions import NOISES
from sfdl_dask.evaluation.values import grouped
from sfdl_dask.report.rows import Experiment, Row
from sfdl_dask.report.tables import quoted
from sfdl_dask.report.tables.table import (
    METHOD,
    QUOTED,
    Column,
    Table,
    accuracy_cell,
    legend,
    name_cell,
    quote_cell,
    under,
)


def _by_condition(
    experiment: Experiment, title: str, rows: list[Row], field: str, headings: dict[Any, str]
) -> Table:
    lines = []
    for own in grouped(rows, lambda row: row.name).values():
        found = {getattr(row.condition, field): row for row in own}
        lines.append([name_cell(own[0])])
        for row in map(found.get, headings):
            lines[-1].append(accuracy_cell(row, len(experiment.folds)))
            lines[-1].append(quote_cell(quoted.accuracy(row) if row and field == "noise" else None))
    columns = [METHOD, *(c for text in headings.values() for c in (Column(text), QUOTED))]
    return Table(title, [experiment], columns, lines, [legend(experiment)])


def _beyond_ranking(experiment: Experiment, rows: list[Row]) -> list[Row]:
    """The rows of those methods of which the ranking does not show all."""
    names = {row.name for row in rows if row.condition != experiment.condition}
    return [row for row in rows if row.name in names]


def noisy_sets(experiment: Experiment) -> Iterator[Table]:
    for alike in grouped(experiment.estimates, lambda row: row.condition.max_frames).values():
        rows = _beyond_ranking(experiment, alike)
        if (noises := {row.condition.noise for row in rows}) - {"none"}:
            names = {n: "Original" if n == "none" else n.upper() for n in NOISES if n in noises}
            title = under("Noisy sets", rows[0].condition._replace(noise="none"))
            table = _by_condition(experiment, title, rows, "noise", names)
            table.notes.append(
                "Each training set (NTR), test set (NTE) or both (NTT) gains one frame of every "
                "other subject."
            )
            yield table


def frame_rows(experiment: Experiment) -> list[Row]:
    """The estimates on sets without noise, fewest frames first."""
    rows = [row for row in experiment.estimates if row.condition.noise == "none"]
    rows.sort(key=lambda row: row.condition.max_frames or math.inf)
    return _beyond_ranking(experiment, rows)


def frames(experiment: Experiment) -> Table:
    rows = frame_rows(experiment)
    names = {row.condition.max_frames: str(row.condition.max_frames or "All") for row in rows}
    return _by_condition(experiment, "Frames for each set", rows, "max_frames", names)
