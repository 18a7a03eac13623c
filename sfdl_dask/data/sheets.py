"""Contact sheets: rows of faces with captions, for a person to check."""

import io
import logging
import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from sfdl_dask.data.views import evenly
from sfdl_dask.errors import InputError, printable
from sfdl_dask.runtime.storage import Location, check_writable, read_file, write_atomically

_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
SHEET_FRAMES, _ROWS = 10, 40
TILE, _CAPTION, _MARGIN, _FONT_SIZE, _LINE = 64, 190, 4, 12, 14
_STEP = TILE + 2
# Pillow's own font has little more than ASCII. These come with Linux, macOS and Windows.
_FONTS = (
    "DejaVuSans.ttf", "NotoSansCJK-Regular.ttc", "Arial Unicode.ttf", "arial.ttf", "msyh.ttc",
    "malgun.ttf", "Nirmala.ttf",
)  # fmt: skip


def check_sheet(path: Location) -> None:
    """Refuse a place for a sheet before the work that it is to show."""
    if Path(path).suffix.lower() not in _FORMATS:
        raise InputError(f"--sheet takes a .png or .jpg file; got {path}.")
    check_writable(path, is_file=True)
    if (earlier := read_file(path)) and not _is_a_sheet(earlier):
        raise InputError(f"{path} exists and is not a sheet. Choose another name.")


def _is_a_sheet(content: bytes) -> bool:
    """By its grid and white margin, which a photo that was named by mistake does not have."""
    from PIL import Image

    with suppress(OSError, Image.DecompressionBombError), Image.open(io.BytesIO(content)) as image:
        widths = range(_CAPTION, _CAPTION + SHEET_FRAMES * _STEP + 1, _STEP)
        is_grid = image.height % _STEP == 0 and any(image.width % each == 0 for each in widths)
        return is_grid and image.crop((0, 0, 1, 1)).convert("L").tobytes()[0] > 230
    return False


def draw_sheet(
    rows: Sequence[tuple[str, np.ndarray]], path: Location, like: Location | None = None
) -> None:
    """Write a row for each caption, of up to four lines, with up to ten of its grey or RGB frames.

    The file is closed to others, and no more open than `like`.
    """
    from PIL import Image, ImageDraw

    if any(frames.ndim == 2 for _, frames in rows):
        raise InputError("These sets hold features, not images, so there is nothing to draw.")
    tiles = min(max((len(frames) for _, frames in rows), default=0), SHEET_FRAMES)
    width = _CAPTION + tiles * _STEP
    tallest = max(_ROWS, math.isqrt(len(rows) * width // _STEP))
    columns = max(-(-len(rows) // tallest), 1)
    height = max(-(-len(rows) // columns), 1)
    sheet = Image.new("RGB", (columns * width, height * _STEP), "white")
    pen, escaped = ImageDraw.Draw(sheet), False
    for i, (caption, frames) in enumerate(rows):
        left, top = i // height * width, i % height * _STEP
        for j, line in enumerate(map(printable, caption.split("\n")[:4])):
            font = _font_for(line)
            if font is None:
                line, escaped = line.encode("ascii", "backslashreplace").decode(), True
                font = _font_for(line)
            place = left + _MARGIN, top + _MARGIN + j * _LINE
            pen.text(place, _shortened(line, font), fill="black", font=font)
        for j, frame in enumerate(frames[evenly(len(frames), SHEET_FRAMES)]):
            scale = TILE / max(frame.shape[:2])
            size = (max(round(frame.shape[1] * scale), 1), max(round(frame.shape[0] * scale), 1))
            sheet.paste(Image.fromarray(frame).resize(size), (left + _CAPTION + j * _STEP, top))
    sheet.save(content := io.BytesIO(), _FORMATS[Path(path).suffix.lower()])
    write_atomically(path, content.getvalue(), like)
    if escaped:
        logging.getLogger(__name__).warning(
            "The sheet shows some names by their letters' codes, since no font for them was found. "
            "It looks for %s.",
            ", ".join(_FONTS),
        )


@cache
def _fonts() -> list[Any]:
    from PIL import ImageFont

    fonts = [ImageFont.load_default(_FONT_SIZE)]
    for name in _FONTS:
        with suppress(OSError):  # not installed
            fonts.append(ImageFont.truetype(name, _FONT_SIZE))
    return fonts


def _font_for(line: str) -> Any:
    """The first font that has all the letters, if any. A font draws those that it lacks alike."""

    def drawn(font: Any, letter: str) -> tuple[float, bytes]:
        return font.getlength(letter), bytes(font.getmask(letter))

    letters = {letter for letter in line if not letter.isascii()}
    for font in _fonts():
        if all(drawn(font, letter) != drawn(font, "\U0010ffff") for letter in letters):
            return font
    return None


def _shortened(line: str, font: Any) -> str:
    """As much of the line's end as fits, since paths differ there."""
    ends = (f"...{line[-count:]}" for count in range(min(len(line), _CAPTION // 2), 0, -1))
    return next(e for e in (line, *ends) if font.getlength(e) <= _CAPTION - 2 * _MARGIN)
