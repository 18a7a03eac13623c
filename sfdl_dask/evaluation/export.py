"""Results as CSV."""

import csv
import io
from typing import Any

import xarray as xr

from sfdl_dask.runtime.storage import Location, locate, write_atomically

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def spreadsheet_text(value: Any) -> Any:
    """A cell's value, such that a spreadsheet takes no text for a formula."""
    is_formula = isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{value}" if is_formula else value


def to_csv(results: xr.Dataset, location: Location) -> None:
    """One line for each cell, with its coordinates, figures, timings and provenance."""
    names = [name for name in (*results.coords, *results) if results[name].dims == ("cell",)]
    columns = {str(name): results[name].to_numpy().tolist() for name in names}
    for kind in results["kind"].to_numpy() if "kind" in results.coords else ():
        columns[f"accuracy_{kind}"] = (
            results["scenario_accuracy"].sel(kind=kind).to_numpy().tolist()
        )
    text = io.StringIO()
    writer = csv.writer(text)
    for line in (columns, *zip(*columns.values(), strict=True)):
        writer.writerow("" if value != value else spreadsheet_text(value) for value in line)
    write_atomically(locate(location), text.getvalue().encode())
