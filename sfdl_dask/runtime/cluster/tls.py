"""A cluster's certificates: a folder with ca.crt, tls.crt and tls.key, as in a Kubernetes secret.

Dask gives every holder of a trusted certificate the same rights, so all processes share one.
"""

import os
import ssl
from pathlib import Path
from typing import Any

from distributed import Security

from sfdl_dask.errors import InputError
from sfdl_dask.runtime.storage import expanded
from sfdl_dask.workarounds import TidySSLSocket

_AUTHORITY, _CERTIFICATE, _KEY = _FILES = "ca.crt", "tls.crt", "tls.key"


def _with_our_sockets(arguments: dict[str, Any]) -> dict[str, Any]:
    if context := arguments["ssl_context"]:
        context.sslsocket_class = TidySSLSocket
    return arguments


class _Security(Security):
    def get_connection_args(self, role: str) -> dict[str, Any]:
        return _with_our_sockets(super().get_connection_args(role))

    def get_listen_args(self, role: str) -> dict[str, Any]:
        return _with_our_sockets(super().get_listen_args(role))


def throw_away_certificates() -> Security:
    """For a cluster that only this process and its children may reach."""
    return _Security.temporary()


def write_certificates(folder: Path) -> None:
    """A new self-signed certificate, valid for a year, in files that only their owner can read."""
    folder = expanded(folder)
    if any((folder / name).exists() for name in _FILES):
        raise InputError(f"{folder} already holds certificates. Name another folder.")
    made = Security.temporary().get_tls_config_for_role("client")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    texts = made["ca_file"], made["cert"], made["key"]
    for name, text in zip(_FILES, texts, strict=True):
        with os.fdopen(
            os.open(folder / name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w"
        ) as file:
            file.write(text)


def configured_in_dask() -> bool:
    return bool(Security().get_tls_config_for_role("client")["ca_file"])


def read_certificates(folder: Path | None) -> Security:
    """The certificates in `folder`, or else those in SFDL_TLS, or else in Dask's configuration."""
    if not (named := folder or os.environ.get("SFDL_TLS")):
        if configured_in_dask():
            return _Security()
        raise InputError(
            "A cluster across hosts needs certificates. Make them with `sfdl certificates FOLDER`, "
            "give every host a copy, and set SFDL_TLS=FOLDER."
        )
    folder = expanded(named).absolute()
    for name in _FILES:
        if not (folder / name).is_file():
            raise InputError(f"{folder} has no {name}. `sfdl certificates FOLDER` writes it.")
    files = {
        f"tls_{role}_{part}": str(folder / name)
        for role in ("client", "scheduler", "worker")
        for part, name in (("cert", _CERTIFICATE), ("key", _KEY))
    }
    security = _Security(require_encryption=True, tls_ca_file=str(folder / _AUTHORITY), **files)
    try:
        security.get_connection_args("client")
    except (ssl.SSLError, PermissionError) as error:
        raise InputError(f"The certificates in {folder} cannot be used: {error}") from error
    return security
