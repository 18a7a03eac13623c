"""The choice of the objective, and the paper's outputs besides scores."""

import warnings

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso
from sklearn.pipeline import make_pipeline

from sfdl_dask import SFDL, InputError, load_model
from sfdl_dask.baselines import MSM
from sfdl_dask.methods.registry import build

rng = np.random.default_rng(0)
LABELS = np.repeat(list("abcd"), 2)
SETS = list(np.repeat(rng.normal(size=(4, 1, 30)), 2, axis=0) + rng.normal(0, 0.4, (8, 60, 30)))
SMALL = {"n_atoms": 3, "n_components": 16, "max_iter": 2}
MODELS = {
    "MarginModel": SFDL(**SMALL),
    "WhitenedPaperModel": SFDL(**SMALL, objective="paper"),
    "PaperModel": SFDL.paper(**SMALL),
}
each_model = pytest.mark.parametrize("name", MODELS)


@pytest.mark.parametrize(
    "params",
    [
        {"graph_weight": 0},
        {"code_sparsity": 0.05},
        {"feature_sparsity": 0.2},
        {"reconstruction_weight": 1},
        {"n_same_neighbors": 0},
        {"n_other_neighbors": 5},
        {"structured": False},
    ],
)
def test_a_parameter_of_the_other_objective_is_refused_with_the_fix(params):
    with pytest.raises(InputError, match=f'{next(iter(params))}.*objective="paper"'):
        SFDL(**params).fit(SETS, LABELS)
    assert SFDL(objective="paper", **SMALL, **params).fit(SETS, LABELS).score(SETS, LABELS) == 1


def test_the_papers_features_can_take_the_margin():
    model = SFDL.paper(objective="margin", **SMALL).fit(SETS, LABELS)
    assert type(model.model_).__name__ == "MarginModel" and model.whitening == 0
    assert repr(build("sfdl", "paper", SMALL | {"objective": "margin"})) == repr(model)


def test_a_subclass_with_parameters_of_its_own_can_take_the_papers_objective():
    class Narrow(SFDL):
        def __init__(self, width=4):
            super().__init__(2, width, objective="paper")
            self.width = width

    assert len(Narrow().fit(SETS, LABELS).projection_) == 4


@each_model
def test_each_type_of_model_comes_back_as_itself(name, tmp_path):
    model = MODELS[name].fit(SETS, LABELS)
    model.save(tmp_path)
    loaded = load_model(tmp_path)
    assert type(model.model_).__name__ == type(loaded.model_).__name__ == name
    np.testing.assert_array_equal(loaded.decision_function(SETS), model.decision_function(SETS))


@each_model
def test_transform_gives_wx_of_every_frame(name):
    model = MODELS[name].fit(SETS, LABELS)
    for frames, found in zip(SETS, model.transform(SETS), strict=True):
        rows = frames / np.linalg.norm(frames, axis=1, keepdims=True) @ model.projection_.T
        if name != "PaperModel":
            rows -= model.model_.offset
            rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        np.testing.assert_allclose(found, rows, atol=1e-5)


@each_model
def test_sparse_codes_are_the_lasso_over_all_atoms(name):
    model = MODELS[name].fit(SETS, LABELS)
    sets, atoms = [SETS[0][:5], SETS[5][:2]], np.vstack(model.dictionaries_).astype(float)
    for rows, codes in zip(model.transform(sets), model.sparse_codes(sets), strict=True):
        lasso = Lasso(0.025 / 16, fit_intercept=False, tol=1e-10, max_iter=100_000)
        np.testing.assert_allclose(codes.toarray(), lasso.fit(atoms.T, rows.T).coef_, atol=5e-3)
        assert 0 < codes.nnz < np.prod(codes.shape)


def test_learned_features_feed_another_method():
    pipeline = make_pipeline(SFDL(**SMALL), MSM(n_components=2)).fit(SETS[::2], LABELS[::2])
    assert pipeline.score(SETS[1::2], LABELS[1::2]) == 1


def test_only_a_fit_whose_w_collapses_says_so():
    with pytest.warns(ConvergenceWarning, match="W has collapsed.*reconstruction_weight"):
        SFDL.paper(n_atoms=3, code_sparsity=0.6, reconstruction_weight=0.01).fit(SETS, LABELS)
    with warnings.catch_warnings(action="error"):
        SFDL.paper(n_atoms=3).fit(SETS, LABELS)
