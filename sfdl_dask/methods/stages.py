"""A fit is a chain of stages, each keyed by all that can change its result."""

from collections.abc import Callable
from typing import Any

from sfdl_dask.data.sets import Sets
from sfdl_dask.runtime.progress import report
from sfdl_dask.runtime.storage import digest
from sfdl_dask.runtime.threads import one_blas_thread
from sfdl_dask.runtime.user_code import fingerprint, is_ours


class Stage:
    """The plan to call `function(*inputs' values, **params)`.

    `function` is a module-level function. It drives its own work through `runtime.tasks`, so it
    runs unchanged on the client and inside a task, and it persists any nodes that it returns.
    Inputs are other stages or `Sets`; parameters are JSON values or dataclasses. Raise `version`
    when the function's results change.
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
        code = version if is_ours(function) else [version, fingerprint(function)]
        self.key: str = digest(name, code, params, [source.key for source in inputs])

    def run(self, *values: Any) -> Any:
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
    """Run a stage after those that it needs, each once. `known` holds values by key.

    This is the one executor of stages. A sweep gives its own `run(stage, *inputs' values)`, which
    may plan a task and give that in place of the value.
    """
    if isinstance(stage, Sets):
        return stage
    known = {} if known is None else known
    if stage.key not in known:
        known[stage.key] = run(stage, *[resolve(source, known, run) for source in stage.inputs])
    return known[stage.key]
