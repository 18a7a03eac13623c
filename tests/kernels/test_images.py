import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from sfdl_dask.kernels.images import equalize, resize


@given(arrays(np.uint8, st.tuples(*[st.integers(1, 6)] * 3)))
def test_equalisation_is_the_cumulative_histogram(frames):
    expected = [[np.mean(frame <= value) for value in frame.flat] for frame in frames]
    for given_as in (frames, frames / 7 - 3):
        np.testing.assert_allclose(equalize(given_as).reshape(len(frames), -1), expected, 1e-6)


@pytest.mark.parametrize("size", [(30, 30), (7, 50), (120, 96)])
def test_resizing_equals_pillows_bilinear_filter(size):
    frame = np.random.default_rng(0).random((64, 48), np.float32)
    expected = Image.fromarray(frame).resize(size[::-1], Image.Resampling.BILINEAR)
    np.testing.assert_allclose(resize(frame[None], size)[0], expected, atol=1e-5)
