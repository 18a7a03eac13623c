"""The parts of `SFDL()`, each against a plain reference."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg

from sfdl_dask import SFDL, checkpointing, load_model
from sfdl_dask.data.inputs import as_sets
from sfdl_dask.data.views import evenly
from sfdl_dask.kernels.descriptors.texture import rich_texture
from sfdl_dask.kernels.margin import flattened, loss_and_gradient
from sfdl_dask.methods.sfdl.margin import descent as margin


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def people(subjects=5, sets=3, frames=12, width=40, seed=0):
    """Sets whose differences lie mostly in three directions that everyone shares."""
    rng = np.random.default_rng(seed)
    means, nuisance = rng.normal(size=(subjects, width)), rng.normal(size=(3, width))
    labels = np.repeat(np.arange(subjects), sets)
    shifts = rng.normal(size=(len(labels), frames, 3)) @ nuisance
    return list(5 + means[labels, None] + shifts + rng.normal(size=shifts.shape)), labels


def energies(rows, dictionaries):
    codes = [rows @ atoms.T for atoms in dictionaries]
    return np.array([np.maximum(a[:, 0], 0) ** 2 + (a[:, 1:] ** 2).sum(1) for a in codes]).T


def objective(rows, labels, dictionaries):
    found, own = energies(unit(rows), dictionaries), np.eye(len(dictionaries), dtype=bool)[labels]
    each = (np.maximum(np.where(own, 1 - found, found), 0) ** 2).sum(axis=1) / 2
    return np.mean([each[labels == subject].mean() for subject in np.unique(labels)])


def embedded(model, frames):
    return unit(unit(frames) @ model.projection_.T - model.fitted["offset"])


@pytest.mark.parametrize(("width", "frames"), [(40, 12), (120, 12), (600, 4)])
def test_the_start_of_w_solves_the_generalised_eigenproblem(width, frames):
    sets, labels = people(width=width, frames=frames)
    model = SFDL(n_components=4, max_iter=0, block_size=25).fit(sets, labels)  # splits classes
    rows, owner = unit(np.concatenate(sets)), np.repeat(labels, frames)
    own = rows - np.array([rows[owner == subject].mean(axis=0) for subject in owner])
    within, total = own.T @ own, np.cov(rows.T, ddof=0) * len(rows)
    metric = np.eye(width) + 10 * width * within / np.trace(within + 0.01 * total)
    expected = linalg.eigh(total, metric)[1][:, :-5:-1]
    found = np.abs(model.projection_ @ metric @ expected)
    np.testing.assert_allclose(found / found[0, 0], np.eye(4), atol=0.02)
    np.testing.assert_allclose(model.fitted["offset"], model.projection_ @ rows.mean(0), atol=1e-4)

    # The wide whitening is B^(-1/2) at W's scale, but for the spread of the smaller variances.
    shrink = np.eye(width) - model.fitted["nuisance"].T @ model.fitted["nuisance"]
    left = np.linalg.eigvalsh(shrink @ metric @ shrink) / found[0, 0] ** 2
    assert 0.4 < left[0] < 1 < left[-1] < 2 and np.linalg.cond(metric) > 50


def test_regions_are_whitened_and_evened_before_w():
    rng = np.random.default_rng(0)
    frames = rng.integers(0, 256, (7, 5, 20, 20), np.uint8)
    model = SFDL(n_components=8, max_iter=1, block_size=7).fit(frames[:6], [0, 0, 1, 1, 2, 2])
    rows = unit(rich_texture(np.concatenate(frames)).astype(float))
    regions = (rows - rows[:30].mean(axis=0)).reshape(35, 18, 256)
    covariance = np.einsum("ijk,ijl->kl", regions[:30], regions[:30])
    shrunk = covariance / covariance.diagonal().mean() + 0.2 * np.eye(256)
    regions = regions @ linalg.inv(linalg.sqrtm(shrunk))
    lengths = np.linalg.norm(regions, axis=2, keepdims=True)
    x = unit((regions / (lengths + lengths.mean(axis=1, keepdims=True))).reshape(35, -1))
    np.testing.assert_allclose(model.fitted["mean"], x[:30].mean(axis=0), atol=1e-5)
    expected = energies(embedded(model, x[30:31]), model.dictionaries_)
    np.testing.assert_allclose(model.decision_function([frames[6, :1]]), expected, atol=1e-4)


def test_unseen_people_are_matched_in_the_dimensions_that_w_drops():
    sets, labels = people(subjects=45, sets=2, frames=4, width=300)
    model = SFDL(n_components=4, whitening=10).fit(sets[:10], labels[:10])
    scores = model.match(sets[10::2], sets[11::2])
    means = np.array([unit(own).mean(axis=0) for own in sets[10:]]) - model.fitted["mean"]
    wide = unit(means - means @ model.fitted["nuisance"].T @ model.fitted["nuisance"])
    np.testing.assert_allclose(scores, wide[1::2] @ wide[::2].T, atol=1e-4)
    assert scores.argmax(axis=1).tolist() == list(range(40))
    narrow = unit(means @ model.projection_.T)
    assert np.mean((narrow[1::2] @ narrow[::2].T).argmax(axis=1) == np.arange(40)) < 0.7


@pytest.mark.parametrize("joint", [True, False])
def test_the_gradient_matches_finite_differences(joint):
    rng = np.random.default_rng(0)
    rows, labels = unit(rng.normal(size=(300, 6))), rng.integers(3, size=300)
    starts, point = np.array([0, 1, 4, 6]), 0.4 * rng.normal(size=(6 + 6 * joint, 6))

    def loss(at):
        return objective(rows @ at[6:] if joint else rows, labels, np.split(at[:6], starts[1:-1]))

    weights = 1 / (3 * np.bincount(labels))
    found = loss_and_gradient(np.float32(point), np.float32(rows), labels, weights, starts)
    steps = 1e-6 * np.eye(point.size).reshape(-1, *point.shape)
    slopes = [(loss(point + step) - loss(point - step)) / 2e-6 for step in steps]
    assert found[0] == pytest.approx(loss(point), rel=1e-5)
    np.testing.assert_allclose(found[1].ravel(), slopes, atol=1e-5)


def test_training_lowers_the_reported_objective_and_moves_w_and_d():
    sets, labels = people()
    sets[0] = sets[0][:3]
    start, trained = (SFDL(max_iter=n, tol=0, block_size=25).fit(sets, labels) for n in (0, 8))
    history, owner = trained.history_["objective"], np.repeat(labels, list(map(len, sets)))
    assert len(history) == 9 and (np.diff(history) < 0).all() and history[-1] < history[0] / 2
    mapping = trained.projection_ @ np.linalg.inv(start.projection_)
    moves = mapping - np.eye(40), trained.fitted["atoms"] - start.fitted["atoms"]
    pull = 0.1 / 5 / 2 * sum((move**2).sum() for move in moves)
    for model, value in ((start, history[0]), (trained, history[-1] - pull)):
        rows = embedded(model, np.concatenate(sets))
        assert objective(rows, owner, model.dictionaries_) == pytest.approx(value, rel=1e-3)
    for name in ("projection", "atoms"):
        assert not np.allclose(start.fitted[name], trained.fitted[name], atol=1e-3)
    fixed = SFDL(max_iter=8, block_size=25, joint=False).fit(sets, labels)
    np.testing.assert_array_equal(fixed.projection_, start.projection_)


def test_scores_follow_their_formulas_after_saving(tmp_path):
    sets, labels = people()
    SFDL(max_iter=2, whitening=10).fit(sets, labels).save(tmp_path / "model")
    model, probes = load_model(tmp_path / "model"), [sets[0][:1], sets[4], sets[9][:5]]
    rows = [embedded(model, frames) for frames in probes]
    flat = [linalg.fractional_matrix_power(own @ own.T, -0.25) @ own for own in rows]
    shares = [energies(own, model.dictionaries_).sum(axis=0) / (own**2).sum() for own in flat]
    np.testing.assert_allclose(model.decision_function(probes), shares, atol=1e-4)
    means = unit(np.array([own.mean(axis=0) for own in rows]))
    np.testing.assert_allclose(model.match(probes[:2], probes), means @ means[:2].T, atol=1e-5)
    assert model.score_pairs(probes, [(2, 1)])[0] == pytest.approx(means[2] @ means[1], abs=1e-5)


@given(st.integers(1, 9), st.integers(1, 9), st.integers(1, 4))
def test_flattening_gives_the_root_of_the_scatter_however_often_a_set_repeats(n, width, repeats):
    rows = np.random.default_rng(n).normal(size=(n, width))
    flat = flattened(np.float32(np.tile(rows, (repeats, 1))))
    values, vectors = np.linalg.eigh(rows.T @ rows)
    root = vectors * np.sqrt(np.abs(values)) @ vectors.T
    np.testing.assert_allclose(flat.T @ flat, root / np.trace(root), atol=1e-4)


@pytest.mark.parametrize("params", [{}, {"objective": "paper"}, {"whitening": 0}])
@pytest.mark.parametrize("frames", [1, 12])
def test_two_people_on_opposite_sides_of_the_mean_are_told_apart(params, frames):
    rng = np.random.default_rng(1)
    means = rng.normal(size=(2, 1, 64))
    model = SFDL(**params).fit(means + 0.2 * rng.normal(size=(2, frames, 64)), [0, 1])
    probes = np.tile(means, (10, 1, 1)) + 0.2 * rng.normal(size=(20, 3, 64))
    assert model.predict(probes).tolist() == [0, 1] * 10


@given(st.integers(1, 2000), st.integers(1, 64))
def test_thinning_spreads_distinct_frames_over_a_set(length, most):
    chosen = evenly(length, most)
    gaps = np.diff([-1, *chosen, length])
    assert len(chosen) == min(length, most) and gaps.min() > 0 and gaps.max() <= length / most + 1


def test_long_sets_are_thinned_to_the_same_frames_in_fitting_and_scoring():
    sets, labels = people(frames=1000, sets=1)
    short = [frames[evenly(1000, 48)] for frames in sets]
    whole, thin = SFDL().fit(sets, labels), SFDL(frames_per_set=None).fit(short, labels)
    np.testing.assert_array_equal(whole.decision_function(sets), thin.decision_function(short))


def test_a_resumed_fit_takes_only_the_missing_steps_to_the_same_model(tmp_path, monkeypatch):
    data, steps, step = people(), [], margin.step
    whole = SFDL(max_iter=7, tol=0, whitening=10).fit(*data)
    with checkpointing(tmp_path):
        SFDL(max_iter=4, tol=0, whitening=10).fit(*data)
        monkeypatch.setattr(margin, "step", lambda *args: steps.append(1) or step(*args))
        resumed = SFDL(max_iter=7, tol=0, whitening=10).fit(*data)
    assert len(steps) == 3
    for name, value in whole.fitted.items():
        np.testing.assert_array_equal(resumed.fitted[name], value)


@pytest.mark.parametrize(("name", "least"), [("pie", 95), ("eth80", 92), ("lfw_sets", 98)])
@pytest.mark.parametrize("splits", [[4], pytest.param(range(10), marks=pytest.mark.slow)])
def test_the_default_identifies_real_sets(name, least, splits, workload):
    data = workload(name)
    sets = as_sets(np.split(data["frames"], np.cumsum(data["set_size"])[:-1]), data["subject"])
    scores = [SFDL().fit(sets.take(t)).score(sets.take(~t)) for t in data["splits"][list(splits)]]
    assert 100 * np.mean(scores) >= least
