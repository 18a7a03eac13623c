"""Locations (paths or fsspec URLs), small files and digests."""

import hashlib
import json
import os
import re
import shutil
import tomllib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import asdict, is_dataclass
from functools import reduce
from operator import and_
from pathlib import Path
from typing import Any
from uuid import uuid4

import fsspec
import numpy as np
from fsspec.implementations.local import LocalFileSystem

from sfdl_dask.errors import InputError, require
from sfdl_dask.runtime.permissions import Access

Location = str | os.PathLike[str]
Like = Location | Access | None

PARTIAL = ".partial"
_TOML_DEPTH = 32
_KEY = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_LONG_KEY = rf"(?:\.{_KEY}){{{_TOML_DEPTH}}}"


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
    """Failed writes are OSErrors that name the place. A full disk's does not, and FTP's is none."""
    try:
        yield
    except OSError as error:
        if error.errno and (error.filename is None or str(error.filename).endswith(PARTIAL)):
            error.filename = without_secrets(location)
        raise
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise OSError(without_secrets(f"Cannot write {location} ({error}).")) from None


def filesystem(location: Location) -> tuple[fsspec.AbstractFileSystem, str]:
    """The file system and the path in it, without listings that other runs may have outdated.

    Its `rm`, `cat`, `copy` and `mv` take a path with `[`, `*` or `?` for a pattern. Use the
    functions below.
    """
    fs, path = fsspec.url_to_fs(locate(location))
    fs.invalidate_cache()
    return fs, path


def is_object_store(fs: fsspec.AbstractFileSystem) -> bool:
    """These have no folders, and publish whole objects only."""
    return fs.async_impl or "memory" in fs.protocol


def on_disk(location: Location) -> Path | None:
    """The path, or None where the location is on a server."""
    url = locate(location).removeprefix("file://").removeprefix("local://")
    return None if "://" in url else expanded(url).absolute()


def identity(location: Location) -> str:
    """The same for every spelling of one place, and free of passwords."""
    path = on_disk(location)
    return os.path.realpath(path) if path else without_secrets(locate(location))


def names(folder: Location) -> list[str]:
    """What a folder holds; nothing if there is none. S3's marker of a folder is no entry."""
    if path := on_disk(folder):
        with suppress(FileNotFoundError, NotADirectoryError):
            return [entry.name for entry in path.iterdir()]
        return []
    fs, root = filesystem(folder)
    with suppress(FileNotFoundError):
        entries = {entry.rstrip("/") for entry in fs.ls(root, detail=False)} - {root.rstrip("/")}
        return [entry.rpartition("/")[2] for entry in entries]
    return []


