"""What the estimators that compare embeddings have in common."""

from collections.abc import Callable
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import clone

from sfdl_dask.data.inputs import as_sets
from sfdl_dask.data.networks.files import Network
from sfdl_dask.data.sets import Sets
from sfdl_dask.methods.base import Method
from sfdl_dask.methods.features.extraction import Features
from sfdl_dask.methods.metric.choosing import Choice
from sfdl_dask.methods.metric.model import Metric, networks_of
from sfdl_dask.runtime.resources import Cost
from sfdl_dask.runtime.user_code import is_ours

Choices = dict[Literal["unseen", "trained"], Choice] | None


class MetricMethod(Method):
    """A `Method` whose model may hold a `Metric`, beside or in place of what it learns itself."""

    @property
    def _metric(self) -> Metric | None:
        return Metric.of(self.fitted)

    @property
    def choices_(self) -> dict[str, Any] | None:
        """What the fit chose for its embeddings (docs/methods/descriptors.md), or None."""
        return self._metric.choices if self._metric else None

    @property
    def networks_(self) -> list[Network]:
        """The face networks from which all scores come; none if another descriptor has a part."""
        metric = self._metric
        if metric and metric.is_alone:
            return networks_of([metric.features])
        return networks_of(self._own_features())

    @property
    def stock_threshold_(self) -> float | None:
        """The network's published threshold, if all scores are its cosines with nothing learned."""
        return self._metric.stock_threshold if self._metric else None

    def settled(self) -> Self:
        """An unfitted copy that keeps this fit's choices, so that its scores share their scale.

        Returns
        -------
        Method
            An estimator that will not search for those choices again.
        """
        copy: Self = clone(self)
        return copy.set_params(choices=self.choices_) if "choices" in vars(self) else copy

    def tiles(self, gallery: Sets | None) -> Callable[..., list[Any]] | None:
        """Prepare to score probes a tile at a time, so that a large gallery needs little memory.

        Parameters
        ----------
        gallery : Sets or None
            The sets to score against. None means the trained subjects.

        Returns
        -------
        callable or None
            None if the model cannot do so, or is a subclass of yours, which may score
            otherwise.
        """
        metric = self._metric
        return metric.tiles(gallery, self._thinned) if metric and is_ours(type(self)) else None

    def _thinned(self, sets: Any) -> Sets:
        """The frames that are scored."""
        return as_sets(sets)

    def _scores(self, fused: Callable[..., Any], own: Callable[..., Any], *args: Any) -> np.ndarray:
        """`own(*args)`, or with a `Metric`, what its method `fused` makes of that."""
        metric = self._metric
        return fused(metric, *args, lambda: own(*args)) if metric else own(*args)

    def _own_features(self) -> list[Features]:
        """Those of the model that the method learns itself."""
        saved = self.fitted.get("features", [])
        return [Features(**one) for one in (saved if isinstance(saved, list) else [saved])]


def with_embedding(cost: Cost, sets: Sets, features: Features) -> Cost:
    """The cost, and that of running the networks."""
    return cost._replace(seconds=cost.seconds + features.seconds_a_frame * int(sets.sizes.sum()))
