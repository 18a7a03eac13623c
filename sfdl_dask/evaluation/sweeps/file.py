"""Sweep files. docs/guides/sweeps.md describes them."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from pydantic import BeforeValidator

from sfdl_dask.errors import InputError
from sfdl_dask.evaluation.protocols.conditions import Conditions
from sfdl_dask.evaluation.sweeps.grid import as_parameter, points
from sfdl_dask.evaluation.sweeps.halving import Halve
from sfdl_dask.evaluation.values import AnyCase, listed
from sfdl_dask.methods.building import build_estimator, fractional_parameters
from sfdl_dask.runtime.storage import Location, expanded, locate, read_toml
from sfdl_dask.runtime.user_code import find
from sfdl_dask.validation import Count, Table, Whole, checked

Item = TypeVar("Item")


def _filled(value: Any) -> list[Any]:
    if not (values := listed(value)):
        raise ValueError("is an empty list; give a value, or remove it")
    return values


def _listed_folds(value: Any) -> Any:
    if isinstance(value, int):
        raise ValueError("lists the folds to run, such as [0, 1]; n_folds is a number")
    return value


def _path(value: Any) -> str:
    if not isinstance(value, str | os.PathLike):
        raise ValueError("takes paths in quotes")
    return os.fspath(value)


def _as_tables(stores: Any) -> list[Any]:
    return [store if isinstance(store, Mapping) else {"path": store} for store in listed(stores)]


Several = Annotated[Sequence[Item], BeforeValidator(_filled)]
Place = Annotated[str, BeforeValidator(_path)]


class _Protocol(Table):
    """The keys that hold for every store, unless a store has its own."""

    protocol: Any = None
    n_folds: Count | None = None
    train_sets: Count | None = None
    pairs: Place | None = None
    train_subjects: Place | None = None
    folds: Annotated[Several[Whole], BeforeValidator(_listed_folds)] | None = None


class Store(_Protocol):
    path: Place

    def options(self) -> dict[str, Any]:
        """The arguments of `Design.of`."""
        return {key: value for key, value in self if key not in ("path", "folds")}


class _Method(Table):
    name: Any
    label: Annotated[str, BeforeValidator(str)] = ""
    preset: Annotated[Literal["paper"], AnyCase] | None = None
    samples: Count | None = None
    set: Mapping[str, Any] = {}
    grid: Mapping[str, Any] = {}


class _Top(_Protocol):
    stores: Annotated[Sequence[Store], BeforeValidator(_as_tables)] = ()
    method: Annotated[Sequence[dict[str, Any]], BeforeValidator(listed)] = ()
    select: Annotated[Literal["none", "inner"], AnyCase] = "none"
    search: Annotated[Literal["grid", "halving"], AnyCase] = "grid"
    halve: Annotated[Halve, AnyCase] = "auto"
    seed: Several[Whole] = (0,)
    noise: Several[Any] = ("none",)
    max_frames: Several[Any] = (None,)
    scoring: Several[Any] = (None,)
    far: Several[Any] = (None,)


class MethodEntry(NamedTuple):
    name: Any
    label: str
    preset: str | None
    points: dict[int, list[dict[str, Any]]]  # for each seed


class Search(NamedTuple):
    """How validation chooses among a method's points."""

    halving: bool
    halve: Halve


class SweepFile(NamedTuple):
    """`source` is its path, if it has one. The files that it names are in `folder`."""

    stores: list[Store]
    methods: list[MethodEntry]
    conditions: list[Conditions]
    seeds: list[int]
    search: Search | None
    source: str | None
    folder: Path


