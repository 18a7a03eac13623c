"""The geometries of CDL and LMKML, whose comparisons are not scores but the stuff of kernels."""

from dataclasses import dataclass

import numpy as np

from sfdl_dask.kernels.linalg.scatters import squared_lengths
from sfdl_dask.kernels.set_distances import angles
from sfdl_dask.methods.baselines.geometries import Geometry, Summaries, Summary

_LEAST_VARIANCE = 1e-6  # stands in for that of a set whose frames are all the same


@dataclass(frozen=True)
class Moments(Geometry):
    """The mean m, then orthogonal rows F with FᵀF the covariance C."""

    tile_rows = 12288  # a tile expands each covariance once
    kept_share = 1.0

    def summarize(self, rows: np.ndarray) -> Summary:
        mean, axes, energies = angles.centred_axes(rows)
        deviations = np.sqrt(energies / max(len(rows) - 1, 1)).astype(np.float32)
        return [mean[None].astype(np.float32), axes * deviations[:, None]]

    def compare(self, left: Summaries, right: Summaries) -> np.ndarray:
        """Squared distances between the means, the covariances, and the tensors C ⊗ m."""
        means = [
            np.concatenate([mean for mean, _ in side], dtype=np.float64) for side in (left, right)
        ]
        factors = [[factor for _, factor in side] for side in (left, right)]
        first, second = means[0] @ means[1].T, angles.scatter_products(*factors)
        own = []
        for its_means, its_factors in zip(means, factors, strict=True):
            of_mean = squared_lengths(its_means)
            of_covariance = np.array([np.sum(squared_lengths(f) ** 2) for f in its_factors])
            own.append(np.column_stack([of_mean, of_covariance, of_mean * of_covariance]))
        return np.maximum(
            own[0][:, None] + own[1] - 2 * np.dstack([first, second, first * second]), 0
        )


@dataclass(frozen=True)
class LogCovariances(Moments):
    """log(C + λI) = log λ·I + GᵀG, with λ = ridge·tr C and G as low in rank as C."""

    ridge: float

    def _logarithms(self, side: Summaries) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """Each set's log λ, tr GᵀG and G."""
        levels, traces, factors = np.empty(len(side)), np.empty(len(side)), []
        for i, (_, factor) in enumerate(side):
            variances = squared_lengths(factor)
            ridge = self.ridge * max(variances.sum(), _LEAST_VARIANCE)
            logs = np.log1p(variances / ridge)
            levels[i], traces[i] = np.log(ridge), logs.sum()
            factors.append(factor * np.sqrt(logs / variances).astype(np.float32)[:, None])
        return levels, traces, factors

    def compare(self, left: Summaries, right: Summaries) -> np.ndarray:
        """The log-Euclidean kernel, tr(log C₁ log C₂)."""
        (level_a, trace_a, a), (level_b, trace_b, b) = map(self._logarithms, (left, right))
        identities = np.outer(level_a, a[0].shape[1] * level_b + trace_b)
        return identities + np.outer(trace_a, level_b) + angles.scatter_products(a, b)
