"""What a video's packets tell without decoding: times, key frames, damage and an early end."""

import math
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sfdl_dask.data.ingest.clips import Unreadable
from sfdl_dask.data.ingest.pictures import containers
from sfdl_dask.data.ingest.pictures.clocks import Clock, steadied
from sfdl_dask.data.recipe import MAX_PIXELS
from sfdl_dask.errors import require

_DECLARE_THEIR_LENGTH = ("mov", "avi", "matroska", "asf", "flv", "mxf")
_SKIP_DAMAGE = ("matroska", "avi", "flv", "nut")  # FFmpeg passes over it without a sign
_FRAMING = 128  # bytes: these have fewer between packets, unless something was skipped
_TRAILER, _INDEX = 4096, 100  # bytes that may follow the packets: in all, and for each
_NEAR = 3  # frames by which reordering and parsing may displace a sign of damage


class KeyFrame(NamedTuple):
    """Where decoding can start: a frame's number, and its packet's ordinal, byte and time stamp."""

    number: int = 0
    packet: int = 0
    position: int = 0
    ticks: int = 0


@dataclass(frozen=True, eq=False)
class Survey:
    """Each frame's time in seconds from the first, and the `duration` at which the last ends.

    The `broken` packets are damaged, and about `missing` frames are not in the file. `ending` says
    what is wrong with the file's end, and `is_cut` whether its header declares more.
    """

    path: str
    times: np.ndarray
    duration: float
    keys: list[KeyFrame]
    broken: frozenset[int]
    missing: int
    ending: str
    is_cut: bool

    def losses(self, damaged: set[int]) -> list[dict[str, str]]:
        """What to tell the user, given the packets that decoding has lost."""
        count, total = len(damaged) + self.missing, len(self.times) + self.missing
        lost = f"{count} of its {total} frames are damaged or missing, and are left out"
        reason = "; ".join(filter(None, (self.ending, lost * bool(count))))
        return [Unreadable(self.path, reason).entry()] if reason else []


@dataclass
class _Packets:
    """By ordinal: each video packet's time, the key frames' places, and two signs of damage."""

    stamps: list[float] = field(default_factory=list)
    keys: dict[int, tuple[int, int]] = field(default_factory=dict)
    flagged: set[int] = field(default_factory=set)
    after_a_skip: set[int] = field(default_factory=set)
    last: list[Any] = field(default_factory=list)  # the last key packet, and the very last
    end: float = 0  # of any stream, in seconds
    furthest: float = 0  # byte

    def read(self, container: Any, stream: Any) -> None:
        position, reached, tick = 0, math.inf, 0
        per_tick = 8 * (container.format.name == "avi")  # a dropped frame leaves an empty chunk
        for packet in containers.packets(container):
            ordinal = len(self.stamps)
            if packet is None:
                self.flagged.add(ordinal)
                continue
            if packet.stream.index == stream.index:
                reached += per_tick * ((packet.dts or 0) - tick)
                tick = packet.dts or 0
            if packet.pos not in (None, position):  # laced packets share a position
                if packet.pos > reached + _FRAMING:
                    self.after_a_skip.add(ordinal)
                position = reached = packet.pos
            reached += packet.size
            self.furthest = max(self.furthest, reached if position else 0)
            ticks = packet.dts if packet.pts is None else packet.pts
            if ticks is not None:
                self.end = max(self.end, float((ticks + (packet.duration or 0)) * packet.time_base))
            if packet.stream.index != stream.index:
                continue
            self.last = [packet] if packet.is_keyframe else [*self.last[:1], packet]
            if packet.is_keyframe and not (packet.is_discard and ordinal):
                self.keys[ordinal] = packet.pos or 0, packet.dts or ticks or 0
            if not packet.is_discard:
                self.flagged.update([ordinal] * packet.is_corrupt)
                self.stamps.append(math.nan if ticks is None else float(ticks * packet.time_base))


