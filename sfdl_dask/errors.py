"""The errors that users are meant to read, and text that is safe to show them."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """Data, a file or a parameter cannot be used. The message names the cause.

    It is a `ValueError`, and makes a command exit with status 2.
    """


class Interrupted(KeyboardInterrupt):
    """A signal or the time limit ended a run that the same call can resume."""


def printable(value: object) -> str:
    """Text in which a name from the user's data cannot act as a terminal control."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def unknown(kind: str, name: object, valid: Iterable[str]) -> InputError:
    """The error for a misspelt name, with the nearest valid one."""
    choices = sorted(valid)
    nearest = get_close_matches(str(name), choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Valid: {', '.join(choices)}.")


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the command that installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs the package {error.name!r}. In the sfdl_dask checkout, run: "
            f'pip install ".[{extra}]"'
        ) from error
