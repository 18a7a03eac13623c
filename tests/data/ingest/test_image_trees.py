import os
import struct
import unicodedata
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from media import assert_same_sets, contents, difference, pattern, save, write_tree
from PIL import Image

from sfdl_dask import InputError, ingest, open_sets
from sfdl_dask.data import recipe
from sfdl_dask.data.files import frame_numbers, natural
from sfdl_dask.data.ingest.pictures.decoding import decode
from sfdl_dask.data.store.contents import open_store
from sfdl_dask.data.views import evenly

PICTURE = pattern(1, (48, 32))


def decoded(path, shrink=1):
    return decode(path.read_bytes(), str(path), lambda _: shrink)[0]


def test_an_untidy_tree_gives_the_same_sets_as_a_clean_one(tmp_path):
    frames = np.array([pattern(n) for n in range(3)])
    accented = unicodedata.normalize("NFD", "José Ñ")
    for subject in ("007", accented, "NA"):
        folder = tmp_path / "in" / subject / "take 1"
        for name, frame in zip(("f1.PNG", "F2.png", "f10.Bmp"), frames, strict=True):
            save(folder / name, frame)
        for place in (folder, folder.parent, tmp_path / "in"):
            for junk in (".DS_Store", "Thumbs.db", "._f1.png", "__MACOSX/._f1.png"):
                (place / junk).parent.mkdir(exist_ok=True)
                (place / junk).write_bytes(b"junk")
    (tmp_path / "in/NA/notes.txt").write_text("")
    sets = ingest(tmp_path / "in", tmp_path / "in/s.zarr")
    assert_same_sets(contents(sets), {f"{s}/take 1": frames for s in ("007", "José Ñ", "NA")})
    assert sets.frame_number.values.tolist() == [1, 2, 10] * 3
    ignored = open_store(tmp_path / "in/s.zarr").record["ingests"][0]["first_ignored"]
    assert ignored == [str(tmp_path / "in/NA/notes.txt")]
    assert ingest(tmp_path / "in", tmp_path / "in/s.zarr", overwrite=True).sizes["set"] == 3


def test_a_name_in_another_encoding_is_kept_legibly(tmp_path):
    save(tmp_path / "in" / os.fsdecode(b"Jos\xe9") / "a/1.png", PICTURE)
    assert ingest(tmp_path / "in", tmp_path / "s").subject.item() == r"Jos\xe9"


@given(st.lists(st.integers(0, 10**6), unique=True), st.sampled_from(["{}.jpg", "v2_{:03}b.jp2"]))
def test_frames_are_ordered_and_numbered_by_value(numbers, form):
    names = sorted(map(form.format, numbers), key=natural)
    assert frame_numbers(names) == sorted(numbers)


@given(st.integers(1, 1000), st.integers(1, 1000))
def test_thinning_is_even_and_repeats_nothing(total, most):
    gaps = np.diff([*evenly(total, most, centred=False), total])
    assert len(gaps) == min(total, most)
    assert 1 <= gaps.min() >= gaps.max() - 1


@pytest.mark.parametrize(
    ("name", "image"),
    [
        *((f"{m}.png", Image.fromarray(PICTURE).convert(m)) for m in ("RGB", "RGBA", "LA", "P")),
        ("palette.gif", Image.fromarray(PICTURE).convert("P")),
        *((f"16.{e}", Image.fromarray(PICTURE * np.uint16(257))) for e in ("png", "tif", "pgm")),
        ("8in16.png", Image.fromarray(PICTURE.astype(np.uint16))),
        ("12in16.png", Image.fromarray(np.rint(PICTURE * (4095 / 255)).astype(np.uint16))),
        ("float.tif", Image.fromarray(PICTURE / np.float32(255))),
    ],
)
def test_every_pixel_format_gives_the_same_grey(tmp_path, name, image):
    path = tmp_path / name
    image.save(path)
    np.testing.assert_array_equal(decoded(path), PICTURE)


@pytest.mark.parametrize(
    "options", [{}, {"progressive": True}, {"subsampling": 0}, {"mode": "CMYK"}]
)
def test_colour_jpeg_gives_the_luma_that_pillow_does(tmp_path, options):
    colour = Image.fromarray(np.dstack([pattern(n, (48, 32)) for n in range(3)]))
    path = save(tmp_path / "a.jpg", colour.convert(options.pop("mode", "RGB")), **options)
    assert difference(decoded(path), colour.convert("L")) < 1.5


