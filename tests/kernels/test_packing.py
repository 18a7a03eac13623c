import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sfdl_dask.kernels.simd.dot import padded
from sfdl_dask.kernels.sparse.atoms import AtomSums
from sfdl_dask.kernels.sparse.packing import add_packed, pack, unpack


@given(seed=st.integers(0, 1000), k=st.integers(1, 70), count=st.integers(1, 4))
def test_packed_sums_keep_16_bits_of_every_row_at_any_scale(seed, k, count):
    rng = np.random.default_rng(seed)
    scales = np.array([0, 1e-12, 1e-3, 1, 1e9])[:, None]
    downhill = (scales * rng.standard_normal((count, 5, k))).astype(np.float32)
    curvature = rng.random((count, 5, 3), np.float32)
    parts = [pack(AtomSums(padded(g), h), k) for g, h in zip(downhill, curvature, strict=True)]
    total = unpack(add_packed(parts))
    allowed = count * 2.0**-15 * np.abs(downhill).max(axis=2).sum(axis=0)
    assert (np.abs(total.downhill[:, :k] - downhill.sum(axis=0)) <= allowed[:, None]).all()
    assert not total.downhill[:, k:].any()
    np.testing.assert_allclose(total.curvature, curvature.sum(axis=0), rtol=1e-6)
