"""A fit is a chain of stages, each keyed by all that can change its result."""

from collections.abc import Callable
from typing import Any

from sfdl_dask.data.inputs import as_sets
from sfdl_dask.data.sets import Sets
from sfdl_dask.runtime.progress import report
from sfdl_dask.runtime.storage import digest
from sfdl_dask.runtime.tasks import compute, share, task
from sfdl_dask.runtime.threads import one_blas_thread
from sfdl_dask.runtime.user_code import fingerprint, is_ours, named

_TASKS, _LEAST_FRAMES, _MOST_FRAMES = 64, 64, 4096  # how `map_sets` cuts its work


class Stage:
    """The plan to call `function(*inputs' values, **params)`, keyed by all that it depends on.

    Fits in a sweep whose stages have equal keys run them once. The key of a stage of yours changes
    with the function's source too, so results of an older version are never taken for its own.

    Parameters
    ----------
    name : str
        What progress and Dask's dashboard show.
    function : callable
        It must not change its inputs, which other stages may share. It runs unchanged on the
        client and inside a task, and spreads its own work with `map_sets`.
    *inputs : Stage or Sets
        The function gets each stage's value, and `Sets` as they are.
    version : int
        Raise it when the results change for a reason that the key cannot see, such as a file that
        the function reads.
    **params
        Passed on by name. Give only those that this stage needs, so that more fits share it.

    Examples
    --------
    >>> from sfdl_dask import as_sets
    >>> sets = as_sets([[[1.0, 2.0]], [[3.0, 4.0]]], ["ann", "bob"])
    >>> Stage("count", len, sets).key == Stage("count", len, sets[:1]).key
    False
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        *inputs: "Stage | Sets",
        version: int = 1,
        **params: Any,
    ) -> None:
        self.name, self.function, self.inputs, self.params = name, function, inputs, params
        # The package's own functions count by their version, so that an upgrade keeps results.
        own = params if is_ours(function) else fingerprint([function, params])
        self.key: str = digest(name, version, own, [source.key for source in inputs])

    def run(self, *values: Any) -> Any:
        """Call the function.

        Parameters
        ----------
        *values
            The value of each input.

        Returns
        -------
        object
            The stage's value.
        """
        with one_blas_thread():
            return self.function(*values, **self.params)


class Loop(Stage):
    """A solver's iterations: `function(state, *other values, until=n, key=family, **params)`.

    The first input is the starting state. Loops of one `family` differ only in `until`, and a
    shorter one's result can stand in for the first input of a longer one.
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        *inputs: "Stage | Sets",
        until: int,
        version: int = 1,
        **params: Any,
    ) -> None:
        super().__init__(name, function, *inputs, version=version, **params)
        self.family, self.until = self.key, until
        self.params = {**params, "until": until, "key": self.family}
        self.key = digest(self.family, until)


def _run_here(stage: Stage, *values: Any) -> Any:
    report("fit", 0, None, stage.name)
    return stage.run(*values)


def resolve(
    stage: Stage | Sets, known: dict[str, Any] | None = None, run: Callable[..., Any] = _run_here
) -> Any:
    """Run a stage after those that it needs, each once. `known` keeps values by key.

    This is the one executor of stages. A sweep gives its own `run(stage, *inputs' values)`, which
    may plan a task and give that in place of the value.
    """
    if isinstance(stage, Sets):
        return stage
    if known is None:
        return _freeing(stage, run)
    if stage.key not in known:
        known[stage.key] = run(stage, *[resolve(source, known, run) for source in stage.inputs])
    return known[stage.key]


def _freeing(last: Stage, run: Callable[..., Any]) -> Any:
    """`resolve`, keeping each value only until its last reader has run."""
    order: dict[str, Any] = {}
    resolve(last, order, lambda stage, *_: stage)
    readers = {source.key: stage for stage in order.values() for source in stage.inputs}
    known: dict[str, Any] = {}
    for stage in order.values():
        resolve(stage, known, run)
        known = {key: value for key, value in known.items() if readers.get(key) is not stage}
    return known[last.key]


def map_sets(function: Callable[..., Any], sets: Any, *shared: Any) -> list[Any]:
    """Call `function(frames, *shared)` for each set, on the cluster's workers or on threads.

    Each task reads its own sets, so frames never pass through the caller.

    Parameters
    ----------
    function : callable
        It gets one set as an array: grey (frames, height, width), or (frames, features).
    sets : Sets, Dataset, path or sequence of arrays
        The sets.
    *shared
        Further arguments, which travel to each worker once.

    Returns
    -------
    list
        The results, in the order of the sets.

    Examples
    --------
    >>> map_sets(len, [[[1, 2], [3, 4]], [[5, 6]]])
    [2, 1]
    """
    fingerprint(function)  # from now on, tasks carry its code
    sets, call = as_sets(sets), share("function", (function, shared))
    frames = min(max(int(sets.sizes.sum()) // _TASKS, _LEAST_FRAMES), _MOST_FRAMES)
    name = named(function).partition(":")[2]
    parts = compute(task(name, _each_set, batch, call) for batch in sets.batches(frames))
    return [result for part in parts for result in part]


def _each_set(sets: Sets, call: tuple[Callable[..., Any], tuple[Any, ...]]) -> list[Any]:
    function, shared = call
    return [function(frames, *shared) for frames in sets.read()]
