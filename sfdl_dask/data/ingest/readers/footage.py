"""YTC, Honda/UCSD and MoBo: uncropped footage, in which the paper detects faces."""

import re
from dataclasses import replace
from pathlib import Path

from sfdl_dask.data.files import Listing, listing
from sfdl_dask.data.ingest.clips import Clip, Found, Request
from sfdl_dask.data.ingest.pictures.images import Images
from sfdl_dask.data.ingest.pictures.tracking import Point
from sfdl_dask.data.ingest.pictures.video import Video
from sfdl_dask.data.ingest.readers.tree import content_of
from sfdl_dask.data.ingest.tables import read_table, read_text
from sfdl_dask.data.published import PUBLISHED, published_experiment
from sfdl_dask.data.recipe import MAX_SET_FRAMES, Recipe
from sfdl_dask.errors import InputError

_FACE_SIDE = 128  # YTC's smallest scenes are 240x180
_YTC_NAMES = (
    re.compile(r"\d{4}_(?P<video>\d\d)_(?P<clip>\d{3})_(?P<name>[^\W\d].*)"),
    re.compile(r"\d\d_(?P<name>[^\W\d].*)_(?P<video>\d\d)_(?P<clip>\d{3})"),
)
_WALKS = "slowWalk|fastWalk|incline|ball"


def _found(protocol: str, clips: list[Clip], ignored: list[Path], *departures: str) -> Found:
    defaults = {
        "crop": "auto",
        "face_side": _FACE_SIDE,
        "size": PUBLISHED[protocol].size,
        "rate": 0.0,
        "max_frames": MAX_SET_FRAMES,
    }
    experiment = published_experiment(protocol, *departures)
    return Found(protocol, clips, defaults, lambda _: experiment, list(map(str, ignored)))


def _ytc_name(file: str) -> str | None:
    """`name/video_clip`, from either spelling of a clip's file name."""
    match = next(filter(None, (form.fullmatch(Path(file).stem) for form in _YTC_NAMES)), None)
    return f"{match['name'].lower()}/{match['video']}_{match['clip']}" if match else None


def _ytc_starts(root: Listing) -> dict[str | None, Point]:
    """Where each clip's face is in its first frame, if the list of clips is in the folder."""
    columns = {"filename": (), "pos_x": (), "pos_y": ()}
    for path in root.paths([name for name in root.others if name.lower().endswith(".csv")]):
        if rows := read_table(path, columns, [[name] for name in columns], read_text(path)):
            return {_ytc_name(r["filename"]): (r.number("pos_x"), r.number("pos_y")) for r in rows}
    return {}


def read_ytc(root: Listing, request: Request) -> Found | None:
    paths = root.paths(root.videos) or root.folders
    names = [_ytc_name(path.name) for path in paths]
    if names.count(None) >= len(names) / 2:
        return None
    starts, clips = _ytc_starts(root), []
    for path, name in zip(paths, names, strict=True):
        if name is None:
            raise InputError(f"Expected YTC clips like 0188_03_021_al_pacino.avi; found {path}.")
        content = content_of(path)
        if isinstance(content, Video | Images):
            content = replace(content, start=starts.get(name))
        clips.append(Clip(name, name.split("/")[0], str(path), content))
    return _found("ytc", clips, root.paths(root.images))


def read_honda(root: Listing, request: Request) -> Found | None:
    training = root.folder("train(ing)?" if request.layout else "training")
    if not training or not (request.layout or listing(training).folder("videos")):
        return None
    clips, ignored = [], []
    for part in root.folders:
        videos = listing(listing(part).folder("videos") or part)
        people = list(map(listing, videos.folders))
        named = [(re.sub(r"[\d_ -]+$", "", p.stem), p) for p in videos.paths(videos.videos)]
        named += [(one.path.name, p) for one in people for p in one.paths(one.videos)]
        ignored += [one.path for one in people if not one.videos] if named else [part]
        for name, path in named:
            subject = name.lower()
            clip = f"{subject}/{part.name.lower()}_{path.stem}"
            clips.append(Clip(clip, subject, str(path), Video(str(path))))
    if not clips:
        found = ", ".join(map(str, ignored[:3]))
        raise InputError(
            f"Expected {training}/videos/<name>/<name>.avi; found no video in {found}."
        )
    return _found("honda", sorted(clips, key=lambda clip: clip.subject), ignored)


def _frontal_camera(walks: list[Listing]) -> str:
    """The camera that sees the most faces in a few frames of a few walks."""
    faces = dict.fromkeys(sorted({camera.name for walk in walks for camera in walk.folders}), 0)
    if len(faces) > 1:
        recipe = Recipe("detect", max_frames=4)
        for walk in walks[:: max(len(walks) // 4, 1)]:
            for camera in walk.folders:
                if listing(camera).images:
                    faces[camera.name] += len(content_of(camera).prepare(recipe, True).numbers)
    return max(faces, key=faces.__getitem__, default="")


def read_mobo(root: Listing, request: Request) -> Found | None:
    if inner := root.folder("moboJpg"):
        root = listing(inner)
    if not any(listing(person).folder("slowWalk|fastWalk") for person in root.folders[:3]):
        return None
    folders = [folder for person in root.folders for folder in listing(person).folders]
    walks = [listing(folder) for folder in folders if re.fullmatch(_WALKS, folder.name, re.I)]
    camera = _frontal_camera(walks)
    ignored = [f for f in folders if not re.fullmatch(f"{_WALKS}|bgImage", f.name, re.I)]
    clips = []
    for walk in walks:
        subject, frames = walk.path.parent.name, walk.path / camera
        if frames.is_dir():
            name = f"{subject}/{walk.path.name}"
            clips.append(Clip(name, subject, str(frames), content_of(frames)))
        else:
            ignored.append(walk.path)
    chosen = f"The paper names no camera; {camera} is used, which shows the most faces."
    return _found("mobo", clips, ignored, *([chosen] if camera else []))
