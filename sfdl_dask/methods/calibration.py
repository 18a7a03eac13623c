"""What a model carries about its thresholds. `sfdl_dask.decisions` measures and applies it."""

from typing import Any

import numpy as np

from sfdl_dask.validation import Table, checked

_ARRAYS_OF_FORMAT_1 = {
    "impostor_scores": "open_set.impostor_scores",
    "sild_mean": "sild.mean",
    "sild_projection": "sild.projection",
}


class Footage(Table):
    """What the calibrating frames were like, with nothing that tells their people apart.

    Frames nearer than `spacing` repeat each other. The rest is for descriptors that see the room:
    a probe must lie within `reach` of one of the `conditions`, and agree with `outline` by `least`.
    """

    spacing: float
    conditions: np.ndarray | None = None
    reach: float = 0
    outline: np.ndarray | None = None
    least: float = 0


class SecondOpinion(Table):
    """A comparison of textures that knows the ways in which distortions move them.

    A texture is whitened by regions, centred, and shrunk along the `varying` directions. `usual`
    holds the means and spreads of strangers' agreements: of faces, and along `distortions`.
    The second counts against the first with this `weight`. A match needs no second opinion if it
    would also pass at the rate divided by `waiver`.
    """

    region_mean: np.ndarray
    region_whitening: np.ndarray
    centre: np.ndarray
    varying: np.ndarray
    distortions: np.ndarray
    usual: np.ndarray = np.array([[0.0, 0.0], [1.0, 1.0]])
    weight: float = 1
    waiver: float | None = None


class Grid(Table):
    """`thresholds[k, i, j]` holds for the rate far / 2**k, between sets of `lengths` i and j."""

    lengths: np.ndarray
    thresholds: np.ndarray


class Thresholds(Table):
    """Thresholds that follow the sets' lengths and the number of people to choose among.

    They were measured on so many `strangers`: `named` against models that knew `subjects` people,
    and `matched` against each other. None is below `floor`. `lasting` ones outlive enrolment.
    A match between two sets of pictures needs the `second_opinion` too.
    """

    far: float
    strangers: int
    subjects: float
    footage: Footage
    named: Grid | None = None
    matched: Grid | None = None
    second_opinion: SecondOpinion | None = None
    floor: float | None = None
    lasting: bool = False

    @property
    def waiver(self) -> float | None:
        return self.second_opinion.waiver if self.second_opinion else None


class FixedThreshold(Table):
    """One threshold for all pairs, set on so many `pairs` for the rate `far`, or for accuracy."""

    threshold: float
    far: float | None
    pairs: int


class SteppedThresholds(Table):
    """Format 1's: for probes of at least so many `frames`, a threshold and the highest scores."""

    far: float
    strangers: int
    frames: list[int]
    thresholds: list[float] | None = None
    pairs: int | None = None
    impostor_scores: np.ndarray | None = None


class Sild(Table):
    """A metric for sets' signatures: the cosine after centring and projecting."""

    mean: np.ndarray
    projection: np.ndarray


class Calibration(Table):
    """The thresholds of `identify` and of `verify`. `Calibration()` has none."""

    open_set: Thresholds | SteppedThresholds | None = None
    verification: Thresholds | FixedThreshold | None = None
    sild: Sild | None = None

    def with_other_people(self, *, pairs_change: bool) -> "Calibration":
        """What still holds after enrolling or forgetting, which may change the scores of pairs."""
        lasting = isinstance(self.open_set, Thresholds) and self.open_set.lasting
        return Calibration(
            open_set=self.open_set if lasting and not pairs_change else None,
            verification=None if pairs_change or self.sild else self.verification,
        )

    def saved(self) -> dict[str, Any]:
        """JSON values under the fields' names, and arrays under dotted ones."""
        arrays: dict[str, np.ndarray] = {}

        def without_arrays(part: dict[str, Any], path: str) -> dict[str, Any]:
            for name, value in list(part.items()):
                if isinstance(value, np.ndarray):
                    arrays[path + name] = part.pop(name)
                elif (value is None and name != "far") or (
                    isinstance(value, dict) and not without_arrays(value, f"{path}{name}.")
                ):
                    del part[name]
            return part

        return without_arrays(self.model_dump(), "") | arrays

    @classmethod
    def popped(cls, values: dict[str, Any]) -> "Calibration":
        """Take out of a model's `values` what `saved` put among them, in any format version."""
        own = {name: values.pop(name) for name in cls.model_fields if name in values}
        for name in list(values):
            *path, last = _ARRAYS_OF_FORMAT_1.get(name, name).split(".")
            if path and path[0] in cls.model_fields:
                part = own
                for step in path:
                    part = part.setdefault(step, {})
                part[last] = values.pop(name)
        found: Calibration = checked(cls, own, "The model's calibration") if own else cls()
        return found
