"""YouTube Faces, unpacked or straight from its tar archive."""

import hashlib
import lzma
import re
import tarfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby
from pathlib import Path, PurePosixPath
from typing import Any

from sfdl_dask.data.experiment import Experiment
from sfdl_dask.data.files import IMAGES, Listing, is_clutter, listing, natural, stamp, suffix
from sfdl_dask.data.ingest.arrays.frames import Array
from sfdl_dask.data.ingest.arrays.limits import check_frames
from sfdl_dask.data.ingest.arrays.matlab import MatFile
from sfdl_dask.data.ingest.clips import Clip, Content, Found, Prepared, Request, Unreadable
from sfdl_dask.data.ingest.lists import read_pairs
from sfdl_dask.data.ingest.pictures.boxes import Box
from sfdl_dask.data.ingest.pictures.cropping import YTF_MARGIN
from sfdl_dask.data.ingest.pictures.images import Images
from sfdl_dask.data.ingest.tables import lines, number, read_text
from sfdl_dask.data.published import PUBLISHED, published_experiment
from sfdl_dask.data.recipe import Recipe, check_set_size
from sfdl_dask.errors import InputError

# In order of preference.
FOLDERS: dict[str, str] = {
    "ytf": "aligned_images_DB",
    "ytf-frames": "frame_images_DB",
    **dict.fromkeys(("ytf-lbp", "ytf-fplbp", "ytf-cslbp"), "descriptors_DB"),
}
_MAX_FOLDER_BYTES = 500_000_000  # for the frames of a video, or the descriptors of a person
_MAX_HEADER_BYTES = 1_000_000
_DAMAGE = (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, OSError, RecursionError)
_BOXES = ".labeled_faces.txt"
_PAIR_LIST = re.compile(r"meta_and_splits\.mat|.*splits.*\.txt", re.I)
_DESCRIPTORS = re.compile(r"(aligned_)?video_(\d+)\.mat", re.I)

Files = dict[str, bytes]  # by name: the content from an archive, or b"" for a file on disk


@dataclass(frozen=True)
class Descriptors(Content):
    path: str
    variable: str
    content: bytes = b""

    length = 180  # the mean of YTF's videos

    @property
    def held_bytes(self) -> int:
        return len(self.content)

    def fingerprint(self) -> Any:
        return [stamp(self.path), self.variable, hashlib.sha256(self.content).hexdigest()]

    def prepare(self, recipe: Recipe, skip_bad: bool) -> Prepared:
        file = MatFile(Path(self.path), self.content)
        if self.variable not in file.outline:
            raise Unreadable(self.path, f"expected {self.variable}, found {list(file.outline)}")
        check_frames(file.outline[self.variable].T.shape, self.path)
        columns = file.load([self.variable])[self.variable]
        return Array.of(columns.T, self.path).prepare(recipe, skip_bad)


def _boxes(path: Path, content: bytes | None = None) -> dict[str, Box]:
    """A person's boxes by `video/file`. Rows give the centre, not a corner."""
    boxes = {}
    for place, fields in lines(read_text(path, content), path):
        if len(fields) < 6:
            raise InputError(f"{place}: expected a path, 0, x, y, width and height; got {fields}.")
        key = "/".join(re.split(r"[\\/]", fields[0])[-2:]).lower()
        boxes[key] = Box(*(number(field, place) for field in fields[2:6]))
    return boxes


def _video(folder: Path, files: Files, boxes: dict[str, Box] | None, ignored: list[str]) -> Clip:
    names, chosen = sorted(files, key=natural), None
    if boxes is not None:
        box = {name: boxes.get(f"{folder.name}/{name}".lower()) for name in names}
        ignored += (str(folder / name) for name in names if not box[name])
        names = [name for name in names if box[name]]
        chosen = [box[name] for name in names]
    contents = [files[name] for name in names] if any(files.values()) else None
    images = Images(str(folder), len(names), names, chosen, contents)
    return Clip(f"{folder.parent.name}/{folder.name}", folder.parent.name, str(folder), images)


def _descriptor_clips(person: Path, files: Files, layout: str) -> Iterator[Clip]:
    """The aligned video's descriptors where both kinds are there."""
    matches = [m for name in sorted(files, reverse=True) if (m := _DESCRIPTORS.fullmatch(name))]
    variable = f"VID_DESCS_{layout.removeprefix('ytf-').upper()}"
    for video, name in sorted({int(match[2]): match[0] for match in matches}.items()):
        content = Descriptors(str(person / name), variable, files[name])
        yield Clip(f"{person.name}/{video}", person.name, content.path, content)


def _found(
    layout: str,
    request: Request,
    clips: Iterator[Clip],
    pair_lists: dict[Path, bytes | None],
    ignored: list[str],
) -> Found:
    crop = {"ytf": "central", "ytf-frames": "boxes"}.get(layout)
    how = {
        "central": f"Faces are the central 1/{YTF_MARGIN} of the aligned frames",
        "boxes": "Faces are cropped by the boxes in labeled_faces.txt",
        "detect": "Faces are found by detection",
        "cropped": "Frames are used whole",
        None: f"Frames are YTF's {layout.removeprefix('ytf-').upper()} descriptors",
    }[crop and (request.crop or crop)]

    def experiment(_: list[str]) -> Experiment:
        # The paper used the original labels, so the corrected list is the last choice.
        order = sorted(pair_lists, key=lambda path: ("corrected" in path.name.lower(), path.name))
        lists = {path.name: read_pairs(path, pair_lists[path]) for path in order[:1]}
        departure = f"{how}; the paper crops by eye coordinates, which YTF does not include."
        return published_experiment("ytf", departure, pair_lists=lists)

    defaults = {"crop": crop, "size": PUBLISHED["ytf"].size} if crop else {}
    return Found(layout, clips, defaults, experiment, ignored)


