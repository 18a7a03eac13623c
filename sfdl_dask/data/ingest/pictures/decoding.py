"""From an image file's bytes to upright 8-bit pixels, in grey or in RGB."""

import io
import re
import struct
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache

import numpy as np
import simplejpeg
from PIL import ExifTags, Image

from sfdl_dask.data.files import suffix
from sfdl_dask.data.ingest.arrays.frames import Levels
from sfdl_dask.data.ingest.clips import Unreadable
from sfdl_dask.data.ingest.pictures.metadata import without_broken_metadata
from sfdl_dask.data.recipe import MAX_PIXELS, Size
from sfdl_dask.errors import InputError, require

Shrink = Callable[[Size], float]

_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "TIFF", "WEBP", "GIF", "JPEG2000", "AVIF")
_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"
_TURNS = {1: 0, 2: 0, 3: 2, 4: 2, 5: 1, 6: 3, 7: 3, 8: 1}  # to the left, by EXIF orientation
_LOST_DATA = re.compile("premature end|bad huffman|instead of RST", re.I)


def check_pixels(size: Size, path: str) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise Unreadable(path, f"it is {size[1]}x{size[0]}, and the limit is {MAX_PIXELS:,} pixels")


def decode(
    content: bytes,
    path: str,
    shrink: Shrink,
    colour: bool = False,
    levels: Callable[[], Levels] | None = None,
) -> tuple[np.ndarray, Size]:
    """The pixels, and the image's own height and width. With `colour`, even grey files give RGB.

    `shrink(size)` says by what factor the pixels may come smaller, which JPEG decodes faster.
    `levels` is asked for black and white if the image has more than 8 bits.
    """
    with _reading(path):
        if content.startswith(_JPEG_START) and (
            quick := _decode_jpeg(content, path, shrink, colour, _jpeg_orientation(content))
        ):
            return quick
        image, orientation, size = _loaded(content, path, shrink, mode := "RGB" if colour else "L")
        if (deep := _deep_values(image)) is not None:
            image = Image.fromarray((levels() if levels else Levels.of([deep])).as_bytes(deep))
        pixels = np.asarray((image.convert("RGBA") if image.mode == "P" else image).convert(mode))
        return _upright(pixels, orientation), size


def deep_values(content: bytes, path: str) -> np.ndarray | None:
    """An image's own numbers, if it has more than 8 bits."""
    with _reading(path):
        return _deep_values(_loaded(content, path, lambda _: 8, "L")[0])


def image_size(content: bytes, path: str) -> Size:
    """The upright height and width. A JPEG tells them without being decoded."""
    with suppress(ValueError, KeyError):
        height, width, _, _ = simplejpeg.decode_jpeg_header(content)
        return _turned((height, width), _jpeg_orientation(content))
    return decode(content, path, lambda _: 8)[1]


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise Unreadable(path, f"it is past the limit of {MAX_PIXELS:,} pixels") from error
    except Image.UnidentifiedImageError as error:
        raise Unreadable(path, "it is not an image, or its start is damaged") from error
    except Exception as error:  # Pillow's parsers report damage in many ways
        raise Unreadable(path, str(error) or "it is damaged") from error


def _halvings(factor: float) -> int:
    return 8 if factor >= 8 else 4 if factor >= 4 else 2 if factor >= 2 else 1


def _turned(size: Size, orientation: int) -> Size:
    return (size[1], size[0]) if orientation > 4 else size


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    if orientation == 1:
        return pixels
    mirrored = pixels[:, ::-1] if orientation in (2, 4, 5, 7) else pixels
    return np.ascontiguousarray(np.rot90(mirrored, _TURNS[orientation]))


def _orientation(read_exif: Callable[[], Image.Exif]) -> int:
    """Upright, unless the metadata is sound and says otherwise."""
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        if (orientation := read_exif().get(ExifTags.Base.Orientation)) in _TURNS:
            return int(orientation)
    return 1


def _jpeg_orientation(content: bytes) -> int:
    if (start := content.find(b"Exif\0\0", 0, 1 << 17)) < 0:
        return 1

    def read_exif() -> Image.Exif:
        (exif := Image.Exif()).load(content[start : start + (1 << 16)])
        return exif

    return _orientation(read_exif)


def _decode_jpeg(
    content: bytes, path: str, shrink: Shrink, colour: bool, orientation: int
) -> tuple[np.ndarray, Size] | None:
    """Straight from libjpeg-turbo. None for the unusual files that need Pillow."""
    try:
        height, width, colours, _ = simplejpeg.decode_jpeg_header(content)
        check_pixels((height, width), path)
        if colours not in ("Gray", "YCbCr"):
            return None
        step = _halvings(shrink(size := _turned((height, width), orientation)))
        pixels = simplejpeg.decode_jpeg(
            # The decoder still notices if more than the end marker is missing.
            content if content.endswith(_JPEG_END) else content + _JPEG_END,
            "RGB" if colour else "GRAY",
            min_height=-(-height // step),
            min_width=-(-width // step),
        )
    except (ValueError, KeyError) as error:
        if isinstance(error, InputError) or _LOST_DATA.search(str(error)):
            raise
        bare = without_broken_metadata(content)
        return None if bare == content else _decode_jpeg(bare, path, shrink, colour, orientation)
    return _upright(pixels if colour else pixels[:, :, 0], orientation), size


@cache
def _with_heif() -> tuple[str, ...]:
    require("pillow_heif", "video").register_heif_opener()
    return (*_FORMATS, "HEIF")


def _loaded(content: bytes, path: str, shrink: Shrink, mode: str) -> tuple[Image.Image, int, Size]:
    """The image, its orientation and its upright size. If metadata is in the way, it goes."""
    heif = suffix(path) in (".heic", ".heif") or content[4:11] == b"ftyphei"
    formats = _with_heif() if heif else _FORMATS

    def load(content: bytes) -> tuple[Image.Image, int, Size]:
        image = Image.open(io.BytesIO(content), formats=formats)
        check_pixels(size := (image.height, image.width), path)
        # Phones keep depth maps and previews as further pictures of these two formats.
        if image.format not in ("MPO", "HEIF") and _has_more_frames(image, content):
            raise Unreadable(
                path, "it holds several frames; save them as a video or as single images"
            )
        if image.format in ("JPEG", "MPO"):
            step = _halvings(shrink(_turned(size, _orientation(image.getexif))))
            image.draft(mode, (max(image.width // step, 1), max(image.height // step, 1)))
        else:
            image.load()  # TIFF and HEIF are turned here
            size = image.height, image.width
        return image, (orientation := _orientation(image.getexif)), _turned(size, orientation)

    with warnings.catch_warnings(action="ignore"):
        try:
            return load(content)
        except (OSError, ValueError, SyntaxError, struct.error, zlib.error):
            if (bare := without_broken_metadata(content)) == content:
                raise
            return load(bare)


def _has_more_frames(image: Image.Image, content: bytes) -> bool:
    """Whether a second picture of the same size can be read. A damaged trailer may announce one."""
    with suppress(Exception):
        if getattr(image, "is_animated", False):
            second = Image.open(io.BytesIO(content), formats=[image.format or ""])
            second.seek(1)
            return second.size == image.size and second.load() is not None
    return False


def _deep_values(image: Image.Image) -> np.ndarray | None:
    if image.mode != "F" and not image.mode.startswith("I"):
        return None
    if not np.isfinite(values := np.asarray(image)).all():
        raise ValueError("it holds NaN or infinite values")
    return values
