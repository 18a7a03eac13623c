"""The tables that compare methods. They hold estimates only, and never an exploratory row."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sfdl_dask.evaluation.conditions import NOISES
from sfdl_dask.report import quoted
from sfdl_dask.report.paired import INTERVALS, ONE_FOLD, Difference, difference
from sfdl_dask.report.rows import Experiment, Row, grouped
from sfdl_dask.report.table import (
    MISSING,
    Cell,
    Column,
    Table,
    accuracy_cell,
    legend,
    name_cell,
    percent,
    quote_cell,
    shortfall,
    signed,
    three_digits,
    under,
)

_METHOD, _QUOTED = Column("Method", "text"), Column("Quoted", "quoted")
_VARIANTS = (
    "The first is one of several variants of its method. To choose it by this table is to choose "
    "on the test sets, which makes its figure optimistic."
)
_OPEN_SET = (
    "A probe is right if it is named correctly and accepted. False accepts are the strangers who "
    "were given a name, in %. Ranks, kinds of video and confusions ignore the threshold."
)
_MOST_TO_PAIR = 16
_RANKS = (1, 5, 10, 20)


def overview(experiments: Sequence[Experiment]) -> Table:
    """Methods by experiments, as the papers lay their results out."""
    shown = [experiment for experiment in experiments if experiment.ranking]
    found = [{(row.name, row.summary["preset"]): row for row in e.ranking} for e in shown]
    planned = (row for e in shown for row in e.estimates if row.condition == e.condition)
    methods = dict.fromkeys((row.name, row.summary["preset"]) for row in planned)
    presets = grouped(methods, lambda method: method[0])
    rows = []
    for name, preset in methods:
        aside = "paper's preset" if preset and len(presets[name]) > 1 else ""
        rows.append([Cell(name, aside, series=name)])
        for experiment, own in zip(shown, found, strict=True):
            row = own.get((name, preset))
            first = row is not None and experiment.places.get(row) == 1
            rows[-1].append(accuracy_cell(row, len(experiment.folds), strong=first))
            rows[-1].append(quote_cell(quoted.accuracy(row) if row else None))
    titles = (under(experiment.title, experiment.condition) for experiment in shown)
    columns = [_METHOD, *(column for title in titles for column in (Column(title), _QUOTED))]
    note = (
        "Accuracy in %, mean ± standard deviation over folds; the highest of a column is bold. "
        "Each store's ranking gives the settings."
    )
    return Table("Accuracy on each store", shown, columns, rows, [note])


def _interval(gap: Difference) -> str:
    if gap.margin is None:
        return ""
    return f"[{signed(gap.mean - gap.margin)}, {signed(gap.mean + gap.margin)}]"


def _pairing_notes(rows: Sequence[Row]) -> list[str]:
    return [INTERVALS] + [ONE_FOLD] * any(len(row.folds) == 1 for row in rows)


def ranking(experiment: Experiment) -> Table:
    leader, n_folds = experiment.leader, len(experiment.folds)
    figures = [100 * value for row in experiment.ranking for value in row.folds.values()] or [0]
    low = min(95, 5 * math.floor(min(figures) / 5))
    high = max(low + 5, 5 * math.ceil(max(figures) / 5))
    presets = [row.summary["preset"] for row in experiment.ranking]
    all_paper = len(presets) > 1 and all(presets)
    rows = []
    for row in experiment.ranking:
        detail = row.details(preset=not all_paper)
        place = experiment.places.get(row)
        gap = difference(row, leader) if leader and row is not leader else None
        marks = [row.mean, *row.folds.values()] if row.mean is not None else []
        false_accepts = row.summary["metrics"].get("false_accept_rate")
        rows.append([
            Cell(str(place or MISSING)),
            name_cell(row, "" if detail in row.name else detail),
            accuracy_cell(row, n_folds, strong=place == 1),
            quote_cell(quoted.accuracy(row)),
            Cell("" if false_accepts is None else percent(false_accepts)),
            Cell(marks=[(100 * mark - low) / (high - low) for mark in marks], series=row.name),
            Cell(signed(gap.mean), _interval(gap), gap.is_clear) if gap else Cell(),
            Cell(f"{gap.wins}–{gap.ties}–{gap.losses}") if gap and n_folds > 1 else Cell(),
        ])  # fmt: skip
    columns = [
        Column("#"), _METHOD, Column("Accuracy"), _QUOTED, Column("False accepts"),
        Column("Folds and mean", "strip", (str(low), str(high))),
        Column("Difference to first"), Column("Won, tied, lost"),
    ]  # fmt: skip
    notes = [legend(experiment)] + ["All start from the paper's preset."] * all_paper
    notes += [_OPEN_SET] * bool(experiment.far)
    if leader and len(rows) > 1:
        notes += _pairing_notes(experiment.ranking)
    if len(experiment.places) < len(rows):
        notes.append("A method that lacks a fold has no place.")
    rivals = [row.group["estimator"] for row in experiment.places]
    caveats = [_VARIANTS] if rivals and rivals.count(rivals[0]) > 1 else []
    title = under("Ranking", experiment.condition)
    return Table(title, [experiment], columns, rows, notes, caveats)


def all_pairs(experiment: Experiment) -> Table:
    methods = list(experiment.places)[:_MOST_TO_PAIR] if len(experiment.places) > 2 else []
    gaps = [[None if a is b else difference(a, b) for b in methods] for a in methods]
    widest = max((gap.mean for line in gaps for gap in line if gap), default=0) or 1

    def cell(gap: Difference | None) -> Cell:
        if gap is None:
            return Cell()
        return Cell(signed(gap.mean), strong=gap.is_clear, shade=gap.mean / widest)

    rows = [
        [Cell(f"{number}. {row.name}", series=row.name), *map(cell, line)]
        for number, (row, line) in enumerate(zip(methods, gaps, strict=True), 1)
    ]
    columns = [_METHOD, *(Column(f"{number + 1}.", "shaded") for number in range(len(methods)))]
    notes = [
        "The row's accuracy less the column's, in points.",
        *_pairing_notes(methods),
    ]
    title = under("All paired differences", experiment.condition)
    return Table(title, [experiment], columns, rows, notes)


def _with_figures(
    experiment: Experiment,
    topic: str,
    columns: list[Column],
    cells: dict[Row, list[Cell]],
    note: str,
) -> Table:
    n_folds = len(experiment.folds)
    rows = [[name_cell(row, shortfall(row, n_folds)), *own] for row, own in cells.items()]
    title = under(topic, experiment.condition)
    return Table(title, [experiment], [_METHOD, *columns], rows, [note])


def by_scenario(experiment: Experiment) -> Table:
    figures = {r: (r.summary["by_scenario"], quoted.by_video(r)) for r in experiment.ranking}
    kinds = sorted({kind for both in figures.values() for own in both for kind in own})
    cells = {}
    for row, (ours, theirs) in figures.items():
        if len(kinds) > 1:
            pairs = ((Cell(percent(ours.get(k))), quote_cell(theirs.get(k))) for k in kinds)
            cells[row] = [cell for pair in pairs for cell in pair]
    columns = [column for kind in kinds for column in (Column(kind), _QUOTED)]
    note = "Rank-1 accuracy in %, mean over folds."
    return _with_figures(experiment, "Kinds of video", columns, cells, note)


def ranks(experiment: Experiment) -> Table:
    curves = {row: row.summary["cmc"] for row in experiment.ranking if row.summary["cmc"]}
    shown = [rank for rank in _RANKS if all(rank <= len(curve) for curve in curves.values())]
    cells = {row: [Cell(percent(curve[r - 1])) for r in shown] for row, curve in curves.items()}
    columns = [Column(f"Rank {rank}") for rank in shown]
    note = "Probes whose subject is among the first candidates, in %, mean over folds."
    return _with_figures(
        experiment, "Accuracy by rank", columns, cells if len(shown) > 1 else {}, note
    )


def verification(experiment: Experiment) -> Table:
    finished = [
        row for row in experiment.ranking if row.folds and experiment.task == "verification"
    ]
    known = dict.fromkeys(name for row in finished for name in row.summary["metrics"])
    titles = {"auc": "AUC", "eer": "EER"} | {
        name: f"TAR at FAR {100 * float(name.rpartition('_')[2]):g}%"
        for name in known
        if name.startswith("tar_at_far_")
    }
    cells = {}
    for row in finished:
        same, accepted = row.values("same"), row.values("accepted")
        errors = [accepted[same == kind] != kind for kind in (0, 1)]
        cells[row] = [Cell(percent(row.summary["metrics"].get(name))) for name in titles]
        cells[row] += [Cell(percent(wrong.mean() if len(wrong) else None)) for wrong in errors]
    columns = [Column(title) for title in (*titles.values(), "False accepts", "False rejects")]
    note = (
        "In %. AUC, EER and TAR are read off each fold's test ROC, and averaged. False accepts and "
        "rejects are over all test pairs, at the threshold that was set without them."
    )
    return _with_figures(experiment, "Verification", columns, cells, note)


def _log_strips(values: dict[Row, np.ndarray]) -> tuple[Column, dict[Row, Cell]]:
    logs = {row: np.log10(np.maximum([own.mean(), *own], 1e-6)) for row, own in values.items()}
    every = np.concatenate([*logs.values()] or [np.zeros(1)])
    low, high = math.floor(every.min()), math.floor(every.max()) + 1
    cells = {
        row: Cell(marks=((own - low) / (high - low)).tolist(), series=row.name)
        for row, own in logs.items()
    }
    return Column("log scale", "strip", (f"{10.0**low:g}", f"{10.0**high:g}")), cells


def timings(experiment: Experiment) -> Table:
    training = {row: row.values("train_seconds") for row in experiment.ranking if row.folds}
    beside_paper = any(any(quoted.seconds(row)) for row in training)
    unit, scale = ("s", 1) if beside_paper else ("ms", 1000)
    testing = {row: scale * row.values("test_seconds") / row.values("n_test") for row in training}
    (first_scale, first), (second_scale, second) = _log_strips(training), _log_strips(testing)
    cells = {}
    for row in training:
        theirs = list(map(quote_cell, quoted.seconds(row)))
        cores = "/".join(f"{count:.0f}" for count in np.unique(row.values("cores")))
        cells[row] = [
            Cell(three_digits(training[row].mean())), theirs[0], first[row],
            Cell(three_digits(testing[row].mean())), theirs[1], second[row], Cell(cores),
        ]  # fmt: skip
    item = "pair" if experiment.task == "verification" else "set"
    columns = [
        Column("Training (s)"), _QUOTED, first_scale,
        Column(f"Test of one {item} ({unit})"), _QUOTED, second_scale,
        Column("Cores"),
    ]  # fmt: skip
    note = (
        "Wall-clock time, mean over folds. Training counts every stage, shared or not. Other cells "
        "may have been running, and the first use of a method includes loading its code."
    )
    return _with_figures(experiment, "Time", columns, cells, note)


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
    columns = [_METHOD, *(c for text in headings.values() for c in (Column(text), _QUOTED))]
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
