"""The published SFace on our own kernels, for processors with AVX2 and no wider vectors.

There, float32 products alone take a third of OpenCV's time. This file's weights are integers, so
16-bit products do the same work in little more than half of that.
"""

import numpy as np
from llvmlite.binding import get_host_cpu_features

from sfdl_dask.data.networks.graphs import weights_of
from sfdl_dask.kernels.convolutions import Filters, Product, connect, convolve, separable
from sfdl_dask.kernels.simd.dot import padded_zeros
from sfdl_dask.kernels.simd.integers import ROWS

_LAYERS, _HALVING = range(2, 15), (3, 5, 7, 13)
_LARGEST_IMAGE = (112 * 112 + ROWS) * 64


def suits_this_processor() -> bool:
    features = get_host_cpu_features()
    return bool(features.get("avx2") and not features.get("avx512f"))


class SFace:
    def __init__(self, content: bytes) -> None:
        self._weights = weights_of(content)
        self.shift, self.gain = self._weights["scalar_op1"][0], self._weights["scalar_op2"][0]
        self.first = self._filters("conv_1", 1)
        self.layers = [
            (self._filters(f"conv_{i}_dw", 1 + (i in _HALVING)), self._product(f"conv_{i}"))
            for i in _LAYERS
        ]
        self.last_norm = self._norm("bn1", 2e-5)
        gain, bias = self._norm("fc1", 2e-5)
        bias += gain * np.multiply(*self._blocks("pre_fc1_bias")).ravel()
        weights, scales = self._blocks("pre_fc1_weight")
        self.last = Product.of(weights, scales[..., 0] * gain[:, None], _ends(bias, bias * 0 + 1))
        del self._weights

    def run(self, crops: np.ndarray) -> np.ndarray:
        """Embeddings of RGB crops. The last layer's weights are read once for several faces."""
        rooms = padded_zeros(2, _LARGEST_IMAGE)
        groups = (crops[first : first + ROWS] for first in range(0, len(crops), ROWS))
        maps = (np.array([self._maps(crop, rooms) for crop in group]) for group in groups)
        return np.vstack([connect(rows, self.last) for rows in maps])

    def _maps(self, crop: np.ndarray, rooms: np.ndarray) -> np.ndarray:
        padded = np.zeros((len(crop) + 2, len(crop) + 2, 3), np.float32)
        padded[1:-1, 1:-1] = (crop - self.shift) * self.gain
        image = convolve(padded, self.first, rooms[1])
        for i, (filters, product) in enumerate(self.layers):
            image = separable(image, filters, product, rooms[i % 2])
        gain, bias = self.last_norm
        return (image * gain + bias).T.ravel()

    def _blocks(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Integer weights (..., block, value), and scales that broadcast against them."""
        codes, zeros, scales = (
            self._weights[f"{name}_{part}"] for part in ("quantized", "zero_point", "scales")
        )
        blocks = np.subtract(codes.reshape(*zeros.shape, -1), zeros[..., None], dtype=np.int16)
        return blocks, scales[..., None]

    def _norm(self, name: str, epsilon: float) -> tuple[np.ndarray, np.ndarray]:
        """A batch normalisation as a gain and a bias."""
        gamma, beta, mean, variance = (
            self._weights[f"{name}_{part}"]
            for part in ("gamma", "beta", "moving_mean", "moving_var")
        )
        gain = gamma / np.sqrt(variance + epsilon)
        return gain, beta - gain * mean

    def _layer(self, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        weights, scales = self._blocks(f"{name}_conv2d_weight")
        gain, bias = self._norm(f"{name}_batchnorm", 1e-3)
        slope = self._weights[f"{name}_relu_gamma"].ravel()
        return weights, scales[..., 0] * gain[:, None], _ends(bias, slope)

    def _filters(self, name: str, stride: int) -> Filters:
        weights, scales, ends = self._layer(name)
        taps = (weights[:, 0] * scales).reshape(len(scales), -1, 9).transpose(2, 1, 0)
        return Filters(taps.reshape(-1, len(scales)).copy(), ends, stride)

    def _product(self, name: str) -> Product:
        return Product.of(*self._layer(name))


def _ends(bias: np.ndarray, slope: np.ndarray) -> np.ndarray:
    return np.array([bias, slope, 1 - slope], np.float32)
