"""Sweeps on real processes that are killed, stopped, or run side by side."""

import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from uuid import uuid4

import dask
import fsspec
import pytest
from scripted_methods import Scripted

from sfdl_dask import open_results, sweep
from sfdl_dask.errors import Interrupted
from sfdl_dask.evaluation.sweeps import attempts
from sfdl_dask.runtime.cluster import local_cluster
from sfdl_dask.runtime.resources import Cost

# Checkpoints after every iteration let the fits be short.
COMMAND = """
from sfdl_dask.evaluation.sweeps import attempts
attempts.CHECKPOINT_SECONDS = 0
from sfdl_dask.cli.main import main
main()
"""


def write_sweep(folder, store, grid, folds="[0, 1, 2]"):
    (folder / "grid.toml").write_text(f"""stores = ['{store}']
        folds = {folds}
        [[method]]
        name = "sfdl"
        preset = "paper"
        set = {{ n_atoms = 2, n_components = 8, frame_size = "8x8", tol = 0 }}
        grid = {{ {grid} }}""")
    return folder / "grid.toml"


@contextmanager
def started(*args, until):
    """The command as a process of its own, once `until()` is true."""
    with subprocess.Popen([sys.executable, "-c", COMMAND, *map(str, args)]) as process:
        try:
            deadline = time.monotonic() + 180
            while not until():
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.01)
            yield process
        finally:
            process.kill()


def same_figures(first, second):
    return all(first[name].equals(second[name]) for name in ("status", "score", "objective"))


def test_a_sweep_killed_with_sigkill_resumes_without_redoing_cells(clips, tmp_path):
    file = write_sweep(tmp_path, clips, "graph_weight = [0.5, 1, 2], max_iter = [2, 4]")
    out = tmp_path / "out"
    with started("sweep", file, out, until=lambda: any(out.glob("cells/*.json"))):
        pass
    saved = {path: path.stat().st_mtime_ns for path in out.glob("cells/*.json")}
    killed = open_results(out)
    assert (killed.done, killed.failed, killed.missing) == (len(saved), 0, 18 - len(saved))
    assert killed.missing

    resumed, kept = sweep(file, out), killed.status == "done"
    assert resumed.finished[kept].equals(killed.finished[kept])
    assert saved == {path: path.stat().st_mtime_ns for path in saved}
    assert same_figures(resumed, sweep(file, tmp_path / "undisturbed"))


def test_sigterm_leaves_fits_inside_tasks_resumable(clips, tmp_path, monkeypatch):
    file = write_sweep(tmp_path, clips, "graph_weight = [0.5, 1], max_iter = [60]", folds="[0]")
    out = tmp_path / "out"

    def iterations():
        return [int(record.parent.name) for record in out.glob("checkpoints/*/*/*/record.json")]

    def under_way():
        try:
            return max(iterations(), default=0) >= 3
        except FileNotFoundError:  # a later checkpoint has just replaced it
            return False

    with started("sweep", file, out, until=under_way) as process:
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 75
    reached = max(iterations())
    assert 3 <= reached < 60 and open_results(out).missing == 2

    undisturbed, reported = sweep(file, tmp_path / "undisturbed"), []
    monkeypatch.setattr(
        "sfdl_dask.methods.sfdl.paper.solver.report", lambda _, done, *__: reported.append(done)
    )
    assert same_figures(sweep(file, out), undisturbed)
    assert len(reported) <= 2 * 61 - reached
    assert not any(out.glob("checkpoints/*"))


def test_a_fit_resumes_from_results_that_are_not_on_a_disk(clips, tmp_path, monkeypatch):
    file = write_sweep(tmp_path, clips, "max_iter = [2, 6]", folds="[0]")
    undisturbed, out = sweep(file, tmp_path / "undisturbed"), f"memory://{uuid4().hex}"
    monkeypatch.setattr(attempts, "CHECKPOINT_SECONDS", 0)

    def stop(_, done, *__):
        if done == 4:
            raise Interrupted

    monkeypatch.setattr("sfdl_dask.methods.sfdl.paper.solver.report", stop)
    with pytest.raises(Interrupted):
        sweep(file, out)
    assert (open_results(out).done, open_results(out).missing) == (1, 1)

    reported = []
    monkeypatch.setattr(
        "sfdl_dask.methods.sfdl.paper.solver.report", lambda _, done, *__: reported.append(done)
    )
    assert same_figures(sweep(file, out), undisturbed) and reported == [4, 5, 6]
    assert not fsspec.filesystem("memory").find(f"{out}/checkpoints")


