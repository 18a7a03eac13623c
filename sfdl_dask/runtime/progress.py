"""How long-running work tells whoever is watching how far it is."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar

from sfdl_dask.runtime.context import holding

Watcher = Callable[[str, int, int | None, str], None]

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


def report(label: str, done: int, total: int | None, detail: str = "") -> None:
    if watcher := _watcher.get():
        watcher(label, done, total, detail)


def is_watched() -> bool:
    return _watcher.get() is not None


def watching(watcher: Watcher) -> AbstractContextManager[None]:
    return holding(_watcher, watcher)
