"""The fitted map from a frame's features to the space of the atoms."""

from typing import NamedTuple

import numpy as np

from sfdl_dask.kernels.linalg.region_whitening import RegionWhitening


class Embedding(NamedTuple):
    """y = W·x − offset at unit length, where x is a row of features with its regions whitened.

    Where W has fewer rows than columns, it keeps what tells the trained people apart and little
    else. `wide` then whitens x in all its dimensions, for people whom training did not see.
    """

    projection: np.ndarray  # W, (k, d)
    offset: np.ndarray  # (k,): the mean, projected
    region_mean: np.ndarray | None = None
    region_whitening: np.ndarray | None = None
    mean: np.ndarray | None = None  # of the training frames' x
    nuisance: np.ndarray | None = None

    def evened(self, features: np.ndarray) -> np.ndarray:
        """x"""
        if self.region_mean is None or self.region_whitening is None:
            return features
        return RegionWhitening(self.region_mean, self.region_whitening)(features)

    def projected(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """y, and as a column the lengths that it was divided by."""
        rows = x @ self.projection.T - self.offset
        lengths = np.linalg.norm(rows, axis=1, keepdims=True)
        lengths[lengths == 0] = 1
        return rows / lengths, lengths

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return self.projected(self.evened(features))[0]

    def wide(self, centred: np.ndarray) -> np.ndarray:
        """Rows x − mean, whitened in all their dimensions, to about the scale that W gives them."""
        assert self.nuisance is not None
        return centred - centred @ self.nuisance.T @ self.nuisance

    def remainders(self, centred: np.ndarray) -> np.ndarray:
        """For each row m, an r whose product with x − mean is what W misses of their wide one."""
        rows, gram = self.wide(centred), (self.projection @ self.projection.T).astype(np.float64)
        gram[np.diag_indices(len(gram))] *= 1 + 1e-5  # Eq. 7 may leave W short of full rank
        seen = np.linalg.solve(gram, self.projection @ rows.T).astype(np.float32)
        return self.wide(rows - seen.T @ self.projection)
