"""Folder trees: subject/set/image, subject/clip.mov, subject/set.npy and subject/photo."""

import re
from dataclasses import replace
from pathlib import Path

from sfdl_dask.data.files import ARRAYS, IMAGES, VIDEOS, Listing, listing, suffix
from sfdl_dask.data.ingest.clips import Clip, Content, Found
from sfdl_dask.data.ingest.pictures.containers import is_video
from sfdl_dask.data.ingest.pictures.images import Images
from sfdl_dask.data.ingest.pictures.video import Video
from sfdl_dask.data.ingest.readers.numpy_files import ArrayFiles
from sfdl_dask.data.sets import STILL
from sfdl_dask.errors import InputError

_ROLES = re.compile(r"train(ing)?|test(ing)?|val(id(ation)?)?|gallery|probes?", re.I)
_EXPECTED = "Expected subject/set/image, subject/clip.mp4 or subject/photo.jpg"


def content_of(path: Path) -> Content:
    """One set from an image, a video, an array file or a folder of frames."""
    if path.is_dir():
        inside = listing(path)
        if inside.arrays and not inside.images:
            return ArrayFiles(list(map(str, inside.paths(inside.arrays))))
        return Images(str(path), len(inside.images))
    if suffix(path.name) in ARRAYS:
        return ArrayFiles([str(path)])
    if suffix(path.name) in IMAGES:
        return Images.of([path])
    if suffix(path.name) in VIDEOS or is_video(path):
        return Video(str(path))
    raise InputError(f"{path} is not an image, a video, an array file or a folder of frames.")


def media_listing(folder: Path) -> Listing:
    """A folder's entries, with videos told by their content too."""
    found = listing(folder)
    videos = [name for name in found.others if is_video(folder / name)]
    return replace(found, videos=found.videos + videos, others=list({*found.others} - {*videos}))


def _file_clips(folder: Listing, names: list[str], prefix: str, subject: str) -> list[Clip]:
    """A set for each file, named without its extension unless two would then be alike."""
    paths = folder.paths(names)
    distinct = len({path.stem for path in paths} | {f.name for f in folder.folders})
    short = distinct == len(paths) + len(folder.folders)
    return [
        Clip(
            prefix + (path.stem if short else path.name),
            subject,
            str(path),
            content_of(path),
            STILL if suffix(path.name) in IMAGES else "video",
        )
        for path in paths
    ]


def _set_folder(folder: Listing, subject: str, ignored: list[str]) -> list[Clip]:
    name, source = f"{subject}/{folder.path.name}", str(folder.path)
    for deeper in map(listing, folder.folders):
        if deeper.media or deeper.folders:
            raise InputError(
                f"{deeper.path} lies too deep to tell which folder is the subject. {_EXPECTED}. "
                "Ingest the folder that holds the subjects, or list the files in a manifest."
            )
    clips = _file_clips(folder, folder.videos, f"{name}/", subject)
    unused = folder.others + (folder.arrays if folder.images else [])
    ignored += map(str, folder.paths(unused) + folder.folders)
    if folder.images or not (folder.media or folder.others or folder.folders):
        still = re.fullmatch("stills?", folder.path.name, re.I)
        images = Images(source, len(folder.images))
        clips.append(Clip(name, subject, source, images, STILL if still else "video"))
    elif folder.arrays:
        clips.append(Clip(name, subject, source, content_of(folder.path)))
    return clips


def _subject_folder(folder: Listing, ignored: list[str]) -> list[Clip]:
    subject = folder.path.name
    clips = [c for f in folder.folders for c in _set_folder(media_listing(f), subject, ignored)]
    ignored += map(str, folder.paths(folder.others))
    if len(folder.images) > 1 and not (clips or folder.videos):
        ignored += map(str, folder.paths(folder.arrays))
        source = str(folder.path)
        return [Clip(subject, subject, source, Images(source, len(folder.images), origin="album"))]
    if not (clips or folder.media or folder.others):
        ignored.append(str(folder.path))
    return _file_clips(folder, folder.media, f"{subject}/", subject) + clips


def read_tree(root: Listing) -> Found:
    """Photos beside a subject's clips are stills. Photos by themselves are the subject's set."""
    if root.folders and all(_ROLES.fullmatch(folder.name) for folder in root.folders):
        names = ", ".join(folder.name for folder in root.folders)
        raise InputError(
            f"The folders of {root.path} ({names}) do not look like subjects. {_EXPECTED}. "
            "Ingest one of them, and add another with --append."
        )
    ignored = list(map(str, root.paths(root.media + root.others)))
    clips = [clip for f in root.folders for clip in _subject_folder(media_listing(f), ignored)]
    if not clips:
        example = f", only files such as {ignored[0]}" if ignored else ""
        raise InputError(f"{root.path} holds no images, videos or arrays{example}. {_EXPECTED}.")
    return Found("tree", clips, ignored=ignored)
