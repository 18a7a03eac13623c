"""--workers: what it listens on, how its workers are set up, and how they end."""

import asyncio
import os
import signal
import ssl
import sys
from contextlib import closing
from http.client import HTTPConnection
from importlib.util import find_spec

import pytest
from dask.utils import key_split
from deploy_support import SFDL, alive, eventually
from distributed import Client, LocalCluster, Security, get_task_stream, rpc
from distributed.system import MEMORY_LIMIT

from sfdl_dask import SFDL as Estimator
from sfdl_dask import InputError, open_sets
from sfdl_dask.cli.options import _WORKER_MODULES
from sfdl_dask.runtime.cluster import connect

BUSY = """
import sys, time
from sfdl_dask.cli.options import Cluster
from sfdl_dask.cli.running import running
from sfdl_dask.runtime.tasks import compute, task

def work():
    print("working", flush=True)
    time.sleep(600)

try:
    with running(Cluster(workers=2)):
        compute([task("work", work), task("work", work)])
except KeyboardInterrupt:
    sys.exit(75)
"""

THREADS = """
from sfdl_dask.runtime.cluster import local_cluster

def threads():
    import cv2, numba, scipy.linalg, threadpoolctl
    pools = threadpoolctl.threadpool_info()
    assert pools
    return {cv2.getNumThreads(), numba.config.NUMBA_NUM_THREADS} | {p["num_threads"] for p in pools}

with local_cluster(1) as client:
    print(client.submit(threads).result())
    print(*(worker["memory_limit"] for worker in client.scheduler_info()["workers"].values()))
    assert client.submit(int, "a failure is the caller's to report").exception()
"""


def test_training_listens_on_loopback_only_and_ctrl_c_ends_it_quietly(here, store):
    train = here.start(
        *SFDL, "train", store, "model.zarr", "--workers", 2, "--preset", "paper",
        "--set", "n_atoms=3", "--set", "max_iter=5000", "--set", "tol=0", "--checkpoint", "saved",
    )  # fmt: skip
    train.until(lambda: any(here.folder.glob("saved/*/*/record.json")))
    sockets, family = train.listening(), train.family()
    assert {address for address, _ in sockets} == {"127.0.0.1"}
    assert len(sockets) == 8  # Dask and HTTP for the scheduler and each worker, and two nannies

    os.killpg(train.popen.pid, signal.SIGINT)
    assert train.wait(20) == 75
    eventually(lambda: not any(map(alive, family)), 10)
    *progress, last = train.err.splitlines()
    assert last.startswith("Stopped before the end")
    assert all("/5000" in line for line in progress), train.err


@pytest.mark.parametrize(
    ("send", "number", "status"),
    [(os.kill, signal.SIGTERM, 75), (os.killpg, signal.SIGTERM, 75), (os.kill, signal.SIGKILL, -9)],
    ids=["SIGTERM", "SIGTERM to all", "SIGKILL"],
)
def test_no_worker_outlives_the_command(here, send, number, status):
    busy = here.start(sys.executable, "-c", BUSY)
    busy.until(lambda: busy.out.count("working") == 2)
    family = busy.family()
    send(busy.popen.pid, number)
    assert busy.wait(20) == status
    eventually(lambda: not any(map(alive, family)), 10)
    assert busy.err == "" or number == signal.SIGKILL


def test_ctrl_c_while_the_cluster_starts_waits_for_it(monkeypatch):
    made = []

    def interrupted_start(**options):
        signal.raise_signal(signal.SIGINT)
        made.append(LocalCluster(**options | {"n_workers": 0}))
        return made[0]

    monkeypatch.setattr("distributed.LocalCluster", interrupted_start)
    with pytest.raises(KeyboardInterrupt), connect(workers=1):
        pytest.fail("the work began")
    assert made[0].status.name == "closed"


def test_a_worker_has_one_thread_its_share_of_memory_and_nothing_to_say(here):
    many = {f"{library}_NUM_THREADS": 4 for library in ("OMP", "OPENBLAS", "NUMBA")}
    ran = here.run(sys.executable, "-c", THREADS, **many)
    assert ran.out.split() == ["{1}", str(MEMORY_LIMIT)]
    assert ran.err == ""


def test_dask_shows_the_steps_by_name(client, store):
    with get_task_stream(client) as stream:
        Estimator.paper(n_atoms=3, n_components=8, max_iter=2, tol=0).fit(open_sets(store))
    assert {"A-step", "D-step", "W-step"} <= {key_split(task["key"]) for task in stream.data}


def test_workers_that_the_memory_cannot_hold_are_refused(monkeypatch):
    monkeypatch.setattr("distributed.system.MEMORY_LIMIT", 400_000_000)
    with pytest.raises(InputError, match="shared by 2 worker"), connect(workers=2):
        pass


def test_the_dashboard_takes_a_port(monkeypatch):
    monkeypatch.setenv("SFDL_DASHBOARD", "0.0.0.0:8787")
    with pytest.raises(InputError, match="takes a port"), connect(workers=1):
        pass


def test_only_the_owner_gets_in(client):
    info = client.scheduler_info()
    workers = info["workers"]
    addresses = [client.scheduler.address, *workers, *(w["nanny"] for w in workers.values())]
    assert len(addresses) == 5

    async def identity(address, security):
        async with rpc(address, timeout=1, connection_args=security) as server:
            return await asyncio.wait_for(server.identity(), 20)

    async def try_each(scheme, security):
        calls = (identity(address.replace("tls", scheme), security) for address in addresses)
        return await asyncio.gather(*calls, return_exceptions=True)

    anonymous = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    anonymous.check_hostname, anonymous.verify_mode = False, ssl.CERT_NONE
    anothers = Security.temporary().get_connection_args("client")["ssl_context"]
    anothers.verify_mode = ssl.CERT_NONE
    for scheme, context in [("tcp", None), ("tls", anonymous), ("tls", anothers)]:
        answers = asyncio.run(try_each(scheme, {"ssl_context": context}))
        assert all(isinstance(answer, OSError) for answer in answers), answers
    with Client(client.scheduler.address, security=client.security) as second:
        assert second.submit(int, "3").result() == 3

    for server in (info, *workers.values()):
        for path in ("/", "/json/identity.json", "/info/main/logs.html", "/metrics", "/status"):
            with closing(HTTPConnection("127.0.0.1", server["services"]["dashboard"])) as http:
                http.request("GET", path)
                assert http.getresponse().status == 404


def test_the_modules_that_workers_import_ahead_exist():
    """The fork server passes over one that has moved."""
    assert all(find_spec(name) for names in _WORKER_MODULES.values() for name in names)
