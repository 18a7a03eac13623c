"""Dask graphs that run on the current client, on local threads, or inside another task.

Unlike `dask.delayed`, nothing is tokenised and arguments are not searched, which keeps the cost of
a task low enough for iterations that last a fraction of a second.
"""

import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar, copy_context
from functools import partial
from threading import Lock
from typing import TYPE_CHECKING, Any
from uuid import uuid4
from weakref import WeakSet

import dask.local
import dask.threaded
import numpy as np
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.system import CPU_COUNT
from dask.task_spec import List, Task, TaskRef

from sfdl_dask import __version__
from sfdl_dask.runtime.cluster.checks import check_version
from sfdl_dask.runtime.context import holding
from sfdl_dask.runtime.derived import derived
from sfdl_dask.runtime.supplies import deliver_supplies
from sfdl_dask.runtime.threads import one_blas_thread
from sfdl_dask.runtime.user_code import Parcel, carries_user_code

if TYPE_CHECKING:
    from distributed import Client, Future, Worker

FAN_IN = 8

_inline: ContextVar[bool] = ContextVar("inline", default=False)
_eager: ContextVar[bool] = ContextVar("eager", default=False)
_label: ContextVar[str] = ContextVar("label", default="")
_prepared: "WeakSet[Client]" = WeakSet()


class Node:
    """A task's result: planned at first, and held here or on a worker once persisted."""

    def __init__(self, name: str, call: tuple[Callable[..., Any], tuple[Any, ...]]) -> None:
        self.key = f"{name}-{_label.get()}{uuid4().hex}"
        self.call: tuple[Callable[..., Any], tuple[Any, ...]] | None = call
        self.future: Future | None = None
        self.value: Any = None
        self.wanted = False  # its value is to be kept when a graph next runs it
        self.home: float | None = None  # where among the workers, from 0 to 1, it should run

    def __sizeof__(self) -> int:
        from dask.sizeof import sizeof

        return sizeof(self.value)


def task(name: str, function: Callable[..., Any], *args: Any) -> Node:
    """Plan `function(*args)`. Nodes among the arguments, or in their lists, arrive as values.

    `name` is what Dask's dashboard shows. Return arrays, tuples (named ones too), lists or dicts,
    whose size Dask can see, and never change an argument in place. The task has the home of its
    first argument.
    """
    node, first = Node(name, (function, args)), args
    while isinstance(first, tuple | list) and first:
        first = first[0]
    if isinstance(first, Node):
        node.home = first.home
    return node


def spread(nodes: list[Node]) -> list[Node]:
    """Give equal shares of the nodes, in order, a home on each worker.

    Dask's own placement often gives one worker three of four equal tasks, and moves their data to
    do so. A home is only a preference: it changes no result, and follows workers that come and go.
    """
    for i, node in enumerate(nodes):
        node.home = (i + 0.5) / len(nodes)
    return nodes


def share(name: str, value: Any) -> Node:
    """A value that many tasks read, sent once instead of once with each task."""
    return task(name, _identity, value)


def tree(
    name: str, combine: Callable[[list[Any]], Any], parts: Sequence[Node], fan_in: int = FAN_IN
) -> Node:
    """Combine `parts`, `fan_in` at a time, in an order that does not depend on the workers."""
    while len(parts) > 1:
        starts = range(0, len(parts), fan_in)
        parts = [task(name, combine, list(parts[i : i + fan_in])) for i in starts]
    return parts[0]


def add(parts: list[Any]) -> Any:
    """The sum of arrays or numbers, or of tuples of them field by field. For use with `tree`."""
    first = parts[0]
    if isinstance(first, tuple):
        fields = (add(list(field)) for field in zip(*parts, strict=True))
        return getattr(first, "_make", tuple)(fields)
    total = first + (parts[1] if len(parts) > 1 else 0)
    for part in parts[2:]:
        total += part
    return total


