"""Each baseline against a library, or against its formula written out pair by pair."""

from itertools import combinations

import numpy as np
import pytest
from scipy.linalg import eigh, orth, subspace_angles
from scipy.spatial.distance import cdist
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from sfdl_dask import baselines
from sfdl_dask.data.inputs import as_sets
from sfdl_dask.kernels.images import unit_rows
from sfdl_dask.kernels.set_distances import angles
from sfdl_dask.methods.baselines import covariances, embeddings, graphs, learning

LABELS = np.repeat(np.arange(4), 3)


def people(width, frames, seed=0):
    """Three sets of unit rows for each of four subjects, in sizes from `frames` up."""
    rng = np.random.default_rng(seed)
    shapes, centres = rng.normal(size=(4, width, width)), rng.normal(size=(4, width))
    return [
        unit_rows(3 * centres[c] + rng.normal(size=(frames + i % 3, width)) @ shapes[c] / 2)
        for i, c in enumerate(LABELS)
    ]


def scatter(points, weights):
    differences = (points[:, None] - points).astype(float)
    return np.einsum("ij,ijk,ijl->kl", weights, differences, differences) / 2


def assert_close(found, expected, share=1e-4):
    np.testing.assert_allclose(found, expected, atol=share * np.abs(expected).max())


def test_msm_is_scipys_smallest_angle():
    train, probes = people(20, 6), people(20, 2, seed=1)
    spans = [[np.linalg.svd(rows)[2][: min(4, len(rows))].T for rows in s] for s in (probes, train)]
    cosines = np.cos([[subspace_angles(p, t).min() for t in spans[1]] for p in spans[0]])
    found = baselines.MSM(n_components=4).fit(train, LABELS).decision_function(probes)
    assert_close(found, (cosines**2).reshape(12, 4, 3).max(axis=2))


def regularized(sets):
    covariances = np.array([np.cov(rows.T) for rows in sets])
    traces = np.trace(covariances, axis1=1, axis2=2)[:, None, None]
    return covariances + 1e-3 * traces * np.eye(sets[0].shape[1])


@pytest.mark.parametrize(("width", "frames"), [(20, 4), (5, 60)])
def test_cdl_is_lda_of_pyriemanns_logarithms(width, frames):
    pytest.importorskip("pyriemann")
    from pyriemann.geometry.base import logm

    train, probes = people(width, frames), people(width, frames, seed=1)
    logs, probe_logs = (logm(regularized(s)).reshape(12, -1) for s in (train, probes))
    geometry = covariances.LogCovariances(1e-3)
    summaries = ([geometry.summarize(rows) for rows in s] for s in (probes, train))
    assert_close(geometry.compare(*summaries), probe_logs @ logs.T, 1e-6)

    span = orth((logs - logs.mean(axis=0)).T, 1e-8)
    within = scatter(logs @ span, (LABELS[:, None] == LABELS) / 3)
    between = scatter(logs @ span, np.full((12, 12), 1 / 12)) - within
    directions = eigh(between, within + 1e-3 * np.trace(within) / 11 * np.eye(11))[1][:, -3:]
    directions = span @ directions / np.linalg.norm(directions, axis=0)
    expected = -cdist(probe_logs @ directions, logs @ directions).reshape(12, 4, 3).min(axis=2)
    assert_close(baselines.CDL().fit(train, LABELS).decision_function(probes), expected, 2e-3)


def test_cdl_is_near_its_published_accuracy_on_eth80(workload):
    data = workload("eth80")
    sets = as_sets(np.split(data["frames"], np.cumsum(data["set_size"])[:-1]), data["subject"])
    scores = [baselines.CDL().fit(sets.take(s)).score(sets.take(~s)) for s in data["splits"]]
    assert 100 * np.mean(scores) == pytest.approx(93.95, abs=3)


