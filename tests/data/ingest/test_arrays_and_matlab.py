import numpy as np
import pytest
from media import assert_same_sets, contents, pattern
from scipy.io import loadmat, savemat

from sfdl_dask import InputError, ingest
from sfdl_dask.baselines import MSM, Cosine
from sfdl_dask.data.inputs import as_sets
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


PHOTOS = np.array([pattern(n, (24, 20)) for n in range(6)])
LABELS = np.array([1.0, 1, 2, 2, 3, 3])
NAMES = ["1", "1", "2", "2", "3", "3"]


def stored(path, store, **options):
    sets = ingest(path, store, overwrite=True, **options)
    return sets.frames.values, sets.subject.values.tolist()


def assert_faces(found, faces=PHOTOS):
    np.testing.assert_array_equal(found[0], faces)
    assert found[1] == NAMES


@pytest.mark.parametrize(
    "variables",
    [
        {"x": PHOTOS.transpose(1, 2, 0).astype(float), "label": LABELS[:, None]},
        {"imgs": PHOTOS.transpose(1, 2, 0) / 255, "Y": np.eye(4)[:, LABELS.astype(int)]},
        {"X": np.stack([PHOTOS.transpose(1, 2, 0)] * 3, axis=2), "y": LABELS, "boxes": np.eye(6)},
        {"faces": PHOTOS, "personID": LABELS, "id": np.arange(6.0)},
        {"pictures": cell(PHOTOS), "names": cell([f"{n}.png" for n in range(6)]), "gnd": LABELS},
        {"db": {"data": PHOTOS.transpose(1, 2, 0), "labels": cell(NAMES)}},
    ],
)
def test_pictures_with_labels_as_matlab_users_save_them(tmp_path, write_mat, variables):
    assert_faces(stored(write_mat("a.mat", **variables), tmp_path / "s"))


@pytest.mark.parametrize("form", [lambda c: c.T, lambda c: c / 255, lambda c: np.uint8(c.T)])
def test_fea_and_gnd_are_column_major_faces(tmp_path, write_mat, form):
    path = write_mat("a.mat", fea=form(columns(IMAGES)), gnd=LABELS[:, None])
    assert_faces(stored(path, tmp_path / "s"), IMAGES)
    path = write_mat("b.mat", fea=form(columns(PHOTOS)), gnd=LABELS[:, None])
    assert_faces(stored(path, tmp_path / "s", size=(24, 20)))


@pytest.mark.parametrize(
    ("variables", "options"),
    [
        ({"ETH_train": "a", "ETH_test": "b"}, {"labels": [1, 2, 3]}),
        ({"ETH_train": "a", "ETH_test": "b"}, {"labels": [1, 2, 3] * 2}),
        ({"gallery": "a", "probe": "b", "labels": "y"}, {}),
        ({"Xtr": "a", "Xte": "b", "ytr": "y", "yte": "y"}, {}),
        ({"fea_Train": "rows a", "fea_Test": "rows b", "gnd_Train": "y", "gnd_Test": "y"}, {}),
        ({"p": "a", "q": "b", "u": "y", "v": "y"}, {"variables": "p,q", "labels": "u,v"}),
    ],
)
def test_training_and_test_variables_become_a_split(tmp_path, write_mat, variables, options):
    values = {"y": LABELS[::2], "rows a": columns(IMAGES[:3]).T, "rows b": columns(IMAGES[3:]).T}
    values |= {"a": cell([columns(IMAGES[[n]]) for n in range(3)])}
    values |= {"b": cell([columns(IMAGES[[n]]) for n in range(3, 6)])}
    path = write_mat("a.mat", **{name: values[key] for name, key in variables.items()})
    sets = ingest(path, tmp_path / "s", **options)
    np.testing.assert_array_equal(sets.frames, IMAGES)
    assert sets.subject.values.tolist() == list("123123")
    assert sets.splits.values.tolist() == [[True] * 3 + [False] * 3]


