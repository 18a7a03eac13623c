"""Further figures of the ranked methods: kinds of video, ranks, verification and time."""

import math

import numpy as np

from sfdl_dask.evaluation.results.summary import SHOWN_RANKS
from sfdl_dask.report.rows import Experiment, Row
from sfdl_dask.report.tables import quoted
from sfdl_dask.report.tables.table import (
    METHOD,
    QUOTED,
    Cell,
    Column,
    Table,
    name_cell,
    percent,
    quote_cell,
    shortfall,
    three_digits,
    under,
)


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
    return Table(title, [experiment], [METHOD, *columns], rows, [note])


def by_scenario(experiment: Experiment) -> Table:
    figures = {r: (r.summary["by_scenario"], quoted.by_video(r)) for r in experiment.ranking}
    kinds = sorted({kind for both in figures.values() for own in both for kind in own})
    cells = {}
    for row, (ours, theirs) in figures.items():
        if len(kinds) > 1:
            pairs = ((Cell(percent(ours.get(k))), quote_cell(theirs.get(k))) for k in kinds)
            cells[row] = [cell for pair in pairs for cell in pair]
    columns = [column for kind in kinds for column in (Column(kind), QUOTED)]
    note = "Rank-1 accuracy in %, mean over folds."
    return _with_figures(experiment, "Kinds of video", columns, cells, note)


def ranks(experiment: Experiment) -> Table:
    curves = {row: row.summary["cmc"] for row in experiment.ranking if row.summary["cmc"]}
    shown = [rank for rank in SHOWN_RANKS if all(rank <= len(curve) for curve in curves.values())]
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
        Column("Training (s)"), QUOTED, first_scale,
        Column(f"Test of one {item} ({unit})"), QUOTED, second_scale,
        Column("Cores"),
    ]  # fmt: skip
    note = (
        "Wall-clock time, mean over folds. Training counts every stage, shared or not. Other cells "
        "may have been running, and the first use of a method includes loading its code."
    )
    return _with_figures(experiment, "Time", columns, cells, note)
