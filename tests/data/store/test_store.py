import functools
import http.server
import pickle
import shutil
import threading
from pathlib import Path
from uuid import uuid4

import dask
import fsspec
import numpy as np
import pytest
import xarray as xr
import zarr
from hypothesis import given
from hypothesis import strategies as st
from media import assert_same_sets, contents, pattern

from sfdl_dask import SDA, InputError, ingest, open_sets, simulate
from sfdl_dask.data.inputs import as_sets
from sfdl_dask.data.sets import Sets
from sfdl_dask.data.store import parts
from sfdl_dask.data.store.contents import open_store
from sfdl_dask.data.store.dataset import experiment_of
from sfdl_dask.data.store.inspection import check_store
from sfdl_dask.runtime.tasks import compute, task


def random_sets(shapes):
    rng = np.random.default_rng(0)
    return [rng.integers(0, 256, shape, np.uint8) for shape in shapes]


ARRAYS = random_sets([(5, 6, 4), (1, 8, 8), (3, 6, 4), (2, 6, 4)])
LABELS = ["007", "NA", "007", "Zoë"]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    path = tmp_path_factory.mktemp("store") / "faces.zarr"
    ingest(ARRAYS, path, labels=LABELS)
    return path


@pytest.fixture
def store(original, tmp_path):
    return shutil.copytree(original, tmp_path / "moved.zarr")


def assert_arrays(sets, expected):
    assert_same_sets(dict(enumerate(as_sets(sets).read())), dict(enumerate(expected)))


def test_the_dataset_is_lazy_and_ragged(original):
    def refuse(*_, **__):
        raise AssertionError("frames were computed")

    with dask.config.set(scheduler=refuse):
        sets = open_sets(original)
        assert as_sets(sets.isel(set=[2, 0])).sizes.tolist() == [3, 5]
    assert sets.subject.values.tolist() == LABELS
    assert sets.set.values.tolist() == ["007/0", "NA/0", "007/1", "Zoë/0"]
    for i, expected in enumerate(ARRAYS):
        one = sets.isel(set=i)
        frames = sets[one.set_array.item()][one.set_start.item() :][: one.set_size.item()]
        np.testing.assert_array_equal(frames, expected)
    assert sets.frame_number.values.tolist() == [0, 1, 2, 3, 4, 0, 1, 2, 0, 1]


def test_zarr_and_xarray_alone_read_the_documented_format(original):
    record = zarr.open_group(original, mode="r").attrs
    index = xr.open_zarr(original / record["index"], consolidated=False, chunks=None)
    assert index.subject.values.tolist() == LABELS
    for i, expected in enumerate(ARRAYS):
        part = zarr.open_array(original / record["parts"][int(index.part[i])]["path"], mode="r")
        start = int(index.part_start[i])
        np.testing.assert_array_equal(part[start : start + int(index.set_size[i])], expected)


@given(
    sizes=st.lists(st.integers(1, 9), min_size=1, max_size=6),
    chunk_bytes=st.integers(1, 200),
    remote=st.booleans(),
    data=st.data(),
)
def test_any_choice_of_sets_reads_back_across_chunks(
    tmp_path_factory, sizes, chunk_bytes, remote, data
):
    url = f"memory://{uuid4().hex}" if remote else str(tmp_path_factory.mktemp("part"))
    arrays = random_sets([(size, 3, 4) for size in sizes])
    if data.draw(st.booleans()):
        arrays = [frames[:, 0] / np.float32(7) for frames in arrays]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parts, "CHUNK_BYTES", chunk_bytes)
        part = parts.Part.of(url, parts.write_part(url, "p", np.concatenate(arrays)))
    np.testing.assert_array_equal(zarr.open_array(f"{url}/p", mode="r"), np.concatenate(arrays))
    starts = np.cumsum(sizes) - sizes
    chosen = data.draw(st.lists(st.integers(0, len(sizes) - 1), min_size=1))
    wanted = [
        parts.StoredSet(part, int(starts[i]), sizes[i], parts.array_digest(arrays[i]), "")
        for i in chosen
    ]
    for i, frames in zip(chosen, parts.read_stored(wanted), strict=True):
        np.testing.assert_array_equal(frames, arrays[i])