def test_a_cell_of_sets_for_each_person(tmp_path, write_mat):
    people = cell([cell([columns(IMAGES[:2]), columns(IMAGES[2:3])]), cell([columns(IMAGES[3:])])])
    sets = contents(ingest(write_mat("a.mat", data=people), tmp_path / "s"))
    assert_same_sets(sets, {"1/0": IMAGES[:2], "1/1": IMAGES[2:3], "2/0": IMAGES[3:]})


def test_a_struct_array_has_a_set_in_each_element(tmp_path):
    records = np.zeros(6, [("image", object), ("subject", object)])
    for i, name in enumerate(NAMES):
        records[i] = PHOTOS[i], name
    savemat(tmp_path / "a.mat", {"db": records}, do_compression=True)
    assert_faces(stored(tmp_path / "a.mat", tmp_path / "s"))


def test_a_square_matrix_needs_its_axes(tmp_path, write_mat):
    path = write_mat("a.mat", X=FEATURES[:, :6], y=LABELS)
    with pytest.raises(InputError, match=r"two ways.*--axes nd.*--axes dn"):
        ingest(path, tmp_path / "s")
    assert_faces(stored(path, tmp_path / "s", axes="dn"), FEATURES[:, :6].T)


@pytest.mark.parametrize(
    "arrays",
    [
        {"images": PHOTOS / 255, "data": PHOTOS.reshape(6, -1) / 255, "target": LABELS},
        {"X": (PHOTOS[:, None] - 127.5) / 127.5, "y": NAMES, "target_names": ["a", "b", "c"]},
        {"frames": PHOTOS[..., None], "labels": np.array(NAMES, "S")},
        {"x": PHOTOS.transpose(1, 2, 0), "person_id": LABELS},
        {"x_train": PHOTOS[:4], "y_train": LABELS[:4], "x_test": PHOTOS[4:], "y_test": LABELS[4:]},
    ],
)
def test_a_npz_with_its_labels_needs_no_option(tmp_path, arrays):
    np.savez(tmp_path / "a.npz", **arrays)
    assert_faces(stored(tmp_path / "a.npz", tmp_path / "s"))


def test_three_planes_are_colours_or_frames_as_the_user_says(tmp_path):
    np.save(path := tmp_path / "a.npy", np.stack([PHOTOS] * 3, axis=1))
    with pytest.raises(InputError, match=r"3 frames.*--axes nthw.*colour.*--axes nchw"):
        ingest(path, tmp_path / "s", labels=LABELS)
    assert_faces(stored(path, tmp_path / "s", labels=LABELS, axes="nchw"))
    assert_faces(stored(path, tmp_path / "s", labels=LABELS, axes="nthw"), PHOTOS.repeat(3, 0))
    with pytest.raises(InputError, match="--axes nhw does not fit"):
        ingest(path, tmp_path / "s", labels=LABELS, axes="nhw", overwrite=True)


def test_channels_first_photos_in_files_and_lists(tmp_path):
    tinted = np.stack([PHOTOS + 20, PHOTOS, PHOTOS - 20], axis=1)
    with pytest.raises(InputError, match=r"--axes thw.*--axes chw"):
        ingest(list(tinted), tmp_path / "s")
    (tmp_path / "in/ann/a").mkdir(parents=True)
    for n, photo in enumerate(tinted):
        np.save(tmp_path / f"in/ann/a/{n}.npy", photo)
    with pytest.raises(InputError, match="two ways"):
        ingest(tmp_path / "in", tmp_path / "s", skip_bad=True)
    np.testing.assert_array_equal(
        ingest(tmp_path / "in", tmp_path / "s", axes="chw").frames, PHOTOS + 4
    )


def test_floats_are_pictures_or_features_by_their_look(tmp_path):
    noise = np.random.default_rng(0).normal(size=(6, 24, 20)).astype("f4")
    assert_faces(stored(PHOTOS / 255, tmp_path / "s", labels=LABELS))
    assert_faces(stored(noise, tmp_path / "s", labels=LABELS), noise.reshape(-1, 20))
    with pytest.raises(InputError, match=r"--axes nhw.*--axes ntd"):
        ingest(noise % 1, tmp_path / "t")


