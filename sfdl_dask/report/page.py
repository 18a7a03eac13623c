"""The HTML page: what goes where. page.html lays it out."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from sfdl_dask import __version__
from sfdl_dask.errors import printable
from sfdl_dask.evaluation.values import common, grouped, spelt
from sfdl_dask.report.comparisons import Comparison
from sfdl_dask.report.figures import curves, faces
from sfdl_dask.report.tables import conditions, grids, measures, rankings
from sfdl_dask.report.tables.paired import difference
from sfdl_dask.report.tables.table import Table, percent
from sfdl_dask.report.tables.text import SIGNATURE
from sfdl_dask.runtime.storage import Location

_NAMED_RIVALS, _LONGEST_OPEN_TABLE = 3, 12


@dataclass(frozen=True)
class Block:
    """`kind` names the macro of page.html that shows `content`."""

    kind: str
    content: Any
    folded: bool = False


def _tables(*tables: Table, folded: bool = False) -> list[Block]:
    return [Block("table", table, folded) for table in tables if table.rows]


def _several(kind: str, content: Iterable[Any]) -> list[Block]:
    return [Block(kind, found)] if (found := list(content)) else []


def verdict(comparison: Comparison) -> str:
    """What the ranking shows, in a sentence or two."""
    if not comparison.rows:
        return "There is no ranking: these results are all on validation data."
    if not comparison.ranking:
        return "There is no ranking: all these results are exploratory."
    if (leader := comparison.leader) is None:
        return "There is no ranking yet: no method has finished every fold."
    score, others = f"{percent(leader.mean)}%", list(comparison.places)[1:]
    if len(comparison.estimates) < len(comparison.rows):
        score += ", leaving aside the exploratory points"
    if not others:
        return f"{leader.name} reaches {score}."
    gaps = {row.name: difference(row, leader) for row in others}
    close = [name for name, gap in gaps.items() if not (gap and gap.is_clear)]
    place = "shares first place" if comparison.places[others[0]] == 1 else "ranks first"
    if not close:
        return f"{leader.name} {place} with {score}, ahead of the rest by more than the intervals."
    named = " or ".join(filter(None, [", ".join(close[:-1]), close[-1]]))
    rivals = named if len(close) <= _NAMED_RIVALS else f"{len(close)} of the other methods"
    return f"{leader.name} {place} with {score}. These tests do not tell it apart from {rivals}."


def _span(values: Iterable[float]) -> str:
    found = sorted({int(value) for value in values})
    return " to ".join(dict.fromkeys(f"{n:,}" for n in (*found[:1], *found[-1:]))) or "no"


def _facts(comparison: Comparison) -> list[str]:
    rows = comparison.rows or comparison.validation

    def span(variable: str) -> str:
        return _span(value for row in rows for value in row.values(variable))

    n_folds = len({fold for row in rows for fold in row.summary["fold_numbers"]})
    task = {"matching": "matching people unseen in training"}.get(comparison.task, comparison.task)
    tested = f"{span('n_test')} test pairs"
    if comparison.task != "verification":
        tested = f"{span('n_test')} probes among {span('n_candidates')} subjects"
    return [
        task.capitalize(),
        f"protocol {comparison.group['protocol']}",
        f"{n_folds} fold{'s' * (n_folds > 1)}",
        f"{span('n_train')} training sets",
        tested,
    ]


def _problems(comparison: Comparison) -> list[str]:
    found = []
    for name, rows in grouped(comparison.rows + comparison.validation, lambda r: r.name).items():
        failed, missing = (sum(row.summary[s] for row in rows) for s in ("failed", "missing"))
        errors = dict.fromkeys(error for row in rows for error in row.summary["errors"])
        found += [f"{name}: {failed} failed. {' '.join(list(errors)[:3])}"] * bool(failed)
        found += [f"{name}: {missing} not run yet."] * bool(missing)
        tested = (row for row in rows if row in comparison.rows)
        found += dict.fromkeys(f"{name}: {w}" for row in tested for w in row.summary["warnings"])
    return found


def _provenance(comparison: Comparison) -> dict[str, Any]:
    rows, group = comparison.rows or comparison.validation, comparison.group
    times = sorted(time[:16].replace("T", " ") for row in rows for time in row.values("finished"))
    versions = dict.fromkeys(text for row in rows for text in row.values("versions"))
    facts = {
        "Store": [group["store"]],
        "Digest of the data": [group["data_digest"]],
        "Digest of the splits": [group["design"]],
        "Protocol and seed": [f"{group['protocol']}, seed {group['seed']}"],
        "Finished (UTC)": [" to ".join(dict.fromkeys(times[:1] + times[-1:]))],
        "Software": [", ".join(map(" ".join, json.loads(text).items())) for text in versions],
    }
    parameters = {}
    for name, own in grouped(rows, lambda row: row.name).items():
        shared = common([row.summary["parameters"] for row in own])
        parameters[name] = [f"{own[0].group['estimator']}({spelt(shared)})"]
    return {"facts": facts, "parameters": parameters}


def _parameters(comparison: Comparison) -> list[Block]:
    blocks = _tables(grids.choices(comparison)) + _tables(*grids.halving(comparison), folded=True)
    for grid in grids.grids(comparison):
        blocks.append(Block("grid", grid))
        blocks += _several("charts", curves.parameter_curves(grid))
        blocks += _tables(*grids.heat_maps(grid))
        long = len(grid.axes) > 1 or len(grid.rows) > _LONGEST_OPEN_TABLE or not grid.on_test
        blocks += _tables(grids.points(grid), folded=long)
    return blocks


def _sections(
    comparison: Comparison, styles: curves.Styles, mistakes: list[faces.Mistake]
) -> dict[str, list[Block]]:
    sections = {
        "Ranking": [
            *_tables(rankings.ranking(comparison), measures.by_scenario(comparison)),
            *_tables(rankings.all_pairs(comparison), folded=True),
        ],
        "Noisy sets": _tables(*conditions.noisy_sets(comparison)),
        "Frames": [
            *_several("charts", curves.frames(comparison, styles)),
            *_tables(conditions.frames(comparison)),
        ],
        "Parameters": _parameters(comparison),
        "ROC": [
            *_several("charts", curves.rocs(comparison, styles)),
            *_tables(measures.verification(comparison)),
        ],
        "CMC": [
            *_several("charts", curves.cmc(comparison, styles)),
            *_tables(measures.ranks(comparison), folded=True),
        ],
        "Convergence": _several("charts", curves.convergence(comparison, styles)),
        "Confusions": _several("confusions", curves.confusions(comparison)),
        "Misidentified sets": _several("mistakes", mistakes),
        "Time": _tables(measures.timings(comparison)),
        "Provenance": [Block("provenance", _provenance(comparison))],
    }
    return {title: blocks for title, blocks in sections.items() if blocks}


def _visible(value: Any) -> Any:
    """Control characters in a name are spelt out. Jinja then escapes the markup."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def html(
    comparisons: Sequence[Comparison],
    *,
    show_faces: bool,
    stores: Sequence[Location],
    models: Sequence[Location],
) -> str:
    mistakes = [faces.mistakes(c, stores) if show_faces else [] for c in comparisons]
    atoms = list(map(faces.atoms, models))
    styles = curves.styles_of(comparisons)
    chapters = [
        {
            "comparison": comparison,
            "facts": _facts(comparison),
            "verdict": verdict(comparison),
            "problems": _problems(comparison),
            "sections": _sections(comparison, styles, own),
        }
        for comparison, own in zip(comparisons, mistakes, strict=True)
    ]
    several = sum(bool(comparison.ranking) for comparison in comparisons) > 1
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True,
        finalize=_visible,
    )  # fmt: skip
    template, css = (
        files(__package__).joinpath(f"page.{s}").read_text("utf-8") for s in ("html", "css")
    )
    return environment.from_string(template).render(
        signature=SIGNATURE,
        version=__version__,
        css=Markup(css),
        title=", ".join(dict.fromkeys(comparison.group["store"] for comparison in comparisons)),
        n_methods=len({row.name for comparison in comparisons for row in comparison.rows}),
        n_cells=sum(len(row.done) for comparison in comparisons for row in comparison.rows),
        overview=rankings.overview(comparisons) if several else None,
        chapters=chapters,
        styles=styles,
        atoms=atoms,
        shows_faces=any(mistakes) or bool(atoms),
    )
