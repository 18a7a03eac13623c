import json

import numpy as np
import pytest
from footage import PEOPLE, WALL, film, take
from media import difference, faces, save, scene
from PIL import Image
from sklearn.datasets import load_sample_images

from sfdl_dask import InputError, as_sets, ingest, read_probes
from sfdl_dask.data.ingest.pictures import tracking
from sfdl_dask.data.ingest.pictures.boxes import Box
from sfdl_dask.data.ingest.pictures.cropping import crop_faces
from sfdl_dask.data.ingest.pictures.detection import finder_of
from sfdl_dask.data.ingest.pictures.picture import Face, Picture
from sfdl_dask.data.ingest.probes import read_footage
from sfdl_dask.data.ingest.settling import chosen_recipe, crop_choice
from sfdl_dask.data.networks.files import find_network
from sfdl_dask.data.networks.running import embed
from sfdl_dask.data.store.contents import open_store

cv2 = pytest.importorskip("cv2")
pytest.importorskip("av")


@pytest.fixture
def recipe(networks):
    return chosen_recipe(crop_choice(True, False, None), {})


def cropped(frames, recipe, origin="film"):
    pictures = [Picture(n, f.shape[:2], "", np.ascontiguousarray(f)) for n, f in enumerate(frames)]
    return crop_faces(pictures, recipe, origin)


def cosine(first, second):
    a, b = embed(find_network("sface"), [first, second])
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def test_a_crop_shows_the_face_that_opencv_aligns(shared, networks, recipe):
    frame = take(shared, "0005")[0]
    bgr, (yunet, sface) = frame[:, :, ::-1].copy(), sorted(map(str, networks.glob("face_*.onnx")))
    found = cv2.FaceDetectorYN.create(yunet, "", (160, 160)).detect(bgr)[1][0]
    theirs = cv2.FaceRecognizerSF.create(sface, "").alignCrop(bgr, found)[:, :, ::-1]
    (ours,) = cropped([frame], recipe).frames
    assert cosine(ours, theirs) > 0.85
    face = Face(Box(*found[:4]), landmarks=found[4:14].reshape(5, 2).astype(float))
    assert difference(finder_of(recipe).crop(frame, face, (112, 112)), theirs) < 0.5


def in_a_hall(frame):
    hall = np.full((2160, 3840, 3), 120, np.uint8)
    hall[900:1028, 1800:1928] = cv2.resize(frame, (128, 128), interpolation=cv2.INTER_AREA)
    return hall


@pytest.mark.parametrize(
    "change",
    [
        *(lambda frame, k=k: np.rot90(frame, k) for k in (1, 2, 3)),
        lambda frame: cv2.resize(frame, (160, 320)),
        lambda frame: cv2.resize(frame, (320, 160)),
        lambda frame: cv2.resize(frame[40:130, 35:125], (700, 700)),
        in_a_hall,
    ],
    ids=["left", "upside down", "right", "half width", "half height", "filling", "small"],
)
def test_a_turned_squeezed_large_or_small_face_gives_its_usual_crop(shared, recipe, change):
    frame = take(shared, "0005")[5]
    (usual,), (changed,) = (cropped([f], recipe, "unknown").frames for f in (frame, change(frame)))
    assert cosine(usual, changed) > 0.75


def test_things_are_not_faces(recipe):
    noise = np.random.default_rng(0).integers(0, 256, (120, 160, 3), np.uint8)
    sign = cv2.putText(np.full((120, 160, 3), 240, np.uint8), "O_O", (10, 80), 0, 2, (0, 0, 0), 5)
    things = [WALL, noise, sign, *(image[::2, ::2] for image in load_sample_images().images)]
    assert cropped(things, recipe, "unknown").numbers == []


@pytest.mark.parametrize("network", ["sface", "none"])
def test_a_folder_of_poses_keeps_what_its_photos_give_singly(shared, networks, tmp_path, network):
    recipe = chosen_recipe(crop_choice(True, False, None, network), {}).saved()
    views = sorted((shared / "data/poses/031/views").iterdir())[8:16]
    photos = [save(tmp_path / p.name, Image.open(p).reduce(3)) for p in views]
    folder, *singly = read_footage([tmp_path, *photos], recipe)
    assert folder.frames_used == sum(probe.frames_used for probe in singly) >= 3


@pytest.mark.parametrize("network", ["sface", "none"])
def test_a_jerky_clip_keeps_its_frames(shared, networks, network):
    recipe = chosen_recipe(crop_choice(True, False, None, network), {})
    frames = np.random.default_rng(0).permutation(take(shared, "0004", "take01"))
    frames = frames if recipe.colour else frames[..., 1]
    singly = sum(len(cropped([frame], recipe).numbers) for frame in frames)
    assert len(cropped(frames, recipe).numbers) >= singly - 1 > 15


def test_the_cap_counts_frames_that_show_the_face(shared, networks, tmp_path):
    film(tmp_path / "in/ann/a.mp4", [WALL] * 103 + take(shared, "0005")[:3] + [WALL] * 100)
    sets = ingest(tmp_path / "in", tmp_path / "s", detect=True, max_frames=2)
    assert sets.frame_number.values.tolist() == [103, 104]


