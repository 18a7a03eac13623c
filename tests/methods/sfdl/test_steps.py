"""The solver's steps against the dense reference, on blocks that cut classes and edges."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sfdl_reference import Reference, affinity, finite_differences, laplacian

from sfdl_dask import SFDL, simulate
from sfdl_dask.data.inputs import as_sets
from sfdl_dask.kernels.projection import gradient
from sfdl_dask.kernels.sparse.coding import Effort
from sfdl_dask.methods.sfdl.paper import solver, steps
from sfdl_dask.methods.sfdl.paper.graph import exchange
from sfdl_dask.methods.stages import Loop, resolve
from sfdl_dask.runtime.tasks import add, compute, inline, persist

WEIGHTS = {
    "code_sparsity": 0.06,
    "feature_sparsity": 0.3,
    "reconstruction_weight": 1.4,
    "graph_weight": 0.7,
}


@pytest.fixture(autouse=True)
def _synchronous():
    with inline():
        yield


def fit(seed=0, sizes=(7, 22, 8, 9), **params):
    rng = np.random.default_rng(seed)
    common = 1.5 * rng.standard_normal(12)
    sets = [common + rng.standard_normal(12) + 0.6 * rng.standard_normal((n, 12)) for n in sizes]
    small = {"n_atoms": 3, "n_components": 7, "block_size": 12, "max_iter": 2, "tol": 0}
    model = SFDL.paper(**small | WEIGHTS | {"n_same_neighbors": 3, "n_other_neighbors": 2} | params)
    stage, known = model.plan(as_sets(sets, range(len(sets)))), {}
    resolve(stage, known)
    [loop] = [source for source in stage.inputs if isinstance(source, Loop)]
    state = known[loop.key]
    problem = steps.Problem(*(known[s.key] for s in loop.inputs[1:]), loop.params["objective"])

    frames, labels = np.concatenate(sets), np.repeat(range(len(sizes)), sizes)
    frames /= np.linalg.norm(frames, axis=1, keepdims=True)
    signs = affinity(frames, labels, model.n_same_neighbors, model.n_other_neighbors)
    atom_class = np.repeat(range(len(sizes)), np.diff(state.starts))
    own = (labels[:, None] == atom_class) & model.structured
    reference = Reference(frames, laplacian(signs), own, *(getattr(model, w) for w in WEIGHTS))
    return SimpleNamespace(problem=problem, state=state, reference=reference, signs=signs)


def dense(state):
    [projection] = compute([state.projection])
    codes = [block.matrix.toarray() for block in compute(state.codes)]
    matrices = projection.matrix, np.concatenate(compute(state.atoms)), np.concatenate(codes)
    return tuple(matrix.astype(float) for matrix in matrices)


def test_the_problem_has_four_blocks_edges_between_them_and_a_split_class():
    run = fit()
    bounds, class_bounds = run.problem.blocks.bounds, run.problem.blocks.class_bounds
    block = np.searchsorted(bounds, np.arange(bounds[-1]), side="right")
    crossing = run.signs[block[:, None] != block]
    assert len(bounds) - 1 >= 4
    assert set(bounds) - set(class_bounds)
    assert {-1, 1} <= set(crossing)


@pytest.mark.parametrize(
    "params",
    [{}, {"structured": False}, {"joint": False}, {"block_size": 2}],
    ids=["paper", "shared", "apart", "codes by post"],
)
def test_objective_equals_the_reference(params):
    run = fit(**params)
    assert (run.problem.graph.wanted is not None) == (params.get("block_size") == 2)
    assert run.state.history[-1] == pytest.approx(run.reference.objective(*dense(run.state)), 1e-5)


def test_the_starts_objective_is_computed_only_if_an_iteration_follows():
    start, at_start = fit(max_iter=0), fit(max_iter=1).state.history[0]
    assert start.state.history == []
    assert at_start == pytest.approx(start.reference.objective(*dense(start.state)), 1e-5)


@pytest.mark.parametrize("window", [0, 5])
@pytest.mark.parametrize("params", [{}, {"structured": False}])
def test_converged_codes_equal_the_reference_and_are_optimal(params, window):
    run = fit(**params)
    state = run.state
    effort = Effort(passes=3, new_atoms=8, sweeps=20, newton=True, tol=0, window=window)
    for turn in range(80):
        parcels = exchange(run.problem.graph, state.codes)
        state = steps.code_step(run.problem, state, parcels, effort._replace(turn=turn))
        persist(state.codes)
    W, D, A = dense(state)
    np.testing.assert_allclose(A, run.reference.codes(W, D), atol=5e-5)
    slope, eta = run.reference.code_gradient(W, D, A), run.reference.eta1
    assert np.abs(slope + eta * np.sign(A))[A != 0].max() < 1e-4
    assert np.abs(slope)[A == 0].max() < eta + 1e-4
    assert 0.1 < np.mean(A != 0) < 0.9
    numeric = finite_differences(lambda a: run.reference.smooth(W, D, a), A)
    np.testing.assert_allclose(slope, numeric, atol=1e-6)


@pytest.mark.parametrize("structured", [True, False])
def test_gradients_of_the_atoms_and_the_projection_match_finite_differences(structured):
    run = fit(structured=structured)
    problem, state, smooth = run.problem, run.state, run.reference.smooth
    W, D, A = dense(state)
    blocks, [spectrum, projection] = (
        compute(problem.blocks.nodes),
        compute([problem.spectrum, state.projection]),
    )
    projected = compute(state.projected)
    known = projected, compute(state.codes), compute(state.atoms), state.starts

    downhill = steps._atom_sums(*known, structured).downhill[:, : D.shape[1]]
    numeric = finite_differences(lambda d: smooth(W, d, A), D)
    assert np.abs(numeric).max() > 0.1
    np.testing.assert_allclose(-2 * downhill, numeric, atol=1e-4)

    each = zip(blocks, *known[:2], strict=True)
    sums = add([steps._projection_sums(*b, *known[2:], problem.objective) for b in each])
    bound = steps.projection_bound(sums, spectrum, problem.objective, 1 + structured)
    numeric = finite_differences(lambda w: smooth(w, D, A), W)
    assert np.abs(numeric).max() > 0.01
    np.testing.assert_allclose(
        gradient(projection.rotated, bound) @ spectrum.axes, numeric, atol=2e-4
    )


@given(
    seed=st.integers(0, 1000),
    sizes=st.lists(st.integers(1, 25), min_size=2, max_size=5),
    graph_weight=st.sampled_from([0.0, 1.0, 30.0]),
    reconstruction_weight=st.sampled_from([0.2, 1.0, 10.0]),
    init=st.sampled_from(["svd", "random"]),
    structured=st.booleans(),
    window=st.integers(0, 20),
)
def test_no_step_raises_the_objective(seed, sizes, window, **params):
    run = fit(seed, [*sizes, 20], max_iter=0, **params)
    problem, state = run.problem, run.state
    values = [run.reference.objective(*dense(state))]
    for turn in range(3):
        effort = solver.EFFORT._replace(window=window, turn=turn)
        coded = steps.code_step(problem, state, exchange(problem.graph, state.codes), effort)
        updated = steps.atom_step(problem, coded)
        state = steps.projection_step(problem, updated)
        values += [run.reference.objective(*dense(s)) for s in (coded, updated, state)]
    assert np.diff(values).max() <= 1e-6 * values[0]
    assert values[-1] < values[0]


def test_searching_part_of_the_atoms_reaches_the_objective_of_searching_all(tmp_path, monkeypatch):
    sets = simulate(tmp_path / "faces.zarr", subjects=60, clips=2, frames=15)
    model = SFDL.paper(n_components=60, tol=0)
    in_part = model.fit(sets).history_["objective"]
    assert sum(map(len, model.dictionaries_)) > 30 * solver.EFFORT.window
    monkeypatch.setattr(solver, "EFFORT", solver.EFFORT._replace(window=0))
    whole = model.fit(sets).history_["objective"]
    assert in_part != whole and in_part[-1] < 1.01 * whole[-1]
    assert (np.diff(in_part) < 0).all()


def test_training_moves_everything_and_collapses_nothing():
    (W0, D0, A0), run = dense(fit(max_iter=0).state), fit(max_iter=10)
    W, D, A = dense(run.state)
    assert np.linalg.norm(W - W0) > 0.05 and np.linalg.norm(D - D0) > 0.5
    assert np.linalg.svd(W, compute_uv=False).min() > 0.1
    np.testing.assert_allclose(np.linalg.norm(D, axis=1), 1, atol=1e-5)
    assert not A0.any() and A.any(axis=1).all() and np.mean(A != 0) < 0.8
    assert (np.diff(run.state.history) < 0).all()


def test_learning_apart_lowers_the_feature_term_and_then_leaves_the_projection():
    start, apart, later = fit(max_iter=0), fit(max_iter=0, joint=False), fit(joint=False)
    (W0, D, A), W = dense(start.state), dense(apart.state)[0]

    def feature_term(w):
        doubled = replace(start.reference, lambda1=2 * start.reference.lambda1)
        return doubled.smooth(w, D, A) - start.reference.smooth(w, D, A)

    assert feature_term(W) < feature_term(W0)
    before, after = (np.linalg.norm(finite_differences(feature_term, w)) for w in (W0, W))
    assert after < before / 10
    np.testing.assert_array_equal(dense(later.state)[0], W)
