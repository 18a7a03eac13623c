"""Telling a lost job from a task that kills its workers.

Dask counts a worker's death against every task that was assigned to it, and fails a task at the
fourth. When a job's workers die together, their tasks are handed from one dead sibling to the next,
and are soon failed although they never ran. So for our tasks, this plugin does the counting:

- A task that loses its worker becomes a suspect. It waits until the rest of a dying job has gone,
  and tells the scheduler before it begins again.
- A crash is the death of a worker on which a suspect had begun, unless the worker's nanny is gone
  too. Crashes count against Dask's `allowed-failures`.
- Other losses are forgiven, up to `MOST_LOSSES` separate ones. A task can also end a whole job, as
  by passing its memory limit, or end a worker while its inputs arrive.

The verdict is still Dask's own `KilledWorker`.
"""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from distributed import Scheduler, SchedulerPlugin, Worker

from sfdl_dask.workarounds import drop_lost_preference, fail_stranded_tasks

OURS = "sfdl-suspect"  # an annotation on each of our tasks: whether it is a suspect
MOST_LOSSES = 10
_CALM = 1.0  # seconds within which the workers of one job die
_INNOCENT = -1  # as a task's `suspicious`, to which Dask adds a death before it judges


@dataclass
class _Suspect:
    lost_at: float = 0
    losses: int = 0
    worker: Any = None  # the scheduler's record of the worker that has it now
    begun: bool = False
    nannies: list[str | None] = field(default_factory=list)  # of the workers that died running it


class Losses(SchedulerPlugin):
    """Stays on the scheduler for later runs, and leaves other people's tasks alone."""

    name, idempotent = "sfdl-losses", True

    async def start(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self.suspects: dict[Any, _Suspect] = {}
        self.erred: set[Any] = set()
        scheduler.handlers["sfdl_begin"] = self.begin
        self._patrol()

    def _patrol(self) -> None:
        self.next_patrol = asyncio.get_running_loop().call_later(0.5, self._patrol)
        fail_stranded_tasks(self.scheduler, self.erred)

    async def close(self) -> None:
        self.next_patrol.cancel()

    def transition(self, key: Any, start: Any, finish: Any, *args: Any, **kwargs: Any) -> None:
        task = self.scheduler.tasks[key]
        if OURS not in (task.annotations or ()):
            return
        (self.erred.add if finish == "erred" else self.erred.discard)(key)
        if finish in ("memory", "erred", "forgotten"):
            self.suspects.pop(key, None)
        elif finish == "no-worker":
            drop_lost_preference(task)
        elif finish == "processing":
            task.suspicious = _INNOCENT
            if suspect := self.suspects.get(key):
                suspect.worker, suspect.begun = task.processing_on, False
                if suspect.losses >= MOST_LOSSES:
                    self._last_chance(task)
        elif start == "processing" and task.suspicious != _INNOCENT:
            self._lose(task)

    def _lose(self, task: Any) -> None:
        task.annotations = task.annotations | {OURS: True}
        suspect = self.suspects.setdefault(task.key, _Suspect())
        if suspect.begun:
            suspect.nannies.append(suspect.worker.nanny)
        # A worker that has been silent since the last loss was part of that one.
        silent = suspect.worker and suspect.worker.last_seen < suspect.lost_at + _CALM
        if suspect.begun or not silent:
            suspect.losses += 1
            suspect.lost_at = time.time()

    async def begin(self, key: Any, address: str) -> None:
        """Answers a worker once the suspect may run on it."""
        if not (suspect := self.suspects.get(key)):
            return
        await asyncio.sleep(suspect.lost_at + _CALM - time.time())
        task, workers = self.scheduler.tasks.get(key), self.scheduler.workers
        if not task or not task.processing_on or task.processing_on.address != address:
            return
        suspect.worker, suspect.begun = task.processing_on, True
        living = {None, *(worker.nanny for worker in workers.values())}
        crashes = 1 + sum(nanny in living for nanny in suspect.nannies)  # the first was unseen
        if crashes >= self.scheduler.allowed_failures:
            self._last_chance(task)

    def _last_chance(self, task: Any) -> None:
        task.suspicious = self.scheduler.allowed_failures


def wait_if_suspect(worker: Worker) -> None:
    """Every task of ours begins with this."""
    key = worker.get_current_task()
    with suppress(Exception):  # the task is cancelled or the worker is closing: no fault of its own
        if (worker.state.tasks[key].annotations or {})[OURS]:
            asking = worker.scheduler.sfdl_begin(key=key, address=worker.address)
            asyncio.run_coroutine_threadsafe(asking, worker.loop.asyncio_loop).result()  # type: ignore[attr-defined]
