"""The memory check on a cluster that is not all there yet."""

import io
import logging
import threading

import pytest
from deploy_support import eventually
from distributed import Client

from sfdl_dask import InputError
from sfdl_dask.runtime.cluster import local_cluster
from sfdl_dask.runtime.resources import Cost, check_fits

FOR_THREE = Cost(seconds=100, memory=2e9)  # of 1 GB each

pytestmark = pytest.mark.timeout(120)


@pytest.fixture
def said(monkeypatch):
    """Not `caplog`, whose handler is silenced with Dask's own."""
    handler = logging.StreamHandler(io.StringIO())
    monkeypatch.setattr(logging.getLogger("sfdl_dask"), "handlers", [handler])
    return handler.stream


def test_an_adaptive_cluster_grows_to_what_a_fit_needs_but_not_past_its_maximum(said):
    with local_cluster(1, "1GB") as client:
        client.cluster.adapt(minimum=1, maximum=2, interval="100ms")
        with pytest.raises(InputError, match="in each of 2 process"):
            check_fits(FOR_THREE)
        client.cluster.adapt(minimum=1, maximum=64, interval="100ms")
        with pytest.raises(InputError, match="needs about"):
            check_fits(Cost(seconds=100, memory=0, memory_each=1e9))
        check_fits(FOR_THREE)
        assert len(client.nthreads()) == len(client.cluster.plan) == 3
        eventually(lambda: not client.cluster.scheduler.tasks)
    assert "Waiting for workers: this fit needs the memory of 3, and 1 joined" in said.getvalue()


def test_workers_are_awaited_at_a_scheduler_that_others_manage(said, monkeypatch):
    def start_more():
        eventually(lambda: "Waiting for workers" in said.getvalue())
        owner.cluster.scale(3)

    with (
        local_cluster(1, "1GB") as owner,
        Client(owner.scheduler.address, security=owner.security) as client,
    ):
        threading.Thread(target=start_more).start()
        check_fits(FOR_THREE)
        assert len(client.nthreads()) == 3
        monkeypatch.setattr("sfdl_dask.runtime.cluster.growth.PATIENCE", 0.1)
        with pytest.raises(InputError, match="in each of 3 process"):
            check_fits(Cost(seconds=100, memory=9e9))
