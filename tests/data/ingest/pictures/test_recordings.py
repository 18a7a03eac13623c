"""Video as recorders leave it: raw, joined, damaged, cut or under any name."""

import io
import socket
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from media import ENCODERS, contents, difference, pattern, write_video

from sfdl_dask import InputError, ingest
from sfdl_dask.data.ingest.pictures.clocks import steadied
from sfdl_dask.data.ingest.pictures.video import Video, read_timeline
from sfdl_dask.data.recipe import Recipe

av = pytest.importorskip("av")

FRAMES = np.array([pattern(n, (96, 128)) for n in range(40)])


def encoded(frames, container, codec="libx264", start=0, **options):
    """Ten frames a second, with a key frame every second."""
    content = io.BytesIO()
    with av.open(content, "w", format=container) as file:
        settings = ENCODERS.get(codec, {"qmax": "3"}) | {"g": "10", "sc_threshold": "0"} | options
        if codec == "libx265":
            settings["x265-params"] += ":keyint=10:scenecut=0:open-gop=0:pools=none"
        stream = file.add_stream(codec, 10, options=settings)
        stream.height, stream.width = frames[0].shape
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for tick, grey in enumerate(frames, start):
            frame = av.VideoFrame.from_ndarray(np.dstack([grey] * 3), "rgb24")
            frame.pts, frame.time_base = tick, Fraction(1, 10)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return content.getvalue()


def prepared(path, content, skip_bad=False, rate=10):
    path.write_bytes(content)
    return Video(str(path)).prepare(Recipe("cropped", (96, 128), rate=rate), skip_bad)


def worst(frames, expected):
    return max(difference(a, b) for a, b in zip(frames, expected, strict=True))


def test_what_ffmpeg_decodes_is_video_under_any_name(tmp_path):
    kinds = {
        "a.h264": ("h264", "libx264"),
        "b.mp4": ("h264", "libx264"),
        "c.265": ("hevc", "libx265"),
        "d.flv": ("flv", "flv"),
        "e.mjpg": ("mjpeg", "mjpeg"),
        "f.rec": ("mpegts", "libx264"),
        "g": ("nut", "mpeg4"),
    }
    (tmp_path / "in/ann").mkdir(parents=True)
    for name, kind in kinds.items():
        (tmp_path / "in/ann" / name).write_bytes(encoded(FRAMES[:12], *kind))
    (tmp_path / "in/ann/notes.bin").write_bytes(bytes(range(256)) * 125)
    sets = ingest(tmp_path / "in", tmp_path / "s", cropped=True, rate=0)
    assert sets.set.values.tolist() == [f"ann/{name[0]}" for name in kinds]
    assert max(worst(frames, FRAMES[:12]) for frames in contents(sets).values()) < 3
    assert not sets.attrs["skipped"]


@pytest.mark.parametrize("start", [0, 15, 36_000])
@pytest.mark.parametrize(
    "kind", [("mpegts", "libx264"), ("mpegts", "libx265"), ("mpeg", "libx264"), ("h264", "libx264")]
)
def test_joined_recordings_give_every_frame_whatever_their_clocks(tmp_path, kind, start):
    joined = encoded(FRAMES[:20], *kind) + encoded(FRAMES[20:], *kind, start=start)
    found = prepared(tmp_path / "a.ts", joined)
    assert (found.numbers, found.skipped) == (list(range(40)), [])
    assert worst(found.frames, FRAMES) < 3
    timeline = read_timeline(str(tmp_path / "a.ts"))
    assert timeline.duration == pytest.approx(4, abs=0.35 if kind[0] == "mpeg" else 0.01)
    (picture,) = timeline.stretch(np.array([33])).pictures(colour=False)
    assert difference(picture.pixels, FRAMES[33]) < 3


@pytest.mark.parametrize(("container", "frames"), [("matroska", 40), ("flv", 20), ("mp4", 20)])
def test_a_second_file_within_one_is_read_or_reported(tmp_path, container, frames):
    found = prepared(
        tmp_path / "a", encoded(FRAMES[:20], container) + encoded(FRAMES[20:], container)
    )
    assert worst(found.frames, FRAMES[:frames]) < 3
    assert frames == 40 or "after 2.0 seconds, cannot be read" in found.skipped[0]["reason"]


