import os
import runpy
import signal
from contextlib import ExitStack
from contextvars import Context
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import dask
import pytest
from hypothesis import settings

from sfdl_dask.cli.main import main
from sfdl_dask.runtime.cluster import local_cluster

SHARED = Path(__file__).parents[2] / "shared"

os.environ["SFDL_NETWORKS"] = str(Path(__file__).parent)  # it has none: no test reaches for the hub

# A background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The research data beside the checkout, which is not part of the project."""
    if not SHARED.is_dir():
        pytest.skip("needs the research data in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def workload(shared):
    """workload("pie") gives that workload's arrays by name."""
    return cache(runpy.run_path(str(shared / "workloads.py"))["load"])


@pytest.fixture
def networks(shared, monkeypatch):
    """The folder with YuNet and SFace, which this test finds through SFDL_NETWORKS."""
    monkeypatch.setenv("SFDL_NETWORKS", str(shared / "networks"))
    return shared / "networks"


@pytest.fixture
def spread(monkeypatch):
    """Turn off the short cuts for small jobs, so that a test's work crosses a cluster's workers."""
    monkeypatch.setattr("sfdl_dask.runtime.resources.SMALL_SECONDS", 0)
    monkeypatch.setattr("sfdl_dask.runtime.resources.FEW_FRAMES", 0)


@pytest.fixture(scope="session")
def _two_workers():
    # Tests that do not ask for a cluster must not find this one as their current client.
    apart, stack = Context(), ExitStack()
    client = apart.run(stack.enter_context, local_cluster(2))
    address, security = client.scheduler.address, client.security
    client.close()
    yield address, security
    apart.run(stack.close)


@pytest.fixture
def client(_two_workers, spread):
    """The current client for one test, on two worker processes that all tests share."""
    from distributed import Client

    address, security = _two_workers
    # A client that a test closes early stays in Dask's configuration, and fails later tests.
    with dask.config.set(scheduler=None), Client(address, security=security) as connected:
        yield connected


@pytest.fixture
def sfdl(capsys):
    """Run the command line in this process; gives .status, .out and .err."""

    def run(*args):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(arg) for arg in args])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=ended.value.code, out=out, err=err)

    return run
