"""The set-up of a worker, which is the same on every kind of cluster."""

import logging
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import psutil
from distributed import Nanny, Worker, WorkerPlugin
from threadpoolctl import threadpool_limits

from sfdl_dask.runtime.cluster.launch import ONE_THREAD
from sfdl_dask.runtime.storage import without_secrets
from sfdl_dask.workarounds import forget_departed_peers


class WorkerSetUp(WorkerPlugin):
    """Clients send this by name to workers of any release, so it must stay here."""

    def setup(self, worker: Worker) -> None:
        forget_departed_peers(worker)
        pin_threads()
        keep_secrets_out_of_logs()


def pin_threads() -> None:
    """One thread in each library: the variables reach those not yet loaded, calls the others."""
    pinned = dict(ONE_THREAD)
    if "numba" in sys.modules:
        # Numba raises if this changes once it has threads. Our kernels never start them.
        del pinned["NUMBA_NUM_THREADS"]
    os.environ.update(pinned)
    threadpool_limits(1)
    if cv2 := sys.modules.get("cv2"):
        cv2.setNumThreads(1)


def _redact(record: logging.LogRecord) -> bool:
    message = record.getMessage()
    if message.startswith("Compute Failed"):
        # It goes on with the task's arguments, cut anywhere, even in the middle of a password.
        message = " ".join(message.split("\n")[:2]) + " (its client has the error)"
    if record.exc_info:
        message += "\n" + logging.Formatter().formatException(record.exc_info)
    record.msg, record.args = without_secrets(message), None
    record.exc_info = record.exc_text = None
    return True


def keep_secrets_out_of_logs() -> None:
    for name in ("", "distributed", "distributed.worker", "distributed.scheduler"):
        for handler in logging.getLogger(name).handlers:
            handler.addFilter(_redact)


def nanny_options() -> dict[str, Any]:
    return {
        "plugins": [WorkerSetUp()],
        "env": os.environ | ONE_THREAD,  # the fork server has the variables of an earlier time
    }


async def kill_workers(nannies: Iterable[Nanny]) -> None:
    """End workers at once. Asked politely, each would wait seconds for its running task.

    Nothing is lost that way, since files count only once they are whole.
    """
    for nanny in nannies:
        if pid := nanny.pid:
            nanny.close_gracefully()  # or it would start another
            with suppress(psutil.Error):
                psutil.Process(pid).kill()
