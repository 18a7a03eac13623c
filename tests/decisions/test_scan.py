import csv
import json
from types import SimpleNamespace

import numpy as np
import pytest
from footage import PEOPLE, WALL, film, take
from hypothesis import given
from hypothesis import strategies as st
from media import faces, save, scene, write_video
from PIL import Image

from sfdl_dask import SFDL, InputError, checkpointing, enroll_new, ingest, load_model, scan
from sfdl_dask.decisions.scanning import scan as scanning
from sfdl_dask.decisions.scanning import spans
from sfdl_dask.errors import Interrupted

pytest.importorskip("cv2")
pytest.importorskip("av")

ANN, BEN, CY, STRANGER = PEOPLE
NAMES = {ANN: "=ann", BEN: "ben", CY: "cy"}


@pytest.fixture
def model(shared, networks, tmp_path):
    for person, name in NAMES.items():
        save(tmp_path / f"known/{name}.png", take(shared, person, "take01")[0])
    return enroll_new(tmp_path / "known")


@pytest.fixture
def visits(shared, tmp_path, monkeypatch):
    """Two seats. People replace each other at cuts, and several spans' edges fall within visits."""
    monkeypatch.setattr(spans, "SPAN_FRAMES", 12)
    ann, ben, cy, stranger = (take(shared, person) for person in PEOPLE)
    left = ben + cy[:13] + [WALL] * 4 + ben[:11]
    right = [WALL] * 3 + ann[:10] + [WALL] * 3 + ann[13:] + stranger + [WALL] * 5
    return film(tmp_path / "visits.mp4", list(map(np.hstack, zip(left, right, strict=True))), g="9")


VISITS = [
    (0, 2, "ben"),
    (0.3, 2.3, "=ann"),
    (2, 3.3, "cy"),
    (2.3, 4.3, "unknown"),
    (3.7, 4.8, "ben"),
]


def spans_and_names(rows):
    return [(row.start, row.end, row.subject) for row in rows]


def whole(rows):
    return [(row, row.boxes.tolist()) for row in rows]


