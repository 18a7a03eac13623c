"""MATLAB files, v5 and v7.3 alike, as arrays with MATLAB's own shapes.

A cell array is an object array. A struct's field is the variable `struct.field`, and is a cell
array if the struct is an array.
"""

import io
import math
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from sfdl_dask.data.ingest.arrays.limits import blank, check_bytes
from sfdl_dask.data.ingest.clips import Unreadable
from sfdl_dask.errors import InputError, require

MAX_DEPTH, MAX_CELLS = 16, 1_000_000

Variables = dict[str, np.ndarray]

# From MathWorks' "MAT-File Format": the types of elements, and the classes of arrays.
_MATRIX, _COMPRESSED = 14, 15
_CELL, _STRUCT, _CHAR, _SPARSE, _LAST_NUMERIC, _OPAQUE = 1, 2, 4, 5, 15, 17
_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 12: "i8", 13: "u8"}
_PIECE = 1 << 20
_UNREAD = np.empty((0, 0))  # stands for objects too: strings, tables and categorical arrays


class MatFile:
    """`outline` has a `blank` for each array. `content` stands in for a file inside an archive."""

    def __init__(self, path: Path, content: bytes | None = None) -> None:
        from scipy.io import matlab

        self.path, self._content = path, content
        with self._opened() as file:
            self._size = file.seek(0, io.SEEK_END)
            self._version = matlab.matfile_version(file)[0]
            if self._version == 2:
                self._declared = self._from_hdf(file)
            elif self._version == 1:
                self._declared = dict(_Version5(file, self._size).variables())
            else:
                self._declared = {n: blank(shape, float) for n, shape, _ in matlab.whosmat(file)}
            self.outline = _flattened(self._declared)

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        try:
            with io.BytesIO(self._content) if self._content else self.path.open("rb") as file:
                yield file
        except InputError:
            raise
        except (_PastLimit, FileNotFoundError) as error:
            raise Unreadable(str(self.path), getattr(error, "strerror", error)) from error
        except Exception as error:  # SciPy and HDF5 report damage in many ways
            reason = f"it is damaged or no MATLAB file ({error})"
            raise Unreadable(str(self.path), reason) from error

    def _from_hdf(self, file: IO[bytes], names: list[str] | None = None) -> dict[str, Any]:
        with require("h5py", "matlab").File(file, "r") as hdf:
            return _Version73(hdf, self._size, reads=bool(names)).members(hdf, 0, names)

    def load(self, names: list[str]) -> Variables:
        """The variables with these names, if memory can hold them."""
        from scipy.io import loadmat

        if not (
            tops := list({name.partition(".")[0] for name in names if self.outline[name].size})
        ):
            return {name: self.outline[name] for name in names}
        check_bytes(sum(_bytes(self._declared[top]) for top in tops), str(self.path), self._size)
        with self._opened() as file:
            if self._version == 2:
                loaded = self._from_hdf(file, tops)
            else:
                loaded = loadmat(file, variable_names=tops)
            variables = _flattened({top: loaded[top] for top in tops})
            return {name: variables.get(name, _UNREAD) for name in names}


def is_cells(value: np.ndarray) -> bool:
    return (
        value.dtype.kind == "O" and value.size > 0 and isinstance(value.flat[0], np.ndarray | dict)
    )


def _bytes(value: Any) -> int:
    if isinstance(value, dict):
        return sum(map(_bytes, value.values()))
    return sum(map(_bytes, value.flat)) if is_cells(value) else value.nbytes


def _flattened(variables: dict[str, Any]) -> Variables:
    flat: Variables = {}
    for name, value in variables.items():
        if not isinstance(value, dict) and (fields := value.dtype.names):
            value = {f: value[f].item() if value.size == 1 else value[f] for f in fields}
        if isinstance(value, dict):
            flat |= _flattened({f"{name}.{field}": member for field, member in value.items()})
        else:
            flat[name] = value.toarray() if hasattr(value, "toarray") else np.asarray(value)
    return flat


def _cells(values: list[Any], shape: tuple[int, ...]) -> np.ndarray:
    return np.fromiter(values, object, len(values)).reshape(shape, order="F")


class _PastLimit(Exception):
    pass


class _Walk:
    """A pass over nested cells and structs, which ends where they are too deep or too many."""

    cells_left = MAX_CELLS

    def enter(self, depth: int, cells: int, ahead: int = 0) -> None:
        self.cells_left -= cells
        if depth >= MAX_DEPTH:
            raise _PastLimit(f"its cells or structs are nested past the limit of {MAX_DEPTH}")
        if self.cells_left < ahead:
            raise _PastLimit(f"it declares more cells than it holds, or the limit of {MAX_CELLS:,}")


