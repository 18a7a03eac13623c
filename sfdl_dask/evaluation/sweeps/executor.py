"""Running cells. A small fit is a task for each stage; a large one is driven from here."""

import copy
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from threading import Event
from typing import Any, NamedTuple

from distributed import KilledWorker

from sfdl_dask.data.sets import Sets
from sfdl_dask.errors import InputError, Interrupted
from sfdl_dask.evaluation.sweeps.attempts import Attempts, Failure
from sfdl_dask.evaluation.sweeps.cells import Cell, fits_of
from sfdl_dask.evaluation.sweeps.placement import can_keep, capacity, cost_of, large_fits
from sfdl_dask.methods.features.memo import Memo
from sfdl_dask.methods.registry import METHODS
from sfdl_dask.methods.stages import Loop, Stage, resolve
from sfdl_dask.runtime.resources import check_fits
from sfdl_dask.runtime.tasks import as_finished, current_client, labelled, task

log = logging.getLogger(__name__)

Result = dict[str, Any] | Failure

_TRIES_IN_TASKS = 2  # of a cell that kills its workers, before it is spread


class _Reached(NamedTuple):
    """How far a family of loops has come."""

    until: int
    state: Any


class Executor:
    """Runs batches of cells, and hands each one's result to `save` as soon as there is one.

    `left` holds the keys of cells that the machines kept from running, with the error to raise.
    """

    def __init__(self, attempts: Attempts, save: Callable[[Cell, Result], None]) -> None:
        self._attempts, self._save = attempts, save
        self._kept: dict[str, Any] = {}  # tasks of the last batch, whose values the next may use
        self.left: dict[str, BaseException] = {}

    def run(self, cells: list[Cell], later: list[Cell]) -> None:
        """What these cells share with the `later` ones is kept, if there is room for it."""
        self._pending = dict.fromkeys(cells)
        self._unsaved = Counter(loop.family for cell in cells for loop in cell.loops)
        for cell in cells:
            if isinstance(cell.fit, Exception):
                self._deliver(cell, Failure.of(cell.fit))
        if not self._pending:
            return
        fits, room = fits_of(self._pending), capacity()
        large = large_fits(fits, room)
        spread = {cell for fit in large for cell in fit}
        later = later if later and can_keep(fits, room) else []
        for _ in range(_TRIES_IN_TASKS):
            if small := [cell for cell in self._pending if cell not in spread]:
                self._in_tasks(small, later)
        self._check_memory(large)
        # Our own fits may have lacked memory. A user's code that kills workers would kill us too.
        self._from_here([c for c in self._pending if c in spread or c.point.name in METHODS])
        for cell in self._pending:
            log.warning(
                "Workers died again and again under (%s, %s), which is still missing. They may "
                "need more memory, or the method's code may crash.", cell.fold_name, cell.point,
            )  # fmt: skip
            self.left[cell.key] = Interrupted()

    def raise_if_any_left(self) -> None:
        for error in self.left.values():
            raise error

    def _check_memory(self, large: list[list[Cell]]) -> None:
        """A fit that is too large fails, unless workers could still join: it then stays missing."""
        client, waited = current_client(), None
        for fit in sorted(large, key=lambda fit: cost_of(fit).peak(1)):
            if not (failure := waited or self._attempts.attempt(check_fits, cost_of(fit))):
                continue
            for cell in fit:
                if client and client.cluster is None:
                    waited, self.left[cell.key] = failure, InputError(failure.message)
                    del self._pending[cell]
                else:
                    self._deliver(cell, failure)

    def _in_tasks(self, cells: list[Cell], later: list[Cell]) -> None:
        stop, cells = Event(), _in_order(cells)
        attempts = self._attempts if current_client() else replace(self._attempts, stop=stop)
        nodes = list(_tests(cells, attempts, task, self._kept, later))
        for kept in self._kept.values():
            (kept.state if isinstance(kept, _Reached) else kept).wanted = True
        try:
            as_finished(nodes, lambda i, result: self._deliver(cells[i], result))
        finally:
            stop.set()
        if any(cell in self._pending for cell in cells):  # a task that killed workers may be kept
            self._kept.clear()

    def _from_here(self, cells: list[Cell]) -> None:
        """One fit after another. Each stage plans tasks of its own, for all the workers."""
        cells, cores = _in_order(cells), capacity().cores if cells else 0
        while cells:
            try:
                for result in _tests(list(cells), self._attempts, _now, {}, []):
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


def _tests(
    cells: list[Cell],
    attempts: Attempts,
    call: Callable[..., Any],
    known: dict[str, Any],
    later: list[Cell],
) -> Iterator[Any]:
    """Each cell's result, or its task if `call(name, function, *args)` only plans one.

    `known` holds values by key for as long as one of these cells, or of the `later`, needs them.
    """
    users: dict[str, list[Cell]] = defaultdict(list)
    for cell in (*cells, *later):
        for key in _keys(cell):
            users[key].append(cell)
    for key in known.keys() - users.keys():
        del known[key]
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
            reached = known.get(stage.family)
            if reached and reached.until <= stage.until:
                # It replaces the shorter run's checkpoint, so that run's cells are tested first.
                values[0], earlier = reached.state, tested.pop(stage.family, [])
        own = all(user.point.given == cell.point.given for user in users[stage.key])
        with labelled(f"{cell.fold_name}, {cell.point if own else cell.point.label}"):
            function = partial(attempts.stage, alone, len(users[stage.key]) > 1)
            value = call(stage.name, _after, earlier, function, *values)
        if isinstance(stage, Loop):
            known[stage.family] = _Reached(stage.until, value)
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
