"""Carrying out a plan: what `evaluate` and `sweep` have in common."""

import platform
from datetime import UTC, datetime
from importlib.metadata import version
from itertools import count

import xarray as xr

from sfdl_dask import __version__
from sfdl_dask.evaluation.results.dataset import as_dataset
from sfdl_dask.evaluation.results.entries import due, expected_batches, saved_cells, tally
from sfdl_dask.evaluation.results.folder import Record, ResultsFolder, as_saved
from sfdl_dask.evaluation.sweeps.attempts import Attempts, Failure
from sfdl_dask.evaluation.sweeps.cells import Cell
from sfdl_dask.evaluation.sweeps.executor import Executor, Result
from sfdl_dask.evaluation.sweeps.plan import Plan
from sfdl_dask.runtime.progress import report
from sfdl_dask.runtime.storage import Location, check_writable, digest, locate

_LIBRARIES = ("numpy", "scipy", "numba", "scikit-learn", "dask")


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def finished_cells(plan: Plan, folder: ResultsFolder | None) -> dict[str, Record]:
    saved = saved_cells(plan.groups, folder) if folder else {}
    return {key: record for key, record in saved.items() if "error" not in record}


def run(
    plan: Plan, results: Location | None, checkpoint: Location | None, *, keep_going: bool
) -> xr.Dataset:
    """Run the cells that `results` lacks: validation's rounds, then the tests that they choose.

    A cell's error is recorded if `keep_going`, and raised otherwise. The plan replaces the folder's
    earlier plan of the same file and stores.
    """
    saved = as_saved({"started": _now(), "groups": plan.groups})
    groups, folder = saved["groups"], None if results is None else ResultsFolder(results)
    if checkpoints := None if checkpoint is None else locate(checkpoint):
        check_writable(checkpoints)
    if folder:
        stores = sorted({group["store_url"] for group in groups})
        folder.save_plan(digest(plan.source, stores) if plan.source else digest(groups), saved)
        checkpoints = checkpoints or f"{folder.url}/checkpoints"
    records = finished_cells(plan, folder)
    versions = {"sfdl_dask": __version__, "python": platform.python_version()}
    versions |= {library: version(library) for library in _LIBRARIES}
    progress = count(before := tally(groups, records)["done"])
    total = before + sum(map(len, expected_batches(groups, records)))

    def save(cell: Cell, result: Result) -> None:
        record = {"key": cell.key, "finished": _now(), "versions": versions}
        record |= {"estimator": cell.point.name, "parameters": cell.point.parameters}
        if isinstance(result, Failure):
            record |= {"error": result.message, "traceback": result.traceback}
        else:
            record |= result
        records[cell.key] = as_saved(record)
        if folder:
            folder.save_cell(records[cell.key])
        done = next(progress)
        report("cells", done, max(done, total), f"{cell.point.label} {_headline(record)}")

    report("cells", next(progress), total, "already done" if records else "")
    executor = Executor(Attempts(checkpoints, keep_going), save)
    while keys := [key for key in due(groups, records) if key not in executor.left]:
        executor.run([plan.cells[key] for key in keys], plan.continuations(keys))
    executor.raise_if_any_left()
    return as_dataset(groups, records, "test" if groups[0]["points"][0]["test"] else "validation")


def _headline(record: Record) -> str:
    if "error" in record:
        return f"failed: {record['error']}"
    objective = f", J = {record['objective'][-1]:.6g}" if record["objective"] else ""
    return f"{100 * record['metrics']['accuracy']:.1f}%{objective}"