def test_choosing_sets_keeps_reading_from_the_store(original):
    sets = open_sets(original)
    for chosen, expected in [
        (sets.isel(set=[3, 1]), [3, 1]),
        (sets.isel(set=2), [2]),
        (sets.isel(set=sets.subject == "007").copy(deep=True), [0, 2]),
        (pickle.loads(pickle.dumps(sets.sel(set=["NA/0"]))), [1]),
    ]:
        assert all(isinstance(source, parts.StoredSet) for source in as_sets(chosen).sources)
        assert_arrays(chosen, [ARRAYS[i] for i in expected])


def invert_in_place(sets):
    sets["frames"][:] = 255 - sets["frames"]
    return sets


def invert_loaded(sets):
    sets.load().frames.values[:] ^= 255
    return sets


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda s: s.assign(frames=255 - s.frames), 255 - ARRAYS[2]),
        (lambda s: s.assign(frames=s.frames.copy(data=255 - s.frames.data)), 255 - ARRAYS[2]),
        (invert_in_place, 255 - ARRAYS[2]),
        (invert_loaded, 255 - ARRAYS[2]),
        (lambda s: s.isel(y=slice(1, 4)), ARRAYS[2][:, 1:4]),
        (lambda s: s.isel(x=slice(None, None, -1)), ARRAYS[2][:, :, ::-1]),
        (lambda s: s.transpose("frame", "x", "y", ...), ARRAYS[2].transpose(0, 2, 1)),
        (lambda s: s.assign(set_size=s.set_size - 1), ARRAYS[2][:2]),
    ],
)
def test_changed_frames_are_used_in_place_of_the_stored_ones(original, change, expected):
    changed = as_sets(change(open_sets(original).isel(set=[2])))
    assert_arrays(changed, [expected])
    assert changed.key != as_sets(original).take([2]).key


@pytest.mark.parametrize(
    "change",
    [
        lambda s: s.isel(frame=slice(0, 4)),
        lambda s: s.isel(frame=slice(None, None, -1)),
        lambda s: s.where(s.subject == "007", drop=True),
    ],
)
def test_frames_that_no_longer_line_up_are_refused(original, change):
    with pytest.raises(InputError, match=r"isel\(set="):
        as_sets(change(open_sets(original)))


def test_a_dataset_built_by_hand_works():
    frames = np.concatenate([ARRAYS[0], ARRAYS[2]])
    variables = {"set_size": ("set", [5, 3]), "subject": ("set", ["a", "b"])}
    sets = xr.Dataset(variables | {"frames": (("frame", "y", "x"), frames)})
    assert_arrays(sets, [ARRAYS[0], ARRAYS[2]])
    with pytest.raises(InputError, match="add up"):
        as_sets(sets.isel(set=[1]))


def test_a_gap_in_a_datasets_subjects_is_no_subject_called_nan(original):
    subjects = np.array(["a", np.nan, "a", "b"], object)
    with pytest.raises(InputError, match="Set 1 has nan in subject"):
        as_sets(open_sets(original).assign(subject=("set", subjects)))


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-1])


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), cut_short, flip_a_byte])
def test_damage_is_an_error_wherever_it_is_read(store, damage):
    damage(next(store.glob("parts/*/1/c.*")))
    for read in (
        as_sets(store).read,
        as_sets(f"file://{store}").read,
        open_sets(store).frames_1.compute,
        lambda: check_store(open_store(store)),
    ):
        with pytest.raises(InputError, match="damaged: set NA/0"):
            read()
    assert_arrays(open_sets(store).isel(set=0), ARRAYS[:1])
    assert_arrays(ingest(ARRAYS, store, labels=LABELS, overwrite=True), ARRAYS)


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), cut_short, flip_a_byte])
@pytest.mark.parametrize("name", ["subject", "set_size"])
def test_a_damaged_index_is_refused(store, name, damage):
    damage(next(store.glob(f"index-*/{name}/c/0")))
    with pytest.raises(InputError, match=f"damaged.*{name}"):
        open_sets(store)


