import numpy as np
import pytest
from media import assert_same_sets, contents, pattern
from scipy.io import savemat

from sfdl_dask import InputError, ingest
from sfdl_dask.data.sets import as_sets
from sfdl_dask.data.store.dataset import experiment_of

IMAGES = np.array([pattern(n, (20, 20)) for n in range(6)])
FEATURES = np.random.default_rng(0).standard_normal((6, 16)).astype(np.float32)
TABLE = {"set_size": [2, 1, 3], "subject": ["007", "b", "007"]}


def by_name(frames):
    return {"007/0": frames[:2], "b/0": frames[2:3], "007/1": frames[3:]}


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_a_workload_keeps_its_sets_scenarios_and_splits(tmp_path, write):
    scenario, splits = ["video", "still", "cam"], [[True, False, False], [False, True, True]]
    write(tmp_path / "w.npz", frames=IMAGES, scenario=scenario, splits=splits, **TABLE)
    sets = ingest(tmp_path / "w.npz", tmp_path / "s")
    assert_same_sets(contents(sets), by_name(IMAGES))
    assert sets.scenario.values.tolist() == scenario
    assert sets.splits.values.tolist() == splits
    assert experiment_of(sets.isel(set=[2, 0])).splits["1"].test.tolist() == [False, True]


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        (IMAGES / 255, IMAGES),
        (np.asfortranarray(IMAGES.astype(">i4")), IMAGES),
        (np.stack([IMAGES] * 3, axis=-1), IMAGES),
        (FEATURES.astype(">f8"), FEATURES),
    ],
)
def test_other_number_types_give_the_same_frames(tmp_path, given, stored):
    np.savez(tmp_path / "w.npz", frames=given, splits=[], **TABLE)
    sets = ingest(tmp_path / "w.npz", tmp_path / "s")
    assert_same_sets(contents(sets), by_name(stored))
    assert sets.frames.dtype == stored.dtype


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"frames": np.where(np.arange(6)[:, None] == 4, np.nan, FEATURES)}, r"npz\[2\] holds NaN"),
        ({"set_size": [2, 0, 4]}, r"npz\[1\] is empty"),
        ({"set_size": [2, 1, 2]}, "adds up to 5"),
        ({"set_size": [2, 1, 200_000]}, "limit is 100,000"),
        ({"subject": ["a"]}, "subject has 1 entries"),
        ({"subject": np.array(["a", "b", None])}, "pickles are never loaded"),
        ({"frames": FEATURES.astype(object)}, "pickles are never loaded"),
        ({"set_name": ["x", "y", "x"]}, "already a set named 'x'"),
        ({"splits": [[1, 0]]}, "splits must be"),
    ],
)
def test_a_bad_npz_names_the_cause(tmp_path, arrays, message):
    np.savez(tmp_path / "w.npz", **{"frames": FEATURES} | TABLE | arrays)
    with pytest.raises(InputError, match=message):
        ingest(tmp_path / "w.npz", tmp_path / "s")


@pytest.mark.parametrize("damage", [lambda b: b[:-50], lambda b: b[:2000] + b"?" + b[2001:]])
def test_a_damaged_npz_is_refused(tmp_path, damage):
    np.savez(path := tmp_path / "w.npz", frames=IMAGES, **TABLE)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=r"Cannot read .*w\.npz"):
        ingest(path, tmp_path / "s")


def test_embeddings_in_a_tree_a_set_or_a_frame_to_a_file(tmp_path):
    (tmp_path / "in/007/1").mkdir(parents=True)
    (tmp_path / "in/b").mkdir()
    np.save(tmp_path / "in/007/0.npy", FEATURES[:2])
    np.savez(tmp_path / "in/b/0.npz", FEATURES[2:3])
    for name, row in zip((8, 9, 10), FEATURES[3:], strict=True):
        np.save(tmp_path / f"in/007/1/{name}.npy", row)
    stored = contents(ingest(tmp_path / "in", tmp_path / "s"))
    assert_same_sets(stored, dict(sorted(by_name(FEATURES).items())))
    np.save(tmp_path / "in/b/1.npy", FEATURES[:, :5])
    with pytest.raises(InputError, match="Set b/1 holds 5 features"):
        ingest(tmp_path / "in", tmp_path / "s", append=True)


@pytest.mark.parametrize(("white", "error"), [(1, 0.03), (255, 4), (65535, 300)])
def test_floats_a_little_outside_their_range_keep_their_grey_levels(tmp_path, white, error):
    given, expected = IMAGES * (white / 255), IMAGES.copy()
    given[0, 0, :2], expected[0, 0, :2] = (-error - 0.001, white + error), (0, 255)
    np.testing.assert_array_equal(ingest([given], tmp_path / "s").frames, expected)


def test_floats_of_no_usual_range_are_stretched(tmp_path):
    full = np.linspace(0, 255, 256).reshape(1, 16, 16)
    np.testing.assert_array_equal(ingest([full / 80], tmp_path / "s").frames, full)


@pytest.mark.parametrize("channels", [0, 3, 4])
def test_single_photos_as_arrays_are_frames(tmp_path, channels):
    photos = np.stack([IMAGES] * channels, axis=-1) if channels else IMAGES
    (tmp_path / "in/ann/a").mkdir(parents=True)
    for n, photo in enumerate(photos):
        np.save(tmp_path / f"in/ann/a/{n}.npy", photo)
    np.testing.assert_array_equal(ingest(tmp_path / "in", tmp_path / "s").frames, IMAGES)
    np.save(tmp_path / "all.npy", photos)
    sets = ingest(tmp_path / "all.npy", tmp_path / "t", labels=range(6))
    np.testing.assert_array_equal(sets.frames, IMAGES)
    if channels:
        with pytest.raises(InputError, match="in grey"):
            as_sets(photos)


