"""Groups of options, which Typer lacks."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Any


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each NamedTuple parameter as options, and gather their values."""
    declared = signature(command).parameters
    groups = {name: p.annotation for name, p in declared.items() if isinstance(p.default, tuple)}

    @wraps(command)
    def gathering(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(*(given.pop(field) for field in group._fields))
        command(**given)

    flat: list[Parameter] = []
    for name, parameter in declared.items():
        flat += signature(groups[name]).parameters.values() if name in groups else [parameter]
    gathering.__signature__ = Signature(flat)  # type: ignore[attr-defined]
    gathering.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return gathering
