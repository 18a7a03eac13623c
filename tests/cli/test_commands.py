"""The commands from end to end, and what a user sees of them."""

import io
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from media import pattern, save

from sfdl_dask import InputError, __version__, load_model, open_sets, simulate
from sfdl_dask.cli.options import parse_settings
from sfdl_dask.cli.output import progress_bars
from sfdl_dask.cli.running import parse_time_limit, running
from sfdl_dask.data.inputs import as_sets
from sfdl_dask.errors import Interrupted
from sfdl_dask.runtime.progress import report


def test_the_demo_keeps_a_store_and_a_model_that_work(sfdl, tmp_path):
    ran = sfdl("demo", "--keep", tmp_path, "--json")
    assert ran.status == 0, ran.err
    assert json.loads(ran.out)["mean"] > 0.9 and "J = " in ran.err
    assert load_model(tmp_path / "model.zarr").score(tmp_path / "faces.zarr") > 0.9
    assert sfdl("demo", "--keep", tmp_path).status == 2


@pytest.mark.parametrize(("name", "least"), [("pie", 0.8), ("eth80", 0.8)])
def test_a_trained_fold_identifies_as_evaluate_reports(name, least, workload, sfdl, tmp_path):
    def run(*args):
        ran = sfdl(*args, "--json")
        assert ran.status == 0, ran.err
        return json.loads(ran.out)

    arrays, store, model = workload(name), tmp_path / "store.zarr", tmp_path / "model.zarr"
    np.savez(tmp_path / "sets.npz", **arrays)
    assert run("ingest", tmp_path / "sets.npz", store)["frames"] == len(arrays["frames"])
    run("train", store, model, "--fold", 0)
    named = np.array([found["subject"] for found in run("identify", model, store)])
    right = (named == open_sets(store)["subject"].values)[~arrays["splits"][0]].mean()
    assert right > least
    assert run("evaluate", store, "--fold", 0)["folds"] == [pytest.approx(right)]


def test_help_is_whole_and_imports_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "sfdl_dask", "--help"]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "..." not in ran.stdout.partition("Commands:")[2] and "identify" in ran.stdout
    imported = {line.split()[-1] for line in ran.stderr.splitlines()}
    assert "typer" in imported and not imported & {"numpy", "dask", "fsspec"}


def test_version(sfdl):
    assert sfdl("--version").out == f"sfdl_dask {__version__}\n"


def test_a_terminal_shows_the_bars_of_running_work_only(monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    with progress_bars():
        report("fit", 1, None, "start")
        report("SFDL", 3, 3, "J = 1")
        report("cells", 1, 5)
        report("SFDL", 1, 3, "J = [2]")
        screen.seek(0), screen.truncate()
    last = screen.getvalue()
    assert "cells 1/5" in last and "SFDL 1/3 J = [2]" in last and "fit" not in last


def test_paths_in_place_of_frames_are_pointed_to_the_reader():
    with pytest.raises(InputError, match="read_probes"):
        as_sets(["unknown.mp4"])


@pytest.mark.parametrize("labels", [["a", None], ["a", np.nan], [1, np.nan], pd.array([1, None])])
def test_a_gap_in_the_labels_is_refused(labels):
    with pytest.raises(InputError, match="Set 1 has"):
        as_sets(np.ones((2, 3, 4)), labels)


def test_labels_may_be_bytes_or_sound_like_gaps():
    for labels in (["Zoë", "nan"], ["Zoë".encode(), b"nan"]):
        assert as_sets(np.ones((2, 3, 4)), labels).subjects.tolist() == ["Zoë", "nan"]


@pytest.mark.parametrize(
    ("text", "value"),
    [('"LPQ"', "LPQ"), ("lpq+gabor", "lpq+gabor"), ("2020-01-01", "2020-01-01"), ("True", True),
     ("false", False), ("None", None), ("1E-3", 0.001), ("[30, 20]", [30, 20])],
)  # fmt: skip
def test_settings_as_people_type_them(text, value):
    assert parse_settings([f"name={text}"]) == {"name": value}


def test_a_second_ctrl_c_lets_the_clean_up_finish():
    before, cleaned = signal.signal(signal.SIGINT, signal.default_int_handler), False
    with pytest.raises(Interrupted), running():
        try:
            signal.raise_signal(signal.SIGINT)
        finally:
            signal.raise_signal(signal.SIGINT)
            cleaned = True
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler and cleaned


def test_a_stop_that_lands_in_a_finaliser_is_not_lost():
    class Finalised:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    with pytest.raises(Interrupted), running():
        Finalised()
        time.sleep(20)


def test_a_stop_that_was_swallowed_can_be_repeated():
    with pytest.raises(Interrupted), running():
        with suppress(Interrupted):
            signal.raise_signal(signal.SIGTERM)
        signal.raise_signal(signal.SIGTERM)


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [("90", 90), (" 1.5 M", 90), ("1:30:00", 5400), ("1-00:00:01", 86401), ("0", 0)],
)
def test_time_limits_as_people_type_them(typed, seconds):
    assert parse_time_limit(typed) == seconds