def test_a_still_is_a_still_however_it_is_spelt(tmp_path):
    np.savez(tmp_path / "w.npz", frames=IMAGES, scenario=["Still", "STILLS", "Cam"], **TABLE)
    scenarios = ingest(tmp_path / "w.npz", tmp_path / "s").scenario.values
    assert scenarios.tolist() == ["still", "still", "Cam"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": [None, "a"]}, "Label 0 is None"),
        ({"labels": ["a", np.nan]}, "Label 1 is nan"),
        ({"labels": {"a": 1, "b": 2}}, "labels has 1 entries"),
        ({"rate": np.inf}, "rate must be"),
        ({"rate": "3"}, "rate must be"),
        ({"max_frames": 1.5}, "max_frames must be"),
        ({"size": ("a", "b")}, "size must be"),
        ({"source": {"ann": IMAGES}}, "a list with an array for each set; got dict"),
        ({"source": None}, "a list with an array for each set"),
    ],
)
def test_a_bad_argument_is_named(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        ingest(**{"source": iter([IMAGES, IMAGES]), "store": tmp_path / "s"} | options)


def test_a_matrix_of_embeddings_takes_a_label_for_each_row(tmp_path):
    np.save(tmp_path / "e.npy", FEATURES)
    with pytest.raises(InputError, match="--labels"):
        ingest(tmp_path / "e.npy", tmp_path / "s")
    (tmp_path / "labels.txt").write_text("a\nb\n" * 3)
    sets = ingest(tmp_path / "e.npy", tmp_path / "s", labels=tmp_path / "labels.txt")
    np.testing.assert_array_equal(sets.frames, FEATURES)
    assert sets.subject.values.tolist() == ["a", "b"] * 3


def cell(values, shape=None):
    cells = np.empty(len(values), object)
    for i, value in enumerate(values):
        cells[i] = value
    return cells.reshape(shape or (1, -1))


def columns(frames):
    """As MATLAB's `image(:)` lists the pixels."""
    return np.array([frame.ravel("F") for frame in frames], float).T


@pytest.fixture(params=["v5", "v7.3"])
def write_mat(request, tmp_path):
    def write(name, **variables):
        if request.param == "v5":
            savemat(tmp_path / name, variables)
        else:
            pytest.importorskip("hdf5storage").savemat(
                str(tmp_path / name), variables, store_python_metadata=False
            )
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "form",
    [columns, lambda f: columns(f) / 255, lambda f: columns(f).T, lambda f: f.transpose(1, 2, 0)],
)
def test_cells_of_images_are_read_in_column_order(tmp_path, write_mat, form):
    sets = cell([form(frames) for frames in by_name(IMAGES).values()])
    path = write_mat("sets.mat", ImgData=sets, labels=cell(TABLE["subject"]))
    assert_same_sets(contents(ingest(path, tmp_path / "s")), by_name(IMAGES))


def test_a_size_says_how_columns_fold(tmp_path, write_mat):
    images = IMAGES[:, :12, :5]
    path = write_mat("sets.mat", X=cell([columns(images)] * 2), y=np.array([[4.0, 9.0]]))
    sets = ingest(path, tmp_path / "s", size=(12, 5))
    assert_same_sets(contents(sets), {"4/0": images, "9/0": images})
    with pytest.raises(InputError, match="60 values a frame"):
        ingest(path, tmp_path / "t", size=(30, 30))


def test_the_honda_copy_with_labels_kept_apart(tmp_path, write_mat):
    path = write_mat("honda.mat", data=cell([columns(IMAGES[:2])] * 59))
    with pytest.raises(InputError, match="--labels"):
        ingest(path, tmp_path / "s")
    sets = ingest(path, tmp_path / "s", labels=write_mat("l.mat", gnd=np.arange(59.0) % 20))
    assert (sets.attrs["protocol"], sets.attrs["paper"]) == ("honda", {"sfdl": {"n_atoms": 20}})
    assert "20x20" in sets.attrs["departures"][0]
    assert sets.subject.values[[0, 21]].tolist() == ["0", "1"]


def test_the_mobo_copy_with_a_missing_walk(tmp_path, write_mat):
    walks = [FEATURES.T + n for n in range(100)]
    walks[6] = np.empty((0, 0))
    sets = ingest(write_mat("mobo.mat", data=cell(walks, (25, 4))), tmp_path / "s")
    assert sets.attrs["protocol"] == "mobo"
    assert sets.subject.values[:8].tolist() == list("11112223")
    np.testing.assert_array_equal(as_sets(sets).read()[6], FEATURES + 7)
    assert "99 sets of 25 subjects" in sets.attrs["departures"][-1]


def test_a_cut_or_ambiguous_mat_file_is_refused(tmp_path, write_mat):
    sets = cell([columns(IMAGES)] * 2)
    path = write_mat("two.mat", one=sets, other=sets)
    with pytest.raises(InputError, match=r"one \(1x2 cells\).*--variables"):
        ingest(path, tmp_path / "s")
    path.write_bytes(path.read_bytes()[:-3000])
    with pytest.raises(InputError, match="damaged"):
        ingest(path, tmp_path / "s")
