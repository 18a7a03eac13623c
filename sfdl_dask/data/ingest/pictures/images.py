"""Sets whose frames are image files."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from sfdl_dask.data.files import frame_numbers, listing, natural, stamp
from sfdl_dask.data.ingest.clips import Content, Prepared, Unreadable
from sfdl_dask.data.ingest.pictures.boxes import Box
from sfdl_dask.data.ingest.pictures.cropping import allowed_shrink, crop_faces
from sfdl_dask.data.ingest.pictures.decoding import decode
from sfdl_dask.data.ingest.pictures.picture import Picture
from sfdl_dask.data.ingest.pictures.tracking import Origin, Point
from sfdl_dask.data.recipe import Recipe, Size, check_set_size
from sfdl_dask.data.views import evenly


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

    def one_by_one(self) -> list[tuple[str, "Images"]]:
        """Each file's path, and the file as a set by itself."""

        def only(values: list[Any] | None, i: int) -> list[Any] | None:
            return values and [values[i]]

        return [
            (
                self._path(name),
                replace(
                    self, count=1, names=[name], boxes=only(self.boxes, i),
                    contents=only(self.contents, i),
                ),
            )
            for i, name in enumerate(self._names())
        ]  # fmt: skip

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
        return [self.folder, files, self.boxes, self.start, self.origin]

    def frame_size(self) -> Size | None:
        path = self._path(self._names()[0])
        return decode(self._content(0, path), path, lambda _: 8)[1]

    def prepare(self, recipe: Recipe, skip_bad: bool) -> Prepared:
        names, skipped = self._names(), []
        numbers = frame_numbers(names)

        def pictures() -> Iterator[Picture]:
            most = None if recipe.searches and not self.boxes else recipe.max_frames
            for i in evenly(len(names), most, centred=False).tolist():
                path, box = self._path(names[i]), self.boxes[i] if self.boxes else None
                try:
                    shrink = partial(allowed_shrink, recipe, box)
                    pixels, size = decode(self._content(i, path), path, shrink, recipe.colour)
                except Unreadable as error:
                    if not skip_bad:
                        raise
                    skipped.append(error.entry())
                else:
                    yield Picture(numbers[i], size, path, pixels, box)

        prepared = crop_faces(pictures(), recipe, self.origin, self.start)
        prepared.skipped = skipped
        return prepared