def test_all_the_sets_of_a_file_share_one_white(tmp_path):
    deep = np.uint16([PHOTOS[0] * 17.0, PHOTOS[0] * 20.0])
    assert deep[0].max() < 4096 < deep[1].max()
    np.savez(tmp_path / "a.npz", frames=deep, set_size=[1, 1])
    for source in (tmp_path / "a.npz", deep):
        darker, lighter = stored(source, tmp_path / "s")[0]
        assert darker.mean() / lighter.mean() == pytest.approx(17 / 20, abs=0.01)


def test_sets_that_cannot_be_stored_can_be_skipped(tmp_path):
    np.savez(
        tmp_path / "w.npz", frames=np.where(FEATURES[2, 0] == FEATURES, np.nan, FEATURES), **TABLE
    )
    sets = ingest(tmp_path / "w.npz", tmp_path / "s", skip_bad=True)
    assert sets.set.values.tolist() == ["007/0", "007/1"]
    assert sets.attrs["skipped"][0]["path"].endswith("w.npz[1]")


@pytest.mark.parametrize(("labels", "message"), [("a A", "is nearly"), ("a \t", "is blank")])
def test_labels_follow_the_rules_of_a_manifest(tmp_path, labels, message):
    with pytest.raises(InputError, match=message):
        ingest(PHOTOS[:2], tmp_path / "s", labels=labels.split(" "))


def test_matlabs_labels_meet_a_stores_names(tmp_path):
    sets, labels = list(np.repeat(IMAGES[[0, 0, 1, 1, 2, 2], None], 2, axis=1)), LABELS
    for names in (labels, list(map(str, labels))):  # "1.0" is what pandas writes
        store = ingest(sets, tmp_path / "s", labels=names, overwrite=True)
        assert MSM().fit(store).score(sets, labels) == 1
    more = ingest([IMAGES], tmp_path / "s", labels=[1], append=True)
    assert more.subject.values[-1] == "1.0"
    assert MSM().fit(sets, labels.astype(int)).predict(sets).tolist() == [1, 1, 2, 2, 3, 3]
    model = Cosine().fit(sets, ["ann", "ann", 2.0, 2, "cy", "cy\u00a0"])
    assert model.enroll(sets[:1], [2.0]).forget(" cy").classes_.tolist() == ["2", "ann"]
    with pytest.raises(InputError, match="'Ann' is nearly 'ann'"):
        model.enroll(sets[:1], ["Ann"])


def test_the_papers_own_files(sfdl, shared, tmp_path):
    yale, eth = shared / "data/matlab/Yale.mat", shared / "data/matlab/demo-ETH.mat"
    assert "60 sets of 15 subjects" in sfdl("ingest", yale, tmp_path / "s", "--sets-of", 3).out
    np.testing.assert_array_equal(contents(tmp_path / "s")["1/1"][0], loadmat(yale)["x"][:, :, 3])
    assert "Accuracy" in sfdl("evaluate", tmp_path / "s", "--method", "msm").out
    sets = ingest(eth, tmp_path / "t", labels=np.arange(40) // 5)
    assert sets.frames.shape == (80 * 41, 20, 20) and sets.splits.values.sum() == 40


def rough(kind):
    rng = np.random.default_rng(0)
    if kind == "counts":
        return rng.poisson(5, (6, 40, 59)).astype(float)
    rectified = rng.standard_normal((6, 50, 128)).clip(0)
    return rectified / np.linalg.norm(rectified, axis=2, keepdims=True) ** (kind == "unit")


@pytest.mark.parametrize("kind", ["counts", "rectified", "unit"])
def test_features_without_a_sign_are_not_taken_for_pictures(tmp_path, kind):
    sets = ingest(given := rough(kind), tmp_path / "s", labels=LABELS)
    np.testing.assert_allclose(sets.frames, np.concatenate(given), rtol=1e-6)


def test_sets_of_flattened_square_frames_stay_features(tmp_path):
    y, x = np.mgrid[:12, :12]
    clip = [np.exp(-((x - 4 - t / 20) ** 2 + (y - 6) ** 2) / 30).ravel() for t in range(60)]
    assert ingest(np.array([clip] * 6), tmp_path / "s", labels=LABELS).frames.shape == (360, 144)
