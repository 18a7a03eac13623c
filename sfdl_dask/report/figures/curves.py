"""What the page draws: parameter curves, ROC, CMC, convergence and confusions."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, count
from typing import NamedTuple

import numpy as np

from sfdl_dask.evaluation.protocols.metrics import roc
from sfdl_dask.evaluation.values import as_text, grouped, is_number
from sfdl_dask.report.comparisons import Comparison, Row
from sfdl_dask.report.figures.charts import Axis, Line, Style, draw
from sfdl_dask.report.tables.conditions import frame_rows
from sfdl_dask.report.tables.grids import Grid
from sfdl_dask.report.tables.table import measure

Styles = Mapping[str, Style]

_MOST_LINES, _MOST_TICKS, _MOST_CURVES_OF_J = 14, 8, 60
_LARGEST_MATRIX, _LISTED_CONFUSIONS = 70, 10


@dataclass(frozen=True)
class Chart:
    title: str
    image: str
    note: str = ""
    legend: dict[str, Style] = field(default_factory=dict)


class Confusions(NamedTuple):
    """`counts` is by (subject, prediction). `subjects` is empty if they are too many to draw."""

    name: str
    counts: Counter[tuple[str, str]]
    totals: Counter[str]
    subjects: list[str]
    worst: list[tuple[tuple[str, str], int]]
    errors: int


def styles_of(comparisons: Sequence[Comparison]) -> Styles:
    """A method keeps its line throughout, and shares it only with methods that it never meets."""
    groups = [dict.fromkeys(row.name for row in (*c.ranking, *c.estimates)) for c in comparisons]
    numbers: dict[str, int] = {}
    for name in dict.fromkeys(chain(*groups)):
        taken = {numbers.get(other) for group in groups if name in group for other in group}
        numbers[name] = next(number for number in count() if number not in taken)
    return {name: Style.number(number) for name, number in numbers.items()}


def _compared(comparison: Comparison) -> list[Row]:
    """Curves over different folds are not to be compared."""
    return list(comparison.places)[:_MOST_LINES]


def _chart(title: str, lines: dict[str, Line], x: Axis, y_title: str, note: str) -> Chart:
    legend = {name: line.style for name, line in lines.items()}
    return Chart(title, draw(list(lines.values())[::-1], x, y_title), note, legend)


def cmc(comparison: Comparison, styles: Styles) -> Iterator[Chart]:
    rows = [row for row in _compared(comparison) if len(row.summary["cmc"]) > 1]
    kinds = list(rows[0].summary["cmc_by_scenario"]) if rows else []
    for kind in [None, *(kinds if len(kinds) > 1 else ())] if rows else ():
        lines = {}
        for row in rows:
            curve = row.summary["cmc"] if kind is None else row.summary["cmc_by_scenario"][kind]
            ranks = np.arange(1, len(curve) + 1)
            lines[row.name] = Line(ranks, 100 * np.array(curve), styles[row.name])
        ticks = {float(rank): str(rank) for rank in ranks if rank == 1 or rank % 5 == 0}
        x = Axis("Rank", whole=True, ticks=ticks if len(ranks) >= 10 else None)
        title = "Cumulative match" + ("" if kind is None else f": {kind}")
        yield _chart(title, lines, x, "Probes identified (%)", "Mean over folds.")


def mean_roc(row: Row, rates: np.ndarray) -> np.ndarray | None:
    """The true accept rate that each fold reaches within each false accept rate, averaged."""
    curves = []
    for same, scores in zip(row.values("same"), row.values("score"), strict=True):
        if (same == 0).any() and (same == 1).any():
            far, tar = roc(same[same >= 0] == 1, scores[same >= 0])
            curves.append(tar[np.searchsorted(far, rates, side="right") - 1])
    return np.mean(curves, axis=0) if curves else None


def rocs(comparison: Comparison, styles: Styles) -> Iterator[Chart]:
    if comparison.task != "verification" or not (rows := _compared(comparison)):
        return
    impostors = max(2, np.sum(rows[0].values("same") == 0, axis=1).min())
    for log in (False, True) if impostors >= 100 else (False,):
        rates = np.geomspace(1 / impostors, 1, 200) if log else np.linspace(0, 1, 401)
        curves = {row.name: mean_roc(row, rates) for row in rows}
        lines = {
            n: Line(100 * rates, 100 * c, styles[n]) for n, c in curves.items() if c is not None
        }
        if lines:
            title, x = "ROC" + ", low rates enlarged" * log, Axis("False accept rate (%)", log)
            yield _chart(title, lines, x, "True accept rate (%)", "Mean over folds at each rate.")


def frames(comparison: Comparison, styles: Styles) -> Iterator[Chart]:
    rows = [row for row in frame_rows(comparison) if comparison.is_complete(row)]
    limits = list(dict.fromkeys(row.condition.max_frames for row in rows))
    if len(limits) > 1:
        lines = {}
        for name, own in list(grouped(rows, lambda row: row.name).items())[:_MOST_LINES]:
            at = [limits.index(row.condition.max_frames) for row in own]
            lines[name] = Line(at, [100 * (r.mean or 0) for r in own], styles[name], points=True)
        ticks = {float(i): str(limit or "all") for i, limit in enumerate(limits)}
        x, y_title = Axis("Frames for each set, at most", ticks=ticks), f"{measure(comparison)} (%)"
        yield _chart("Accuracy against frames", lines, x, y_title, "Mean over folds.")


def _parameter_axis(name: str, values: list) -> tuple[Axis, dict[str, float]]:
    """The axis, and where each value, as text, lies on it."""
    texts = list(map(as_text, values))
    if not all(map(is_number, values)):
        places = dict(zip(texts, map(float, range(len(texts))), strict=True))
        return Axis(name, ticks={at: text for text, at in places.items()}), places
    log = values[0] > 0 and values[-1] >= 16 * values[0]
    gaps = np.diff(np.log(values) if log else values)
    roomy = len(values) <= _MOST_TICKS and gaps.min() > gaps.sum() / 14
    ticks = {value: f"{value:.4g}" for value in values} if roomy else None
    whole = all(isinstance(value, int) for value in values)
    return Axis(name, log, whole, ticks), dict(zip(texts, values, strict=True))


def parameter_curves(grid: Grid) -> Iterator[Chart]:
    for name, values in grid.axes.items() if len(grid.complete) > 1 else ():
        x, places = _parameter_axis(name, values)
        found = grid.at(name)
        own = {at: found[text,] for text, at in places.items() if (text,) in found}
        at, means = list(own), [[100 * (row.mean or 0) for row in rows] for rows in own.values()]
        joined = all(map(is_number, values))
        if len(grid.axes) == 1:
            spread = [100 * (rows[0].summary["std"] or 0) for rows in own.values()]
            lines = [Line(at, [m[0] for m in means], Style(), spread, True, joined)]
            note = "Mean ± standard deviation over folds."
        else:
            each = np.repeat(at, list(map(len, means))), np.concatenate(means)
            lines = [Line(*each, Style(), points=True, joined=False, faint=True)]
            note = "A dot is one point's mean over folds."
            if joined and 2 * len(own) <= len(grid.complete):
                lines.append(Line(at, list(map(np.mean, means)), Style()))
                note += " The line averages over the other parameters."
        image = draw(lines, x, f"{grid.measure} (%)")
        yield Chart(
            f"{'Test' if grid.on_test else 'Validation'} accuracy against {name}", image, note
        )


def _objectives(rows: list[Row], style: Style) -> list[Line]:
    curves = [curve[np.isfinite(curve)] for row in rows for curve in row.values("objective")]
    longest = sorted((curve for curve in curves if len(curve) > 1), key=len, reverse=True)
    drawn: list[np.ndarray] = []
    for curve in longest:  # points that differ in their iterations alone share one run
        if not any(np.array_equal(curve, other[: len(curve)]) for other in drawn):
            drawn.append(curve)
        if len(drawn) == _MOST_CURVES_OF_J:
            break
    return [Line(np.arange(len(curve)), curve, style, faint=len(drawn) > 1) for curve in drawn]


def convergence(comparison: Comparison, styles: Styles) -> Iterator[Chart]:
    exploratory = [row for row in comparison.rows if row.summary["exploratory"]]
    for rows in (comparison.ranking[:_MOST_LINES], exploratory):
        for name, own in grouped(rows, lambda row: row.name).items():
            if lines := _objectives(own, styles.get(name, Style())):
                image = draw(lines, Axis("Iteration", whole=True), "Objective J")
                cut = f", up to {_MOST_CURVES_OF_J}" if len(lines) == _MOST_CURVES_OF_J else ""
                runs = "fold" if len(own) == 1 else "fold and point"
                yield Chart(name, image, f"One line for each {runs}{cut}.")


def confusions(comparison: Comparison) -> Iterator[Confusions]:
    for row in _compared(comparison) if comparison.task != "verification" else ():
        tested = row.values("rank") > 0
        truth, predicted = (row.values(name)[tested].tolist() for name in ("subject", "predicted"))
        counts = Counter(zip(truth, predicted, strict=True))
        wrong = Counter({pair: n for pair, n in counts.items() if pair[0] != pair[1]})
        subjects = sorted({*truth, *predicted})
        yield Confusions(
            row.name, counts, Counter(truth), subjects if len(subjects) <= _LARGEST_MATRIX else [],
            wrong.most_common(_LISTED_CONFUSIONS), wrong.total(),
        )  # fmt: skip
