"""`sfdl scan`"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from sfdl_dask.cli import options
from sfdl_dask.cli.commands.identify import DECISIONS, Gallery
from sfdl_dask.cli.commands.ingest import Detector
from sfdl_dask.cli.output import note, print_table
from sfdl_dask.cli.running import running
from sfdl_dask.errors import InputError

if TYPE_CHECKING:
    from sfdl_dask.decisions.scanning.appearances import Appearance

_CHECKPOINT, _CHECKPOINT_SECONDS = "scan.checkpoint", 1
_COLUMNS = ("source", "start", "end", "subject", "score", "accepted", "nearest")
_BOX = ("time", "left", "top", "width", "height")


def scan(
    model: Annotated[str, Argument(metavar="MODEL", help="A model's path or URL.")],
    videos: Annotated[list[str], Argument(metavar="VIDEO", help="Videos, or folders of them.")],
    gallery: Gallery = None,
    csv: Annotated[
        Path | None, Option("--csv", metavar="OUT.csv", help="Also write the rows to this file.")
    ] = None,
    sheet: Annotated[
        Path | None, Option(metavar="OUT.png", help="Draw each appearance's best crop.")
    ] = None,
    rate: Annotated[
        float, Option(metavar="FPS", help="Frames looked at in a second; 0 for all.")
    ] = 10,
    detector: Detector = None,
    skip_bad: Annotated[
        bool, Option("--skip-bad", help="Go on past unreadable files, and scan what cut ones hold.")
    ] = False,
    checkpoint: Annotated[
        str | None, Option(metavar="DIR", help=f"Where progress is saved. Default: {_CHECKPOINT}.")
    ] = None,
    time_limit: options.TimeLimit = None,
    cluster: options.Cluster = options.THREADS,
    as_json: options.Json = False,
) -> None:
    """Follow every face in videos, and say who appears when."""
    from sfdl_dask.decisions.galleries import read_gallery
    from sfdl_dask.decisions.scanning import scan as scanning
    from sfdl_dask.methods.scorer import load_scorer

    if csv:
        _check_csv(csv)
    trained = load_scorer(model, "own people" if gallery is None else "gallery")
    with _resumable(checkpoint), running(cluster, time_limit):
        stills = read_gallery(trained, gallery, detector=detector)
        rows = scanning.scan(
            trained, videos, gallery=stills, rate=rate, detector=detector, sheet=sheet,
            skip_bad=skip_bad,
        )  # fmt: skip
        if csv:
            _write_csv(rows, csv)
    if as_json:
        _print_rows_as_json(rows)
    else:
        times = ((scanning.clock(row.start), scanning.clock(row.end)) for row in rows)
        print_table(
            ("source", "start", "end", "subject", "score", "decision"),
            [
                (row.source, *span, row.subject, f"{row.score:.4f}", DECISIONS[row.accepted])
                for row, span in zip(rows, times, strict=True)
            ],
        )
    for reason in dict.fromkeys(row.reason for row in rows if row.reason):
        count = sum(row.reason == reason for row in rows)
        note(f"No decision for {count:,} of the appearances. {reason}")
    if not rows:
        note("No face was found.")


@contextmanager
def _resumable(checkpoint: str | None) -> Iterator[None]:
    """Progress holds a few faces, so it outlasts only a scan that was stopped."""
    from sfdl_dask.runtime.checkpoints import checkpointed_fits, checkpointing, clear_checkpoints
    from sfdl_dask.runtime.storage import check_writable, without_secrets

    folder = checkpoint or _CHECKPOINT
    if not (checkpoint or os.access(".", os.W_OK)):
        yield
        return
    check_writable(folder)
    with checkpointing(folder, _CHECKPOINT_SECONDS) as scans:
        try:
            yield
        except InputError:
            clear_checkpoints(folder, scans)
            raise
        except BaseException:  # a stop, a lost cluster or a full disk: the scan can continue
            if checkpointed_fits(folder):
                note(f"{without_secrets(folder)} holds a few faces until the scan is finished.")
            raise
    clear_checkpoints(folder, scans)
    if others := checkpointed_fits(folder):
        note(f"{without_secrets(folder)} still holds the progress of {len(others)} other run(s).")


def _check_csv(path: Path) -> None:
    from sfdl_dask.evaluation.results.export import holds_other_content
    from sfdl_dask.runtime.storage import check_writable

    if holds_other_content(path, [",".join(_COLUMNS)]):
        raise InputError(f"{path} exists and is not a table of appearances. Choose another name.")
    check_writable(path, is_file=True)


def _write_csv(rows: "list[Appearance]", path: Path) -> None:
    from sfdl_dask.evaluation.results.export import csv_text
    from sfdl_dask.runtime.storage import write_atomically

    text = csv_text([_COLUMNS, *([getattr(row, name) for name in _COLUMNS] for row in rows)])
    write_atomically(path, text.encode(errors="backslashreplace"))


def _print_rows_as_json(rows: "list[Appearance]") -> None:
    """A line for each, since all the boxes of a long video would fill the memory as text."""
    print("[")
    for count, row in enumerate(rows, 1):
        boxes = [
            dict(zip(_BOX, (t, *map(int, box)), strict=True)) for t, *box in row.boxes.tolist()
        ]
        print(json.dumps(row.values() | {"boxes": boxes}) + "," * (count < len(rows)))
    print("]")
