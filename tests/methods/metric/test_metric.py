"""The cosine, and what SFDL and SDA learn beyond it, on simulated embeddings."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sfdl_dask import SDA, SFDL, InputError, as_sets, load_model
from sfdl_dask.baselines import Cosine
from sfdl_dask.data.views import some_frames
from sfdl_dask.kernels.images import unit_rows
from sfdl_dask.methods.metric import templates, trials
from sfdl_dask.methods.metric.nuisance import Nuisance
from sfdl_dask.methods.metric.templates import Templates

WIDTH = 48


def people(count, seed, nuisance=0.0):
    """A still and two videos of each. Only the variation of strength `nuisance` can be learned."""
    rng, axes = np.random.default_rng(seed), np.random.default_rng(99).normal(size=(4, WIDTH))
    sets = [
        face + rng.normal(0, 1.1, (n, WIDTH)) + rng.normal(0, nuisance, 4) @ axes
        for face in rng.normal(size=(count, WIDTH))
        for n in (1, 4, 4)
    ]
    return as_sets(sets, np.arange(3 * count) // 3, ["still", "video", "video"] * count)


def errors(model, sets):
    scores = model.match(sets[0::3], sets[1::3])
    return np.mean(scores.argmax(axis=1) != np.arange(len(scores)))


@pytest.mark.parametrize(("pooling", "share"), [("mean", 0), ("blend", 0.5), ("closest", 1)])
def test_the_cosine_follows_its_formula(pooling, share, monkeypatch):
    def expected(one, other):
        a, b = unit_rows(one), unit_rows(other)
        means = unit_rows(np.array([a.mean(axis=0), b.mean(axis=0)]))
        return (1 - share) * means[0] @ means[1] + share * (a @ b.T).max()

    monkeypatch.setattr(templates, "_COSINES_AT_ONCE", 200)
    sets, probes = people(3, 0), people(2, 1)
    model = Cosine(pooling=pooling).fit(sets)
    matched = [[expected(probe, known) for known in sets] for probe in probes]
    named = [[expected(p, np.vstack(list(sets[i : i + 3]))) for i in (0, 3, 6)] for p in probes]
    np.testing.assert_allclose(model.match(sets, probes), matched, atol=1e-6)
    np.testing.assert_allclose(model.decision_function(probes), named, atol=1e-6)
    paired = model.score_pairs(sets, [[0, 4], [5, 1]])
    np.testing.assert_allclose(
        paired, [expected(sets[0], sets[4]), expected(sets[5], sets[1])], atol=1e-6
    )


def test_the_cosine_grows_from_one_photo_and_forgets_wholly(tmp_path):
    sets = people(4, 0)
    Cosine().fit(sets[6:7]).save(tmp_path / "model")
    model = load_model(tmp_path / "model").enroll(sets[:6]).enroll(sets[7:])
    whole = Cosine().fit(sets)
    np.testing.assert_allclose(
        model.decision_function(sets), whole.decision_function(sets), atol=1e-6
    )
    rest = Cosine().fit(sets[sets.subjects != 1])
    np.testing.assert_equal(whole.forget(1).fitted_, rest.fitted_)


def test_a_photo_is_kept_beside_a_long_clip():
    photo, clip = np.eye(WIDTH)[:1], np.eye(WIDTH)[[1] * 500]
    model = Cosine(pooling="closest").fit([clip, photo, clip], [0, 0, 0])
    assert model.decision_function([photo]) == 1 and len(model.fitted_["metric_rows"]) <= 48


def test_whitening_equals_the_inverse_of_the_shrunken_scatter():
    sets = people(9, 0, nuisance=1)
    rows = list(map(unit_rows, sets))
    centres = np.array([own.mean(axis=0) for own in rows]).reshape(9, 3, -1).mean(axis=1)
    apart = [own - centres[i // 3] for i, own in enumerate(rows)]
    scatter = np.mean([own.T @ own / len(own) for own in apart], axis=0)
    ridge, mean = 0.3 * np.trace(scatter) / WIDTH, centres.mean(axis=0)
    inverse = np.linalg.inv(np.eye(WIDTH) + (scatter + np.outer(mean, mean)) / ridge)
    kept = Templates.of(np.vstack(rows), sets.sizes)
    sums = Nuisance.of(kept, sets.subjects).whitened(kept, 0.3).sums
    np.testing.assert_allclose(sums @ sums.T, kept.sums @ inverse @ kept.sums.T, atol=1e-4)


@given(st.lists(st.tuples(st.integers(0, 14), st.integers(1, 9)), min_size=2, max_size=40))
def test_no_trial_tests_on_what_it_trains_on(layout):
    subjects, sizes = zip(*layout, strict=True)
    numbered = np.split(np.arange(sum(sizes))[:, None], np.cumsum(sizes)[:-1])
    sets = as_sets(numbered, subjects)
    for trial in trials.unseen_trials(sets) + trials.trained_trials(sets):
        known = trial.train if trial.gallery is None else trial.gallery
        assert not np.isin(np.vstack(list(trial.probes)), np.vstack([*trial.train, *known])).any()
        assert (np.unique(known.subjects)[trial.truth] == trial.probes.subjects).all()
        if trial.gallery is not None:
            assert not np.isin(known.subjects, trial.train.subjects).any()


@pytest.mark.parametrize("method", [SDA, SFDL])
@pytest.mark.parametrize("count", [5, 20, 100])
def test_with_nothing_to_learn_no_harm_is_done(method, count):
    train, test = people(count, 0), people(400, 1)
    plain = errors(Cosine().fit(train), test)
    assert plain > 0.03 and errors(method().fit(train), test) < plain + 0.02
    if count == 20:  # which is not so for a method that has to learn
        stated = {"whitening": 10} if method is SFDL else {"shrinkage": 7e-4}
        assert errors(method(**stated).fit(train), test) > plain + 0.05


@pytest.mark.parametrize("method", [SDA, SFDL])
def test_what_can_be_learned_halves_the_errors_and_is_saved(method, tmp_path):
    train, test = people(40, 0, nuisance=0.6), people(200, 1, nuisance=0.6)
    model = method().fit(train)
    assert errors(model, test) < errors(Cosine().fit(train), test) / 2
    model.save(tmp_path / "model")
    for same in (load_model(tmp_path / "model"), model.settled().fit(train)):
        np.testing.assert_array_equal(same.match(test, test), model.match(test, test))
    assert model.settled().fit(people(4, 2)).choices_ == model.choices_


def test_sfdl_learns_its_own_people_and_takes_newcomers():
    sets = people(30, 0, nuisance=0.8)
    train, probes = sets[np.arange(90) % 3 < 2], some_frames(sets[2::3], [np.arange(1)] * 30)
    model = SFDL().fit(train[:50])
    assert model.choices_["trained"]["shrinkage"]
    model.enroll(train[50:])
    assert 1 - model.score(probes) < (1 - Cosine().fit(train).score(probes)) / 2
    before = model.decision_function(probes)
    after = model.forget(3).decision_function(probes)
    np.testing.assert_allclose(after, np.delete(before, 3, axis=1), atol=1e-5)


def test_stated_parameters_are_kept():
    train = people(40, 0, nuisance=0.6)
    assert SDA(shrinkage=0.03).fit(train).choices_ is None
    assert SFDL(whitening=1).fit(train).choices_ is None
    assert SDA(pooling="closest").fit(train).choices_["unseen"]["closest"] == 1
    with pytest.raises(InputError, match=r"choices\.unseen\.weight"):
        SDA(choices={"unseen": {"weight": 2}}).fit(train)


def test_a_released_model_of_embeddings_gives_its_released_answers():
    model = load_model(Path(__file__).parents[2] / "samples/models-format-2/embeddings")
    probes = list(np.arange(32.0).reshape(2, 2, 8) ** 2 % 7)
    named = [[0.36615, -0.58063, 0.413], [0.85348, -0.48144, 0.0491]]
    np.testing.assert_allclose(model.decision_function(probes), named, atol=1e-4)
    assert model.match(probes, probes)[0, 1] == pytest.approx(0.77895, abs=1e-4)