def test_the_command_gives_a_row_for_each_appearance(sfdl, model, visits, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("m")
    before = set(tmp_path.iterdir())
    done = sfdl("scan", "m", "visits.mp4", "--json", "--csv", "rows.csv", "--sheet", "rows.png")
    rows = json.loads(done.out)
    assert [(row["start"], row["end"], row["subject"]) for row in rows] == VISITS
    assert [row["accepted"] for row in rows] == [True, True, True, False, True]
    assert [len(row["boxes"]) for row in rows] == [20, 17, 13, 20, 11]
    for row, seat in zip(rows, (0, 1, 0, 1, 0), strict=True):
        assert {(box["left"] + box["width"] // 2) // 160 for box in row["boxes"]} == {seat}
    table = list(csv.DictReader((tmp_path / "rows.csv").read_text("utf-8-sig").splitlines()))
    assert [line["subject"] for line in table] == ["ben", "'=ann", "cy", "unknown", "ben"]
    assert Image.open("rows.png").height == 5 * 66 and "Scanning" in done.err
    made = set(tmp_path.iterdir()) - before
    assert {path.name: path.stat().st_mode & 7 for path in made} == {"rows.csv": 0, "rows.png": 0}
    assert sfdl("scan", "m", "visits.mp4", "--csv", "known/ben.png").status == 2


def test_workers_give_the_rows_that_threads_give(model, visits, request):
    on_threads = whole(scan(model, visits))
    request.getfixturevalue("client")
    assert whole(scan(model, visits)) == on_threads


def test_a_stopped_scan_continues_and_then_leaves_nothing(
    sfdl, model, visits, tmp_path, monkeypatch
):
    expected, followed = whole(scan(model, visits, sheet=tmp_path / "whole.png")), []
    monkeypatch.setattr("sfdl_dask.runtime.tasks.CPU_COUNT", 1)

    def stopping_once(span, recipe):
        if span.first == 27 and not (tmp_path / "stopped").exists():
            (tmp_path / "stopped").touch()
            raise Interrupted
        followed.append(span.first)
        return spans.follow_span(span, recipe)

    monkeypatch.setattr(scanning, "follow_span", stopping_once)
    monkeypatch.setattr("sfdl_dask.cli.commands.scan._CHECKPOINT_SECONDS", 0)
    model.save(tmp_path / "m")
    command = (
        "scan",
        tmp_path / "m",
        visits,
        "--checkpoint",
        tmp_path / "c",
        "--sheet",
        tmp_path / "a.png",
    )
    assert sfdl(*command).status == 75
    with checkpointing(tmp_path / "c", np.inf):
        assert whole(scan(load_model(tmp_path / "m"), visits, sheet=tmp_path / "a.png")) == expected
    assert [followed.count(first) for first in (0, 9, 27)] == [1, 1, 1]
    assert (tmp_path / "a.png").read_bytes() == (tmp_path / "whole.png").read_bytes()
    assert sfdl(*command).status == 0 and not (tmp_path / "c").exists()


def test_a_scan_that_fails_says_that_it_keeps_faces(sfdl, model, visits, tmp_path, monkeypatch):
    def failing(span, recipe):
        if span.first == 27:
            raise OSError("The disk is gone.")
        return spans.follow_span(span, recipe)

    monkeypatch.setattr("sfdl_dask.runtime.tasks.CPU_COUNT", 1)
    monkeypatch.setattr(scanning, "follow_span", failing)
    monkeypatch.setattr("sfdl_dask.cli.commands.scan._CHECKPOINT_SECONDS", 0)
    model.save(tmp_path / "m")
    done = sfdl("scan", tmp_path / "m", visits, "--checkpoint", tmp_path / "c")
    assert done.status == 2 and "holds a few faces" in done.err


def test_people_who_cross_keep_their_own_names(shared, model, tmp_path):
    frames = []
    for t in range(25):
        frames.append(frame := np.full((160, 400, 3), 120, np.uint8))
        for person, left in ((BEN, 12 * t), (CY, 288 - 12 * t)):
            frame[:, left : left + 112] = take(shared, person)[t % 20][:, 24:136]
    rows = scan(model, film(tmp_path / "crossing.mp4", frames))
    assert [row.subject for row in rows if len(row.boxes) > 3] == ["ben", "cy"]
    for row, direction in zip(rows[:2], (1, -1), strict=True):
        assert (row.start, row.end) == (0, 2.5)
        assert (
            np.abs(row.boxes[:, 1] - row.boxes[0, 1] - direction * 120 * row.boxes[:, 0]).max() < 45
        )


def test_a_dissolve_joins_nobody(shared, model, tmp_path):
    first, second = (take(shared, person) * 2 for person in (BEN, CY))
    shares = np.clip((np.arange(40) - 15) / 10, 0, 1)
    frames = [np.uint8(a * (1 - s) + b * s) for a, b, s in zip(first, second, shares, strict=True)]
    rows = scan(model, film(tmp_path / "dissolve.mp4", frames))
    assert (rows[0].subject, rows[-1].subject) == ("ben", "cy")
    assert rows[0].end <= 2.5 and rows[-1].start >= 1.5


def test_a_model_without_a_network_scans_with_or_without_a_gallery(tmp_path):
    for name, clip in zip("abcd", faces(), strict=True):
        for half in (0, 1):
            write_video(
                tmp_path / f"in/{name}/{half}.mp4",
                [scene((f, 20, 20, 80), size=(120, 120)) for f in clip[half::2]],
            )
    sets = ingest(tmp_path / "in", tmp_path / "s", detect=True, network="none", size=(24, 24))
    model, (a, b, c, _) = SFDL(descriptor="pixels").fit(sets), faces()
    frames = [
        scene((left, 10, 20, 80), (c[t % 12], 180, 30, 60)) for t, left in enumerate([*a, *b])
    ]
    video = write_video(tmp_path / "v.mp4", frames)
    for gallery in (None, sets):
        rows = scan(model, video, gallery=gallery)
        assert spans_and_names(rows) == [(0, 1.2, "a"), (0, 2.4, "c"), (1.2, 2.4, "b")]
        assert {row.accepted for row in rows} == {None}


def test_bad_sources_are_named(model, tmp_path, caplog):
    (tmp_path / "bad.mp4").write_text("no video")
    wall = film(tmp_path / "wall.mp4", [WALL] * 2)
    for source, message in (
        ("gone.mp4", "not exist"),
        ("known", "identify"),
        ("bad.mp4", "skip-bad"),
    ):
        with pytest.raises(InputError, match=message):
            scan(model, [wall, tmp_path / source])
    assert scan(model, tmp_path, skip_bad=True, sheet=tmp_path / "empty.png") == []
    assert "bad.mp4" in caplog.text


@given(st.integers(1, 20_000), st.integers(1, 30_000), st.integers(1, 4))
def test_spans_cover_a_video_in_bounded_steps(frames, between_keys, step):
    keys = [SimpleNamespace(number=number) for number in range(0, frames, between_keys)]
    sampled = np.arange(0, frames, step)
    starts = spans.span_starts(SimpleNamespace(keys=keys), sampled)
    lengths = np.diff([*starts, len(sampled)])
    assert starts[0] == 0 and lengths.min() >= min(20, len(sampled)) and lengths.max() < 4600
