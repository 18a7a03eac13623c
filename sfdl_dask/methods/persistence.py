"""Models' files, as Zarr groups. docs/formats/model.md describes the format."""

from typing import Any, NamedTuple

import numpy as np

from sfdl_dask.data.store.commit import Format
from sfdl_dask.runtime.storage import Location, locate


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
    "model", "sfdl train", pointer="generation", prefix="arrays-", fields=SavedModel._fields
)


def is_model(location: Location) -> bool:
    return _FORMAT.read(location) is not None


def check_destination(location: Location, *, overwrite: bool) -> str | None:
    """Refuse a place where saving would destroy something. Call it before a long fit too."""
    return _FORMAT.check_destination(location, overwrite, "Replace it with --overwrite.")


def write_model(location: Location, model: SavedModel, *, overwrite: bool) -> None:
    arrays, values = model.apart()
    replaces, url = check_destination(location, overwrite=overwrite), locate(location)
    _FORMAT.claim(url)
    _FORMAT.commit(url, model._asdict() | {"values": values}, arrays, replaces)


def read_model(location: Location) -> SavedModel:
    record, arrays = _FORMAT.open(location)
    params = {k: tuple(v) if isinstance(v, list) else v for k, v in record["params"].items()}
    classes, values = np.array(record["classes"]), record["values"] | arrays
    return SavedModel(record["method"], params, classes, record["recipe"], values)


def describe_model(location: Location) -> dict[str, Any]:
    """What `sfdl info` shows, after checking every array."""
    model = read_model(location)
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
