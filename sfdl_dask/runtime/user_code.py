"""Users' classes and functions: finding them by name, keying them, and taking them to workers.

A user's code is any that is not installed. Tasks carry it by value, so a worker needs neither a
shared disk nor to have been there at the start, and never runs an older version of it.
"""

import ast
import importlib
import io
import pickle
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from pkgutil import resolve_name
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from sfdl_dask.errors import InputError
from sfdl_dask.runtime.storage import array_digest, digest

_INSTALLED = (*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"))
_PACKAGE = __name__.partition(".")[0]
_CACHED = type(cache(int))
# What Python and scikit-learn keep in a class for themselves, some of it only after its first use.
_BOOKKEEPING = {"__dict__", "__weakref__", "__slotnames__", "__annotations__", "__firstlineno__"}
_BOOKKEEPING |= {"_abc_impl", "__dataclass_fields__", "__annotations_cache__"}

_imported: dict[str, tuple[Path, dict[str, Any]]] = {}  # where `find` loaded each module, and what


def named(code: Any) -> str:
    """The "module:name" of a class or function, or of the class of any other object."""
    code = code if hasattr(code, "__qualname__") else type(code)
    return f"{getattr(code, '__module__', '')}:{code.__qualname__}"


def is_ours(code: Any) -> bool:
    """Whether this package defines the class or function, or the class of the object."""
    return named(code).startswith(f"{_PACKAGE}.")


def _is_users(name: str | None) -> bool:
    """Whether the module of this name is a user's. One that travelled by value is not loaded."""
    top = str(name).partition(".")[0]
    if name == "__main__" or top not in sys.modules:
        return name is not None
    file = getattr(sys.modules.get(str(name)), "__file__", None) or ""
    return file.endswith(".py") and not file.startswith(_INSTALLED) and top != _PACKAGE


@lru_cache(maxsize=1024)
def _digest_and_imports(source: bytes) -> tuple[str, list[str]]:
    names = []
    with suppress(SyntaxError, ValueError):  # importing it will say so
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.append(node.module)
    return digest(source.hex()), names


def _sources(folder: Path, name: str) -> dict[str, list[str]]:
    """The digests of a module's or package's files, and of those in `folder` that it imports."""
    found: dict[str, list[str]] = {}
    pending = [name]
    while pending:
        top = pending.pop().partition(".")[0]
        if top in found or (top in sys.modules and not _is_users(top)):
            continue
        for file in (*folder.glob(f"{top}.py"), *sorted(folder.glob(f"{top}/**/*.py"))):
            content, imports = _digest_and_imports(file.read_bytes())
            found.setdefault(top, []).append(content)
            pending += imports
    return found


def find(name: str, folder: Path) -> Any:
    """What "module:name" names: in a file in `folder`, as it is now, or in an installed package."""
    module, _, attribute = name.partition(":")
    if not all(part.isidentifier() for part in f"{module}.{attribute}".split(".")):
        raise InputError(f'{name!r} is not like "mine:NearestMean", for that class in mine.py.')
    sources = _sources(folder, module) if module != "__main__" else {}
    if (folder, sources) != _imported.get(module):
        stale = sources | _imported.get(module, (folder, sources))[1]
        for loaded in [own for own in sys.modules if own.partition(".")[0] in stale]:
            del sys.modules[loaded]
    # Cached bytecode would hide an edit made within a second that keeps the file's length.
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    sys.path.insert(0, str(folder))
    try:
        importlib.invalidate_caches()
        found = resolve_name(name)
    except Exception as error:
        raise InputError(
            f"{name} cannot be loaded from {folder} or an installed package. "
            f"{type(error).__name__}: {error}"
        ) from error
    finally:
        sys.path.remove(str(folder))
        sys.dont_write_bytecode = before
    _imported[module] = folder, sources
    return found


def fingerprint(value: Any) -> str:
    """A hash of an object's state and of the code behind it, which tasks carry from now on.

    Installed code counts by its name, its package's version and its file. A user's counts by its
    instructions, the values that these name, and its file and the files beside it that it imports.
    """
    return digest(_Description().of(value))


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


class _Description:
    """Turns any object into JSON values that are the same in every process."""

    def __init__(self) -> None:
        self._open: set[int] = set()  # being described, so that a circle ends
        self._modules: set[str] = set()
        self._code: dict[Any, int] = {}

    def of(self, value: Any) -> Any:
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return array_digest(value)
        if isinstance(value, bytes | bytearray):
            return array_digest(np.frombuffer(value, np.uint8))
        if id(value) in self._open:
            return "itself"
        self._open.add(id(value))
        parts = list(map(self.of, self._parts(value)))
        self._open.remove(id(value))
        return sorted(parts, key=repr) if isinstance(value, set | frozenset) else parts

    def _parts(self, value: Any) -> Any:
        if type(value) in (list, tuple, set, frozenset):
            return value
        if type(value) is dict:
            return value.items()
        if isinstance(value, ModuleType):
            return self._module(value.__name__)
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, value.co_names
        if isinstance(value, type | FunctionType):
            return self._definition(value)
        if isinstance(value, property):
            return value.fget, value.fset
        for wrapped in ("__wrapped__", "py_func"):  # as caches, static methods and Numba do
            if hasattr(type(value), wrapped) or wrapped in getattr(value, "__dict__", ()):
                return [getattr(value, wrapped)]
        try:
            reduced = value.__reduce_ex__(4)
        except (TypeError, pickle.PicklingError):  # such as a lock or an open file
            return [named(value), getattr(value, "__dict__", None)]
        if isinstance(reduced, str):
            return [reduced]
        return [list(part) if isinstance(part, Iterator) else part for part in reduced]

    def _module(self, name: str) -> list[Any]:
        top, file = name.partition(".")[0], getattr(sys.modules.get(name), "__file__", None)
        if name == "__main__":  # its file, if it has one, is mostly the script that calls us
            cloudpickle.register_pickle_by_value(sys.modules[name])
        if name in self._modules or name == "__main__" or not file or not Path(file).is_file():
            return [name]
        self._modules.add(name)
        if not _is_users(name):
            version = str(getattr(sys.modules.get(top), "__version__", ""))
            return [name, version, Path(file).read_bytes() if file.endswith(".py") else None]
        sources = _sources(Path(file).parents[name.count(".") + file.endswith("__init__.py")], name)
        for own in {name, *sources} & sys.modules.keys():
            cloudpickle.register_pickle_by_value(sys.modules[own])
        return [name, sorted(sources.items())]

    def _definition(self, code: Any) -> list[Any]:
        if code in self._code:
            return [self._code[code]]
        self._code[code] = len(self._code)
        module, closed = str(code.__module__), []
        if is_ours(code):
            return [code.__qualname__]  # our own code is keyed by the versions of its stages
        if not _is_users(module) and "<locals>" not in code.__qualname__:
            return [named(code), self._module(module)]
        if isinstance(code, type):
            own: Any = code.__bases__
            values = {k: v for k, v in vars(code).items() if k not in _BOOKKEEPING}
        else:
            own = code.__code__, code.__defaults__, code.__kwdefaults__
            names = _names_in(code.__code__) if _is_users(code.__globals__.get("__name__")) else ()
            values = {name: code.__globals__[name] for name in names if name in code.__globals__}
            for variable in code.__closure__ or ():
                with suppress(ValueError):  # not yet assigned
                    closed.append(variable.cell_contents)
        if module != "__main__":  # the file says how these start, and caches and logs grow in them
            values = {k: v for k, v in values.items() if not isinstance(v, list | dict | set)}
        return [named(code), self._module(module), own, values, closed]


def carries_user_code() -> bool:
    """Whether tasks may hold a user's code: some has been fingerprinted in this process."""
    return bool(cloudpickle.list_registry_pickle_by_value())


class _Packer(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, _CACHED) and _is_users(value.__module__):  # else it goes by name
            return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


class Parcel:
    """A value that travels with the user's code in it, and is not unpacked on the way.

    Dask would send that code by name, and the scheduler would then have to import it.
    """

    def __init__(self, value: Any, packed: bytes | None = None) -> None:
        self._value, self._packed = value, packed

    def __reduce__(self) -> tuple[Any, ...]:
        if self._packed is not None:
            return Parcel, (None, self._packed)
        _Packer(file := io.BytesIO()).dump(self._value)
        return Parcel, (None, file.getvalue())

    def open(self) -> Any:
        return self._value if self._packed is None else pickle.loads(self._packed)