def test_dcc_follows_the_published_iteration(monkeypatch):
    monkeypatch.setattr(learning, "_ALIGNMENTS_FOR_A_TASK", 60)
    bases = [orth(rows.T.astype(float)) for rows in people(10, 1)]  # of ranks 1, 2 and 3
    transform = np.eye(10)
    for _ in range(3):
        normalized = [p @ np.linalg.inv(np.linalg.qr(transform.T @ p).R) for p in bases]
        sums = np.zeros((2, 10, 10))
        for i, j in combinations(range(12), 2):
            a, b = normalized[i], normalized[j]
            q_a, _, q_b = np.linalg.svd(a.T @ transform @ transform.T @ b, full_matrices=False)
            difference = a @ q_a - b @ q_b.T
            sums[int(LABELS[i] == LABELS[j])] += difference @ difference.T
        transform = eigh(sums[0], sums[1] + 0.01 * np.trace(sums[1]) / 10 * np.eye(10))[1][:, -6:]
    found = learning.canonical_map(angles.pad([p.T for p in bases]), LABELS, 6, 3, 0.01)
    assert_close(found.T @ found, transform @ transform.T)


def test_dcc_sums_canonical_correlations_after_its_map():
    sets = people(20, 3)
    model = baselines.DCC(n_components=8).fit(sets, LABELS)
    mapped = [model.fitted["projection"] @ rows.T for rows in sets]
    expected = [[np.cos(subspace_angles(a, b)).sum() for b in mapped] for a in mapped]
    assert_close(model.match(sets, sets), expected)
    assert_close(model.decision_function(sets), np.reshape(expected, (12, 4, 3)).max(axis=2))


def test_mda_scatters_are_those_of_the_graphs_on_frames():
    patches = people(6, 2)
    points, patch = np.concatenate(patches), np.repeat(np.arange(12), list(map(len, patches)))
    means = [rows.mean(axis=0) for rows in patches]
    gaps = np.where(LABELS[:, None] == LABELS, np.inf, cdist(means, means))
    rivals = gaps <= np.sort(gaps)[:, [1]]
    between, within = learning.patch_scatters(patches, LABELS, 2)
    assert_close(between, scatter(points, (rivals | rivals.T)[np.ix_(patch, patch)]))
    assert_close(within, scatter(points, patch[:, None] == patch))


def test_mda_puts_a_training_set_where_it_puts_the_same_probe():
    sets = people(8, 30)
    scores = baselines.MDA(n_neighbors=4).fit(sets, LABELS).decision_function(sets)
    assert np.abs(scores[np.arange(12), LABELS]).max() < 1e-4 * np.abs(scores).mean()


def test_lmkml_compares_three_moments_and_raises_its_objective():
    sets = people(6, 5)
    moments = [(m := rows.mean(0), c := np.cov(rows.T), np.outer(c, m)) for rows in sets]
    flattened = [np.reshape(each, (12, -1)) for each in zip(*moments, strict=True)]
    summaries = list(map(covariances.Moments().summarize, sets))
    expected = np.dstack([cdist(each, each, "sqeuclidean") for each in flattened])
    assert_close(covariances.Moments().compare(summaries, summaries), expected)

    model = baselines.LMKML().fit(sets, LABELS)
    objective, squared = model.fitted["objective"], model.match(sets, sets) ** 2
    same = LABELS[:, None] == LABELS
    within = squared[same & ~np.eye(12, dtype=bool)].mean()
    assert squared[~same].mean() - within == pytest.approx(objective[-1], rel=1e-4)
    assert (np.diff(objective) > 0).all()


def test_dfrv_votes_by_each_partitions_best_explained_frame():
    train = people(30, 2)  # so few frames that they are their own atoms
    probe = np.concatenate([rows[:1] for rows in people(30, 2, seed=1)[::4]])  # a partition each
    dictionaries = [np.concatenate(train[first : first + 3]).T for first in range(0, 12, 3)]
    missed = [probe.T - d @ np.linalg.pinv(d) @ probe.T for d in dictionaries]
    residuals = np.linalg.norm(missed, axis=1)
    expected = np.bincount(residuals.argmin(axis=0), minlength=4) - residuals.mean(axis=1) / 2
    assert_close(baselines.DFRV().fit(train, LABELS).decision_function([probe])[0], expected)


def test_lda_is_scikit_learns():
    train, probes = people(6, 8), people(6, 3, seed=1)
    reference = LinearDiscriminantAnalysis().fit(
        np.concatenate(train), np.repeat(LABELS, list(map(len, train)))
    )
    points = [[reference.transform(rows) for rows in side] for side in (probes, train)]
    means = ([rows.mean(axis=0) for rows in side] for side in points)
    closest = [[1 - cdist(p, g, "cosine").min() for g in points[1]] for p in points[0]]
    for pooling, expected in (("mean", 1 - cdist(*means, "cosine")), ("closest", closest)):
        model = baselines.LDA(shrinkage=1e-9, pooling=pooling).fit(train, LABELS)
        assert_close(model.match(train, probes), expected)