@pytest.mark.parametrize("extension", ["jpg", "png", "tif", "heic"])
@pytest.mark.parametrize("orientation", [1, 2, 3, 6, 8])
def test_photos_are_turned_upright(tmp_path, orientation, extension):
    if extension == "heic":
        pytest.importorskip("pillow_heif").register_heif_opener()
    sideways = {1: PICTURE, 2: PICTURE[:, ::-1], 3: PICTURE[::-1, ::-1]}
    sideways |= {6: np.rot90(PICTURE), 8: np.rot90(PICTURE, -1)}
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = save(tmp_path / f"a.{extension}", sideways[orientation], exif=exif.tobytes())
    assert difference(decoded(path), PICTURE) < 2


def test_a_jpeg_decoded_small_matches_a_full_decode_and_resize(tmp_path):
    detailed = np.random.default_rng(0).integers(0, 256, (25, 25), np.uint8).repeat(10, 0)
    path = save(tmp_path / "in/ann/a/1.jpg", detailed.repeat(10, 1))
    expected = Image.open(path).resize((30, 30), Image.Resampling.BILINEAR)
    assert decoded(path, 4.2).shape == (63, 63)
    assert (
        difference(ingest(tmp_path / "in", tmp_path / "s", size=(30, 30)).frames[0], expected) < 4
    )


def test_harmless_padding_in_a_jpeg_is_accepted(tmp_path):
    path = save(tmp_path / "a.jpg", PICTURE)
    clean = decoded(path)
    path.write_bytes(path.read_bytes()[:-2] + bytes(40) + b"\xff\xd9 trailer")
    np.testing.assert_array_equal(decoded(path), clean)


def test_mixed_sizes_take_the_usual_one(tmp_path):
    write_tree(tmp_path / "in")
    save(tmp_path / "in/bob/b/3.png", pattern(5, (48, 40)))
    assert difference(contents(ingest(tmp_path / "in", tmp_path / "s"))["bob/b"][3], pattern(5)) < 2


def test_loose_photos_are_stills_beside_clips_and_a_set_alone(tmp_path):
    write_tree(tmp_path / "in", ["ann"], ["clip", "stills"])
    for name in ("ann/passport.png", "bob/1.png", "bob/2.png", "cy/only.png"):
        save(tmp_path / "in" / name, pattern(0))
    sets = ingest(tmp_path / "in", tmp_path / "s")
    assert dict(zip(sets.set.values, sets.scenario.values, strict=True)) == {
        "ann/passport": "still",
        "ann/clip": "video",
        "ann/stills": "still",
        "bob": "video",
        "cy/only": "still",
    }


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["all/ann/a/1.png"], "too deep"),
        (["train/ann/1.png", "test/ann/1.png"], "do not look like subjects"),
    ],
)
def test_an_ambiguous_tree_is_refused(tmp_path, files, message):
    for name in files:
        save(tmp_path / "in" / name, PICTURE)
    with pytest.raises(InputError, match=message):
        ingest(tmp_path / "in", tmp_path / "s")
    assert not (tmp_path / "s").exists()


@pytest.mark.parametrize("size", [(480, 640), (180, 240)])
@pytest.mark.parametrize("position", [0, 2])
def test_a_scene_is_never_taken_for_a_face_unasked(tmp_path, size, position):
    write_tree(tmp_path / "in")
    save(tmp_path / f"in/bob/a/{position}.png", pattern(0, size))
    for options in ({}, {"cropped": True}, {"size": (30, 30)}):
        with pytest.raises(InputError, match=r"bob/a.*--detect.*--cropped"):
            ingest(tmp_path / "in", tmp_path / "s", **options)
    assert ingest(tmp_path / "in", tmp_path / "s", skip_bad=True).frames.shape == (11, 24, 20)


@pytest.mark.parametrize("cropped", [False, True])
def test_a_scene_in_every_folder_is_named_and_decides_nothing(tmp_path, cropped):
    expected = write_tree(tmp_path / "in", ["ann", "bob", "cy"], frames=4)
    scenes = [save(tmp_path / "in" / n / "0_Ambient.pgm", pattern(0, (480, 640))) for n in expected]
    with pytest.raises(InputError, match="--exclude") as refusal:
        ingest(tmp_path / "in", tmp_path / "s", cropped=cropped)
    assert all(str(scene) in str(refusal.value) for scene in scenes)
    for options in ({"exclude": "*_ambient.*"}, {"skip_bad": True}):
        sets = ingest(tmp_path / "in", tmp_path / "s", cropped=cropped, overwrite=True, **options)
        assert_same_sets(contents(sets), expected)
    assert [entry["path"] for entry in sets.attrs["skipped"]] == list(map(str, scenes))


