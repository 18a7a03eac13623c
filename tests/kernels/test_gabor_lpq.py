"""The descriptor kernels against references that work one pixel at a time."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from sfdl_dask.kernels.descriptors.gabor import gabor_magnitudes, sample_positions
from sfdl_dask.kernels.descriptors.lpq import decorrelation, lpq_codes, lpq_histograms


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, dtype=np.uint8)


def wavelets(k_max, sigma):
    y, x = np.mgrid[-15:16, -15:16]
    for scale in range(5):
        k = k_max / np.sqrt(2) ** scale
        envelope = k**2 / sigma**2 * np.exp(-(k**2) * (x**2 + y**2) / (2 * sigma**2))
        for theta in np.pi * np.arange(8) / 8:
            wave = np.exp(1j * k * (x * np.cos(theta) + y * np.sin(theta)))
            yield envelope * (wave - np.average(wave, weights=envelope))


def direct_gabor(frame, k_max=1.0, sigma=2.0):
    bank, padded = np.array(list(wavelets(k_max, sigma))), np.pad(frame, 15, mode="reflect")
    out = np.empty((40, *frame.shape))
    for y, x in np.ndindex(frame.shape):
        out[:, y, x] = np.abs((bank * padded[y : y + 31, x : x + 31]).sum(axis=(1, 2)))
    return out


@given(st.integers(1, 20), st.integers(1, 20), st.integers(1, 5), st.sampled_from([1.0, 2.2]))
def test_gabor_equals_the_direct_sum_at_any_size(height, width, stride, k_max):
    frames = noise(2, height, width)
    ys, xs = sample_positions(height, stride), sample_positions(width, stride)
    found = gabor_magnitudes(frames, stride=stride, k_max=k_max)
    expected = direct_gabor(frames[1], k_max)[:, ys][:, :, xs]
    np.testing.assert_allclose(found[1], expected, atol=1e-3)


def test_pooled_gabor_is_the_mean_of_each_cell_in_every_chunk():
    frames = noise(25, 40, 36)
    pooled = gabor_magnitudes(frames, stride=1, grid=(5, 8), sigma=3.0)
    halves = direct_gabor(frames[-1], sigma=3.0).repeat(2, axis=2)  # cells are 4.5 pixels wide
    np.testing.assert_allclose(pooled[-1], halves.reshape(40, 5, 8, 8, 9).mean((2, 4)), rtol=1e-4)


def test_gabor_ignores_brightness():
    frames = noise(1, 30, 30).astype(np.float32)
    np.testing.assert_allclose(gabor_magnitudes(frames + 500), gabor_magnitudes(frames), atol=1e-3)


def fourier_filters():
    y, x = np.mgrid[-3:4, -3:4]
    for u, v in np.array([(1, 0), (0, 1), (1, 1), (1, -1)]) / 7:
        wave = np.exp(-2j * np.pi * (u * x + v * y))
        yield from (wave.real.ravel(), wave.imag.ravel())


def test_the_rotation_decorrelates_the_eight_responses():
    points = np.array(list(np.ndindex(7, 7)))
    pixels = 0.9 ** np.linalg.norm(points[:, None] - points, axis=2)
    rotation = decorrelation().astype(float)
    rotated = rotation @ np.array(list(fourier_filters()))
    covariance = rotated @ pixels @ rotated.T
    np.testing.assert_allclose(rotation @ rotation.T, np.eye(8), atol=1e-6)
    np.testing.assert_allclose(covariance, np.diag(np.diag(covariance)), atol=1e-3)


@given(st.integers(6, 40), st.integers(6, 40))
def test_lpq_equals_the_direct_transform(height, width):
    frames = noise(34, height, width)
    filters = decorrelation() @ np.array(list(fourier_filters()))
    padded, codes = np.pad(frames[-1], 3, mode="reflect"), lpq_codes(frames)[-1]
    for y, x in np.ndindex(height, width):
        responses = filters @ padded[y : y + 7, x : x + 7].ravel()
        bits = np.unpackbits(codes[y, x], bitorder="little")
        clear = np.abs(responses - 255e-5) > 1e-3  # single precision decides the rest
        assert (bits == (responses > 255e-5))[clear].all()


def test_flat_regions_have_one_code():
    frames = np.full((1, 20, 30), 201, np.uint8)
    frames[:, :, 20:] = 0
    assert not lpq_codes(frames)[0, :, :16].any()


@pytest.mark.parametrize(("shape", "grid"), [((120, 96), (5, 4)), ((31, 17), (4, 3))])
def test_lpq_histograms_count_each_block(shape, grid):
    frames = noise(2, *shape)
    codes, histograms = lpq_codes(frames)[1], lpq_histograms(frames, grid)[1]
    row, column = (np.arange(side) * cells // side for side, cells in zip(shape, grid, strict=True))
    for i, j in np.ndindex(grid):
        block = codes[row == i][:, column == j]
        np.testing.assert_array_equal(histograms[i, j], np.bincount(block.ravel(), minlength=256))


def test_lpq_tolerates_blur_better_than_local_binary_patterns():
    def binary_patterns(frames):
        shifts = [(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x]
        return sum((np.roll(frames, s, (1, 2)) > frames) << bit for bit, s in enumerate(shifts))

    def kept_bits(code):
        changed = (code(sharp) ^ code(blurred)).astype(np.uint8)
        return 1 - np.unpackbits(changed).mean()

    white = noise(4, 64, 64).astype(float)
    sharp = white + 4 * ndimage.gaussian_filter(white, (0, 2, 2))
    blurred = ndimage.gaussian_filter(sharp, (0, 1, 1))
    assert kept_bits(lpq_codes) > 0.85 > 0.75 > kept_bits(binary_patterns)
