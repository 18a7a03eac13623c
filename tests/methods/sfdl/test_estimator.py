"""`SFDL` as users call it. The default and the paper's configuration pass the same tests."""

import numpy as np
import pytest
from distributed import get_task_stream
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

from sfdl_dask import SFDL, InputError, simulate
from sfdl_dask.data.inputs import as_sets
from sfdl_dask.runtime.tasks import inline

both = pytest.mark.parametrize("make", [SFDL.paper, SFDL], ids=["paper", "default"])
QUICK = {"n_atoms": 6, "n_components": 40, "max_iter": 3, "tol": 0}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    location = tmp_path_factory.mktemp("sfdl") / "faces.zarr"
    return simulate(location, subjects=6, clips=4, frames=20)


@pytest.fixture(scope="module")
def clips(store):
    sets = as_sets(store)
    return sets.read(), sets.subjects


def assert_same_model(one, other):
    assert one.fitted.keys() == other.fitted.keys()
    for name, value in one.fitted.items():
        np.testing.assert_array_equal(value, other.fitted[name], err_msg=name)


@both
def test_threads_one_worker_and_two_give_the_same_model(make, store, clips, client):
    model = make(**QUICK, block_size=60)
    with get_task_stream(client) as stream:
        two = clone(model).fit(store)
    with inline():
        synchronous = clone(model).fit(store)
    first = next(iter(client.nthreads()))
    in_one_worker = client.submit(clone(model).fit, store, workers=[first]).result()
    client.close()
    threads = clone(model).fit(*clips)
    for other in (two, synchronous, in_one_worker):
        assert_same_model(threads, other)
    if make == SFDL.paper:
        for step in ("A-step", "D-step"):
            assert len({t["worker"] for t in stream.data if t["key"].startswith(step)}) == 2


@both
def test_scikit_learn_can_cross_validate_it(make, clips):
    assert cross_val_score(make(**QUICK), *clips, cv=2).min() > 0.7


def test_votes_follow_the_smallest_residual_and_ties_the_summed_one():
    rng = np.random.default_rng(0)
    model = SFDL.paper(**QUICK | {"n_atoms": 3}).fit(rng.normal(size=(4, 15, 10)), [7, 3, 9, 5])
    probes = [rng.normal(size=(n, 10)) for n in (1, 2, 2, 2, 3, 4, 700)]
    expected, shares = [], []
    for frames in probes:
        Y = frames / np.linalg.norm(frames, axis=1, keepdims=True) @ model.projection_.T
        residuals = np.array(
            [((Y - Y @ np.linalg.pinv(D) @ D) ** 2).sum(1) for D in model.dictionaries_]
        )
        votes = np.bincount(residuals.argmin(axis=0), minlength=4)
        expected.append([3, 5, 7, 9][np.lexsort((residuals.sum(axis=1), -votes))[0]])
        shares.append(votes / len(frames))
    assert any(np.sum(share == share.max()) > 1 for share in shares)
    assert model.predict(probes).tolist() == expected
    intersections = [np.minimum(shares[a], shares[6]).sum() for a in (1, 6)]
    np.testing.assert_allclose(model.score_pairs(probes, [(1, 6), (6, 6)]), intersections)


def test_it_stops_when_the_objective_settles(clips):
    history = SFDL.paper(**QUICK | {"max_iter": 50, "tol": 0.02}).fit(*clips).history_["objective"]
    changes = -np.diff(history) / history[:-1]
    assert (changes[:-1] >= 0.02).all() and 0 < changes[-1] < 0.02


def _read_only(frames):
    frames = frames.copy()
    frames.flags.writeable = False
    return frames


AWKWARD = {
    "one-frame set": lambda sets: [sets[0][:1], *sets[1:]],
    "only one-frame sets": lambda sets: [frames[:1] for frames in sets],
    "duplicate frames": lambda sets: [np.repeat(frames[:1], 9, axis=0) for frames in sets],
    "constant frames": lambda sets: [np.zeros_like(sets[0]), *sets[1:]],
    "one huge class": lambda sets: [np.tile(sets[0], (40, 1, 1)), *sets[1:]],
    "read-only arrays": lambda sets: [_read_only(frames) for frames in sets],
    "float frames": lambda sets: [frames / 255 for frames in sets],
    "mixed frame sizes": lambda sets: [sets[0][:, ::2, ::2], *sets[1:]],
    "features": lambda sets: [frames.reshape(len(frames), -1)[:, ::9] for frames in sets],
}


@both
@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_sets_train_with_more_atoms_and_dimensions_than_they_have(make, case, clips):
    sets, labels = AWKWARD[case](clips[0][::4]), clips[1][::4]
    model = make(n_atoms=30, n_components=2000, max_iter=2, block_size=200).fit(sets, labels)
    assert np.isfinite(model.decision_function(sets)).all()
    assert model.predict(sets).tolist() == labels.tolist()
    assert np.diff(model.history_["objective"]).max() <= 1e-5


@both
@pytest.mark.parametrize(
    ("sets", "labels", "message"),
    [
        ([np.ones((3, 4)), np.full((3, 4), np.nan)], "ab", "Set 1 holds NaN"),
        ([np.ones((3, 4)), np.ones((3, 4)), np.ones((3, 5))], "abc", "Set 2 holds 5 features"),
        ([np.ones((3, 4)), np.ones((0, 4))], "ab", "Set 1 is empty"),
        ([np.ones((3, 4)), np.ones((3, 4))], "aa", "two subjects"),
        ([np.ones((3, 4)), np.ones((3, 4))], "abc", "2 sets, but labels"),
        ([np.zeros((3, 4)), np.zeros((3, 4))], "ab", "every training frame"),
    ],
)
def test_bad_sets_are_named(make, sets, labels, message):
    with pytest.raises(InputError, match=message):
        make().fit(sets, list(labels))


@both
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_atoms", 0),
        ("n_components", 2.5),
        ("code_sparsity", -1),
        ("graph_weight", float("nan")),
        ("reconstruction_weight", 0),
        ("n_same_neighbors", -1),
        ("max_iter", "ten"),
        ("init", "pca"),
        ("frame_size", (30,)),
    ],
)
def test_bad_parameters_are_named(make, name, value, clips):
    with pytest.raises(InputError, match=name):
        make(**{name: value}).fit(*clips)


def test_score_needs_labels_and_reads_numbers_as_a_store_holds_them(clips):
    sets = clips[0][::4]
    model = SFDL.paper(**QUICK).fit(sets, range(6))
    assert model.score(sets, list("012345")) == model.score(sets, np.arange(6.0)) == 1
    with pytest.raises(InputError, match="Set 0 has no subject"):
        model.score(sets)


def test_an_unfitted_model_says_so(clips):
    with pytest.raises(NotFittedError):
        SFDL().predict(clips[0])


@pytest.mark.parametrize(("name", "least"), [("pie", 69), ("eth80", 90), ("lfw_sets", 49)])
def test_the_papers_configuration_identifies_real_sets(name, least, workload):
    data = workload(name)
    sets = as_sets(np.split(data["frames"], np.cumsum(data["set_size"])[:-1]), data["subject"])
    scores = [
        SFDL.paper().fit(sets.take(train)).score(sets.take(~train)) for train in data["splits"]
    ]
    print(name, np.mean(scores))
    assert 100 * np.mean(scores) >= least
