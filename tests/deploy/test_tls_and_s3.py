"""`sfdl scheduler`, `sfdl worker` and --scheduler, as separate processes on loopback."""

import json
import shutil
import signal
import socket
import ssl
import stat
import urllib.error
import urllib.request
from pathlib import Path

import numpy as np
import pytest
from deploy_support import (
    ROOT,
    S3_SECRET,
    S3_USER,
    SFDL,
    alive,
    assert_as_undisturbed,
    copy,
    eventually,
    free_port,
    start_s3,
    write_sweep,
)  # fmt: skip

from sfdl_dask import InputError, __version__, load_model, open_results
from sfdl_dask.errors import Interrupted
from sfdl_dask.runtime.cluster import connect
from sfdl_dask.runtime.cluster.checks import ClusterError
from sfdl_dask.runtime.tasks import compute, task

SMALL = ("--preset", "paper", "--set", "n_atoms=3", "--set", "max_iter=2")


@pytest.fixture
def scheduler(here, certificates, monkeypatch):
    monkeypatch.setenv("SFDL_TLS", str(certificates))
    here.env["SFDL_TLS"] = str(certificates)
    started = here.start(*SFDL, "scheduler", "--port", 0, "--interface", "lo")
    started.address = started.until(lambda: started.out.strip())
    return started


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "0.5s")


def start_worker(here, scheduler, workers=1, **options):
    worker = here.start(*SFDL, "worker", scheduler.address, "--workers", workers, **options)
    worker.until(lambda: worker.err.count("Registered to") == workers)
    return worker


def test_a_sweep_and_a_model_on_s3_equal_local_ones_and_hold_no_secret(
    here, scheduler, store, sfdl, monkeypatch
):
    variables, _ = start_s3(here, "127.0.0.1")
    here.env |= variables
    copy(here, store, "s3://faces/faces.zarr")
    worker = start_worker(here, scheduler, workers=2)
    grid, remote = (
        write_sweep(here.folder, "s3://faces/faces.zarr"),
        ("--scheduler", scheduler.address),
    )
    swept = here.run(*SFDL, "sweep", grid, "s3://faces/out/results", "--json", *remote)
    here.run(*SFDL, "train", "s3://faces/faces.zarr", "s3://faces/out/model.zarr", *SMALL, *remote)
    assert [row["done"] for row in json.loads(swept.out)] == [3, 3]

    out = here.folder / "out"
    copy(here, "s3://faces/out", out)
    assert_as_undisturbed(out / "results", grid, store)
    assert sfdl("train", store, here.folder / "local.zarr", *SMALL).status == 0
    scores = [
        load_model(path).decision_function(store)
        for path in (out / "model.zarr", here.folder / "local.zarr")
    ]
    np.testing.assert_array_equal(*scores)

    scheduler.popen.terminate()
    assert (scheduler.wait(20), worker.wait(20)) == (0, 0)
    logs = [path for p in here.started[1:] for path in here.folder.glob(f"{p.logs.name}.*")]
    for path in (*logs, *filter(Path.is_file, out.rglob("*"))):
        assert not any(word.encode() in path.read_bytes() for word in (S3_USER, S3_SECRET)), path


def test_only_holders_of_the_certificates_get_in(here, scheduler, sfdl, monkeypatch, impatient):
    port = int(scheduler.address.rsplit(":", 1)[1])
    with connect(scheduler=f"127.0.0.1:{port}") as client:
        assert client.scheduler.address == f"tls://127.0.0.1:{port}"

    # A client that takes the server on trust, and shows no certificate of its own.
    trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trusting.check_hostname, trusting.verify_mode = False, ssl.CERT_NONE
    with (
        trusting.wrap_socket(socket.create_connection(("127.0.0.1", port), 10)) as anonymous,
        pytest.raises(ssl.SSLError, match="CERTIFICATE_REQUIRED"),
    ):
        anonymous.recv(1)

    assert sfdl("certificates", here.folder / "other").status == 0
    monkeypatch.setenv("SFDL_TLS", str(here.folder / "other"))
    with pytest.raises(ClusterError, match="not trusted"), connect(scheduler=scheduler.address):
        pass
    monkeypatch.delenv("SFDL_TLS")
    with pytest.raises(InputError, match="SFDL_TLS"), connect(scheduler=scheduler.address):
        pass
    with pytest.raises(ClusterError, match="tls://"), connect(scheduler=f"127.0.0.1:{port}"):
        pass

    ((_, http),) = scheduler.listening() - {("127.0.0.1", port)}
    with pytest.raises(urllib.error.HTTPError, match="404"):
        urllib.request.urlopen(f"http://127.0.0.1:{http}/json/identity.json", timeout=10)


