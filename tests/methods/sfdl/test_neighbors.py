import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sfdl_reference import affinity

from sfdl_dask import simulate
from sfdl_dask.data.inputs import as_sets
from sfdl_dask.methods.features.extraction import Features
from sfdl_dask.methods.sfdl.blocks import class_blocks
from sfdl_dask.methods.sfdl.paper import graph, neighbors
from sfdl_dask.methods.sfdl.paper.spectrum import find_spectrum
from sfdl_dask.runtime.tasks import compute


def search(sets, counts, block_size=None):
    blocks = class_blocks(sets, features=Features.of(sets, "pixels", None), block_size=block_size)
    found = compute(neighbors.find_neighbors(blocks, find_spectrum(blocks), counts))
    frames, _, labels = map(np.concatenate, zip(*compute(blocks.nodes), strict=True))
    return frames.astype(float), labels, found


@given(
    seed=st.integers(0, 1000),
    sizes=st.lists(st.integers(1, 40), min_size=2, max_size=5),
    counts=st.tuples(st.integers(0, 6), st.integers(0, 6)),
    block_size=st.sampled_from([9, 1000]),
)
def test_small_graphs_are_exact(seed, sizes, counts, block_size):
    rng = np.random.default_rng(seed)
    sets = as_sets([rng.standard_normal((n, 7)) for n in sizes], rng.permutation(len(sizes)))
    frames, labels, found = search(sets, counts, block_size)
    expected = affinity(frames, labels, *counts)
    scale = len(frames) / max(np.abs(expected).sum(), 1)
    np.testing.assert_allclose(graph.affinity(found).toarray(), scale * expected, rtol=1e-6)


@pytest.mark.parametrize("kind", ["video", "noise"])
def test_large_searches_find_nearly_all_neighbours(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(neighbors, "BAND", 2000)
    if kind == "video":
        sets = as_sets(simulate(tmp_path / "faces.zarr", subjects=30, clips=3, frames=60))
    else:  # nothing to prune by
        sets = as_sets(np.random.default_rng(0).standard_normal((50, 100, 80)), range(50))
    frames, labels, found = search(sets, (5, 5), block_size=700)
    assert len(frames) > neighbors.EXACT_UP_TO
    numbers = np.concatenate([nearest.numbers for nearest in found])
    rows = np.arange(0, len(frames), 13)
    closeness = frames[rows] @ frames.T
    closeness[np.arange(len(rows)), rows] = -np.inf
    for side, allowed in enumerate([labels[rows, None] == labels, labels[rows, None] != labels]):
        exact = np.argsort(-np.where(allowed, closeness, -np.inf), axis=1)[:, :5]
        assert (exact[:, :, None] == numbers[rows, side][:, None]).any(axis=2).mean() >= 0.97
