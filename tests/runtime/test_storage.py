"""Destinations of every kind: odd names, servers, full disks and places that cannot be written."""

import errno

import numpy as np
import pytest

from sfdl_dask import InputError, as_sets, ingest, load_model
from sfdl_dask.runtime import storage
from sfdl_dask.runtime.permissions import Access

FACES = list(np.random.default_rng(0).integers(0, 255, (8, 6, 8, 8), np.uint8))
LABELS = list("aaaabbbb")
QUICK = ["--preset=paper", "--set=n_atoms=2", "--set=n_components=5", "--set=max_iter=1"]


@pytest.fixture
def store(tmp_path):
    ingest(FACES, tmp_path / "store", labels=LABELS)
    return tmp_path / "store"


@pytest.mark.parametrize("place", ["disk", "s3", "ftp"], indirect=True)
def test_everything_is_written_under_a_name_that_looks_like_a_pattern(place, sfdl):
    odd, matched = f"{place}/new/run[1]*", f"{place}/new/run1"
    ingest(FACES, f"{matched}/s", labels=LABELS)
    ingest(FACES[:1], f"{odd}/s", labels=["gone"])
    ingest(FACES[:4], f"{odd}/s", labels=LABELS[:4], overwrite=True)
    ingest(FACES[4:], f"{odd}/s", labels=LABELS[4:], append=True)
    for store in (f"{odd}/s", f"{matched}/s"):
        np.testing.assert_array_equal(as_sets(store).read(), FACES)
    assert len(storage.names(f"{odd}/s/parts")) == 3  # two batches and the group's zarr.json
    for _ in range(2):
        ran = sfdl(
            "train", f"{odd}/s", f"{odd}/m", *QUICK, "--checkpoint", f"{odd}/c", "--overwrite"
        )
        assert ran.status == 0, ran.err
    assert load_model(f"{odd}/m").classes_.tolist() == ["a", "b"]
    assert len(storage.names(f"{odd}/m")) == 2
    ran = sfdl("evaluate", f"{odd}/s", "--method=msm", "--n-folds=2", "--results", f"{odd}/r")
    assert ran.status == 0, ran.err
    assert sfdl("report", f"{odd}/r", f"{odd}/tables/t.md").status == 0
    assert sorted(storage.names(odd)) == ["m", "r", "s", "tables"]


def test_a_folder_marker_on_s3_is_an_empty_folder(s3, sfdl):
    fs, _ = storage.filesystem(s3)
    for name in ("s", "m", "r", "c", "taken", "taken/inner"):
        fs.call_s3("put_object", Bucket="faces", Key=f"made/{name}/", Body=b"")
    ingest(FACES, store := f"{s3}/made/s", labels=LABELS)
    assert sfdl("train", store, f"{s3}/made/m", *QUICK, f"--checkpoint={s3}/made/c").status == 0
    ran = sfdl("evaluate", store, "--method=msm", "--n-folds=2", f"--results={s3}/made/r")
    assert ran.status == 0, ran.err
    with pytest.raises(InputError, match="is not a store"):
        ingest(FACES, f"{s3}/made/taken", labels=LABELS)


@pytest.fixture(params=["under a file", "no such bucket", "read-only account"])
def unwritable(request, tmp_path):
    if request.param == "no such bucket":
        return request.getfixturevalue("s3") + "-absent"
    if request.param == "read-only account":
        return request.getfixturevalue("ftp").replace("writer", "reader") + "/new"
    (tmp_path / "file").touch()
    return f"{tmp_path}/file/new"


def test_an_unwritable_place_is_refused_before_the_work(unwritable, store, sfdl, monkeypatch):
    model, grid = store.with_name("model"), store.with_name("grid.toml")
    grid.write_text(f"stores = ['{store}']\nn_folds = 2\n[[method]]\nname = 'msm'")
    np.savez(store.with_name("in.npz"), frames=FACES[0], set_size=[6], subject=["a"])
    assert sfdl("train", store, model, *QUICK).status == 0
    monkeypatch.setattr("sfdl_dask.runtime.tasks._graph", lambda *_: pytest.fail("work began"))
    for command in (
        ["ingest", store.with_name("in.npz"), f"{unwritable}/s"],
        ["train", store, f"{unwritable}/m"],
        ["train", store, store.with_name("m"), f"--checkpoint={unwritable}/c"],
        ["enroll", model, store, f"--out={unwritable}/m"],
        ["evaluate", store, "--n-folds=2", f"--results={unwritable}/r"],
        ["evaluate", store, "--n-folds=2", f"--checkpoint={unwritable}/c"],
        [
            "evaluate",
            store,
            "--n-folds=2",
            "--results",
            store.with_name("r"),
            f"--checkpoint={unwritable}/c",
        ],
        ["sweep", grid, f"{unwritable}/r"],
        ["sweep", grid, store.with_name("r"), f"--checkpoint={unwritable}/c"],
        ["sweep", grid, store.with_name("r"), f"--csv={unwritable}/t.csv"],
        ["sweep", grid, store.with_name("r"), f"--report={unwritable}/t.md"],
        ["report", store.with_name("r"), f"{unwritable}/t.md"],
    ):
        ran = sfdl(*command)
        assert ran.status == 2 and "cannot be written" in ran.err, (command, ran.err)
        assert "secret" not in ran.err


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("room", [4, 6, 9, 12])
@pytest.mark.parametrize("kind", ["store", "model"])
def test_a_full_disk_leaves_what_was_there_and_no_more(kind, room, store, sfdl, monkeypatch):
    model, create, made = store.with_name("model"), Access.create, []
    assert sfdl("train", store, model, *QUICK).status == 0
    before = files(store.parent)

    def create_while_there_is_room(self, path):
        file = create(self, path)
        made.append(path)
        if len(made) > room:
            file.close()
            raise OSError(errno.ENOSPC, "No space left on device")
        return file

    monkeypatch.setattr(Access, "create", create_while_there_is_room)
    with pytest.raises(OSError, match=f"No space left.*{kind}"):
        if kind == "store":
            ingest([FACES[0] // 2], store, labels=["c"], append=True)
        else:
            load_model(model).save(model, overwrite=True)
    assert files(store.parent) == before


def test_a_finished_model_has_no_other_fit_beside_it(store, sfdl, tmp_path):
    for folder in ("m.checkpoint", "shared"):
        storage.write_atomically(tmp_path / folder / "sfdl-fit-other/1/0.npz", b"people")
    ran = sfdl("train", store, tmp_path / "m", *QUICK, "--checkpoint", tmp_path / "shared")
    assert "shared still holds checkpoints of 1 other fit" in ran.err
    assert sorted(storage.names(tmp_path)) == ["m", "shared", "store"]


@pytest.mark.timeout(20)
@pytest.mark.parametrize(
    "text",
    [
        "a = " + "[" * 10**5 + "]" * 10**5,
        "a = " + "[" * 99 + "]" * 99,
        "a = " + "{a = " * 10**4 + "1" + "}" * 10**4,
        "a" + ".a" * 10**5 + " = 1",
        "[a" + " . 'b'.\"c\"" * 10**5 + "]",
    ],
    ids=range(5),
)
def test_deeply_nested_toml_is_refused(text, tmp_path):
    (tmp_path / "deep.toml").write_text(text)
    with pytest.raises(InputError, match="more than 32 deep"):
        storage.read_toml(tmp_path / "deep.toml")