class _Version73(_Walk):
    """The variables of an HDF5 file. Unless it `reads`, their arrays are blanks."""

    def __init__(self, hdf: Any, file_size: int, reads: bool) -> None:
        self._hdf, self._reads, self._seen = hdf, reads, set[Any]()
        self.cells_left = min(MAX_CELLS, file_size)

    def members(self, group: Any, depth: int, names: Any = None) -> dict[str, Any]:
        names = names or [name for name in group if not name.startswith("#")]
        if any(hasattr(group.get(name, getlink=True), "filename") for name in names):
            raise _PastLimit("it refers to other files")
        return {name: self._value(group[name], depth) for name in names}

    def _value(self, node: Any, depth: int) -> Any:
        is_group = not hasattr(node, "dtype")
        if node.attrs.get("MATLAB_empty") or "MATLAB_object_decode" in node.attrs:
            return _UNREAD
        if not is_group and (node.external or node.is_virtual):
            raise _PastLimit("it refers to other files")
        if is_group or node.dtype.kind == "O":
            if node.id in self._seen:
                raise _PastLimit("a cell array or struct contains itself, or is listed twice")
            self._seen.add(node.id)
            self.enter(depth, len(node) if is_group else node.size)
            if is_group:
                return self.members(node, depth + 1)
            cells = [self._value(self._hdf[reference], depth + 1) for reference in node[()].flat]
            return _cells(cells, node.shape[::-1])  # HDF5 lists MATLAB's dimensions in reverse
        is_text = node.attrs.get("MATLAB_class") == b"char"
        if not self._reads:
            return blank(node.shape[::-1], "U1" if is_text else node.dtype)
        array = np.asarray(node[()]).T
        if is_text:
            rows = np.atleast_2d(array).astype("<u2")
            return np.array([row.tobytes().decode("utf-16-le") for row in rows])
        return array


class _Inflated(io.RawIOBase):
    """The zlib stream at a file's position."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._zlib = file, zlib.decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._zlib.eof:
            packed = self._zlib.unconsumed_tail or self._file.read(1 << 14)
            if (piece := self._zlib.decompress(packed, len(buffer))) or not packed:
                buffer[: len(piece)] = piece
                return len(piece)
        return 0


class _Version5(_Walk):
    """The declared shapes. SciPy lists only the outermost, and reads the rest without limits."""

    def __init__(self, file: IO[bytes], size: int) -> None:
        self._file, self._size = file, size
        self._stream: Any = file
        file.seek(126)
        self._order = "<" if file.read(2) == b"IM" else ">"

    def variables(self) -> Iterator[tuple[str, Any]]:
        while self._file.tell() < self._size:
            self._stream = self._file
            kind, length, _ = self._tag()
            if (end := self._file.tell() + length) > self._size:
                raise EOFError("it ends early")
            if kind == _COMPRESSED:
                self._stream = io.BufferedReader(_Inflated(self._file))
                _, length, _ = self._tag()
            name, value = self._matrix(length, 0)
            if name:
                yield name, value
            self._file.seek(end)

    def _tag(self) -> tuple[int, int, bytes]:
        """An element's type, its length after the tag, and the data that a small one has in it."""
        kind, length = struct.unpack(f"{self._order}II", tag := self._stream.read(8))
        return (kind & 0xFFFF, 0, tag[4 : 4 + (kind >> 16)]) if kind >> 16 else (kind, length, b"")

    def _skip(self, length: int) -> None:
        if self._stream is self._file:
            self._file.seek(length, io.SEEK_CUR)
        else:
            for done in range(0, length, _PIECE):
                self._stream.read(min(_PIECE, length - done))

    def _matrix(self, left: int, depth: int) -> tuple[str, Any]:
        """A matrix's elements are its flags, shape and name, and then numbers or more matrices."""
        head: list[bytes] = []
        members: list[Any] = []
        group, shape, dtype = _OPAQUE, (0, 0), "f8"
        while left > 0:
            kind, length, data = self._tag()
            left -= 8 + (padded := length + -length % 8)
            if kind == _MATRIX:
                self.enter(depth, 1)
                members.append(self._matrix(length, depth + 1)[1])
            elif len(head) < (5 if group == _STRUCT else 3) and length < _PIECE:
                head.append(data or self._stream.read(padded)[:length])
                if len(head) == 1:
                    group = self._numbers(head[0])[0] & 0xFF
                elif len(head) == 2 and group != _OPAQUE:
                    shape = self._numbers(head[1])
                    self.enter(0, 0, ahead=math.prod(shape) if group < _CHAR else 0)
            elif length > 16 * math.prod(shape) + _PIECE:
                raise ValueError("an array is longer than its shape")
            else:
                dtype = "f8" if group == _SPARSE else _TYPES.get(kind, "f8")
                if not depth and _CHAR <= group <= _LAST_NUMERIC:
                    break  # the next variable is found without inflating this one
                self._skip(padded)
        name = head[1 if group == _OPAQUE else 2].decode("latin1") if head else ""
        if group == _CELL:
            return name, _cells(members, shape)
        if group == _STRUCT:
            fields = np.frombuffer(head[4], f"S{self._numbers(head[3])[0]}").astype(str).tolist()
            columns = [_cells(members[i :: len(fields)], shape) for i in range(len(fields))]
            values = (column.item() if column.size == 1 else column for column in columns)
            return name, dict(zip(fields, values, strict=True))
        if _CHAR <= group <= _LAST_NUMERIC:
            return name, blank(shape, "U1" if group == _CHAR else dtype)
        return name, _UNREAD

    def _numbers(self, data: bytes) -> Any:
        return struct.unpack(f"{self._order}{len(data) // 4}I", data)
