"""Models as Zarr groups. docs/formats/model.md describes the format."""

from typing import Any

import numpy as np

from sfdl_dask.data.store.commit import Format
from sfdl_dask.methods.base import Method
from sfdl_dask.methods.calibration import Calibration
from sfdl_dask.methods.registry import build
from sfdl_dask.runtime.storage import Location, locate

_FIELDS = ("method", "params", "classes", "recipe", "values")
_FORMAT = Format("model", "sfdl train", pointer="generation", prefix="arrays-", fields=_FIELDS)


def is_model(location: Location) -> bool:
    return _FORMAT.read(location) is not None


def check_destination(location: Location, *, overwrite: bool) -> str | None:
    """Refuse a place where saving would destroy something. Call it before a long fit too."""
    return _FORMAT.check_destination(location, overwrite, "Replace it with --overwrite.")


def _arrays_and_values(model: Method) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    saved = model.fitted | model.calibration_.saved()
    arrays = {name: value for name, value in saved.items() if isinstance(value, np.ndarray)}
    return arrays, {name: value for name, value in saved.items() if name not in arrays}


def save_model(model: Method, location: Location, *, overwrite: bool = False) -> None:
    arrays, values = _arrays_and_values(model)
    params = model.get_params()
    if isinstance(params.get("random_state"), np.random.RandomState):
        params["random_state"] = None  # its draws are spent, and only a pickle could hold it
    record = {
        "method": model.name,
        "params": params,
        "classes": model.classes_,
        "recipe": model.recipe_,
        "values": values,
    }
    replaces, url = check_destination(location, overwrite=overwrite), locate(location)
    _FORMAT.claim(url)
    _FORMAT.commit(url, record, arrays, replaces)


def load_model(location: Location) -> Any:
    """The estimator that `save` wrote. Nothing in the files is ever executed."""
    record, arrays = _FORMAT.open(location)
    params = {k: tuple(v) if isinstance(v, list) else v for k, v in record["params"].items()}
    model = build(record["method"], params=params)
    model.fitted_ = record["values"] | arrays
    model.calibration_ = Calibration.popped(model.fitted_)
    model.classes_ = np.array(record["classes"])
    model.recipe_ = record["recipe"]
    return model


def describe_model(location: Location) -> dict[str, Any]:
    """What `sfdl info` shows, after checking every array."""
    model = load_model(location)
    arrays, values = _arrays_and_values(model)
    return {
        "kind": "model",
        "method": model.name,
        "subjects": len(model.classes_),
        "parameters": model.get_params(),
        "recipe": model.recipe_,
        "arrays": {name: list(array.shape) for name, array in arrays.items()},
        **values,
    }