def _is_torn(stream: Any, last: list[Any]) -> bool:
    """Whether the last frame lacks its end, which H.265's decoder alone does not notice.

    Bytes that follow a whole frame are never read, so they change only a torn one's pixels.
    """
    av = require("av", "video")

    def pixels(following: bytes) -> list[bytes]:
        decoder = av.CodecContext.create("hevc", "r")
        decoder.extradata, decoder.thread_count = stream.codec_context.extradata, 1
        decoder.options = {"flags2": "showall", "max_pixels": str(MAX_PIXELS)}  # needs no others
        packets = [*last[:-1], av.Packet(bytes(last[-1]) + following), None]
        with suppress(av.FFmpegError):
            frames = [frame for packet in packets for frame in decoder.decode(packet)]
            return [frame.to_ndarray(format="gray").tobytes() for frame in frames]
        return []

    return stream.codec_context.name == "hevc" and bool(last) and pixels(b"") != pixels(b"U" * 64)


def _damage(found: _Packets, kind: str, clock: Clock, is_short: bool) -> tuple[set[int], int]:
    """The packets at which damage starts, and about how many frames have vanished near them."""
    count, keys = len(found.stamps), found.keys
    holes = (np.rint(np.diff(clock.times) / clock.period) - 1).clip(0)

    def near(ordinal: int) -> range:
        number = clock.numbers[min(ordinal, count - 1)]
        return range(max(number - _NEAR, 0), min(number + _NEAR, count - 1))

    flagged, skips = found.flagged, found.after_a_skip
    if kind == "mpegts":
        # The sign comes a packet early. Before a key frame, it also marks two joined recordings.
        flagged = {
            min(i + 1, count - 1) for i in flagged if i + 2 not in keys or holes[near(i)].any()
        }
    if kind not in _SKIP_DAMAGE or len(skips) > count / 4:  # then they are padding
        skips = set()
    # AVI counts its frames and has no time stamps, so what it loses is missing at the end.
    skips = {i for i in skips if (is_short if kind == "avi" else holes[near(i)].any())}
    missing = holes[list({number for i in flagged | skips for number in near(i)})].sum()
    starts_late = bool(keys) and 0 not in keys
    return flagged | (skips - keys.keys()) | ({0} if starts_late else set()), int(missing)


def survey(path: str) -> Survey:
    found = _Packets()
    with containers.opened(path) as (container, stream):
        found.read(container, stream)
        kind, size = container.format.name.split(",")[0], container.size
        period = 1 / float(stream.guessed_rate or stream.average_rate or 25)
        may_jump = container.format.flags & require("av.format", "video").Flags.ts_discont.value
        declared = (container.duration or 0) / 1e6 if kind in _DECLARE_THEIR_LENGTH else 0
        if kind == "avi":  # FFmpeg shortens a cut AVI's duration to fit
            declared = float(stream.frames * stream.time_base)
        indexed, torn = stream.frames, kind == "mpegts" and containers.ends_within_a_packet(path)
        torn = torn or (kind not in _DECLARE_THEIR_LENGTH and _is_torn(stream, found.last))
    if not (count := len(found.stamps)):
        raise Unreadable(path, "it holds no frames")
    is_key = np.isin(range(count), list(found.keys))
    times, numbers, period = clock = steadied(
        np.array(found.stamps), is_key, period, bool(may_jump)
    )
    starts = [KeyFrame(int(numbers[i]), i, *at) for i, at in found.keys.items() if 0 < i < count]
    keys = [KeyFrame(), *(key for key in starts if key.position and key.number)]

    whole = containers.has_all_its_bytes(path)
    exact = whole and kind == "avi" and found.after_a_skip
    slack = period / 2 if exact else 2 * np.diff(times).max(initial=period) + 0.05
    duration, unread = float(times[-1] + period), size - found.furthest
    is_short = bool(max(found.end, duration) < declared - slack)
    broken, missing = _damage(found, kind, clock, is_short)
    broken.update([count - 1] * torn)
    missing += is_short * round((declared - found.end) / period)

    is_cut = not whole and (is_short or (declared > 0 and count - 1 in found.flagged))
    trailer = max(size / 3, _TRAILER + _INDEX * max(count, indexed))
    ending = ""
    if is_cut:
        ending = f"it is cut short, at {found.end:.1f} of {declared:.1f} seconds"
    elif torn:
        ending = f"it is cut short, after {duration:.1f} seconds"
    elif found.furthest and unread > trailer:
        ending = f"its last {unread:,} bytes, after {duration:.1f} seconds, cannot be read"
    return Survey(path, times, duration, keys, frozenset(broken), missing, ending, is_cut)
