"""A whole job is lost, which costs only its work. A task that kills its workers is reported."""

import asyncio
import os
import signal
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

import dask.config
import numpy as np
import pytest
from deploy_support import SFDL, eventually, free_port, write_sweep
from distributed import Client, KilledWorker, LocalCluster
from media import pattern, save

import sfdl_dask
from sfdl_dask.runtime.cluster import local_cluster
from sfdl_dask.runtime.tasks import as_finished, compute, inline, persist, task

DASK = (sys.executable, "-m", "dask")
LOOPBACK = ("--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0")
WORKERS = 5  # more than Dask's allowed-failures

pytestmark = pytest.mark.timeout(300)


@pytest.fixture
def cluster(here):
    """The current client, of a scheduler that Dask's own command started."""
    port = free_port()
    here.start(*DASK, "scheduler", "--port", port, *LOOPBACK)
    with Client(f"tcp://127.0.0.1:{port}", timeout=120) as client:
        yield client


def start_job(here, client, tool="sfdl", workers=WORKERS):
    address = client.scheduler.address
    if tool == "sfdl":
        return here.start(*SFDL, "worker", address, "--workers", workers)
    options = "--nworkers", workers, "--nthreads=1", "--memory-limit=0", *LOOPBACK
    return here.start(*DASK, "worker", address, *options)


def test_tasks_that_are_handed_from_one_dead_sibling_to_the_next(here, cluster, tmp_path):
    def gated(value):
        while not (tmp_path / "open").exists():
            time.sleep(0.05)
        return value

    job = start_job(here, cluster)
    cluster.wait_for_workers(WORKERS)
    pids, nodes = cluster.run(os.getpid), [task("gated", gated, i) for i in range(WORKERS)]
    persist(nodes)
    eventually(lambda: sum(map(len, cluster.processing().values())) == WORKERS)
    os.killpg(job.popen.pid, signal.SIGSTOP)  # so that the scheduler learns of one death at a time
    while processing := cluster.processing():
        holder = max(processing, key=lambda address: nodes[0].key in processing[address])
        os.kill(pids[holder], signal.SIGKILL)
        eventually(lambda gone=holder: gone not in cluster.nthreads())
    (tmp_path / "open").touch()
    start_job(here, cluster, workers=1)
    assert compute(nodes) == list(range(WORKERS))


@pytest.mark.slow
def test_a_long_task_outlives_job_after_job(here, cluster, tmp_path):
    def long():
        (tmp_path / f"begun-{os.getpid()}").touch()
        while not (tmp_path / "open").exists():
            time.sleep(0.05)

    persist([node := task("long", long)])
    for attempt in range(6):
        job = start_job(here, cluster, workers=1)
        eventually(lambda attempt=attempt: len(list(tmp_path.glob("begun-*"))) > attempt)
        os.killpg(job.popen.pid, signal.SIGKILL)
    (tmp_path / "open").touch()
    start_job(here, cluster, workers=1)
    assert compute([node]) == [None]


def test_a_task_that_kills_its_workers_is_reported_and_those_beside_it_are_not():
    nodes, found = [task("killer", os._exit, 1), *(task("good", int, i) for i in range(5))], {}
    with local_cluster(1):
        as_finished(nodes, found.__setitem__)
    error = found.pop(0)
    assert isinstance(error, KilledWorker) and error.task.startswith("killer")
    assert found == {i + 1: i for i in range(5)}


@pytest.mark.slow
def test_it_is_reported_where_workers_have_no_nanny(here, cluster):
    for _ in range(4):
        here.start(*DASK, "worker", cluster.scheduler.address, "--no-nanny", *LOOPBACK)
    cluster.wait_for_workers(4)
    with pytest.raises(KilledWorker):
        compute([task("after", int, task("killer", os._exit, 1))])


@pytest.mark.slow
def test_it_is_reported_when_it_kills_them_before_it_begins():
    class Poison:
        def __reduce__(self):
            return arrive, (os.getpid(),)

    def arrive(scheduler):
        return Poison() if os.getpid() == scheduler else os._exit(1)

    with local_cluster(2), pytest.raises(KilledWorker):
        compute([task("poisoned", str, Poison())])


@pytest.mark.slow
def test_a_worker_that_is_slow_to_restart_is_not_given_up():
    async def restart_slowly():
        await asyncio.sleep(17)  # Dask's patience is 15 s
        return await restart()

    with local_cluster(1) as client:
        (nanny,) = client.cluster.workers.values()
        restart, nanny.instantiate = nanny.instantiate, restart_slowly
        os.kill(nanny.pid, signal.SIGKILL)
        eventually(lambda: not client.nthreads())
        client.wait_for_workers(1, timeout=60)
        assert compute([task("after", int, 1)]) == [1]


def fit(store, folder):
    model = sfdl_dask.SFDL.paper(n_atoms=3, n_components=8, max_iter=8, tol=0, block_size=16)
    return model.fit(store).fitted


def sweep(store, folder):
    results = sfdl_dask.sweep(write_sweep(folder, store, points=4), folder / "results")
    return {name: results[name].values for name in ("status", "key", "score", "objective")}


def ingest(store, folder):
    if not (tree := folder.parent / "tree").exists():
        for i in range(1200):
            save(tree / f"p{i % 10}/{i % 60}/{i}.png", pattern(i))
    sfdl_dask.ingest(tree, folder / "store")
    return list(sfdl_dask.as_sets(folder / "store"))


@pytest.fixture(params=[fit, sweep, ingest])
def assert_undisturbed(request, store, tmp_path, spread):
    """Does the work, and compares it with that of this process, which compiles the kernels."""

    def work():
        return request.param(store, Path(mkdtemp(dir=tmp_path)))

    with inline():
        expected = work()
    return lambda: np.testing.assert_equal(work(), expected)


@contextmanager
def once_busy(client, blow):
    """Strike as soon as a first result exists, so that results and running tasks are lost."""

    def strike():
        eventually(lambda: any(client.has_what().values()), interval=0.005)
        blow()

    thread = threading.Thread(target=strike)
    thread.start()
    yield
    thread.join()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tool", "send", "number"),
    [
        ("sfdl", os.kill, signal.SIGTERM),
        ("sfdl", os.killpg, signal.SIGKILL),
        ("dask", os.kill, signal.SIGTERM),
        ("dask", os.killpg, signal.SIGKILL),
    ],
)
def test_a_job_is_lost_in_the_middle_of_the_work(
    tool, send, number, assert_undisturbed, here, cluster
):
    def replace():
        send(job.popen.pid, number)
        start_job(here, cluster, tool, workers=1)

    job = start_job(here, cluster, tool)
    cluster.wait_for_workers(WORKERS)
    with once_busy(cluster, replace):
        assert_undisturbed()


@pytest.mark.slow
def test_a_local_cluster_of_the_users_loses_every_worker(assert_undisturbed):
    def kill_all():
        for pid in pids:
            os.kill(pid, signal.SIGKILL)

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": 0}
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "0.1s"}),  # as on a busy machine
        LocalCluster(n_workers=WORKERS, threads_per_worker=1, **options) as local,
        Client(local) as client,
    ):
        pids = client.run(os.getpid).values()
        with once_busy(client, kill_all):
            assert_undisturbed()
