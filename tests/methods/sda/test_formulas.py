"""SDA's terms and solvers against the paper's equations, written out with their large matrices."""

from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg

from sfdl_dask.data.inputs import as_sets
from sfdl_dask.methods.features.blocks import Blocks
from sfdl_dask.methods.sda import solvers
from sfdl_dask.methods.sda.moments import find_moments
from sfdl_dask.runtime.tasks import compute, inline, share

K, ALPHA = 5, 0.5


def moments_of(arrays, subjects, scenarios, kind=None):
    sets = as_sets(arrays, subjects, scenarios)
    batches = sets.batches(7)
    nodes = [share("rows", np.concatenate(batch.read())) for batch in batches]
    with inline():
        return compute([find_moments(Blocks(sets, batches, nodes, K), kind=kind)])[0]


@pytest.fixture(scope="module")
def paper():
    """One still and one video a person, as columns, and their moments."""
    rng = np.random.default_rng(0)
    S = rng.normal(size=(K, 9))
    videos = [S[:, [i]] + 1 + rng.normal(size=(K, 2 + i)) for i in range(9)]
    arrays = [*S.T[:, None], *(video.T for video in videos)]
    return S, videos, moments_of(arrays, [*range(9)] * 2, ["still"] * 9 + ["video"] * 9)


def literal(Fs, Fv, S, videos):
    n, lengths = len(videos), [video.shape[1] for video in videos]
    V, V_bar = np.hstack(videos), np.column_stack([video.mean(axis=1) for video in videos])  # Eq. 4
    Nw, Nb = sum(lengths), n * (n - 1)
    Jw = sum(np.sum((Fv @ v - Fs @ S[:, i]) ** 2) for i in range(n) for v in videos[i].T) / Nw
    others = [(i, j) for i in range(n) for j in range(n) if i != j]
    Jb = sum(np.sum((Fv @ V_bar[:, j] - Fs @ S[:, i]) ** 2) for i, j in others) / Nb  # Eq. 3
    S_bar, S_dag = S.repeat(lengths, axis=1), S.repeat(n - 1, axis=1)  # Eq. 6
    V_dag = np.hstack([np.delete(V_bar, i, axis=1) for i in range(n)])
    near, far = Fv @ V - Fs @ S_bar, Fv @ V_dag - Fs @ S_dag
    J = np.sum(near**2) / Nw - ALPHA * np.sum(far**2) / Nb  # Eq. 7
    assert pytest.approx(Jw - ALPHA * Jb) == J  # Eq. 5
    N_dag, N_ddag = np.diag(lengths), (n - 1) * np.eye(n)
    for_stills = 2 / Nw * (Fs @ S @ N_dag @ S.T - Fv @ V @ S_bar.T)  # Eq. 8
    for_stills -= 2 * ALPHA / Nb * (Fs @ S @ N_ddag @ S.T - Fv @ V_dag @ S_dag.T)
    for_frames = 2 / Nw * near @ V.T - 2 * ALPHA / Nb * far @ V_dag.T
    return J, np.hstack([for_stills, for_frames])


def test_objective_and_gradients_equal_equations_3_to_8_and_finite_differences(paper):
    S, videos, moments = paper
    F, M = np.random.default_rng(1).normal(size=(3, 2 * K)), moments.criterion(ALPHA)
    J, gradient = solvers.Point(F, M).objective, solvers.Point(F, M).gradient
    expected = literal(*np.hsplit(F, 2), S, videos)
    assert pytest.approx(expected[0]) == J
    np.testing.assert_allclose(gradient, expected[1], atol=1e-10)
    for at in np.ndindex(F.shape):
        nudge = np.zeros_like(F)
        nudge[at] = 1e-5
        up, down = (solvers.Point(F + d, M).objective for d in (nudge, -nudge))
        assert (up - down) / 2e-5 == pytest.approx(gradient[at], abs=1e-6)


def test_the_descent_is_equation_9(paper):
    S, videos, moments = paper
    M, F = moments.criterion(ALPHA), np.tile(np.eye(3, K), 2)
    gamma = 0.2 / (2 * np.abs(np.linalg.eigvalsh(M)).max())
    path = list(islice(solvers.descend(M, 3, 0.2), 4))
    assert len(path) == 4
    for point in path:
        J, gradient = literal(*np.hsplit(F, 2), S, videos)
        np.testing.assert_allclose(point.weights, F, atol=1e-9)
        assert point.objective == pytest.approx(J)
        F = F - gamma * gradient


