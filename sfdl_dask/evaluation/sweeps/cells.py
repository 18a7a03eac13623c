"""A cell is one estimator on one trial. The stages of many cells merge into one graph."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from sfdl_dask.data.sets import Sets
from sfdl_dask.evaluation.protocols.trials import Trial
from sfdl_dask.evaluation.values import grouped
from sfdl_dask.methods.base import Method
from sfdl_dask.methods.stages import Loop, Stage


@dataclass(frozen=True, eq=False)
class Cell:
    """`fit` is the last stage, or the error with which the estimator refused to plan one."""

    key: str
    estimator: Method
    trial: Trial
    fit: Stage | Exception


class StageGraph:
    """Cells' stages, each once. A loop continues from the next shorter one of its family."""

    def __init__(self, cells: Iterable[Cell]) -> None:
        self.stages: dict[str, Stage] = {}  # each comes after its own inputs
        self._needs: dict[str, list[Stage]] = {}
        self.last = {cell.key: cell.fit for cell in cells if isinstance(cell.fit, Stage)}
        for stage in self.last.values():
            self._add(stage)
        self.inputs = {key: list(stage.inputs) for key, stage in self.stages.items()}
        loops = [stage for stage in self.stages.values() if isinstance(stage, Loop)]
        for family in grouped(loops, lambda loop: loop.family).values():
            for shorter, longer in pairwise(sorted(family, key=lambda loop: loop.until)):
                self.inputs[longer.key][0] = shorter

    def _add(self, stage: Stage | Sets) -> None:
        if isinstance(stage, Stage) and stage.key not in self.stages:
            for source in stage.inputs:
                self._add(source)
            self.stages[stage.key] = stage

    def needs(self, cell: Cell) -> list[Stage]:
        """The cell's stages, in an order in which they can run."""
        if cell.key in self._needs:
            return self._needs[cell.key]
        ordered: dict[str, Stage] = {}
        pending = [self.last[cell.key]]
        while pending:
            inputs = self.inputs[pending[-1].key]
            waiting = [s for s in inputs if isinstance(s, Stage) and s.key not in ordered]
            if waiting:
                pending += reversed(waiting)
            else:
                stage = pending.pop()
                ordered[stage.key] = stage
        return self._needs.setdefault(cell.key, list(ordered.values()))

    def families(self, cell: Cell) -> tuple[str, ...]:
        loops = (stage for stage in self.needs(cell) if isinstance(stage, Loop))
        return tuple(sorted({loop.family for loop in loops}))

    def fits(self, cells: Iterable[Cell]) -> list[list[Cell]]:
        """The cells in groups that one run of a solver serves, each with its longest run last."""
        planned = (cell for cell in cells if cell.key in self.last)
        groups = grouped(planned, lambda cell: self.families(cell) or self.last[cell.key].key)
        return [sorted(fit, key=lambda cell: len(self.needs(cell))) for fit in groups.values()]
