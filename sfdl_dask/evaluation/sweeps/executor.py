"""Running cells. A small fit is a task for each stage; a large one is driven from here."""

import copy
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from threading import Event
from typing import Any

from distributed import KilledWorker

from sfdl_dask.data.sets import Sets
from sfdl_dask.errors import Interrupted
from sfdl_dask.evaluation.sweeps.attempts import Attempts, Failure
from sfdl_dask.evaluation.sweeps.cells import Cell, fits_of
from sfdl_dask.evaluation.sweeps.placement import capacity, cost_of, large_fits
from sfdl_dask.methods.features.memo import Memo
from sfdl_dask.methods.registry import METHODS
from sfdl_dask.methods.stages import Loop, Stage, resolve
from sfdl_dask.runtime.resources import check_fits
from sfdl_dask.runtime.tasks import as_finished, current_client, labelled, task

Result = dict[str, Any] | Failure

_TRIES_IN_TASKS = 2  # of a cell that kills its workers, before it is spread


class Executor:
    """Runs cells, and hands each one's result to `save` as soon as there is one."""

    def __init__(self, cells: list[Cell], attempts: Attempts, save: Callable[[Cell, Result], None]):
        self._pending = dict.fromkeys(cells)
        self._attempts, self._save = attempts, save
        self._unsaved = Counter(loop.family for cell in cells for loop in cell.loops)

    def run(self) -> None:
        for cell in list(self._pending):
            if isinstance(cell.fit, Exception):
                self._deliver(cell, Failure.of(cell.fit))
        if not self._pending:
            return
        large = large_fits(fits_of(self._pending), capacity())
        spread = {cell for fit in large for cell in fit}
        for _ in range(_TRIES_IN_TASKS):
            self._in_tasks([cell for cell in self._pending if cell not in spread])
        for fit in large:
            if failure := self._attempts.attempt(check_fits, cost_of(fit)):
                for cell in fit:
                    self._deliver(cell, failure)
        # Our own fits may have lacked memory. A user's code that kills workers would kill us too.
        self._from_here([c for c in self._pending if c in spread or c.point.name in METHODS])
        if self._pending:
            logging.getLogger(__name__).warning(
                "Workers were lost again and again under %d cells, such as (%s), which are still "
                "missing. They may need more memory, or the method's code may crash.",
                len(self._pending),
                next(iter(self._pending)).point,
            )
            raise Interrupted

    def _in_tasks(self, cells: list[Cell]) -> None:
        stop, cells = Event(), _in_order(cells)
        attempts = self._attempts if current_client() else replace(self._attempts, stop=stop)
        try:
            nodes = list(_tests(cells, attempts, task))
            as_finished(nodes, lambda i, result: self._deliver(cells[i], result))
        finally:
            stop.set()

    def _from_here(self, cells: list[Cell]) -> None:
        """One fit after another. Each stage plans tasks of its own, for all the workers."""
        cells, cores = _in_order(cells), capacity().cores if cells else 0
        while cells:
            try:
                for result in _tests(list(cells), self._attempts, _now):
                    self._deliver(cells.pop(0), result, cores)
            except KilledWorker:
                del cells[0]

    def _deliver(self, cell: Cell, result: Result | KilledWorker, cores: int = 1) -> None:
        if isinstance(result, KilledWorker):
            return
        self._save(cell, result if isinstance(result, Failure) else {**result, "cores": cores})
        del self._pending[cell]
        for loop in cell.loops:
            self._unsaved[loop.family] -= 1
            if not self._unsaved[loop.family]:
                self._attempts.clear(loop.family)


def _in_order(cells: list[Cell]) -> list[Cell]:
    """Cells that share stages come together, and a solver's shorter runs before its longer ones."""
    seen: dict[str, int] = {}

    def place(stage: Stage) -> tuple[int, int]:
        key, until = (stage.family, stage.until) if isinstance(stage, Loop) else (stage.key, 0)
        return seen.setdefault(key, len(seen)), until

    return sorted(cells, key=lambda cell: list(map(place, cell.stages)))


def _tests(cells: list[Cell], attempts: Attempts, call: Callable[..., Any]) -> Iterator[Any]:
    """Each cell's result, or its task if `call(name, function, *args)` only plans one."""
    users: dict[str, list[Cell]] = defaultdict(list)
    for cell in cells:
        for key in _keys(cell):
            users[key].append(cell)
    known: dict[str, Any] = {}  # by key, for as long as a cell needs it
    tested: dict[str, list[Any]] = defaultdict(list)  # by family, since its last loop began

    def once(key: str, name: str, make: Callable[..., Any], *args: Any) -> Any:
        if key not in known:
            known[key] = call(name, make, *args)
        return known[key]

    def run(stage: Stage, *inputs: Any) -> Any:
        values = [once(s.key, "sets", _same, s) if isinstance(s, Sets) else s for s in inputs]
        alone, earlier = copy.copy(stage), []
        alone.inputs = ()  # or each task would carry all the stages before it
        if isinstance(stage, Loop):
            until, state = known.get(stage.family, (0, values[0]))
            if until <= stage.until:  # it replaces that checkpoint, so those cells go first
                values[0], earlier = state, tested.pop(stage.family, [])
        points = {user.point.id for user in users[stage.key]}
        with labelled(f"{cell.fold_name}, {cell.point if len(points) == 1 else 'shared'}"):
            function = partial(attempts.stage, alone, len(users[stage.key]) > 1)
            value = call(stage.name, _after, earlier, function, *values)
        if isinstance(stage, Loop):
            known[stage.family] = stage.until, value
        return value

    for cell in cells:
        fit, trial = resolve(cell.stages[-1], known, run), cell.trial
        memo = once(f"memo {trial.key}", "memo", Memo) if len(users[trial.key]) > 1 else None
        with labelled(f"{cell.fold_name}, {cell.point}"):
            sets = once(trial.key, "sets", _same, trial)
            result = call("test", attempts.test, cell.point.method, sets, fit, memo)
        for loop in cell.loops:
            tested[loop.family].append(result)
        for key in _keys(cell):
            if users[key][-1] is cell:
                known.pop(key, None)
        del fit
        yield result


def _keys(cell: Cell) -> list[str]:
    """Of all that is kept for a cell."""
    own = (cell.trial.key, f"memo {cell.trial.key}", *(loop.family for loop in cell.loops))
    return [*own, *(stage.key for stage in cell.stages)]


def _now(_: str, function: Callable[..., Any], *args: Any) -> Any:
    return function(*args)


def _after(_: object, function: Callable[..., Any], *args: Any) -> Any:
    return function(*args)


def _same(value: Any) -> Any:
    return value
