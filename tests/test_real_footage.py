"""The README's commands on real scenes, from another camera or day than the model knows."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from sfdl_dask.data.networks.hub import PUBLISHED


@pytest.fixture
def run(sfdl, networks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*args):
        ended = sfdl(*args)
        assert not ended.status, ended.err
        return ended.out

    return run


def train(run, sources):
    """Train on these files or folders, each of which lies in its person's folder."""
    for source in sources:
        (folder := Path("people", source.parent.name)).mkdir(parents=True)
        (shutil.copytree if source.is_dir() else shutil.copy)(source, folder / source.name)
    run("ingest", "people", "faces.zarr", "--detect")
    run("train", "faces.zarr", "model.zarr")


def named(run, probes):
    return [row["subject"] for row in json.loads(run("identify", "model.zarr", *probes, "--json"))]


def test_one_mugshot_each_finds_people_on_surveillance_cameras(run, shared):
    people = sorted((shared / "data/cctv").iterdir())
    train(run, [person / "mugshot.jpg" for person in people])
    found = named(run, [person / "cameras" for person in people])
    assert sum(name == person.name for name, person in zip(found, people, strict=True)) >= 38


@pytest.mark.slow
def test_more_single_frames_are_named_than_by_opencv_at_its_best(run, shared, networks):
    cv2 = pytest.importorskip("cv2")
    yunet, sface = (str(networks / PUBLISHED[name].file) for name in ("yunet", "sface"))
    detector = cv2.FaceDetectorYN.create(yunet, "", (1, 1), 0.1)
    recognizer = cv2.FaceRecognizerSF.create(sface, "")

    def best_face(path):
        image = cv2.imread(str(path))
        image = cv2.resize(image, None, fx=(k := min(1, 640 / max(image.shape))), fy=k)
        detector.setInputSize(image.shape[1::-1])
        if (faces := detector.detect(image)[1]) is None:
            return np.zeros(128)
        row = recognizer.feature(recognizer.alignCrop(image, faces[0]))[0]
        return row / np.linalg.norm(row)

    mugshots = sorted(shared.glob("data/cctv/*/mugshot.jpg"))
    frames = sorted(shared.glob("data/cctv/*/cameras/*.jpg"))
    people, truth = (np.array([p.parents[up].name for p in paths]) for up, paths in
                     enumerate((mugshots, frames)))  # fmt: skip
    scores = np.array([*map(best_face, frames)]) @ np.array([*map(best_face, mugshots)]).T
    theirs = np.sum(people[scores.argmax(axis=1)] == truth)  # a higher threshold only drops frames
    train(run, mugshots)
    ours = np.sum(np.array(named(run, frames)) == truth)
    assert ours > theirs


def test_another_day_changes_no_name_even_when_someone_is_enrolled_from_it(run, shared):
    people = sorted((shared / "data/webcam").iterdir())
    first, second = zip(*(sorted(person.iterdir()) for person in people), strict=True)
    names = [person.name for person in people]
    train(run, first)
    assert named(run, second) == names
    run("enroll", "model.zarr", second[0], "--subject", names[0])
    assert named(run, second) == names
    run("enroll", "model.zarr", second[1], "--forget", names[1], "--subject", "newcomer")
    assert named(run, second) == [names[0], "newcomer", *names[2:]]
