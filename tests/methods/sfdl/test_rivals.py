"""The margin among many people, against the exact one."""

import numpy as np
import pytest

from sfdl_dask import SFDL, checkpointing
from sfdl_dask.data.inputs import as_sets
from sfdl_dask.kernels.margin import crowd_loss_and_gradient, loss_and_gradient
from sfdl_dask.methods.sfdl.margin import descent, rivals
from sfdl_dask.methods.stages import resolve
from sfdl_dask.runtime.tasks import inline


def crowd(people, width=16):
    rng = np.random.default_rng(0)
    faces = rng.normal(size=(people, width))
    sets = [face + 0.5 * rng.normal(size=(rng.integers(1, 12), width)) for face in faces]
    return sets, np.arange(people)


@pytest.mark.parametrize("joint", [True, False])
def test_the_crowd_s_gradient_matches_finite_differences(joint):
    rng = np.random.default_rng(0)
    rows, starts, shares = rng.normal(size=(9, 6)), np.array([0, 1, 1, 4, 6]), rng.random(4)
    point = rng.normal(size=(6 + 6 * joint, 6)).astype(np.float32)
    way = 1e-2 * rng.normal(size=point.shape).astype(np.float32)
    (_, gradient), (ahead, _), (behind, _) = (
        crowd_loss_and_gradient(at, np.float32(rows.T @ rows), shares, starts)
        for at in (point, point + way, point - way)
    )
    assert (ahead - behind) / 2 == pytest.approx(np.vdot(gradient, way), rel=0.01)


def test_the_crowd_s_loss_is_that_of_rows_spread_over_the_sphere():
    rng = np.random.default_rng(0)
    rows, atoms = (rng.standard_normal((n, 8), np.float32) for n in (100_000, 5))
    starts, weights = np.array([0, 1, 5]), np.full(3, 1 / len(rows))
    exact = loss_and_gradient(atoms, rows, np.full(len(rows), 2), weights, starts)[0]
    found = crowd_loss_and_gradient(atoms, np.eye(8, dtype=np.float32), np.ones(2), starts)[0]
    assert found == pytest.approx(exact, rel=0.02)


@pytest.mark.parametrize("joint", [True, False])
def test_with_everyone_as_a_rival_the_fit_is_the_exact_one(monkeypatch, joint):
    model = SFDL(whitening=10, max_iter=3, block_size=40, joint=joint)  # blocks split people
    exact = model.fit(*crowd(rivals.TEAM + rivals.RIVALS)).history_["objective"]
    monkeypatch.setattr(rivals, "FEW_PEOPLE", 0)
    monkeypatch.setattr(rivals, "ROWS_MET", 16)
    found = model.fit(*crowd(rivals.TEAM + rivals.RIVALS)).history_["objective"]
    np.testing.assert_allclose(found, exact, rtol=1e-4)


def test_teams_meet_a_few_distinct_exemplars_of_each_rival_and_all_of_them_in_turn():
    starts, chosen = np.array([0, 1, 4, 9, 13, 29]), np.array([0, 1, 3, 4])
    met = [rivals._met(starts, chosen, team) for team in range(4)]
    for rows, counts in met:
        assert counts.tolist() == [1, 3, 4, 4] and len(set(rows)) == len(rows)
        owners = np.searchsorted(starts, rows, side="right") - 1
        np.testing.assert_array_equal(owners, chosen.repeat(counts))
    assert set(np.concatenate([rows for rows, _ in met])) == {*range(4), *range(9, 29)}


def test_j_falls_and_starts_near_the_exact_one(monkeypatch):
    model, data = SFDL(whitening=10, max_iter=4), crowd(301, width=64)
    history = model.fit(*data).history_["objective"]
    assert (np.diff(history) < 0).all()
    monkeypatch.setattr(rivals, "FEW_PEOPLE", 301)
    exact = model.set_params(max_iter=1).fit(*data).history_["objective"]
    assert history[0] != exact[0] and history[0] == pytest.approx(exact[0], rel=0.15)


def test_training_beats_its_start_where_thousands_crowd_a_small_space():
    normal, people = np.random.default_rng(0).standard_normal, 3000
    faces = normal((people, 1, 128)) * np.linspace(1.4, 0.4, 128)
    means = faces + normal((people, 4, 10)) @ normal((10, 128)) / 2 + 1.3 * normal((people, 4, 128))
    sets = means[:, :, None] + 1.3 * normal((people, 4, 4, 128))
    start, trained = (
        SFDL(whitening=10, max_iter=iterations)
        .fit(list(sets[:, :3].reshape(people, 12, 128)), range(people))
        .score(list(sets[:300, 3]), range(300))
        for iterations in (0, 10)
    )
    assert trained > start + 0.1


def test_workers_and_resuming_change_no_bit(client, tmp_path):
    model, data = SFDL(whitening=10, max_iter=3, block_size=500), crowd(301)
    with inline():
        alone = model.fit(*data).fitted
    with checkpointing(tmp_path):
        for iterations in (2, 3):
            spread = model.set_params(max_iter=iterations).fit(*data).fitted
    assert spread["objective"] == alone["objective"]
    np.testing.assert_array_equal(spread["atoms"], alone["atoms"])


def test_a_point_too_large_for_three_steps_descends_with_one_and_resumes(monkeypatch, tmp_path):
    model, data = SFDL(whitening=10, max_iter=6, tol=0), crowd(20)
    usual = model.fit(*data).history_["objective"]
    monkeypatch.setattr(descent, "_HISTORY_BYTES", 1)
    whole = model.fit(*data).history_["objective"]
    assert (np.diff(whole) < 0).all() and whole[:2] == usual[:2] and whole != usual
    with checkpointing(tmp_path):
        model.set_params(max_iter=3).fit(*data)
        assert model.set_params(max_iter=6).fit(*data).history_["objective"] == whole


def test_no_iteration_computes_no_loss(monkeypatch):
    monkeypatch.setattr(descent, "loss_and_gradient", None)
    model = SFDL(whitening=10, max_iter=0).fit(*crowd(5))
    assert (model.history_, model.n_iter_) == ({"objective": []}, 0)


@pytest.mark.parametrize("params", [{"whitening": 10}, {"objective": "paper"}, {}])
@pytest.mark.parametrize("n_components", [4, 16])
def test_the_stages_that_compare_give_the_whole_fit_s_scores(params, n_components):
    model, sets = SFDL(2, n_components, max_iter=2, **params), as_sets(*crowd(12))
    whole, stages = model.fit(sets).match(sets, sets), {}
    model.adopt(resolve(model.plan(sets, only_compares=True), stages), sets)
    np.testing.assert_array_equal(model.match(sets, sets), whole)
    assert (model.n_iter_ == 0) == (n_components < 16)
