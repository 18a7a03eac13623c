"""Locations (paths or fsspec URLs), small files and digests."""

import hashlib
import json
import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

import fsspec
import numpy as np
from fsspec.implementations.local import LocalFileSystem

from sfdl_dask.errors import InputError, require
from sfdl_dask.runtime.permissions import Access

Location = str | os.PathLike[str]


def expanded(path: Location) -> Path:
    """With a home folder for "~". `Path.expanduser` would raise at a name such as "~old.zarr"."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def locate(location: Location) -> str:
    """A URL as it is, or an absolute path: workers have other working folders."""
    text = os.fspath(location)
    if "://" not in text:
        path = str(expanded(text).absolute())
        if "::" in path:  # fsspec would cut it there
            raise InputError(f'A path cannot hold "::"; got {path}.')
        return path
    scheme = text.partition("://")[0].rpartition("::")[2]
    if scheme in ("s3", "s3a"):
        require("s3fs", "s3")
    try:
        fsspec.get_filesystem_class(scheme)
    except (ValueError, ImportError) as error:
        raise InputError(f"{without_secrets(text)} cannot be opened: {error}") from error
    return text.rstrip("/")


def without_secrets(text: Location) -> str:
    """`text` without the credentials and query of any URL in it, for messages and records."""
    # A password can hold a slash, as S3's keys do; digits before the slash are a port.
    text = re.sub(r"(?<=://)([^/\s:\[]*:(?!\d*/|:)[^\s@]*)?[^/\s]*@", "", os.fspath(text))
    return re.sub(r"(://[^\s?]*)\?\S*", r"\1", text)


@contextmanager
def writing(location: Location) -> Iterator[None]:
    """A failed write, as on a full disk, does not say where it was going. This adds the place."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename is None:
            error.filename = without_secrets(location)
        raise


def on_disk(location: Location) -> Path | None:
    """The path, or None where the location is on a server."""
    fs, path = fsspec.url_to_fs(locate(location))
    return Path(path) if isinstance(fs, LocalFileSystem) else None


def access(*like: Location | None) -> Access:
    """No more than these files, folders, stores and models allow."""
    paths = [path for place in like if place and (path := on_disk(place))]
    return Access.within([*paths, *(path / "zarr.json" for path in paths)])


def make_folder(location: Location, like: Location | None = None) -> None:
    """Create a folder, and those above it, closed to others and no more open than `like`."""
    fs, path = fsspec.url_to_fs(locate(location))
    if isinstance(fs, LocalFileSystem):
        access(like).make_folder(Path(path))
    elif not _is_object_store(fs):
        fs.makedirs(path, exist_ok=True)


def _is_object_store(fs: fsspec.AbstractFileSystem) -> bool:
    """These have no folders, and publish whole objects only."""
    return fs.async_impl or "memory" in fs.protocol


def write_atomically(location: Location, content: bytes, like: Location | None = None) -> None:
    """Write a file, and the folders above it, closed to others.

    It is no more open than the file that it replaces, nor than `like`: the store, model or folder
    that it belongs to or was made from. Readers see the old file or the new one, whenever the
    writer is killed.
    """
    fs, path = fsspec.url_to_fs(locate(location))
    if _is_object_store(fs):
        fs.pipe_file(path, content)
        return
    folder = path.rpartition("/")[0]
    partial = f"{folder}/.{uuid4().hex}.partial"
    try:
        with writing(location):
            if isinstance(fs, LocalFileSystem):
                access(like).make_folder(Path(partial).parent)
                with access(like, path).create(Path(partial)) as file:
                    file.write(content)
                Path(partial).replace(path)
            else:
                fs.makedirs(folder, exist_ok=True)
                fs.pipe_file(partial, content)
                fs.mv(partial, path)
    except BaseException:
        with suppress(Exception):  # it was never made
            fs.rm_file(partial)
        raise


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        hint = " Write paths with /, or in single quotes." * (b"\\" in path.read_bytes())
        raise InputError(f"{path} is not a TOML file in UTF-8: {error}.{hint}") from error


def plain(value: Any) -> Any:
    """`json.dumps`'s `default`, for NumPy values and dataclasses."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    raise TypeError(f"{type(value).__name__} cannot be written as JSON")


def digest(*values: Any) -> str:
    """A hash of JSON values that is the same in every process."""
    text = json.dumps(values, sort_keys=True, default=plain)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def array_digest(array: np.ndarray) -> str:
    """A hash of an array's type, shape and contents. Stored files hold it: never change it."""
    hashed = hashlib.sha256(f"{array.dtype.str}{array.shape}".encode())
    hashed.update(np.ascontiguousarray(array).data)
    return hashed.hexdigest()[:32]
