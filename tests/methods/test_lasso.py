import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.linear_model import LassoLars

from sfdl_dask import InputError, sparse_code


def problem(seed, n, k, n_atoms, common=0.0, scale=1.0):
    rng = np.random.default_rng(seed)
    shared = common * rng.standard_normal(k)
    Y, D = (shared + rng.standard_normal((rows, k)) for rows in (n, n_atoms))
    return scale * Y, D * rng.uniform(0.5, 2, (n_atoms, 1))


def test_codes_equal_least_angle_regression():
    Y, D = problem(0, 20, 30, 90)
    expected = LassoLars(alpha=2 / 30, fit_intercept=False).fit(D.T, Y.T).coef_
    assert 5 < np.count_nonzero(expected) / 20 < 30
    np.testing.assert_allclose(sparse_code(Y, D, 2).toarray(), expected, atol=3e-3)
    np.testing.assert_allclose(sparse_code(Y, csr_array(D), 2).toarray(), expected, atol=3e-3)


@given(
    seed=st.integers(0, 1000),
    k=st.integers(1, 70),
    n_atoms=st.integers(1, 200),
    common=st.sampled_from([0, 1, 5]),
    scale=st.sampled_from([1e-7, 1, 255, 1e6]),
    share=st.sampled_from([0.003, 0.05, 0.5]),
)
def test_codes_meet_the_optimality_conditions(seed, k, n_atoms, common, scale, share):
    Y, D = problem(seed, 12, k, n_atoms, common, scale)
    D = np.vstack([D, D[:1], np.zeros(k)])  # a duplicate atom and an empty one
    alpha = share * np.abs(Y @ D.T).max()
    codes = sparse_code(Y, D, alpha).toarray()
    slopes = (Y - codes @ D) @ D.T
    assert codes.any()
    assert np.abs(slopes).max() <= 1.02 * alpha
    assert np.abs(slopes - alpha * np.sign(codes))[codes != 0].max() <= 0.02 * alpha


def test_rows_keep_their_order_across_tasks(client):
    Y, D = problem(1, 5000, 8, 20)
    many, few = sparse_code(Y, D, 1.0), sparse_code(Y[-3:], D, 1.0)
    np.testing.assert_allclose(many[-3:].toarray(), few.toarray(), atol=1e-3)


@pytest.mark.parametrize(
    ("Y", "D", "alpha", "message"),
    [
        (np.ones((2, 3)), np.ones((4, 5)), 1, "3 values"),
        ([[1, 2, 3], [4]], np.ones((4, 3)), 1, "Y's rows differ"),
        (np.ones(3), np.ones((4, 3)), 1, "Y must be a matrix"),
        (np.ones((2, 3)), np.full((4, 3), np.inf), 1, "D holds NaN"),
        (np.full((2, 3), -1e20), np.ones((4, 3)), 1, "Y's largest value"),
        (np.ones((2, 3)), np.ones((4, 3)), -1, "alpha"),
    ],
)
def test_bad_input_is_named(Y, D, alpha, message):
    with pytest.raises(InputError, match=message):
        sparse_code(Y, D, alpha)
