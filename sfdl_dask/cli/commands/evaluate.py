"""`sfdl evaluate`"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from sfdl_dask.cli import options
from sfdl_dask.cli.output import note, print_json, print_table, printable
from sfdl_dask.cli.running import running
from sfdl_dask.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

_PROTOCOLS = (
    "stored, honda, mobo, eth80, ytc, ytf, cox-s2v, cox-face-db, kfold, subject-kfold, "
    "per-person or pairs. Default: the store's own."
)

Protocol = Annotated[str | None, Option("--protocol", metavar="NAME", help=_PROTOCOLS)]
PairList = Annotated[
    str | None, Option("--pairs", metavar="FILE", help="Verify the pairs in this list.")
]
TrainSubjects = Annotated[
    str | None,
    Option("--train-subjects", metavar="FILE", help="Train on these people, test on the others."),
]
Scoring = Annotated[
    str | None,
    Option(metavar="own|sild", help="How pairs are scored. Default: sild for the paper's YTF."),
]


def evaluate(
    store: Annotated[str, Argument(metavar="STORE", help="A store's path or URL.")],
    method: options.Method = options.DEFAULT_METHOD,
    protocol: Protocol = None,
    fold: options.Fold = None,
    n_folds: Annotated[int | None, Option(metavar="N", help="How many folds to draw.")] = None,
    train_sets: Annotated[
        int | None, Option(metavar="N", help="Train on N random sets of each person.")
    ] = None,
    validation: Annotated[
        bool, Option("--validation", help="Score on held-out training data; read no test set.")
    ] = False,
    pairs: PairList = None,
    train_subjects: TrainSubjects = None,
    scoring: Scoring = None,
    noise: Annotated[
        str, Option(metavar="ntr|nte|ntt", help="Add other people's frames to the sets.")
    ] = "none",
    max_frames: Annotated[
        int | None, Option(metavar="N", help="Use N random frames of each set.")
    ] = None,
    far: Annotated[
        float | None,
        Option(metavar="RATE", help="Add strangers, to be rejected at this false accept rate."),
    ] = None,
    seed: options.Seed = 0,
    results: Annotated[
        str | None, Option(metavar="DIR", help="Keep the folds here, for `sfdl report`.")
    ] = None,
    checkpoint: options.Checkpoint = None,
    time_limit: options.TimeLimit = None,
    cluster: options.Cluster = options.THREADS,
    as_json: options.Json = False,
) -> None:
    """Train and test a method on each fold of a protocol."""
    from sfdl_dask.evaluation.points import Point
    from sfdl_dask.evaluation.protocols.conditions import Conditions
    from sfdl_dask.evaluation.protocols.design import Design
    from sfdl_dask.evaluation.sweeps.plan import Plan
    from sfdl_dask.evaluation.sweeps.run import run

    given = method.params
    conditions = Conditions.of(noise=noise, max_frames=max_frames, scoring=scoring, far=far)
    design = Design.of(
        store, protocol=protocol, seed=seed, n_folds=n_folds, train_sets=train_sets, pairs=pairs,
        train_subjects=train_subjects,
    )  # fmt: skip
    estimator = design.estimator(method.name, method.preset, given)
    point = Point.of(estimator, given, method.name if ":" in method.name else None)
    role = "validation" if validation else "test"
    plan = Plan.single(design, point, conditions, method.preset, fold, role)
    with (
        _resumable(results, checkpoint, job=list(plan.cells)) as folder,
        running(cluster, time_limit),
    ):
        cells = run(plan, folder, checkpoint if results else None, keep_going=False)
    print_evaluation(cells, as_json)


@contextmanager
def _resumable(results: str | None, checkpoint: str | None, job: object) -> Iterator[str | None]:
    """The user's results folder, or else one of this job's that stays until the job is done."""
    from sfdl_dask.evaluation.results.folder import ResultsFolder
    from sfdl_dask.runtime.storage import digest, locate

    if results or not (checkpoint or os.access(".", os.W_OK)):
        yield results
        return
    folder = ResultsFolder(f"{locate(checkpoint or '.')}/evaluate-{digest(job)[:12]}.checkpoint")
    try:
        yield folder.url
    except InputError:
        if not folder.holds_work():
            folder.remove()
        raise
    folder.remove()


def percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.2f}"


def mean_and_spread(row: dict[str, Any]) -> str:
    return percent(row["mean"]) + ("" if row["std"] is None else f" ± {percent(row['std'])}")


def print_evaluation(cells: "xr.Dataset", as_json: bool = False) -> None:
    from sfdl_dask.evaluation.results.summary import SHOWN_RANKS, summarize

    (row,) = summarize(cells)
    for warning in row["warnings"]:
        note(f"Warning: {warning}")
    if as_json:
        print_json(row)
        return
    folds = zip(row["fold_numbers"], row["folds"], cells["n_test"].to_numpy(), strict=True)
    tested = "pairs" if row["task"] == "verification" else "probes"
    print_table(("fold", "accuracy %", tested), [(f, percent(a), int(n)) for f, a, n in folds])
    if curves := row["cmc_by_scenario"]:
        curves = {**curves, "all": row["cmc"]} if len(curves) > 1 else curves
        ranks = [rank for rank in SHOWN_RANKS if rank <= len(row["cmc"])]
        print()
        print_table(
            ("probes", *(f"rank-{rank} %" for rank in ranks)),
            [(kind, *(percent(curve[r - 1]) for r in ranks)) for kind, curve in curves.items()],
        )
    if figures := {k: v for k, v in row["metrics"].items() if k not in ("accuracy", "threshold")}:
        print()
        print_table([f"{name} %" for name in figures], [list(map(percent, figures.values()))])
    spread = f" (mean ± standard deviation over {row['done']} folds)" if row["done"] > 1 else ""
    print()
    print(
        printable(f"{row['method']} on {row['store']}, {row['task']}, protocol {row['protocol']}")
    )
    measure = "Accuracy" if cells.role == "test" else "Validation accuracy"
    print(f"{measure}: {mean_and_spread(row)}%{spread}")
    if sizes := row.get("gallery_sizes"):
        people = " to ".join(f"{size:,}" for size in sorted({min(sizes), max(sizes)}))
        print(f"Each probe is named among a gallery of {people} people.")
        if faceless := sum(row["probes_without_face"]):
            probes = int(cells["n_test"].sum())
            print(
                f"Counted as wrong: ingest found no face in {faceless:,} of the {probes:,} probes."
            )
    for departure in row["departures"]:
        print(f"Note: {printable(departure)}")
