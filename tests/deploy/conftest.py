import os

import pytest
from deploy_support import ROOT, Host, Network

from sfdl_dask import simulate
from sfdl_dask.runtime.cluster.tls import write_certificates

# Every Python process of a loopback test runs this first.
_STAY_ON_LOOPBACK = """
import sys

def watch(event, args):
    if event in ("socket.connect", "socket.bind") and isinstance(args[1], tuple):
        if args[1][0] not in ("127.0.0.1", "::1", "localhost"):
            print(event, args[1], file=open({record!r}, "a"), flush=True)
            raise RuntimeError(f"{{event}} leaves loopback: {{args[1]}}")

sys.addaudithook(watch)
"""


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("deploy") / "faces.zarr"
    simulate(path, subjects=6, clips=4, frames=8, size=(12, 12))
    return path


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deploy") / "certs"
    write_certificates(folder)
    return folder


@pytest.fixture
def here(tmp_path):
    """This host. The test fails if a process so much as tries an address beyond loopback."""
    guard, record = tmp_path / "guard", tmp_path / "left-loopback"
    guard.mkdir()
    (guard / "sitecustomize.py").write_text(_STAY_ON_LOOPBACK.format(record=str(record)))
    host = Host(tmp_path)
    host.env["PYTHONPATH"] = f"{guard}{os.pathsep}{ROOT}"
    yield host
    host.stop()
    assert not record.exists(), record.read_text()


@pytest.fixture
def network(tmp_path):
    made = Network(tmp_path)
    yield made
    made.close()
