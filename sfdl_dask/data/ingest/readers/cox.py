"""COX-S2V and its successor, the COX Face DB."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from sfdl_dask.data.experiment import Experiment, Split
from sfdl_dask.data.files import Listing, listing
from sfdl_dask.data.ingest.clips import Clip, Found, Request
from sfdl_dask.data.ingest.pictures.images import Images
from sfdl_dask.data.ingest.readers.tree import content_of
from sfdl_dask.data.ingest.tables import lines, read_text
from sfdl_dask.data.published import PUBLISHED, published_experiment
from sfdl_dask.data.sets import STILL
from sfdl_dask.errors import InputError

_VERSIONS = ("data1/face_48_60", "face_48_60", "data1/face_32_40", "face_32_40")
_ORIGINALS = ("data2/original_still_video", "original_still_video")
_LISTS = ("sub_id_list.csv", "train_sub_list.csv", "test_sub_list.csv")


def _clips(
    stills: Path, videos: Path, cameras: str, subject_of: Callable[[str], str], ignored: list[str]
) -> list[Clip]:
    photos, kinds = listing(stills), listing(videos)
    by_subject: dict[str, list[Path]] = {}
    for path in photos.paths(photos.images):
        by_subject.setdefault(subject_of(path.stem), []).append(path)
    clips = [
        Clip(f"{subject}/still", subject, str(paths[0]), Images.of(paths), STILL)
        for subject, paths in by_subject.items()
    ]
    ignored += map(str, photos.paths(photos.others) + photos.folders)
    for camera in map(listing, kinds.folders):
        scenario = camera.path.name.lower()
        if not re.fullmatch(cameras, scenario):
            ignored.append(str(camera.path))
            continue
        ignored += map(str, camera.paths(camera.images + camera.others))
        named = [(folder.name, folder) for folder in camera.folders]
        named += [(subject_of(path.stem), path) for path in camera.paths(camera.videos)]
        clips += [Clip(f"{s}/{scenario}", s, str(p), content_of(p), scenario) for s, p in named]
    filmed = {clip.subject for clip in clips if clip.scenario != STILL}
    if not filmed & by_subject.keys():
        raise InputError(
            f"Expected stills named <id>_0000.JPG in {stills} and frames in {videos}/<kind>/<id>, "
            f"with the same ids. Found stills of {list(by_subject)[:3]} and videos of "
            f"{sorted(filmed)[:3]}."
        )
    return sorted(clips, key=lambda clip: clip.subject)


def read_cox_s2v(root: Listing, request: Request) -> Found | None:
    stills, videos = root.folder("COX.S2V.Stills?"), root.folder("COX.S2V.Videos?")
    if not (stills and videos):
        return None
    ignored: list[str] = []

    def subject_of(stem: str) -> str:
        known = re.match(r"\d{8}_\d{4}", stem)
        return known[0] if known else stem.rsplit("_", 1)[0]

    clips = _clips(stills, videos, r"video\d", subject_of, ignored)
    defaults = {"crop": "auto", "size": PUBLISHED["cox-s2v"].size}
    return Found("cox-s2v", clips, defaults, lambda _: published_experiment("cox-s2v"), ignored)


def _partition_folder(data: Path, root: Path) -> Path | None:
    """The lists sit beside the images, or near the top of the download."""
    tops = [data, root, *(data.parents[:2] if re.fullmatch(r"data\d", data.parent.name) else ())]
    patterns = (_LISTS[0], f"*/{_LISTS[0]}", f"*/*/{_LISTS[0]}")
    found = (path for top in tops for pattern in patterns for path in sorted(top.glob(pattern)))
    return next((path.parent for path in found), None)


def _rows(path: Path) -> list[tuple[str, list[str]]]:
    return [(place, list(filter(None, fields))) for place, fields in lines(read_text(path), path)]


def _partitions(folder: Path, subjects: list[str]) -> dict[str, Split]:
    numbered, train, test = (_rows(folder / name) for name in _LISTS)
    # Rows carry their own numbers, so a title above them shifts nothing.
    ids = {row[0] if row[1:] else str(i): row[-1] for i, (_, row) in enumerate(numbered, 1)}
    if len(train) != len(test):
        raise InputError(f"{folder} lists {len(train)} training and {len(test)} test partitions.")
    if not set(ids.values()) & set(subjects):
        listed = list(ids.values())[:1]
        raise InputError(f"{folder / _LISTS[0]} has ids like {listed}; found {subjects[:1]}.")

    def members(place: str, numbers: list[str]) -> np.ndarray:
        if strays := [number for number in numbers if number not in ids]:
            raise InputError(f"{place}: {strays[0]!r} is no row of {_LISTS[0]}.")
        return np.isin(subjects, [ids[number] for number in numbers])

    return {
        str(i): Split(members(*a), members(*b))
        for i, (a, b) in enumerate(zip(train, test, strict=True))
    }


def read_cox_face_db(root: Listing, request: Request) -> Found | None:
    for data in (root.path / version for version in ("", *_VERSIONS, *_ORIGINALS)):
        if data.is_dir():
            top = listing(data)
            stills, videos = top.folder("still"), top.folder("video")
            if stills and videos and listing(videos).folder(r"cam\d"):
                break
    else:
        return None
    ignored: list[str] = []
    clips = _clips(stills, videos, r"cam\d", lambda stem: stem.split("_")[0], ignored)

    def experiment(subjects: list[str]) -> Experiment:
        folder = _partition_folder(data, root.path)
        splits = _partitions(folder, subjects) if folder else {}
        return published_experiment("cox-face-db", splits=splits)

    defaults = {"crop": "auto"} | ({"size": (60, 48)} if "original" in data.name else {})
    return Found("cox-face-db", clips, defaults, experiment, ignored)
