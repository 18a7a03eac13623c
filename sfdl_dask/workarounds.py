"""Every workaround for another library's bug.

Only this module and the scheduler plugin in runtime/cluster/losses.py touch a library's insides.
Each says where the bug is, and when to remove it. tests/test_workarounds.py tests each.
This module imports those libraries only when a workaround is used, so any layer may import it.
"""

import hashlib
import pickle
import signal
import ssl
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from types import ModuleType
from typing import Any

from sfdl_dask.errors import require


def fail_stranded_tasks(scheduler: Any, erred: Iterable[Any]) -> None:
    """Fail the tasks that need one of the `erred` keys, and would wait for it for ever.

    Dask passes an error on to the tasks that wait at that moment, but not to those that must run
    again later, because a worker has taken their results with it.

    Upstream: `_transition_released_waiting` in distributed/scheduler.py (2026.11) only asserts that
    no dependency has erred. See https://github.com/dask/distributed/issues/8548 for a relative.
    Remove when that transition and `_transition_memory_released` fail such a task.
    """
    stranded = {}
    for failed in map(scheduler.tasks.get, erred):
        for task in failed.dependents if failed else ():
            if task.state in ("waiting", "released") and (task.who_wants or task.waiters):
                task.exception_blame = failed.exception_blame
                stranded[task.key] = "erred"
    if stranded:
        scheduler.transitions(stranded, "sfdl-stranded")


def drop_lost_preference(task: Any) -> None:
    """Dask never offers a new worker a task that waits for a dead one, however loosely.

    Upstream: `bulk_schedule_unrunnable_after_adding_worker` in distributed/scheduler.py (2026.11).
    Remove when it heeds `loose_restrictions`.
    """
    if task.loose_restrictions:
        task.worker_restrictions = None


def forget_departed_peers(worker: Any) -> None:
    """Dask cancels a worker's calls to a peer that has left, but misses those about to begin.

    Such a call would try for 30 s, and the run would wait for it. This cancels a second time.

    Upstream: `ConnectionPool.remove` in distributed/core.py (2026.11).
    Remove when the pool refuses later calls to an address that was removed.
    """
    handlers = worker.stream_handlers
    remove = getattr(handlers["remove-worker"], "__wrapped__", handlers["remove-worker"])
    loop, pool = worker.loop, worker.rpc

    @wraps(remove)
    def remove_twice(worker: str, **message: Any) -> None:
        remove(worker=worker, **message)
        loop.call_later(0.2, pool.remove, worker)

    handlers["remove-worker"] = remove_twice


def adaptive_maximum(cluster: Any) -> float | None:
    """The most workers that `cluster.adapt` allows. Dask shows only the present size.

    Upstream: `Cluster.adapt` in distributed/deploy/cluster.py (2026.11) keeps its result private.
    Remove when a cluster has a public name for it.
    """
    adaptive = getattr(cluster, "_adaptive", None)
    return adaptive.maximum if adaptive and adaptive.state != "stopped" else None


def restart_dropped_workers(cluster: Any) -> None:
    """A LocalCluster closes a worker that takes over 15 s to restart, and starts no other.

    A run would wait for it for ever. This asks for it again, but only while tasks have nowhere to
    go, since the cluster's owner may have retired it.

    Upstream: `SpecCluster._update_worker_status` in distributed/deploy/spec.py (2026.11).
    Remove when that spares a worker whose nanny is restarting it.
    """
    from tornado.ioloop import PeriodicCallback

    def look() -> None:
        scheduler = cluster.scheduler
        is_stuck = scheduler.unrunnable or (scheduler.queued and not scheduler.workers)
        if is_stuck and len(cluster.workers) < len(cluster.plan):
            cluster.scale(len(cluster.plan))

    if "sfdl-dropped" not in cluster.periodic_callbacks:
        cluster.periodic_callbacks["sfdl-dropped"] = looking = PeriodicCallback(look, 1000)
        cluster.loop.add_callback(looking.start)  # the cluster stops it when it closes


def import_jobqueue() -> ModuleType:
    """Importing dask-jobqueue makes Ctrl-C exit with "success". This puts the handler back.

    Upstream: the call to `signal.signal` at the top of dask_jobqueue/runner.py (0.9.0).
    Remove when that call is gone from the lowest version that we allow.
    """
    on_interrupt = signal.getsignal(signal.SIGINT)
    jobqueue = require("dask_jobqueue", "slurm")
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, on_interrupt)
    return jobqueue


def _leaving_no_error(method: Callable[..., Any]) -> Callable[..., Any]:
    def call(connection: ssl.SSLSocket, *args: Any) -> Any:
        try:
            return method(connection, *args)
        except OSError as error:
            if not isinstance(error, ssl.SSLError):
                with suppress(ssl.SSLError):  # reporting this one empties OpenSSL's queue of errors
                    ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("none")
            raise

    return call


class TidySSLSocket(ssl.SSLSocket):
    """Python leaves the error of a failed write behind, where the thread's next read finds it.

    One worker's death would then end the scheduler's connection to another, or to the client.

    Upstream: https://github.com/python/cpython/issues/148594 (3.13 and later).
    Remove when every Python that we support has the fix.
    """

    send = _leaving_no_error(ssl.SSLSocket.send)
    read = _leaving_no_error(ssl.SSLSocket.read)  # it writes too, to answer an abrupt end
    do_handshake = _leaving_no_error(ssl.SSLSocket.do_handshake)


class _KernelFiles:
    """One file for each signature and CPU, which says what it holds, and no index."""

    def __init__(self, numbas: Any) -> None:
        self._numbas = numbas

    def _place(self, key: Any) -> tuple[Path, bytes]:
        signature, processor, code = key
        name = hashlib.sha256(repr((signature, processor)).encode()).hexdigest()[:16]
        source = repr((code, self._numbas._source_stamp, self._numbas._version)).encode()
        return Path(self._numbas._index_path).with_suffix(f".{name}.nbc"), source

    def load(self, key: Any) -> Any:
        path, source = self._place(key)
        with suppress(OSError):
            content = path.read_bytes()
            if content[:32] == hashlib.sha256(source + content[32:]).digest():
                saved_key, compiled = pickle.loads(content[32:])
                return compiled if saved_key == key else None

    def save(self, key: Any, compiled: Any) -> None:
        path, source = self._place(key)
        content = self._numbas._dump((key, compiled))
        with suppress(OSError), self._numbas._open_for_write(path) as file:  # renamed when whole
            file.write(hashlib.sha256(source + content).digest() + content)


def cache_without_races(kernel: Any) -> Any:
    """Make a Numba function's disk cache safe for processes that compile at once.

    Numba numbers a function's files, and lists them in an index, with no lock. Two processes can
    take one number for different signatures or CPUs, and every later one then loads the wrong code.
    Locks do not work on all shared disks, so these files need none. One that is stale or damaged
    is compiled again.

    Upstream: `IndexDataCacheFile.save` in numba/core/caching.py (0.68), and
    https://github.com/numba/numba/issues/10128.
    Remove when Numba names its files by their keys.
    """
    if cache := getattr(kernel, "_cache", None):  # with NUMBA_DISABLE_JIT, it is a plain function
        cache._cache_file = _KernelFiles(cache._cache_file)
    return kernel
