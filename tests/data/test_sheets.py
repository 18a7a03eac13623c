import numpy as np
import pytest
from PIL import Image

from sfdl_dask import InputError
from sfdl_dask.data import sheets


def caption_drawn(caption, folder):
    sheets.draw_sheet([(caption, np.full((1, 8, 8), 255, np.uint8))], folder / "sheet.png")
    with Image.open(folder / "sheet.png") as sheet:
        return np.asarray(sheet.convert("L"))


@pytest.mark.parametrize(
    "names", [("Иван", "Олег"), ("山田", "鈴木"), ("علي", "عمر"), ("Łø", "Żş")]
)
def test_names_in_any_script_can_be_told_apart(names, tmp_path):
    assert not np.array_equal(*(caption_drawn(name, tmp_path) for name in names))


def test_letters_that_no_font_has_are_shown_by_their_codes(tmp_path, monkeypatch, caplog):
    own = sheets._fonts()[:1]
    monkeypatch.setattr(sheets, "_fonts", lambda: own)
    by_code = caption_drawn("\\u5c71", tmp_path)
    assert not caplog.text
    assert np.array_equal(caption_drawn("山", tmp_path), by_code) and "no font" in caplog.text


def test_a_long_caption_keeps_its_end_and_stays_clear_of_the_faces(tmp_path):
    one, other = (caption_drawn("W" * 500 + end, tmp_path) for end in "12")
    assert not np.array_equal(one, other) and (one[:, 188:] == 255).all()


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
@pytest.mark.parametrize(("rows", "frames"), [(0, 0), (1, 1), (3, 12), (90, 4)])
def test_a_sheet_replaces_an_earlier_sheet_and_never_a_photo(name, rows, frames, tmp_path):
    sheets.draw_sheet([("Wm", np.zeros((frames, 8, 8), np.uint8))] * rows, path := tmp_path / name)
    sheets.check_sheet(path)
    with Image.open(path) as sheet:
        size = sheet.size
    for photo in (Image.new("RGB", size, "tan"), Image.new("L", (640, 480), "white")):
        photo.save(path)
        with pytest.raises(InputError, match="is not a sheet"):
            sheets.check_sheet(path)
