"""Face recognition from image sets and video, trained on Dask."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Imported on first use, so that the command line and the workers load only what they run.
# __init__.pyi shows the same names to type checkers and editors.
_HOMES = {
    "InputError": "errors",
    "SDA": "methods.sda.estimator",
    "SFDL": "methods.sfdl.estimator",
    "calibrate": "evaluation.calibration",
    "calibrate_on_strangers": "evaluation.open_set",
    "calibrate_open_set": "evaluation.open_set",
    "checkpointing": "runtime.checkpoints",
    "connect": "runtime.cluster",
    "evaluate": "evaluation.evaluate",
    "identify": "decisions.identify",
    "ingest": "data.ingest.run",
    "load_model": "methods.persistence",
    "open_results": "evaluation.results.dataset",
    "open_sets": "data.store.dataset",
    "read_probes": "data.ingest.probes",
    "simulate": "data.simulate",
    "sparse_code": "methods.lasso",
    "summarize": "evaluation.results.summary",
    "sweep": "evaluation.sweep",
    "to_csv": "evaluation.results.export",
    "verify": "decisions.verify",
    "write_report": "report.write",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
