"""CSV manifests: a row for each image, video, array file or folder of frames."""

import csv
import io
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sfdl_dask.data.files import ARRAYS, IMAGES, VIDEOS, Listing, listing, natural, suffix
from sfdl_dask.data.ingest.clips import Clip, Content, Found
from sfdl_dask.data.ingest.labels import SUBJECT_HEADINGS, subject_heading
from sfdl_dask.data.ingest.pictures.boxes import Box
from sfdl_dask.data.ingest.pictures.containers import is_video
from sfdl_dask.data.ingest.pictures.images import Images
from sfdl_dask.data.ingest.pictures.video import Video
from sfdl_dask.data.ingest.readers.numpy_files import ArrayFiles
from sfdl_dask.data.ingest.readers.tree import content_of
from sfdl_dask.data.ingest.tables import Row, number, read_table, read_text
from sfdl_dask.data.names import Roll, name_of, set_name_of
from sfdl_dask.data.sets import STILL
from sfdl_dask.errors import InputError
from sfdl_dask.runtime.storage import expanded, write_atomically

MANIFEST = "manifest.csv"

_SIZED, _CORNERS = ("x", "y", "width", "height"), ("x1", "y1", "x2", "y2")
_EYES = ("left_eye_x", "left_eye_y", "right_eye_x", "right_eye_y")
_COLUMNS = {
    "path": (
        "file",
        "filename",
        "file_name",
        "filepath",
        "file_path",
        "image",
        "image_path",
        "video_path",
    ),
    "set": ("set_name", "set_id", "clip"),
    "scenario": (),
    "box": ("bbox",),
    "x": ("left", "box_x"),
    "y": ("top", "box_y"),
    "width": ("w", "box_w", "box_width"),
    "height": ("h", "box_h", "box_height"),
    **{"x1": ("xmin",), "y1": ("ymin",), "x2": ("xmax",), "y2": ("ymax",)},
    **dict.fromkeys(_EYES, ()),
}


@dataclass(frozen=True)
class _Entry:
    place: str
    path: Path
    scenario: str
    box: Box | None


def _box(row: Row) -> Box | None:
    if any(row[column] for column in _EYES):
        left_x, left_y, right_x, right_y = map(row.number, _EYES)
        box = Box.from_eyes((left_x, left_y), (right_x, right_y))
    else:
        if row["box"]:
            fields = re.split(r"[\s,;:]+", row["box"].strip("[]() "))
            if len(fields) != 4:
                raise InputError(f"{row.place}: a box is 'x y width height'; got {row['box']!r}.")
            x, y, width, height = (number(field, row.place) for field in fields)
        elif row["x"] or row["y"]:
            x, y, width, height = map(row.number, _SIZED)
        elif any(row[column] for column in _CORNERS):
            x, y, right, bottom = map(row.number, _CORNERS)
            width, height = right - x, bottom - y
        else:
            return None
        box = Box(x + width / 2, y + height / 2, width, height)
    if min(box.width, box.height) < 4:
        raise InputError(f"{row.place}: the face is under 4 pixels wide or high. Give pixels.")
    return box


def _file(row: Row, folder: Path) -> Path:
    """The row's file. A spreadsheet and a disk may encode the same accent differently."""
    written = row.required("path").replace("\\", "/")
    written = str(expanded(written)) if written.startswith("~/") else written
    if written.isascii():
        return folder / written
    spellings = [folder / unicodedata.normalize(form, written) for form in ("NFC", "NFD")]
    return next((path for path in spellings if path.exists()), folder / written)


def _content(entries: list[_Entry], name: str) -> Content:
    kinds, first = {suffix(entry.path.name) for entry in entries}, entries[0]
    if kinds <= IMAGES:
        return Images.of([entry.path for entry in entries], [entry.box for entry in entries])
    if kinds <= ARRAYS:
        return ArrayFiles([str(entry.path) for entry in entries])
    if len(entries) > 1:
        raise InputError(
            f"{entries[1].place}: the set {name!r} has several rows, but a video or a folder is a "
            "set by itself. Give each its own set, or leave the set empty."
        )
    if (kinds <= VIDEOS and not first.path.is_dir()) or is_video(first.path):
        return Video(str(first.path), first.box)
    if not first.path.exists():
        raise InputError(f"{first.place}: {first.path} does not exist.")
    if first.box and first.path.is_dir():
        length = len(listing(first.path).images)
        return Images(str(first.path), length, boxes=[first.box] * length)
    return content_of(first.path)


