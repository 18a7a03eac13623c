"""Several writers and readers at once."""

import errno
import os
import shutil
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from sfdl_dask import SFDL, InputError, as_sets, checkpointing, ingest, load_model, open_sets
from sfdl_dask.data.store import commit as records
from sfdl_dask.runtime import checkpoints, commit, storage
from sfdl_dask.runtime.progress import watching

MODEL = Path(__file__).parents[1] / "samples/models-format-1/sfdl-paper"
everywhere = pytest.mark.parametrize("place", ["disk", "s3", "ftp"], indirect=True)


def add(store, name, **how):
    frames = np.random.default_rng(list(name.encode())).normal(size=(3, 4))
    return ingest([frames], store, labels=[name], **how)


def people(store):
    """Those whose frames can all be read."""
    sets = as_sets(store)
    sets.read()
    return sets.subjects.tolist()


def once_before(monkeypatch, module, name, rival):
    """Run `rival` just before the next call of a function."""
    real = getattr(module, name)

    def interrupted(*args, **named):
        monkeypatch.setattr(module, name, real)
        rival()
        return real(*args, **named)

    monkeypatch.setattr(module, name, interrupted)


@pytest.fixture
def without_locks(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", refuse)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("place", "locks", "seed", "successes"),
    [
        ("disk", "working", 0, 5),
        ("disk", "refused", 1, 3),
        slow("disk", "working", 2, 30),
        slow("disk", "refused", 3, 10),
        slow("disk", "ignored", 4, 10),
        slow("s3", "working", 5, 4),
        slow("ftp", "working", 6, 2),
    ],
    indirect=["place"],
)
def test_every_write_that_reported_success_is_there(place, locks, seed, successes, host):
    add(f"{place}/store", "first")
    load_model(MODEL).save(f"{place}/model")
    script = Path(__file__).with_name("crowd.py")
    crowd = host.run(sys.executable, script, place, seed, successes, locks, seconds=500)
    names = defaultdict(set)
    for action, outcome, name in map(str.split, crowd.out.splitlines()):
        assert outcome != "failed", crowd.err
        names[action, outcome].add(name)
    stored, saved = set(people(f"{place}/store")), load_model(f"{place}/model").recipe_["names"]
    assert names["append", "succeeded"] and names["append", "succeeded"] <= stored
    assert names["change", "succeeded"] | names["change_unguarded", "succeeded"] <= set(saved)
    refused = names["append", "refused"] | names["change", "refused"]
    assert not (refused | names["change_unguarded", "refused"]) & {*stored, *saved}
    if locks == "working" and "://" not in place:
        assert not refused


@everywhere
def test_no_update_of_a_record_is_lost(place):
    def count(_):
        commit.update(f"{place}/count", lambda old: b"%d" % (int(old or 0) + 1))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(count, range(9)))
    assert storage.read_file(f"{place}/count") == b"9"
    assert storage.names(place) == ["count"]


@pytest.mark.parametrize("place", ["s3"], indirect=True)
@pytest.mark.parametrize("first", [None, b"old "])
def test_s3_itself_refuses_a_write_over_a_later_record(place, first, monkeypatch):
    url = f"{place}/record"
    fs, path = storage.filesystem(url)
    commit.update(url, lambda _: first)
    once_before(monkeypatch, fs, "pipe_file", lambda: fs.pipe_file(path, b"rival "))
    commit.update(url, lambda old: (old or b"") + b"mine")
    assert storage.read_file(url) == b"rival mine"


@pytest.mark.parametrize("place", ["disk", "s3"], indirect=True)
def test_appends_queue_even_behind_a_killed_one(place, host, monkeypatch):
    hold = f"""
from sfdl_dask.runtime.commit import locked
with locked({place!r}):
    print("held", flush=True), __import__("time").sleep(600)"""
    holder = host.start(sys.executable, "-c", hold)
    holder.until(lambda: "held" in holder.out)
    monkeypatch.setattr(commit, "LEASE_SECONDS", 3.0 if "://" in place else 600)
    with ThreadPoolExecutor(2) as pool:
        appends = [pool.submit(add, place, name, append=True) for name in "ab"]
        with pytest.raises(TimeoutError):
            appends[0].result(0.3)
        holder.popen.kill()
        for append in appends:
            append.result()
    assert sorted(people(place)) == ["a", "b"]
    assert commit.LOCK not in storage.names(place)


@pytest.mark.parametrize("how", ["append", "overwrite"])
def test_without_locks_the_loser_is_refused_and_deletes_nothing(
    how, without_locks, tmp_path, monkeypatch
):
    add(tmp_path, "a")
    winners = set()

    def win():
        add(tmp_path, "b", append=True)
        winners.update(path for path in tmp_path.rglob("*") if path.is_file())

    once_before(monkeypatch, records.Format, "commit", win)
    with pytest.raises(InputError, match="Another run"):
        add(tmp_path, "c", **{how: True})
    assert people(tmp_path) == ["a", "b"]
    assert all(path.exists() for path in winners - {tmp_path / commit.LOCK})


def test_without_locks_a_slow_cleaner_spares_the_next_write(without_locks, tmp_path, monkeypatch):
    """The next write even brings back the very frames that are being deleted."""
    add(tmp_path, "a")
    once_before(monkeypatch, records, "_remove_all", lambda: add(tmp_path, "a", append=True))
    add(tmp_path, "b", overwrite=True)
    assert people(tmp_path) == ["b", "a"]