@pytest.mark.parametrize("step", [-1900, 3_600_000])
def test_a_clock_that_is_set_while_matroska_records_loses_nothing(tmp_path, step):
    content = encoded(FRAMES, "matroska", bf="0")
    with av.open(io.BytesIO(content)) as old, av.open(tmp_path / "a.mkv", "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for n, packet in enumerate(packet for packet in old.demux() if packet.size):
            packet.stream, packet.dts, packet.pts = stream, n - 40, 100 * n + step * (n >= 20)
            new.mux(packet)
    found = prepared(tmp_path / "a.mkv", (tmp_path / "a.mkv").read_bytes())
    assert worst(found.frames, FRAMES) < 3 and not found.skipped


@given(st.lists(st.tuples(st.integers(3, 30), st.integers(-9000, 9000)), min_size=1, max_size=4))
def test_no_clock_makes_frames_share_a_time(parts):
    stamps = np.concatenate([start + np.arange(frames) for frames, start in parts]) / 10
    keys = np.concatenate([np.arange(frames) == 0 for frames, _ in parts])
    times, numbers, _ = steadied(stamps, keys, 0.1, may_jump=True)
    assert numbers.tolist() == list(range(len(stamps)))
    assert np.diff(times).min() > 0.099 and np.diff(times).max() <= 10


def test_an_avi_with_dropped_frames_is_not_damaged(tmp_path):
    times = [n / 10 + 30 * (n > 15) for n in range(40)]
    path = write_video(tmp_path / "a.avi", FRAMES, times=times, codec="mpeg4")
    found = prepared(path, path.read_bytes())
    assert (len(found.frames), found.skipped) == (40, [])


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
@pytest.mark.parametrize("part", [0, 1])
def test_a_packet_lost_just_after_a_key_frame_spoils_no_stored_frame(tmp_path, codec, part):
    content = encoded(FRAMES, "mpegts", codec)
    lost = places(content)[21][0] + 188 * part
    found = prepared(tmp_path / "a.ts", content[:lost] + content[lost + 188 :])
    assert len(found.frames) >= 30 and found.skipped
    assert max(min(difference(frame, one) for one in FRAMES) for frame in found.frames) < 3


def places(content):
    with av.open(io.BytesIO(content)) as file:
        return [(packet.pos, packet.size) for packet in file.demux() if packet.size]


@pytest.mark.parametrize(
    "kind",
    [
        ("mpegts", "libx264"),
        ("mpegts", "libx265"),
        ("mp4", "libx264"),
        ("matroska", "libx264"),
        ("avi", "mpeg4"),
    ],
)
def test_damage_costs_the_frames_up_to_the_next_key_and_is_counted(tmp_path, kind):
    content = encoded(FRAMES, *kind, bf="0")
    position, size = places(content)[14]
    middle = (position + size // 2) // 188 * 188
    damaged = content[:middle] + content[middle + 188 :]
    if kind[0] != "mpegts":
        damaged = (
            content[: position + size // 2] + bytes(size) + content[position + size // 2 + size :]
        )
    found = prepared(tmp_path / "a", damaged)
    assert 20 <= len(found.frames) < 40
    nearest = [min(difference(frame, one) for one in FRAMES) for frame in found.frames]
    assert max(nearest) < 3 and worst(found.frames[-10:], FRAMES[-10:]) < 3
    assert found.skipped[0]["reason"].startswith(f"{40 - len(found.frames)} of its 40 ")


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
@pytest.mark.parametrize("beyond", [0, 77])
def test_a_cut_transport_stream_is_reported(sfdl, tmp_path, codec, beyond):
    content = encoded(FRAMES, "mpegts", codec)
    (tmp_path / "in/ann").mkdir(parents=True)
    (tmp_path / "in/ann/a.ts").write_bytes(content[: places(content)[21][0] + 188 + beyond])
    result = sfdl("ingest", tmp_path / "in", tmp_path / "s", "--cropped")
    assert result.status == 0 and "a.ts" in result.err
    assert worst(contents(tmp_path / "s")["ann/a"], FRAMES[:21]) < 3


def test_a_whole_stream_is_whole_when_its_last_frame_fills_its_packet(tmp_path):
    content = encoded(FRAMES[:20], "mpegts", "libx265")
    head, last = content[:-188], content[-188:]
    assert last[3] & 0x20 and not last[1] & 0x40  # padded, and not the frame's first packet
    filled = last[:3] + bytes([last[3] & ~0x20]) + last[5 + last[4] :].ljust(184, b"\0")
    found = prepared(tmp_path / "a.ts", head + filled)
    assert (len(found.frames), found.skipped) == (20, [])


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_zeros_after_a_recording_are_no_damage(tmp_path, codec):
    found = prepared(tmp_path / "a.ts", encoded(FRAMES, "mpegts", codec) + bytes(2048))
    assert (len(found.frames), found.skipped) == (40, [])


@pytest.mark.parametrize("whole", [20, 21])
def test_the_torn_last_frame_of_raw_h265_is_left_out(tmp_path, whole):
    content = encoded(FRAMES, "hevc", "libx265", bf="0")
    start, size = places(content)[whole]
    found = prepared(tmp_path / "a.265", content[: start + size - 60])
    assert "cut short" in found.skipped[0]["reason"]
    assert worst(found.frames, FRAMES[:whole]) < 3


def test_skip_bad_keeps_what_a_cut_file_still_holds(tmp_path):
    content = encoded(FRAMES, "matroska", bf="0")
    found = prepared(tmp_path / "a.mkv", content[: places(content)[25][0]], skip_bad=True)
    assert worst(found.frames, FRAMES[:25]) < 3
    assert "cut short, at 2.5 of 4.0 seconds; 15 of its 40" in found.skipped[0]["reason"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.mp4", "ffconcat version 1.0\nfile other.ts\n"),
        ("a.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.ts\n#EXT-X-ENDLIST\n"),
        ("a.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}/a.ts\n#EXT-X-ENDLIST\n"),
    ],
)
def test_no_playlist_is_followed(tmp_path, monkeypatch, name, text):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.ts").write_bytes(encoded(FRAMES[:3], "mpegts"))
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        playlist = text.format(url=f"http://127.0.0.1:{server.getsockname()[1]}")
        with pytest.raises(InputError, match="a playlist or no video"):
            prepared(tmp_path / name, playlist.encode())
        with pytest.raises(BlockingIOError):
            server.accept()
