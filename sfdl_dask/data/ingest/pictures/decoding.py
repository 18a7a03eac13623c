"""From an image file's bytes to upright 8-bit pixels, in grey or in RGB."""

import io
import re
import warnings
from collections.abc import Callable
from functools import cache

import numpy as np
import simplejpeg
from PIL import ExifTags, Image, ImageOps

from sfdl_dask.data.files import suffix
from sfdl_dask.data.ingest.arrays.frames import Levels
from sfdl_dask.data.ingest.clips import Unreadable
from sfdl_dask.data.recipe import MAX_PIXELS, Size
from sfdl_dask.errors import InputError, require

Shrink = Callable[[Size], float]

_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "TIFF", "WEBP", "GIF", "JPEG2000", "AVIF")
_LOST_DATA = re.compile("premature end|bad huffman|instead of RST", re.I)


def check_pixels(size: Size, path: str) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise Unreadable(path, f"it is {size[1]}x{size[0]}, and the limit is {MAX_PIXELS:,} pixels")


def decode(
    content: bytes, path: str, shrink: Shrink, colour: bool = False
) -> tuple[np.ndarray, Size]:
    """The pixels, and the image's own height and width. With `colour`, even grey files give RGB.

    `shrink(size)` says by what factor the pixels may come smaller, which JPEG decodes faster.
    """
    try:
        quick = _decode_jpeg(content, path, shrink, colour) if content[:2] == b"\xff\xd8" else None
        return quick or _decode_any(content, path, shrink, colour)
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise Unreadable(path, f"it is past the limit of {MAX_PIXELS:,} pixels") from error
    except Image.UnidentifiedImageError as error:
        raise Unreadable(path, "it is not an image, or its start is damaged") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise Unreadable(path, error) from error


def _halvings(factor: float) -> int:
    return 8 if factor >= 8 else 4 if factor >= 4 else 2 if factor >= 2 else 1


def _decode_jpeg(
    content: bytes, path: str, shrink: Shrink, colour: bool
) -> tuple[np.ndarray, Size] | None:
    """Straight from libjpeg-turbo. None for the unusual files that need Pillow."""
    try:
        height, width, colours, _ = simplejpeg.decode_jpeg_header(content)
        check_pixels((height, width), path)
        if colours not in ("Gray", "YCbCr") or _is_turned(content):
            return None
        step = _halvings(shrink((height, width)))
        pixels = simplejpeg.decode_jpeg(
            content,
            "RGB" if colour else "GRAY",
            min_height=-(-height // step),
            min_width=-(-width // step),
        )
    except (ValueError, KeyError) as error:
        if isinstance(error, InputError) or _LOST_DATA.search(str(error)):
            raise
        return None
    return pixels if colour else pixels[:, :, 0], (height, width)


def _is_turned(content: bytes) -> bool:
    if content.find(b"Exif\0\0", 0, 1 << 17) < 0:
        return False
    return _orientation(_open(content, ("JPEG",))) != 1


def _orientation(image: Image.Image) -> int:
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def _open(content: bytes, formats: tuple[str, ...]) -> Image.Image:
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        return Image.open(io.BytesIO(content), formats=formats)


@cache
def _with_heif() -> tuple[str, ...]:
    require("pillow_heif", "video").register_heif_opener()
    return (*_FORMATS, "HEIF")


def _decode_any(content: bytes, path: str, shrink: Shrink, colour: bool) -> tuple[np.ndarray, Size]:
    heif = suffix(path) in (".heic", ".heif") or content[4:11] == b"ftyphei"
    image = _open(content, _with_heif() if heif else _FORMATS)
    check_pixels((image.height, image.width), path)
    # Phones keep depth maps and previews as further pictures of these two formats.
    if image.format not in ("MPO", "HEIF") and getattr(image, "is_animated", False):
        raise Unreadable(path, "it holds several frames; save them as a video or as single images")
    size, mode = (image.height, image.width), "RGB" if colour else "L"
    if image.format in ("JPEG", "MPO"):
        size = size[::-1] if _orientation(image) > 4 else size
        step = _halvings(shrink(size))
        image.draft(mode, (max(image.width // step, 1), max(image.height // step, 1)))
        return _pixels(ImageOps.exif_transpose(image), mode), size
    pixels = _pixels(ImageOps.exif_transpose(image), mode)
    return pixels, (pixels.shape[0], pixels.shape[1])


def _pixels(image: Image.Image, mode: str) -> np.ndarray:
    if image.mode == "F" or image.mode.startswith("I"):
        if not np.isfinite(levels := np.asarray(image)).all():
            raise ValueError("it holds NaN or infinite values")
        image = Image.fromarray(Levels.of([levels]).as_bytes(levels))
    return np.asarray((image.convert("RGBA") if image.mode == "P" else image).convert(mode))
