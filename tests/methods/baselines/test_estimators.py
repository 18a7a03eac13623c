"""What holds for every baseline."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

from sfdl_dask import InputError, baselines, load_model
from sfdl_dask.data.inputs import as_sets
from sfdl_dask.kernels.set_distances import angles
from sfdl_dask.methods.baselines import covariances, geometries, pairwise
from sfdl_dask.methods.registry import build, method_class
from sfdl_dask.runtime.tasks import inline

METHODS = [getattr(baselines, name) for name in baselines.__all__]
each_method = pytest.mark.parametrize("method", METHODS, ids=baselines.__all__)


def people(seed):
    """Five subjects, each with a still and two videos of 8×8 frames that vary in their own way."""
    looks = np.random.default_rng(0).normal(size=(5, 4, 64)) * [[30], [9], [9], [9]]
    rng = np.random.default_rng(seed)
    sets = [
        128 + look[0] + rng.normal(size=(n, 3)) @ look[1:] + rng.normal(0, 2, (n, 64))
        for look in looks
        for n in (1, 16, 25)
    ]
    images = [frames.clip(0, 255).astype(np.uint8).reshape(-1, 8, 8) for frames in sets]
    return as_sets(images, np.repeat(list("edcba"), 3), ["still", "video", "video"] * 5)


TRAIN = people(1)
PROBES = people(2).take(TRAIN.scenarios == "video")
PAIRS = np.array([[9, 0], [0, 1], [3, 3], [0, 9], [4, 7], [0, 1]])


def answers(model):
    found = [model.match(TRAIN, PROBES)]
    if hasattr(model, "decision_function"):
        found.append(model.decision_function(PROBES))
    if hasattr(model, "score_pairs"):
        found.append(model.score_pairs(PROBES, PAIRS))
    return np.concatenate([scores.ravel() for scores in found])


@each_method
def test_it_recognises_easy_subjects_by_each_call(method):
    model = method().fit(TRAIN)
    assert list(TRAIN.subjects[model.match(TRAIN, PROBES).argmax(axis=1)]) == list(PROBES.subjects)
    if hasattr(model, "predict"):
        assert model.score(PROBES) == 1
    if hasattr(model, "score_pairs"):
        matched = model.match(PROBES, PROBES)
        close = {"atol": 3e-3 * np.abs(matched).max()}  # a distance of 0 is the root of rounding
        np.testing.assert_allclose(matched, matched.T, **close)
        np.testing.assert_allclose(model.score_pairs(PROBES, PAIRS), matched[*PAIRS.T], **close)


@each_method
def test_a_saved_model_gives_the_same_scores(method, tmp_path):
    assert method_class(method.name) is method
    model = clone(method(frame_size=(6, 7))).fit(TRAIN)
    model.save(tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    assert loaded.get_params() == model.get_params()
    np.testing.assert_array_equal(answers(loaded), answers(model))


@each_method
def test_small_tasks_give_the_same_scores(method, monkeypatch):
    whole = answers(method().fit(TRAIN))
    monkeypatch.setattr(pairwise, "_BATCH_FRAMES", 40)
    monkeypatch.setattr(angles, "_AT_ONCE", 2)
    monkeypatch.setattr(pairwise, "_PAIRS_FOR_A_TASK", 2)
    for geometry in (vars(geometries) | vars(covariances)).values():
        if hasattr(geometry, "tile_rows"):
            monkeypatch.setattr(geometry, "tile_rows", 50)
    np.testing.assert_allclose(answers(method().fit(TRAIN)), whole, atol=3e-3 * np.abs(whole).max())


def test_workers_give_the_same_bits(client):
    for method in METHODS:
        with inline():
            here = answers(method().fit(TRAIN))
        np.testing.assert_array_equal(answers(method().fit(TRAIN)), here, method.name)


@each_method
@settings(max_examples=8)
@given(st.integers(0, 1000), st.sampled_from([2, 3, 30]))
def test_odd_sets_get_finite_scores(method, seed, width):
    rng = np.random.default_rng(seed)
    usual = [rng.normal(size=(n, width)) for n in rng.integers(2, 40, 4)]
    frame = usual[0][:1]
    odd = [frame, frame.repeat(20, 0), np.zeros((3, width)), np.vstack([usual[1], 0 * frame] * 2)]
    sets = usual + odd
    model = method().fit(sets, [0, 1, 2, 3, 0, 1, 4, 2], scenario=["video"] * 4 + ["still"] * 4)
    assert np.isfinite(model.match(sets, sets)).all()
    for alone in odd:
        assert np.isfinite(model.match([alone], [alone])).all()
    if hasattr(model, "decision_function"):
        assert np.isfinite(model.decision_function(sets)).all()


@each_method
@pytest.mark.parametrize("frames", [np.zeros((3, 4)), np.ones((3, 4))], ids=["zero", "equal"])
def test_training_on_nothing_is_refused_or_gives_finite_scores(method, frames):
    try:
        model = method().fit([frames] * 4, list("aabb"), scenario=["still", "video"] * 2)
    except InputError:
        return
    assert np.isfinite(model.match([frames, np.eye(4)], [frames, np.eye(4)])).all()


@each_method
def test_each_bad_parameter_is_named(method):
    for name in method().get_params():
        with pytest.raises(InputError, match=name):
            method(**{name: "wrong"}).plan(TRAIN)
    with pytest.raises(NotFittedError):
        method().match(TRAIN, PROBES)
    with pytest.raises(InputError, match="expected images"):
        method().fit(TRAIN).match(TRAIN, [np.ones((2, 5))])


@pytest.mark.parametrize(
    ("name", "params"), [("ahisd", {"energy": 95}), ("mmd", {"nonlinearity": 0.9})]
)
def test_parameters_out_of_range_are_refused(name, params):
    with pytest.raises(InputError, match=next(iter(params))):
        build(name, None, params).fit(TRAIN)


@pytest.mark.parametrize("name", ["cdef", "palo-lda"])
def test_methods_that_need_stills_say_so(name):
    with pytest.raises(InputError, match="both a video and a set whose scenario is 'still'"):
        build(name).fit(PROBES)


@pytest.mark.parametrize("name", ["dcc", "cdl", "lmkml"])
def test_a_subjects_only_set_is_halved_by_the_seed(name):
    some = TRAIN.take([1, 2, 5, 8, 9])  # two videos, one, one, and a still
    first, again, other = (build(name, None, {"random_state": s}).fit(some) for s in (0, 0, 1))
    assert np.bincount(first.fitted["labels"]).tolist() == [1, 2, 2, 2]
    np.testing.assert_array_equal(answers(first), answers(again))
    assert not np.allclose(answers(first), answers(other))


def test_no_two_methods_share_a_model_stage():
    assert len({method().plan(TRAIN).key for method in METHODS}) == len(METHODS)


def test_the_paper_preset_and_cross_validation():
    assert build("cdl", "paper").frame_size == (30, 30)
    assert build("palo-lda", "paper").pca_components == 1400
    scores = cross_val_score(baselines.MSM.paper(), PROBES.read(), PROBES.subjects, cv=2)
    assert scores.tolist() == [1, 1]
