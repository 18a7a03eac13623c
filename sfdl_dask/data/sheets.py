"""Contact sheets: rows of faces with captions, for a person to check."""

import io
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sfdl_dask.data.views import evenly
from sfdl_dask.errors import InputError, printable
from sfdl_dask.runtime.storage import Location, check_writable, write_atomically

_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
SHEET_FRAMES, _ROWS = 10, 40
TILE, _CAPTION, _LETTERS = 64, 190, 28


def check_sheet(path: Location) -> None:
    """Refuse a place for a sheet before the work that it is to show."""
    if Path(path).suffix.lower() not in _FORMATS:
        raise InputError(f"--sheet takes a .png or .jpg file; got {path}.")
    check_writable(path, is_file=True)


def draw_sheet(
    rows: Sequence[tuple[str, np.ndarray]], path: Location, like: Location | None = None
) -> None:
    """Write a row for each caption, of up to four lines, with up to ten of its grey or RGB frames.

    The file is closed to others, and no more open than `like`.
    """
    from PIL import Image, ImageDraw

    if any(frames.ndim == 2 for _, frames in rows):
        raise InputError("These sets hold features, not images, so there is nothing to draw.")
    step, tiles = TILE + 2, min(max((len(frames) for _, frames in rows), default=0), SHEET_FRAMES)
    width = _CAPTION + tiles * step
    tallest = max(_ROWS, math.isqrt(len(rows) * width // step))
    columns = max(-(-len(rows) // tallest), 1)
    height = max(-(-len(rows) // columns), 1)
    sheet = Image.new("RGB", (columns * width, height * step), "white")
    pen = ImageDraw.Draw(sheet)
    for i, (caption, frames) in enumerate(rows):
        left, top = i // height * width, i % height * step
        lines = "\n".join(printable(line)[-_LETTERS:] for line in caption.split("\n")[:4])
        pen.text((left + 4, top + 4), lines, fill="black", font_size=12, spacing=2)
        for j, frame in enumerate(frames[evenly(len(frames), SHEET_FRAMES)]):
            scale = TILE / max(frame.shape[:2])
            size = (max(round(frame.shape[1] * scale), 1), max(round(frame.shape[0] * scale), 1))
            sheet.paste(Image.fromarray(frame).resize(size), (left + _CAPTION + j * step, top))
    sheet.save(content := io.BytesIO(), _FORMATS[Path(path).suffix.lower()])
    write_atomically(path, content.getvalue(), like)
