"""Who may read what we write."""

import os
import stat

import pytest

from sfdl_dask import SFDL, checkpointing, ingest, load_model, simulate

QUICK = {"n_atoms": 2, "n_components": 5, "max_iter": 1}


@pytest.fixture
def umask(request):
    before = os.umask(request.param)
    yield request.param
    assert os.umask(before) == request.param


def under(*values):
    return pytest.mark.parametrize("umask", values, indirect=True, ids=oct)


def modes(folder):
    return {stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.rglob("*"))}


def small_store(store):
    simulate(store, subjects=2, clips=4, frames=4, size=(16, 16))
    return store


@under(0o000, 0o022, 0o077)
def test_others_get_nothing_and_the_group_follows_the_umask(umask, tmp_path, sfdl):
    out = tmp_path / "out"
    store = small_store(out / "store")
    with checkpointing(out / "checkpoints"):
        SFDL.paper(**QUICK).fit(store).save(out / "model")
    for command in (
        ["evaluate", store, "--method=msm", "--results", out / "results"],
        ["report", out / "results", out / "tables/report.csv"],
        ["info", store, "--sheet", out / "sheet.png"],
    ):
        assert (ran := sfdl(*command)).status == 0, ran.err
    assert list(out.glob("checkpoints/*/1/*.npz"))
    assert modes(out) == {0o770 & ~umask, 0o660 & ~umask}


@under(0o077)
def test_workers_with_a_wider_umask_open_nothing(client, umask, tmp_path):
    before = client.run(os.umask, 0)
    try:
        with checkpointing(tmp_path / "checkpoints"):
            SFDL.paper(**QUICK).fit(small_store(tmp_path / "store"))
    finally:
        client.run(os.umask, min(before.values()))
    assert modes(tmp_path) == {0o700, 0o600}


@under(0o002)
@pytest.mark.parametrize("narrowed", ["", "zarr.json"], ids=["folder", "record"])
def test_what_a_user_narrowed_stays_so_in_rewrites_and_copies(narrowed, umask, tmp_path, sfdl):
    store, model = small_store(tmp_path / "store"), tmp_path / "model"
    SFDL.paper(**QUICK).fit(store).save(model)
    for path in (store / narrowed, model / narrowed):
        path.chmod(path.stat().st_mode & 0o700)
    old = set(tmp_path.rglob("*"))
    ingest([[[[1] * 16] * 16]], store, labels=["new"], append=True)
    load_model(model).save(tmp_path / "saved")
    assert sfdl("enroll", model, store, "--subject=x", "--out", tmp_path / "copy").status == 0
    assert sfdl("info", store, "--sheet", tmp_path / "sheet.png").status == 0
    SFDL.paper(**QUICK).fit(store).save(model, overwrite=True)
    new = set(tmp_path.rglob("*")) - old | {store / "zarr.json", model / "zarr.json"}
    assert {stat.S_IMODE(path.stat().st_mode) for path in new} == {0o700, 0o600}


@under(0o022)
def test_one_groups_rights_never_pass_to_another(umask, tmp_path, monkeypatch):
    SFDL.paper(**QUICK).fit(small_store(tmp_path / "store")).save(model := tmp_path / "model")
    try:
        for path in (model, *model.rglob("*")):
            os.chown(path, -1, team := max([*os.getgroups(), 4321 * (os.getuid() == 0)]))
    except PermissionError:
        team = os.getgid()
    if team == os.getgid():
        pytest.skip("needs a second group")
    load_model(model).save(tmp_path / "copy")
    assert {path.stat().st_gid for path in (tmp_path / "copy").rglob("*")} == {team}
    assert modes(tmp_path / "copy") == {0o750, 0o640}

    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "chown", refuse)
    load_model(model).save(tmp_path / "outsider")
    assert modes(tmp_path / "outsider") == {0o700, 0o600}
