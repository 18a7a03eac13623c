import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import correlate

from sfdl_dask.kernels.convolutions import Filters, Product, separable


def prelu(values, ends):
    values = values + ends[0]
    return np.where(values > 0, values, ends[1] * values)


@given(st.integers(1, 9), st.sampled_from([1, 2]), st.sampled_from([32, 64, 128]))
def test_a_separable_layer_equals_the_direct_sums(side, stride, channels):
    rng, blocks = np.random.default_rng(side), -(-channels // 64)

    def ends(width):
        bias, slope = rng.normal(size=(2, width))
        return np.float32([bias, slope, 1 - slope])

    image = rng.normal(size=(2 * side, 2 * side, channels)).astype(np.float32)
    filters = Filters(rng.normal(size=(9, channels)).astype(np.float32), ends(channels), stride)
    weights = rng.integers(-255, 256, (96, blocks, channels // blocks))
    scales, last = rng.random((96, blocks), np.float32) / 255, ends(96)

    kernels = filters.taps.T.reshape(-1, 3, 3)
    maps = [correlate(image[..., c], kernels[c], mode="constant") for c in range(channels)]
    pixels = prelu(np.dstack(maps)[::stride, ::stride].reshape(-1, channels), filters.ends)
    expected = prelu(pixels @ (weights * scales[..., None]).reshape(96, -1).T, last)

    room = np.full(96 * 400, np.nan, np.float32)
    found = separable(image.reshape(-1, channels), filters, Product.of(weights, scales, last), room)
    np.testing.assert_allclose(found, expected, atol=3e-4 * np.abs(expected).max())
