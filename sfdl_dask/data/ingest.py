"""`ingest`: from the data that people have to a store."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from sfdl_dask.data.readers.numpy_files import read_numpy
from sfdl_dask.data.recipe import Recipe
from sfdl_dask.data.store import check_destination
from sfdl_dask.data.writer import write_store
from sfdl_dask.runtime.storage import Location, locate

if TYPE_CHECKING:
    import xarray as xr


def ingest(source: Any, store: Location, *, overwrite: bool = False) -> "xr.Dataset":
    """Write the sets of `source` to a store, and open it."""
    from sfdl_dask.data.dataset import open_sets

    replaces = check_destination(store, append=False, overwrite=overwrite)
    write_store(locate(store), read_numpy(Path(source)), Recipe(), replaces=replaces)
    return open_sets(store)
