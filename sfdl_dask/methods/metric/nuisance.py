"""What is learned from embeddings: the directions in which one person's faces vary."""

from typing import NamedTuple

import numpy as np

from sfdl_dask.kernels.images import unit_rows
from sfdl_dask.kernels.linalg.subspaces import directions_of_rows
from sfdl_dask.methods.metric.templates import Templates

_MOST_DIRECTIONS = 512


class Nuisance(NamedTuple):
    directions: np.ndarray  # orthonormal rows
    spreads: np.ndarray  # the variance along each, over the mean variance of a dimension

    @classmethod
    def of(cls, sets: Templates, subjects: np.ndarray) -> "Nuisance":
        """The scatter of frames about their own person, in which each set counts equally.

        The mean face counts as one more direction: it too makes different people look alike.
        """
        sizes, people = np.diff(sets.starts), np.unique(subjects, return_inverse=True)[1]
        means = np.add.reduceat(sets.rows, sets.starts[:-1]) / sizes[:, None]
        centres = np.zeros((people.max() + 1, sets.width))
        np.add.at(centres, people, means / np.bincount(people)[people, None])
        weights = np.repeat(1 / np.sqrt(sizes * len(sizes)), sizes).astype(np.float32)[:, None]
        deviations = weights * (sets.rows - centres.astype(np.float32)[np.repeat(people, sizes)])
        usual = float(np.vdot(deviations, deviations)) / sets.width + 1e-9
        rows = np.vstack([deviations, centres.mean(axis=0)], dtype=np.float32)
        variances, directions = (part[:_MOST_DIRECTIONS] for part in directions_of_rows(rows))
        return cls(directions, (variances / usual).astype(np.float32))

    def whitened(self, templates: Templates, shrinkage: float) -> Templates:
        """Each direction scaled by 1/√(1 + its spread / `shrinkage`)."""
        losses = 1 - 1 / np.sqrt(1 + self.spreads / np.float32(shrinkage))
        sums, rows = (
            part - (part @ self.directions.T * losses) @ self.directions for part in templates[:2]
        )
        return Templates(sums, unit_rows(rows), templates.starts)
