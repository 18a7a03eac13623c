"""The Zarr store: its record, its frames, and its view as an xarray Dataset."""
