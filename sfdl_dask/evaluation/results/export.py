"""Results as CSV."""

import csv
import io
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import fsspec

from sfdl_dask.errors import InputError
from sfdl_dask.runtime.storage import (
    Location,
    check_writable,
    locate,
    without_secrets,
    write_atomically,
)

if TYPE_CHECKING:
    import xarray as xr

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_CELLS_START = "store,method,estimator,preset,"


def _spreadsheet_text(value: Any) -> Any:
    """A cell's value, such that a spreadsheet takes no text for a formula."""
    is_formula = isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{value}" if is_formula else "" if value != value else value


def csv_text(lines: Iterable[Iterable[Any]]) -> str:
    """NaN and None are left empty. Excel needs the byte-order mark to read UTF-8."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_spreadsheet_text, line) for line in lines)
    return "\ufeff" + text.getvalue()


def holds_other_content(location: Location, marks: Iterable[str]) -> bool:
    """Whether a file is there whose start has none of these marks. A folder is refused."""
    fs, path = fsspec.url_to_fs(locate(location))
    if fs.isdir(path):
        raise InputError(f"{without_secrets(location)} is a folder. Give a file's name.")
    head = fs.head(path, 200) if fs.exists(path) else b""
    return bool(head) and not any(mark.encode() in head for mark in marks)


def check_csv_destination(location: Location) -> None:
    """Refuse to replace anything but an earlier table of cells, such as a list of pairs."""
    if holds_other_content(location, [_CELLS_START]):
        raise InputError(
            f"{without_secrets(location)} exists and is not a table of cells. Choose another name."
        )
    check_writable(location, is_file=True)


def to_csv(results: "xr.Dataset", location: Location) -> None:
    """Write one line for each cell, with its coordinates, figures, timings and provenance.

    Parameters
    ----------
    results : xarray.Dataset
        From `evaluate`, `sweep` or `open_results`.
    location : path or URL
        The file to write. Text that a spreadsheet would run gets a leading apostrophe.
    """
    from sfdl_dask.evaluation.results.dataset import cell_columns  # a scan needs no xarray

    found = cell_columns(results)
    columns = {name: own.tolist() for name, own in found.items() if results[name].dims == ("cell",)}
    for i, kind in enumerate(found.get("kind", ())):
        columns[f"accuracy_{kind}"] = found["scenario_accuracy"][:, i].tolist()
    text = csv_text([columns, *zip(*columns.values(), strict=True)])
    write_atomically(locate(location), text.encode(errors="backslashreplace"))
