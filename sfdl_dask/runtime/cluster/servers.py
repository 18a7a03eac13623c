"""A scheduler or workers as a process of their own, for clusters across hosts."""

import asyncio
import logging
import signal
from collections.abc import Callable, Coroutine, Sequence
from contextlib import ExitStack
from ipaddress import ip_address
from pathlib import Path

from distributed import Nanny, Scheduler
from distributed.comm import get_address_host
from distributed.utils import get_ip

from sfdl_dask.errors import InputError
from sfdl_dask.runtime.cluster.checks import memory_for_each
from sfdl_dask.runtime.cluster.dask_config import (
    LOOPBACK,
    host_address,
    scheduler_options,
    settings,
)
from sfdl_dask.runtime.cluster.join import check_reachable, patience, resolve
from sfdl_dask.runtime.cluster.tls import read_certificates
from sfdl_dask.runtime.cluster.worker import keep_secrets_out_of_logs, kill_workers, nanny_options
from sfdl_dask.runtime.stopping import STOP_SIGNALS

logger = logging.getLogger(__name__)

_WORKER_PATIENCE = 60  # seconds; they are often started together with their scheduler


def _run(serving: Coroutine[None, None, None]) -> None:
    with settings(), ExitStack() as stack:
        for number in STOP_SIGNALS:
            stack.callback(signal.signal, number, signal.getsignal(number))
        asyncio.run(serving)


async def _until_stopped(servers: Sequence[Scheduler | Nanny], started: Callable[[], None]) -> None:
    """Start the servers, and wait until all have closed or a signal arrives."""

    async def run() -> None:
        await asyncio.gather(*(server.start() for server in servers))
        started()
        await asyncio.gather(*(server.finished() for server in servers))

    def stop(*_: object) -> None:
        if not running.done():
            running.get_loop().call_soon_threadsafe(running.cancel)

    running = asyncio.ensure_future(run())
    for number in STOP_SIGNALS:
        signal.signal(number, stop)  # Windows has no loop.add_signal_handler
    keep_secrets_out_of_logs()
    await asyncio.wait([running])
    if not running.cancelled():
        running.result()


def serve_scheduler(
    port: int, interface: str | None, tls: Path | None, announce: Callable[[str], None]
) -> None:
    """Only holders of the certificates can connect. `announce` is given the address."""
    security, host = read_certificates(tls), host_address(interface)
    if not interface and ip_address(host).is_loopback:
        logger.warning("This host's name stands for %s. For other hosts, give --interface.", host)

    async def serve() -> None:
        scheduler = Scheduler(
            host=host, port=port, protocol="tls", security=security, **scheduler_options()
        )
        try:
            await _until_stopped([scheduler], lambda: announce(scheduler.address))
        except RuntimeError as error:
            raise InputError(f"Cannot listen on {host}:{port}: {error.__cause__}") from error
        finally:
            await scheduler.close()

    _run(serve())


def serve_workers(
    address: str, workers: int, memory: int, interface: str | None, tls: Path | None
) -> None:
    """Workers that share `memory` bytes, each restarted if it dies, until their scheduler goes."""
    limit = memory_for_each(workers, memory)
    address, security = resolve(address, tls)
    host = host_address(interface) if interface else None
    on_loopback = {get_address_host(address), host} <= {LOOPBACK, "localhost", None}
    if not address.startswith("tls://") and not on_loopback:
        raise InputError(
            "Without TLS, a worker would run any code that its network sends it. "
            "Start the scheduler with `sfdl scheduler`, and give its tls:// address."
        )

    async def serve() -> None:
        seconds = patience(_WORKER_PATIENCE)
        await check_reachable(address, security, "worker", seconds)
        listen = host or get_ip(get_address_host(address))  # the side that faces the scheduler
        nannies = [
            Nanny(
                address, host=listen, security=security, nthreads=1, memory_limit=limit,
                death_timeout=max(seconds, _WORKER_PATIENCE), dashboard=False,
                dashboard_address=f"{LOOPBACK}:0", **nanny_options(),
            )
            for _ in range(workers)
        ]  # fmt: skip
        try:
            await _until_stopped(nannies, lambda: None)
        finally:
            await kill_workers(nannies)
            await asyncio.gather(*(nanny.close() for nanny in nannies))

    _run(serve())
