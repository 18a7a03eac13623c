"""`sfdl sweep`"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from sfdl_dask.cli import options
from sfdl_dask.cli.commands.evaluate import mean_and_spread, percent
from sfdl_dask.cli.output import note, print_json, print_table, printable
from sfdl_dask.cli.running import running
from sfdl_dask.errors import InputError

CELLS_FAILED = 1


def sweep(
    config: Annotated[Path, Argument(metavar="CONFIG.toml", help="The sweep file.")],
    results: Annotated[str, Argument(metavar="RESULTS", help="A folder's path or URL.")],
    stores: Annotated[
        list[str] | None,
        Option("--store", metavar="STORE", help="Replace the file's stores. Repeatable."),
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show the work and its predicted cost, and stop.")
    ] = False,
    csv: Annotated[str | None, Option(metavar="FILE", help="Also write the cells as CSV.")] = None,
    report: Annotated[
        str | None, Option(metavar="FILE", help="Also write a report: .html, .md, .tex or .csv.")
    ] = None,
    checkpoint: options.Checkpoint = None,
    time_limit: options.TimeLimit = None,
    cluster: options.Cluster = options.THREADS,
    as_json: options.Json = False,
) -> None:
    """Run stores × methods × parameters × folds. Run it again to continue."""
    from sfdl_dask.evaluation.results.export import check_csv_destination, to_csv
    from sfdl_dask.evaluation.results.folder import ResultsFolder
    from sfdl_dask.evaluation.results.summary import summarize
    from sfdl_dask.evaluation.sweeps.file import read_config
    from sfdl_dask.evaluation.sweeps.forecast import forecast
    from sfdl_dask.evaluation.sweeps.plan import Plan
    from sfdl_dask.evaluation.sweeps.run import run
    from sfdl_dask.runtime.storage import check_writable

    plan = Plan.of(read_config(config, stores))
    if dry_run:
        (print_json if as_json else _print_forecast)(forecast(plan, results))
        return
    ResultsFolder(results).check()  # before a cluster is started for nothing
    for folder in filter(None, (results, checkpoint)):
        check_writable(folder)
    if csv and csv == report:
        raise InputError("--csv and --report write different tables. Give each its own file.")
    if csv:
        check_csv_destination(csv)
    if report:
        from sfdl_dask.report import write

        write.check_destination(report)
    with running(cluster, time_limit):
        cells = run(plan, results, checkpoint, keep_going=True)
    (print_json if as_json else _print_rows)(rows := summarize(cells))
    for row in rows:
        for warning in row["warnings"]:
            note(f"Warning on {row['store']}, {row['method']} {row['setting']}: {warning}")
    if csv:
        to_csv(cells, csv)
    if report and cells.attrs["done"]:
        write.write_report([results], report)
    if cells.attrs["failed"]:
        note("\n".join(["Some cells failed. A rerun tries them again.", *cells.attrs["errors"]]))
        raise Exit(CELLS_FAILED)


def _print_forecast(work: dict[str, Any]) -> None:
    from dask.utils import format_bytes

    to_run = work["cells"] - work["done"]
    print(f"{work['cells']} cells: {work['done']} done, {to_run} to run in {work['fits']} fits.\n")
    print_table(("stage", "runs", "uses"), [list(stage.values()) for stage in work["stages"]])
    print("\nPredicted:")
    print(f"  training: {work['core_hours']:,.2f} core-hours")
    print(f"  peak memory of the largest fit: {format_bytes(work['peak_memory_bytes'])}")
    print(f"  disk for results: {format_bytes(work['results_bytes'])}")
    print(f"  disk for each running fit: up to {format_bytes(work['checkpoint_bytes'])}")
    for error in work["errors"]:
        print(f"Would fail: {printable(error)}")


def _remarks(row: dict[str, Any]) -> str:
    unfinished = [f"{row[status]} {status}" for status in ("failed", "missing") if row[status]]
    return ", ".join(["exploratory"] * row["exploratory"] + unfinished)


def _print_rows(rows: list[dict[str, Any]]) -> None:
    columns = {name: [row[name] for row in rows] for name in ("store", "protocol", "method")}
    if len({row["seed"] for row in rows}) > 1:
        columns["seed"] = [row["seed"] for row in rows]
    if len({(row["store"], row["features"]) for row in rows}) > len(set(columns["store"])):
        columns["descriptor"] = [row["features"] for row in rows]
    for name, usual in {"noise": "none", "max_frames": None, "scoring": "own"}.items():
        if any(row[name] != usual for row in rows):
            columns[name] = [row[name] or "all" for row in rows]
    if any(row["far"] for row in rows):
        columns["far"] = [row["far"] or "-" for row in rows]
        columns["false accepts %"] = [percent(r["metrics"].get("false_accept_rate")) for r in rows]
    columns["parameters"] = [row["setting"] for row in rows]
    columns["accuracy % ± s.d."] = list(map(mean_and_spread, rows))
    kinds = sorted({kind for row in rows for kind in row["by_scenario"]})
    for kind in kinds if len(kinds) > 1 else ():
        columns[f"{kind} %"] = [percent(row["by_scenario"].get(kind)) for row in rows]
    columns["folds"] = [row["done"] for row in rows]
    columns[""] = list(map(_remarks, rows))
    print_table(list(columns), zip(*columns.values(), strict=True))
    if any(row["exploratory"] for row in rows):
        print(
            "Note: exploratory rows are all scored on the test sets, so the best of them is no "
            'estimate. For one, set select = "inner".'
        )
    notes = (f"Note on {row['store']}: {text}" for row in rows for text in row["departures"])
    for line in dict.fromkeys(notes):
        print(printable(line))
