import numpy as np
import pytest
from sklearn.decomposition import PCA

from sfdl_dask.data.inputs import as_sets
from sfdl_dask.errors import InputError
from sfdl_dask.methods.features import pca
from sfdl_dask.methods.features.blocks import descriptor_stage
from sfdl_dask.methods.features.extraction import Features
from sfdl_dask.methods.stages import resolve
from sfdl_dask.runtime.tasks import compute, inline

ROUTES = {"covariance": (1500, 60, 6000), "gram": (600, 700, 6000), "iteration": (900, 200, 50)}


@pytest.fixture(params=ROUTES)
def shape(request, monkeypatch):
    frames, width, limit = ROUTES[request.param]
    monkeypatch.setattr(pca, "EXACT_LIMIT", limit)
    return frames, width


def fit(rows, n_components, **how):
    sets = as_sets(np.array_split(rows, 30))
    described = descriptor_stage(sets, Features.of(sets, "pixels", None))
    basis, known = pca.pca_stage(described, n_components, **how), {}
    projected = resolve(pca.projection_stage(described, basis), known)
    assert len(projected.nodes) > 2
    return compute([known[basis.key]])[0], np.concatenate(compute(projected.nodes))


def decaying(frames, width):
    rows = 1 + np.random.default_rng(0).normal(size=(frames, width)) * 0.85 ** np.arange(width)
    rows[: frames // 3, 0] += 2  # the blocks' means differ
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def test_equals_scikit_learn(shape):
    rows = decaying(*shape)
    basis, projected = fit(rows, 12)
    reference = PCA(12, svd_solver="full").fit(rows)
    np.testing.assert_allclose(basis.variances, reference.explained_variance_, rtol=1e-3)
    np.testing.assert_allclose(basis.components, reference.components_, atol=1e-3)
    np.testing.assert_allclose(projected, reference.transform(rows), atol=1e-4)


def test_stops_at_the_rank(shape):
    rng = np.random.default_rng(1)
    basis, _ = fit(rng.normal(size=(shape[0], 5)) @ rng.normal(size=(5, shape[1])), 20)
    np.testing.assert_allclose(basis.components @ basis.components.T, np.eye(5), atol=1e-5)


def test_identical_frames_are_refused(shape):
    with pytest.raises(InputError, match="same features"):
        fit(np.tile(np.arange(shape[1]), (shape[0], 1)), 5)


def test_workers_do_not_change_a_bit(shape, client):
    rows = decaying(*shape)
    with inline():
        alone = fit(rows, 12)
    np.testing.assert_array_equal(fit(rows, 12)[1], alone[1])


@pytest.mark.parametrize("rank", [5, 200])
def test_a_sketch_holds_nearly_the_variance_that_the_exact_components_hold(monkeypatch, rank):
    monkeypatch.setattr(pca, "SKETCH_LIMIT", 100)
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(900, rank)) / np.arange(1, rank + 1) @ rng.normal(size=(rank, 200))
    (exact, best), (basis, projected) = fit(rows, 40), fit(rows, 40, rough=True)
    assert not np.array_equal(basis.components, exact.components)
    np.testing.assert_allclose(
        basis.components @ basis.components.T, np.eye(min(rank, 40)), atol=1e-3
    )
    assert projected.var(axis=0).sum() == pytest.approx(best.var(axis=0).sum(), rel=0.005)
