"""Results go to standard output; progress and messages go to standard error."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sfdl_dask.errors import printable
from sfdl_dask.runtime.progress import watching


def note(message: str) -> None:
    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr)


def print_json(value: Any) -> None:
    from sfdl_dask.runtime.storage import plain

    print(json.dumps(value, indent=2, default=plain))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns that are never cut or wrapped, so that they can be piped."""
    from rich.cells import cell_len, set_cell_size

    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(set_cell_size, line, widths)).rstrip())


@contextmanager
def progress_bars() -> Iterator[None]:
    """Show `runtime.progress` reports: as bars on a terminal, as lines in a log."""
    with _bars() if sys.stderr.isatty() else watching(_log_line):
        yield


def _line(label: str, done: int, total: int | None, detail: str) -> str:
    return printable(f"{label} {done}/{total} {detail}" if total else f"{label}: {detail}").rstrip()


def _log_line(label: str, done: int, total: int | None, detail: str) -> None:
    if total and (total > 1 or detail) and (done == total or done % (1 + total // 50) == 0):
        note(_line(label, done, total, detail))


@contextmanager
def _bars() -> Iterator[None]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

    text = TextColumn("{task.fields[text]}", markup=False)
    bars = Progress(
        BarColumn(20), TimeElapsedColumn(), text, console=Console(stderr=True),
        redirect_stdout=False, transient=True,
    )  # fmt: skip
    shown: dict[str, TaskID] = {}

    def show(label: str, done: int, total: int | None, detail: str) -> None:
        line = _line(label, done, total, detail)
        if label not in shown:
            for over in [bar for bar in bars.tasks if bar.finished or bar.total is None]:
                bars.remove_task(shown.pop(over.description))
            shown[label] = bars.add_task(label, total=total, text=line)
        bars.update(shown[label], completed=done, total=total, text=line)

    with bars, watching(show):
        yield
