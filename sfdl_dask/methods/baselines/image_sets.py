"""What the image-set estimators share: a gallery of summaries, and the three ways to ask it."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from sfdl_dask.data.inputs import as_sets
from sfdl_dask.data.sets import Sets
from sfdl_dask.methods.base import Identifier
from sfdl_dask.methods.baselines import kernel_learning, learning
from sfdl_dask.methods.baselines.geometries import Geometry
from sfdl_dask.methods.baselines.pairwise import (
    Gallery,
    all_pairs,
    blocks,
    enrol,
    some_pairs,
    summarized,
)
from sfdl_dask.methods.features.extraction import Features, features_of
from sfdl_dask.methods.parameters import Descriptor, Seed, configured, paired, seed_of
from sfdl_dask.methods.stages import Stage
from sfdl_dask.runtime.resources import OPERATIONS_A_SECOND, Cost
from sfdl_dask.runtime.threads import one_blas_thread
from sfdl_dask.validation import Size


@dataclass(kw_only=True, repr=False, eq=False)
class SetMethod(Identifier):
    """Names a probe after the closest training set."""

    descriptor: Descriptor = "pixels"
    frame_size: Size | None = None

    geometry_type: ClassVar[Any]
    learner_settings: ClassVar[tuple[str, ...]] = ()  # the parameters that `_learn` reads
    _learn: ClassVar[Any] = staticmethod(learning.keep)

    @classmethod
    def paper(cls, **params: Any) -> Self:
        """The settings of the SFDL paper's comparison: the defaults, on 30×30 frames.

        Parameters
        ----------
        **params
            Any of the class's parameters, in place of the published values.

        Returns
        -------
        Method
            An unfitted estimator.
        """
        return cls(**{"frame_size": (30, 30), **params})

    def _geometry(self) -> Geometry:
        return configured(self.geometry_type, self)

    def _halving_seed(self) -> int | None:
        """Methods that need two sets of a subject give the seed that halves an only set."""
        return None

    def _learner_inputs(self, sets: Sets, **settings: Any) -> list[Stage]:
        name = f"summarize {self.geometry_type.__name__}"
        return [Stage(name, enrol, sets, seed=self._halving_seed(), **settings)]

    def stages(self, sets: Sets) -> Stage:
        settings: dict[str, Any] = {
            "features": features_of(self, sets),
            "geometry": self._geometry(),
        }
        inputs = self._learner_inputs(sets, **settings)
        settings |= {name: getattr(self, name) for name in self.learner_settings}
        return Stage(self.name, self._learn, *inputs, **settings)

    def _learning_operations(self, sets: Sets, width: int) -> float:
        return 0

    def cost(self, sets: Sets) -> Cost:
        """Each set's Gram matrix and what follows from it; the summaries, and the model's copy.

        Parameters
        ----------
        sets : Sets
            The labelled training sets.

        Returns
        -------
        Cost
            Seconds on one core, and bytes.
        """
        width, sizes = features_of(self, sets).width, sets.sizes.astype(float)
        operations = width * sizes @ (1000 + 20 * np.minimum(sizes, width))
        operations += self._learning_operations(sets, width)
        memory = 8 * width * sizes.sum() * self.geometry_type.kept_share
        return Cost(operations / OPERATIONS_A_SECOND, memory)

    def _fitted_geometry(self) -> Geometry:
        return self.geometry_type(**self.fitted["geometry"])

    def _parts(self) -> tuple[Features, Geometry]:
        return Features(**self.fitted["features"]), self._fitted_geometry()

    def _against_gallery(self, sets: Any, geometry: Geometry | None = None) -> np.ndarray:
        features, geometry = self._parts()[0], geometry or self._fitted_geometry()
        gallery = blocks(Gallery.of(self.fitted).summaries, geometry)
        return all_pairs(geometry.compare, summarized(as_sets(sets), features, geometry), gallery)

    def _best_of_each_subject(self, scores: np.ndarray) -> np.ndarray:
        best = np.full((len(self.classes_), len(scores)), -np.inf)
        np.maximum.at(best, self.fitted["labels"], scores.T)
        return best.T

    def decision_function(self, probes: Any) -> np.ndarray:
        """Each probe's score against the closest training set of each subject.

        Parameters
        ----------
        probes : Dataset, path or sequence of arrays
            The sets to name.

        Returns
        -------
        ndarray of shape (probes, subjects)
            Columns are in the order of `classes_`. Higher is closer.
        """
        return self._best_of_each_subject(self._against_gallery(probes))

    def match(self, gallery: Any, probes: Any) -> np.ndarray:
        """Scores shaped (probes, gallery), for people whom training need not have seen.

        Parameters
        ----------
        gallery, probes : Dataset, path or sequence of arrays
            Sets of anybody.

        Returns
        -------
        ndarray of shape (probes, gallery)
            Higher is closer.
        """
        features, geometry = self._parts()
        sides = (summarized(as_sets(side), features, geometry) for side in (probes, gallery))
        return all_pairs(geometry.similarity, *sides)

    def score_pairs(self, sets: Any, pairs: Any) -> np.ndarray:
        """What `match` would give for each pair of positions in `sets`.

        Parameters
        ----------
        sets : Dataset, path or sequence of arrays
            Sets of anybody.
        pairs : array-like of shape (n, 2)
            Positions in `sets`.

        Returns
        -------
        ndarray of shape (n,)
        """
        return some_pairs(*paired(as_sets(sets), pairs), *self._parts())


@dataclass(kw_only=True, repr=False, eq=False)
class HalvingMethod(SetMethod):
    """Learns how a subject's sets differ, from two random halves where there is only one."""

    random_state: Seed = 0

    def _halving_seed(self) -> int:
        return seed_of(self.random_state)


class KernelMethod(HalvingMethod):
    """Maps a set to a point by its kernel values against the training sets."""

    _embed: ClassVar[Any]

    def _learner_inputs(self, sets: Sets, **settings: Any) -> list[Stage]:
        [gallery], geometry = super()._learner_inputs(sets, **settings), settings["geometry"]
        return [
            gallery,
            Stage("kernel", kernel_learning.compare_gallery, gallery, geometry=geometry),
        ]

    def _learning_operations(self, sets: Sets, width: int) -> float:
        return (
            width * float(sets.sizes.sum()) ** 2 * min(1, 4 * width / self.geometry_type.tile_rows)
        )

    def _points(self, sets: Any) -> np.ndarray:
        compared = self._against_gallery(sets)
        with one_blas_thread():
            return self._embed(self.fitted, compared)

    @staticmethod
    def _closeness(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        with one_blas_thread():
            return -np.sqrt(kernel_learning.gated_distances(left, right))

    def decision_function(self, probes: Any) -> np.ndarray:
        scores = self._closeness(self._points(probes), self.fitted["points"])
        return self._best_of_each_subject(scores)

    def match(self, gallery: Any, probes: Any) -> np.ndarray:
        return self._closeness(self._points(probes), self._points(gallery))

    def score_pairs(self, sets: Any, pairs: Any) -> np.ndarray:
        used, pairs = paired(as_sets(sets), pairs)
        return -np.sqrt(kernel_learning.gated_pair_distances(self._points(used), pairs))
