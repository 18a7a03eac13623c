import json

import numpy as np
import pytest
from media import faces, save, scene

from sfdl_dask import evaluate, ingest, summarize
from sfdl_dask.baselines import MSM

pytest.importorskip("cv2")


def write(root, person, name, face):
    save(
        root / f"p{person}" / name,
        scene(*[(face, 20, 20, 80)] * (face is not None), size=(120, 120)),
    )


def test_a_set_without_a_face_is_tested_once_and_is_wrong(sfdl, tmp_path):
    for person, frames in enumerate(faces()[:3]):
        for take, face in enumerate([*frames[:2], None][: 2 + (person > 0)]):
            write(tmp_path / "in", person, f"take{take}/0.png", face)
    sets = ingest(tmp_path / "in", tmp_path / "s", detect=True, network="none", size=(16, 16))
    command = (
        "evaluate",
        tmp_path / "s",
        "--method",
        "msm",
        "--n-folds",
        2,
        "--checkpoint",
        tmp_path / "c",
    )
    row = json.loads(sfdl(*command, "--json").out)
    assert row["gallery_sizes"] == [3, 3] and sum(row["probes_without_face"]) == 2
    assert row["folds"] == [3 / (3 + lost) for lost in row["probes_without_face"]]
    assert row["cmc"][-1] == pytest.approx(row["mean"])
    text = sfdl(*command).out
    assert "gallery of 3 people" in text and "no face in 2 of the 8 probes" in text
    (part,) = summarize(evaluate(MSM(), sets.isel(set=slice(4)), n_folds=2))
    assert sum(part["probes_without_face"]) == 1


def test_an_enrolled_person_whose_footage_shows_no_face_is_missed(tmp_path):
    people = [face for frames in faces() for face in (frames, frames[:, :, ::-1])]
    for person, frames in enumerate(people):
        write(tmp_path / "in", person, "still.png", frames[0])
        write(tmp_path / "in", person, "camera/0.png", frames[1] if person else None)
    ingest(tmp_path / "in", tmp_path / "s", detect=True, network="none", size=(16, 16))
    cells = evaluate(MSM(), tmp_path / "s", n_folds=2)
    missed = cells["probe"].values == "p0/camera"
    assert missed.sum() == 1 and cells["rank"].values[missed] == 5
    assert np.allclose(cells["accuracy"], (cells["rank"].values == 1).sum(axis=1) / 4)
