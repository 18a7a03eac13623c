"""Arrays in, arrays out. Nothing here knows of Dask, Zarr or xarray."""