@pytest.fixture
def frames(monkeypatch):
    """Subjects of 9 to 15 frames, cut into several tasks and bands. The last has no still."""
    monkeypatch.setattr(embeddings, "_FRAMES_FOR_A_TASK", 20)
    monkeypatch.setattr(graphs, "_WEIGHTS_FOR_A_TASK", 100)
    labels = np.repeat(np.arange(4), [9, 15, 10, 12])
    rng = np.random.default_rng(0)
    points = rng.normal(size=(46, 5)) + rng.normal(size=(4, 5))[labels]
    still = np.isin(np.arange(46), [0, 9, 10, 30])
    return embeddings.Frames((points - points.mean(axis=0)).astype(np.float32), labels, still)


def pairs_of(frames):
    """Squared distances, which pairs show one subject, and the size of each frame's subject."""
    same = frames.labels[:, None] == frames.labels
    return cdist(frames.points, frames.points, "sqeuclidean"), same, same.sum(axis=1)


def test_lpp_scatters(frames):
    squared, same, _ = pairs_of(frames)
    weights = same * np.exp(-squared / squared.mean())
    degrees = weights.sum(axis=1)
    apart, together = embeddings.Locality().scatters(frames)
    assert_close(apart, degrees.sum() * np.cov(frames.points.T, aweights=degrees, ddof=0))
    assert_close(together, scatter(frames.points, weights))


def test_lfda_scatters(frames):
    squared, same, sizes = pairs_of(frames)
    scales = np.sqrt(np.sort(np.where(same, squared, np.inf))[:, 7])
    affinity = np.exp(-squared / np.outer(scales, scales))
    apart, together = embeddings.LocalFisher(7).scatters(frames)
    between = np.where(same, affinity * (1 / 46 - 1 / sizes), 1 / 46)
    assert_close(apart, scatter(frames.points, between))
    assert_close(together, scatter(frames.points, same * affinity / sizes))


def test_palo_lda_scatters(frames):
    squared, same, sizes = pairs_of(frames)
    mixed = frames.still[:, None] != frames.still
    weights = np.where(mixed, 1, 0.1) * np.exp(-squared / squared.mean())
    apart, together = embeddings.PartialLocal(0.1).scatters(frames)
    assert_close(apart, scatter(frames.points, ~same * weights / 46))
    assert_close(together, scatter(frames.points, same * weights / sizes))


def test_cdef_scatters(frames):
    squared, same, _ = pairs_of(frames)
    still = frames.still[:, None]
    doubled, mixed = np.hstack([frames.points * still, frames.points * ~still]), still != still.T
    local = np.zeros((46, 46))
    for kind in (frames.still, ~frames.still):
        among = squared[np.ix_(kind, kind)] + np.diag(np.full(kind.sum(), np.inf))
        near = among <= np.sort(among)[:, [1]]
        heat = np.exp(-among / among[near].mean())
        local[np.ix_(kind, kind)] = 2 * (near | near.T) * heat / kind.sum()
    apart, together = embeddings.Coupled(2, 0.3).scatters(frames)
    other, own = mixed & ~same, mixed & same
    assert_close(apart, scatter(doubled, 2 * other / other.sum()))
    assert_close(together, scatter(doubled, 2 * own / own.sum() + 0.3 * local))


def test_only_cdef_matches_stills_that_another_camera_has_turned():
    rng = np.random.default_rng(0)
    faces, turn = unit_rows(rng.normal(size=(80, 8))), orth(rng.normal(size=(8, 8)))
    stills = list((faces @ turn)[:, None])
    videos = list(faces[:, None] + rng.normal(0, 0.05, (80, 5, 8)))
    training = stills[:60] + videos[:60], [*range(60)] * 2
    hits = {}
    for method in (baselines.CDEF(n_components=8), baselines.LDA()):
        method.fit(*training, scenario=["still"] * 60 + ["video"] * 60)
        hits[method.name] = sum(method.match(stills[60:], videos[60:]).argmax(1) == np.arange(20))
    assert hits["cdef"] >= 18
    assert hits["lda"] <= 12
