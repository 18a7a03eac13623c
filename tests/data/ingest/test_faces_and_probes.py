import numpy as np
import pytest
from media import contents, difference, faces, pattern, save, scene, write_tree, write_video
from PIL import Image

from sfdl_dask import InputError, ingest
from sfdl_dask.data.ingest.pictures.boxes import Box, cut
from sfdl_dask.data.ingest.pictures.cropping import crop_faces
from sfdl_dask.data.ingest.pictures.picture import Picture
from sfdl_dask.data.ingest.probes import read_probes
from sfdl_dask.data.recipe import Recipe
from sfdl_dask.data.store.contents import open_store

pytest.importorskip("cv2")
pytest.importorskip("av")


def followed(scenes, origin="film", start=None):
    pictures = [Picture(n, pixels.shape, "", pixels) for n, pixels in enumerate(scenes)]
    return crop_faces(pictures, Recipe("detect"), origin, start)


def who(frames):
    """Whose simulated face each crop is, by crops of each person alone."""
    if not hasattr(who, "known"):
        crops = [followed([scene((f, 9, 9, 80), size=(99, 99)) for f in c]).frames for c in faces()]
        who.known = np.concatenate(crops), np.repeat(range(4), list(map(len, crops)))
    known, people = who.known
    distances = np.abs(frames[:, None].astype(int) - known).mean(axis=(2, 3))
    return set(people[distances.argmin(axis=1)].tolist())


def test_a_bystander_stays_out_even_while_the_subject_is_hidden():
    subject, bystander = faces()[:2]
    scenes = [
        scene(*[(subject[t], 10 + 4 * t, 20, 80)] * (t not in (5, 6)), (bystander[t], 200, 30, 56))
        for t in range(12)
    ]
    result = followed(scenes)
    assert (result.numbers, result.without_face) == ([0, 1, 2, 3, 4, 7, 8, 9, 10, 11], 2)
    assert who(result.frames) == {0}
    assert who(followed(scenes, start=(228, 58)).frames) == {1}


def test_a_larger_face_that_passes_by_stays_out():
    subject, passer = faces()[2:]
    scenes = [
        scene((subject[t], 20, 20, 70), *[(passer[t], 150, 5, 110)] * (t < 3)) for t in range(12)
    ]
    result = followed(scenes, "unknown")
    assert len(result.numbers) == 12
    assert who(result.frames) == {2}


def test_a_face_that_returns_elsewhere_is_the_same_face():
    scenes = [scene((faces()[0][t], 10 if t < 5 else 180, 20, 80)) for t in range(12)]
    assert len(followed(scenes).numbers) == 12


def test_one_false_hit_makes_no_set():
    scenes = [scene(*[(faces()[0][0], 20, 20, 70)] * (t == 4)) for t in range(12)]
    assert followed(scenes).numbers == []


def test_an_album_gives_each_photos_largest_face():
    scenes = [
        scene(
            (faces()[1][t], 10 + 60 * t, 10, 80), (faces()[0][t], 10, 100, 44), size=(150 + t, 280)
        )
        for t in range(3)
    ]
    result = followed(scenes, "unknown")
    assert result.numbers == [0, 1, 2]
    assert who(result.frames) == {1}


def test_a_subjects_photos_of_two_days_are_all_kept_and_a_bystander_is_not(tmp_path):
    monday, friday, bystander = faces()[0], faces()[1], faces()[2]  # as unlike as two people
    for t in range(8):
        subject = [(monday[t], 10, 20, 80) if t < 5 else (friday[t], 100, 20, 80)] * (t != 2)
        pixels = scene(*subject, *[(bystander[t], 200, 30, 56)] * (t < 5))
        save(tmp_path / f"album/ann/{t}.png", pixels)
        save(tmp_path / f"frames/ann/clip/{t}.png", pixels)
    album, frames = (
        ingest(tmp_path / name, tmp_path / f"{name}.zarr", detect=True).frame_number.values.tolist()
        for name in ("album", "frames")
    )
    assert (album, frames) == ([0, 1, 3, 4, 5, 6, 7], [0, 1, 3, 4])


@pytest.mark.parametrize("choice", ["detect", "cropped"])
def test_a_probes_box_means_what_it_meant_in_the_store(tmp_path, choice):
    moving = [
        scene((face, 10 + 8 * t, 20, 80), size=(120, 300)) for t, face in enumerate(faces()[0])
    ]
    write_video(tmp_path / "a.mp4", moving[:5])
    (manifest := tmp_path / "m.csv").write_text("path,subject,box\na.mp4,ann,10 20 80 80")
    sets = ingest(manifest, tmp_path / "s", **{choice: True})
    recipe = sets.attrs["recipe"] | {"face_side": 256}
    assert read_probes(manifest, recipe).digests.tolist() == sets.digest.values.tolist()


def test_eyes_give_a_level_crop_whatever_the_tilt():
    face = pattern(0, (200, 200))
    level = cut(face, Box.from_eyes((80, 100), (120, 100)), (32, 32))
    turned = np.asarray(Image.fromarray(face).rotate(-30, Image.Resampling.BILINEAR))
    dx, dy = 20 * np.cos(np.pi / 6), 20 * np.sin(np.pi / 6)
    box = Box.from_eyes((100 + dx, 100 + dy), (100 - dx, 100 - dy))
    assert difference(cut(turned, box, (32, 32)), level) < 1.5


