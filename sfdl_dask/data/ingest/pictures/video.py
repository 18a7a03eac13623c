"""Video files, through PyAV: each frame's time, and the pictures of any stretch."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain, dropwhile
from typing import Any, NamedTuple

import numpy as np

from sfdl_dask.data.files import stamp
from sfdl_dask.data.ingest.clips import Content, Prepared, Unreadable
from sfdl_dask.data.ingest.pictures.boxes import Box
from sfdl_dask.data.ingest.pictures.cropping import crop_faces, needs_a_choice
from sfdl_dask.data.ingest.pictures.decoding import check_pixels
from sfdl_dask.data.ingest.pictures.picture import Picture
from sfdl_dask.data.ingest.pictures.tracking import Point
from sfdl_dask.data.recipe import VIDEO_FRAMES, Recipe, Size
from sfdl_dask.data.views import evenly
from sfdl_dask.errors import require

# FFmpeg picks a format by content, and some formats are playlists that open other files or URLs.
_ONLY_VIDEO_FILES = {
    "format_whitelist": "mov,avi,matroska,mpeg,mpegts,mpegvideo,asf",
    "protocol_whitelist": "file",
}
_ROUNDING = 0.002  # seconds: Matroska keeps times to the millisecond


@contextmanager
def _opened(path: str) -> Iterator[tuple[Any, Any]]:
    av = require("av", "video")
    # Before version 19, which has no such option, PyAV refuses tags that are not UTF-8.
    lenient = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
    try:
        with av.open(f"file:{path}", container_options=_ONLY_VIDEO_FILES, **lenient) as container:
            stream = container.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise Unreadable(path, "it holds no video that can be decoded")
            check_pixels((stream.codec_context.height, stream.codec_context.width), path)
            stream.codec_context.thread_count = 1  # Dask supplies the parallelism
            yield container, stream
    except av.FFmpegError as error:
        raise Unreadable(path, f"it is missing, damaged or no video ({error.strerror})") from error


class KeyFrame(NamedTuple):
    """Where decoding can start: a frame's number, and its packet's first byte and time stamp."""

    number: int = 0
    position: int = 0
    ticks: int = 0


@dataclass(frozen=True)
class Stretch:
    """Some frames of a video, as times by number, which a task can decode by itself."""

    path: str
    times: dict[int, float]
    key: KeyFrame = KeyFrame()  # noqa: RUF009

    def pictures(self, colour: bool) -> Iterator[Picture]:
        last, mirrored = max(self.times), None
        with _frames_from(self.path, self.key) as (stream, frames):
            reformatter = require("av.video.reformatter", "video").VideoReformatter()
            for number, frame in zip(range(self.key.number, last + 1), frames, strict=False):
                if frame.is_corrupt:
                    raise Unreadable(self.path, f"its frame {number} is damaged")
                if mirrored is None:
                    mirrored = _is_mirrored(frame)
                if number in self.times:
                    pixels = _upright(frame, stream, reformatter, mirrored, colour)
                    size = len(pixels), pixels.shape[1]
                    yield Picture(number, size, self.path, pixels, time=self.times[number])


@dataclass(frozen=True, eq=False)
class Timeline:
    """Each frame's time in seconds from the first, and the `duration` at which the last ends."""

    path: str
    times: np.ndarray
    duration: float
    keys: list[KeyFrame]

    def sample(self, rate: float) -> np.ndarray:
        """The number of the first frame of every 1/`rate` seconds, or of all if `rate` is 0."""
        slots = np.floor((self.times + _ROUNDING) * rate) if rate else np.arange(len(self.times))
        return np.unique(slots, return_index=True)[1]

    def stretch(self, numbers: np.ndarray) -> Stretch:
        """The frames with these ascending numbers."""
        key = max((key for key in self.keys if key.number <= numbers[0]), default=KeyFrame())
        times = dict(zip(numbers.tolist(), self.times[numbers].tolist(), strict=True))
        return Stretch(self.path, times, key)


