"""Sets whose frames are image files."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from sfdl_dask.data.files import frame_numbers, listing, natural, stamp
from sfdl_dask.data.ingest.arrays.frames import Levels
from sfdl_dask.data.ingest.clips import Content, Prepared, Unreadable
from sfdl_dask.data.ingest.pictures.boxes import Box
from sfdl_dask.data.ingest.pictures.cropping import allowed_shrink, crop_faces, is_scene
from sfdl_dask.data.ingest.pictures.decoding import decode, deep_values, image_size
from sfdl_dask.data.ingest.pictures.picture import Picture
from sfdl_dask.data.ingest.pictures.tracking import Origin, Point
from sfdl_dask.data.recipe import FACE_SIDE, Recipe, Size, check_set_size
from sfdl_dask.data.views import evenly


def is_odd(size: Size, usual: Size | None) -> bool:
    """Whether a picture may be a scene, and is larger and of other proportions than the `usual`."""
    if usual is None or not is_scene(size, FACE_SIDE):
        return False
    larger, wider = math.prod(size) / math.prod(usual), size[1] / size[0] * usual[0] / usual[1]
    return (larger > 1 and wider > 1.25) or (larger > 6 and abs(wider - 1) > 0.1)


@dataclass(frozen=True)
class Images(Content):
    """`count` files in `folder`. Without `names`, the worker lists the folder's images itself.

    `contents` holds the files' bytes where they come out of an archive.
    """

    folder: str
    count: int
    names: list[str] | None = None
    boxes: list[Box | None] | None = None
    contents: list[bytes] | None = None
    start: Point | None = None
    origin: Origin = "unknown"
    usual: Size | None = None  # of the source's pictures, if those that are odd must be refused

    def __post_init__(self) -> None:
        check_set_size(self.count, self.folder or (self.names or [""])[0])

    @classmethod
    def of(cls, paths: list[Path], boxes: list[Box | None] | None = None) -> "Images":
        return cls("", len(paths), list(map(str, paths)), boxes)

    @property
    def length(self) -> int:
        return self.count

    @property
    def held_bytes(self) -> int:
        return sum(map(len, self.contents or ()))

    def _names(self) -> list[str]:
        names = self.names
        if names is None:
            names = sorted(listing(Path(self.folder)).images, key=natural)
        if not names:
            raise Unreadable(self.folder, "the set is empty")
        return names

    def only(self, positions: Sequence[int], names: list[str] | None = None) -> "Images":
        """Some of the files. `names` saves listing the folder again."""

        def chosen(values: list[Any] | None) -> Any:
            return values and [values[i] for i in positions]

        return replace(
            self, count=len(positions), names=chosen(names or self._names()),
            boxes=chosen(self.boxes), contents=chosen(self.contents),
        )  # fmt: skip

    def one_by_one(self) -> list[tuple[str, "Images"]]:
        """Each file's path, and the file as a set by itself."""
        names = self._names()
        return [(self._path(name), self.only([i], names)) for i, name in enumerate(names)]

    def _path(self, name: str) -> str:
        return f"{self.folder}/{name}" if self.folder else name

    def _content(self, position: int, path: str) -> bytes:
        if self.contents:
            return self.contents[position]
        try:
            with open(path, "rb", buffering=0) as file:  # noqa: PTH123
                return file.readall()
        except OSError as error:
            raise Unreadable(path, error.strerror) from error

    def fingerprint(self) -> Any:
        if self.contents:
            files: Any = [self.names, hashlib.sha256(b"".join(self.contents)).hexdigest()]
        else:
            names = self.names or sorted(listing(Path(self.folder)).images)
            files = [stamp(self._path(name)) for name in names]
        return [self.folder, files, self.boxes, self.start, self.origin, self.usual]

    def frame_size(self) -> Size | None:
        """The middle one of a few pictures' sizes, so that one unusual picture decides nothing."""
        names, sizes = self._names(), []
        for i in evenly(len(names), 3).tolist():
            with suppress(Unreadable):  # reported, or skipped, when its turn comes
                sizes.append(image_size(self._content(i, path := self._path(names[i])), path))
        sizes = sorted((size for size in sizes if not is_odd(size, self.usual)), key=math.prod)
        return sizes[len(sizes) // 2] if sizes else None

    def _levels(self, names: list[str]) -> Levels:
        """One black and one white for all the set's pictures that have more than 8 bits."""

        def deep() -> Iterator[np.ndarray]:
            for i, path in enumerate(map(self._path, names)):
                with suppress(Unreadable):
                    if (values := deep_values(self._content(i, path), path)) is not None:
                        yield values

        return Levels.of(deep())

    def prepare(self, recipe: Recipe, skip_bad: bool) -> Prepared:
        names, skipped = self._names(), []
        levels = cache(partial(self._levels, names))
        numbers = frame_numbers(names)

        def pictures() -> Iterator[Picture]:
            most = None if recipe.searches and not self.boxes else recipe.max_frames
            for i in evenly(len(names), most, centred=False).tolist():
                path, box = self._path(names[i]), self.boxes[i] if self.boxes else None
                try:
                    shrink = partial(allowed_shrink, recipe, box)
                    pixels, size = decode(
                        self._content(i, path), path, shrink, recipe.colour, levels
                    )
                    if self.usual and is_odd(size, self.usual):
                        raise Unreadable(
                            path,
                            f"it is {size[1]}x{size[0]} among faces of about {self.usual[1]}x"
                            f"{self.usual[0]} pixels, and may show a whole scene",
                        )
                except Unreadable as error:
                    if not skip_bad:
                        raise
                    skipped.append(error.entry())
                else:
                    yield Picture(numbers[i], size, path, pixels, box)

        prepared = crop_faces(pictures(), recipe, self.origin, self.start)
        prepared.skipped = skipped
        return prepared
