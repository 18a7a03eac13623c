"""How long-running work tells whoever is watching how far it is."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Watcher = Callable[[str, int, int | None, str], None]

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


def report(label: str, done: int, total: int | None, detail: str = "") -> None:
    if watcher := _watcher.get():
        watcher(label, done, total, detail)


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)