def read_timeline(path: str) -> Timeline:
    """Found without decoding. Refuses a cut file."""
    with _opened(path) as (container, stream):
        period = 1 / float(stream.guessed_rate or stream.average_rate or 25)
        times: list[float] = []
        keys, end = [], 0.0
        for packet in container.demux():
            if packet.is_corrupt:
                raise Unreadable(path, "it is cut short or damaged")
            ticks = packet.dts if packet.pts is None else packet.pts
            if ticks is not None:
                end = max(end, float((ticks + (packet.duration or 0)) * packet.time_base))
            if packet.stream.index == stream.index and packet.size and not packet.is_discard:
                following = times[-1] + period if times else 0
                times.append(following if ticks is None else float(ticks * packet.time_base))
                if packet.is_keyframe and packet.pos and len(times) > 1:
                    keys.append((times[-1], packet.pos, packet.dts or ticks or 0))
        if not times:
            raise Unreadable(path, "it holds no frames")
        declared = (container.duration or 0) / 1e6
        if container.format.name == "avi":  # FFmpeg shortens a cut AVI's duration to fit
            declared = float(stream.frames * stream.time_base)
    ordered = np.sort(times)
    if end < declared - 2 * np.diff(ordered).max(initial=period) - 0.05:
        raise Unreadable(path, f"it is cut short, at {end:.1f} of {declared:.1f} seconds")
    starts = [KeyFrame(int(ordered.searchsorted(time)), *place) for time, *place in keys]
    return Timeline(path, ordered - ordered[0], float(ordered[-1] - ordered[0] + period), starts)


@contextmanager
def _frames_from(path: str, key: KeyFrame) -> Iterator[tuple[Any, Iterator[Any]]]:
    """The stream, and its frames from a key frame on. Where a seek misses, packets are skipped."""
    for seeks in (True, False):
        with _opened(path) as (container, stream):
            if not key.number:
                yield stream, container.decode(stream)
                return
            if seeks:
                with suppress(require("av", "video").FFmpegError):
                    container.seek(key.ticks, stream=stream)
            packets = dropwhile(lambda p: (p.pos or 0) < key.position, container.demux(stream))
            if (first := next(packets, None)) is not None and first.pos == key.position:
                frames = (frame for packet in chain([first], packets) for frame in packet.decode())
                yield stream, dropwhile(lambda frame: not frame.key_frame, frames)
                return
    raise Unreadable(path, "it has changed while it was read")


def _is_mirrored(frame: Any) -> bool:
    """Whether players flip the picture, as for a front camera. `rotation` is what follows that."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    return matrix is not None and np.linalg.det(np.frombuffer(matrix, np.int32).reshape(3, 3)) < 0


def _upright(frame: Any, stream: Any, reformatter: Any, mirrored: bool, colour: bool) -> np.ndarray:
    width, form = (
        round(frame.width * (stream.sample_aspect_ratio or 1)),
        "rgb24" if colour else "gray",
    )
    pixels = reformatter.reformat(
        frame, width, frame.height, form, dst_color_range="JPEG", threads=1
    ).to_ndarray()
    turned = np.rot90(pixels[::-1] if mirrored else pixels, round(frame.rotation / 90))
    return np.ascontiguousarray(turned)


@dataclass(frozen=True)
class Video(Content):
    """`box` is the face in every frame or, with detection, the face to follow."""

    path: str
    box: Box | None = None
    start: Point | None = None

    length = 512  # as much work as that many images

    def fingerprint(self) -> Any:
        return [stamp(self.path), self.box, self.start]

    def frame_size(self) -> Size | None:
        first = Stretch(self.path, {0: 0}).pictures(colour=False)
        return next((picture.size for picture in first), None)

    def prepare(self, recipe: Recipe, skip_bad: bool) -> Prepared:
        box, start = self.box, self.start
        if box and recipe.crop == "detect":
            start, box = (box.x, box.y), None
        if box is None and recipe.crop in ("none", "boxes"):
            raise needs_a_choice(self.path)
        timeline = read_timeline(self.path)
        wanted = timeline.sample(recipe.rate)
        if box or not recipe.searches:
            wanted = wanted[evenly(len(wanted), recipe.max_frames or VIDEO_FRAMES, centred=False)]
        pictures = (replace(p, box=box) for p in timeline.stretch(wanted).pictures(recipe.colour))
        prepared = crop_faces(pictures, recipe, "film", start)
        if not (prepared.numbers or prepared.without_face):
            raise Unreadable(self.path, "none of its frames can be decoded")
        return prepared