def few_sums(
    name: str, parts: list[Node], combine: Callable[[list[Any]], Any] = add, fan_in: int = FAN_IN
) -> list[Node]:
    """Nodes with the same total, so few that the task that needs it can add them itself."""
    return parts if len(parts) <= FAN_IN else [tree(name, combine, parts, fan_in)]


def inline() -> AbstractContextManager[None]:
    """Run graphs in this thread. Tasks do, since waiting for other tasks can block a cluster."""
    return holding(_inline, True)


def eagerly() -> AbstractContextManager[None]:
    """`persist_soon` puts nothing off, so that work on threads is timed where it is planned."""
    return holding(_eager, True)


def labelled(text: str) -> AbstractContextManager[None]:
    """The keys of tasks planned inside say what they work on. Dask still groups them by name."""
    return holding(_label, f"{_label.get()}({text})-")


def _this_worker() -> "Worker | None":
    """The worker whose task this thread is running."""
    if "distributed" not in sys.modules:
        return None
    from distributed import get_worker

    try:
        return get_worker()
    except ValueError:
        return None


def _runs_inline() -> bool:
    """Inside `inline`, or inside a task that somebody else has sent to a worker."""
    return _inline.get() or _this_worker() is not None


def current_client() -> "Client | None":
    """The client that graphs run on, or None where they run in this process."""
    if "distributed" not in sys.modules or _runs_inline():
        return None
    from distributed import Client

    try:
        client = Client.current()
    except ValueError:
        return None
    return None if client.status == "closed" else client


def count_threads() -> int:
    """The threads of the current client's workers, or else the cores that we may use."""
    client = current_client()
    return (sum(client.nthreads().values()) if client else CPU_COUNT) or 1


def persist(nodes: Iterable[Node]) -> None:
    """Run the nodes and keep their results where they were made. On a cluster, do not wait."""
    asked = [node for node in nodes if node.call]
    if not asked:
        return
    graph, needed = _graph(asked)
    planned = list(dict.fromkeys([*asked, *(node for node in needed if node.wanted)]))
    keys = [node.key for node in planned]
    if client := current_client():
        deliver_supplies(client)
        homes = {node.key: node.home for node in needed if node.home is not None}
        annotated = _annotated(graph, homes, client)
        with warnings.catch_warnings():
            # Arrays that the user holds in memory have to travel once, and unlike scattered
            # data, a graph outlives the workers.
            warnings.filterwarnings("ignore", "Sending large graph")
            futures = client.get(annotated, keys, sync=False, fifo_timeout=0)
        for node, future in zip(planned, futures, strict=True):
            node.call, node.future = None, future
        return
    values = (dask.local.get_sync if _runs_inline() else dask.threaded.get)(graph, keys)
    for node, value in zip(planned, values, strict=True):
        node.call, node.value = None, value


def persist_soon(nodes: list[Node]) -> None:
    """`persist`, except that threads do not wait either: they run the nodes once these are needed.

    Long tasks of separate stages then run side by side, as they do on a cluster.
    """
    if _eager.get() or _runs_inline() or current_client():
        persist(nodes)
    for node in nodes:
        node.wanted = True


def wait(nodes: list[Node]) -> None:
    """Persist the nodes, and return once they have run."""
    persist(nodes)
    if futures := [node.future for node in nodes if node.future is not None]:
        import distributed

        distributed.wait(futures)


def compute(nodes: Iterable[Node]) -> list[Any]:
    """Persist the nodes and fetch their values."""
    wanted = list(nodes)
    persist(wanted)
    futures = [node.future for node in wanted if node.future is not None]
    fetched = iter(_aligned(futures[0].client.gather(futures)) if futures else ())
    return [node.value if node.future is None else next(fetched) for node in wanted]


