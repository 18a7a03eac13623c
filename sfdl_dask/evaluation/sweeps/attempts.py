"""Running one stage, and testing one cell: the same inside a task and on the client."""

import copy
import errno
import logging
import time
import traceback
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from threading import Event
from typing import Any, NamedTuple
from uuid import uuid4

from distributed import KilledWorker
from distributed.client import ClosedClientError

from sfdl_dask.errors import InputError, Interrupted
from sfdl_dask.evaluation.protocols.faceless import counting
from sfdl_dask.evaluation.protocols.trials import Trial
from sfdl_dask.methods.features.memo import Memo, remembering
from sfdl_dask.methods.stages import Loop, Stage
from sfdl_dask.runtime.checkpoints import UnusableCheckpoint, checkpointing, clear_checkpoints
from sfdl_dask.runtime.memory import peak_memory
from sfdl_dask.runtime.progress import watching
from sfdl_dask.runtime.storage import without_secrets
from sfdl_dask.runtime.tasks import current_client, eagerly

CHECKPOINT_SECONDS = 2
_NO_SUCH_FOLDER = errno.ENOENT, errno.EACCES, errno.EPERM, errno.EROFS

# Faults of the machines, which say nothing about a cell.
_NOT_THE_CELLS = (OSError, KilledWorker, CancelledError, ClosedClientError)


class Timed(NamedTuple):
    """A stage's value, and the name, seconds and memory of each stage behind it, by key."""

    value: Any
    usage: dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Failure:
    """An error that travels as a value, so that other cells go on."""

    message: str
    traceback: str = ""

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        trace = "".join(traceback.format_exception(error))
        return cls(without_secrets(f"{kind}{error}"), without_secrets(trace))


@dataclass(frozen=True)
class Attempts:
    """How stages and tests run: with checkpoints, and with errors as values if `keep_going`.

    `stop` ends fits on local threads, which no signal reaches, at their next report.
    """

    checkpoints: str | None
    keep_going: bool
    stop: Event | None = None

    def stage(self, stage: Stage, shared: bool, *inputs: Any) -> Timed | Failure:
        with eagerly() if shared else nullcontext():  # or its time would count for one cell only
            return self.attempt(self._run, stage, *inputs)

    def test(
        self, method: Any, trial: Trial, fit: Timed | Failure, memo: Memo | None = None
    ) -> dict[str, Any] | Failure:
        with remembering(memo):
            return self.attempt(_test, method, trial, fit)

    def attempt(self, function: Callable[..., Any], *args: Any) -> Any:
        for arg in args:
            if isinstance(arg, Failure):
                return arg
        client = current_client()
        try:
            self._check_stop()
            with watching(self._check_stop) if self.stop else nullcontext():
                return function(*args)
        except Exception as error:
            scheduler_lost = client and client.status != "running"
            if scheduler_lost or isinstance(error, _NOT_THE_CELLS) or not self.keep_going:
                raise
            return Failure.of(error)

    def _check_stop(self, *_: object) -> None:
        if self.stop and self.stop.is_set():
            raise Interrupted

    def _run(self, stage: Stage, *inputs: Any) -> Timed:
        earlier = [source for source in inputs if isinstance(source, Timed)]
        usage = {key: own for source in earlier for key, own in source.usage.items()}
        values = [source.value if isinstance(source, Timed) else source for source in inputs]
        if self.checkpoints and isinstance(stage, Loop):
            value, own = _measured(stage.name, stage.key, self._run_resumably, stage, values)
        else:
            value, own = _measured(stage.name, stage.key, stage.run, *values)
        return Timed(value, usage | {stage.key: own})

    def _run_resumably(self, loop: Loop, values: list[Any]) -> Any:
        """A damaged checkpoint is dropped. If new ones fail too, workers share no such folder."""
        with checkpointing(f"{self.checkpoints}/{loop.family}", interval=CHECKPOINT_SECONDS):
            for _ in range(2):
                try:
                    return loop.run(*values)
                except OSError as error:
                    if error.errno not in _NO_SUCH_FOLDER:
                        raise
                except UnusableCheckpoint:
                    self.clear(loop.family)
        logging.getLogger(__name__).warning(
            "A fit runs without checkpoints: give --checkpoint a place that all workers can write."
        )
        return loop.run(*values)

    def clear(self, family: str) -> None:
        if self.checkpoints:
            with suppress(OSError):  # another job is writing there, and will clear it
                clear_checkpoints(f"{self.checkpoints}/{family}")


def _measured(name: str, key: str, call: Callable[..., Any], *args: Any) -> tuple[Any, Any]:
    with peak_memory() as peak:
        started = time.perf_counter()
        value = call(*args)
        seconds = time.perf_counter() - started
        return value, {"name": name, "key": key, "seconds": seconds, "peak_memory_bytes": peak()}


def _test(method: Any, trial: Trial, fit: Timed) -> dict[str, Any]:
    model, stages = copy.copy(method).adopt(fit.value, trial.train), list(fit.usage.values())
    outcome, own = _measured("test", uuid4().hex, trial.test, model)
    outcome = counting(trial.faceless, outcome)
    return {
        "train_seconds": sum(stage["seconds"] for stage in stages) + outcome.calibration_seconds,
        "test_seconds": own["seconds"] - outcome.calibration_seconds,
        "stages": [*stages, own],
        "warnings": model.warnings_,
        "margin": outcome.margin,
        "n_train": len(trial.train),
        "n_test": len(outcome.items["probe"]),
        "objective": [float(j) for j in getattr(model, "history_", {}).get("objective", ())],
        "n_candidates": outcome.n_candidates,
        "metrics": outcome.metrics,
        "items": outcome.items,
    }
