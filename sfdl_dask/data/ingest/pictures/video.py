"""Sets whose frames come from a video file, through PyAV."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from sfdl_dask.data.files import stamp
from sfdl_dask.data.ingest.clips import Content, Prepared, Unreadable
from sfdl_dask.data.ingest.pictures.boxes import Box
from sfdl_dask.data.ingest.pictures.cropping import Picture, crop_faces, needs_a_choice
from sfdl_dask.data.ingest.pictures.decoding import check_pixels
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


def _timeline(path: str) -> np.ndarray:
    """Each frame's time in seconds from the first, found without decoding. Refuses a cut file."""
    with _opened(path) as (container, stream):
        period = 1 / float(stream.guessed_rate or stream.average_rate or 25)
        times: list[float] = []
        end = 0.0
        for packet in container.demux():
            if packet.is_corrupt:
                raise Unreadable(path, "it is cut short or damaged")
            ticks = packet.dts if packet.pts is None else packet.pts
            if ticks is not None:
                end = max(end, float((ticks + (packet.duration or 0)) * packet.time_base))
            if packet.stream.index == stream.index and packet.size and not packet.is_discard:
                following = times[-1] + period if times else 0
                times.append(following if ticks is None else float(ticks * packet.time_base))
        if not times:
            raise Unreadable(path, "it holds no frames")
        declared = (container.duration or 0) / 1e6
        if container.format.name == "avi":  # FFmpeg shortens a cut AVI's duration to fit
            declared = float(stream.frames * stream.time_base)
    ordered = np.sort(times)
    if end < declared - 2 * np.diff(ordered).max(initial=period) - 0.05:
        raise Unreadable(path, f"it is cut short, at {end:.1f} of {declared:.1f} seconds")
    return ordered - ordered[0]


def _sample(times: np.ndarray, rate: float, most: int) -> np.ndarray:
    """The first frame of every 1/`rate` seconds, thinned evenly to at most `most` frames."""
    slots = np.floor((times + _ROUNDING) * rate) if rate else np.arange(len(times))
    firsts = np.unique(slots, return_index=True)[1]
    return firsts[evenly(len(firsts), most, centred=False)]


def _is_mirrored(frame: Any) -> bool:
    """Whether players flip the picture, as for a front camera. `rotation` is what follows that."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    return matrix is not None and np.linalg.det(np.frombuffer(matrix, np.int32).reshape(3, 3)) < 0


def _upright(frame: Any, stream: Any, reformatter: Any, mirrored: bool) -> np.ndarray:
    width = round(frame.width * (stream.sample_aspect_ratio or 1))
    grey = reformatter.reformat(
        frame, width, frame.height, "gray", dst_color_range="JPEG", threads=1
    ).to_ndarray()
    return np.rot90(grey[::-1] if mirrored else grey, round(frame.rotation / 90)).copy()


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
        return next((picture.size for picture in self._pictures({0}, None)), None)

    def _pictures(self, wanted: set[int], box: Box | None) -> Iterator[Picture]:
        with _opened(self.path) as (container, stream):
            reformatter = require("av.video.reformatter", "video").VideoReformatter()
            for number, frame in enumerate(container.decode(stream)):
                if frame.is_corrupt:
                    raise Unreadable(self.path, f"its frame {number} is damaged")
                if number == 0:
                    mirrored = _is_mirrored(frame)
                if number in wanted:
                    pixels = _upright(frame, stream, reformatter, mirrored)
                    yield Picture(number, pixels, (len(pixels), pixels.shape[1]), self.path, box)

    def prepare(self, recipe: Recipe, skip_bad: bool) -> Prepared:
        box, start = self.box, self.start
        if box and recipe.crop == "detect":
            start, box = (box.x, box.y), None
        if box is None and recipe.crop in ("none", "boxes"):
            raise needs_a_choice(self.path)
        wanted = _sample(_timeline(self.path), recipe.rate, recipe.max_frames or VIDEO_FRAMES)
        pictures = self._pictures(set(wanted.tolist()), box)
        prepared = crop_faces(pictures, recipe, "film", start)
        if not (prepared.numbers or prepared.without_face):
            raise Unreadable(self.path, "none of its frames can be decoded")
        return prepared