def test_a_loaded_model_replaces_only_what_it_was_loaded_from(tmp_path):
    shutil.copytree(MODEL, tmp_path / "m")
    (tmp_path / "link").symlink_to(tmp_path / "m")
    early, late = load_model(tmp_path / "link"), load_model(tmp_path / "m")
    late.save(tmp_path / "m", overwrite=True)
    late.forget(late.classes_[0]).save(tmp_path / "m", overwrite=True)
    early.save(tmp_path / "copy")
    with pytest.raises(InputError, match="Another run"):
        early.save(tmp_path / "m", overwrite=True)
    assert load_model(tmp_path / "m").classes_.tolist() == late.classes_.tolist()
    early.set_params(max_iter=0).fit(FACES, ["a", "a", "b", "b"]).save(
        tmp_path / "m", overwrite=True
    )
    assert load_model(tmp_path / "m").classes_.tolist() == ["a", "b"]


def test_a_reader_whose_arrays_are_replaced_gets_the_new_ones(tmp_path, monkeypatch):
    add(tmp_path, "a")
    once_before(monkeypatch, records, "_read_array", lambda: add(tmp_path, "b", overwrite=True))
    assert people(tmp_path) == ["b"]


def test_open_sets_outlast_an_append_and_tell_of_an_overwrite(tmp_path):
    frames = add(tmp_path, "a")["frames"].to_numpy()
    lazy = open_sets(tmp_path)
    add(tmp_path, "b", append=True)
    np.testing.assert_array_equal(lazy["frames"], frames)
    add(tmp_path, "c", overwrite=True)
    with pytest.raises(InputError, match="overwritten after it was opened"):
        lazy["frames"].to_numpy()


FACES = list(np.random.default_rng(0).integers(0, 255, (4, 12, 8, 8), np.uint8))


@pytest.mark.parametrize("step", ["write_atomically", "update", "read_file"])
@pytest.mark.parametrize("rival", ["is ahead", "has finished"])
def test_a_fit_survives_another_run_that_deletes_its_checkpoint(step, rival, tmp_path, monkeypatch):
    def fit():
        settings = {"n_atoms": 2, "n_components": 5, "max_iter": 3, "tol": 0}
        return SFDL.paper(**settings).fit(FACES, ["a", "a", "b", "b"]).fitted

    def delete():
        [folder] = tmp_path.iterdir()
        shutil.rmtree(folder)
        if rival == "is ahead":
            (folder / "3").mkdir(parents=True)

    def watch(label, done, total, detail):
        if total and done == 1:
            once_before(monkeypatch, checkpoints, step, delete)

    monkeypatch.setattr(checkpoints, "current_client", object)  # only a cluster reads them back
    with checkpointing(tmp_path), watching(watch):
        disturbed = fit()
    np.testing.assert_equal(disturbed, fit())


@pytest.mark.slow
def test_two_trains_of_one_fit_share_a_checkpoint_folder(host, tmp_path):
    ingest(FACES, tmp_path / "store", labels=["a", "a", "b", "b"])
    options = ["--preset=paper", "--set=n_atoms=2", "--set=max_iter=150", "--set=tol=0"]
    train = [sys.executable, "-m", "sfdl_dask", "train", tmp_path / "store", *options]
    runs = [host.start(*train, tmp_path / n, "--checkpoint", tmp_path / "saved") for n in "xy"]
    assert [run.wait(500) for run in runs] == [0, 0], [run.err for run in runs]
    np.testing.assert_equal(*(load_model(tmp_path / n).fitted for n in "xy"))
    assert not (tmp_path / "saved").exists()


@pytest.mark.parametrize("how", ["append", "overwrite", "model"])
def test_a_power_cut_cannot_take_the_old_contents_and_the_new(how, tmp_path, monkeypatch):
    def write():
        if how == "model":
            return load_model(MODEL).save(place, overwrite=True)
        return add(place, next(people), **{how: place.exists()})

    def files():
        return {path.stat().st_ino: path for path in place.rglob("*") if path.is_file()}

    def rename(source, target, real=storage.rename):
        if Path(target) == place / "zarr.json":
            at_the_switch.update(flushed)
        real(source, target)

    place, people, flushed, at_the_switch = tmp_path / "place", iter("ab"), set(), set()
    write()
    old = set(files().values()) - {place / "zarr.json"}
    monkeypatch.setattr(os, "fsync", lambda file: flushed.add(os.fstat(file.fileno()).st_ino))
    monkeypatch.setattr(storage, "rename", rename)
    write()
    new = {inode for inode, path in files().items() if path not in old}
    assert len(new) > 5 and new <= at_the_switch


def test_a_slow_copy_on_an_object_store_undoes_no_other_commit(tmp_path, monkeypatch):
    def copy(fs, source, target):
        monkeypatch.undo()
        content = fs.cat_file(source)
        rival.append(pool.submit(commit.update, url, lambda old: old + b"2"))
        wait(rival, timeout=0.5)
        fs.pipe_file(target, content)

    url, rival = f"memory://{tmp_path.name}/record", []
    storage.write_atomically(url, b"0")
    monkeypatch.setattr(MemoryFileSystem, "cp_file", copy)
    with ThreadPoolExecutor(1) as pool:
        assert commit.update(url, lambda old: old + b"1") and rival[0].result()
    assert storage.read_file(url) == b"012"


def test_an_object_store_is_rid_of_a_killed_writers_draft(tmp_path, monkeypatch):
    monkeypatch.setattr(commit, "LEASE_SECONDS", 0.1)
    folder = f"memory://{tmp_path.name}"
    storage.write_atomically(f"{folder}/.record.1{storage.PARTIAL}", b"killed")
    assert commit.update(f"{folder}/record", lambda _: b"new")
    assert storage.names(folder) == ["record"]
