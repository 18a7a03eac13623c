"""Lists that users and data sets supply: pairs of sets, subjects and labels."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from sfdl_dask.data.experiment import Pairs
from sfdl_dask.data.files import as_name
from sfdl_dask.data.ingest.matlab import load_mat
from sfdl_dask.data.ingest.tables import Row, heading, lines, read_table, read_text
from sfdl_dask.data.names import is_gap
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
_TRUTH = {
    **dict.fromkeys(("1", "1.0", "true", "yes", "y", "same"), True),
    **dict.fromkeys(("0", "0.0", "-1", "false", "no", "n", "different"), False),
}
SUBJECT_HEADINGS = (
    "person",
    "identity",
    "label",
    "class",
    "name",
    "subject_id",
    "subjects",
    "labels",
)


def _pair_rows(path: Path, text: str) -> list[Row]:
    """YTF's lists are read by position, since the corrected one's header is not documented."""
    rows = list(lines(text, path))
    for i, (_, cells) in enumerate(rows[:20]):
        headed = heading(cells[0]) == "split_number" and len(cells) >= 5
        if headed or (i == 0 and len(cells) in (5, 6) and (cells[0] + cells[1]).isdigit()):
            names = ("fold", "", "first", "second", "same", "corrected")
            return [Row(at, dict(zip(names, row, strict=False))) for at, row in rows[i + headed :]]
    if (table := read_table(path, _PAIR_COLUMNS, ("first", "second"), text)) is not None:
        return table
    if rows and all(2 <= len(cells) <= 4 for _, cells in rows):
        names4 = ("first", "second", "same", "fold")
        return [Row(at, dict(zip(names4, cells, strict=False))) for at, cells in rows]
    raise InputError(f"{path} is no pair list. Expected the columns first, second, same and fold.")


def _truth(rows: list[Row], column: str) -> np.ndarray | None:
    if not any(row[column] for row in rows):
        return None
    for row in rows:
        if row[column].lower() not in _TRUTH:
            raise InputError(f"{row.place}: {column} must be 1 or 0; got {row[column]!r}.")
    return np.array([_TRUTH[row[column].lower()] for row in rows])


def _set_names(names: Any) -> np.ndarray:
    return np.array([as_name(name.replace("\\", "/")) for name in names])


def _pairs_of_mat(variables: dict[str, np.ndarray], path: Path) -> Pairs:
    splits = np.atleast_3d(variables.get("Splits", ()))
    if "video_names" not in variables or splits.shape[1] != 3:
        raise InputError(f"{path} should hold video_names and Splits; it has {list(variables)}.")
    names = _set_names(as_text(variables["video_names"]))
    first, second, same = splits.transpose(1, 2, 0).reshape(3, -1).astype(np.int64)
    if min(first.min(), second.min()) < 1 or max(first.max(), second.max()) > len(names):
        raise InputError(f"{path}: Splits must count video_names from 1 to {len(names)}.")
    fold = np.repeat(np.arange(splits.shape[2]), len(splits))
    return Pairs(names[first - 1], names[second - 1], same == 1, fold)


def read_pairs(location: Location, content: bytes | None = None) -> Pairs:
    """YTF's splits as text or .mat, or a table of first, second and optionally same and fold.

    `content` stands in for the file where that is inside an archive.
    """
    path = Path(location)
    if path.suffix.lower() == ".mat":
        return _pairs_of_mat(load_mat(path, io.BytesIO(content) if content else None), path)
    rows = _pair_rows(path, read_text(path, content))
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


def as_text(values: Any) -> list[str]:
    """Labels as text, in MATLAB's order. Whole numbers saved as floats lose their '.0'."""
    texts = []
    for value in np.asarray(values, object).ravel("F"):
        if isinstance(value, np.ndarray):  # a MATLAB cell
            texts += as_text(value) or [""]
        elif is_gap(value):
            raise InputError(f"Label {len(texts)} is {value}. Every set needs a value.")
        elif isinstance(value, float | np.floating) and value.is_integer():
            texts.append(str(int(value)))
        else:
            text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
            texts.append(text.strip())
    return texts


def read_subjects(location: Location) -> list[str]:
    """Names as they are written: one a line, all on one line, or a table's subject column."""
    path = Path(location)
    text = read_text(path)
    table = read_table(path, {"subject": (*SUBJECT_HEADINGS, "id")}, ("subject",), text)
    if table is not None:
        names = [row.required("subject") for row in table]
    else:
        rows = [[cell for cell in cells if cell] for _, cells in lines(text, path)]
        if len(rows) > 1 and max(map(len, rows)) > 1:
            raise InputError(f"{path} has several columns. Give one the heading 'subject'.")
        names = [cell for cells in rows for cell in cells]
    if not names:
        raise InputError(f"{path} lists no subjects.")
    return list(map(as_name, names))
