"""Opening any file that FFmpeg takes for video, and nothing that the file refers to."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from sfdl_dask.data.ingest.clips import Unreadable
from sfdl_dask.data.ingest.pictures.decoding import check_pixels
from sfdl_dask.data.recipe import MAX_PIXELS
from sfdl_dask.errors import InputError, require

# FFmpeg picks a format by content, and some formats are playlists of other files or URLs. It is
# handed the open file, and may use no protocol of its own.
_NO_OTHER_FILES = {"protocol_whitelist": "none"}
_TEXT_CODECS = ("ansi", "bintext", "xbin", "idf")  # these draw a text file as a film
_MOST_ERRORS = 1000  # in a row, after which a file is taken to have ended
_MATROSKA_SEGMENT = b"\x18\x53\x80\x67\x01"


@contextmanager
def opened(path: str) -> Iterator[tuple[Any, Any]]:
    """PyAV's container, and its video stream."""
    av = require("av", "video")
    # Before version 19, which has no such option, PyAV refuses tags that are not UTF-8.
    lenient = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
    try:
        with (
            _Seekable(path) as file,
            av.open(file, "r", container_options=_NO_OTHER_FILES, **lenient) as container,
        ):
            stream = container.streams.best("video")
            decoder = stream and stream.codec_context
            if not decoder or decoder.name in _TEXT_CODECS:
                raise Unreadable(path, "it holds no video that can be decoded")
            check_pixels((decoder.height, decoder.width), path)
            decoder.thread_count = 1  # Dask supplies the parallelism
            decoder.options = {"max_pixels": str(MAX_PIXELS)}  # the size may change on the way
            yield container, stream
    except (av.FFmpegError, OSError) as error:
        reason = f"it is missing, damaged, a playlist or no video ({error.strerror})"
        raise Unreadable(path, reason) from error


class _Seekable(io.FileIO):
    """FFmpeg probes by seeking to places that a file may not have, and expects a status."""

    def seek(self, offset: int, whence: int = 0) -> int:
        try:
            return super().seek(offset, whence)
        except OSError:
            return -1


def packets(container: Any, *streams: Any) -> Iterator[Any]:
    """The packets that hold data, going on past damage. None stands where some were lost."""
    errors, av = 0, require("av", "video")
    while errors < _MOST_ERRORS:
        try:
            for packet in container.demux(*streams):
                if packet.size:
                    errors = 0
                    yield packet
            return
        except (av.FFmpegError, IndexError):  # the latter for a stream that damage made up
            errors += 1
            yield None


def is_video(path: Path) -> bool:
    """Whether a file of no known extension holds moving pictures. Recorders use many names."""
    with suppress(InputError, OSError):
        with path.open("rb") if path.is_file() else io.BytesIO() as file:
            if b"\0" not in file.read(4096):
                return False
        with opened(str(path)) as (container, stream):
            return len(list(islice(container.decode(stream), 2))) == 2
    return False


def has_all_its_bytes(path: str) -> bool:
    """Whether an AVI or Matroska file is as long as its header says."""
    with open(path, "rb") as file:  # noqa: PTH123
        head, size = file.read(128), file.seek(0, os.SEEK_END)
    if head.startswith(b"RIFF"):
        return 0 < int.from_bytes(head[4:8], "little") <= size - 8 < 1 << 30  # larger ones go on
    _, found, rest = head.partition(_MATROSKA_SEGMENT)
    return bool(found) and int.from_bytes(rest[:7]) + len(head) - len(rest) + 7 <= size


def ends_within_a_packet(path: str) -> bool:
    """Of a transport stream, which declares no length. Recorders may fill a file up with zeros."""
    with open(path, "rb") as file:  # noqa: PTH123
        file.seek(max(file.seek(0, os.SEEK_END) - 4096, 0))
        tail = file.read()
    forms = ((188, 188), (188, 192), (204, 204))  # from a sync byte to the end, and to the next
    return any(tail[-188:]) and all(set(tail[-end::-step][:4]) != {0x47} for end, step in forms)
