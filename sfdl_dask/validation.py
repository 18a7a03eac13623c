"""The one way to check what users set: pydantic types, whose refusals become `InputError`s."""

import re
from collections.abc import Mapping
from dataclasses import fields
from functools import cache
from typing import Annotated, Any

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from sfdl_dask.errors import InputError, printable, unknown


def _plain(value: Any) -> Any:
    """Grids made with NumPy hold its own scalars."""
    return value.item() if isinstance(value, np.generic) else value


def height_and_width(value: Any) -> Any:
    sides = value.tolist() if isinstance(value, np.ndarray) else value
    if isinstance(value, str):
        sides = [int(side) if side.isdecimal() else side for side in value.lower().split("x")]
    if not isinstance(sides, list | tuple) or len(sides) != 2:
        raise ValueError("must be a height and a width, such as 30x30")
    return tuple(sides)


def _truth(value: Any) -> bool:
    if np.ndim(value) or value not in (True, False):
        raise ValueError("must be true or false")
    return bool(value)


# Strict: neither true nor "3" is a number. Narrow one as in Annotated[Number, Field(le=1)].
Whole = Annotated[int, Field(strict=True, ge=0), BeforeValidator(_plain)]
Count = Annotated[int, Field(strict=True, ge=1), BeforeValidator(_plain)]
Number = Annotated[float, Field(strict=True, ge=0, allow_inf_nan=False), BeforeValidator(_plain)]
Positive = Annotated[float, Field(strict=True, gt=0, allow_inf_nan=False), BeforeValidator(_plain)]
Share = Annotated[Positive, Field(le=1)]
Flag = Annotated[bool, BeforeValidator(_truth)]
Size = Annotated[
    tuple[Count, Count], BeforeValidator(height_and_width)
]  # (height, width), or "30x30"

_WORDS = {
    "Input should be": "must be",
    "a valid integer": "a whole number",
    "a valid string": "text",
    "a valid boolean": "true or false",
    "a valid dictionary": "a table",
    "a valid ": "a ",
    " or instance of .*": "",
    "greater than or equal to": "at least",
    "less than or equal to": "at most",
    "greater than": "above",
    "less than": "below",
    "Value error, ": "",
}


class Table(BaseModel):
    """Settings by name. A misspelt name is refused with the nearest valid one."""

    model_config = ConfigDict(frozen=True, defer_build=True, arbitrary_types_allowed=True)

    @model_validator(mode="before")
    @classmethod
    def _known_names(cls, given: Any) -> Any:
        valid = [field.alias or name for name, field in cls.model_fields.items()]
        for name in given if isinstance(given, Mapping) else ():
            if name not in valid:
                raise unknown("key", name, valid)
        return given


def checked(kind: Any, value: Any, name: str = "") -> Any:
    """`value` as the type `kind`, or else an `InputError` that names what is wrong.

    `name` is the value's own name; the fields of a `Table` name themselves. A validator raises
    either ValueError("must be ..."), which is put after the name, or a whole `InputError`.
    """
    try:
        return _adapter(kind).validate_python(value)
    except ValidationError as refusal:
        raise InputError(printable(_sentence(refusal.errors()[0], name))) from None


def check_fields(own: Any, dataclass: Any) -> None:
    """Put `checked` of each attribute that this dataclass declares in its place, frozen or not."""
    for field in fields(dataclass):
        vars(own)[field.name] = checked(field.type, getattr(own, field.name), field.name)


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _sentence(error: Mapping[str, Any], name: str) -> str:
    name = ".".join(part for part in (name, *error["loc"]) if part and isinstance(part, str))
    context, message = error.get("ctx", {}), error["msg"]
    if isinstance(context.get("error"), InputError):
        return f"{name}: {context['error']}" if name else str(context["error"])
    if error["type"] == "missing":
        return f"{name} is missing."
    if error["type"] == "literal_error":
        return str(unknown(name, error["input"], re.findall("'(.*?)'", context["expected"])))
    for theirs, ours in _WORDS.items():
        message = re.sub(theirs, ours, message)
    return f"{name} {message[:1].lower()}{message[1:]}; got {error['input']!r}."
