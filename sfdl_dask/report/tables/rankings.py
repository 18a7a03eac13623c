"""The tables that rank methods. They hold estimates only, and never an exploratory row."""

import math
from collections.abc import Sequence

from sfdl_dask.evaluation.values import grouped
from sfdl_dask.report.comparisons import Comparison, Row
from sfdl_dask.report.tables import quoted
from sfdl_dask.report.tables.paired import INTERVALS, ONE_FOLD, Difference, difference
from sfdl_dask.report.tables.table import (
    METHOD,
    MISSING,
    QUOTED,
    Column,
    Field,
    Table,
    accuracy_field,
    legend,
    name_field,
    percent,
    quote_field,
    signed,
    under,
)

_VARIANTS = (
    "The first is one of several variants of its method. To choose it by this table is to choose "
    "on the test sets, which makes its figure optimistic."
)
_OPEN_SET = (
    "A probe is right if it is named correctly and accepted. False accepts are the strangers who "
    "were given a name, in %. Ranks, kinds of video and confusions ignore the threshold."
)
_MOST_TO_PAIR = 16


def overview(comparisons: Sequence[Comparison]) -> Table:
    """Methods by comparisons, as the papers lay their results out."""
    shown = [comparison for comparison in comparisons if comparison.ranking]
    found = [{(row.name, row.summary["preset"]): row for row in c.ranking} for c in shown]
    planned = (row for c in shown for row in c.estimates if row.condition == c.condition)
    methods = dict.fromkeys((row.name, row.summary["preset"]) for row in planned)
    presets = grouped(methods, lambda method: method[0])
    rows = []
    for name, preset in methods:
        aside = "paper's preset" if preset and len(presets[name]) > 1 else ""
        named = [own[name, preset] for own in found if (name, preset) in own]
        rows.append([Field(name, aside, series=name, named=named)])
        for comparison, own in zip(shown, found, strict=True):
            row = own.get((name, preset))
            first = row is not None and comparison.places.get(row) == 1
            rows[-1].append(accuracy_field(row, len(comparison.folds), strong=first))
            rows[-1].append(quote_field(quoted.accuracy(row) if row else None))
    titles = (under(comparison.title, comparison.condition) for comparison in shown)
    columns = [METHOD, *(column for title in titles for column in (Column(title), QUOTED))]
    note = (
        "Accuracy in %, mean ± standard deviation over folds; the highest of a column is bold. "
        "Each store's ranking gives the settings."
    )
    return Table("Accuracy on each store", shown, columns, rows, [note])


def _interval(gap: Difference) -> str:
    if gap.margin is None:
        return ""
    return f"[{signed(max(gap.mean - gap.margin, -1))}, {signed(min(gap.mean + gap.margin, 1))}]"


def _pairing_notes(rows: Sequence[Row]) -> list[str]:
    return [INTERVALS] + [ONE_FOLD] * any(len(row.folds) == 1 for row in rows)


def ranking(comparison: Comparison) -> Table:
    leader, n_folds = comparison.leader, len(comparison.folds)
    figures = [100 * value for row in comparison.ranking for value in row.folds.values()] or [0]
    low = min(95, 5 * math.floor(min(figures) / 5))
    high = max(low + 5, 5 * math.ceil(max(figures) / 5))
    presets = [row.summary["preset"] for row in comparison.ranking]
    all_paper = len(presets) > 1 and all(presets)
    rows = []
    for row in comparison.ranking:
        detail = row.details(preset=not all_paper)
        place = comparison.places.get(row)
        gap = difference(row, leader) if leader and row is not leader else None
        marks = [row.mean, *row.folds.values()] if row.mean is not None else []
        false_accepts = row.summary["metrics"].get("false_accept_rate")
        rows.append([
            Field(str(place or MISSING)),
            name_field(row, "" if detail in row.name else detail),
            accuracy_field(row, n_folds, strong=place == 1),
            quote_field(quoted.accuracy(row)),
            Field("" if false_accepts is None else percent(false_accepts)),
            Field(marks=[(100 * mark - low) / (high - low) for mark in marks], series=row.name),
            Field(signed(gap.mean), _interval(gap), gap.is_clear) if gap else Field(),
            Field(f"{gap.wins}–{gap.ties}–{gap.losses}") if gap and n_folds > 1 else Field(),
        ])  # fmt: skip
    columns = [
        Column("#"), METHOD, Column("Accuracy"), QUOTED, Column("False accepts"),
        Column("Folds and mean", "strip", (str(low), str(high))),
        Column("Difference to first"), Column("Won, tied, lost"),
    ]  # fmt: skip
    notes = [legend(comparison)] + ["All start from the paper's preset."] * all_paper
    notes += [_OPEN_SET] * bool(comparison.far)
    if leader and len(rows) > 1:
        notes += _pairing_notes(comparison.ranking)
    if len(comparison.places) < len(rows):
        notes.append("A method that lacks a fold has no place.")
    if grids := dict.fromkeys(r.name for r in comparison.rows if r.summary["exploratory"]):
        notes.append(f"Exploratory, and so not ranked: {', '.join(grids)}.")
    rivals = [row.group["estimator"] for row in comparison.places]
    caveats = [_VARIANTS] if rivals and rivals.count(rivals[0]) > 1 else []
    title = under("Ranking", comparison.condition)
    return Table(title, [comparison], columns, rows, notes, caveats)


def all_pairs(comparison: Comparison) -> Table:
    methods = list(comparison.places)[:_MOST_TO_PAIR] if len(comparison.places) > 2 else []
    gaps = [[None if a is b else difference(a, b) for b in methods] for a in methods]
    widest = max((gap.mean for line in gaps for gap in line if gap), default=0) or 1

    def field(gap: Difference | None) -> Field:
        if gap is None:
            return Field()
        return Field(signed(gap.mean), strong=gap.is_clear, shade=gap.mean / widest)

    rows = [
        [Field(f"{number}. {row.name}", series=row.name, named=[row]), *map(field, line)]
        for number, (row, line) in enumerate(zip(methods, gaps, strict=True), 1)
    ]
    columns = [METHOD, *(Column(f"{number + 1}.", "shaded") for number in range(len(methods)))]
    notes = ["The row's accuracy less the column's, in points.", *_pairing_notes(methods)]
    title = under("All paired differences", comparison.condition)
    return Table(title, [comparison], columns, rows, notes)
