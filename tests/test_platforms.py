"""What Linux can show of macOS and Windows: the commands need nothing that those lack."""

import os
import signal
from time import sleep
from types import SimpleNamespace

import pytest
from deploy_support import ROOT, SFDL, Host
from media import pattern, save

from sfdl_dask import open_sets
from sfdl_dask.errors import Interrupted
from sfdl_dask.runtime import stopping
from sfdl_dask.runtime.cluster.tls import write_certificates

# Other libraries know that they are on Linux, so they keep the modules that they use there.
_WITHOUT_UNIX = """
import asyncio, builtins

def without_unix(name, globals=None, *args, usual=builtins.__import__, **keywords):
    is_ours = (globals or {}).get("__name__", "").startswith("sfdl_dask")
    if is_ours and name in ("fcntl", "grp", "pwd", "resource", "termios"):
        raise ModuleNotFoundError(name)
    return usual(name, globals, *args, **keywords)

builtins.__import__ = without_unix
del asyncio.SelectorEventLoop.add_signal_handler
"""


@pytest.fixture
def laptop(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(_WITHOUT_UNIX)
    write_certificates(tmp_path / "certs")
    host = Host(tmp_path)
    host.env |= {
        "PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT}",
        "DASK_DISTRIBUTED__WORKER__MULTIPROCESSING_METHOD": "spawn",
        "SFDL_TLS": str(tmp_path / "certs"),
    }
    yield host
    host.stop()


def test_a_cluster_with_spawned_workers_ingests_and_stops(laptop, tmp_path):
    for i in range(8):
        save(tmp_path / f"tree/p{i % 2}/{i % 4}/{i}.png", pattern(i))
    scheduler = laptop.start(*SFDL, "scheduler", "--interface=lo", "--port=0")
    address = scheduler.until(lambda: scheduler.out.strip())
    worker = laptop.start(*SFDL, "worker", address, "--workers=1")
    worker.until(lambda: "Registered to" in worker.err)
    laptop.run(*SFDL, "ingest", "tree", "faces.zarr", "--scheduler", address)
    assert open_sets(tmp_path / "faces.zarr").sizes["frame"] == 8
    for server in (worker, scheduler):
        server.popen.send_signal(signal.SIGINT)
        assert server.wait() == 0, server.err


def test_a_time_limit_on_windows_does_not_kill_the_process(monkeypatch):
    monkeypatch.setattr(stopping.sys, "platform", "win32")
    monkeypatch.setattr(stopping, "os", SimpleNamespace())
    with pytest.raises(Interrupted), stopping.interruptible(0.01):
        for _ in range(3000):
            sleep(0.01)