def _set_name(row: Row, subject: str, entry: _Entry, folder: Path) -> str:
    """`subject/set`. Without a set, photos are grouped by folder and anything else is alone."""
    name, path = row["set"], entry.path
    if not name:
        grouped = suffix(path.name) in IMAGES and entry.scenario != STILL
        place = path.parent if grouped else path if path.is_dir() else path.with_suffix("")
        drives_aside = (os.path.splitdrive(one)[1] for one in (place, folder))
        name = os.path.relpath(*drives_aside).lstrip(f".{os.sep}")
    name = set_name_of(name)
    return name if name.startswith(f"{subject}/") else f"{subject}/{name}".rstrip("/")


def _check_decimals(rows: list[Row]) -> None:
    """1.200 may be a thousand and more, if other numbers have decimal commas."""
    fields = [(row, row[c]) for row in rows for c in (*_SIZED, *_CORNERS, *_EYES) if row[c]]
    if any("," in field for _, field in fields):
        for row, field in fields:
            if re.fullmatch(r"\d+\.\d{3}", field):
                raise InputError(f"{row.place}: beside decimal commas, {field!r} is ambiguous.")


def _rows(path: Path, text: str) -> list[Row] | None:
    """A title above the header may say "File" too, so a row that also names subjects wins."""
    with_subjects = read_table(path, _COLUMNS, [["path"], SUBJECT_HEADINGS], text)
    return with_subjects or read_table(path, _COLUMNS, [["path"]], text)


def read_manifest(path: Path, column: Any = None, beside: Sequence[Path] = ()) -> Found:
    """Frames keep the order of their rows. Of the paths `beside` it, the unlisted are ignored.

    `column` is the heading of the subjects, if the user has chosen one.
    """
    if not isinstance(column, str | None):
        raise InputError(f"{path} names its subjects. --labels can only choose one of its columns.")
    rows = _rows(path, text := read_text(path))
    if not rows:
        raise InputError(
            f"{path} needs a header with the columns path and subject, and rows below it. It "
            f"starts with {text[:60]!r}."
        )
    _check_decimals(rows)
    column, names = subject_heading(rows, path, column, known=_COLUMNS), Roll()
    sets: dict[tuple[str, str], list[_Entry]] = defaultdict(list)
    seen: dict[tuple[Path, Box | None], str] = {}
    for row in rows:
        if not (subject := names.admit(row[column], row.place)):
            raise InputError(f"{row.place}: the subject is missing.")
        names.admit(f"{subject}/{set_name_of(row['set'])}", row.place)
        scenario = name_of(row["scenario"].lower())
        entry = _Entry(row.place, _file(row, path.parent), scenario, _box(row))
        if (earlier := seen.setdefault((entry.path, entry.box), row.place)) != row.place:
            raise InputError(f"{row.place}: {row['path']} is listed already ({earlier}).")
        members = sets[subject, _set_name(row, subject, entry, path.parent)]
        if members and members[0].scenario != entry.scenario:
            raise InputError(f"{row.place}: the scenario differs from the rest of its set.")
        members.append(entry)

    clips = []
    for (subject, name), entries in sets.items():
        first = entries[0]
        alone = len(entries) == 1
        scenario = first.scenario or (
            STILL if alone and suffix(first.path.name) in IMAGES else "video"
        )
        source = str(first.path if alone else first.path.parent)
        clips.append(Clip(name, subject, source, _content(entries, name), scenario))
    boxed = any(box for _, box in seen)
    used = {place for file, _ in seen for place in (file, *file.parents)} if beside else set()
    ignored = [str(place) for place in beside if place not in used]
    return Found("manifest", clips, {"crop": "boxes"} if boxed else {}, ignored=ignored)


def has_manifest(folder: Listing) -> bool:
    """Whether there is one that names subjects: a template may have been left unfilled."""
    path = folder.path / MANIFEST
    rows = path.exists() and _rows(path, read_text(path))
    return any(row[name] for row in rows or () for name in SUBJECT_HEADINGS)


def read_flat_folder(folder: Listing, column: Any) -> Found:
    """The folder's manifest. If there is none, write one for the user to fill in, and stop."""
    manifest = folder.path / MANIFEST
    if manifest.exists():
        return read_manifest(manifest, column, folder.paths(folder.media) + folder.folders)
    prefix = "./"  # a spreadsheet would run a name that starts with '=' as a formula
    if not os.access(folder.path, os.W_OK):
        manifest, prefix = Path(f"{folder.path.name}-{MANIFEST}").absolute(), f"{folder.path}/"
    if not manifest.exists():
        writer = csv.writer(text := io.StringIO())
        writer.writerow(("path", "subject", "set", "scenario"))
        writer.writerows((prefix + n, "", "", "") for n in sorted(folder.media, key=natural))
        write_atomically(manifest, text.getvalue().encode("utf-8-sig", errors="replace"))
    other_way = " If its folders are the subjects, give --layout tree." if folder.folders else ""
    raise InputError(
        f"The files in {folder.path} are not sorted into a folder for each subject. Fill in the "
        f"subject column of {manifest}, and ingest that file.{other_way}"
    )
