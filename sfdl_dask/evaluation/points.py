"""A point is an estimator with its parameters set, and described as results hold it."""

import math
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from sfdl_dask.evaluation.values import spelt
from sfdl_dask.methods.adapter import as_method
from sfdl_dask.methods.base import Method
from sfdl_dask.methods.building import declared_parameters, label_of, parameters_of
from sfdl_dask.runtime.storage import digest
from sfdl_dask.runtime.user_code import fingerprint, is_ours, named

_LONGEST_ARRAY_SHOWN = 16
_TEST_VERSION = 1  # raise it when a trial's outcome changes for the same model
_PLAIN = str, int, float, np.generic, list, tuple, type(None)


class Point(NamedTuple):
    """`given` holds the parameters that the user set. Equal `id`s give equal results."""

    id: str
    name: str
    label: str
    estimator: Any
    method: Method
    given: dict[str, Any]
    parameters: dict[str, Any]

    @classmethod
    def of(cls, estimator: Any, given: Mapping[str, Any], label: str | None = None) -> "Point":
        values = parameters_of(estimator)
        name = estimator.name if is_ours(estimator) else named(estimator)
        parameters = shown(values | {k: v for k, v in given.items() if k not in values})
        is_plain = is_ours(estimator) and all(isinstance(v, _PLAIN) for v in values.values())
        key = digest(_TEST_VERSION, name, parameters if is_plain else fingerprint(estimator))
        label = label or label_of(estimator)
        return cls(key, name, label, estimator, as_method(estimator), shown(given), parameters)

    def __str__(self) -> str:
        return ", ".join(filter(None, [self.label, spelt(self.given)]))


def changed_parameters(estimator: Any) -> dict[str, Any]:
    """Those that are not their defaults. Steps are described by their own parameters."""
    parameters, changed = parameters_of(estimator), {}
    for name, value in parameters.items():
        step, _, own = name.rpartition("__")
        declared = declared_parameters(parameters.get(step, estimator)).get(own)
        is_step = own == "steps" or any(other.startswith(f"{name}__") for other in parameters)
        if declared and not is_step and shown(value) != shown(declared.default):
            changed[name] = value
    return changed


def shown(value: Any) -> Any:
    """A parameter as the JSON value that results hold. Code appears by its name alone."""
    if isinstance(value, np.generic | np.ndarray):
        short = value.size <= _LONGEST_ARRAY_SHOWN
        return shown(value.tolist()) if short else f"array of shape {value.shape}"
    if isinstance(value, os.PathLike) or (isinstance(value, float) and not math.isfinite(value)):
        return str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return list(map(shown, value))
    if isinstance(value, Mapping):
        return {str(key): shown(own) for key, own in value.items()}
    if hasattr(value, "get_params") and not isinstance(value, type):
        return f"{type(value).__name__}({spelt(shown(changed_parameters(value)))})"
    return named(value)
