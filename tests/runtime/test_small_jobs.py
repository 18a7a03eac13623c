"""Small jobs take short cuts on a cluster, which change no bit."""

from contextlib import nullcontext

import numpy as np
import pytest
from dask.utils import key_split
from distributed import get_task_stream

from sfdl_dask import SDA, SFDL, checkpointing, simulate
from sfdl_dask.data.inputs import as_sets
from sfdl_dask.runtime.progress import watching
from sfdl_dask.runtime.tasks import compute, inline, task


@pytest.fixture
def spread():
    """Replaces the fixture that turns the short cuts off."""


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("small") / "faces.zarr"
    simulate(path, subjects=4, clips=2, frames=5, size=(16, 16), stills=True)
    return path


@pytest.fixture(scope="module")
def sets(store):
    return as_sets(store)


def tasks_of(client, function):
    """The result of a call, and the names of the tasks that it ran on workers."""
    with get_task_stream(client) as stream:
        result = function()
        compute([task("end", int)])
    return result, [name for run in stream.data if (name := key_split(run["key"])) != "end"]


@pytest.mark.parametrize("make", [SFDL, SFDL.paper, SDA], ids=["sfdl", "paper", "sda"])
def test_a_small_fit_is_one_task(make, sets, client):
    with inline():
        alone = make().fit(sets)
    model, names = tasks_of(client, lambda: make().fit(sets))
    assert names == ["small-job"]
    np.testing.assert_equal(model.fitted, alone.fitted)


@pytest.mark.parametrize("make", [SDA, SFDL, SFDL.paper])
def test_a_small_match_stays_in_this_process(make, sets, client):
    with inline():
        model = make().fit(sets)
        expected = model.match(sets, sets)
    scores, names = tasks_of(client, lambda: model.match(sets, sets))
    assert names == []
    np.testing.assert_array_equal(scores, expected)


@pytest.mark.parametrize("reason", ["long", "watched", "checkpointed"])
def test_other_fits_spread(reason, sets, client, tmp_path):
    model = SFDL.paper(max_iter=10**6 if reason == "long" else 2, tol=0.1)
    contexts = {"watched": watching(lambda *_: None), "checkpointed": checkpointing(tmp_path)}
    with contexts.get(reason, nullcontext()):
        assert "A-step" in tasks_of(client, lambda: model.fit(sets))[1]


def test_a_small_train_starts_no_workers(store, sfdl, tmp_path, monkeypatch):
    monkeypatch.delattr("sfdl_dask.runtime.cluster.local_cluster")
    ran = sfdl("train", store, tmp_path / "model", "--workers", 2, "--preset", "paper")
    assert ran.status == 0 and "runs on threads" in ran.err
