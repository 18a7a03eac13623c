"""Stores in xarray's own functions."""

import numpy as np
import pytest
import xarray as xr
import zarr
from hypothesis import given
from hypothesis import strategies as st

from sfdl_dask import as_sets, ingest, open_sets
from sfdl_dask.data.store import dataset
from sfdl_dask.data.store.parts import StoredSet

SETS = [np.random.default_rng(n).integers(0, 255, (n, 5, 6), np.uint8) for n in (3, 1, 4, 2)]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    place = tmp_path_factory.mktemp("backend") / "faces.zarr"
    ingest(SETS, place, labels=list("abab"))
    return place


@pytest.mark.parametrize("chunks", [None, {}, "auto"])
def test_open_dataset_gives_what_open_sets_does_and_reads_no_frame(chunks, store, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(dataset, "read_stored", lambda _: pytest.fail("frames were read"))
        opened = xr.open_dataset(store, chunks=chunks)
    assert (opened["frames"].chunks is None) == (chunks is None)
    sets = as_sets(opened.isel(set=[2, 0]))
    assert sets.key == as_sets(store).take([2, 0]).key
    assert all(isinstance(source, StoredSet) for source in sets.sources)
    xr.testing.assert_identical(opened, open_sets(store))


def indexers(size):
    positions = st.integers(-size, size - 1)
    slices = st.slices(size).filter(lambda chosen: range(size)[chosen])
    return positions | slices | st.lists(positions, min_size=1)


@given(frame=indexers(10), y=indexers(5), x=indexers(6))
def test_frames_are_indexed_as_in_memory(store, frame, y, x):
    expected = xr.Variable(("frame", "y", "x"), np.concatenate(SETS))[frame, y, x]
    np.testing.assert_array_equal(xr.open_dataset(store)["frames"][frame, y, x], expected)


def test_changed_frames_are_the_ones_used(store):
    opened = xr.open_dataset(store)
    np.testing.assert_array_equal(
        as_sets(opened.isel(x=slice(None, None, -1)))[0], SETS[0][..., ::-1]
    )
    opened["frames"][0] = 0
    assert not as_sets(opened)[0][0].any()


def test_other_files_are_left_to_other_engines(store, tmp_path):
    plain = xr.Dataset({"a": ("n", [1, 2])})
    plain.to_zarr(tmp_path / "plain.zarr", consolidated=False)
    xr.testing.assert_identical(xr.open_dataset(tmp_path / "plain.zarr", consolidated=False), plain)
    assert "frames" not in xr.open_dataset(store, engine="sfdl", drop_variables="frames")
    assert "frames" in xr.open_dataset(store, decode_times=False, mask_and_scale=False)


def test_open_zarr_says_what_to_call_and_zarr_still_lists_the_store(store):
    with pytest.raises((TypeError, ValueError), match=r"xarray\.open_dataset\(store\)"):
        xr.open_zarr(store, consolidated=False)
    assert "parts" in dict(zarr.open_group(store, mode="r").members(max_depth=None))