def test_an_endless_descent_ends_before_the_map_collapses(paper):
    path = list(islice(solvers.descend(paper[2].criterion(ALPHA), None, 0.5), 10_000))
    assert 2 < len(path) < 100
    assert np.diff([point.objective for point in path]).max() < 0
    assert solvers.effective_rank(path[-1].weights) > K / 2


SET = st.tuples(st.integers(0, 4), st.sampled_from(["still", "near", "far"]), st.integers(1, 6))


@given(st.lists(SET, max_size=12), st.sampled_from([None, "near"]))
def test_any_mix_of_stills_and_videos_gives_the_mean_over_its_pairs(extra, kind):
    listed = [*extra, (0, "still", 1), (0, "near", 3), (4, "near", 2), (4, "still", 2)]
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=(frames, K)) for *_, frames in listed]
    subjects, scenarios, _ = zip(*listed, strict=True)
    rows = list(zip(subjects, scenarios, arrays, strict=True))
    stills = [(p, s) for p, scenario, array in rows if scenario == "still" for s in array]
    videos = [
        (p, array) for p, name, array in rows if name in ([kind] if kind else ["near", "far"])
    ]
    near = np.array([np.r_[s, -v] for p, s in stills for q, V in videos if p == q for v in V])
    far = np.array([np.r_[s, -V.mean(axis=0)] for p, s in stills for q, V in videos if p != q])
    moments = moments_of(arrays, subjects, scenarios, kind)
    np.testing.assert_allclose(moments.within(), near.T @ near / len(near), atol=1e-12)
    np.testing.assert_allclose(moments.between(), far.T @ far / len(far), atol=1e-12)


def test_a_fold_held_out_leaves_no_trace(paper):
    S, videos, moments = paper
    kept = [i for i in range(9) if i % 3 != 1]
    F = np.random.default_rng(2).normal(size=(3, 2 * K))
    J = solvers.Point(F, moments.of_folds([0, 2]).criterion(ALPHA)).objective
    assert pytest.approx(literal(*np.hsplit(F, 2), S[:, kept], [videos[i] for i in kept])[0]) == J


def test_the_terms_do_not_grow_with_the_frames():
    def sizes(frames):
        arrays = [np.random.default_rng(0).normal(size=(n, K)) for n in (1, frames, 1, frames)]
        return [part.shape for part in moments_of(arrays, list("aabb"), ["still", "video"] * 2)]

    assert sizes(2) == sizes(2000)


def test_the_closed_form_whitens_and_keeps_the_most_separating_rows(paper):
    moments, eye = paper[2], np.eye(K)
    within, between = moments.centred().within(), moments.centred().between()
    frames = np.hstack([video - video.mean(axis=1, keepdims=True) for video in paper[1]])
    within[K:, K:] += 3 * np.cov(frames, bias=True)
    same = np.hstack([eye, eye])
    ridge = 0.01 * np.trace(same @ within @ same.T)
    B = within + ridge / 2 * np.eye(2 * K) + 3 * ridge * np.block([[eye, -eye], [-eye, eye]])
    full = solvers.closed_form(moments, ALPHA, None, 0.01, 3.0, 4.0)
    np.testing.assert_allclose(full.weights @ B @ full.weights.T, eye, atol=1e-5)
    # No change of F_s − F_v lowers tr(F B Fᵀ).
    np.testing.assert_allclose(full.weights @ B @ np.vstack([eye, -eye]), 0, atol=1e-5)
    assert full.outside == pytest.approx(ridge**-0.5)
    S, videos = paper[0], paper[1]
    centred = S - S.mean(axis=1)[:, None], [V - np.hstack(videos).mean(1)[:, None] for V in videos]
    ends = [literal(*np.hsplit(F, 2), *centred)[0] for F in (same, full.weights)]
    np.testing.assert_allclose(full.objective, ends, rtol=1e-4)

    two = solvers.closed_form(moments, ALPHA, 2, 0.01, 3.0, 4.0).weights
    span = np.linalg.solve(B, same.T)
    best = linalg.eigvalsh(span.T @ between @ span, span.T @ B @ span)[:-3:-1]
    np.testing.assert_allclose(two @ between @ two.T, np.diag(best), atol=1e-4)
