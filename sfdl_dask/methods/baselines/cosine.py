"""The baseline that learns nothing."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from sfdl_dask.data.inputs import as_sets
from sfdl_dask.data.sets import Sets
from sfdl_dask.methods.base import Fitted
from sfdl_dask.methods.enrolling import Enroller
from sfdl_dask.methods.features.extraction import features_of
from sfdl_dask.methods.metric.choosing import POOLINGS, Choice
from sfdl_dask.methods.metric.estimators import MetricMethod, with_embedding
from sfdl_dask.methods.metric.fitting import with_metric
from sfdl_dask.methods.metric.model import TRAINED, UNSEEN, Metric
from sfdl_dask.methods.parameters import Descriptor, paired
from sfdl_dask.methods.stages import Stage
from sfdl_dask.runtime.resources import Cost
from sfdl_dask.validation import Size


@dataclass(kw_only=True, repr=False, eq=False)
class Cosine(Enroller, MetricMethod):
    """The cosine of descriptors, with no learning: what a trained method has to beat.

    Fitting only keeps each person's descriptors, so one photo of one person is enough. The mean
    averages noise away, and the closest frames find one clear frame among poor ones. They are
    sought among at most 48 evenly spaced frames, or as few as 8 for rows of over 512 values.

    Parameters
    ----------
    descriptor : str or callable, optional
        What turns a frame into a row (docs/methods/descriptors.md). By default, the network that
        the store was made with, or else "pixels".
    frame_size : (height, width), optional
        The size that frames are resampled to. By default, that of most training frames.
    pooling : {"blend", "mean", "closest"}
        Compare two sets by the cosine of their mean rows, by that of their closest two frames, or
        by the average of both. For two photos, all are the same.

    Examples
    --------
    >>> model = Cosine().fit([[[1.0, 0.0]]], ["Ann"]).enroll([[[0.0, 1.0]]], ["Bo"])
    >>> model.decision_function([[[3.0, 4.0]]]).round(2).tolist()
    [[0.6, 0.8]]
    """

    descriptor: Descriptor = None
    frame_size: Size | None = None
    pooling: Literal["blend", "mean", "closest"] = "blend"

    name = "cosine"

    def plan(self, sets: Sets, *, only_compares: bool = False) -> Stage:
        """`stages(sets)`, for any number of subjects.

        Parameters
        ----------
        sets : Sets
            The labelled training sets.
        only_compares : bool
            It changes nothing here.

        Returns
        -------
        Stage
            The last stage of the fit.
        """
        return self._checked().stages(sets.labelled())

    def stages(self, sets: Sets) -> Stage:
        choice = Choice(closest=POOLINGS[self.pooling]).model_dump()
        return with_metric(sets, features_of(self, sets), None, {UNSEEN: choice, TRAINED: choice})

    def cost(self, sets: Sets) -> Cost:
        return with_embedding(super().cost(sets), sets, features_of(self, sets))

    @property
    def _metric(self) -> Metric:
        metric = Metric.of(self.fitted)
        assert metric
        return metric

    def decision_function(self, probes: Any) -> np.ndarray:
        """The cosine of each probe set with all that is kept of each person.

        Parameters
        ----------
        probes : Dataset, path or sequence of arrays
            The sets to name.

        Returns
        -------
        ndarray of shape (probes, subjects)
        """
        return self._metric.decision_function(as_sets(probes))

    def match(self, gallery: Any, probes: Any) -> np.ndarray:
        """The cosine of each probe set with each gallery set.

        Parameters
        ----------
        gallery, probes : Dataset, path or sequence of arrays
            Sets of anybody.

        Returns
        -------
        ndarray of shape (probes, gallery)
        """
        return self._metric.match(as_sets(gallery), as_sets(probes))

    def score_pairs(self, sets: Any, pairs: Any) -> np.ndarray:
        """The cosine of each pair of sets.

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
        return self._metric.score_pairs(*paired(as_sets(sets), pairs))

    def _enrolled(self, sets: Sets) -> Fitted:
        return self._metric.enrolled(self.classes_, sets).saved()

    def _without(self, position: int) -> Fitted:
        return self._metric.without(position).saved()