def read_config(
    config: Location | Mapping[str, Any], stores: Sequence[Location] | None = None
) -> SweepFile:
    """`stores` replaces the file's. Other paths are relative to the file."""
    path = None if isinstance(config, Mapping) else expanded(config).absolute()
    top: _Top = checked(_Top, read_toml(path) if path else config)
    folder, seeds = path.parent if path else Path.cwd(), list(dict.fromkeys(top.seed))
    given = [Store(path=locate(store)) for store in (() if stores is None else listed(stores))]
    if not (given or top.stores):
        raise InputError('The sweep has no stores. Add stores = ["faces.zarr"], or give --store.')
    if not top.method:
        raise InputError('The sweep has no methods. Add a [[method]] with name = "sfdl".')
    if top.search == "halving" and top.select != "inner":
        raise InputError('search = "halving" chooses on validation data. Add select = "inner".')
    if top.halve != "auto" and top.search != "halving":
        raise InputError('halve needs search = "halving".')
    axes = {key: getattr(top, key) for key in ("noise", "max_frames", "scoring", "far")}
    conditions = (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))
    complete = [_completed(store, top, folder) for store in given or top.stores]
    return SweepFile(
        stores=[store for i, store in enumerate(complete) if store not in complete[:i]],
        methods=_methods([_method(entry, folder) for entry in top.method], seeds, folder),
        conditions=list(dict.fromkeys(Conditions.of(**own) for own in conditions)),
        seeds=seeds,
        search=Search(top.search == "halving", top.halve) if top.select == "inner" else None,
        source=str(path) if path else None,
        folder=folder,
    )


def _completed(store: Store, top: _Top, folder: Path) -> Store:
    """With whole paths, and with the file's keys. One that names a protocol takes only `folds`."""
    inherited = ["folds"] if store.protocol else _Protocol.model_fields
    keys = {key: getattr(top, key) for key in inherited} | {k: v for k, v in store if v is not None}
    for key in ("path", "pairs", "train_subjects"):
        if place := keys.get(key):
            keys[key] = locate(place if "://" in place else folder / expanded(place))
    if isinstance(name := keys.get("protocol"), str) and ":" in name:
        keys["protocol"] = find(name, folder)
    return store.model_copy(update=keys | {"folds": sorted(set(keys["folds"] or ())) or None})


def _method(table: dict[str, Any], folder: Path) -> _Method:
    if table.get("name") in (None, ""):
        raise InputError('Each [[method]] needs a name, such as name = "sfdl".')
    parameters = fractional_parameters(table["name"], folder)
    for key in table.keys() & (parameters.keys() - _Method.model_fields.keys()):
        raise InputError(f"{key} is a parameter: put it under [method.set] or [method.grid].")
    own = {key: value for key, value in table.items() if key not in _Top.model_fields}
    entry: _Method = checked(_Method, own)
    for key in (*table, *entry.set, *entry.grid):
        if key in _Top.model_fields and key not in parameters:
            raise InputError(f"{key} belongs at the top of the file, before the first [[method]].")
        if key in entry.set and key in entry.grid:
            raise InputError(f"{key} is in both [method.set] and [method.grid] of {entry.name}.")
    if not isinstance(entry.name, str):
        return entry
    name = entry.name if ":" in entry.name else entry.name.lower()
    return entry.model_copy(update={"name": name, "label": entry.label or name})


def _methods(entries: list[_Method], seeds: list[int], folder: Path) -> list[MethodEntry]:
    """Entries that share a label are told apart by their presets, or else are one method."""
    presets = Counter(label for label, _ in {(entry.label, entry.preset) for entry in entries})
    merged: dict[object, MethodEntry] = {}
    for entry in entries:
        ambiguous = entry.label and presets[entry.label] > 1 and entry.preset
        label = f"{entry.label} ({entry.preset})" if ambiguous else entry.label
        new = MethodEntry(entry.name, label, entry.preset, defaultdict(list))
        method = merged.setdefault(label or id(entry), new)
        if (method.name, method.preset) != (entry.name, entry.preset):
            raise InputError(f"Two different methods have the label {label!r}.")
        fractional = [k for k, own in fractional_parameters(entry.name, folder).items() if own]
        fixed = {name: as_parameter(value) for name, value in entry.set.items()}
        for seed in seeds:
            found = [fixed | point for point in points(entry.grid, fractional, entry.samples, seed)]
            method.points[seed] += found
        build_estimator(entry.name, entry.preset, found[0], folder)  # refuses unknown parameters
    return list(merged.values())
