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
    """Run the cells of a sweep that a results folder does not hold yet.

    Parameters
    ----------
    config : path or dict
        A sweep file (docs/guides/sweeps.md), or a dict of its form. In a dict, a method's
        `name` can also be a class or an estimator, and `protocol` a scikit-learn splitter.
    results : path or URL
        The folder in which each cell is saved as it finishes.
    stores : sequence of paths or URLs, optional
        In place of the file's stores.
    checkpoint : path or URL, optional
        Where running fits are saved. Default: in `results`.

    Returns
    -------
    xarray.Dataset
        This sweep's cells, as `open_results` would give them. A cell that fails is recorded, and
        the others go on: see `status` and `error`.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from sfdl_dask import simulate
    >>> with TemporaryDirectory() as folder:
    ...     _ = simulate(f"{folder}/faces.zarr", subjects=3, frames=4, size=(8, 8))
    ...     method = {"name": "msm", "grid": {"n_angles": [1, 2]}}
    ...     config = {"stores": [f"{folder}/faces.zarr"], "folds": [0], "method": [method]}
    ...     sweep(config, f"{folder}/results").setting.values.tolist()
    ['n_angles=1', 'n_angles=2']
    """
    return run(Plan.of(read_config(config, stores)), results, checkpoint, keep_going=True)