def test_a_scene_that_the_sample_misses_is_no_face_either(tmp_path, monkeypatch):
    monkeypatch.setattr("sfdl_dask.data.ingest.pictures.sizes._SAMPLE", 2)
    write_tree(tmp_path / "in", frames=8)
    save(tmp_path / "in/ann/a/0.png", pattern(0, (480, 640)))
    with pytest.raises(InputError, match=r"a/0\.png: it is 640x480 among faces.*--skip-bad"):
        ingest(tmp_path / "in", tmp_path / "s", cropped=True)


def test_an_icon_at_the_start_of_every_folder_does_not_decide_the_size(tmp_path):
    for name in write_tree(tmp_path / "in", frames=4):
        save(tmp_path / "in" / name / "0.png", pattern(0, (8, 12)))
    assert ingest(tmp_path / "in", tmp_path / "s").frames.shape == (16, 24, 20)


def test_folders_and_files_can_be_excluded(tmp_path):
    written = write_tree(tmp_path / "b")
    sets = ingest(tmp_path / "b", tmp_path / "s", exclude=["b", "ann/a/1.png"])
    assert_same_sets(contents(sets), {"ann/a": written["ann/a"][::2], "bob/a": written["bob/a"]})
    with pytest.raises(InputError, match=r"--exclude \*.jpg matches no file"):
        ingest(tmp_path / "b", tmp_path / "t", exclude="*.jpg")


@pytest.mark.parametrize(
    ("other", "subjects"), [("Ann\u00a0Lee\u200b ", 1), ("ann lee", 0), (" ", 0)]
)
def test_folder_names_follow_the_rules_of_a_manifest(tmp_path, other, subjects):
    write_tree(tmp_path / "in", ["Ann Lee"], ["a"])
    write_tree(tmp_path / "in", [other], ["b"])
    if subjects:
        sets = ingest(tmp_path / "in", tmp_path / "s")
        assert sets.set.values.tolist() == ["Ann Lee/a", "Ann Lee/b"]
    else:
        with pytest.raises(InputError, match=r"is nearly|blank"):
            ingest(tmp_path / "in", tmp_path / "s")


def half(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])


def half_with_an_ending(path):
    half(path)
    path.write_bytes(path.read_bytes() + b"\xff\xd9")


def dangling(path):
    path.unlink()
    path.symlink_to("nowhere")


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("7.jpg", half),
        ("7.jpg", half_with_an_ending),
        ("7.png", half),
        ("7.jpg", lambda path: path.write_bytes(b"")),
        ("7.jpg", lambda path: path.write_text("<html>")),
        ("7.jpg", dangling),
    ],
)
def test_a_bad_file_stops_the_ingest_or_is_listed(tmp_path, name, damage):
    expected = write_tree(tmp_path / "in")
    noise = np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8)
    damage(bad := save(tmp_path / "in/bob/a" / name, noise))
    with pytest.raises(InputError, match=f"bob/a/{name}.*--skip-bad"):
        ingest(tmp_path / "in", tmp_path / "s")
    with pytest.raises(InputError, match="incomplete"):
        open_sets(tmp_path / "s")
    sets = ingest(tmp_path / "in", tmp_path / "s", skip_bad=True)
    assert_same_sets(contents(sets), expected)
    assert [entry["path"] for entry in sets.attrs["skipped"]] == [str(bad)]
    with pytest.raises(InputError, match="--skip-bad"):
        ingest(tmp_path / "in", tmp_path / "s", overwrite=True)


def test_an_empty_set_is_named(tmp_path):
    write_tree(tmp_path / "in")
    (tmp_path / "in/ann/c").mkdir()
    with pytest.raises(InputError, match="ann/c: the set is empty"):
        ingest(tmp_path / "in", tmp_path / "s")


def test_a_float_image_with_gaps_is_refused(tmp_path):
    Image.fromarray(np.where(PICTURE > 99, np.nan, PICTURE).astype("f4")).save(tmp_path / "a.tif")
    with pytest.raises(InputError, match="NaN"):
        decoded(tmp_path / "a.tif")


