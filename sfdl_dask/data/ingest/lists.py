"""Lists that users and data sets supply: pairs of sets, and subjects."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from sfdl_dask.data.experiment import Pairs
from sfdl_dask.data.ingest.arrays.files import contents
from sfdl_dask.data.ingest.arrays.matlab import MatFile
from sfdl_dask.data.ingest.labels import as_names, read_names
from sfdl_dask.data.ingest.tables import TITLE_ROWS, Row, heading, lines, read_table, read_text
from sfdl_dask.data.names import name_of, set_name_of
from sfdl_dask.errors import InputError
from sfdl_dask.runtime.storage import Location

_PAIR_COLUMNS = {
    "first": ("first_name", "first_set", "a", "set_a", "set1", "set_1", "name1", "video1", "left"),
    "second": (
        "second_name",
        "second_set",
        "b",
        "set_b",
        "set2",
        "set_2",
        "name2",
        "video2",
        "right",
    ),
    "same": ("is_same", "label", "match", "original_label"),
    "fold": ("split", "split_number"),
    "corrected": ("corrected_label", "corrected_labels", "is_same_corrected", "corrected_is_same"),
}
_NUMBER = re.compile(r"-?\d{1,9}(\.\d*)?(e\+?0?\d)?", re.I)
_TRUTH = {
    **dict.fromkeys(("1", "true", "yes", "y", "same"), True),
    **dict.fromkeys(("0", "-1", "false", "no", "n", "different"), False),
}


def _plain(field: str) -> str:
    """A whole number as such, however a spreadsheet has spelt it."""
    return name_of(float(field)) if _NUMBER.fullmatch(field) else field


def _is_lfw_row(fields: list[str]) -> bool:
    """`name 1 2` for two photos of a person, or `name 1 other 2`."""
    return len(fields) in (3, 4) and all(_plain(fields[i]).isdecimal() for i in (1, -1))


def _lfw_pairs(rows: list[tuple[str, list[str]]]) -> Pairs | None:
    """LFW's form: counts, and then for each fold its pairs of one person and its pairs of two."""
    rows = [(place, list(filter(None, fields))) for place, fields in rows]
    first_row = next((i for i, (_, f) in enumerate(rows[:TITLE_ROWS]) if _is_lfw_row(f)), len(rows))
    above = [list(map(_plain, fields)) for _, fields in rows[:first_row]]
    counts = next((list(map(int, f)) for f in above if f[2:] == [] and "".join(f).isdecimal()), [])
    rows = rows[first_row:]
    others = [fields[2] for _, fields in rows if len(fields) == 4 and _is_lfw_row(fields)]
    if not (
        rows and (counts or any(n.lower() not in _TRUTH and not n.isdecimal() for n in others))
    ):
        return None
    for place, fields in rows:
        if not _is_lfw_row(fields):
            raise InputError(f"{place}: expected 'name 1 2' or 'name 1 other 2'; got {fields}.")
    if counts and len(rows) != 2 * math.prod(counts):
        raise InputError(
            f"{rows[-1][0]}: the list ends after {len(rows)} pairs, but its first line announces "
            f"{2 * math.prod(counts)}."
        )
    sides = [(c[0], c[1], c[0 if len(c) == 3 else 2], c[-1]) for _, c in rows]
    first = _set_names(f"{name}/{name}_{_plain(number):0>4}" for name, number, _, _ in sides)
    second = _set_names(f"{name}/{name}_{_plain(number):0>4}" for _, _, name, number in sides)
    same = np.array([len(fields) == 3 for _, fields in rows])
    turns = np.append(0, np.cumsum(same[1:] & ~same[:-1]))
    return Pairs(first, second, same, np.arange(len(rows)) // (2 * counts[-1]) if counts else turns)


def _pair_rows(path: Path, text: str, rows: list[tuple[str, list[str]]]) -> list[Row]:
    """YTF's lists are read by position, since the corrected one's header is not documented."""
    for i, (_, fields) in enumerate(rows[:TITLE_ROWS]):
        headed = heading(fields[0]) == "split_number" and len(fields) >= 5
        if headed or (i == 0 and len(fields) in (5, 6) and (fields[0] + fields[1]).isdigit()):
            names = ("fold", "", "first", "second", "same", "corrected")
            return [Row(at, dict(zip(names, row, strict=False))) for at, row in rows[i + headed :]]
    if (table := read_table(path, _PAIR_COLUMNS, [["first"], ["second"]], text)) is not None:
        return table
    if rows and all(2 <= len(fields) <= 4 for _, fields in rows):
        names4 = ("first", "second", "same", "fold")
        return [Row(at, dict(zip(names4, fields, strict=False))) for at, fields in rows]
    raise InputError(f"{path} is no pair list. Expected the columns first, second, same and fold.")


def _truth(rows: list[Row], column: str) -> np.ndarray | None:
    if not any(row[column] for row in rows):
        return None
    for row in rows:
        if _plain(row[column]).lower() not in _TRUTH:
            raise InputError(f"{row.place}: {column} must be 1 or 0; got {row[column]!r}.")
    return np.array([_TRUTH[_plain(row[column]).lower()] for row in rows])


def _set_names(names: Any) -> np.ndarray:
    return np.array([set_name_of(name) for name in names])


def _pairs_of_mat(file: MatFile) -> Pairs:
    path = file.path
    variables = file.load([name for name in ("Splits", "video_names") if name in file.outline])
    splits = np.atleast_3d(variables.get("Splits", ()))
    if "video_names" not in variables or splits.shape[1] != 3:
        raise InputError(f"{path} should hold video_names and Splits; it has {contents(file)}.")
    names = _set_names(as_names(variables["video_names"]))
    first, second, same = splits.transpose(1, 2, 0).reshape(3, -1).astype(np.int64)
    if min(first.min(), second.min()) < 1 or max(first.max(), second.max()) > len(names):
        raise InputError(f"{path}: Splits must count video_names from 1 to {len(names)}.")
    fold = np.repeat(np.arange(splits.shape[2]), len(splits))
    return Pairs(names[first - 1], names[second - 1], same == 1, fold)


def read_pairs(location: Location, content: bytes | None = None) -> Pairs:
    """YTF's or LFW's own list, or a table of first, second and optionally same and fold.

    `content` stands in for the file where that is inside an archive.
    """
    path = Path(location)
    if path.suffix.lower() == ".mat":
        return _pairs_of_mat(MatFile(path, content))
    text = read_text(path, content)
    listed = list(lines(text, path))
    if all(len(fields) == 1 for _, fields in listed[-1:]):  # separated by spaces
        listed = [(place, " ".join(fields).split()) for place, fields in listed]
    if photos := _lfw_pairs(listed):
        return photos
    rows = _pair_rows(path, text, listed)
    if not rows:
        raise InputError(f"{path} lists no pairs.")
    first, second = (_set_names(row.required(side) for row in rows) for side in ("first", "second"))
    folded = any(row["fold"] for row in rows)
    fold = np.unique([row.number("fold") if folded else 0 for row in rows], return_inverse=True)[1]
    same, corrected = _truth(rows, "same"), _truth(rows, "corrected")
    if corrected is None:
        return Pairs(first, second, same, fold)
    changed = "" if same is None else f", which change {(same != corrected).sum()} pairs"
    return Pairs(first, second, corrected, fold, (f"Corrected labels are used{changed}.",))


def read_subjects(location: Location) -> list[str]:
    """Some of a store's subjects."""
    return read_names(location, None, each_once=True)
