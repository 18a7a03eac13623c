"""Further figures of the ranked methods: kinds of video, ranks, verification and time."""

import math

import numpy as np

from sfdl_dask.evaluation.results.summary import SHOWN_RANKS
from sfdl_dask.report.comparisons import Comparison, Row
from sfdl_dask.report.tables import quoted
from sfdl_dask.report.tables.table import (
    METHOD,
    QUOTED,
    Column,
    Field,
    Table,
    name_field,
    percent,
    quote_field,
    shortfall,
    three_digits,
    under,
)


def _with_figures(
    comparison: Comparison,
    topic: str,
    columns: list[Column],
    fields: dict[Row, list[Field]],
    note: str,
) -> Table:
    n_folds = len(comparison.folds)
    rows = [[name_field(row, shortfall(row, n_folds)), *own] for row, own in fields.items()]
    title = under(topic, comparison.condition)
    return Table(title, [comparison], [METHOD, *columns], rows, [note])


def by_scenario(comparison: Comparison) -> Table:
    figures = {r: (r.summary["by_scenario"], quoted.by_video(r)) for r in comparison.ranking}
    kinds = sorted({kind for both in figures.values() for own in both for kind in own})
    fields = {}
    for row, (ours, theirs) in figures.items():
        if len(kinds) > 1:
            pairs = ((Field(percent(ours.get(k))), quote_field(theirs.get(k))) for k in kinds)
            fields[row] = [field for pair in pairs for field in pair]
    columns = [column for kind in kinds for column in (Column(kind), QUOTED)]
    note = "Rank-1 accuracy in %, mean over folds."
    return _with_figures(comparison, "Kinds of video", columns, fields, note)


def ranks(comparison: Comparison) -> Table:
    curves = {row: row.summary["cmc"] for row in comparison.ranking if row.summary["cmc"]}
    shown = [rank for rank in SHOWN_RANKS if all(rank <= len(curve) for curve in curves.values())]
    fields = {row: [Field(percent(curve[r - 1])) for r in shown] for row, curve in curves.items()}
    columns = [Column(f"Rank {rank}") for rank in shown]
    note = "Probes whose subject is among the first candidates, in %, mean over folds."
    return _with_figures(
        comparison, "Accuracy by rank", columns, fields if len(shown) > 1 else {}, note
    )


def verification(comparison: Comparison) -> Table:
    finished = [
        row for row in comparison.ranking if row.folds and comparison.task == "verification"
    ]
    known = dict.fromkeys(name for row in finished for name in row.summary["metrics"])
    titles = {"auc": "AUC", "eer": "EER"} | {
        name: f"TAR at FAR {100 * float(name.rpartition('_')[2]):g}%"
        for name in known
        if name.startswith("tar_at_far_")
    }
    fields = {}
    for row in finished:
        same, accepted = row.values("same"), row.values("accepted")
        errors = [accepted[same == kind] != kind for kind in (0, 1)]
        fields[row] = [Field(percent(row.summary["metrics"].get(name))) for name in titles]
        fields[row] += [Field(percent(wrong.mean() if len(wrong) else None)) for wrong in errors]
    columns = [Column(title) for title in (*titles.values(), "False accepts", "False rejects")]
    note = (
        "In %. AUC, EER and TAR are read off each fold's test ROC, and averaged. False accepts and "
        "rejects are over all test pairs, at the threshold that was set without them."
    )
    return _with_figures(comparison, "Verification", columns, fields, note)


def _log_strips(values: dict[Row, np.ndarray]) -> tuple[Column, dict[Row, Field]]:
    logs = {row: np.log10(np.maximum([own.mean(), *own], 1e-6)) for row, own in values.items()}
    every = np.concatenate([*logs.values()] or [np.zeros(1)])
    low, high = math.floor(every.min()), math.floor(every.max()) + 1
    fields = {
        row: Field(marks=((own - low) / (high - low)).tolist(), series=row.name)
        for row, own in logs.items()
    }
    return Column("log scale", "strip", (f"{10.0**low:g}", f"{10.0**high:g}")), fields


def timings(comparison: Comparison) -> Table:
    training = {row: row.values("train_seconds") for row in comparison.ranking if row.folds}
    beside_paper = any(any(quoted.seconds(row)) for row in training)
    unit, scale = ("s", 1) if beside_paper else ("ms", 1000)
    testing = {row: scale * row.values("test_seconds") / row.values("n_test") for row in training}
    (first_scale, first), (second_scale, second) = _log_strips(training), _log_strips(testing)
    fields = {}
    for row in training:
        theirs = list(map(quote_field, quoted.seconds(row)))
        cores = "/".join(f"{count:.0f}" for count in np.unique(row.values("cores")))
        fields[row] = [
            Field(three_digits(training[row].mean())), theirs[0], first[row],
            Field(three_digits(testing[row].mean())), theirs[1], second[row], Field(cores),
        ]  # fmt: skip
    item = "pair" if comparison.task == "verification" else "set"
    columns = [
        Column("Training (s)"), QUOTED, first_scale,
        Column(f"Test of one {item} ({unit})"), QUOTED, second_scale,
        Column("Cores"),
    ]  # fmt: skip
    note = (
        "Wall-clock time, mean over folds. Training counts every stage, shared or not. Other cells "
        "may have been running, and the first use of a method includes loading its code."
    )
    return _with_figures(comparison, "Time", columns, fields, note)
