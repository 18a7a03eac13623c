"""Shorter starts for commands, most of whose time would go to imports and garbage collection."""

import atexit
import gc
import sys
from importlib import import_module
from types import ModuleType
from typing import Any

_USUAL = gc.get_threshold()


def collect_rarely() -> None:
    """For the start of the process, while libraries make many objects that never die."""
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)


def collect_as_usual() -> None:
    """For the work itself, whose garbage can hold large arrays."""
    if gc.get_threshold() != _USUAL:
        gc.freeze()
        gc.set_threshold(*_USUAL)


class _ImportedOnUse(ModuleType):
    """Stands for a module, which it imports when asked for anything but its version."""

    def withdraw(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]

    def __getattr__(self, name: str) -> Any:
        if name == "__version__":
            from importlib.metadata import version

            return version(self.__name__)
        self.withdraw()
        return getattr(import_module(self.__name__), name)


def import_scikit_learn() -> None:
    """Import the estimators' base classes without pandas and SciPy's statistics.

    They take three quarters of that import's time, for functions that no command calls. Later
    imports of either get the real module.
    """
    unused = [_ImportedOnUse(name) for name in ("pandas", "scipy.stats")]
    for module in unused:
        sys.modules.setdefault(module.__name__, module)
    try:
        import_module("sklearn.base")
    finally:
        for module in unused:
            module.withdraw()
