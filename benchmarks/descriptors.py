"""Gabor and LPQ of 120×96 frames against OpenCV's and SciPy's filters, on one core each.

python benchmarks/descriptors.py
"""

import cv2
import numpy as np
from common import show, timed
from scipy import signal
from threadpoolctl import threadpool_limits

from sfdl_dask.kernels.descriptors.gabor import gabor_magnitudes
from sfdl_dask.kernels.descriptors.lpq import decorrelation, lpq_histograms
from sfdl_dask.methods.features.descriptors import DESCRIPTORS
from sfdl_dask.methods.features.extraction import Features


def gabor_bank():
    y, x = np.mgrid[-15:16, -15:16]
    for k in np.sqrt(2) ** -np.arange(5):
        envelope = k**2 / 4 * np.exp(-(k**2) * (x**2 + y**2) / 8)
        for theta in np.pi * np.arange(8) / 8:
            wave = np.exp(1j * k * (x * np.cos(theta) + y * np.sin(theta)))
            wavelet = envelope * (wave - np.average(wave, weights=envelope))
            yield wavelet.real.astype(np.float32), wavelet.imag.astype(np.float32)


def opencv_gabor(frames, bank):
    def magnitude(frame, parts):
        return np.hypot(*(cv2.filter2D(frame, -1, part)[1::4, 1::4] for part in parts))

    return np.array([[magnitude(f, parts) for parts in bank] for f in frames.astype(np.float32)])


def scipy_lpq(frames):
    """Separable single-precision convolutions; the two column passes are shared."""
    box = np.ones((1, 7), np.float32)
    wave = np.exp(2j * np.pi * np.arange(-3, 4) / 7).astype(np.complex64)[None]
    y, x = np.mgrid[:120, :96]
    block, histograms = (y // 24 * 4 + x // 24).ravel() * 256, []
    for frame in np.pad(frames, ((0, 0), (3, 3), (3, 3)), "reflect").astype(np.float32):
        level, waved = (signal.convolve2d(frame, taps.T, "valid") for taps in (box, wave))
        pairs = (level, wave), (waved, box), (waved, wave), (waved.conj(), wave)
        responses = [signal.convolve2d(*pair, "valid").ravel() for pair in pairs]
        parts = np.array([part for r in responses for part in (r.real, r.imag)])
        codes = np.packbits(decorrelation() @ parts > 255e-5, axis=0, bitorder="little")[0]
        histograms.append(np.bincount(block + codes, minlength=20 * 256).reshape(5, 4, 256))
    return np.array(histograms)


def a_frame(function, frames):
    """Milliseconds, and the result."""
    function(frames[:2])
    seconds, result = timed(lambda: function(frames), repeats=5)
    return 1e3 * seconds / len(frames), result


def main():
    cv2.setNumThreads(1)
    frames = np.random.default_rng(0).integers(0, 256, (200, 120, 96), np.uint8)
    bank = list(gabor_bank())

    ours, found = a_frame(gabor_magnitudes, frames)
    theirs, expected = a_frame(lambda some: opencv_gabor(some, bank), frames[:20])
    np.testing.assert_allclose(found[:20], expected, atol=1e-2)
    print(f"Gabor at stride 4: {ours:.3f} ms a frame; 80 cv2.filter2D calls: {theirs:.2f} ms")
    show("Gabor against OpenCV", theirs / ours)

    ours, found = a_frame(lambda some: lpq_histograms(some, (5, 4)), frames)
    theirs, expected = a_frame(scipy_lpq, frames[:50])
    assert np.abs(found[:50] - expected).sum() < 1e-3 * expected.sum()  # responses close to zero
    print(f"LPQ: {ours:.3f} ms a frame; scipy.signal.convolve2d: {theirs:.2f} ms")
    show("LPQ against SciPy", theirs / ours)

    for name in DESCRIPTORS:
        features = Features(name, (64, 64) if name.startswith("mirrored") else (120, 96))
        whole, _ = a_frame(features.describe, frames[:25])
        print(f"{name:16}{features.width:6} values, {whole:.3f} ms a frame, resampling included")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
