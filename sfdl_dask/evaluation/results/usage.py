"""What `sfdl info` shows of a results folder: its cells, and where their time and memory went."""

from typing import Any

from sfdl_dask.evaluation.results.entries import ROLES, current_groups, entries, saved_cells, tally
from sfdl_dask.evaluation.results.folder import Record, ResultsFolder
from sfdl_dask.evaluation.values import grouped, spelt
from sfdl_dask.runtime.storage import Location

_SLOWEST = 10


def describe_results(location: Location) -> dict[str, Any]:
    folder = ResultsFolder(location)
    groups = current_groups(folder.plans())
    records = saved_cells(groups, folder)
    return {
        "kind": "results",
        **{f"{k}s": list(dict.fromkeys(g[k] for g in groups)) for k in ("store", "method")},
        **tally(groups, records),
        "stages": _by_stage(list(records.values())),
        "slowest_cells": _slowest(groups, records),
    }


def _by_stage(records: list[Record]) -> list[Record]:
    """A stage that several cells shared counts once."""
    runs = {run["key"]: run for record in records for run in record.get("stages", ())}
    stages = [
        {
            "stage": name,
            "runs": len(own),
            "seconds": sum(run["seconds"] for run in own),
            "peak_memory_bytes": max(run["peak_memory_bytes"] for run in own),
        }
        for name, own in grouped(runs.values(), lambda run: run["name"]).items()
    ]
    return sorted(stages, key=lambda stage: -stage["seconds"])


def _slowest(groups: list[Record], records: dict[str, Record]) -> list[Record]:
    cells = {
        entry.key: {
            **{name: entry.group[name] for name in ("store", "method")},
            "setting": spelt(entry.point["given"]),
            "fold": entry.fold,
            "role": role,
            "seconds": record["train_seconds"] + record["test_seconds"],
        }
        for role in ROLES
        for entry in entries(groups, records, role)
        if entry.point and "train_seconds" in (record := records.get(entry.key or "", {}))
    }
    return sorted(cells.values(), key=lambda cell: -cell["seconds"])[:_SLOWEST]