def test_faults_of_a_running_cluster_are_named(here, scheduler, store, sfdl, monkeypatch):
    worker = start_worker(here, scheduler)

    # The same path leads somewhere else in each process, like a disk that is not shared.
    monkeypatch.chdir(store.parent)
    grid = write_sweep(here.folder, f"/proc/self/cwd/{store.name}")
    unseen = sfdl("sweep", grid, here.folder / "results", "--scheduler", scheduler.address)
    assert unseen.status == 2
    assert "cannot be seen" in unseen.err and "damaged" not in unseen.err
    assert open_results(here.folder / "results").failed == 0

    with pytest.raises(ValueError, match="invalid literal"), connect(scheduler=scheduler.address):
        compute([task("fail", int, "https://me:hunter2@files/x?token=hunter2" * 40)])
    assert "Compute Failed" in worker.err and "hunter2" not in worker.err

    with pytest.raises(Interrupted), connect(scheduler=scheduler.address):
        compute([task("end-the-scheduler", kill_and_wait(), scheduler.popen.pid)])
    worker.wait(60)


def test_a_fit_resumes_after_its_scheduler_is_killed(here, scheduler, store, sfdl):
    model, saved, whole = (here.folder / name for name in ("model", "saved", "whole"))
    settings = ("--preset=paper", "--set=n_atoms=3", "--set=max_iter=60", "--set=tol=0")
    command = ("train", store, model, "--checkpoint", saved, *settings)
    start_worker(here, scheduler)
    client = here.start(*SFDL, *command, "--scheduler", scheduler.address)
    client.until(lambda: "SFDL 2/60" in client.err)
    scheduler.popen.kill()
    assert client.popen.wait(90) == 75 and "Traceback" not in client.err

    resumed = sfdl(*command)
    assert resumed.status == 0 and "SFDL 0/60" not in resumed.err
    assert sfdl("train", store, whole, *settings).status == 0
    for name, value in load_model(whole).fitted.items():
        np.testing.assert_array_equal(load_model(model).fitted[name], value, err_msg=name)


def kill_and_wait():
    def call(pid):  # nested, so that it travels by value
        import os
        import time

        os.kill(pid, 9)
        time.sleep(1)

    return call


def test_a_worker_of_another_version_is_refused_whenever_it_joins(here, scheduler):
    other = here.folder / "other"
    shutil.copytree(ROOT / "sfdl_dask", other / "sfdl_dask")
    with (other / "sfdl_dask" / "__init__.py").open("a") as file:
        file.write('__version__ = "99.0"\n')
    (other / "sfdl_dask-99.0.dist-info").mkdir()
    (other / "sfdl_dask-99.0.dist-info" / "METADATA").write_text("Name: sfdl_dask\nVersion: 99.0\n")
    told = f"has sfdl_dask 99.0, but the client has {__version__}"

    with pytest.raises(ClusterError, match=told), connect(scheduler=scheduler.address):
        worker = start_worker(here, scheduler, cwd=other)
        compute([task("touch", Path.touch, here.folder / "ran")])
    assert not (here.folder / "ran").exists()
    with pytest.raises(ClusterError, match=told), connect(scheduler=scheduler.address):
        pass

    family = worker.family()
    worker.popen.send_signal(signal.SIGTERM)
    assert worker.wait(20) == 0
    eventually(lambda: not any(map(alive, family)), 10)
    assert "Traceback" not in worker.err


def test_an_unreachable_scheduler_is_bad_input(sfdl, store, tmp_path, impatient):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        causes = {free_port(): "nothing listens there", mute.getsockname()[1]: "not accepted"}
        for port, cause in causes.items():
            ran = sfdl("train", store, tmp_path / "m", "--scheduler", f"127.0.0.1:{port}")
            assert ran.status == 2
            assert ran.err.startswith(f"Error: Cannot reach a scheduler at tcp://127.0.0.1:{port}")
            assert cause in ran.err and ran.err.count("\n") == 1


@pytest.mark.parametrize("address", ["http://127.0.0.1:1", "127.0.0.1:x", "127.0.0.1:99999", ""])
def test_a_malformed_address_is_refused(address):
    with pytest.raises(InputError, match="is like tls://"), connect(scheduler=address):
        pass


def test_no_server_starts_without_certificates(here):
    refused = here.run(*SFDL, "scheduler", "--interface", "lo", "--port", 0, status=2)
    assert "needs certificates" in refused.err


def test_certificates_are_private_and_never_replaced(sfdl, tmp_path):
    folder = tmp_path / "certs"
    assert sfdl("certificates", folder).status == 0
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())}
    assert modes == {"certs": 0o700, "ca.crt": 0o600, "tls.crt": 0o600, "tls.key": 0o600}
    key = (folder / "tls.key").read_bytes()
    assert sfdl("certificates", folder).status == 2
    assert (folder / "tls.key").read_bytes() == key