def test_two_jobs_on_one_folder_agree(clips, tmp_path, monkeypatch):
    file = write_sweep(tmp_path, clips, "graph_weight = [0.5, 1], max_iter = [8]", folds="[0, 1]")
    alone = sweep(file, tmp_path / "alone")
    monkeypatch.setattr(attempts, "CHECKPOINT_SECONDS", 0)
    with ThreadPoolExecutor(2) as jobs:
        both = list(jobs.map(sweep, [file] * 2, [tmp_path / "out"] * 2))
    assert all(same_figures(cells, alone) for cells in (*both, open_results(tmp_path / "out")))


def test_one_worker_neither_deadlocks_nor_fails_a_cell_by_dying(scripted, tmp_path):
    config = scripted({"trouble": ["die", ""], "seconds": [0.01]})
    large = {**config["method"][0], "label": "large", "grid": {"pull": 0.1, "seconds": 1000}}
    config["method"].append(large)
    with dask.config.set({"distributed.scheduler.allowed-failures": 0}), local_cluster(1):
        cells = sweep(config, tmp_path / "out")
    assert len(scripted.events("death")) == 1
    assert (cells.done, cells.failed, cells.missing) == (9, 0, 0)


def test_small_fits_run_on_both_workers(scripted, client, tmp_path):
    cells = sweep(
        scripted({"pull": [i / 100 for i in range(12)], "max_iter": 30}), tmp_path / "out"
    )
    assert len({event["pid"] for event in scripted.events("iteration")}) == 2
    assert len(scripted.events("centres")) == 3 and set(cells.cores.to_numpy()) == {1}


def test_a_lost_scheduler_fails_no_cell(scripted, client, tmp_path, monkeypatch):
    def lose_the_scheduler(*_):
        client.close()
        raise RuntimeError("whatever Dask raises then")

    monkeypatch.setattr(Scripted, "decision_function", lose_the_scheduler)
    with pytest.raises(RuntimeError, match="whatever"):
        sweep(scripted({}, folds=[0]), tmp_path / "out")
    assert open_results(tmp_path / "out").status.item() == "missing"


@pytest.mark.slow
def test_a_cell_that_kills_its_workers_stays_missing_and_is_named(scripted, tmp_path, caplog):
    config = scripted({"trouble": ["always die", ""]}, folds=[0])
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        local_cluster(1),
        pytest.raises(Interrupted),
    ):
        sweep(config, tmp_path / "out")
    assert open_results(tmp_path / "out").status.values.tolist() == ["missing", "done"]
    assert "trouble=always die" in caplog.text


def test_a_fit_too_large_for_the_machine_fails_alone_before_it_starts(
    scripted, tmp_path, monkeypatch
):
    monkeypatch.setattr(Scripted, "cost", lambda self, _: Cost(0.01, 1e18 * self.pull))
    cells = sweep(scripted({"pull": [0, 0.5]}, folds=[0]), tmp_path / "out")
    assert cells.status.values.tolist() == ["done", "failed"] and "GB" in cells.error[1].item()
    assert len(scripted.events("iteration")) == 1


def test_a_damaged_checkpoint_is_dropped_and_the_fit_starts_again(clips, tmp_path, monkeypatch):
    file, out = write_sweep(tmp_path, clips, "max_iter = [4]", folds="[0]"), tmp_path / "out"
    monkeypatch.setattr(attempts, "CHECKPOINT_SECONDS", 0)

    def stop(_, done, *__):
        if done == 3:
            raise Interrupted

    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr("sfdl_dask.methods.sfdl.paper.solver.report", stop)
        sweep(file, out)
    next(out.glob("checkpoints/**/*.npz")).write_bytes(b"")
    assert same_figures(sweep(file, out), sweep(file, tmp_path / "undisturbed"))
