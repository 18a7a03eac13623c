"""Training is disturbed on real processes, and must end with the undisturbed model."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import psutil
import pytest
from distributed import WorkerPlugin

from sfdl_dask import SFDL, InputError, load_model, simulate
from sfdl_dask.runtime.checkpoints import checkpointing
from sfdl_dask.runtime.cluster import local_cluster
from sfdl_dask.runtime.progress import watching

pytestmark = pytest.mark.usefixtures("spread")

SETTINGS = {"n_atoms": 5, "n_components": 30, "max_iter": 6, "tol": 0, "block_size": 100}
OPTIONS = ["--preset=paper", *(f"--set={name}={value}" for name, value in SETTINGS.items())]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    location = tmp_path_factory.mktemp("failures") / "faces.zarr"
    simulate(location, subjects=6, clips=3, frames=25)
    return location


@pytest.fixture(scope="module")
def assert_undisturbed(store):
    expected = SFDL.paper(**SETTINGS).fit(store).fitted

    def check(model):
        assert model.fitted.keys() == expected.keys()
        for name, value in expected.items():
            np.testing.assert_array_equal(model.fitted[name], value, err_msg=name)

    return check


def at_iteration(iteration, action):
    def watcher(label, done, total, detail):
        if total and done == iteration:
            action()

    return watching(watcher)


def killer(step, marker):
    class Killer(WorkerPlugin):
        """The first worker to begin this step for the third time dies."""

        begun = 0

        def transition(self, key, start, finish, **_):
            if finish == "executing" and key.startswith(step):
                self.begun += 1
                if self.begun >= 3 and not os.path.lexists(marker):
                    marker.touch()
                    os.kill(os.getpid(), signal.SIGKILL)

    return Killer()


@pytest.mark.parametrize("checkpoints", [False, True], ids=["lineage", "checkpoints"])
def test_a_worker_is_killed_in_each_step(checkpoints, store, tmp_path, assert_undisturbed):
    with local_cluster(2) as client:
        for step in ("A-step", "D-step", "W-step"):
            client.wait_for_workers(2)
            before = set(client.nthreads())
            client.register_plugin(killer(step, tmp_path / step), name="killer")
            with checkpointing(tmp_path / f"after-{step}") if checkpoints else nullcontext():
                assert_undisturbed(SFDL.paper(**SETTINGS).fit(store))
            assert before - set(client.nthreads())


@pytest.mark.timeout(120)
def test_a_fit_outlives_all_its_workers(store, assert_undisturbed):
    def kill_all():
        for pid in client.run(os.getpid).values():
            os.kill(pid, signal.SIGKILL)

    with local_cluster(2) as client, at_iteration(2, kill_all):
        assert_undisturbed(SFDL.paper(**SETTINGS).fit(store))


def test_workers_join_and_leave(store, assert_undisturbed):
    seen = []

    def rescale(label, done, total, detail):
        if total and done in (1, 4):
            wanted = {1: 3, 4: 1}[done]
            client.cluster.scale(wanted)
            wait_until(lambda: len(client.nthreads()) == wanted)
            seen.append(wanted)

    with local_cluster(1) as client, watching(rescale):
        assert_undisturbed(SFDL.paper(**SETTINGS).fit(store))
    assert seen == [3, 1]


def test_a_fit_that_cannot_fit_is_refused_before_it_starts():
    frames = [np.zeros((250_000, 2, 2), np.uint8)] * 2
    with local_cluster(1, "1GB"), pytest.raises(InputError, match=r"needs about .* 1\.0 GB"):
        SFDL.paper().fit(frames, ["a", "b"])


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize("make", [SFDL.paper, SFDL], ids=["paper", "default"])
def test_a_fit_resumes_from_its_own_checkpoint_only(make, store, tmp_path):
    def iterations_of(model):
        reported = []
        with (
            checkpointing(tmp_path),
            watching(lambda _, n, total, __: total and reported.append(n)),
        ):
            model.fit(store)
        return reported

    with checkpointing(tmp_path), at_iteration(3, interrupt), pytest.raises(KeyboardInterrupt):
        make(**SETTINGS).fit(store)
    assert iterations_of(make(**SETTINGS | {"n_atoms": 4}))[0] == 0
    resumed, whole = make(**SETTINGS), make(**SETTINGS).fit(store)
    assert iterations_of(resumed) == [3, 4, 5, 6]
    for name, value in whole.fitted.items():
        np.testing.assert_array_equal(resumed.fitted[name], value, err_msg=name)


@pytest.mark.parametrize("name", ["1.npz", "record.json"])
def test_a_damaged_checkpoint_is_named(name, store, tmp_path):
    with checkpointing(tmp_path), at_iteration(2, interrupt), pytest.raises(KeyboardInterrupt):
        SFDL.paper(**SETTINGS).fit(store)
    [part] = tmp_path.glob(f"*/2/{name}")
    part.write_bytes(part.read_bytes()[:-20])
    with checkpointing(tmp_path), pytest.raises(InputError, match=f"{name} is damaged"):
        SFDL.paper(**SETTINGS).fit(store)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


PAUSE_AT_3 = """
from sfdl_dask.runtime import resources
resources.SMALL_SECONDS = 0
from sfdl_dask.methods.sfdl.paper import solver
def report(label, done, *rest):
    if done == 3:
        print("paused", flush=True)
        time.sleep(PAUSE)