def _choices(request: Request) -> list[str]:
    return [request.layout] if request.layout in FOLDERS.keys() - {"ytf"} else list(FOLDERS)


def read_ytf(root: Listing, request: Request) -> Found | None:
    for layout in _choices(request):
        name = FOLDERS[layout]
        if folder := root.path if root.path.name.lower() == name.lower() else root.folder(name):
            break
    else:
        return None
    ignored: list[str] = []

    def clips() -> Iterator[Clip]:
        for person in map(listing, listing(folder).folders):
            if name == "descriptors_DB":
                yield from _descriptor_clips(person.path, dict.fromkeys(person.others, b""), layout)
                continue
            boxes = None
            if layout == "ytf-frames" and not request.crop:
                boxes = _boxes(folder / f"{person.path.name}{_BOXES}")
            ignored.extend(map(str, person.paths(person.media)))
            for video in person.folders:
                yield _video(video, dict.fromkeys(listing(video).images, b""), boxes, ignored)

    top = listing(folder.parent)
    places = [top, *([listing(meta)] if (meta := top.folder("meta_data")) else [])]
    lists = [
        p for place in places for p in place.paths(place.others) if _PAIR_LIST.fullmatch(p.name)
    ]
    return _found(layout, request, clips(), dict.fromkeys(lists), ignored)


class _Member(tarfile.TarInfo):
    """tarfile reads a long name or a list of attributes whole, whatever length it declares."""

    def _proc_member(self, archive: tarfile.TarFile) -> Any:  # its hook for subclasses
        if not self.isfile() and self.size > _MAX_HEADER_BYTES:
            raise InputError(
                f"{archive.name!s} has a header of {self.size:,} bytes, and the limit is "
                f"{_MAX_HEADER_BYTES:,}."
            )
        return super()._proc_member(archive)  # type: ignore[misc]


def _members(path: Path, wanted: Callable[[PurePosixPath], object]) -> Iterator[tuple[Path, bytes]]:
    """One pass over an archive. Nothing is extracted, so its names never reach the disk."""
    folder, held, files = None, 0, 0  # a folder's files are kept until it ends
    try:
        with tarfile.open(path, tarinfo=_Member) as archive:
            while member := archive.next():
                vars(archive)["members"].clear()  # tarfile would remember all 1.2 million
                inner = PurePosixPath(member.name.lstrip("/"))
                if any(map(is_clutter, inner.parts)) or not (member.isfile() and wanted(inner)):
                    continue
                if inner.parent != folder:
                    folder, held, files = inner.parent, 0, 0
                held, files = held + member.size, files + 1
                check_set_size(files, str(path / folder))
                if held > _MAX_FOLDER_BYTES:
                    raise InputError(
                        f"{path / folder} holds {held / 1e6:,.0f} MB or more. The limit for one "
                        f"folder of an archive is {_MAX_FOLDER_BYTES / 1e6:.0f} MB: unpack it."
                    )
                if file := archive.extractfile(member):
                    yield path / inner, file.read()
            # tarfile ends quietly at a cut or damaged header; a whole archive ends in zeros.
            stream: Any = archive.fileobj
            tail = stream.read(1 << 24)
            if not tail or any(tail[:512]):
                raise EOFError("it ends early")
    except _DAMAGE as error:
        raise InputError(f"The archive {path} is cut short or damaged: {error}.") from error


def _archived_clips(
    path: Path, layout: str, request: Request, lists: dict[Path, bytes | None], ignored: list[str]
) -> Iterator[Clip]:
    descriptors = FOLDERS[layout] == "descriptors_DB"
    box_files = {}
    if boxed := layout == "ytf-frames" and not request.crop:  # they may follow their frames
        texts = _members(path, lambda inner: inner.name.endswith(_BOXES))
        box_files = {file.name.removesuffix(_BOXES): content for file, content in texts}

    def wanted(inner: PurePosixPath) -> object:
        depth, kinds = (3, {".mat"}) if descriptors else (4, IMAGES)
        inside = inner.parts[-depth:][0] == FOLDERS[layout] and len(inner.parts) >= depth
        return (inside and suffix(inner.name) in kinds) or _PAIR_LIST.fullmatch(inner.name)

    def frames() -> Iterator[tuple[Path, bytes]]:
        for file, content in _members(path, wanted):
            if _PAIR_LIST.fullmatch(file.name):
                lists[file] = content
            else:
                yield file, content

    seen = set()
    for folder, members in groupby(frames(), lambda member: member[0].parent):
        if folder in seen:
            raise InputError(f"The files of {folder} are scattered in the archive. Unpack it.")
        seen.add(folder)
        files, person = {file.name: content for file, content in members}, folder.parent.name
        if descriptors:
            yield from _descriptor_clips(folder, files, layout)
        elif boxed and not box_files.get(person):
            raise InputError(f"{path} has frames of {person}, but no {person}{_BOXES}.")
        else:
            boxes = _boxes(path / f"{person}{_BOXES}", box_files[person]) if boxed else None
            yield _video(folder, files, boxes, ignored)


def read_ytf_archive(path: Path, request: Request) -> Found:
    for layout in _choices(request)[:3]:
        lists: dict[Path, bytes | None] = {}
        ignored: list[str] = []
        clips = _archived_clips(path, layout, request, lists, ignored)
        if first := next(clips, None):
            return _found(layout, request, chain([first], clips), lists, ignored)
    folders = " or ".join(dict.fromkeys(FOLDERS[layout] for layout in _choices(request)))
    raise InputError(f"{path} has no {folders}. Only YTF is read from an archive; unpack others.")
