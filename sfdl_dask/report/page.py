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
from sfdl_dask.report.figures import curves, faces
from sfdl_dask.report.rows import Experiment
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


def verdict(experiment: Experiment) -> str:
    """What the ranking shows, in a sentence or two."""
    if not experiment.ranking:
        return "There is no ranking: all these results are exploratory."
    if (leader := experiment.leader) is None:
        return "There is no ranking yet: no method has finished every fold."
    score, others = f"{percent(leader.mean)}%", list(experiment.places)[1:]
    if len(experiment.estimates) < len(experiment.rows):
        score += ", leaving aside the exploratory points"
    if not others:
        return f"{leader.name} reaches {score}."
    gaps = {row.name: difference(row, leader) for row in others}
    close = [name for name, gap in gaps.items() if not (gap and gap.is_clear)]
    place = "shares first place" if experiment.places[others[0]] == 1 else "ranks first"
    if not close:
        return f"{leader.name} {place} with {score}, ahead of the rest by more than the intervals."
    named = " or ".join(filter(None, [", ".join(close[:-1]), close[-1]]))
    rivals = named if len(close) <= _NAMED_RIVALS else f"{len(close)} of the other methods"
    return f"{leader.name} {place} with {score}. These tests do not tell it apart from {rivals}."


def _span(values: Iterable[float]) -> str:
    found = sorted({int(value) for value in values})
    return " to ".join(dict.fromkeys(f"{n:,}" for n in (*found[:1], *found[-1:]))) or "no"


def _facts(experiment: Experiment) -> list[str]:
    def span(variable: str) -> str:
        return _span(value for row in experiment.rows for value in row.values(variable))

    n_folds = len({fold for row in experiment.rows for fold in row.summary["fold_numbers"]})
    task = {"matching": "matching people unseen in training"}.get(experiment.task, experiment.task)
    tested = f"{span('n_test')} test pairs"
    if experiment.task != "verification":
        tested = f"{span('n_test')} probes among {span('n_candidates')} subjects"
    return [
        task.capitalize(),
        f"protocol {experiment.group['protocol']}",
        f"{n_folds} fold{'s' * (n_folds > 1)}",
        f"{span('n_train')} training sets",
        tested,
    ]


def _problems(experiment: Experiment) -> list[str]:
    found = []
    for name, rows in grouped(experiment.rows + experiment.validation, lambda r: r.name).items():
        failed, missing = (sum(row.summary[s] for row in rows) for s in ("failed", "missing"))
        errors = dict.fromkeys(error for row in rows for error in row.summary["errors"])
        found += [f"{name}: {failed} failed. {' '.join(list(errors)[:3])}"] * bool(failed)
        found += [f"{name}: {missing} not run yet."] * bool(missing)
    return found


def _provenance(experiment: Experiment) -> dict[str, Any]:
    rows, group = experiment.rows, experiment.group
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


def _parameters(experiment: Experiment) -> list[Block]:
    blocks = _tables(grids.choices(experiment))
    for grid in grids.grids(experiment):
        blocks.append(Block("grid", grid))
        blocks += _several("charts", curves.parameter_curves(grid))
        blocks += _tables(*grids.heat_maps(grid))
        long = len(grid.axes) > 1 or len(grid.rows) > _LONGEST_OPEN_TABLE or not grid.on_test
        blocks += _tables(grids.points(grid), folded=long)
    return blocks


def _sections(
    experiment: Experiment, styles: curves.Styles, mistakes: list[faces.Mistake]
) -> dict[str, list[Block]]:
    sections = {
        "Ranking": [
            *_tables(rankings.ranking(experiment), measures.by_scenario(experiment)),
            *_tables(rankings.all_pairs(experiment), folded=True),
        ],
        "Noisy sets": _tables(*conditions.noisy_sets(experiment)),
        "Frames": [
            *_several("charts", curves.frames(experiment, styles)),
            *_tables(conditions.frames(experiment)),
        ],
        "Parameters": _parameters(experiment),
        "ROC": [
            *_several("charts", curves.rocs(experiment, styles)),
            *_tables(measures.verification(experiment)),
        ],
        "CMC": [
            *_several("charts", curves.cmc(experiment, styles)),
            *_tables(measures.ranks(experiment), folded=True),
        ],
        "Convergence": _several("charts", curves.convergence(experiment, styles)),
        "Confusions": _several("confusions", curves.confusions(experiment)),
        "Misidentified sets": _several("mistakes", mistakes),
        "Time": _tables(measures.timings(experiment)),
        "Provenance": [Block("provenance", _provenance(experiment))],
    }
    return {title: blocks for title, blocks in sections.items() if blocks}


def _visible(value: Any) -> Any:
    """Control characters in a name are spelt out. Jinja then escapes the markup."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def html(
    experiments: Sequence[Experiment],
    *,
    show_faces: bool,
    stores: Sequence[Location],
    models: Sequence[Location],
) -> str:
    mistakes = [faces.mistakes(e, stores) if show_faces else [] for e in experiments]
    atoms = list(map(faces.atoms, models))
    styles = curves.styles_of(experiments)
    chapters = [
        {
            "experiment": experiment,
            "facts": _facts(experiment),
            "verdict": verdict(experiment),
            "problems": _problems(experiment),
            "sections": _sections(experiment, styles, own),
        }
        for experiment, own in zip(experiments, mistakes, strict=True)
    ]
    several = sum(bool(experiment.ranking) for experiment in experiments) > 1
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
        title=", ".join(dict.fromkeys(experiment.group["store"] for experiment in experiments)),
        n_methods=len({row.name for experiment in experiments for row in experiment.rows}),
        n_cells=sum(len(row.done) for experiment in experiments for row in experiment.rows),
        overview=rankings.overview(experiments) if several else None,
        chapters=chapters,
        styles=styles,
        atoms=atoms,
        shows_faces=any(mistakes) or bool(atoms),
    )
