"""A cell is one method, with one point of its grid, on one trial."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from sfdl_dask.evaluation.points import Point
from sfdl_dask.evaluation.protocols.trials import Trial
from sfdl_dask.evaluation.values import grouped, listed
from sfdl_dask.methods.features.extraction import Features
from sfdl_dask.methods.stages import Loop, Stage, resolve


@dataclass(frozen=True, eq=False)
class Cell:
    """`fit` is the last stage, or the error with which the method refused to plan one."""

    key: str
    point: Point
    trial: Trial
    fit: Stage | Exception
    fold_name: str  # such as "ytc, fold 2"

    @cached_property
    def stages(self) -> list[Stage]:
        """In the order in which they run."""
        known: dict[str, Stage] = {}
        if isinstance(self.fit, Stage):
            resolve(self.fit, known, lambda stage, *_: stage)
        return list(known.values())

    @cached_property
    def loops(self) -> list[Loop]:
        return [stage for stage in self.stages if isinstance(stage, Loop)]

    @property
    def features(self) -> str:
        """The descriptor that the method will use, with the frames' size if it changes that."""
        values = (own for s in self.stages for value in s.params.values() for own in listed(value))
        if not (used := [own for own in values if isinstance(own, Features)]):
            given = (v for k, v in self.point.parameters.items() if k.endswith("descriptor") and v)
            return str(next(given, "its own" if self.stages else ""))
        shape, usual = used[0].shape, self.trial.train.frame_shapes.most_common(1)[0][0]
        if len(shape) == 1 and not used[0].function:
            return "stored features"
        names = sorted({name for own in used for name in own.names}, reverse=True)
        return "+".join(names) + f" at {'x'.join(map(str, shape))}" * (shape != usual)


def fits_of(cells: Iterable[Cell]) -> list[list[Cell]]:
    """The cells in groups that one run of a solver serves, each with its longest run last."""
    planned = sorted((c for c in cells if c.stages), key=lambda c: [own.until for own in c.loops])
    fits = grouped(planned, lambda c: tuple(own.family for own in c.loops) or c.stages[-1].key)
    return list(fits.values())
