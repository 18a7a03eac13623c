"""The baselines' kernels against generic solvers, in the features' own space."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import eigh, orth, subspace_angles
from scipy.optimize import minimize
from sklearn.linear_model import orthogonal_mp

from sfdl_dask.kernels.images import unit_rows
from sfdl_dask.kernels.linalg import scatters
from sfdl_dask.kernels.linalg.axes import principal_axes
from sfdl_dask.kernels.set_distances import angles, hulls, patches
from sfdl_dask.kernels.sparse import ksvd

seeds, sizes = st.integers(0, 2**16), st.integers(1, 9)


def clips(seed, *counts, width=24):
    """Similar sets of similar unit rows, as faces are."""
    rng = np.random.default_rng(seed)
    centres = 2 + rng.normal(size=(len(counts), width))
    return [
        unit_rows(c + rng.normal(size=(n, width))) for c, n in zip(centres, counts, strict=True)
    ]


@given(seeds, sizes, sizes)
def test_cosines_are_scipys(seed, n, m):
    sets = clips(seed, n, m, 4)
    bases = [principal_axes(rows)[0] for rows in sets]
    for found, other in zip(angles.squared_cosines(bases[:1], bases[1:])[0], sets[1:], strict=True):
        expected = np.cos(subspace_angles(sets[0].T, other.T)[::-1]) ** 2
        padded = np.pad(expected, (0, len(found) - len(expected)))
        np.testing.assert_allclose(found, padded, atol=1e-5)


def test_axes_are_the_fewest_that_hold_the_energy():
    rows = np.diag(np.sqrt([0.5, 0.3, 0.15, 0.05, 0]))
    counts = [len(principal_axes(rows, energy=e)[0]) for e in (0.4, 0.6, 0.9, 1)]
    assert counts == [1, 2, 3, 4]
    assert len(angles.centred_axes(np.tile(clips(0, 1)[0], (7, 1)))[1]) == 0


@pytest.mark.parametrize(("n", "width"), [(3, 40), (300, 11)], ids=["by rows", "expanded"])
def test_scatter_products_by_either_route(n, width, monkeypatch):
    monkeypatch.setattr(angles, "_AT_ONCE", 4)
    monkeypatch.setattr(angles, "_ROWS_AT_ONCE", 5)
    factors = [*clips(0, n, n + 1, n + 2, width=width), np.zeros((0, width), np.float32)]
    expected = [[np.trace(a.T @ a @ b.T @ b) for b in factors[1:]] for a in factors]
    np.testing.assert_allclose(angles.scatter_products(factors, factors[1:]), expected, rtol=1e-5)


@given(seeds, sizes, sizes, st.sampled_from([5, 24]))
def test_affine_distance_is_a_least_squares_residual(seed, n, m, width):
    a, b = clips(seed, n, m, width=width)
    directions = np.vstack([a - a[0], b - b[0]]).T.astype(float)
    gap = (a[0] - b[0]).astype(float)
    residual = gap - directions @ np.linalg.lstsq(directions, gap)[0]
    found = hulls.affine_distances([hulls.flat(a, 1)], [hulls.flat(b, 1)]).item()
    assert found**2 == pytest.approx(residual @ residual, abs=1e-4)


def test_parallel_flats_keep_their_distance():
    line = np.array([[0, 0, 0], [1, 0, 0]], np.float32)
    flats = [hulls.flat(line + shift, 1) for shift in ([0, 0, 0], [3, 0.5, 0])]
    np.testing.assert_allclose(
        hulls.affine_distances(flats, flats), [[0, 0.5], [0.5, 0]], atol=1e-6
    )


@given(seeds, sizes, sizes, st.sampled_from([2, 3, 24]), st.booleans())
def test_convex_distance_is_a_generic_solvers(seed, n, m, width, repeated):
    a, b = clips(seed, n, m, width=width)
    a = np.repeat(a, 1 + repeated, axis=0)
    signed = np.vstack([a, -b]).astype(float)
    sides = np.array([[1] * len(a) + [0] * m, [0] * len(a) + [1] * m], float)
    best = minimize(
        lambda z: (np.sum((z @ signed) ** 2), 2 * signed @ (z @ signed)),
        np.r_[np.full(len(a), 1 / len(a)), np.full(m, 1 / m)],
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * len(signed),
        constraints={"type": "eq", "fun": lambda z: sides @ z - 1, "jac": lambda z: sides},
        options={"ftol": 1e-13, "maxiter": 500},
    )
    found = hulls.convex_distances([b, a], [b])
    assert found[1, 0] ** 2 == pytest.approx(best.fun, abs=5e-6)
    assert found[0, 0] < 2e-3


def sanp_as_published(sets, energy, weight, sparsity):
    """All four groups of variables at once, with each weight split into two positive parts."""
    a, b = (rows.astype(float) for rows in sets)
    (mean_a, u_a, _), (mean_b, u_b, _) = (angles.centred_axes(rows, energy) for rows in sets)
    r, root = len(u_a) + len(u_b), np.sqrt(weight)
    design = np.block(
        [
            [u_a, root * u_a, 0 * u_a],
            [-u_b, 0 * u_b, root * u_b],
            [0 * a, -root * a, 0 * a],
            [0 * b, 0 * b, -root * b],
        ]
    )
    design = np.vstack([design, -design[r:]])
    offset = np.r_[mean_a - mean_b, root * mean_a, root * mean_b]
    each = [np.full(len(x), sparsity * np.abs(2 * weight * x @ x.mean(0)).max()) for x in (a, b)]
    penalty = np.r_[np.zeros(r), *each, *each]

    def objective(z):
        error = offset + z @ design
        return error @ error + penalty @ z, 2 * design @ error + penalty

    bounds = [(None, None)] * r + [(0, None)] * (len(design) - r)
    options = {"ftol": 0, "gtol": 1e-11, "maxcor": 40}
    best = minimize(objective, np.zeros(len(design)), jac=True, bounds=bounds, options=options)
    assert best.x[r:].sum() > 0.5
    return max(r, 1) * (best.fun - penalty @ best.x)


@given(seeds, sizes, sizes, st.sampled_from([0.01, 1.0]), st.sampled_from([0.002, 0.1]))
def test_sanp_distance_is_a_generic_solvers(seed, n, m, weight, sparsity):
    sets = clips(seed, n, m)
    a, b = ([hulls.flat(rows, 0.8), rows] for rows in sets)
    found = hulls.sparse_distances([a, b], [a, b], weight, sparsity)
    expected = sanp_as_published(sets, 0.8, weight, sparsity)
    np.testing.assert_allclose([found[0, 1], found[1, 0]], expected, rtol=1e-4)


def test_a_line_is_one_patch_and_a_hairpin_is_cut_into_straight_runs():
    along = np.linspace(0, 1, 40)
    assert len(patches.linear_patches(np.c_[along, along], 4, 1.01)) == 1
    turn = np.linspace(0, 1.8 * np.pi, 120)
    found = patches.linear_patches(np.c_[np.cos(turn), np.sin(turn)], 4, 1.02)
    assert sorted(np.concatenate(found)) == list(range(120))
    assert len(found) == 4  # the mean of arc / chord is 1.014 for a quarter, 1.06 for a half
    assert all((np.diff(members) == 1).all() for members in found)


def test_patches_of_repeated_frames_in_far_apart_clusters():
    rows = np.repeat(np.eye(3), 20, axis=0)
    found = patches.linear_patches(rows, 3, 1.1)
    assert sorted(np.concatenate(found)) == list(range(60))
    assert len(found) <= 3


@given(seeds, st.sampled_from([0, 0.5, 1.0]))
def test_manifold_distance_is_the_least_over_patches(seed, weight):
    pieces = [np.vstack([rows[:1], orth(rows[1:].T).T]) for rows in clips(seed, 3, 6, 4, 5, 2, 7)]
    left, right = [pieces[:3]], [pieces[3:5], pieces[5:]]

    def distance(p, q):
        smallest = subspace_angles(p[1:].T, q[1:].T).min()
        return (1 - weight) * np.sin(np.arccos(p[0] @ q[0])) + weight * np.sin(smallest)

    expected = [min(distance(p, q) for p in left[0] for q in each) for each in right]
    np.testing.assert_allclose(patches.manifold_distances(left, right, weight)[0], expected, 1e-4)


def test_partitions_find_clusters_and_never_split_equal_rows():
    rows = np.repeat(np.eye(3), [5, 9, 2], axis=0)
    noisy = rows + np.random.default_rng(0).normal(0, 0.05, rows.shape)
    assert sorted(map(len, patches.partitions(noisy, 3))) == [2, 5, 9]
    assert sorted(map(len, patches.partitions(rows, 8))) == [2, 5, 9]


@given(seeds, st.integers(1, 4))
def test_pursuit_is_scikit_learns(seed, n_nonzero):
    signals, atoms = (rows.astype(float) for rows in clips(seed, 8, 6))
    expected = orthogonal_mp(atoms.T, signals.T, n_nonzero_coefs=n_nonzero).T
    np.testing.assert_allclose(ksvd.pursue(signals, atoms, n_nonzero), expected, atol=1e-6)


def test_ksvd_recovers_the_atoms_behind_noisy_rows():
    rng = np.random.default_rng(0)
    truth = orth(rng.normal(size=(30, 3))).T
    rows = unit_rows(np.repeat(truth, 60, axis=0) + rng.normal(0, 0.1, (180, 30)))
    assert np.abs(rows[[0, 90, 179]] @ truth.T).max() < 0.95  # where it starts
    assert np.abs(ksvd.learn_atoms(rows, 3, 1, 10) @ truth.T).max(axis=0).min() > 0.99


@given(seeds, st.integers(1, 6))
def test_pair_scatter_adds_up_over_bands(seed, cut):
    rng = np.random.default_rng(seed)
    rows, weights = rng.normal(size=(7, 3)), rng.normal(size=(7, 7))
    weights += weights.T
    differences = rows[:, None] - rows
    expected = np.einsum("ij,ijk,ijl->kl", weights, differences, differences) / 2
    bands = slice(cut), slice(cut, None)
    np.testing.assert_allclose(
        sum(scatters.pair_scatter(rows, weights[b], b) for b in bands), expected
    )


def test_discriminants_are_generalised_eigenvectors_up_to_the_rank():
    rng = np.random.default_rng(0)
    apart, together = (x.T @ x for x in (rng.normal(size=(3, 8)), rng.normal(size=(5, 8))))
    shrunk = together + 0.1 * np.trace(together) / 8 * np.eye(8)
    expected = eigh(apart, shrunk)[1].T[:-4:-1]
    found = scatters.discriminants(apart, together, None, 0.1)
    np.testing.assert_allclose(np.abs(found), np.abs(expected), atol=1e-9)
