"""Readers, the Zarr store and the simulator."""
