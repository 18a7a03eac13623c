"""Dask's configuration for every scheduler and worker that we start."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dask.config
from distributed.utils import get_ip_interface, silence_logging_cmgr

from sfdl_dask.errors import InputError, require
from sfdl_dask.runtime.cluster.launch import START_METHOD

LOOPBACK = "127.0.0.1"

# The scheduler often shares its cores with the workers, so idle work is kept rare.
_TUNING = {
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "1s",
    "distributed.admin.system-monitor.disk": False,
    "distributed.diagnostics.nvml": False,
    "distributed.worker.memory.monitor-interval": "250ms",
    "distributed.worker.multiprocessing-method": START_METHOD,
    # Dask's default makes malloc return every temporary array to the system, and fault it in again.
    "distributed.nanny.pre-spawn-environ": {},
    # After 15 s, Dask would close a worker that is still restarting, and start no other.
    "distributed.deploy.lost-worker-timeout": "1h",
}
# Dask always opens an HTTP port, and never asks its visitors for a certificate.
_NO_DASHBOARD = {
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


def configured(key: str) -> Any:
    """What the user's own Dask files or variables set `key` to, if anything."""
    return dask.config.get(key, None, config=dask.config.collect())


def settings() -> dask.config.set:
    """A context with our settings, except those that the user has made."""
    ours = _TUNING | ({} if _dashboard_port() else _NO_DASHBOARD)
    if dask.config.get("sfdl.profiled", False):
        ours["distributed.worker.profile.enabled"] = True
    theirs = dask.config.collect()
    return dask.config.set(
        {key: ours[key] for key in ours if dask.config.get(key, None, config=theirs) is None}
    )


def host_address(interface: str | None) -> str:
    """Where other hosts reach this one. Left to itself, Dask would listen on every interface."""
    try:
        return (
            get_ip_interface(interface) if interface else socket.gethostbyname(socket.gethostname())
        )
    except ValueError as error:
        raise InputError(f"{socket.gethostname()}: {error}.") from error
    except socket.gaierror as error:
        raise InputError("This host's name has no address. Name a network interface.") from error


def _dashboard_port() -> int:
    port = os.environ.get("SFDL_DASHBOARD") or "0"
    if not port.isdecimal() or int(port) > 65535:
        raise InputError(f"SFDL_DASHBOARD takes a port, such as 8787; got {port!r}.")
    return int(port)


def scheduler_options() -> dict[str, Any]:
    """What all our schedulers have in common: the HTTP port never leaves loopback."""
    if port := _dashboard_port():
        require("bokeh", "dashboard")
    return {"dashboard": bool(port), "dashboard_address": f"{LOOPBACK}:{port}"}


@contextmanager
def quiet() -> Iterator[int]:
    """Hide Dask's log, but for restarts for lack of memory. Gives a cluster's `silence_logs`.

    A user who has configured Dask's logging gets just that.
    """
    if configured("logging") or configured("distributed.logging"):
        yield logging.NOTSET
        return
    memory, handler = logging.getLogger("distributed.nanny.memory"), logging.StreamHandler()
    memory.addHandler(handler)
    try:
        with silence_logging_cmgr(logging.CRITICAL):
            yield logging.CRITICAL
    finally:
        memory.removeHandler(handler)
