"""Models' files, as Zarr groups. docs/formats/model.md describes the format."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from sfdl_dask.data.store.commit import Format
from sfdl_dask.methods.migrations import to_format_2
from sfdl_dask.runtime.commit import Conflict
from sfdl_dask.runtime.permissions import Access
from sfdl_dask.runtime.storage import Location, access, identity, locate

_REMEDY = "Replace it with --overwrite."


class Origin(NamedTuple):
    """What a model was loaded from."""

    place: str
    generation: str
    access: Access


class SavedModel(NamedTuple):
    method: str
    params: dict[str, Any]
    classes: np.ndarray
    recipe: dict[str, Any]
    values: dict[str, Any]  # arrays and JSON values

    def apart(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        """The arrays, and the other values."""
        arrays = {name: v for name, v in self.values.items() if isinstance(v, np.ndarray)}
        return arrays, {name: v for name, v in self.values.items() if name not in arrays}


_FORMAT = Format(
    "model",
    "sfdl train",
    pointer="generation",
    prefix="arrays-",
    fields=SavedModel._fields,
    version=2,
    upgrades={1: to_format_2},
)


def is_model(location: Location) -> bool:
    return _FORMAT.read(location) is not None


def check_destination(location: Location, *, overwrite: bool) -> None:
    """Refuse a place that cannot be written, or holds something. Call it before a long fit."""
    _FORMAT.check_destination(location, overwrite, _REMEDY)


def changing(location: Location) -> AbstractContextManager[object]:
    """Keep other writers waiting while the model there, if any, is loaded, changed and saved."""
    return _FORMAT.changing(location, True, _REMEDY) if is_model(location) else nullcontext()


def write_model(
    location: Location, model: SavedModel, origin: Origin | None, *, overwrite: bool
) -> Origin | None:
    """Gives the model's origin from now on.

    A loaded model replaces only what it was loaded from, not what was saved there since, and a
    copy is no more open than its origin.
    """
    url, (arrays, values) = locate(location), model.apart()
    returns = origin if origin and origin.place == identity(url) else None
    like = origin.access if origin else None
    with _FORMAT.changing(location, overwrite, _REMEDY, like) as replaces:
        if returns and replaces not in (None, returns.generation):
            raise Conflict.at(url)
        _FORMAT.claim(url, like)
        record = _FORMAT.commit(url, model._asdict() | {"values": values}, arrays, replaces, like)
    return returns._replace(generation=record["generation"]) if returns else origin


def read_model(location: Location) -> tuple[SavedModel, Origin]:
    record, arrays = _FORMAT.open(location)
    origin = Origin(identity(location), record["generation"], access(location))
    params = {k: tuple(v) if isinstance(v, list) else v for k, v in record["params"].items()}
    classes, values = np.array(record["classes"]), record["values"] | arrays
    return SavedModel(record["method"], params, classes, record["recipe"], values), origin


def describe_model(location: Location) -> dict[str, Any]:
    """What `sfdl info` shows, after checking every array."""
    model, _ = read_model(location)
    arrays, values = model.apart()
    return {
        "kind": "model",
        "method": model.method,
        "subjects": len(model.classes),
        "parameters": model.params,
        "recipe": model.recipe,
        "arrays": {name: list(array.shape) for name, array in arrays.items()},
        **values,
    }
