"""scikit-learn's own tools and checks, on our estimators and stores."""

import warnings

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold, cross_val_score
from sklearn.utils import estimator_checks

from sfdl_dask import SFDL, as_sets, simulate
from sfdl_dask.baselines import MSM
from sfdl_dask.methods.registry import METHODS, method_class

QUICK = {"n_components": 12, "descriptor": "pixels", "frame_size": (6, 6), "max_iter": 1}


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("sklearn") / "s.zarr", subjects=5, clips=4, frames=6)


def test_cross_validation_on_a_store_equals_that_on_its_arrays(sets):
    model, arrays, labels = SFDL(**QUICK), list(as_sets(sets)), sets.subject.values
    expected = [
        model.fit([arrays[i] for i in train], labels[train]).score(
            [arrays[i] for i in test], labels[test]
        )
        for train, test in StratifiedKFold(2).split(labels, labels)
    ]
    assert min(expected) < 1
    for given in (sets, as_sets(sets)):
        assert cross_val_score(model, given, sets.subject, cv=2).tolist() == expected
    folds = KFold(2, shuffle=True, random_state=0)
    np.testing.assert_array_equal(
        cross_val_score(model, sets, cv=folds), cross_val_score(model, arrays, labels, cv=folds)
    )


def test_a_grid_search_takes_a_selection_of_a_store(sets):
    some = sets.isel(set=slice(4, None))
    search = GridSearchCV(SFDL(**QUICK), {"n_atoms": np.array([1, 3])}, cv=2, error_score="raise")
    search.fit(X=some, y=some.subject)
    alone = SFDL(**QUICK, **search.best_params_).fit(some)
    np.testing.assert_array_equal(search.decision_function(sets), alone.decision_function(sets))


def test_a_score_takes_weights_and_warns_of_subjects_that_were_not_trained_on(sets):
    labels, model = np.arange(20) // 4, MSM().fit(sets[:16, ...], np.arange(16) // 4)
    with pytest.warns(UserWarning, match=r"such as '4' .*y=sets.subject"):
        assert model.score(sets, labels, sample_weight=[1] * 16 + [4] * 4) == 0.5
    with warnings.catch_warnings(action="error"):
        assert model.score(sets[:16, ...], labels[:16]) == 1


def test_both_spellings_of_the_arguments_work(sets):
    labels = np.arange(20) // 4
    one, other = MSM().fit(X=sets, y=labels), MSM().fit(sets=sets, labels=labels)
    assert one.predict(X=sets).tolist() == other.predict(probes=sets).tolist() == labels.tolist()
    assert one.score(X=sets, y=labels) == other.score(sets, labels=labels) == 1
    with pytest.raises(TypeError, match="multiple values"):
        MSM().fit(sets, labels, labels=labels)


@pytest.mark.parametrize("name", METHODS)
def test_every_method_passes_the_checks_that_need_no_data(name):
    for check in (
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_estimator_tags_renamed",
        "check_valid_tag_types",
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_get_params_invariance",
        "check_set_params",
        "check_mixin_order",
    ):
        getattr(estimator_checks, check)(name, method_class(name)())


def as_one_frame_sets(X):
    return np.asarray(X)[:, None]


class OnRows(SFDL):
    """The other checks make their own matrices, in which a sample is a row and not a set."""

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def fit(self, X, y):
        return super().fit(as_one_frame_sets(X), y)

    def predict(self, X):
        best = super().decision_function(as_one_frame_sets(X)).argmax(axis=1)
        return self.classes_[best]

    def decision_function(self, X):
        """Of two classes scikit-learn wants one column, and we always give one for each."""
        scores = super().decision_function(as_one_frame_sets(X))
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def transform(self, X):
        return np.concatenate(super().transform(as_one_frame_sets(X)))

    def score(self, X, y):
        return np.mean(self.predict(X) == y)


OWN_WORDS = "The input is refused, in words about sets; the check wants scikit-learn's own."
NO_WIDTH = "Frames of any size are resampled, so there is no n_features_in_."
NOT_SPARSE = "A sparse matrix is no sequence of sets, and fails in this test's own conversion."
DO_NOT_APPLY = {
    "check_n_features_in": NO_WIDTH,
    "check_n_features_in_after_fitting": NO_WIDTH,
    "check_estimator_sparse_tag": NOT_SPARSE,
    "check_estimator_sparse_array": NOT_SPARSE,
    "check_estimator_sparse_matrix": NOT_SPARSE,
    "check_complex_data": OWN_WORDS,
    "check_estimators_empty_data_messages": OWN_WORDS,
    "check_classifiers_one_label": OWN_WORDS,
    "check_fit2d_1sample": OWN_WORDS,
    "check_fit2d_1feature": OWN_WORDS,
    "check_fit2d_predict1d": OWN_WORDS,
    "check_requires_y_none": OWN_WORDS,
    "check_dtype_object": "Frames must be numbers; an array of objects is refused.",
    "check_supervised_y_2d": "A column of labels is refused, and not flattened with a warning.",
    "check_classifiers_regression_target": "Any value can name a subject, 1.5 included.",
}


@estimator_checks.parametrize_with_checks(
    [OnRows(max_iter=2)], expected_failed_checks=lambda _: DO_NOT_APPLY, xfail_strict=True
)
def test_sfdl_passes_the_checks_that_apply(estimator, check):
    check(estimator)
