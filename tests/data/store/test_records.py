"""Stores and models whose folders people have handled."""

import http.server
import json
import shutil
import threading
from pathlib import Path

import pytest

from sfdl_dask import InputError, ingest, load_model, open_sets

SAMPLES = Path(__file__).parents[2] / "samples"
RELEASED = {"store": SAMPLES / "store-format-1", "model": SAMPLES / "models-format-1/sfdl-paper"}
OPEN = {"store": open_sets, "model": load_model}


@pytest.fixture(params=["store", "model"])
def kind(request):
    return request.param


def write(kind, place):
    if kind == "store":
        ingest([[[1.0, 2.0]], [[3.0, 4.0]]], place, labels=["a", "b"], overwrite=True)
    else:
        load_model(RELEASED["model"]).save(place, overwrite=True)


def edit(place, change):
    root = json.loads((place / "zarr.json").read_text())
    change(root["attributes"])
    (place / "zarr.json").write_text(json.dumps(root, indent=2, sort_keys=True), "utf-8-sig")


def test_a_record_that_is_saved_again_with_a_note_opens(sfdl, kind, tmp_path):
    write(kind, tmp_path)
    before = json.loads(sfdl("info", tmp_path, "--json").out)
    edit(tmp_path, lambda record: record.update(note="mine"))
    assert json.loads(sfdl("info", tmp_path, "--json").out) == before


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("model", lambda record: record["classes"].reverse()),
        ("model", lambda record: record["params"].update(code_sparsity=9)),
        ("model", lambda record: record["digests"].pop("bases")),
        ("store", lambda record: record["recipe"].update(size=[9, 9])),
        ("store", lambda record: record.update(parts=None)),
    ],
)
def test_an_edited_record_is_refused_and_can_be_replaced(kind, change, tmp_path):
    write(kind, tmp_path)
    edit(tmp_path, change)
    with pytest.raises(InputError, match="has been edited"):
        OPEN[kind](tmp_path)
    write(kind, tmp_path)
    OPEN[kind](tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda record: record.update(format_version=99), "format 99. Upgrade"),
        (lambda record: record.pop("format_version"), "damaged.*format_version"),
        (lambda record: record.pop("recipe"), "damaged.*recipe"),
    ],
)
def test_a_released_record_that_has_changed_names_the_cause(kind, change, message, tmp_path):
    edit(shutil.copytree(RELEASED[kind], tmp_path / "copy"), change)
    with pytest.raises(InputError, match=message):
        OPEN[kind](tmp_path / "copy")


@pytest.mark.parametrize("content", ["", '{"zarr_format": 3, "no', "[]", "{}"])
@pytest.mark.parametrize("where", ["zarr.json", "*-*/*/zarr.json"])
def test_broken_metadata_exits_with_one_message(sfdl, kind, where, content, tmp_path):
    next(shutil.copytree(RELEASED[kind], tmp_path / "copy").glob(where)).write_text(content)
    result = sfdl("info", tmp_path / "copy")
    assert result.status == 2
    assert ("is not a" if (where, content) == ("zarr.json", "{}") else "damaged") in result.err


def test_writing_keeps_what_others_put_in_the_folder(kind, tmp_path):
    (tmp_path / ".DS_Store").write_text("")
    write(kind, tmp_path)
    (tmp_path / "parts").mkdir(exist_ok=True)
    mine = [tmp_path / name for name in ("index-of-people.txt", "arrays-old.zip", "parts/notes")]
    for path in mine:
        path.write_text("mine")
    write(kind, tmp_path)
    assert [path.read_text() for path in mine] == ["mine"] * 3


def test_a_server_that_refuses_is_named_without_the_password(kind):
    pytest.importorskip("aiohttp")

    class Refusing(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(403)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        with pytest.raises(InputError, match=r"Cannot read http://127.*403") as raised:
            OPEN[kind](f"http://me:secret@127.0.0.1:{server.server_port}/faces")
        server.shutdown()
    assert "secret" not in str(raised.value)
    assert "Basic" not in str(raised.value)
