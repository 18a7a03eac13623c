"""Reaching a scheduler that is already running."""

import asyncio
import logging
import os
import re
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dask.utils import parse_timedelta
from distributed import Client, Security
from distributed.comm import connect, get_address_host_port

from sfdl_dask.errors import InputError
from sfdl_dask.runtime.cluster.checks import ClusterError, check_installations, explained, within
from sfdl_dask.runtime.cluster.dask_config import configured, quiet
from sfdl_dask.runtime.cluster.tls import configured_in_dask, read_certificates
from sfdl_dask.runtime.cluster.worker import WorkerSetUp

logger = logging.getLogger(__name__)

DEFAULT_PORT = 8786
_CLIENT_PATIENCE = 5  # seconds
_ADDRESS = re.compile(r"(?:(tcp|tls)://)?(\[[\da-f:]+\]|[\w.-]+)(?::(\d+))?/?", re.IGNORECASE)


def resolve(address: str, tls: Path | None = None) -> tuple[str, Security]:
    """The full address, and its certificates. Given certificates, a bare host:port means TLS."""
    parts = _ADDRESS.fullmatch(address.strip())
    if not parts or int(parts[3] or 0) > 65535:
        raise InputError(f"A scheduler's address is like tls://host:8786; got {address!r}.")
    certified = tls or os.environ.get("SFDL_TLS") or configured_in_dask()
    scheme = (parts[1] or ("tls" if certified else "tcp")).lower()
    security = read_certificates(tls) if scheme == "tls" else Security()
    return f"{scheme}://{parts[2]}:{parts[3] or DEFAULT_PORT}", security


def patience(default: float) -> float:
    """Seconds to wait for a scheduler."""
    return parse_timedelta(configured("distributed.comm.timeouts.connect") or default)


async def check_reachable(address: str, security: Security, role: str, seconds: float) -> None:
    """Dask itself waits for ever at a port that accepts a connection and then says nothing."""
    try:
        attempt = connect(address, seconds, **security.get_connection_args(role))
        comm = await asyncio.wait_for(attempt, seconds + 1)
    except Exception as error:  # what another service answers can break Dask's parser in any way
        why = _why(address, error)
        raise ClusterError(f"Cannot reach a scheduler at {address}: {why}") from error
    await comm.close()


def _why(address: str, error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message}). Use the cluster's own."
    try:  # Dask reports its last attempt, which may simply have run out of time
        socket.create_connection(get_address_host_port(address), timeout=1).close()
    except ConnectionRefusedError:
        return "nothing listens there."
    except socket.gaierror:
        return "the host's name is unknown."
    except OSError:
        return "the host does not answer."
    return (
        f"the connection was not accepted ({type(error).__name__}). "
        "Check the port, tls:// or tcp://, and the certificates."
    )


@contextmanager
def join(address: str) -> Iterator[Client]:
    """A client whose workers, present and future, have our set-up. The cluster outlives it."""
    address, security = resolve(address)
    seconds = patience(_CLIENT_PATIENCE)
    with quiet():
        asyncio.run(check_reachable(address, security, "client", seconds))
        with Client(address, security=security, timeout=2 * seconds) as client:
            check_installations(client)
            try:
                with explained(client), suppress(OSError):  # a worker left just then
                    plugin = WorkerSetUp()
                    within(seconds, client, client.register_plugin, plugin=plugin, name=client.id)
                if not client.nthreads():
                    logger.warning("Waiting for workers to join %s.", address)
                yield client
            finally:
                if client.status == "running":
                    with suppress(OSError, KeyError):  # a worker has gone, or never had it
                        within(1, client, client.unregister_worker_plugin, name=client.id)
