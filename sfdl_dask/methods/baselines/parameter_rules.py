"""The baselines' parameters. A name has the same rule in every method."""

from collections.abc import Callable
from dataclasses import fields
from functools import partial
from typing import Any

from sfdl_dask.errors import InputError
from sfdl_dask.methods import parameters as check


def _share(name: str, value: Any, *, positive: bool = True) -> float:
    if check.number(name, value, positive=positive) > 1:
        raise InputError(f"{name} is a share, at most 1; got {value!r}.")
    return float(value)


def _ratio(name: str, value: Any) -> float:
    if check.number(name, value) < 1:
        raise InputError(f"{name} must be at least 1; got {value!r}.")
    return float(value)


_POSITIVE = ("learning_rate", "ridge", "sample_weight", "shrinkage")
_RULES: dict[str, Callable[[str, Any], Any]] = {  # every other parameter is a count
    **dict.fromkeys(_POSITIVE, partial(check.number, positive=True)),
    **dict.fromkeys(("locality_weight", "same_kind_weight"), check.number),
    **dict.fromkeys(("energy", "sparsity"), _share),
    "variation_weight": partial(_share, positive=False),
    "nonlinearity": _ratio,
    "max_iter": partial(check.whole, least=0),
    "pooling": partial(check.choice, valid=("mean", "closest")),
}


def checked(method: Any, *names: str) -> dict[str, Any]:
    return {name: _RULES.get(name, check.whole)(name, getattr(method, name)) for name in names}


def configured(part: Any, method: Any) -> Any:
    """The dataclass `part`, with the method's parameters of its fields' names."""
    return part(**checked(method, *(field.name for field in fields(part))))
