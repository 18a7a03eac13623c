"""Whitening a descriptor region by region.

Neighbouring filters respond alike, so a region's values vary mostly in a few directions. All
regions of all frames share one covariance, which a handful of frames is enough to estimate.
"""

from typing import NamedTuple

import numpy as np

from sfdl_dask.kernels.linalg.eigen import eigh

_SHRINKAGE = 0.2  # of the mean variance, added to each

Moments = tuple[int, np.ndarray, np.ndarray]  # rows, their sum, and the regions' sum of squares


class RegionWhitening(NamedTuple):
    mean: np.ndarray  # (d,)
    matrix: np.ndarray  # (region width, region width)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """Unit rows of centred, whitened regions, each over its length plus their mean length.

        That keeps one odd region, such as a covered eye, from outweighing the others.
        """
        width = len(self.matrix)
        regions = ((rows - self.mean).reshape(-1, width) @ self.matrix).reshape(
            len(rows), -1, width
        )
        lengths = np.sqrt(np.einsum("ijk,ijk->ij", regions, regions))
        gains = 1 / (lengths + lengths.mean(axis=1, keepdims=True) + 1e-12)
        totals = np.linalg.norm(gains * lengths, axis=1, keepdims=True)
        regions *= (gains / (totals + 1e-12))[..., None]
        return regions.reshape(rows.shape)


def moments(rows: np.ndarray, width: int) -> Moments:
    regions = rows.astype(np.float64).reshape(-1, width)
    return len(rows), rows.sum(axis=0, dtype=np.float64), regions.T @ regions


def region_whitening(sums: Moments) -> RegionWhitening:
    count, total, squares = sums
    mean = total / count
    centres = mean.reshape(-1, len(squares))
    variances, axes = eigh(squares / count - centres.T @ centres)
    variances = np.maximum(variances, 0)
    gains = (variances / (variances.mean() or 1) + _SHRINKAGE) ** -0.5
    return RegionWhitening(mean.astype(np.float32), (axes * gains @ axes.T).astype(np.float32))