def as_finished(nodes: list[Node], handle: Callable[[int, Any], None]) -> None:
    """Run the nodes, and call `handle(index, value)` for each as it ends, one call at a time.

    It empties `nodes`, so that each value is freed once it is handled. The first error is raised,
    except that a node whose task kills its workers has Dask's `KilledWorker` as its value.
    """
    if not current_client():
        lock, context = Lock(), copy_context()

        def hand_over(index: int, function: Callable[..., Any], *args: Any) -> None:
            value = function(*args)  # in one task, so that what depends on it waits for both
            with lock:
                context.run(handle, index, value)

        for i, node in enumerate(nodes):
            function, args = node.call or (_identity, (node.value,))
            node.call = partial(hand_over, i, function), args
        persist(nodes)
        nodes.clear()
        return
    from distributed import KilledWorker, as_completed

    persist(nodes)
    waiting: dict[Any, int] = {node.future: i for i, node in enumerate(nodes)}
    nodes.clear()
    try:
        for future in as_completed(waiting):
            try:
                value = _aligned(future.result())
            except KilledWorker as error:
                value = error
            handle(waiting.pop(future), value)
            future.release()
    finally:
        for future in waiting:  # a traceback would keep them running
            future.release()


def _annotated(graph: dict[str, Any], homes: dict[str, float], client: "Client") -> Any:
    """The graph with its tasks' homes, and marked for the plugin that sees it past lost jobs."""
    from sfdl_dask.runtime.cluster.growth import keep_local_workers
    from sfdl_dask.runtime.cluster.losses import OURS, Losses

    if client not in _prepared:
        client.register_plugin(Losses())
        keep_local_workers(client)
        _prepared.add(client)
    annotations: dict[str, Any] = {OURS: False}
    threads = client.nthreads() if homes else {}
    if len(threads) > 1:
        slots = [address for address in sorted(threads) for _ in range(threads[address])]
        workers = {key: [slots[int(home * len(slots))]] for key, home in homes.items()}
        annotations |= {"workers": workers.get, "allow_other_workers": True}
    return HighLevelGraph({"tasks": MaterializedLayer(graph, annotations)}, {"tasks": set()})


def _graph(nodes: list[Node]) -> tuple[dict[str, Any], list[Node]]:
    """The graph that makes `nodes`, and all the nodes that it runs."""
    graph: dict[str, Any] = {}
    needed: list[Node] = []
    pending = list(nodes)

    def refer(arg: Any) -> Any:
        if isinstance(arg, Node):
            pending.append(arg)
            return TaskRef(arg.key)
        if isinstance(arg, list) and any(isinstance(item, Node | list) for item in arg):
            return List([refer(item) for item in arg])
        return arg

    def carried(arg: Any) -> Any:
        referred = refer(arg)
        may_hold_code = referred is arg and not isinstance(arg, np.ndarray)
        return Parcel(arg) if may_hold_code and with_user_code else referred

    with_user_code = carries_user_code()
    while pending:
        node = pending.pop()
        if node.key in graph or node.future is not None:
            continue
        if node.call:
            function, args = node.call
            graph[node.key] = Task(node.key, _run, __version__, *map(carried, (function, *args)))
            needed.append(node)
        else:
            graph[node.key] = Task(node.key, _run, __version__, _identity, node.value)
    return graph, needed


def _aligned(value: Any) -> Any:
    """Arrays can arrive at odd addresses, where NumPy takes paths that round differently."""
    if isinstance(value, np.ndarray):
        return value if value.flags.aligned else derived(np.copy, value)
    if type(value) is dict:
        return {name: _aligned(item) for name, item in value.items()}
    if isinstance(value, tuple | list):
        return getattr(value, "_make", type(value))(map(_aligned, value))
    return value


def _run(version: str, *call: Any) -> Any:
    check_version(version)
    if not _inline.get() and (worker := _this_worker()):
        from sfdl_dask.runtime.cluster.losses import wait_if_suspect

        wait_if_suspect(worker)
    function, *args = (part.open() if isinstance(part, Parcel) else part for part in call)
    with inline(), one_blas_thread():
        return function(*_aligned(args))


def _identity(value: Any) -> Any:
    return value
