"""Listing folders as people keep them."""

import os
import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path

IMAGES = frozenset((
    ".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".pgm", ".ppm", ".pbm", ".pnm", ".tif",
    ".tiff", ".webp", ".gif", ".jp2", ".avif", ".heic", ".heif",
))  # fmt: skip
VIDEOS = frozenset((
    ".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".m2ts", ".ts",
    ".wmv", ".asf", ".3gp", ".3g2", ".flv", ".f4v", ".mxf", ".ogv", ".vob", ".m2v", ".m2t", ".dv",
    ".h264", ".264", ".avc", ".h265", ".265", ".hevc", ".dav", ".mjpeg", ".mjpg", ".y4m", ".ivf",
))  # fmt: skip
ARRAYS = frozenset((".npy", ".npz"))
MEDIA = IMAGES | VIDEOS | ARRAYS

_CLUTTER = frozenset((
    "thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin", "icon\r", "lost+found",
    "system volume information",
))  # fmt: skip
_DIGITS = re.compile(r"(\d+)", re.ASCII)
_LAST_NUMBER = re.compile(r"(?<!\d)(\d{1,18})\D*\.\w+$", re.ASCII)


def suffix(name: str) -> str:
    return name[name.rfind(".") :].lower()


def is_clutter(name: str) -> bool:
    """Whether an operating system left this file or folder, and not the user."""
    return name.startswith(".") or name.lower() in _CLUTTER


def natural(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts frame 2 before frame 10."""
    pieces: list = _DIGITS.split(name.lower())
    pieces[1::2] = map(int, pieces[1::2])
    return pieces, name


def frame_numbers(names: list[str]) -> list[int]:
    """The numbers that end the file names if they tell the frames apart, or else positions."""
    numbers = [int(found[1]) for name in names if (found := _LAST_NUMBER.search(name))]
    return numbers if len(set(numbers)) == len(names) else list(range(len(names)))


def as_name(text: str) -> str:
    """One spelling for accents, whichever system wrote them, and no undecodable bytes."""
    if text.isascii():
        return text
    decoded = text.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return unicodedata.normalize("NFC", decoded)


@dataclass
class Listing:
    """A folder's entries by kind. `images` are unsorted: a folder can hold very many."""

    path: Path
    folders: list[Path] = field(default_factory=list)
    images: list[str] = field(default_factory=list)
    videos: list[str] = field(default_factory=list)
    arrays: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)

    @property
    def media(self) -> list[str]:
        return self.images + self.videos + self.arrays

    @property
    def is_flat(self) -> bool:
        """Whether the files are the data, and not strays beside folders that hold it."""
        return len(self.media) > len(self.folders)

    def paths(self, names: list[str]) -> list[Path]:
        return [self.path / name for name in sorted(names, key=natural)]

    def folder(self, pattern: str) -> Path | None:
        """The first subfolder whose name matches, in any letter case."""
        return next((f for f in self.folders if re.fullmatch(pattern, f.name, re.I)), None)


def listing(folder: Path) -> Listing:
    found = Listing(folder)
    kinds = {
        **dict.fromkeys(IMAGES, found.images),
        **dict.fromkeys(VIDEOS, found.videos),
        **dict.fromkeys(ARRAYS, found.arrays),
    }
    folders: list[str] = []
    with os.scandir(folder) as entries:
        for entry in entries:
            name = entry.name
            if not is_clutter(name):
                (folders if entry.is_dir() else kinds.get(suffix(name), found.others)).append(name)
    # A store or a model may be kept beside the data that it was made from.
    found.folders = [path for path in found.paths(folders) if not (path / "zarr.json").exists()]
    return found


def stamp(path: str | Path) -> list[object]:
    """JSON values that change when a file does."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return [str(path)]  # reading it will say why
    return [str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns]
