"""Tables as Markdown, LaTeX and CSV, in which names from the user's data stay text."""

import re
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from typing import Any

from sfdl_dask.errors import printable
from sfdl_dask.evaluation.results.export import csv_text
from sfdl_dask.report.comparisons import Comparison, Row
from sfdl_dask.report.tables import conditions, grids, measures, quoted, rankings
from sfdl_dask.report.tables.paired import difference
from sfdl_dask.report.tables.table import Table

SIGNATURE = "Written by sfdl report"
CSV_START = "store,protocol,seed,task,method,estimator,"

# An underscore inside a word does nothing. The last three alternatives would start links.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&#~$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.I)
_LATEX = str.maketrans({
    **{c: f"\\{c}" for c in "#$%&_{}"},
    **{c: f"{{{c}}}" for c in "[]*-`"},  # else options of a line break, or ligatures
    "\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}",
    "±": r"$\pm$", "−": "$-$", "–": "--",
})  # fmt: skip
_ROWS_ON_A_PAGE = 36


def _tables(comparisons: Sequence[Comparison]) -> Iterator[Table]:
    if sum(bool(comparison.ranking) for comparison in comparisons) > 1:
        yield rankings.overview(comparisons)
    for comparison in comparisons:
        yield rankings.ranking(comparison)
        yield measures.by_scenario(comparison)
        yield measures.verification(comparison)
        yield from conditions.noisy_sets(comparison)
        yield conditions.frames(comparison)
        yield grids.choices(comparison)
        yield from grids.halving(comparison)
        yield from (
            grids.points(grid)
            for grid in grids.grids(comparison)
            if grid.on_test or not comparison.rows
        )
        yield measures.timings(comparison)


def _printed(comparisons: Sequence[Comparison]) -> Iterator[Table]:
    for table in map(copy, _tables(comparisons)):
        table.keep(column.kind != "strip" for column in table.columns)
        if table.rows:
            yield table


def _lines(table: Table, escape: Callable[[str], str], bold: str, italic: str) -> list[list[str]]:
    """The header and the rows. `bold` and `italic` are %-formats."""
    lines = [[escape(column.title) for column in table.columns]]
    for row in table.rows:
        lines.append([])
        for column, field in zip(table.columns, row, strict=True):
            style = italic if field.source else bold if field.strong else "%s"
            aside = field.aside
            if aside and column.kind == "text" and not aside.startswith("("):
                aside = f"({aside})"
            lines[-1].append(f"{style % escape(field.text)} {escape(aside)}".strip())
    return lines


def markdown_text(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(text))


def markdown(comparisons: Sequence[Comparison]) -> str:
    parts = [f"<!-- {SIGNATURE} -->"]
    for table in _printed(comparisons):
        header, *rows = _lines(table, markdown_text, "**%s**", "*%s*")
        rule = ["---" if column.kind == "text" else "--:" for column in table.columns]
        parts.append(f"## {markdown_text(table.title)}")
        parts.append("\n".join(f"| {' | '.join(line)} |" for line in (header, rule, *rows)))
        parts.append(markdown_text(" ".join(table.notes)))
        parts.append("\n".join(f"- {markdown_text(caveat)}" for caveat in table.caveats))
    return "\n\n".join(filter(None, parts)) + "\n"


def latex_text(text: str) -> str:
    return printable(text).translate(_LATEX)


def latex(comparisons: Sequence[Comparison]) -> str:
    """Floats to `\\input`. A long table is split, and each part keeps its notes."""
    parts = [f"% {SIGNATURE}. It needs \\usepackage{{booktabs,graphicx}}."]
    for table in _printed(comparisons):
        header, *rows = _lines(table, latex_text, r"\textbf{%s}", r"\textit{%s}")
        layout = "".join("l" if column.kind == "text" else "r" for column in table.columns)
        notes = latex_text(" ".join([*table.notes, *table.caveats]))
        for first in range(0, len(rows), _ROWS_ON_A_PAGE):
            body = (" & ".join(row) + r" \\" for row in rows[first : first + _ROWS_ON_A_PAGE])
            lines = [
                r"\begin{table}[htbp]",
                r"\centering\small",
                rf"\caption{{{latex_text(table.title)}}}\smallskip",
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{{layout}}}",
                r"\toprule",
                " & ".join(header) + r" \\",
                r"\midrule",
                *body,
                r"\bottomrule",
                r"\end{tabular}}",
                rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {notes}}}",
                r"\end{table}",
            ]
            parts.append("\n".join(lines))
    return "\n\n".join(parts) + "\n"


def _in_percent(share: float | None) -> float | None:
    return None if share is None else round(100 * share, 6)


def _record(comparison: Comparison, row: Row) -> dict[str, Any]:
    summary, leader = row.summary, comparison.leader
    ranked = leader is not row and row in comparison.ranking
    gap = difference(row, leader) if leader and ranked else None
    quotes = {f"accuracy_{kind}": quote for kind, quote in quoted.by_video(row).items()}
    if quote := quoted.accuracy(row):
        quotes["accuracy"] = quote
    labels = ("preset", "setting", "noise", "max_frames", "scoring", "exploratory", "selected")
    metrics = {k: v for k, v in summary["metrics"].items() if k not in ("accuracy", "threshold")}
    return {
        "store": comparison.title,
        **{name: summary[name] for name in ("protocol", "seed", "task")},
        "method": row.name,
        "estimator": row.group["estimator"],
        **{name: summary[name] for name in labels},
        "descriptor": summary["features"],
        "far": _in_percent(summary["far"]),
        "place": comparison.places.get(row),
        "accuracy": _in_percent(row.mean),
        **{name: _in_percent(summary[name]) for name in ("std", "standard_error")},
        **{f"folds_{status}": summary[status] for status in ("done", "failed", "missing")},
        "difference_to_first": _in_percent(gap.mean if gap else None),
        "difference_margin": _in_percent(gap.margin if gap else None),
        **{name: summary.get(name) for name in ("train_seconds", "test_seconds")},
        "departures": " ".join(summary["departures"]),
        **{name: _in_percent(figure) for name, figure in metrics.items()},
        **{f"accuracy_{kind}": _in_percent(v) for kind, v in summary["by_scenario"].items()},
        **{f"quoted_{name}": quote.text for name, quote in quotes.items()},
        "quoted_from": "; ".join(dict.fromkeys(quote.source for quote in quotes.values())),
    }


def spreadsheet(comparisons: Sequence[Comparison]) -> str:
    """One line for each row of every table."""
    records = [_record(comparison, row) for comparison in comparisons for row in comparison.rows]
    names = dict.fromkeys(name for record in records for name in record)
    return csv_text([names, *(map(record.get, names) for record in records)])
