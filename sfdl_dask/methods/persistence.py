"""Models as Zarr groups. docs/formats/model.md describes the format."""

from typing import Any
from uuid import uuid4

import fsspec
import numpy as np
import zarr

from sfdl_dask import __version__
from sfdl_dask.data.store import read_group, write_group
from sfdl_dask.errors import InputError
from sfdl_dask.methods.base import Method
from sfdl_dask.methods.registry import method_class
from sfdl_dask.runtime.storage import Location, array_digest, locate, without_secrets, writing

FORMAT, VERSION = "sfdl-model", 1
_GENERATION = "arrays-"


def _read_record(url: str) -> dict[str, Any] | None:
    """The root's attributes, if they are a model's."""
    record = read_group(url)
    return record if record and record.get("format") == FORMAT else None


def _commit(url: str, record: dict[str, Any]) -> None:
    write_group(url, {"format": FORMAT, "format_version": VERSION, **record})


def is_model(location: Location) -> bool:
    return _read_record(locate(location)) is not None


def check_destination(location: Location, *, overwrite: bool) -> None:
    """Refuse a place where saving would destroy something. Call it before a long fit too."""
    url, shown = locate(location), without_secrets(location)
    fs, path = fsspec.url_to_fs(url)
    record = _read_record(url)
    if record is None and fs.exists(path):
        entries = fs.ls(path, detail=False)
        if not all(entry.endswith(".partial") for entry in entries):
            raise InputError(f"{shown} exists and is not a model. Choose another place.")
    if record and "method" in record and not overwrite:
        raise InputError(f"{shown} already holds a model. Replace it with --overwrite.")


def save_model(model: Method, location: Location, *, overwrite: bool = False) -> None:
    """Write the arrays beside any old ones, then switch to them with one small write."""
    arrays = {name: value for name, value in model.fitted.items() if isinstance(value, np.ndarray)}
    params = model.get_params()
    if isinstance(params.get("random_state"), np.random.RandomState):
        params["random_state"] = None  # its draws are spent, and only a pickle could hold it
    check_destination(location, overwrite=overwrite)
    url = locate(location)
    if not is_model(url):
        _commit(url, {})  # claims the folder, so that a killed save can be repeated
    generation = _GENERATION + uuid4().hex[:12]
    with writing(url):
        group = zarr.open_group(f"{url}/{generation}", mode="w-")
        for name, array in arrays.items():
            group.create_array(name, data=array)
    _commit(
        url,
        {
            "written_by": __version__,
            "method": model.name,
            "params": params,
            "classes": model.classes_,
            "recipe": model.recipe_,
            "values": {name: value for name, value in model.fitted.items() if name not in arrays},
            "generation": generation,
            "digests": {name: array_digest(array) for name, array in arrays.items()},
        },
    )
    fs, path = fsspec.url_to_fs(url)
    for entry in fs.ls(path, detail=False):
        name = entry.rsplit("/", 1)[-1]
        if name.startswith(_GENERATION) and name != generation:
            fs.rm(entry, recursive=True)


def _complete_record(location: Location) -> dict[str, Any]:
    record, shown = _read_record(locate(location)), without_secrets(location)
    if record is None:
        raise InputError(f"{shown} is not a model. Make one with `sfdl train`.")
    if record["format_version"] > VERSION:
        raise InputError(f"{shown} has format {record['format_version']}. Upgrade sfdl_dask.")
    if "method" not in record:
        raise InputError(f"{shown} is incomplete: its save was interrupted. Train it again.")
    return record


def _read_array(location: Location, record: dict[str, Any], name: str) -> np.ndarray:
    damaged = InputError(f"{without_secrets(location)} is damaged: its array {name!r} has changed.")
    url = f"{locate(location)}/{record['generation']}/{name}"
    try:
        array = np.asarray(zarr.open_array(url, mode="r")[...])
    except (FileNotFoundError, ValueError, RuntimeError) as error:
        raise damaged from error
    if array_digest(array) != record["digests"][name]:  # a missing chunk reads as zeros
        raise damaged
    return array


def load_model(location: Location) -> Any:
    """The estimator that `save` wrote. Nothing in the files is ever executed."""
    record = _complete_record(location)
    params = {k: tuple(v) if isinstance(v, list) else v for k, v in record["params"].items()}
    model = method_class(record["method"])(**params)
    arrays = {name: _read_array(location, record, name) for name in record["digests"]}
    model.fitted_ = record["values"] | arrays
    model.classes_ = np.array(record["classes"])
    model.recipe_ = record["recipe"]
    return model


def describe_model(location: Location) -> dict[str, Any]:
    """What `sfdl info` shows, after checking every array."""
    model = load_model(location)
    arrays = {name: v for name, v in model.fitted.items() if isinstance(v, np.ndarray)}
    return {
        "kind": "model",
        "method": model.name,
        "subjects": len(model.classes_),
        "parameters": model.get_params(),
        "recipe": model.recipe_,
        "arrays": {name: list(array.shape) for name, array in arrays.items()},
        **{name: value for name, value in model.fitted.items() if name not in arrays},
    }
