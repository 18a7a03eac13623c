"""Decisions about real scenes, and about pictures that calibration cannot speak for."""

import json
import re
import shutil
from itertools import combinations

import numpy as np
import pytest
from PIL import Image, ImageDraw

from sfdl_dask import SFDL, as_sets, identify, ingest, load_model, simulate, verify
from sfdl_dask.decisions.calibration import set_thresholds


def oddities(side):
    """Two clips of noise, and one of a paper sign."""
    sign = Image.new("L", (side, side), 200)
    ImageDraw.Draw(sign).multiline_text((2, 2), "OUT OF\nORDER", fill=30, font_size=side // 4)
    noise = np.random.default_rng(0).integers(0, 256, (2, 6, side, side), np.uint8)
    return [*noise, np.array([sign] * 3)]


def test_noise_and_a_sign_get_no_decision_and_faces_do(tmp_path, sfdl):
    sets = as_sets(simulate(tmp_path / "all.zarr", subjects=30, clips=2, frames=4))
    model, odd = SFDL(descriptor="pixels", max_iter=0).fit(sets[:40]), oddities(32)
    set_thresholds(model, sets[:40], far=0.1, pair_far=0.1)
    found = identify(model, [*odd, *sets[40:]])
    assert all(one.accepted is None and one.reason and one.subject for one in found[:3])
    assert np.mean([one.accepted is not None and not one.reason for one in found[3:]]) >= 0.9
    among = identify(model, odd[:1], gallery=[odd[1], sets[40]], labels=["noise", "face"])
    assert among[0].accepted is None
    verdicts = verify(model, [*odd, sets[0], sets[0]], [(0, 1), (3, 2), (3, 4)])
    assert verdicts.accepted.tolist() == [None, None, True]
    assert "first" in verdicts.reasons[0] and "second" in verdicts.reasons[1]

    model.save(tmp_path / "model")
    files = [tmp_path / f"{i}.npy" for i in range(2)]
    for path, frames in zip(files, odd, strict=False):
        np.save(path, frames)
    answer = json.loads(sfdl("verify", tmp_path / "model", *files, "--json").out)
    assert (answer["same"], answer["threshold"]) == (None, None) and answer["reason"]
    ran = sfdl("verify", tmp_path / "model", *files)
    assert ran.status == 0 and "no decision" in ran.out and answer["reason"] in ran.err
    (row,) = json.loads(sfdl("identify", tmp_path / "model", files[0], "--json").out)
    assert row["accepted"] is None
    assert row["reason"] in sfdl("identify", tmp_path / "model", files[0]).err


def takes(shared, folder, network, frames):
    """Each webcam person's first take, and their second."""
    for path in shared.glob("data/webcam/*/*"):
        (own := folder / "scenes" / path.parent.name / path.name).mkdir(parents=True)
        for frame in sorted(path.glob("*.jpg"))[:: 20 // frames]:
            shutil.copyfile(frame, own / frame.name)
    sets = as_sets(ingest(folder / "scenes", folder / "store", detect=True, network=network))
    return sets[::2], sets[1::2]


@pytest.mark.slow
def test_without_a_network_an_unseen_room_gets_no_decision(shared, tmp_path):
    for trained, other in (both := takes(shared, tmp_path, "none", 10)), both[::-1]:
        model = SFDL(max_iter=0).fit(trained)
        set_thresholds(model, trained, far=0.15, pair_far=0.15)
        assert not verify(model, other, list(combinations(range(6), 2))).accepted.filled(0).any()
        assert all(one.accepted for one in identify(model, trained))


def test_with_a_network_few_people_keep_the_rate_in_another_room(shared, networks, tmp_path):
    first, second = takes(shared, tmp_path, "sface", 4)
    for count in (3, 4, 6):
        model = SFDL().fit(first[:count])
        set_thresholds(model, first[:count], far=0.15, pair_far=0.15)
        _, same = verify(model, second, list(combinations(range(6), 2)))
        assert not np.ma.is_masked(same) and same.mean() <= 0.15
        assert verify(model, [first[0], second[0]], [(0, 1)]).accepted[0]
        found = identify(model, second)
        assert [one.accepted for one in found] == [i < count for i in range(6)]
        assert [one.subject for one in found[:count]] == model.classes_.tolist()

    model = SFDL().fit(first[:4])
    set_thresholds(model, first[:4], far=0.15, pair_far=0.15)
    model.enroll(first[4:5]).forget(first.subjects[0]).save(tmp_path / "model")
    found = identify(load_model(tmp_path / "model"), second)
    assert [one.accepted for one in found] == [False, True, True, True, True, False]
    assert f'"{first.subjects[0]}"' not in (tmp_path / "model/zarr.json").read_text()


def test_one_photo_makes_a_model_that_grows(shared, networks, tmp_path, sfdl):
    model, wall, both = tmp_path / "model", tmp_path / "wall.png", tmp_path / "both.png"
    ann, bo = (shared / "data/webcam" / number for number in ("0005", "0007"))
    photo = {
        (who, take): sorted((who / f"take0{take}").iterdir())[0]
        for who in (ann, bo)
        for take in (1, 2)
    }

    def rows(*probes):
        return json.loads(sfdl("identify", model, *probes, "--json").out)

    assert "--new" in sfdl("enroll", model, photo[ann, 1]).err
    assert sfdl("enroll", model, photo[ann, 1], "--new", "--subject=Ann").status == 0
    assert "--overwrite" in sfdl("enroll", model, photo[bo, 1], "--new").err
    found = rows(photo[ann, 2], photo[bo, 2])
    assert [(row["accepted"], row["threshold"]) for row in found] == [(True, 0.363), (False, 0.363)]
    assert "same" in sfdl("verify", model, photo[bo, 1], photo[bo, 2]).out
    assert "different" in sfdl("verify", model, photo[ann, 2], photo[bo, 2]).out

    assert sfdl("enroll", model, photo[bo, 1], "--subject=Bo").status == 0
    Image.new("RGB", (320, 240), "grey").save(wall)
    Image.fromarray(np.hstack([Image.open(photo[who, 2]) for who in (ann, bo)])).save(both)
    empty, pair = rows(wall, both, "--sheet", tmp_path / "sheet.png")
    assert (empty["subject"], empty["accepted"], empty["frames_used"]) == (None, None, 0)
    assert "No face" in empty["reason"] and (pair["frames_used"], pair["frames_read"]) == (1, 1)
    seen = {row["subject"]: row["accepted"] for row in (pair, *pair["others"])}
    assert seen == {"Ann": True, "Bo": True} and Image.open(tmp_path / "sheet.png").height > 100
    ran = sfdl("identify", model, wall, both)
    assert ran.status == 0 and "no face" in ran.out and re.search("also seen.*best 1", ran.out)
    assert sfdl("identify", model, wall).status == 2


def test_a_network_decides_nothing_about_crops_without_a_face(shared, networks, tmp_path, sfdl):
    photo, model = min((shared / "data/webcam/0005/take01").iterdir()), tmp_path / "model"
    assert sfdl("enroll", model, photo, "--new", "--subject=Ann").status == 0
    files = [tmp_path / f"{i}.png" for i in range(3)]
    for path, frames in zip(files, oddities(96), strict=True):
        Image.fromarray(frames[0]).save(path)
    rows = json.loads(sfdl("identify", model, *files, "--cropped", "--json").out)
    assert [(row["accepted"], row["reason"]) for row in rows] == [(None, "It shows no face.")] * 3
    answer = json.loads(sfdl("verify", model, *files[:2], "--cropped", "--json").out)
    assert answer["same"] is None and "no face" in answer["reason"]
