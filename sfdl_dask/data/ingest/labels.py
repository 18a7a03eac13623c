"""Subjects for a source's sets: from a list, a table's column or an array file's variable."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sfdl_dask.data.files import ARRAYS, MEDIA, suffix
from sfdl_dask.data.ingest.arrays.files import ArrayFile, contents, open_arrays
from sfdl_dask.data.ingest.arrays.matlab import is_cells
from sfdl_dask.data.ingest.tables import Row, heading, lines, read_table, read_text
from sfdl_dask.data.names import is_gap, name_of
from sfdl_dask.errors import InputError
from sfdl_dask.runtime.storage import Location, expanded

_WORDS = ("subject", "person", "identity", "label", "class", "target")
SUBJECT_HEADINGS = (
    *(word + ending for word in _WORDS for ending in ("", "_id", "id", "_name")),
    *("subjects", "labels", "targets", "gnd", "name", "id"),
)
_SURE = re.compile(
    r"label|subj|class|identit|person|people|target|gnd|truth"
    r"|(^|_)(y|gt|lab|lbls?|pids?|y(tr|t[est]|val)[a-z]*|(train|test)y|t[rt]ls)(_|$)"
)
_VAGUE = re.compile(r"((train|test)_)?(id|name)s?(_(train|test))?")  # as often of rows or files


def snake_case(name: str) -> str:
    return heading(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name))


def label_variables(file: ArrayFile) -> list[str]:
    """The variables that are named and shaped as labels are."""

    def is_list(cell: Any) -> bool:
        return np.size(cell) in (0, *np.shape(cell))

    def fits(name: str, value: np.ndarray) -> bool:
        named = _SURE.search(snake_case(name)) or _VAGUE.fullmatch(name.split(".")[-1].lower())
        return (
            bool(named)
            and value.ndim < 3
            and (not is_cells(value) or all(map(is_list, value.flat)))
        )

    return [name for name, value in file.outline.items() if fits(name, value)]


def as_names(values: Any) -> list[str]:
    """Each label's name, in MATLAB's order. A matrix with one 1 in each row gives its columns."""
    array = np.asarray(values, object)
    if array.ndim == 2 and min(array.shape) > 1 and np.asarray(values).dtype.kind in "biuf":
        for axis in (1, 0):
            if np.isin(array, (0, 1)).all() and (array.sum(axis) == 1).all():
                return as_names(array.argmax(axis))
    names = []
    for value in array.ravel("F"):
        if isinstance(value, np.ndarray):  # a MATLAB cell
            names += as_names(value) or [""]
        elif is_gap(value):
            raise InputError(f"Label {len(names)} is {value}. Every set needs a value.")
        else:
            names.append(name_of(value))
    return names


def given_names(labels: Any) -> list[str]:
    """`as_names` for subjects, of which either all are known or none is."""
    if "" in (names := as_names(labels)) and any(names):
        raise InputError(f"Label {names.index('')} is blank: the subject is missing.")
    return names


def one_for_each(values: Any, what: str, n_sets: int, source: object) -> list[str]:
    if len(names := as_names(values)) != n_sets:
        raise InputError(f"{source} has {n_sets} sets, but {what} has {len(names)} entries.")
    return names


def _are_files(values: list[str]) -> bool:
    return all(suffix(value) in MEDIA for value in values)


def _are_row_marks(values: list[str]) -> bool:
    """Whether these tell rows apart, and not people: file names, or all numbered differently."""
    distinct = len(set(values)) == len(values) > 1
    return _are_files(values) or (distinct and all(re.search(r"\d", v) for v in values))


def _is_spare_id(name: str, columns: Mapping[str, list[str]]) -> bool:
    """Whether these ids only number the names in another column, or a person's clips."""
    ids = columns[name]
    return name.endswith("id") and any(
        len(set(ids)) == len(set(values)) == len(set(zip(ids, values, strict=False)))
        or (name == "id" and other in ("person", "identity"))
        for other, values in columns.items()
        if not other.endswith("id")
    )


def subject_column(
    columns: Mapping[str, list[str]], source: object, option: str, others: Collection[str] = ()
) -> str:
    """The one of these candidates that names subjects. Row numbers and file names do not.

    `option` is how the user names one, and `others` are further columns that might be meant.
    """
    if "subject" in columns:
        return "subject"
    names = [
        name
        for name, values in columns.items()
        if not (_are_files if _SURE.search(snake_case(name)) else _are_row_marks)(values)
    ]
    names = [name for name in names if not _is_spare_id(name, {n: columns[n] for n in names})]
    if names and all(columns[name] == columns[names[0]] for name in names):
        return names[0]
    shown = ", ".join(f"{name} ({', '.join(values[:2])}, ...)" for name, values in columns.items())
    problem = "several columns give the subject" if names else "rows or files, not people, are in"
    further = f" There is also {', '.join(others)}." if others else ""
    raise InputError(f"{source}: {problem}: {shown}.{further} Choose with --labels {option}NAME.")