@pytest.fixture(scope="module")
def filmed(tmp_path_factory):
    """A store of one detected clip, beside one clip without a face."""
    root = tmp_path_factory.mktemp("filmed")
    scenes = [scene((face, 100, 20, 80)) for face in faces()[0][:4]] + [scene()]
    write_video(root / "in/ann/a.mp4", scenes)
    write_video(root / "in/ann/wall.mp4", [scene()] * 2)
    for n, pixels in enumerate(scenes):
        save(root / f"frames/{n}.png", pixels)
    return root, ingest(root / "in", root / "s", detect=True, size=(40, 32))


def test_frames_and_clips_without_a_face_are_reported(filmed):
    root, sets = filmed
    assert sets.frames.shape == (4, 40, 32)
    assert sets.attrs["skipped"] == [
        {"path": f"{root}/in/ann/wall.mp4", "reason": "no face was found"}
    ]
    assert open_store(root / "s").record["ingests"][0]["frames_without_face"] == {
        "ann/a": 1,
        "ann/wall": 2,
    }


def test_probes_are_prepared_as_the_store_was(filmed, tmp_path):
    root, sets = filmed
    stored = contents(sets)["ann/a"]
    crop = save(tmp_path / "crop.png", stored[0])
    paths = [root / "in/ann/a.mp4", root / "s", crop, root / "frames", root / "frames/1.png"]
    probes = read_probes(paths, sets.attrs["recipe"])
    video, store, cropped, folder, photo = probes.read()
    assert probes.names.tolist() == [str(paths[0]), "ann/a", *map(str, paths[2:])]
    assert difference(video, stored) == difference(store, stored) == 0
    assert difference(cropped, stored[:1]) == difference(photo, folder[1:2]) == 0
    assert difference(folder, stored) < 8
    with pytest.raises(InputError, match=r"No face was found in .*wall\.mp4"):
        read_probes(root / "in/ann/wall.mp4", sets.attrs["recipe"])


@pytest.mark.parametrize("cropped", [False, True])
def test_a_model_of_crops_does_not_take_a_scene_for_a_face(filmed, tmp_path, cropped):
    expected = write_tree(tmp_path / "in")
    recipe = ingest(tmp_path / "in", tmp_path / "s", cropped=cropped).attrs["recipe"]
    tree = read_probes(tmp_path / "in", recipe)
    assert tree.subjects.tolist() == ["ann", "ann", "bob", "bob"]
    assert difference(tree.read(), list(expected.values())) == 0
    for probe in ("in/ann/a.mp4", "frames/0.png"):
        with pytest.raises(InputError, match="--detect"):
            read_probes(filmed[0] / probe, recipe)
        assert read_probes(filmed[0] / probe, recipe, detect=True).read()[0].shape[1:] == (24, 20)


def test_a_gallery_of_loose_photos_is_named_by_file(tmp_path):
    for name in ("ann.png", "bob.jpg"):
        save(tmp_path / name, pattern(0))
    gallery = read_probes(tmp_path, {}, gallery=True)
    assert gallery.subjects.tolist() == ["ann", "bob"]
    assert gallery.scenarios.tolist() == ["still", "still"]
    assert read_probes(tmp_path, {}).sizes.tolist() == [2]
    assert {path.name for path in tmp_path.iterdir()} == {"ann.png", "bob.jpg"}


@pytest.mark.parametrize("loose", [["ann"], ["ann", "cy", "di"]])
def test_a_gallery_of_photos_and_folders_leaves_nobody_out(tmp_path, loose):
    for name in (*loose, "bob/0", "bob/1"):
        save(tmp_path / f"{name}.png", pattern(0))
    assert read_probes(tmp_path, {}, gallery=True).subjects.tolist() == [*loose, "bob"]


def test_a_folder_of_probes_is_read_by_its_manifest(tmp_path):
    for n in range(3):
        save(tmp_path / f"IMG_{n}.png", pattern(n))
    with pytest.raises(InputError, match="Fill in"):
        ingest(tmp_path, tmp_path / "s")
    assert read_probes(tmp_path, {}).sizes.tolist() == [3]
    rows = "path,subject\nIMG_0.png,ann\nIMG_1.png,bob\nIMG_2.png,ann"
    (tmp_path / "manifest.csv").write_text(rows)
    for gallery in (False, True):
        sets = read_probes(tmp_path, {}, gallery=gallery)
        assert (sets.subjects.tolist(), sets.sizes.tolist()) == (["ann", "bob"], [2, 1])


@pytest.mark.parametrize("quarters", [1, 2, 3])
def test_a_photo_that_lies_on_its_side_gives_an_upright_face(quarters):
    photo = scene((faces()[0][0], 30, 20, 80), size=(120, 160))
    upright, turned = (followed([p], "unknown").frames for p in (photo, np.rot90(photo, quarters)))
    assert difference(upright, turned) < 4


def test_a_clip_of_which_a_store_kept_fewer_frames_is_not_added_again(tmp_path, monkeypatch):
    scenes = [scene((face, 20, 20, 80), size=(120, 120)) for face in faces()[0][:5]]
    clip = write_video(tmp_path / "in/ann/a.mp4", scenes[:4])
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("sfdl_dask.data.ingest.batches.PREPARATION", 0)
        earlier_release.setattr(
            "sfdl_dask.data.ingest.pictures.tracking._main_person",
            lambda people, _: people[0].sightings[1:],
        )
        ingest(tmp_path / "in", tmp_path / "s", detect=True, network="none")
    assert ingest(tmp_path / "in", tmp_path / "s", append=True).set_size.values.tolist() == [3]
    write_video(clip, scenes)
    with pytest.raises(InputError, match="other frames"):
        ingest(tmp_path / "in", tmp_path / "s", append=True)
