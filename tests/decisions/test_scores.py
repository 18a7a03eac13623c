"""The highest scores, found a tile at a time, against the whole matrix."""

import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sfdl_dask import SFDL, as_sets, identify
from sfdl_dask.baselines import MSM, Cosine
from sfdl_dask.decisions import scores
from sfdl_dask.decisions.identify import Identifying
from sfdl_dask.methods.metric import model as metric


@given(st.integers(1, 900), st.integers(1, 12), st.integers(0, 99), st.booleans())
def test_the_highest_are_those_of_a_full_sort(width, count, seed, ties):
    table = np.random.default_rng(seed).normal(size=(3, width)).round(1 if ties else 12)
    columns, found = scores.highest(table, count)
    np.testing.assert_array_equal(found, -np.sort(-table)[:, :count])
    np.testing.assert_array_equal(found, np.take_along_axis(table, columns, 1))
    assert all(len(set(row)) == len(row) for row in columns)


@pytest.mark.parametrize("make", [Cosine, MSM, lambda: SFDL(frames_per_set=2, max_iter=0)])
def test_tiles_give_the_answers_of_the_whole_matrix(make, monkeypatch):
    monkeypatch.setattr(scores, "_SCORES_AT_ONCE", 70)
    monkeypatch.setattr(metric, "_SCORES_IN_A_TILE", 70)
    train, stills, probes = (np.random.default_rng(n).normal(size=(n, 3, 24)) for n in (4, 20, 11))
    model, labels = make().fit(train, range(4)), np.arange(20) % 10
    whole = model.match(stills, probes).reshape(11, 2, 10).max(axis=1)
    for gallery, table in (
        (as_sets(stills, labels), whole),
        (None, model.decision_function(probes)),
    ):
        found = pickle.loads(pickle.dumps(Identifying(model, gallery)))(probes, 3)
        subjects, values = np.moveaxis([one.candidates for one in found], 2, 0)
        np.testing.assert_array_equal(subjects, np.argsort(-table)[:, :3])
        np.testing.assert_allclose(values, -np.sort(-table)[:, :3], atol=1e-6)


def test_a_subclass_is_asked_for_its_own_scores():
    class Contrary(Cosine):
        def match(self, gallery, probes):
            return -super().match(gallery, probes)

    sets = np.eye(2)[:, None]
    found = identify(Contrary().fit(sets, [0, 1]), sets, gallery=sets, labels=[0, 1])
    assert [one.subject for one in found] == [1, 0]


def test_no_full_matrix_of_scores_is_held(monkeypatch):
    monkeypatch.setattr(metric, "_SCORES_IN_A_TILE", 100_000)
    sets = as_sets(np.random.default_rng(0).normal(size=(4000, 1, 16)), range(4000))
    model = Cosine().fit(sets[:2])
    tracemalloc.start()
    found = identify(model, sets, gallery=sets)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [one.subject for one in found] == list(range(4000)) and peak < 4000**2 * 4 / 3
