import numpy as np
import pytest
from media import difference, pattern
from PIL import Image

from sfdl_dask.data.ingest.pictures.decoding import decode
from sfdl_dask.data.ingest.pictures.video import read_timeline

av = pytest.importorskip("av")

COLOURED = np.dstack([pattern(channel, (48, 64)) for channel in range(3)])


@pytest.mark.parametrize(
    ("name", "codec", "more"),
    [
        ("a.mp4", "libx264", {}),
        ("open.mp4", "libx264", {"x264-params": "open-gop=1:b-adapt=0"}),
        ("a.mkv", "libx264", {}),
        ("a.ts", "libx264", {}),
        ("a.avi", "mpeg4", {"qmax": "3"}),
        ("a.mpg", "mpeg2video", {"qmax": "3"}),
    ],
)
def test_a_stretch_gives_what_decoding_from_the_start_gives(tmp_path, name, codec, more):
    with av.open(tmp_path / name, "w") as file:
        stream = file.add_stream(codec, 25, options={"g": "12", "bf": "2"} | more)
        stream.height, stream.width = COLOURED.shape[:2]
        for t in range(60):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(COLOURED, t, 1), "rgb24")))
        file.mux(stream.encode())
    timeline = read_timeline(str(tmp_path / name))
    whole = list(timeline.stretch(np.arange(60)).pictures(colour=True))
    assert timeline.duration == pytest.approx(2.4) and difference(whole[0].pixels, COLOURED) < 6
    assert timeline.stretch(np.array([59])).key.number > 0 or name == "a.mpg"
    for first in range(0, 60, 5):
        numbers = np.arange(first, 60, 7)
        pictures = timeline.stretch(numbers).pictures(colour=True)
        for number, picture in zip(numbers, pictures, strict=True):
            assert (picture.number, picture.time) == (number, pytest.approx(number / 25))
            assert np.array_equal(picture.pixels, whole[number].pixels)


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_images_are_decoded_in_colour_on_request(tmp_path, name, mode):
    image = Image.fromarray(COLOURED).convert(mode)
    image.save(tmp_path / name, quality=95)
    pixels, size = decode((tmp_path / name).read_bytes(), name, lambda _: 1, colour=True)
    assert size == (48, 64) and difference(pixels, image.convert("RGB")) < 3
