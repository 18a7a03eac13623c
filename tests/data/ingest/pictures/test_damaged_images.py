"""A picture whose pixels are whole is read, and one whose pixels are not is refused."""

import io
import struct
import zlib
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from media import contents, difference, pattern, save
from PIL import Image, ImageOps

from sfdl_dask import ingest
from sfdl_dask.data.ingest.clips import Unreadable
from sfdl_dask.data.ingest.pictures.decoding import decode, image_size

PICTURE = pattern(1, (48, 32))
BROKEN_EXIF = [b"Exif\0\0II*\0", b"Exif\0\0garbage!", b"Exif\0\0MM\0*\0\0\0\x08\xff\xff\x01\x12"]


def saved(form, picture=PICTURE, **options):
    content = io.BytesIO()
    Image.fromarray(picture).save(content, form, quality=95, **options)
    return content.getvalue()


def decoded(content):
    return decode(content, "a", lambda _: 1)[0]


def chunk(name, data, checksum=None):
    checksum = zlib.crc32(name + data) if checksum is None else checksum
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", checksum)


def next_page_nowhere(tiff):
    end = 10 + 12 * struct.unpack_from("<H", tiff, 8)[0]
    return tiff[:end] + struct.pack("<I", 1 << 30) + tiff[end + 4 :]


PNG, JPEG = saved("PNG"), saved("JPEG")
SOUND = {
    "no end marker": JPEG[:-2],
    "half an end marker": JPEG[:-1],
    "progressive, no end marker": saved("JPEG", progressive=True)[:-2],
    "colour, no end marker": saved("JPEG", np.dstack([PICTURE] * 3), exif=BROKEN_EXIF[0])[:-2],
    "bad profile": JPEG[:2] + b"\xff\xe2\0\x12ICC_PROFILE\0\x09\x01ab" + JPEG[2:],
    "bad profile, no end marker": JPEG[:2] + b"\xff\xe2\0\x12ICC_PROFILE\0\x09\x01ab" + JPEG[2:-2],
    "stray bytes, no end marker": JPEG[:20] + b"abc" + JPEG[20:-2],
    "bad Photoshop block": JPEG[:2] + b"\xff\xed\0\x16Photoshop 3.0\x008BIM\x03\xed" + JPEG[2:],
    "no IEND": PNG[:-12],
    "no last checksum": PNG[:-16],
    "bad text checksum": PNG[:33] + chunk(b"tEXt", b"a\0b", 0) + PNG[33:],
    "huge text": PNG[:33] + chunk(b"zTXt", b"a\0\0" + zlib.compress(bytes(1 << 22))) + PNG[33:],
    "short chunk": PNG[:33] + chunk(b"pHYs", b"\0") + PNG[33:],
    "cut text": PNG[:-12] + chunk(b"tEXt", b"comment\0" + b"x" * 99)[:40],
    "no GIF trailer": saved("GIF")[:-1],
    "bad GIF trailer": saved("GIF")[:-1] + b",\0\0",
    "bad next page": next_page_nowhere(saved("TIFF")),
    "cut WebP metadata": saved("WEBP", exif=b"Exif\0\0" + bytes(200))[:-100],
    **{
        f"{form} EXIF {i}": saved(form, exif=exif, dpi=(72, 72))
        for form in ("JPEG", "PNG", "WEBP")
        for i, exif in enumerate(BROKEN_EXIF)
    },
}


@pytest.mark.parametrize("name", SOUND)
def test_whole_pixels_are_read(name):
    assert difference(decoded(SOUND[name]), PICTURE) < 2
    assert image_size(SOUND[name], "a") == PICTURE.shape


@pytest.mark.parametrize("name", SOUND)
def test_missing_pixels_are_not_made_up(name):
    content = SOUND[name]
    with suppress(Unreadable):
        assert difference(decoded(content[: len(content) * 3 // 4]), PICTURE) < 2


@given(
    st.sampled_from(["JPEG", "PNG", "TIFF", "GIF", "BMP", "WEBP"]),
    st.integers(0, 200),
    st.binary(min_size=1, max_size=4),
)
def test_any_damage_can_be_skipped(form, place, garbage):
    content = saved(form)
    with suppress(Unreadable):
        assert decoded(content[:place] + garbage + content[place + len(garbage) :]).ndim == 2


@pytest.mark.parametrize("form", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_comes_out_as_pillow_turns_it(form, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = saved(form, exif=exif.tobytes())
    expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(content))))
    assert difference(decoded(content), expected) < 1
    assert image_size(content, "a") == expected.shape


@pytest.mark.parametrize(("tops", "extension"), [((4000, 4200), "png"), ((250, 4000), "tif")])
def test_deep_frames_of_a_set_share_one_white(tmp_path, tops, extension):
    for top in tops:
        save(tmp_path / f"in/ann/a/{top}.{extension}", np.uint16(PICTURE / PICTURE.max() * top))
    darker, lighter = contents(ingest(tmp_path / "in", tmp_path / "s"))["ann/a"]
    assert darker.mean() / lighter.mean() == pytest.approx(tops[0] / tops[1], abs=0.01)
    assert lighter.max() > 60
