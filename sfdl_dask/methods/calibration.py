"""What a model carries about its thresholds. `sfdl_dask.decisions` measures and applies it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Sild:
    """A metric for sets' signatures: the cosine after centring and projecting."""

    mean: np.ndarray
    projection: np.ndarray


@dataclass(frozen=True)
class FixedThreshold:
    """One threshold for all pairs, set on so many `pairs` for the rate `far`, or for accuracy."""

    threshold: float
    far: float | None
    pairs: int


@dataclass(frozen=True, eq=False)
class SteppedThresholds:
    """For probes of at least so many `frames`: a threshold, and the highest scores of `pairs`."""

    far: float
    strangers: int
    frames: list[int]
    thresholds: list[float] | None = None
    pairs: int | None = None
    impostor_scores: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Calibration:
    """The thresholds of `identify` and of `verify`. `Calibration()` has none."""

    open_set: SteppedThresholds | None = None
    verification: FixedThreshold | None = None
    sild: Sild | None = None

    def with_other_people(self, *, pairs_change: bool) -> "Calibration":
        """What still holds after enrolling or forgetting, which may change the scores of pairs."""
        stale = pairs_change or self.sild is not None
        return replace(Calibration(), verification=None if stale else self.verification)

    def saved(self) -> dict[str, Any]:
        """Arrays and JSON values, under names that no method's own values have."""
        values: dict[str, Any] = {}
        if self.open_set:
            values["open_set"] = own = dict(vars(self.open_set))
            if (scores := own.pop("impostor_scores")) is not None:
                values["impostor_scores"] = scores
        if self.verification:
            values["verification"] = vars(self.verification)
        if self.sild:
            values |= {"sild_mean": self.sild.mean, "sild_projection": self.sild.projection}
        return values

    @classmethod
    def popped(cls, values: dict[str, Any]) -> "Calibration":
        """Take out of a model's `values` what `saved` put among them, in any format version."""
        open_set, pair = values.pop("open_set", None), values.pop("verification", None)
        scores, mean = values.pop("impostor_scores", None), values.pop("sild_mean", None)
        return cls(
            open_set and SteppedThresholds(**open_set, impostor_scores=scores),
            pair and FixedThreshold(**pair),
            None if mean is None else Sild(mean, values.pop("sild_projection")),
        )
