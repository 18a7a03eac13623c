import json

import numpy as np
import pytest
from media import difference, write_tree, write_video
from PIL import Image


@pytest.fixture
def tree(tmp_path):
    return write_tree(tmp_path / "in")


def test_ingest_then_info(sfdl, tree, tmp_path):
    (tmp_path / "in/ann/a/9.png").write_text("broken")
    stopped = sfdl("ingest", tmp_path / "in", tmp_path / "s", "--size", "12x10")
    assert (stopped.status, stopped.out) == (2, "")
    assert "ann/a/9.png" in stopped.err
    assert "incomplete" in sfdl("info", tmp_path / "s").err

    done = sfdl("ingest", tmp_path / "in", tmp_path / "s", "--size", "12x10", "--skip-bad")
    assert "4 sets of 2 subjects, 12 frames of 12x10" in done.out
    assert "ann/a/9.png" in done.err
    shown = sfdl("info", tmp_path / "s").out
    assert "ann/a/9.png" in shown and "size=12x10," in shown
    facts = json.loads(sfdl("info", tmp_path / "s", "--json", "--check").out)
    assert (facts["sets"], facts["frames_by_shape"]) == (4, {"12x10": 12})

    next(tmp_path.glob("s/parts/*/0/c.*")).unlink()
    checked = sfdl("info", tmp_path / "s", "--check")
    assert checked.status == 2
    assert "4 of its 4 sets" in checked.err


def test_the_sheet_shows_each_sets_frames(sfdl, tree, tmp_path):
    sfdl("ingest", tmp_path / "in", tmp_path / "s", "--size", "64")
    assert sfdl("info", tmp_path / "s", "--sheet", tmp_path / "sheet.png").status == 0
    tile = np.asarray(Image.open(tmp_path / "sheet.png").convert("L"))[3 * 66 :][:64, 190 + 66 :][
        :, :64
    ]
    assert difference(tile, Image.fromarray(tree["bob/b"][1]).resize((64, 64))) < 2


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["ingest", "missing", "s"], "missing does not exist"),
        (["ingest", "in", "s", "--size", "big"], "HEIGHTxWIDTH"),
        (["ingest", "in", "s", "--size", "0x9"], "size must be at least 1"),
        (["ingest", "in", "s", "--max-frames", "0"], "max_frames"),
        (["ingest", "in", "s", "--detect", "--cropped"], "only one"),
        (["ingest", "in", "in", "--overwrite"], "not a store"),
        (["ingest", "in/ann/a/0.png", "s"], "whom it shows"),
        (["info", "in"], "not a store, a model or a results folder"),
        (["info", "missing"], "does not exist"),
    ],
)
def test_bad_input_exits_with_one_message(sfdl, tree, tmp_path, monkeypatch, args, message):
    monkeypatch.chdir(tmp_path)
    result = sfdl(*args)
    assert (result.status, result.out) == (2, "")
    assert message in result.err
    assert not (tmp_path / "s").exists()


@pytest.fixture(scope="module")
def webcam(shared, tmp_path_factory):
    root = tmp_path_factory.mktemp("webcam")
    for person in (shared / "data/webcam").iterdir():
        for take, place in (("take01", "train/{}/clip.mp4"), ("take02", "probes/{}.mp4")):
            images = (Image.open(person / take / f"{n}.jpg") for n in range(1, 21))
            write_video(
                root / place.format(person.name), [np.array(i.convert("L")) for i in images]
            )
    return root


@pytest.mark.slow
def test_webcam_videos_are_all_identified(sfdl, webcam, tmp_path):
    assert sfdl("ingest", webcam / "train", webcam / "s", "--detect", "--overwrite").status == 0
    assert sfdl("train", webcam / "s", tmp_path / "m").status == 0
    probes = sorted(webcam.glob("probes/*"))
    answers = json.loads(sfdl("identify", tmp_path / "m", *probes, "--json").out)
    assert [answer["subject"] for answer in answers] == [probe.stem for probe in probes]