def read_file(location: Location) -> bytes | None:
    """None if there is no such file."""
    fs, path = filesystem(location)
    try:
        return fs.cat_file(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def remove(location: Location) -> None:
    """Delete a file or a whole folder, unless it is gone already."""
    fs, path = filesystem(location)
    if isinstance(fs, LocalFileSystem):
        with suppress(FileNotFoundError):
            (shutil.rmtree if fs.isdir(path) and not fs.islink(path) else os.unlink)(path)
        return
    with writing(location), suppress(FileNotFoundError), _missing_if_gone(location):
        if is_object_store(fs):
            with ThreadPoolExecutor(16) as pool:
                list(pool.map(fs.rm_file, fs.find(path)))
        elif fs.isdir(path):
            for name in names(location):
                remove(f"{locate(location)}/{name}")
            fs.rmdir(path)
        else:
            fs.rm_file(path)


def flush(location: Location) -> None:
    """Make a file, or a folder's files, outlast a power cut. Servers see to that themselves."""
    if path := on_disk(location):
        for file in filter(Path.is_file, [path, *path.rglob("*")]):
            with suppress(PermissionError), file.open("r+b") as opened:  # another user's, reused
                os.fsync(opened)


def rename(source: Location, target: Location) -> None:
    """Replace `target` with another file of its folder, in one step."""
    (fs, old), (_, new) = filesystem(source), filesystem(target)
    with _missing_if_gone(source):
        if isinstance(fs, LocalFileSystem):
            Path(old).replace(new)
        elif is_object_store(fs):
            fs.cp_file(old, new)
            remove(source)
        else:
            fs.mv(old, new)


@contextmanager
def _missing_if_gone(location: Location) -> Iterator[None]:
    """Servers say in ways of their own that a file is missing."""
    try:
        yield
    except Exception:
        fs, path = filesystem(location)
        if fs.exists(path):
            raise
        raise FileNotFoundError(without_secrets(location)) from None


def access(*like: Like) -> Access:
    """No more than these files, folders, stores and models allow."""
    limits = [Access()]
    for place in filter(None, like):
        if isinstance(place, Access):
            limits.append(place)
        elif path := on_disk(place):
            limits += [Access.of(path), Access.of(path / "zarr.json")]
    return reduce(and_, limits)


def make_folder(location: Location, like: Like = None) -> None:
    """Create a folder, and those above it, closed to others and no more open than `like`."""
    fs, path = filesystem(location)
    if isinstance(fs, LocalFileSystem):
        access(like).make_folder(Path(path))
    elif not is_object_store(fs) and not fs.isdir(path):
        steps = path.split("/")
        for depth in range(1, len(steps) + 1):
            with suppress(Exception):  # it is there; if not, writing in it will say so
                fs.mkdir("/".join(steps[:depth]), create_parents=False)


def create_file(location: Location, content: bytes, allowed: Access) -> None:
    """Write a new file in a folder that exists."""
    fs, path = filesystem(location)
    if isinstance(fs, LocalFileSystem):
        with allowed.create(Path(path)) as file:
            file.write(content)
    else:
        fs.pipe_file(path, content)


def write_atomically(location: Location, content: bytes, like: Like = None) -> None:
    """Write a file, and the folders above it, closed to others.

    It is no more open than the file that it replaces, nor than `like`: the store, model or folder
    that it belongs to or was made from. Readers see the old file or the new one, whenever the
    writer is killed.
    """
    url, allowed = locate(location), access(like)
    folder = url.replace(os.sep, "/").rpartition("/")[0] or "/"
    partial = f"{folder}/.{uuid4().hex}{PARTIAL}"
    with writing(url):
        if is_object_store(filesystem(url)[0]):
            return create_file(url, content, allowed)
        try:
            make_folder(folder, allowed)
            create_file(partial, content, access(allowed, url))
            rename(partial, url)
        except BaseException:
            with suppress(Exception):
                remove(partial)
            raise


def check_writable(location: Location, *, is_file: bool = False) -> None:
    """Refuse, before the work, a folder or a file that cannot be written. Leaves nothing behind."""
    folder = locate(location).replace(os.sep, "/")
    if is_file:
        folder = folder.rpartition("/")[0] or "/"
    try:
        with writing(location):
            fs, path = filesystem(folder)
            while not is_object_store(fs) and path.strip("/") and not _is_there(fs, path):
                folder, path = (text.rpartition("/")[0] or "/" for text in (folder, path))
            probe = f"{folder.rstrip('/')}/.{uuid4().hex}{PARTIAL}"
            try:
                create_file(probe, b"probe", Access())
            finally:
                with suppress(OSError):
                    remove(probe)
    except OSError as error:
        cause = f"{without_secrets(location)} cannot be written: {error.strerror or error}"
        raise InputError(f"{cause.rstrip('.')}. Choose another place.") from None


def _is_there(fs: fsspec.AbstractFileSystem, path: str) -> bool:
    """A link that leads nowhere is in the way, and so is a name that cannot be looked up."""
    if not isinstance(fs, LocalFileSystem):
        return bool(fs.exists(path))
    with suppress(FileNotFoundError):
        return bool(os.lstat(path))
    return False


def read_toml(path: Path) -> dict[str, Any]:
    too_deep = InputError(f"{path} nests its keys or lists more than {_TOML_DEPTH} deep.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        if re.search(_LONG_KEY, text):  # parsing one takes time and memory by its length squared
            raise too_deep
        tables = tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        hint = " Write paths with /, or in single quotes." * (b"\\" in path.read_bytes())
        raise InputError(f"{path} is not a TOML file in UTF-8: {error}.{hint}") from error
    level: list[Any] = [tables]
    for _ in range(_TOML_DEPTH):
        inner = (value.values() if isinstance(value, dict) else value for value in level)
        level = [item for items in inner for item in items if isinstance(item, dict | list)]
    if level:
        raise too_deep
    return tables


def plain(value: Any) -> Any:
    """`json.dumps`'s `default`, for NumPy values, paths and dataclasses."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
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
