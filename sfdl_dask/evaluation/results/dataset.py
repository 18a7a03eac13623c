"""Results as an xarray Dataset. docs/formats/results.md lists its variables."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from sfdl_dask.errors import InputError
from sfdl_dask.evaluation.results.entries import (
    Entry,
    Role,
    current_groups,
    entries,
    exploratory,
    saved_cells,
    status,
    tally,
)
from sfdl_dask.evaluation.results.folder import Record, ResultsFolder
from sfdl_dask.evaluation.values import as_text, is_number, spelt
from sfdl_dask.runtime.storage import Location
from sfdl_dask.validation import checked

_GROUP_TEXT = ("store", "method", "estimator", "preset", "protocol", "dataset", "task", "noise")
_RECORD_NUMBERS = ("train_seconds", "test_seconds", "cores", "n_train", "n_test", "n_candidates")


def open_results(location: Location, role: str = "test") -> xr.Dataset:
    """Open the cells of the sweeps in a results folder, finished or not. No code is imported.

    Parameters
    ----------
    location : path or URL
        The folder that `sweep` or `evaluate` was given.
    role : {"test", "validation"}
        With "validation", the cells on which parameters were chosen.

    Returns
    -------
    xarray.Dataset
        Along the dimension `cell`; docs/formats/results.md lists the variables.
    """
    folder = ResultsFolder(location)
    groups = current_groups(folder.plans())
    return as_dataset(groups, saved_cells(groups, folder), checked(Role, role, "role"))


def cell_columns(results: xr.Dataset) -> dict[str, np.ndarray]:
    """The Dataset's coordinates and variables by name."""
    if not isinstance(results, xr.Dataset) or "cell" not in results.dims:
        raise InputError(
            "Give the Dataset from evaluate, sweep or open_results. For one cell of it, use "
            "isel(cell=[0])."
        )
    return {str(name): results[name].to_numpy() for name in (*results.coords, *results)}


def _text(values: Sequence[Any]) -> np.ndarray:
    return np.array(values, object)


def _numbers(values: Sequence[Any]) -> np.ndarray:
    return np.array([np.nan if value is None else value for value in values], float)


def _parameter(name: str, parameters: list[Record]) -> np.ndarray:
    values = [own.get(name) for own in parameters]
    if all(v is None or is_number(v) for v in values):
        return _numbers(values)
    return _text([as_text(own[name]) if name in own else "" for own in parameters])


def _padded(rows: Sequence[Sequence[Any]], width: int = 0) -> np.ndarray:
    is_text = any(isinstance(row[0], str) for row in rows if row)
    shape = len(rows), max([width, *map(len, rows)])
    table = np.full(shape, "", object) if is_text else np.full(shape, np.nan)
    for i, row in enumerate(rows):
        table[i, : len(row)] = row
    return table


def _union(tables: Sequence[Mapping[str, Any]]) -> list[str]:
    return list(dict.fromkeys(name for table in tables for name in table))


def _by_scenario(items: Record) -> dict[str, float]:
    if "rank" not in items:
        return {}
    kinds, rank = np.array(items["scenario"]), _numbers(items["rank"])
    kinds, rank = kinds[rank > 0], rank[rank > 0]  # a stranger has no rank
    return {kind: float(np.mean(rank[kinds == kind] == 1)) for kind in np.unique(kinds).tolist()}


def _features(point: Record) -> str:
    """Format 1 recorded the parameter alone."""
    return str(point.get("features") or point.get("parameters", {}).get("descriptor") or "")


def _coordinates(found: list[Entry]) -> dict[str, np.ndarray]:
    rows = {row: i for i, row in enumerate(dict.fromkeys(entry.row for entry in found))}
    return {
        **{name: _text([e.group[name] for e in found]) for name in (*_GROUP_TEXT, "scoring")},
        **{name: _numbers([e.group.get(name) for e in found]) for name in ("max_frames", "far")},
        "seed": np.array([entry.group["seed"] for entry in found], int),
        "fold": np.array([entry.fold for entry in found], int),
        "round": np.array([entry.round for entry in found], int),
        "features": _text([_features(entry.point or {}) for entry in found]),
        "row": np.array([rows[entry.row] for entry in found], int),
        "setting": _text([spelt(entry.point["given"]) if entry.point else "" for entry in found]),
    }


def as_dataset(groups: list[Record], records: Mapping[str, Record], role: str) -> xr.Dataset:
    found = entries(groups, records, role)
    cells = [entry.record(records) for entry in found]
    parameters: list[Record] = [entry.point["parameters"] if entry.point else {} for entry in found]
    metrics, items = ([cell.get(part, {}) for cell in cells] for part in ("metrics", "items"))
    metric_names = _union([{"accuracy": 0}, *metrics])
    validation = [(entry.validation or {}).get("metrics", {}) for entry in found]
    columns = {
        **{name: _numbers([own.get(name) for own in metrics]) for name in metric_names},
        "status": _text([status(cell) for cell in cells]),
        **{name: _text([cell.get(name, "") for cell in cells]) for name in ("error", "finished")},
        "selected": np.array([entry.selected for entry in found], bool),
        "dropped": np.array([entry.dropped for entry in found], bool),
        "warnings": _text(["\n".join(cell.get("warnings", ())) for cell in cells]),
        "exploratory": np.array(exploratory(found), bool),
        "validation_accuracy": _numbers([own.get("accuracy") for own in validation]),
        **{name: _numbers([cell.get(name) for cell in cells]) for name in _RECORD_NUMBERS},
        "parameters": _text([json.dumps(own) for own in parameters]),
        "departures": _text(["\n".join(entry.group["departures"]) for entry in found]),
        "key": _text([entry.key or "" for entry in found]),
        "data_digest": _text([entry.group["data_digest"] for entry in found]),
        "split_digest": _text([entry.group["splits"][entry.position] for entry in found]),
        "versions": _text([json.dumps(cell.get("versions", {})) for cell in cells]),
    }
    variables: dict[str, Any] = {name: ("cell", column) for name, column in columns.items()}
    width = max((len(column) for own in items for column in own.values()), default=0)
    for name in _union(items):
        variables[name] = ("cell", "item"), _padded([own.get(name, ()) for own in items], width)
    if (objective := _padded([cell.get("objective", ()) for cell in cells])).size:
        variables["objective"] = ("cell", "iteration"), objective
    coordinates: dict[str, Any] = {n: ("cell", v) for n, v in _coordinates(found).items()}
    by_scenario = [_by_scenario(own) for own in items]
    if kinds := sorted(_union(by_scenario)):
        table = [[own.get(kind, np.nan) for kind in kinds] for own in by_scenario]
        variables["scenario_accuracy"], coordinates["kind"] = (("cell", "kind"), table), kinds

    taken, names = {*variables, *coordinates, "objective", "cell", "item", "iteration"}, []
    for name in _union(parameters):
        names.append(f"param_{name}" if name in taken else name)
        coordinates[names[-1]] = "cell", _parameter(name, parameters)
    attributes = {"role": role, "parameters": names, "metrics": metric_names}
    return xr.Dataset(variables, coordinates, attributes | tally(groups, records))
