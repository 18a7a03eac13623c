"""A fitted SDA as the flat dictionary that is saved, and the parts that matching reads from it.

For descriptor i, and for j = 0 (all videos) or 1 + the position of a kind in "kinds":

    mean_i (D), components_i (k, D)      the PCA
    maps_i_j (d′, 2k), centres_i_j (2, k), outside_i_j, objective_i_j       see `Maps`
    cohort_i_j (subjects, d′)            training subjects' mapped mean videos, at unit length
"""

from typing import Any, NamedTuple

import numpy as np

from sfdl_dask.kernels.images import unit_rows
from sfdl_dask.methods.features.extraction import Features
from sfdl_dask.methods.sda.moments import Moments
from sfdl_dask.methods.sda.solvers import Maps
from sfdl_dask.runtime.tasks import Node, compute, task

MOST_COHORT = 1000
STILLS, FRAMES = 0, 1


def assemble(
    *nodes: Node, features: list[Features], kinds: list[str], pooling: str, cohort_neighbors: int
) -> dict[str, Any]:
    """`nodes`: each descriptor's basis, then its moments and maps for all videos and each kind."""
    parts, given = [], iter(nodes)
    for i in range(len(features)):
        parts.append(task("sda-collect", _named_basis, next(given), f"_{i}"))
        for j in range(1 + len(kinds)):
            pair = next(given), next(given)
            parts.append(task("sda-collect", _named_maps, *pair, cohort_neighbors, f"_{i}_{j}"))
    return {
        "features": [one.saved() for one in features],
        "kinds": kinds,
        "pooling": pooling,
        "cohort_neighbors": cohort_neighbors,
        **{name: value for part in compute(parts) for name, value in part.items()},
    }


def _named_basis(basis: Any, suffix: str) -> dict[str, np.ndarray]:
    return {f"mean{suffix}": basis.mean, f"components{suffix}": basis.components}


def _named_maps(moments: Moments, maps: Maps, neighbors: int, suffix: str) -> dict[str, Any]:
    values = dict(zip(("maps", "centres", "outside", "objective"), maps, strict=True))
    if neighbors:
        # One entry a subject, so that an enrolled training subject barely counts against themself.
        subjects, videos = np.unique(moments.video_subjects, return_counts=True)
        means = moments.subject_sums(np.ones(len(moments.means)))[subjects] / videos[:, None]
        chosen = means[:: -(-len(means) // MOST_COHORT)].astype(np.float32) - maps.centres[FRAMES]
        values["cohort"] = unit_rows(chosen @ np.hsplit(maps.weights, 2)[FRAMES].T)
    return {name + suffix: value for name, value in values.items()}


class Side(NamedTuple):
    """The way from one scenario's descriptors into the common space."""

    mean: np.ndarray
    components: np.ndarray
    centre: np.ndarray
    weights: np.ndarray | None  # None once folded into `components` and `centre`
    outside: float

    @classmethod
    def of(cls, fitted: dict[str, Any], i: int, j: int, scenario: int) -> "Side":
        weights = np.hsplit(fitted[f"maps_{i}_{j}"], 2)[scenario]
        own = fitted[f"centres_{i}_{j}"][scenario], np.ascontiguousarray(weights)
        return cls(fitted[f"mean_{i}"], fitted[f"components_{i}"], *own, fitted[f"outside_{i}_{j}"])

    def folded(self, rows: int) -> "Side":
        """The same map as one matrix, where that is the quicker way for so many rows."""
        if self.weights is None or self.outside or rows < 4 * len(self.components):
            return self
        return Side(self.mean, self.weights @ self.components, self.weights @ self.centre, None, 0)

    def embed(self, rows: np.ndarray) -> np.ndarray:
        """Rows of unit length, whose products are cosines."""
        centred = rows - self.mean
        principal = centred @ self.components.T
        mapped = principal - self.centre
        if self.weights is not None:
            mapped = mapped @ self.weights.T
        if self.outside:
            mapped = np.hstack([mapped, self.outside * (centred - principal @ self.components)])
        return unit_rows(mapped)