def subjects_in(
    file: ArrayFile, given: Any, own: list[str], fits: Callable[[list[str]], object]
) -> list[str]:
    """The `given` labels or variables, or else the one of the file's `own` that fits."""
    if isinstance(given, str):
        if not set(names := given.split(",")) <= set(file.outline):
            raise InputError(
                f"{given} is no file of labels, and no variable of {file.path}, which holds "
                f"{contents(file)}."
            )
        return [name for value in file.load(names).values() for name in given_names(value)]
    if given is not None:
        return given_names(given)
    columns = {name: as_names(value) for name, value in file.load(own).items()}
    columns = {name: values for name, values in columns.items() if values and fits(values)}
    return given_names(columns[subject_column(columns, file.path, "")]) if columns else []


def subject_heading(
    rows: list[Row], path: Path, chosen: str | None, option: str = "", known: Collection[str] = ()
) -> str:
    """A table's column of subjects, unless one is `chosen`. The `known` mean something else."""
    headings = [name for name in rows[0].fields if name]
    if chosen is not None:
        if heading(chosen) not in headings:
            raise InputError(f"{path} has no column {chosen!r}, only {', '.join(headings)}.")
        return heading(chosen)
    columns = {h: [row[h] for row in rows] for h in headings if h in SUBJECT_HEADINGS}
    if not columns:
        raise InputError(
            f"{path} has no column 'subject', only {', '.join(headings)}. If one of those gives "
            f"the subjects, choose it with --labels {option}NAME."
        )
    others = [h for h in headings if h not in columns]
    name = subject_column(columns, path, option, others)
    if _VAGUE.fullmatch(name) and len(set(columns[name])) == len(rows):
        for other in set(others) - set(known):
            if 1 < len({row.fields[other] for row in rows}) < len(rows):
                raise InputError(
                    f"{path}: every row has another {name}, while rows share their {other}. "
                    f"Choose the subjects with --labels {option}{name} or --labels {option}{other}."
                )
    return name


def _plain_list(rows: list[list[str]], path: Path) -> list[str]:
    """Names without a known heading: in a row, in a column, or beside row numbers or files."""
    if max(map(len, rows), default=0) == 1:
        words = [fields[0].split() for fields in rows]
        halves = [fields[0].split(maxsplit=1) for fields in rows]
        if all(re.fullmatch(r"[-+.e\d]+", word) for each in words for word in each):
            rows = words
        elif min(map(len, halves)) == 2:
            marks, names = map(list, zip(*halves, strict=True))
            if _are_files(marks) or (_are_row_marks(marks) and len(set(names)) < len(names)):
                return names
    if len(rows) < 2 or max(map(len, rows)) == 1:
        return [field for fields in rows for field in fields if field]
    for body in (rows, rows[1:]):
        if len(set(map(len, body))) == 1:
            columns = [list(column) for column in zip(*body, strict=True) if any(column)]
            if len(named := [c for c in columns if not _are_row_marks(c)]) == 1:
                return named[0]
    raise InputError(f"{path} has several columns. Give one the heading 'subject'.")


def read_names(location: Location, column: str | None, *, each_once: bool) -> list[str]:
    """Names in a text file: one a line, all on one line, or a table's column.

    Unless it lists each subject once, a column that numbers its rows is not taken for them.
    """
    path = Path(location)
    text = read_text(path)
    rows = read_table(path, {}, [[heading(column)] if column else SUBJECT_HEADINGS], text)
    if rows:
        known = [name for name in rows[0].fields if name in SUBJECT_HEADINGS]
        alone = known[0] if each_once and len(known) == 1 else None
        name = subject_heading(rows, path, column or alone, f"{path}:")
        names = [row.required(name) for row in rows]
    elif column:
        raise InputError(f"{path} has no column {column!r}. It starts with {text[:60]!r}.")
    elif rows is None:
        fields = [fields for _, fields in lines(text, path)]
        names = _plain_list(
            [row[: max(i for i, c in enumerate(row) if c) + 1] for row in fields], path
        )
    else:
        names = []
    if not names:
        raise InputError(f"{path} lists no subjects.")
    if not column and _are_files(names):
        raise InputError(f"{path} lists files, such as {names[0]}. Expected subjects.")
    return list(map(name_of, names))


def read_labels(labels: Any) -> Any:
    """The labels in FILE or FILE:NAME. Other text names a variable or column of the source."""
    if not isinstance(labels, str | os.PathLike):
        return labels
    path, name = expanded(labels), None
    if path.is_dir() or not path.exists():
        place, _, name = os.fspath(labels).rpartition(":")
        if not (place and (path := expanded(place)).exists()):
            return os.fspath(labels)
    if suffix(path.name) not in {*ARRAYS, ".mat"}:
        return read_names(path, name, each_once=False)
    file = open_arrays(path)
    names = [name] if name else label_variables(file) or list(file.outline)
    if len(names) != 1 or names[0] not in file.outline:
        raise InputError(f"{path} holds {contents(file)}. Choose with --labels {path}:NAME.")
    return as_names(file.load(names)[names[0]])
