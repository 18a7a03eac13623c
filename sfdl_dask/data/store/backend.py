"""`xarray.open_dataset(store)`. xarray imports this for all its users, so it imports little."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePath
from typing import Any

import xarray as xr
from xarray.backends import BackendEntrypoint

from sfdl_dask.errors import InputError


class StoreBackend(BackendEntrypoint):
    description = "Open sfdl_dask's stores of image sets"
    open_dataset_parameters = ("filename_or_obj", "drop_variables")

    def guess_can_open(self, filename_or_obj: Any) -> bool:
        if not isinstance(filename_or_obj, str | os.PathLike):
            return False
        location = os.fspath(filename_or_obj)
        if "://" in location and PurePath(location).suffix not in ("", ".zarr"):
            return False  # no server is asked about other people's files
        from sfdl_dask.data.store.commit import read_group

        with suppress(InputError):
            return (read_group(location) or {}).get("format") == "sfdl-store"
        return False

    def open_dataset(
        self, filename_or_obj: Any, *, drop_variables: str | Iterable[str] | None = None, **_: Any
    ) -> xr.Dataset:
        """Options such as `decode_times` change nothing: a store has no encoded variables."""
        from sfdl_dask.data.store.dataset import open_without_dask

        return open_without_dask(filename_or_obj).drop_vars(drop_variables or (), errors="ignore")
