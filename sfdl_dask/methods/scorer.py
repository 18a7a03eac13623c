"""Opening a model only to name people, which most models on a network can do without an estimator.

Estimators need scikit-learn, which takes longer to import than a short clip takes to scan.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sfdl_dask.data.networks.files import Network
from sfdl_dask.data.sets import Sets
from sfdl_dask.data.views import thinned
from sfdl_dask.methods.calibration import Calibration
from sfdl_dask.methods.metric.model import TRAINED, UNSEEN, Metric, networks_of
from sfdl_dask.methods.persistence import read_model
from sfdl_dask.runtime.storage import Location


@dataclass(frozen=True, eq=False)
class Scorer:
    """What `Identifying` and `scan` read of an estimator whose scores are all its `Metric`'s."""

    metric: Metric
    frames_per_set: int | None
    fitted: dict[str, Any]
    calibration_: Calibration
    classes_: np.ndarray
    recipe_: dict[str, Any]

    @property
    def networks_(self) -> list[Network]:
        return networks_of([self.metric.features])

    @property
    def stock_threshold_(self) -> float | None:
        return self.metric.stock_threshold

    def decision_function(self, probes: Sets) -> np.ndarray:
        return self.metric.decision_function(self._thinned(probes))

    def match(self, gallery: Sets, probes: Sets) -> np.ndarray:
        return self.metric.match(self._thinned(gallery), self._thinned(probes))

    def tiles(self, gallery: Sets | None) -> Callable[..., list[Any]] | None:
        return self.metric.tiles(gallery, self._thinned)

    def _thinned(self, sets: Sets) -> Sets:
        return thinned(sets, self.frames_per_set)


def load_scorer(location: Location, *, gallery: bool) -> Any:
    """What names people as the saved model does: in a `gallery`, or else among its own."""
    saved, origin = read_model(location)
    metric = Metric.of(saved.values)
    if metric and metric.is_alone and (UNSEEN if gallery else TRAINED) in metric.choices:
        calibration, most = Calibration.popped(saved.values), saved.params.get("frames_per_set")
        return Scorer(metric, most, saved.values, calibration, saved.classes, saved.recipe)
    from sfdl_dask.methods.registry import restored

    return restored(saved, origin)
