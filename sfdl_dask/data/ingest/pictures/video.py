"""Video files, through PyAV: each frame's time, and the pictures of any stretch."""

import math
from bisect import bisect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain, dropwhile, takewhile
from typing import Any

import numpy as np

from sfdl_dask.data.files import stamp
from sfdl_dask.data.ingest.clips import Content, Prepared, Unreadable
from sfdl_dask.data.ingest.pictures import containers
from sfdl_dask.data.ingest.pictures.boxes import Box
from sfdl_dask.data.ingest.pictures.cropping import crop_faces, needs_a_choice
from sfdl_dask.data.ingest.pictures.picture import Picture
from sfdl_dask.data.ingest.pictures.survey import KeyFrame, Survey, survey
from sfdl_dask.data.ingest.pictures.tracking import Point
from sfdl_dask.data.recipe import VIDEO_FRAMES, Recipe, Size
from sfdl_dask.data.views import evenly
from sfdl_dask.errors import require

_ROUNDING = 0.002  # seconds: Matroska keeps times to the millisecond


@dataclass(frozen=True)
class Stretch:
    """Some frames of a video, as times by number, which a task can decode by itself.

    It starts at the first of the `keys`. The container calls the `broken` packets damaged.
    """

    path: str
    times: dict[int, float]
    keys: Sequence[KeyFrame] = (KeyFrame(),)
    broken: frozenset[int] = frozenset()

    @property
    def key(self) -> KeyFrame:
        return self.keys[0]

    def pictures(self, colour: bool, damaged: set[int] | None = None) -> Iterator[Picture]:
        """The sound ones. With `damaged`, decoding goes on to the end, and adds what it loses."""
        last, mirrored = max(self.times) if damaged is None else math.inf, None
        with _packets_from(self.path, self.key) as (stream, packets):
            reformatter = require("av.video.reformatter", "video").VideoReformatter()
            for number, frame in self._sound(
                stream, packets, set() if damaged is None else damaged
            ):
                if mirrored is None:
                    mirrored = _is_mirrored(frame)
                if number in self.times:
                    pixels = _upright(frame, stream, reformatter, mirrored, colour)
                    size = len(pixels), pixels.shape[1]
                    yield Picture(number, size, self.path, pixels, time=self.times[number])
                if number >= last:
                    return

    def _sound(
        self, stream: Any, packets: Iterator[Any], lost: set[int]
    ) -> Iterator[tuple[int, Any]]:
        """Frames by number. Damage spreads to the packets that follow, up to the next key frame."""
        av, keys = require("av", "video"), {key.packet: key.number for key in self.keys}
        ordinal, number, waiting = self.key.packet - 1, self.key.number - 1, self.key.number > 0
        shown = set()
        for packet in chain(packets, [None]):
            if packet is not None and not packet.is_discard:
                packet.pts = ordinal = ordinal + 1  # the decoder hands it on to the frame
                if ordinal in self.broken or (ordinal - 1 in lost and ordinal not in keys):
                    lost.add(ordinal)
            try:
                frames = stream.codec_context.decode(packet)
            except av.FFmpegError:
                frames = []
                lost.add(ordinal)
            for frame in frames:
                shown.add(own := ordinal if frame.pts is None else frame.pts)
                if waiting := waiting and own != self.key.packet:
                    continue  # it is shown before the key frame, and needs earlier ones
                number = max(number + 1, keys.get(own, 0))
                if frame.is_corrupt:
                    lost.update(
                        [own], takewhile(lambda i: i not in keys, range(own + 1, ordinal + 1))
                    )
                if own not in lost:
                    yield number, frame
        if stream.codec_context.name == "hevc":  # it drops what it cannot decode without a word
            lost.update(set(range(self.key.packet, ordinal + 1)) - shown)


class Timeline(Survey):
    """A video's frames, to choose from by time."""

    def sample(self, rate: float) -> np.ndarray:
        """The number of the first frame of every 1/`rate` seconds, or of all if `rate` is 0."""
        slots = np.floor((self.times + _ROUNDING) * rate) if rate else np.arange(len(self.times))
        return np.unique(slots, return_index=True)[1]

    def stretch(self, numbers: np.ndarray) -> Stretch:
        """The frames with these ascending numbers."""
        first = bisect(self.keys, numbers[0], key=lambda key: key.number) - 1
        times = dict(zip(numbers.tolist(), self.times[numbers].tolist(), strict=True))
        return Stretch(self.path, times, self.keys[first:], self.broken)


def read_timeline(path: str, *, accept_cut: bool = False) -> Timeline:
    """Found without decoding. Refuses a file that is shorter than it says, unless `accept_cut`."""
    timeline = Timeline(**vars(survey(path)))
    if timeline.is_cut and not accept_cut:
        raise Unreadable(path, timeline.ending)
    return timeline


@contextmanager
def _packets_from(path: str, key: KeyFrame) -> Iterator[tuple[Any, Iterator[Any]]]:
    """The stream, and its packets from a key frame on. Where a seek misses, packets are skipped."""
    for seeks in (key.number > 0, False):
        with containers.opened(path) as (container, stream):
            if seeks:
                with suppress(require("av", "video").FFmpegError):
                    container.seek(key.ticks, stream=stream)
            whole = (
                packet for packet in containers.packets(container, stream) if packet is not None
            )
            packets = dropwhile(lambda packet: (packet.pos or 0) < key.position, whole)
            if (first := next(packets, None)) is not None and key.position in (0, first.pos):
                yield stream, chain([first], packets)
                return
    raise Unreadable(path, "it holds no frames")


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
        first = Stretch(self.path, dict.fromkeys(range(1000), 0)).pictures(colour=False)
        return next((picture.size for picture in first), None)

    def prepare(self, recipe: Recipe, skip_bad: bool) -> Prepared:
        box, start = self.box, self.start
        if box and recipe.crop == "detect":
            start, box = (box.x, box.y), None
        if box is None and recipe.crop in ("none", "boxes"):
            raise needs_a_choice(self.path)
        timeline = read_timeline(self.path, accept_cut=skip_bad)
        wanted = timeline.sample(recipe.rate)
        if box or not recipe.searches:
            wanted = wanted[evenly(len(wanted), recipe.max_frames or VIDEO_FRAMES, centred=False)]
        damaged: set[int] = set()
        pictures = timeline.stretch(wanted).pictures(recipe.colour, damaged)
        prepared = crop_faces((replace(p, box=box) for p in pictures), recipe, "film", start)
        if not (prepared.numbers or prepared.without_face):
            raise Unreadable(self.path, "none of its frames can be decoded")
        prepared.skipped = timeline.losses(damaged)
        return prepared
