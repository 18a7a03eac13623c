"""Plain values, as sweep files give them and tables show them."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, Literal, TypeVar

from pydantic import BeforeValidator

Item = TypeVar("Item")
Noise = Literal["none", "ntr", "nte", "ntt"]
AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


def listed(value: Any) -> list[Any]:
    """One value stands for a list of one."""
    several = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
    return list(value) if several else [value]


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> dict[Any, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def as_text(value: Any) -> str:
    """A parameter's value as a sweep file spells it."""
    return "none" if value is None else value if isinstance(value, str) else json.dumps(value)


def spelt(parameters: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={as_text(value)}" for name, value in parameters.items())


def common(tables: list[dict[str, Any]]) -> dict[str, Any]:
    """The entries on which all these agree."""
    return {k: v for k, v in tables[0].items() if all(own.get(k) == v for own in tables)}
