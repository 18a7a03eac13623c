""".npy, .npz and .mat files as variables by name, whose shapes are known before they are read."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from sfdl_dask.data.files import suffix
from sfdl_dask.data.ingest.arrays.limits import blank, check_bytes
from sfdl_dask.data.ingest.arrays.matlab import MatFile, Variables
from sfdl_dask.data.ingest.clips import Unreadable
from sfdl_dask.errors import InputError

_DAMAGE = (OSError, ValueError, EOFError, RuntimeError, TokenError, zipfile.BadZipFile, zlib.error)


class NumpyFile:
    """`outline` has a `blank` for each array. That of a .npy file is called "array"."""

    def __init__(self, path: Path) -> None:
        self.path, self._headers = path, {}
        with self._member(None) as archive:
            names = archive.namelist() if isinstance(archive, zipfile.ZipFile) else ["array.npy"]
        for name in (name.removesuffix(".npy") for name in names if name.endswith(".npy")):
            with self._member(name) as file:
                self._headers[name] = _header(file)
        with self._member(None):
            self.outline = {
                n: blank(shape, dtype) for n, (shape, _, dtype) in self._headers.items()
            }

    @contextmanager
    def _member(self, name: str | None) -> Iterator[Any]:
        """An array's bytes, or without a name, the file as a whole."""
        try:
            with ExitStack() as stack:
                file: Any = stack.enter_context(self.path.open("rb"))
                if file.peek(2)[:2] == b"PK":
                    file = stack.enter_context(zipfile.ZipFile(file))
                    file = stack.enter_context(file.open(f"{name}.npy")) if name else file
                yield file
        except InputError:
            raise
        except _DAMAGE as error:
            pickled = "pickle" in str(error)
            cause = "it holds objects, and pickles are never loaded. Save text with astype(str)"
            raise Unreadable(str(self.path), cause if pickled else error) from error

    def _check(self, name: str, rows: int | None = None) -> int:
        """The bytes of so many rows of an array, if they can be read at once."""
        shape, _, dtype = self._headers[name]
        size = dtype.itemsize * math.prod(shape if rows is None else (rows, *shape[1:]))
        check_bytes(size, str(self.path), self.path.stat().st_size)
        return size

    def load(self, names: list[str]) -> Variables:
        """The variables with these names, if memory can hold them."""
        variables = {}
        for name in names:
            with self._member(name) as file:
                self._check(name)
                variables[name] = npy.read_array(file)
        return variables

    def stream(self, name: str, sizes: np.ndarray) -> Iterator[np.ndarray]:
        """Runs of so many rows, one by one, so that an array larger than memory can be read."""
        shape, fortran, dtype = self._headers[name]
        if fortran or dtype.hasobject:
            yield from np.split(self.load([name])[name], np.cumsum(sizes)[:-1])
            return
        with self._member(name) as file:
            _header(file)
            for size in sizes.tolist():
                content = file.read(self._check(name, size))
                yield np.frombuffer(content, dtype).reshape(size, *shape[1:])


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    wide = npy.read_magic(file) != (1, 0)
    return (npy.read_array_header_2_0 if wide else npy.read_array_header_1_0)(file)


ArrayFile = MatFile | NumpyFile


def open_arrays(path: Path) -> ArrayFile:
    return MatFile(path) if suffix(path.name) == ".mat" else NumpyFile(path)


def contents(file: ArrayFile) -> str:
    """The variables, for a message."""

    def described(value: np.ndarray) -> str:
        kind = {"O": "cells", "U": "text"}.get(value.dtype.kind, "numbers")
        shape = "x".join(map(str, value.shape)) or "1"
        return f"{shape} {kind}" if value.size else "empty, or an object that cannot be read"

    return ", ".join(f"{name} ({described(v)})" for name, v in file.outline.items()) or "nothing"
