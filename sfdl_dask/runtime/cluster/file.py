"""The file that --cluster names. docs/guides/clusters.md describes it."""

import math
import re
from pathlib import Path
from typing import Annotated, Any

from dask.utils import parse_bytes
from pydantic import BeforeValidator

from sfdl_dask.errors import InputError
from sfdl_dask.runtime.cluster.checks import memory_for_each
from sfdl_dask.runtime.stopping import seconds_in
from sfdl_dask.runtime.storage import expanded, read_toml
from sfdl_dask.validation import Count, Table, checked


def _bytes(value: Any) -> int:
    """A bare number is refused: Slurm would read megabytes, and Dask bytes."""
    if isinstance(value, str) and re.fullmatch(r"\d+(\.\d+)? ?[mgt](i?b)?", value.strip().lower()):
        return parse_bytes(value.strip())
    raise ValueError('takes an amount with its unit, such as "16GB"')


def _minutes(value: Any) -> int:
    """A bare number and "1:30" are refused, since people mean hours by them and Slurm does not."""
    if seconds := seconds_in(str(value)):  # 02:00:00 without quotes is a time of day
        return math.ceil(seconds / 60)
    raise ValueError('takes a time such as "02:00:00", "1-12:00:00" or "2h"')


def _word(value: Any) -> str:
    """It becomes part of a job script."""
    if type(value) in (str, int) and re.fullmatch(r"[\w.,:@+/-]+", str(value).strip()):
        return str(value).strip()
    raise ValueError("takes a name in quotes, without spaces")


def _lines(value: Any) -> list[str]:
    lines = value if isinstance(value, list) else [value]
    if not all(isinstance(line, str) for line in lines):
        raise ValueError("takes a list of lines in quotes")
    return [line.strip() for text in lines for line in text.splitlines() if line.strip()]


def _folder(value: Any) -> Path:
    if not isinstance(value, str) or not re.fullmatch(r'[^"\\\n]+', value):
        raise ValueError("takes a folder's path in quotes")
    return expanded(value)


def _certificates(value: Any) -> Path | None:
    if value is False:
        raise ValueError("cannot be turned off, or anyone on the network could run code as you")
    return None if value is True else _folder(value)


Memory = Annotated[int, BeforeValidator(_bytes)]
_Count = Annotated[Count, BeforeValidator(lambda n: int(n) if str(n).isdecimal() else n)]
_Word = Annotated[str | None, BeforeValidator(_word)]
_Lines = Annotated[tuple[str, ...], BeforeValidator(_lines)]


class SlurmJobs(Table):
    """`cores`, `memory` (bytes) and `walltime` (minutes) are those of each job."""

    cores: _Count
    memory: Memory
    walltime: Annotated[int, BeforeValidator(_minutes)]
    jobs: _Count = 1
    queue: _Word = None
    account: _Word = None
    interface: _Word = None
    folder: Annotated[Path, BeforeValidator(_folder)] = Path("sfdl-jobs")
    tls: Annotated[Path | None, BeforeValidator(_certificates)] = None
    setup: _Lines = ()
    directives: _Lines = ()


def read_cluster_file(path: Path) -> SlurmJobs:
    """Its folders are relative to the file."""
    path = expanded(path).absolute()
    given = read_toml(path)
    try:
        jobs: SlurmJobs = checked(SlurmJobs, given)
        memory_for_each(jobs.cores, jobs.memory)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    folders = {"folder": path.parent / jobs.folder, "tls": jobs.tls and path.parent / jobs.tls}
    return jobs.model_copy(update=folders)