solver.report = report
"""

DIE_IN = """
from sfdl_dask.runtime import checkpoints
from sfdl_dask.data.store import commit as records
write = {writer}
def dying(url, *rest, **named):
    if {when}:
        os.kill(os.getpid(), 9)
    write(url, *rest, **named)
{writer} = dying
"""


@contextmanager
def training(arguments, prelude=""):
    """The command in a process of its own, after `prelude` has set a trap in it."""
    program = f"import os, time\n{prelude}\nfrom sfdl_dask.cli.main import main\nmain()"
    with subprocess.Popen(
        [sys.executable, "-c", program, *map(str, arguments)],
        stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True,
    ) as process:  # fmt: skip
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def command(store, tmp_path):
    return ["train", store, tmp_path / "model", "--checkpoint", tmp_path / "saved", *OPTIONS]


@pytest.fixture
def assert_resumes(command, sfdl, assert_undisturbed):
    def check(iteration, *options):
        result = sfdl(*command, *options)
        assert result.status == 0, result.err
        assert re.findall(r"(\d)/6 J = \d", result.err)[0] == str(iteration)
        assert_undisturbed(load_model(command[2]))
        assert not command[4].exists()

    return check


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("blow", ["SIGKILL", "SIGTERM", "Ctrl-C", "SIGTERM to all"])
def test_a_stopped_client_takes_its_workers_along_and_resumes(blow, command, assert_resumes):
    with training([*command, "--workers", 2], PAUSE_AT_3.replace("PAUSE", "60")) as process:
        assert process.stdout.readline() == "paused\n"
        children = psutil.Process(process.pid).children(recursive=True)
        if blow in ("Ctrl-C", "SIGTERM to all"):
            os.killpg(process.pid, signal.SIGINT if blow == "Ctrl-C" else signal.SIGTERM)
        else:
            process.send_signal(getattr(signal, blow))
        errors = process.communicate(timeout=30)[1]
    assert len(children) == 4  # the workers, their fork server and Python's resource tracker
    wait_until(lambda: all(map(is_gone, children)), 20)
    if blow != "SIGKILL":
        assert process.returncode == 75 and "Traceback" not in errors, errors
    assert_resumes(3)


def test_the_time_limit_exits_with_75(command, sfdl):
    began = time.monotonic()
    result = sfdl(*command, "--set=max_iter=1000000", "--time-limit=2s")
    assert result.status == 75 and time.monotonic() - began < 20
    assert list(command[4].glob("*/*/record.json")) and not command[2].exists()


def test_a_kill_in_the_middle_of_a_checkpoint(command, assert_resumes):
    trap = DIE_IN.format(writer="checkpoints.write_atomically", when="url.endswith('/4/2.npz')")
    with training(command, trap) as process:
        assert process.wait() == -signal.SIGKILL
    assert_resumes(3)


@pytest.mark.parametrize("old_model", [False, True])
def test_a_kill_in_the_middle_of_a_save(old_model, store, command, assert_resumes):
    if old_model:
        SFDL.paper(max_iter=0).fit(store).save(command[2])
    trap = DIE_IN.format(writer="records.update", when="rest[0].__name__ == 'switch'")
    with training([*command, "--overwrite"], trap) as process:
        assert process.wait() == -signal.SIGKILL
    if old_model:
        assert load_model(command[2]).n_iter_ == 0
    else:
        with pytest.raises(InputError, match="incomplete"):
            load_model(command[2])
    assert_resumes(6, *["--overwrite"] * old_model)
    assert len(list(command[2].glob("arrays-*"))) == 1


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=40k", "tmpfs", folder]
    if sys.platform != "linux" or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs the right to mount a small file system")
    yield folder
    subprocess.run(["umount", folder], check=True)


@pytest.mark.parametrize("full", ["model", "checkpoint"])
def test_a_full_disk_is_named(full, command, small_disk: Path, sfdl):
    command[2 if full == "model" else 4] = small_disk / full
    result = sfdl(*command)
    message = result.err.splitlines()[-1]
    assert result.status == 2 and "No space left" in message and str(small_disk) in message
