"""Stores × methods × grid × folds, saved cell by cell."""

from collections.abc import Mapping, Sequence
from typing import Any

import xarray as xr

from sfdl_dask.evaluation.sweeps.file import read_config
from sfdl_dask.evaluation.sweeps.plan import Plan
from sfdl_dask.evaluation.sweeps.run import run
from sfdl_dask.runtime.storage import Location


def sweep(
    config: Location | Mapping[str, Any],
    results: Location,
    *,
    stores: Sequence[Location] | None = None,
    checkpoint: Location | None = None,
) -> xr.Dataset:
    """Run the cells of a sweep file, or of a dict of its form, that `results` does not hold yet.

    Gives this sweep's cells, as `open_results` would. A cell that fails is recorded and the
    others go on: see the Dataset's `status` and `error`. `stores` replaces the file's. Running
    fits are saved in `results`, or in `checkpoint`. docs/sweeps.md describes the file.
    """
    return run(Plan.of(read_config(config, stores)), results, checkpoint, keep_going=True)
