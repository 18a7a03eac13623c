"""Sweep files. docs/sweeps.md describes them."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from inspect import signature
from itertools import product
from typing import Any

from sfdl_dask.errors import InputError, unknown
from sfdl_dask.evaluation.protocols.conditions import Conditions
from sfdl_dask.evaluation.sweeps.grid import fixed_values, points
from sfdl_dask.evaluation.values import listed
from sfdl_dask.methods.parameters import choice, whole
from sfdl_dask.methods.registry import build
from sfdl_dask.runtime.storage import Location, expanded, locate, read_toml

_CONDITIONS = ("noise", "max_frames", "scoring", "far")
_KEYS = (
    "stores", "method", "select", "seed", "protocol", "folds", "n_folds", "pairs",
    "train_subjects", *_CONDITIONS,
)  # fmt: skip
_METHOD_KEYS = ("name", "label", "preset", "samples", "set", "grid")


@dataclass(frozen=True)
class MethodEntry:
    name: str
    label: str
    preset: str | None
    points: list[dict[str, Any]]


@dataclass(frozen=True)
class Config:
    """`design` holds the arguments of `Design.of`; `source` is the file's path, if there is one."""

    stores: list[str]
    methods: list[MethodEntry]
    conditions: list[Conditions]
    select: bool
    folds: list[int] | None
    design: dict[str, Any]
    source: str | None


def read_config(
    config: Location | Mapping[str, Any], stores: Sequence[Location] | None = None
) -> Config:
    """`stores` replaces the file's. Other paths are relative to the file."""
    path = None if isinstance(config, Mapping) else expanded(config).absolute()
    table = read_toml(path) if path else _table("The sweep", config)
    _check_keys("key", table, _KEYS)

    def beside(key: str, location: Any) -> str:
        if not isinstance(location, str | os.PathLike):
            raise InputError(f"{key} takes paths in quotes; got {location!r}.")
        if path and "://" not in os.fspath(location):
            location = path.parent / expanded(location)
        return locate(location)

    urls = [] if stores is None else list(map(locate, listed(stores)))
    urls = urls or [beside("stores", store) for store in listed(table.get("stores", []))]
    if not urls:
        raise InputError('The sweep has no stores. Add stores = ["faces.zarr"], or give --store.')
    seed = whole("seed", table.get("seed", 0), 0)
    methods = [_method(entry, seed) for entry in listed(table.get("method", []))]
    if not methods:
        raise InputError('The sweep has no methods. Add a [[method]] with name = "sfdl".')

    axes = {key: _filled(key, table[key]) for key in _CONDITIONS if key in table}
    conditions = [Conditions(**dict(zip(axes, v, strict=True))) for v in product(*axes.values())]
    folds = None
    if "folds" in table:
        if isinstance(table["folds"], int):
            raise InputError("folds lists the folds to run, such as [0, 1]; n_folds is a number.")
        folds = sorted({whole("folds", fold, 0) for fold in _filled("folds", table["folds"])})
    design = {key: table[key] for key in ("protocol", "n_folds") if key in table}
    design |= {key: beside(key, table[key]) for key in ("pairs", "train_subjects") if key in table}
    select = choice("select", str(table.get("select", "none")).lower(), ("none", "inner"))
    return Config(
        stores=list(dict.fromkeys(urls)),
        methods=_distinctly_labelled(methods),
        conditions=list(dict.fromkeys(conditions)),
        select=select == "inner",
        folds=folds,
        design={**design, "seed": seed},
        source=str(path) if path else None,
    )


def _filled(key: str, value: Any) -> list[Any]:
    if not (values := listed(value)):
        raise InputError(f"{key} is an empty list. Give a value, or remove it.")
    return values


def _check_keys(kind: str, table: Mapping[str, Any], valid: Sequence[str]) -> None:
    for key in table:
        if key not in valid:
            raise unknown(kind, key, valid)


def _table(name: str, value: Any) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"{name} must be a table; got {value!r}.")
    return value


def _method(entry: Any, seed: int) -> MethodEntry:
    entry = _table("Each [[method]]", entry)
    fixed, grid = (_table(f"[method.{key}]", entry.get(key, {})) for key in ("set", "grid"))
    name = str(entry.get("name", "")).lower()
    preset = None if entry.get("preset") is None else str(entry["preset"]).lower()
    parameters: Mapping[str, Any] = signature(type(build(name, preset))).parameters if name else {}
    for key in (*entry, *fixed, *grid):
        if key in _KEYS:
            raise InputError(f"{key} belongs at the top of the file, before the first [[method]].")
        if key in entry and key in parameters:
            raise InputError(f"{key} is a parameter: put it under [method.set] or [method.grid].")
        if key in fixed and key in grid:
            raise InputError(f"{key} is in both [method.set] and [method.grid] of {name}.")
    _check_keys("[[method]] key", entry, _METHOD_KEYS)
    if not name:
        raise InputError('Each [[method]] needs a name, such as name = "sfdl".')
    _check_keys(f"{name} parameter", {**fixed, **grid}, list(parameters))
    samples = whole("samples", entry["samples"]) if "samples" in entry else None
    fractional = [
        key for key, declared in parameters.items() if "float" in str(declared.annotation)
    ]
    found = [fixed_values(fixed) | point for point in points(grid, fractional, samples, seed)]
    return MethodEntry(name, str(entry.get("label", "")) or name, preset, found)


def _distinctly_labelled(methods: list[MethodEntry]) -> list[MethodEntry]:
    """Entries that share a label are told apart by their presets, or else are one method."""
    presets = Counter(label for label, _ in {(m.label, m.preset) for m in methods})
    merged: dict[str, MethodEntry] = {}
    for entry in methods:
        ambiguous = presets[entry.label] > 1 and entry.preset
        label = f"{entry.label} ({entry.preset})" if ambiguous else entry.label
        whole_entry = merged.setdefault(label, MethodEntry(entry.name, label, entry.preset, []))
        if (whole_entry.name, whole_entry.preset) != (entry.name, entry.preset):
            raise InputError(f"Two different methods have the label {label!r}.")
        whole_entry.points.extend(entry.points)
    return list(merged.values())
