"""The file that --cluster names. docs/clusters.md describes it."""

import math
import re
from collections.abc import Callable
from dataclasses import MISSING, dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

from dask.utils import parse_bytes

from sfdl_dask.errors import InputError, unknown
from sfdl_dask.runtime.resources import memory_for_each
from sfdl_dask.runtime.stopping import seconds_in
from sfdl_dask.runtime.storage import expanded, read_toml


@dataclass(frozen=True)
class SlurmJobs:
    """`cores`, `memory` (bytes) and `walltime` are those of each job."""

    cores: int
    memory: int
    walltime: str
    folder: Path
    jobs: int = 1
    queue: str | None = None
    account: str | None = None
    interface: str | None = None
    tls: Path | None = None
    setup: tuple[str, ...] = ()
    directives: tuple[str, ...] = ()


def parse_memory(name: str, value: Any) -> int:
    """Bytes. A bare number is refused: Slurm would read megabytes, and Dask bytes."""
    if isinstance(value, str) and re.fullmatch(r"\d+(\.\d+)? ?[mgt](i?b)?", value.strip().lower()):
        return parse_bytes(value.strip())
    raise InputError(f'{name} takes an amount with its unit, such as "16GB"; got {value!r}.')


def _walltime(value: Any) -> str:
    """Minutes, for Slurm. "1:30" and a bare number are refused, since people mean hours by them."""
    if seconds := seconds_in(str(value)):  # 02:00:00 without quotes is a time of day
        return str(math.ceil(seconds / 60))
    raise InputError(
        f'walltime takes a time such as "02:00:00", "1-12:00:00" or "2h"; got {value!r}.'
    )


def _count(key: str, value: Any) -> int:
    if not str(value).isdecimal() or int(value) < 1:
        raise InputError(f"{key} must be a whole number, at least 1; got {value!r}.")
    return int(value)


def _word(key: str, value: Any) -> str:
    """It becomes part of a job script."""
    if type(value) in (str, int) and re.fullmatch(r"[\w.,:@+/-]+", str(value).strip()):
        return str(value).strip()
    raise InputError(f"{key} takes a name in quotes, without spaces; got {value!r}.")


def _lines(key: str, value: Any) -> tuple[str, ...]:
    lines = value if isinstance(value, list) else [value]
    if not all(isinstance(line, str) for line in lines):
        raise InputError(f"{key} takes a list of lines in quotes; got {value!r}.")
    return tuple(line.strip() for text in lines for line in text.splitlines() if line.strip())


def _folder(key: str, value: Any, base: Path) -> Path:
    if not isinstance(value, str) or not re.fullmatch(r'[^"\\\n]+', value):
        raise InputError(f"{key} takes a folder's path in quotes; got {value!r}.")
    return base / expanded(value)


def read_cluster_file(path: Path) -> SlurmJobs:
    path = expanded(path).absolute()
    given = read_toml(path)
    try:
        return _checked({"folder": "sfdl-jobs"} | given, path.parent)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _checked(given: dict[str, Any], base: Path) -> SlurmJobs:
    defaults = {field.name: field.default for field in fields(SlurmJobs)}
    for key in given:
        if key not in defaults:
            raise unknown("key", key, defaults)
    if missing := [key for key in defaults if defaults[key] is MISSING and key not in given]:
        raise InputError(f"Each job needs its {', '.join(missing)}.")
    if given.get("tls") is False:
        raise InputError("tls cannot be turned off: anyone on the network could run code as you.")
    if given.get("tls") is True:
        del given["tls"]
    readers: dict[str, Callable[[str, Any], Any]] = {
        **dict.fromkeys(("jobs", "cores"), _count),
        **dict.fromkeys(("queue", "account", "interface"), _word),
        **dict.fromkeys(("setup", "directives"), _lines),
        **dict.fromkeys(("folder", "tls"), partial(_folder, base=base)),
    }
    values = {key: read(key, given[key]) for key, read in readers.items() if key in given}
    memory = parse_memory("memory", given["memory"])
    memory_for_each(values["cores"], memory)
    return SlurmJobs(memory=memory, walltime=_walltime(given["walltime"]), **values)
