import json
import os
import shutil
import time

import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

from sfdl_dask import SDA, SFDL, InputError, simulate
from sfdl_dask.data.inputs import as_sets
from sfdl_dask.kernels.descriptors.lpq import lpq_codes, weighted_lpq_histograms
from sfdl_dask.methods.features import blocks
from sfdl_dask.methods.features.descriptors import DESCRIPTORS
from sfdl_dask.methods.features.extraction import Features
from sfdl_dask.runtime.tasks import compute, inline
from sfdl_dask.runtime.threads import one_blas_thread

LPQ = Features("lpq", (20, 20))


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


@given(st.sampled_from(list(DESCRIPTORS)), st.integers(1, 40), st.integers(1, 40))
def test_any_frame_gives_a_finite_row_of_the_stated_width(name, height, width):
    features, frames = Features(name, (height, width)), noise(3, height, width)
    frames[1], frames[2] = 0, 255
    rows = features.describe(frames)
    assert rows.shape == (3, features.width) and rows.dtype == np.float32
    assert np.isin(np.linalg.norm(rows, axis=1).round(4), [0, 1]).all()


@pytest.mark.parametrize("name", DESCRIPTORS)
@pytest.mark.parametrize("scale", [1 / 255, 257.0])
def test_the_unit_of_brightness_does_not_matter(name, scale):
    features, frames = Features(name, (64, 64)), noise(1, 64, 64)
    assert np.vdot(features.describe(frames), features.describe(frames * scale)) > 0.999


@pytest.mark.parametrize("name", ["mirrored-lpq", "mirrored-gabor"])
def test_mirrored_descriptors_ignore_a_mirror_and_see_both_halves(name):
    describe, frames = Features(name, (64, 64)).describe, noise(2, 64, 64)
    row, changed = describe(frames[:1]), frames[:1].copy()
    changed[:, :, 44:] = frames[1, :, 44:] // 4
    assert np.vdot(row, describe(frames[:1, :, ::-1])) > 0.99999
    assert np.vdot(row, describe(changed)) < 0.999


def test_joined_descriptors_average_their_cosines_for_any_method():
    sets = as_sets([noise(4, 24, 24)])
    lpq, gabor, both = (
        Features.of(sets, name, None).read(sets) for name in ("lpq", "gabor", "lpq + gabor")
    )
    np.testing.assert_allclose(both @ both.T, (lpq @ lpq.T + gabor @ gabor.T) / 2, atol=1e-5)


def test_a_huge_frame_size_is_refused_at_once():
    with pytest.raises(InputError, match="at most 1024 pixels"):
        Features.of(as_sets([noise(1, 8, 8)]), "gabor", (100_000, 100_000))


def test_weighted_histograms_equal_the_direct_sum():
    rng, frames = np.random.default_rng(0), noise(2, 12, 20)
    rows, columns = rng.random((3, 12), np.float32), rng.random((2, 20), np.float32)
    columns[:, 9:] = 0
    expected = np.einsum("iy,jx,nyxb->nijb", rows, columns, np.eye(256)[lpq_codes(frames)])
    np.testing.assert_allclose(weighted_lpq_histograms(frames, rows, columns), expected, atol=1e-5)


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """A store that counts as large."""
    monkeypatch.setattr(blocks, "LARGE_BYTES", 0)
    monkeypatch.delenv("SFDL_CACHE", raising=False)
    path = tmp_path / "faces.zarr"
    return as_sets(simulate(path, subjects=6, clips=2, frames=30, size=(20, 20), stills=True))


@pytest.fixture
def described(monkeypatch):
    """described(sets) checks the stage's rows, and gives the number of sets that it described."""
    calls, describe = [], Features.describe
    monkeypatch.setattr(Features, "describe", lambda *args: calls.append(1) or describe(*args))

    def run(sets, features=LPQ):
        with one_blas_thread():
            expected = features.read(sets)
        assert features.width == expected.shape[1]
        calls.clear()
        with inline():
            rows = compute(blocks.describe(sets, features=features).nodes)
        np.testing.assert_array_equal(np.concatenate(rows), expected)
        return len(calls)

    return run


