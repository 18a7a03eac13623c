import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted_methods import Scripted, events, people
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from sfdl_dask import SFDL, InputError, calibrate, load_model, verify
from sfdl_dask.decisions import pair_lists
from sfdl_dask.decisions.pair_lists import fit_sild, sild_scores
from sfdl_dask.evaluation.protocols.design import Design
from sfdl_dask.evaluation.protocols.pairs import draw_pairs
from sfdl_dask.methods.calibration import Sild


def noisy_signatures(seed):
    """Two sets of each of 200 people. Ten dimensions tell people apart; five are louder noise."""
    rng = np.random.default_rng(seed)
    identity = np.repeat(rng.standard_normal((200, 10)), 2, axis=0)
    points = np.hstack(
        [identity + 0.3 * rng.standard_normal((400, 10)), rng.normal(0, 4, (400, 5))]
    )
    first, same = np.arange(399), np.arange(399) % 2 == 0
    return points * np.abs(points), np.column_stack([first, first + 1]), same


def test_sild_solves_its_eigenproblem_and_ignores_nuisance():
    signatures, pairs, same = noisy_signatures(0)
    metric = fit_sild(signatures, pairs, same)
    roots = np.sign(signatures) * np.abs(signatures) ** 0.5
    outer = np.array([np.outer(d, d) for d in roots[pairs[:, 0]] - roots[pairs[:, 1]]])
    within, between, w = outer[same].mean(0), outer[~same].mean(0), metric.projection
    ridge = pair_lists.SHRINKAGE * np.trace(within) / 15 * np.eye(15)
    np.testing.assert_allclose(w.T @ (within + ridge) @ w, np.eye(w.shape[1]), atol=1e-9)
    ratios = w.T @ (between + ridge) @ w
    np.testing.assert_allclose(ratios, np.diag(np.diag(ratios)), atol=1e-9)

    unseen, pairs, same = noisy_signatures(1)
    plain = Sild(mean=np.zeros(15), projection=np.eye(15))
    learned, unlearned = (
        roc_auc_score(same, sild_scores(m, unseen, pairs)) for m in (metric, plain)
    )
    assert learned > 0.8 and learned > unlearned + 0.15


def test_a_pair_is_never_scored_by_a_metric_that_fitted_it():
    rng = np.random.default_rng(0)
    noise, pairs, same = rng.random((600, 300)), np.arange(600).reshape(-1, 2), np.arange(300) < 150
    fitted = sild_scores(fit_sild(noise, pairs, same), noise, pairs)
    held_out = pair_lists.cross_fitted_scores(noise, pairs, same, np.arange(300) % 3)
    assert roc_auc_score(same, fitted) > 0.9 and abs(roc_auc_score(same, held_out) - 0.5) < 0.1


@given(st.integers(0, 999))
def test_no_threshold_beats_the_balanced_one(seed):
    rng, same = np.random.default_rng(seed), np.arange(20) < 6
    scores = (rng.standard_normal(20) + same).round()
    found = pair_lists.balanced_threshold(scores, same)
    best = max(balanced_accuracy_score(same, scores > t) for t in np.unique(scores))
    assert balanced_accuracy_score(same, scores > found) == pytest.approx(best)


@pytest.mark.parametrize("count", [9, 15, 100])
def test_a_threshold_keeps_its_false_accept_rate_on_new_impostors(count):
    rng = np.random.default_rng(0)
    rates = [1 - pair_lists.threshold_at_far(rng.random(count), 0.1) for _ in range(2000)]
    assert 0.05 < np.mean(rates) < 0.105
    with pytest.raises(InputError, match=r"support is 0\.1112"):
        pair_lists.threshold_at_far(np.zeros(8), 0.1)


def test_calibration_holds_on_strangers(tmp_path):
    everyone, log = people([3] * 120), str(tmp_path / "log")
    known, strangers = everyone.take(slice(180)), everyone.take(slice(180, None))
    model = Scripted(log=log).fit(known)
    calibrate(model, known, far=0.05)
    assert [len(event["sets"]) for event in events(log, "centres")] == [180, *[144] * 4]
    pairs = draw_pairs(strangers, np.arange(180), 500, 5000, np.random.default_rng(0))
    _, accepted = verify(model, strangers, pairs.sets)
    assert 0.01 < accepted[~pairs.same].mean() < 0.1 < accepted[pairs.same].mean() / 2
    with pytest.raises(InputError, match="Ask for a higher rate"):
        calibrate(model, known, far=1e-6)


def test_command_line_scores_and_then_decides(sfdl, tmp_path):
    trial = Design.of(people([4] * 40, spread=0.2), protocol="ytf").trial(0)
    model, path = SFDL.paper(n_atoms=2, max_iter=1).fit(trial.train), tmp_path / "model.zarr"
    for i, frames in enumerate(trial.test_sets.read()):
        np.save(tmp_path / f"{i}.npy", frames)

    def ask(pair):
        ran = sfdl("verify", path, *(tmp_path / f"{i}.npy" for i in pair), "--json")
        return json.loads(ran.out), ran.err

    model.save(path)
    answer, message = ask((0, 1))
    assert answer["score"] == model.score_pairs(trial.test_sets, [(0, 1)])[0]
    assert answer["same"] is None and "--pair-far" in message

    replace(trial, scoring="sild").calibrate(model)
    model.save(path, overwrite=True)
    scores, _ = verify(load_model(path), trial.test_sets, trial.pairs.sets)
    for pair, same in ((scores.argmax(), True), (scores.argmin(), False)):
        answer, _ = ask(trial.pairs.sets[pair])
        assert answer["same"] is same and answer["score"] == pytest.approx(scores[pair])
    assert "same" in sfdl("verify", path, tmp_path / "0.npy", tmp_path / "0.npy").out
