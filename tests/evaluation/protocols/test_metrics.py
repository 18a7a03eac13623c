import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from sklearn.metrics import roc_auc_score, roc_curve, top_k_accuracy_score

from sfdl_dask.evaluation.protocols.metrics import cmc, ranks, roc_figures

seeds = st.integers(0, 10_000)


@given(seeds)
def test_cmc_equals_top_k_accuracy(seed):
    rng = np.random.default_rng(seed)
    scores, truth = rng.random((40, 7)), rng.integers(7, size=40)
    expected = [top_k_accuracy_score(truth, scores, k=k, labels=range(7)) for k in range(1, 7)]
    np.testing.assert_allclose(cmc(ranks(scores, truth), 7), [*expected, 1])


@given(seeds)
def test_tied_scores_are_right_only_where_argmax_is(seed):
    rng = np.random.default_rng(seed)
    scores, truth = rng.integers(2, size=(30, 4)), rng.integers(4, size=30)
    np.testing.assert_array_equal(ranks(scores, truth) == 1, scores.argmax(axis=1) == truth)


@given(seeds, st.sampled_from([1, 6]))
def test_roc_figures_equal_independent_ones(seed, decimals):
    rng = np.random.default_rng(seed)
    same = np.arange(400) < 150
    scores = (rng.standard_normal(400) + same).round(decimals)
    figures = roc_figures(same, scores)
    assert figures["auc"] == pytest.approx(roc_auc_score(same, scores))
    far, tar, _ = roc_curve(same, scores)
    eer = brentq(lambda x: 1 - x - np.interp(x, far, tar), 0, 1)
    assert figures["eer"] == pytest.approx(eer, abs=1e-6)
    for rate in (0.1, 0.01):
        allowed = [t for t in scores if np.mean(scores[~same] > t) <= rate]
        assert figures[f"tar_at_far_{rate}"] == pytest.approx(np.mean(scores[same] > min(allowed)))
    assert "tar_at_far_0.001" not in figures  # 250 impostors cannot measure it
