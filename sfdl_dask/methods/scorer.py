"""Opening a model only to score sets, which most models on a network can do without an estimator.

Estimators need scikit-learn, which takes longer to import than a short clip takes to scan.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from sfdl_dask.data.networks.files import Network
from sfdl_dask.data.sets import Sets
from sfdl_dask.data.views import thinned
from sfdl_dask.methods.calibration import Calibration
from sfdl_dask.methods.metric.model import TRAINED, UNSEEN, Metric, networks_of
from sfdl_dask.methods.persistence import read_model
from sfdl_dask.runtime.storage import Location

_SCORE_PAIRS = ("cosine", "sfdl")


@dataclass(frozen=True, eq=False)
class Scorer:
    """What `Identifying`, `scan` and `verify` read of an estimator that scores by its `Metric`."""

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

    def score_pairs(self, sets: Sets, pairs: np.ndarray) -> np.ndarray:
        return self.metric.score_pairs(self._thinned(sets), pairs)

    def tiles(self, gallery: Sets | None) -> Callable[..., list[Any]] | None:
        return self.metric.tiles(gallery, self._thinned)

    def _thinned(self, sets: Sets) -> Sets:
        return thinned(sets, self.frames_per_set)


def load_scorer(location: Location, use: Literal["own people", "gallery", "pairs"]) -> Any:
    """What gives the saved model's answers in this use."""
    saved, origin = read_model(location)
    metric, question = Metric.of(saved.values), TRAINED if use == "own people" else UNSEEN
    if metric and metric.is_alone and question in metric.choices:
        values, most = dict(saved.values), saved.params.get("frames_per_set")
        calibration = Calibration.popped(values)
        if use != "pairs" or (saved.method in _SCORE_PAIRS and not calibration.sild):
            return Scorer(metric, most, values, calibration, saved.classes, saved.recipe)
    from sfdl_dask.methods.registry import restored

    return restored(saved, origin)