@pytest.mark.parametrize("typed", ["1:30", "-5", "2w", ""])
def test_unclear_time_limits_are_refused(typed):
    with pytest.raises(InputError, match="--time-limit takes"):
        parse_time_limit(typed)


def test_a_gallery_keeps_people_who_have_no_still(sfdl, tmp_path):
    store, model = tmp_path / "store", tmp_path / "model"
    first, second, _ = as_sets(simulate(store, subjects=3, clips=1, frames=4)).read()
    save(tmp_path / "gallery/ann/0.png", first[0])
    for i, frame in enumerate(second):
        save(tmp_path / f"gallery/bob/{i}.png", frame)
    assert sfdl("train", store, model, "--method=msm").status == 0
    ran = sfdl("identify", model, store, "--gallery", tmp_path / "gallery", "--json")
    assert [found["subject"] for found in json.loads(ran.out)[:2]] == ["ann", "bob"]


def test_identify_after_train_compiles_nothing_and_imports_little(tmp_path):
    def run(*args):
        command = [sys.executable, "-X", "importtime", "-m", "sfdl_dask", *args]
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
        ran = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert ran.returncode == 0, ran.stderr
        return set(tmp_path.rglob("*.nbc")), {line.split()[-1] for line in ran.stderr.splitlines()}

    simulate(tmp_path / "store", subjects=3, clips=1, frames=6)
    compiled, _ = run("train", "store", "model", "--method=ahisd")  # its fit solves nothing
    later, imported = run("identify", "model", "store")
    assert later == compiled != set() and "sklearn.utils" in imported
    assert "distributed" not in imported


def test_running_out_of_memory_is_one_message(sfdl, monkeypatch):
    monkeypatch.setattr("sfdl_dask.cli.commands.info._describe", lambda *_: np.empty(1 << 58))
    ran = sfdl("info", "anything")
    assert ran.status == 2 and ran.err.startswith("Error: out of memory. Unable to allocate")


def test_accents_in_two_spellings_are_one_scenario_and_print_in_ascii(sfdl, tmp_path):
    for i in range(2):
        save(tmp_path / f"{i}.png", pattern(i))
    rows = "path,subject,scenario\n0.png,a,caf\xe9\n1.png,a,cafe\u0301\n"
    (tmp_path / "manifest.csv").write_text(rows, "utf-8")
    assert sfdl("ingest", tmp_path / "manifest.csv", tmp_path / "store").status == 0
    command = [sys.executable, "-m", "sfdl_dask", "info", tmp_path / "store"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert rb"caf\xe9=1" in printed


def test_a_stopped_command_waits_for_no_thread(tmp_path):
    simulate(tmp_path / "store", subjects=3, clips=2, frames=4)
    (tmp_path / "mine.py").write_text(
        "import contextlib, os, signal, time\n"
        "from sfdl_dask import Identifier, Stage, map_sets\n"
        "def wait(frames):\n"
        "    with contextlib.suppress(FileExistsError):  # a second signal would kill\n"
        "        os.mkdir('signalled')\n"
        "        os.kill(os.getpid(), signal.SIGTERM)\n"
        "    time.sleep(600)\n"
        "def fit(sets):\n"
        "    return map_sets(wait, sets)\n"
        "class Slow(Identifier):\n"
        "    def stages(self, sets):\n"
        "        return Stage('slow', fit, sets)\n"
        "    def decision_function(self, probes):\n"
        "        pass\n"
    )
    command = [sys.executable, "-m", "sfdl_dask", "evaluate", "store", "--method", "mine:Slow"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=200)
    assert ran.returncode == 75, ran.stderr
