"""Running cells: small fits one stage to a task, large ones spread over all workers."""

import copy
import logging
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from threading import Event, Lock
from typing import Any

from distributed import KilledWorker, as_completed

from sfdl_dask.data.sets import Sets
from sfdl_dask.errors import Interrupted
from sfdl_dask.evaluation.protocols.trials import Trial
from sfdl_dask.evaluation.sweeps.attempts import Failure, Steps
from sfdl_dask.evaluation.sweeps.cells import Cell, StageGraph
from sfdl_dask.evaluation.sweeps.placement import Capacity, capacity, cost_of, should_spread
from sfdl_dask.methods.features.memo import Memo
from sfdl_dask.methods.stages import Loop, Stage
from sfdl_dask.runtime.resources import check_fits
from sfdl_dask.runtime.tasks import Node, compute, current_client, eagerly, persist, share, task

Result = dict[str, Any] | Failure

_FRUITLESS_ROUNDS = 2  # of resubmitting cells whose workers were lost, before spreading them


class Execution:
    """Runs cells, and hands each one's result to `save` as soon as there is one."""

    def __init__(self, cells: list[Cell], steps: Steps, save: Callable[[Cell, Result], None]):
        self._pending = {cell.key: cell for cell in cells}
        self._steps, self._save = steps, save
        self._graph = StageGraph(cells)
        self._families = {key: self._graph.families(self._pending[key]) for key in self._graph.last}
        self._unsaved = Counter(family for own in self._families.values() for family in own)
        self._lock, self._context = Lock(), copy_context()

    def run(self) -> None:
        for cell in list(self._pending.values()):
            if isinstance(cell.fit, Exception):
                self._deliver(cell, Failure.of(cell.fit))
        if not self._pending:
            return
        room = capacity()
        large = self._large_cells(room)
        fruitless = 0
        while fruitless < _FRUITLESS_ROUNDS and len(self._pending) > len(large):
            before = len(self._pending)
            self._in_tasks([cell for key, cell in self._pending.items() if key not in large])
            fruitless = fruitless + 1 if len(self._pending) == before else 0
        self._spread(list(self._pending.values()), room.cores)
        if self._pending:
            logging.getLogger(__name__).warning(
                "Workers were lost again and again under %d cells, which are still missing. "
                "The workers may need more memory or a longer life.",
                len(self._pending),
            )
            raise Interrupted

    def _large_cells(self, room: Capacity) -> set[str]:
        """The cells to spread. Those that even all workers together cannot hold fail now."""
        fits = self._graph.fits(self._pending.values())
        costs, large = list(map(cost_of, fits)), set()
        for fit, cost, spread in zip(fits, costs, should_spread(costs, room), strict=True):
            if spread and (failure := self._steps.attempt(check_fits, cost)):
                for cell in fit:
                    self._deliver(cell, failure)
            elif spread:
                large |= {cell.key for cell in fit}
        return large

    def _deliver(self, cell: Cell, result: Result, cores: int = 1) -> None:
        if not isinstance(result, Failure):
            result = {**result, "cores": cores}
        with self._lock:
            self._context.run(self._save, cell, result)
            del self._pending[cell.key]
            for family in self._families.get(cell.key, ()):
                self._unsaved[family] -= 1
                if not self._unsaved[family]:
                    self._steps.clear(family)

    def _in_tasks(self, cells: list[Cell]) -> None:
        if current_client():
            self._on_workers(cells)
            return
        stop = Event()
        steps = replace(self._steps, stop=stop)

        def test(cell: Cell, *args: Any) -> None:
            self._deliver(cell, steps.test(*args))

        try:
            persist(_nodes(cells, steps, lambda cell: partial(test, cell)))
        finally:
            stop.set()

    def _on_workers(self, cells: list[Cell]) -> None:
        """The client saves the results: workers may not see the folder."""
        nodes = _nodes(cells, self._steps, lambda _: self._steps.test)
        persist(nodes)
        waiting = {node.key: (cell, node) for cell, node in zip(cells, nodes, strict=True)}
        finished = as_completed([node.future for node in nodes])
        nodes.clear()
        try:
            for future in finished:
                cell, node = waiting.pop(future.key)
                try:
                    self._deliver(cell, *compute([node]))
                except KilledWorker:
                    continue
                finally:
                    future.release()
        finally:
            for _, node in waiting.values():  # a traceback would keep them running
                if node.future:
                    node.future.release()

    def _spread(self, cells: list[Cell], cores: int) -> None:
        """One fit after another, driven from here. A stage's value lives while cells need it."""
        graph = StageGraph(cells)
        needs = {cell.key: [stage.key for stage in graph.needs(cell)] for cell in cells}
        users = Counter(key for keys in needs.values() for key in keys)
        place = {key: i for i, key in enumerate(graph.stages)}
        known: dict[str, Any] = {}
        for cell in sorted(cells, key=lambda c: [place[key] for key in needs[c.key][:-1]]):
            try:
                for key in needs[cell.key]:
                    if key not in known:
                        inputs = (
                            s if isinstance(s, Sets) else known[s.key] for s in graph.inputs[key]
                        )
                        with eagerly() if users[key] > 1 else nullcontext():  # timed for each user
                            known[key] = self._steps.stage(graph.stages[key], *inputs)
                fit = known[needs[cell.key][-1]]
                users.subtract(needs[cell.key])
                known = {key: value for key, value in known.items() if users[key]}
                self._deliver(cell, self._steps.test(cell.estimator, cell.trial, fit), cores)
            except KilledWorker:
                known.clear()


def _nodes(
    cells: list[Cell], steps: Steps, tester: Callable[[Cell], Callable[..., Any]]
) -> list[Node]:
    """A node for each cell, over one node for each distinct stage, training set and trial."""
    graph = StageGraph(cells)
    nodes: dict[str, Node] = {}

    def node(source: Stage | Sets | Trial) -> Node:
        if source.key not in nodes:
            nodes[source.key] = share("sets", source)
        return nodes[source.key]

    uses = Counter(cell.trial.key for cell in cells)
    memos = {key: task("memo", Memo) if count > 1 else None for key, count in uses.items()}
    tests: dict[str, Node] = {}
    tests_of_loop: dict[str, list[Node]] = defaultdict(list)
    for cell in sorted(cells, key=lambda cell: len(graph.needs(cell))):
        for stage in graph.needs(cell):
            if stage.key not in nodes:
                alone = copy.copy(stage)
                alone.inputs = ()  # or each task would carry all the stages before it
                inputs = graph.inputs[stage.key]
                # A longer loop replaces the shorter one's checkpoint, so that one's cells go first.
                first = tests_of_loop.pop(inputs[0].key, []) if isinstance(stage, Loop) else []
                run = partial(steps.stage, alone)
                nodes[stage.key] = task(stage.name, _after, first, run, *map(node, inputs))
        fit, memo = node(graph.last[cell.key]), memos[cell.trial.key]
        tests[cell.key] = task("cell", tester(cell), cell.estimator, node(cell.trial), fit, memo)
        if loops := [stage for stage in graph.needs(cell) if isinstance(stage, Loop)]:
            tests_of_loop[loops[-1].key].append(tests[cell.key])
    return [tests[cell.key] for cell in cells]


def _after(_: object, function: Callable[..., Any], *args: Any) -> Any:
    return function(*args)