def test_each_set_is_described_once_whatever_its_fold(stored, described, tmp_path):
    assert described(stored.take(slice(0, None, 2))) == 9
    assert described(stored) == 9
    assert described(stored.take([5, 2, 11])) == 0
    arrays = (tmp_path / "faces.zarr.descriptors").glob("lpq-*/*/zarr.json")
    assert sum(zarr.open_array(path.parent).shape[0] for path in arrays) == stored.sizes.sum()


def test_other_parameters_and_other_frames_miss(stored, described, tmp_path):
    described(stored)
    assert described(stored, Features("lpq", (16, 16))) == 18
    assert described(stored, Features("gabor", (20, 20))) == 18
    shutil.rmtree(tmp_path / "faces.zarr")
    other = simulate(tmp_path / "faces.zarr", subjects=6, clips=2, frames=30, size=(20, 20), seed=1)
    assert described(as_sets(other)) == 12


@pytest.mark.parametrize("damage", ["chunk lost", "chunk changed", "index cut", "index foreign"])
def test_a_damaged_cache_changes_nothing_and_heals(stored, described, tmp_path, damage):
    described(stored.take(slice(4)))
    described(stored)
    for path in tmp_path.glob(f"*.descriptors/*/{'*/c.0.0' if 'chunk' in damage else '*.json'}"):
        content = path.read_bytes()
        path.unlink()
        if damage != "chunk lost":
            broken = {"chunk changed": b"\1" * len(content), "index cut": content[:20]}
            path.write_bytes(broken.get(damage, json.dumps([1]).encode()))
    assert described(stored) > 0
    assert described(stored) == 0


def test_the_cache_can_be_moved_or_turned_off(stored, described, tmp_path, monkeypatch):
    monkeypatch.setenv("SFDL_CACHE", str(tmp_path / "scratch"))
    assert (described(stored), described(stored)) == (18, 0)
    (tmp_path / "file").touch()
    for unusable in ("off", str(tmp_path / "file" / "cache")):
        monkeypatch.setenv("SFDL_CACHE", unusable)
        assert described(stored) == 18
    assert not (tmp_path / "faces.zarr.descriptors").exists()
    monkeypatch.setenv("SFDL_CACHE", "s3://bucket/cache")
    with pytest.raises(InputError, match="SFDL_CACHE"):
        described(stored)


def test_rows_unused_for_a_month_are_removed(stored, described, tmp_path):
    root, first, rest = tmp_path / "faces.zarr.descriptors", slice(4), slice(4, None)
    for features, chosen in ((LPQ, first), (LPQ, rest), (Features("gabor", (20, 20)), first)):
        described(stored.take(chosen), features)
    (notes := next(root.glob("lpq-*")) / "notes.json").touch()
    for path in root.rglob("*"):
        os.utime(path, (0, time.time() - 31 * 86400))
    assert described(stored.take(first)) == 0
    kept = sum(zarr.open_array(path.parent).shape[0] for path in root.rglob("zarr.json"))
    assert kept == stored.sizes[first].sum() and notes.exists()
    assert described(stored) == 14


def test_the_cache_is_as_private_as_the_store(stored, described, tmp_path):
    (tmp_path / "faces.zarr").chmod(0o700)
    described(stored)
    assert (tmp_path / "faces.zarr.descriptors").stat().st_mode & 0o077 == 0


def test_a_streamed_fit_on_workers_equals_one_in_memory(stored, client, monkeypatch):
    def scores():
        return SDA(descriptor="lpq", frame_size=None).fit(stored).match(stored, stored)

    streamed = scores()
    monkeypatch.undo()
    with inline():
        np.testing.assert_array_equal(streamed, scores())


def test_sfdl_describes_a_large_stores_frames_once(stored, monkeypatch):
    model = SFDL(n_components=8, descriptor="gabor", frames_per_set=9, block_size=20, max_iter=1)
    first = model.fit(stored).decision_function(stored)
    monkeypatch.setattr(Features, "read_each", None)
    np.testing.assert_array_equal(model.fit(stored).decision_function(stored), first)
    monkeypatch.setenv("SFDL_CACHE", "off")
    np.testing.assert_array_equal(model.fit(stored).decision_function(stored), first)
