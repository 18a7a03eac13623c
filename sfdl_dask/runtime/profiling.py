"""Dask's performance report of a run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from sfdl_dask.errors import InputError, require
from sfdl_dask.runtime.cluster import connect

_TITLE = b"Dask Performance Report"


@contextmanager
def profiled(
    out: str, workers: int | None, scheduler: str | None, cluster: Path | None
) -> Iterator[None]:
    """`connect`, and write the report even if the run is stopped. Threads give way to workers."""
    import dask.config
    from dask.system import CPU_COUNT
    from distributed import performance_report

    from sfdl_dask.runtime import storage

    require("bokeh", "dashboard")
    url, shown = storage.locate(out), storage.without_secrets(out)
    if not shown.lower().endswith((".html", ".htm")):
        raise InputError(f"--profile takes a name that ends in .html; got {shown}.")
    storage.check_writable(url, is_file=True)
    if (earlier := storage.read_file(url)) and _TITLE not in earlier:
        raise InputError(f"{shown} exists and is not a profile. Choose another name.")
    if (workers, scheduler, cluster) == (None, None, None):
        workers = CPU_COUNT
    with (
        dask.config.set({"sfdl.profiled": True}),
        connect(workers, scheduler, cluster),
        TemporaryDirectory() as folder,
    ):
        draft = Path(folder, "profile.html")
        try:
            with performance_report(str(draft), mode="inline"):  # so that it loads nothing
                yield
        finally:
            if draft.exists():
                storage.write_atomically(url, draft.read_bytes())