def test_a_store_that_is_out_of_sight_is_not_called_damaged(store):
    sets = as_sets(store)
    shutil.rmtree(store)
    with pytest.raises(OSError, match="Every worker needs it"):
        sets.read()


def test_a_plain_web_server_that_ignores_ranges_serves_a_store(original):
    pytest.importorskip("aiohttp")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=original.parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        sets = open_sets(f"http://127.0.0.1:{server.server_port}/{original.name}")
        assert_arrays(sets.isel(set=[2, 1]), [ARRAYS[2], ARRAYS[1]])
        server.shutdown()


def test_workers_read_a_store_opened_by_a_relative_path(original, client, monkeypatch):
    monkeypatch.chdir(original.parent)
    sets = as_sets(open_sets(original.name))
    assert b"StoredSet" in pickle.dumps(sets)
    assert ARRAYS[0].tobytes() not in pickle.dumps(sets)
    assert_arrays(compute([task("read", Sets.read, sets)])[0], ARRAYS)


def test_nothing_is_overwritten_unasked(store, tmp_path):
    with pytest.raises(InputError, match="--overwrite"):
        ingest(ARRAYS[:1], store)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/notes.txt").write_text("keep")
    zarr.open_group(tmp_path / "other.zarr", mode="w")
    for place in ("mine", "mine/notes.txt", "other.zarr"):
        for flag in ("overwrite", "append"):
            with pytest.raises(InputError, match="not a store"):
                ingest(ARRAYS, tmp_path / place, **{flag: True})
    assert (tmp_path / "mine/notes.txt").read_text() == "keep"
    assert_arrays(store, ARRAYS)


@pytest.mark.parametrize("scheme", ["", "memory://"])
def test_overwriting_leaves_nothing_of_the_old_store(tmp_path, scheme):
    url = f"{scheme}{tmp_path}/s.zarr"
    ingest(ARRAYS, url)
    assert_arrays(ingest(ARRAYS[1:2], url, overwrite=True), ARRAYS[1:2])
    fs, root = fsspec.url_to_fs(url)
    assert len(fs.glob(f"{root}/parts/*/*/c.*")) == len(fs.glob(f"{root}/index-*/set/c/0")) == 1


def test_overwriting_forgets_the_descriptors_of_the_people_who_were_there(tmp_path, monkeypatch):
    monkeypatch.delenv("SFDL_CACHE", raising=False)
    monkeypatch.setattr("sfdl_dask.methods.features.blocks.is_large", lambda *_: True)
    sets = simulate(tmp_path / "s", subjects=2, clips=1, frames=2, stills=True, size=(32, 32))
    SDA().fit(sets)
    assert list(tmp_path.glob("s.descriptors/*/*/c.*"))
    (mine := tmp_path / "s.descriptors/notes.txt").write_text("")
    ingest(ARRAYS, tmp_path / "s", overwrite=True)
    assert list(tmp_path.glob("s.descriptors/*")) == [mine]


def test_appended_sets_join_no_stored_split(tmp_path):
    before = simulate(tmp_path / "s", subjects=2, clips=2, frames=3, splits=2)
    old = contents(before)
    new = pattern(0, (30, 30))[None]
    after = ingest([new], tmp_path / "s", labels=["person001"], append=True)
    assert_same_sets(contents(after), old | {"person001/2": new})
    for name, split in experiment_of(after).splits.items():
        assert split.train.tolist() == [*experiment_of(before).splits[name].train, False]
        assert split.test.tolist() == [*experiment_of(before).splits[name].test, False]
    assert ingest([new], tmp_path / "s", labels=["person001"], append=True).sizes["set"] == 5


def test_a_store_of_the_first_release_still_opens():
    sets = open_sets(Path(__file__).parents[2] / "samples/store-format-1")
    assert_same_sets(contents(sets), {"a/0": np.arange(12).reshape(2, 3, 2), "Zoë/0": [[[7]]]})
    experiment = experiment_of(sets)
    assert [mask.tolist() for mask in experiment.splits["0"]] == [[True, False], [False, False]]
    assert experiment.pair_lists["pairs.csv"].second.tolist() == ["Zoë/0"]