def test_a_long_clip_holds_few_crops_and_still_spreads_its_frames(shared, recipe, monkeypatch):
    monkeypatch.setattr(tracking, "_HELD_CROPS", 0)
    recipe = chosen_recipe({"max_frames": 2}, {}, recipe.saved())
    prepared = cropped(take(shared, "0005") * 3, recipe)
    assert (
        prepared.without_face == 0 and prepared.numbers[0] == 0 and 24 <= prepared.numbers[1] <= 36
    )


def test_ingest_and_probes_tell_of_other_people(sfdl, shared, networks, tmp_path):
    first, second = (take(shared, person) for person in PEOPLE[1:3])
    clip = film(tmp_path / "in/ann/a.mp4", first[:12] + second[:6])
    done = sfdl("ingest", tmp_path / "in", tmp_path / "s", "--detect", "--json")
    assert json.loads(done.out)["other_people"] == {"ann/a": 1} and "other people" in done.err
    store = open_store(tmp_path / "s")
    probe, empty = read_footage([clip, film(tmp_path / "b.mp4", [WALL] * 2)], store.sets.recipe)
    assert (probe.frames_used, probe.frames_read, probe.sets.digests) == (
        12,
        18,
        store.sets.digests,
    )
    own, other = probe.sets.read(colour=True)[0], probe.others.read(colour=True)[0]
    assert cosine(own[0], other[0]) < 0.363 < cosine(*other[:2])
    assert (empty.sets, empty.reason) == (None, "no face was found in 2 frames")


def test_a_store_keeps_its_route(shared, networks, tmp_path):
    frames = take(shared, "0005")
    for n, name in enumerate(("first/ann/a.png", "second/bob/a.png")):
        save(tmp_path / name, frames[n])
    for network, other, shape, version in (
        ("sface", "none", (112, 112, 3), 2),
        ("none", "sface", (64, 64), 1),
    ):
        store = tmp_path / network
        ingest(tmp_path / "first", store, detect=True, network=network)
        with pytest.raises(InputError, match=f"made with --network {network}"):
            ingest(tmp_path / "second", store, network=other, append=True)
        assert ingest(tmp_path / "second", store, detect=True, append=True).frames.shape == (
            2,
            *shape,
        )
        assert open_store(store).record["format_version"] == version
    with pytest.raises(InputError, match="--network none"):
        read_probes(tmp_path / "sface", open_store(tmp_path / "none").sets.recipe)


def test_probes_that_are_crops_already_are_aligned(shared, recipe, tmp_path):
    frame = take(shared, "0005")[0]
    (stored,) = cropped([frame], recipe).frames
    tight = Image.fromarray(frame[35:135, 30:130])
    images = [stored, tight.resize((48, 48)).convert("L"), tight.resize((200, 200))]
    paths = [save(tmp_path / f"{n}.png", image) for n, image in enumerate(images)]
    for choice in ({}, {"cropped": True}):
        same, *others = read_probes(paths, recipe.saved(), **choice).read(colour=True)
        assert np.array_equal(same[0], stored)
        assert min(cosine(stored, crops[0]) for crops in others) > 0.6


def test_without_the_networks_detection_says_so_and_goes_on(tmp_path, caplog):
    save(tmp_path / "in/ann/a.png", scene((faces()[0][0], 100, 20, 80)))
    sets = ingest(tmp_path / "in", tmp_path / "s", detect=True)
    assert sets.frames.shape == (1, 64, 64) and sets.recipe["network"] is None
    assert "SFDL_NETWORKS" in sets.recipe["fallback"] and sets.recipe["fallback"] in caplog.text
    with pytest.raises(InputError, match="SFDL_NETWORKS"):
        ingest(tmp_path / "in", tmp_path / "t", network="sface")
    with pytest.raises(InputError, match=r"sface, FILE\.onnx or none"):
        ingest(tmp_path / "in", tmp_path / "t", network="arcface")
    assert (
        ingest(tmp_path / "in", tmp_path / "t", detect=True, network="none").recipe["fallback"]
        is None
    )


def test_a_papers_layout_keeps_viola_jones(networks):
    layout = {"crop": "auto", "size": (30, 30)}
    assert chosen_recipe(crop_choice(True, False, None), layout).network is None
    assert chosen_recipe(crop_choice(False, False, None, "sface"), layout).size == (112, 112)


@pytest.mark.parametrize("network", ["sface", "none"])
def test_a_yunet_file_is_used_remembered_and_checked(
    shared, networks, tmp_path, monkeypatch, network
):
    photo, model = save(tmp_path / "in/ann/a.png", take(shared, "0005")[0]), tmp_path / "yunet.onnx"
    model.write_bytes(b"no network")
    with pytest.raises(InputError, match="not a YuNet model"):
        ingest(tmp_path / "in", tmp_path / "s", detector=model, network=network)
    model.write_bytes((networks / "yunet_n_dynamic.onnx").read_bytes())
    sets = as_sets(ingest(tmp_path / "in", tmp_path / "s", detector=model, network=network))
    assert read_probes(photo, sets.recipe).digests == sets.digests
    moved = model.rename(tmp_path / "moved.onnx")
    with monkeypatch.context() as new_process, pytest.raises(InputError, match="--detector"):
        new_process.setattr("sfdl_dask.data.ingest.pictures.detection.supplies", {})
        read_probes(photo, sets.recipe)
    assert read_probes(photo, sets.recipe, detector=moved).digests == sets.digests