def test_an_animation_is_not_reduced_to_its_first_frame(tmp_path):
    more = [Image.fromarray(pattern(2, (48, 32)))]
    with pytest.raises(InputError, match="several frames"):
        decoded(save(tmp_path / "a.gif", PICTURE, save_all=True, append_images=more))


@pytest.mark.parametrize("side", [12_000, 60_000])
def test_huge_images_are_refused_from_their_headers(tmp_path, side):
    png = bytearray(save(tmp_path / "a.png", PICTURE).read_bytes())
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    jpeg = bytearray(save(tmp_path / "a.jpg", PICTURE).read_bytes())
    at = jpeg.index(b"\xff\xc0") + 5
    jpeg[at : at + 4] = struct.pack(">HH", side, side)
    for content in (png, jpeg):
        with pytest.raises(InputError, match=r"limit.*120,000,000 pixels"):
            decode(bytes(content), "a", lambda _: 1)


def test_too_many_frames_are_refused_before_any_is_read(tmp_path, monkeypatch):
    write_tree(tmp_path / "in")
    monkeypatch.setattr(recipe, "MAX_SET_FRAMES", 2)
    with pytest.raises(InputError, match="ann/a has 3 frames"):
        ingest(tmp_path / "in", tmp_path / "s")
    assert not (tmp_path / "s").exists()


def test_appending_a_grown_tree_adds_its_new_sets_at_the_stores_size(tmp_path):
    write_tree(tmp_path / "in", ["ann"])
    ingest(tmp_path / "in", tmp_path / "s", size=(12, 10))
    write_tree(tmp_path / "in", ["bob"])
    whole = contents(ingest(tmp_path / "in", tmp_path / "whole", size=(12, 10)))
    assert_same_sets(contents(ingest(tmp_path / "in", tmp_path / "s", append=True)), whole)
    with pytest.raises(InputError, match="12x10"):
        ingest(tmp_path / "in", tmp_path / "s", append=True, size=(30, 30))
    save(tmp_path / "in/ann/a/0.png", pattern(9))
    with pytest.raises(InputError, match="already has a set named 'ann/a'"):
        ingest(tmp_path / "in", tmp_path / "s", append=True)
    assert_same_sets(contents(tmp_path / "s"), whole)


def test_an_append_does_not_store_a_set_again_under_a_new_name(tmp_path):
    write_tree(tmp_path / "in", ["ann"])
    save(tmp_path / "in/ann/passport.png", pattern(0))
    before = contents(ingest(tmp_path / "in", tmp_path / "s"))
    (tmp_path / "in/ann/a").rename(tmp_path / "in/ann/kitchen")
    save(tmp_path / "in/ann/passport.bmp", pattern(1))  # now names need their extensions
    after = contents(ingest(tmp_path / "in", tmp_path / "s", append=True))
    assert_same_sets(after, before | {"ann/passport.bmp": [pattern(1)]})


def test_an_append_to_crops_does_not_take_a_scene_for_a_face(tmp_path):
    write_tree(tmp_path / "in")
    ingest(tmp_path / "in", tmp_path / "s", cropped=True)
    save(tmp_path / "in/cy/a/1.png", pattern(0, (480, 640)))
    with pytest.raises(InputError, match=r"cy/a is 640x480.*--detect"):
        ingest(tmp_path / "in", tmp_path / "s", append=True)
    assert ingest(tmp_path / "in", tmp_path / "s", append=True, cropped=True).sizes["set"] == 5


def test_workers_write_the_same_store_as_threads(tmp_path, request, monkeypatch):
    monkeypatch.setattr("sfdl_dask.data.ingest.batches.BATCH_FRAMES", 3)
    write_tree(tmp_path / "in", [f"p{n}" for n in range(10)])
    threads = ingest(tmp_path / "in", tmp_path / "threads", size=(9, 9))
    request.getfixturevalue("client")
    workers = ingest(tmp_path / "in", tmp_path / "workers", size=(9, 9))
    assert len(workers.frames.chunks[0]) == 20
    assert_same_sets(contents(workers), contents(threads))
    (tmp_path / "in/p3/a/1.png").write_bytes(b"")
    with pytest.raises(InputError, match=r"p3/a/1\.png.*--skip-bad"):
        ingest(tmp_path / "in", tmp_path / "bad")
