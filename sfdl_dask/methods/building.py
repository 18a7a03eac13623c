"""Estimators, ours or a user's, from the names and parameters that files and commands give."""

from collections.abc import Mapping
from contextlib import suppress
from inspect import isroutine, signature
from pathlib import Path
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline

from sfdl_dask.errors import InputError, unknown
from sfdl_dask.methods.base import Method
from sfdl_dask.methods.registry import build, method_class
from sfdl_dask.runtime.user_code import find, is_ours, named


def _maker(name: Any, folder: Path) -> Any:
    """A class, a function that gives an estimator, or an estimator to copy."""
    if not isinstance(name, str):
        return name
    return find(name, folder) if ":" in name else method_class(name.lower())


def declared_parameters(maker: Any) -> Mapping[str, Any]:
    makes = isinstance(maker, type) or isroutine(maker)
    with suppress(ValueError):  # a class written in C may have no signature
        return signature(maker if makes else type(maker)).parameters
    return {}


def fractional_parameters(name: Any, folder: Path) -> dict[str, bool]:
    """The parameters that are known before any is set, and whether each takes fractions."""
    maker = _maker(name, folder)
    found = {
        key: "float" in str(own.annotation) or isinstance(own.default, float)
        for key, own in declared_parameters(maker).items()
    }
    with suppress(InputError):  # it cannot be built without arguments
        for key, value in parameters_of(build_estimator(maker, None, {}, folder)).items():
            found[key] = found.get(key, False) or isinstance(value, float)
    return found


def _with_files(parameter: str, value: Any, folder: Path) -> Any:
    """A descriptor can name a function or a network in `folder`."""
    if not (parameter.endswith("descriptor") and isinstance(value, str)):
        return value
    if ".onnx" not in value.lower():
        return find(value, folder) if ":" in value else value
    parts = [part.strip() for part in value.split("+")]
    return "+".join(str(folder / p) if (folder / p.split(":")[0]).is_file() else p for p in parts)


def build_estimator(name: Any, preset: str | None, params: Mapping[str, Any], folder: Path) -> Any:
    """An unfitted estimator. `name` is a method's, "module:Class", or what that would name."""
    maker, rest = _maker(name, folder), {k: _with_files(k, v, folder) for k, v in params.items()}
    if isinstance(maker, type) and is_ours(maker):
        return build(maker.name, preset, rest)  # type: ignore[attr-defined]
    if preset and (preset != "paper" or not hasattr(maker, "paper")):
        raise InputError(f"{named(maker)} has no preset {preset!r}.")
    if isinstance(maker, type) or isroutine(maker):
        declared = declared_parameters(maker)
        takes_any = any(own.kind is own.VAR_KEYWORD for own in declared.values())
        direct = [key for key in rest if key in declared or (takes_any and "__" not in key)]
        try:
            estimator = (maker.paper if preset else maker)(**{k: rest.pop(k) for k in direct})  # type: ignore[union-attr]
        except (TypeError, ValueError) as error:
            raise InputError(f"{named(maker)} cannot be built: {error}") from error
    else:
        estimator = clone(maker, safe=False)
    if not callable(getattr(estimator, "fit", None)):
        raise InputError(
            f"Give an estimator such as SFDL(), with fit(sets, labels); got {estimator!r}."
        )
    for key in sorted(rest, key=len):  # a step comes before its own parameters
        if key not in (valid := parameters_of(estimator)):
            raise unknown(f"{label_of(estimator)} parameter", key, valid)
        set_parameter(estimator, key, clone(rest[key], safe=False))
    return estimator


def parameters_of(estimator: Any) -> dict[str, Any]:
    """scikit-learn's, with those of nested steps, or else the constructor's that are attributes."""
    if hasattr(estimator, "get_params"):
        return dict(estimator.get_params())
    return {
        key: getattr(estimator, key)
        for key in declared_parameters(estimator)
        if hasattr(estimator, key)
    }


def set_parameter(estimator: Any, name: str, value: Any) -> None:
    if hasattr(estimator, "set_params"):
        estimator.set_params(**{name: value})
    else:
        setattr(estimator, name, value)


def seeded(estimator: Any, seed: int, *, always: bool = False) -> Any:
    """The estimator, with `seed` for each `random_state` that is None, so that cells repeat.

    With `always`, the seed also replaces the default of its own `random_state`.
    """
    for name, value in parameters_of(estimator).items():
        unset = name.endswith("__random_state") and value is None
        if unset or (name == "random_state" and (always or value is None) and value != seed):
            set_parameter(estimator, name, seed)
    return estimator


def label_of(estimator: Any) -> str:
    """Its name in tables. A subclass does not pass for its parent."""
    if isinstance(estimator, Pipeline):
        return f"Pipeline({', '.join(name for name, _ in estimator.steps)})"
    own = vars(type(estimator)).get("name", ":") if isinstance(estimator, Method) else ":"
    return type(estimator).__name__ if ":" in own else own
