"""The texture descriptors, against their definition."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import fft

from sfdl_dask.kernels.descriptors.texture import (
    random_filters,
    rich_texture,
    spread_filters,
    texture,
    windows,
)


@pytest.mark.parametrize(
    ("describe", "filters", "unsigned", "floor"),
    [(texture, random_filters, 64, 0.3), (rich_texture, spread_filters, 0, 0.2)],
)
def test_it_equals_its_definition_patch_by_patch(describe, filters, unsigned, floor):
    frames = (np.random.default_rng(0).integers(0, 256, (19, 48, 48)) / 16) ** 2
    frame = frames[-1]  # in the second batch
    knots = np.linspace(frame.min(), frame.max(), 33)
    counts = np.array([np.interp(frame, knots, tent).sum() for tent in np.eye(33)])
    curve = np.cumsum([0, *np.sqrt(counts[:-1] + counts[1:])])
    light = np.pad(np.interp(frame, knots, curve / curve[-1]), 2, "edge")
    gains, expected = np.minimum(np.hypot(*np.indices((5, 5))) / 5, 0.6), 0
    for image in (light, light[:, ::-1]):
        patches = np.lib.stride_tricks.sliding_window_view(image, (5, 5))[:, :28]
        white = (fft.dctn(patches, axes=(2, 3), norm="ortho") * gains).reshape(48, 28, 25)[..., 1:]
        lengths = np.linalg.norm(white, axis=2, keepdims=True)
        responses = white / (lengths + floor * lengths.mean()) @ filters()
        responses[..., :unsigned] = np.abs(responses[..., :unsigned])
        cells = np.maximum(responses - 1, 0).reshape(12, 4, 7, 4, -1).sum(axis=(1, 3))
        expected += np.sqrt(windows() @ cells.reshape(84, -1))
    np.testing.assert_allclose(describe(frames)[-1], expected.ravel(), atol=2e-3)


@pytest.mark.parametrize(
    ("describe", "expected"),
    [
        (texture, [2.405, 1.794, 2.035, 2.483, 2.053, 1.525]),
        (rich_texture, [0.778, 1.799, 1.954, 0.996, 1.488, 2.062]),
    ],
)
def test_it_never_changes_since_saved_models_rely_on_it(describe, expected):
    y, x = np.indices((40, 32))
    [found] = describe(((x * x + 3 * y * x + 5 * y) % 251)[None].astype(np.uint8))
    np.testing.assert_allclose(found[:: 400 * len(found) // 2304], expected, atol=2e-3)


@pytest.mark.parametrize("describe", [texture, rich_texture])
@given(st.integers(1, 70), st.integers(1, 70), st.floats(1e-3, 1e3), st.floats(-100, 100))
def test_it_ignores_mirroring_gain_and_offset_at_any_size(describe, height, width, gain, offset):
    frames = np.random.default_rng(height).random((2, height, width))
    plain, changed = describe(frames), describe(gain * frames[:, :, ::-1] + offset)
    assert np.linalg.norm(changed - plain) <= 0.02 * np.linalg.norm(plain)
    assert not describe(np.full_like(frames, offset)).any()


def test_spread_filters_are_further_apart_than_random_ones():
    def nearest(filters):
        return np.abs(np.triu(filters.T @ filters / 24, 1)).max()

    assert nearest(spread_filters()) < 0.5 < nearest(random_filters())
