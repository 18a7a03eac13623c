import sys

import numpy as np
import pytest
from media import contents, difference, pattern, write_video

from sfdl_dask import InputError, ingest
from sfdl_dask.data.ingest.pictures.video import Video
from sfdl_dask.data.recipe import Recipe

pytest.importorskip("av")

FRAMES = np.array([pattern(n, (128, 96)) for n in range(30)])
CODECS = {
    "mp4": "libx264",
    "MOV": "libx264",
    "mkv": "libx264",
    "avi": "mpeg4",
    "webm": "libvpx-vp9",
}


def prepared(path, **fields):
    return Video(str(path)).prepare(Recipe("cropped", (128, 96), **fields), False)


def test_a_tree_of_videos_in_every_container(tmp_path):
    for extension, codec in CODECS.items():
        write_video(tmp_path / f"in/ann é/12:{codec}.{extension}", FRAMES[:8], codec=codec)
    with pytest.raises(InputError, match=r"a video.*--detect.*--cropped"):
        ingest(tmp_path / "in", tmp_path / "s")
    sets = contents(ingest(tmp_path / "in", tmp_path / "s", cropped=True))
    assert len(sets) == len(CODECS)
    assert max(difference(frames, FRAMES[:8]) for frames in sets.values()) < 2.5


@pytest.mark.parametrize("turn", [90, -90, 180])
def test_portrait_ten_bit_hevc_comes_out_upright(tmp_path, turn):
    sideways = np.rot90(FRAMES[:3], -turn // 90, axes=(1, 2))
    path = write_video(
        tmp_path / "a.mov", sideways, codec="libx265", pixels="yuv420p10le", turn=turn
    )
    assert difference(prepared(path).frames, FRAMES[:3]) < 2.5


@pytest.mark.parametrize("turn", [0, 90, -90, 180])
def test_a_front_cameras_mirrored_video_comes_out_as_players_show_it(tmp_path, turn):
    recorded = np.rot90(FRAMES[:3, :, ::-1], -turn // 90, axes=(1, 2))
    path = write_video(tmp_path / "a.mov", recorded, turn=turn, mirror=True)
    assert difference(prepared(path).frames, FRAMES[:3]) < 2.5


def test_a_camcorders_transport_streams_are_sets(tmp_path):
    for name in ("a.m2ts", "b.ts", "c.mts"):
        write_video(tmp_path / "in/ann" / name, FRAMES[:4])
    sets = contents(ingest(tmp_path / "in", tmp_path / "s", cropped=True))
    assert difference(list(sets.values()), [FRAMES[:4]] * 3) < 2.5


@pytest.mark.parametrize("extension", ["mp4", "mkv"])
def test_frames_are_taken_by_time_at_a_variable_rate(tmp_path, extension):
    times = [n / 30 for n in range(15)] + [0.5 + n / 5 for n in range(5)] + [3]
    path = write_video(tmp_path / f"a.{extension}", FRAMES[:21], times=times)
    taken = prepared(path)
    assert taken.numbers == [0, 3, 6, 9, 12, 15, 16, 17, 18, 19, 20]
    assert difference(taken.frames, FRAMES[taken.numbers]) < 2.5
    assert prepared(path, rate=0).numbers == list(range(21))


def test_the_cap_spreads_over_the_whole_clip(tmp_path):
    assert prepared(write_video(tmp_path / "a.mp4", FRAMES), max_frames=3).numbers == [0, 10, 20]


def test_a_browsers_recording_without_a_duration_is_read(tmp_path):
    path = write_video(tmp_path / "a.webm", FRAMES, codec="libvpx-vp9", live="1")
    assert len(prepared(path).frames) == 30


@pytest.mark.parametrize("kept", [0, 0.5, 0.8])
@pytest.mark.parametrize("extension", [*CODECS, "fast.mp4"])
def test_a_cut_video_is_never_taken_for_a_short_one(tmp_path, extension, kept):
    options = {"movflags": "faststart"} if "fast" in extension else {"codec": CODECS[extension]}
    path = write_video(tmp_path / f"a.{extension}", FRAMES, **options)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=f"Cannot read .*a.{extension}"):
        prepared(path)


def test_a_bad_video_can_be_skipped(tmp_path):
    write_video(tmp_path / "in/ann/good.mp4", FRAMES[:3])
    (tmp_path / "in/ann/bad.mp4").write_text("not a video")
    sets = ingest(tmp_path / "in", tmp_path / "s", cropped=True, skip_bad=True)
    assert sets.set.values.tolist() == ["ann/good"]
    assert sets.attrs["skipped"][0]["path"].endswith("bad.mp4")
    write_video(tmp_path / "in/ann/bad.mp4", FRAMES[3:6])
    sets = ingest(tmp_path / "in", tmp_path / "s", append=True)
    assert (sets.set.values.tolist(), sets.attrs["skipped"]) == (["ann/good", "ann/bad"], [])


def test_a_playlist_named_as_a_video_opens_no_other_file(tmp_path):
    write_video(tmp_path / "other.mp4", FRAMES[:3])
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(InputError, match="no video"):
        prepared(tmp_path / "a.mp4")


def test_a_missing_extra_names_its_command(tmp_path, monkeypatch):
    write_video(tmp_path / "in/ann/a.mp4", FRAMES[:3])
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(InputError, match=r"pip install .*video"):
        ingest(tmp_path / "in", tmp_path / "s", cropped=True, skip_bad=True)


def test_a_tag_that_is_not_utf8_does_no_harm(tmp_path):
    path = write_video(tmp_path / "videos/ann/old.avi", [pattern(0)] * 3, codec="mpeg4")
    content = path.read_bytes()
    assert b"Lavf" in content  # the tag that names the encoder
    path.write_bytes(content.replace(b"Lavf", b"Caf\xe9"))
    assert ingest(tmp_path / "videos", tmp_path / "store", cropped=True).sizes["frame"] == 3
