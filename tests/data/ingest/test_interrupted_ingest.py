import signal
import subprocess
import sys

import pytest
from media import assert_same_sets, contents, pattern, save, write_tree

from sfdl_dask import InputError, ingest, open_sets
from sfdl_dask.data.ingest import batches, writer
from sfdl_dask.data.store import contents as store
from sfdl_dask.runtime import storage

KILLED_AFTER_TWO_BATCHES = """
import os, signal, sys
from sfdl_dask import ingest
from sfdl_dask.data.ingest import batches
from sfdl_dask.runtime.tasks import inline

def write_group(*args, like, real=batches.write_group, calls=[]):
    if len(calls) == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    calls.append(real(*args, like))

batches.BATCH_FRAMES, batches.write_group = 3, write_group
with inline():
    ingest(*sys.argv[1:])
"""


@pytest.fixture(autouse=True)
def prepared(monkeypatch):
    """The clips that are decoded, in batches of one."""
    names, real = [], batches.prepare_batch

    def prepare_batch(clips, *args):
        names.extend(clip.name for clip in clips)
        return real(clips, *args)

    monkeypatch.setattr(batches, "BATCH_FRAMES", 3)
    monkeypatch.setattr(batches, "prepare_batch", prepare_batch)
    return names


def test_a_killed_ingest_says_so_and_a_rerun_continues(tmp_path, prepared):
    expected = write_tree(tmp_path / "in")
    command = [sys.executable, "-c", KILLED_AFTER_TWO_BATCHES, tmp_path / "in", tmp_path / "s"]
    assert subprocess.run(command).returncode == -signal.SIGKILL
    with pytest.raises(InputError, match="incomplete"):
        open_sets(tmp_path / "s")
    assert_same_sets(contents(ingest(tmp_path / "in", tmp_path / "s")), expected)
    assert len(prepared) == 2


def test_a_file_that_changed_since_is_read_again(tmp_path, prepared):
    expected = write_tree(tmp_path / "in")
    ingest(tmp_path / "in", tmp_path / "s")
    prepared.clear()
    expected["bob/a"][1] = pattern(3)
    save(tmp_path / "in/bob/a/1.png", pattern(3))
    assert_same_sets(contents(ingest(tmp_path / "in", tmp_path / "s", overwrite=True)), expected)
    assert prepared == ["bob/a"]


@pytest.mark.parametrize("mode", ["append", "overwrite"])
def test_stopping_at_any_write_leaves_the_old_store_whole(tmp_path, monkeypatch, mode):
    old = write_tree(tmp_path / "old", ["ann"], ["a"])
    new = write_tree(tmp_path / "new", ["bob"], ["a"])
    ingest(tmp_path / "old", tmp_path / "s")
    real = storage.rename
    for stop_at in ("parts/zarr.json", "/parts/", "/index-", "s/zarr.json"):

        def rename(draft, url, stop_at=stop_at):
            if stop_at in url and url.endswith("parts/zarr.json") == stop_at.startswith("parts"):
                raise KeyboardInterrupt
            real(draft, url)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(storage, "rename", rename)
            ingest(tmp_path / "new", tmp_path / "s", **{mode: True})
        assert_same_sets(contents(tmp_path / "s"), old)
    final = ingest(tmp_path / "new", tmp_path / "s", **{mode: True})
    assert_same_sets(contents(final), old | new if mode == "append" else new)
    assert len(list(tmp_path.glob("s/index-*"))) == 1


def test_an_append_that_another_has_overtaken_is_refused(tmp_path, monkeypatch):
    trees = {name: write_tree(tmp_path / name, [name], ["a"]) for name in ("ann", "bob", "cy")}
    ingest(tmp_path / "ann", tmp_path / "s")

    def commit_after_a_rival(*args, **kwargs):
        monkeypatch.setattr(writer, "commit", store.commit)
        ingest(tmp_path / "bob", tmp_path / "s", append=True)
        return store.commit(*args, **kwargs)

    monkeypatch.setattr(writer, "commit", commit_after_a_rival)
    with pytest.raises(InputError, match="Another run"):
        ingest(tmp_path / "cy", tmp_path / "s", append=True)
    final = ingest(tmp_path / "cy", tmp_path / "s", append=True)
    assert_same_sets(contents(final), trees["ann"] | trees["bob"] | trees["cy"])
