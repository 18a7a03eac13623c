"""A test for each workaround, in the module's order."""

import asyncio
import os
import select
import signal
import socket
import ssl
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import dask
import pytest
from deploy_support import eventually

from sfdl_dask.runtime.cluster import local_cluster
from sfdl_dask.runtime.cluster.growth import wait_for_room
from sfdl_dask.runtime.cluster.tls import throw_away_certificates
from sfdl_dask.runtime.tasks import compute, persist, spread, task, wait
from sfdl_dask.workarounds import adaptive_maximum


@pytest.mark.timeout(120)
def test_a_lost_result_whose_input_has_erred_since_leaves_nobody_waiting(tmp_path):
    def only_once():
        (tmp_path / "ran").touch(exist_ok=False)

    with local_cluster(2) as client:
        first, second = spread([task("home", int), task("home", int)])
        source = task("source", lambda _: only_once(), first)
        near, far = task("near", str, source), task("far", lambda *_: 0, second, source)
        wait([near, far])
        del source
        pids, holders = client.run(os.getpid), client.who_has()
        for node in (near, far):
            os.kill(pids[holders[node.key][0]], signal.SIGKILL)
            eventually(lambda node=node: node.future.status != "finished")
            with pytest.raises(FileExistsError):
                compute([node])


@pytest.mark.timeout(120)
def test_a_task_whose_home_has_died_runs_on_a_new_worker(tmp_path):
    def gated():
        eventually((tmp_path / "open").exists)

    with local_cluster(2) as client:
        nodes = spread([task("gated", gated), task("gated", gated)])
        persist(nodes)
        eventually(lambda: all(client.processing().values()))
        client.cluster.scale(0)
        eventually(lambda: not client.nthreads())
        (tmp_path / "open").touch()
        client.cluster.scale(1)
        assert compute(nodes) == [None, None]


def test_a_call_that_begins_as_its_peer_leaves_is_given_up(client):
    async def call(address, dask_worker):
        dask_worker.stream_handlers["remove-worker"](worker=address, stimulus_id="test")
        try:
            await asyncio.wait_for(dask_worker.rpc.connect(address), 10)
        except OSError as error:  # a timeout is one too
            return str(error)

    with socket.socket() as gone:
        gone.bind(("127.0.0.1", 0))
        errors = client.run(call, f"tls://127.0.0.1:{gone.getsockname()[1]}")
    assert set(errors.values()) == {"Address removed."}


def test_the_maximum_of_an_adaptive_cluster_is_found():
    with local_cluster(0) as client:
        assert adaptive_maximum(client.cluster) is None
        adaptive = client.cluster.adapt(maximum=7)
        assert adaptive_maximum(client.cluster) == 7
        adaptive.stop()
        assert adaptive_maximum(client.cluster) is None


@pytest.mark.timeout(120)
@pytest.mark.parametrize("waiting", [lambda client: None, lambda c: wait_for_room(c, lambda _: 1)])
def test_a_local_cluster_gets_back_a_worker_that_it_has_dropped(waiting):
    hasty = {"distributed.deploy.lost-worker-timeout": "1ms"}
    with local_cluster(1) as client, dask.config.set(hasty):
        os.kill(*client.run(os.getpid).values(), signal.SIGKILL)
        eventually(lambda: not client.cluster.workers)
        waiting(client)
        assert compute([task("zero", int)]) == [0]


def test_importing_jobqueue_leaves_ctrl_c_alone():
    program = """
import signal
from sfdl_dask.workarounds import import_jobqueue
signal.signal(signal.SIGINT, print)
import_jobqueue()
assert signal.getsignal(signal.SIGINT) is print
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("reset", [True, False], ids=["write after reset", "read after close"])
def test_a_broken_connection_leaves_the_others_alone(reset):
    security = throw_away_certificates()
    serving = security.get_listen_args("scheduler")["ssl_context"]
    calling = security.get_connection_args("worker")["ssl_context"]

    def connected():
        near, far = socket.create_connection(server.getsockname()), server.accept()[0]
        caller = pool.submit(calling.wrap_socket, near)
        return serving.wrap_socket(far, server_side=True), caller.result()

    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor(1) as pool:
        (to_dead, dead), (to_healthy, healthy) = connected(), connected()
    with to_dead, to_healthy, healthy:
        if not reset:
            dead.shutdown(socket.SHUT_RDWR)
        dead.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        dead.close()
        select.select([to_dead], [], [], 10)
        with suppress(OSError):
            assert not (to_dead.send(b"task") if reset else to_dead.recv(1))
        to_healthy.setblocking(False)
        with pytest.raises(ssl.SSLWantReadError):
            to_healthy.recv(1)


KERNEL = """
import os, sys, time
from pathlib import Path
import numpy as np
from sfdl_dask.kernels.jit import ordered_kernel

@ordered_kernel
def twice(x):
    return x + x

def meet(step):
    Path(f"{step}-{os.getpid()}").touch()
    while len(list(Path().glob(f"{step}-*"))) < 2:
        time.sleep(0.01)

def racing(source, target, replace=os.replace):
    "Both have read the index before either writes. One's index wins, and the other's code."
    kind = Path(target).suffix
    meet(kind)
    if (kind == ".nbi") == (sys.argv[2] == "first"):
        time.sleep(0.3)
    replace(source, target)

if sys.argv[2] != "alone":
    os.replace = racing
assert twice(np.dtype(sys.argv[1]).type(3)) == 6
print(sum(twice.stats.cache_hits.values()))
"""


@pytest.mark.parametrize("other", [("int64", {}), ("float64", {"NUMBA_CPU_NAME": "generic"})])
def test_kernels_compiled_at_once_both_load_later(other, tmp_path):
    def cache_hits(*turns):
        started = [
            subprocess.Popen(
                [sys.executable, "kernel.py", dtype, turn], cwd=tmp_path, stdout=subprocess.PIPE,
                env=os.environ | env | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")},
            )
            for (dtype, env), turn in zip([("float64", {}), other], turns, strict=False)
        ]  # fmt: skip
        return [int(process.communicate(timeout=120)[0]) for process in started]

    (tmp_path / "kernel.py").write_text(KERNEL)
    assert cache_hits("first", "second") == [0, 0]
    assert cache_hits("alone", "alone") == [1, 1]
    if not other[1]:  # as after a power cut
        for path in tmp_path.rglob("*.nbc"):
            path.write_bytes(path.read_bytes()[:100])
        assert cache_hits("alone") == [0]
