"""A store's frame arrays: one writer each, and uncompressed, so that a set is a byte range.

The zarr library reads a whole chunk for one set, and with chunks as small as sets it is slower at
everything else (benchmarks/chunks.py). It would also leave the files open to other users.
"""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import fsspec
import numpy as np

from sfdl_dask.data.sets import Source, read_together
from sfdl_dask.data.store.commit import read_group
from sfdl_dask.errors import InputError
from sfdl_dask.runtime.storage import array_digest, without_secrets, write_atomically

CHUNK_BYTES = 4 << 20


@dataclass(frozen=True, slots=True)
class Part:
    """The Zarr array at `store`/`path`, chunked along its frames alone."""

    store: str
    path: str
    dtype: str
    frame_shape: tuple[int, ...]
    chunk_frames: int

    @classmethod
    def of(cls, store: str, entry: dict[str, Any]) -> "Part":
        shape = tuple(entry["frame_shape"])
        return cls(store, entry["path"], entry["dtype"], shape, entry["chunk_frames"])

    @property
    def frame_bytes(self) -> int:
        return math.prod(self.frame_shape) * np.dtype(self.dtype).itemsize


def _chunk_key(path: str, chunk: int, frame_shape: Sequence[int]) -> str:
    return f"{path}/c.{chunk}{'.0' * len(frame_shape)}"


def write_part(store: str, path: str, frames: np.ndarray) -> dict[str, Any]:
    """Write one frame array, and return its entry for the commit record."""
    chunk_frames = math.ceil(len(frames) / math.ceil(frames.nbytes / CHUNK_BYTES))
    for chunk, start in enumerate(range(0, len(frames), chunk_frames)):
        content = frames[start : start + chunk_frames].tobytes()
        padded = content.ljust(chunk_frames * frames[0].nbytes, b"\0")
        write_atomically(f"{store}/{_chunk_key(path, chunk, frames.shape[1:])}", padded, store)
    metadata = {
        "zarr_format": 3,
        "node_type": "array",
        "shape": frames.shape,
        "data_type": frames.dtype.name,
        "fill_value": 0,
        "chunk_grid": {
            "name": "regular",
            "configuration": {"chunk_shape": (chunk_frames, *frames.shape[1:])},
        },
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}],
        "dimension_names": ("frame", *frame_dimensions(frames.shape[1:])),
    }
    write_atomically(f"{store}/{path}/zarr.json", json.dumps(metadata).encode(), store)
    return {
        "path": path,
        "dtype": frames.dtype.str,
        "frame_shape": list(frames.shape[1:]),
        "chunk_frames": chunk_frames,
    }


def frame_dimensions(frame_shape: Sequence[int]) -> tuple[str, ...]:
    return ("y", "x", "channel")[: len(frame_shape)] if len(frame_shape) > 1 else ("feature",)


@dataclass(frozen=True, slots=True)
class StoredSet:
    """Consecutive frames of a part, and the digest that they must have."""

    part: Part
    start: int
    size: int
    digest: str
    name: str

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.size, *self.part.frame_shape[:2])

    def read(self) -> np.ndarray:
        return read_stored([self])[0]

    def ranges(self) -> Iterator[tuple[str, int, int]]:
        """The chunk files that hold the set, each with a range of bytes."""
        part, stop = self.part, self.start + self.size
        step, width = part.chunk_frames, part.frame_bytes
        for chunk in range(self.start // step, (stop - 1) // step + 1):
            key = _chunk_key(part.path, chunk, part.frame_shape)
            yield (
                key,
                max(self.start - chunk * step, 0) * width,
                min(stop - chunk * step, step) * width,
            )

    def damaged(self, cause: str) -> InputError:
        store = without_secrets(self.part.store)
        return InputError(f"{store} is damaged: set {self.name} {cause}.")


def read_stored(sets: Sequence[StoredSet]) -> list[np.ndarray]:
    """The frames of sets of one store, checked against their digests."""
    arrays = [np.empty((one.size, *one.part.frame_shape), one.part.dtype) for one in sets]
    pieces = []
    for stored, array in zip(sets, arrays, strict=True):
        room = array.data.cast("B")
        for key, start, stop in stored.ranges():
            pieces.append(_Piece(stored, key, start, room[: stop - start]))
            room = room[stop - start :]
    store = sets[0].part.store
    (_fill_from_url if "://" in store else _fill_from_disk)(store, pieces)
    for stored, array in zip(sets, arrays, strict=True):
        if array_digest(array) != stored.digest:
            raise stored.damaged(f"has changed in {stored.part.path}")
    return arrays


@read_together.register
def _read_if_of_one_store(first: StoredSet, sources: Sequence[Source]) -> list[np.ndarray]:
    same = [s for s in sources if isinstance(s, StoredSet) and s.part.store == first.part.store]
    return read_stored(same) if len(same) == len(sources) else [s.read() for s in sources]


@dataclass(slots=True)
class _Piece:
    owner: StoredSet
    key: str
    start: int
    room: memoryview

    def missing(self) -> Exception:
        store = self.owner.part.store
        if (record := read_group(store)) is None:
            return out_of_sight(store)
        if self.owner.part.path not in (part["path"] for part in record.get("parts", ())):
            shown = without_secrets(store)
            return InputError(f"{shown} was overwritten after it was opened. Open it again.")
        return self.owner.damaged(f"needs the chunk {self.key}, which is missing or cut short")


def out_of_sight(store: str) -> OSError:
    from sfdl_dask.runtime.cluster.checks import ClusterError

    return ClusterError(
        f"The store {without_secrets(store)} cannot be seen from where its frames are handled. "
        "Every worker needs it at that path or URL."
    )


def _fill_from_disk(store: str, pieces: list[_Piece]) -> None:
    for piece in pieces:
        try:
            with open(f"{store}/{piece.key}", "rb") as chunk:  # noqa: PTH123
                chunk.seek(piece.start)
                filled = chunk.readinto(piece.room)
        except FileNotFoundError:
            filled = 0
        if filled < len(piece.room):
            raise piece.missing()


def _fill_from_url(store: str, pieces: list[_Piece]) -> None:
    """One concurrent call, with one request for each run of adjacent pieces."""
    runs: list[list[_Piece]] = []
    for piece in sorted(pieces, key=lambda piece: (piece.key, piece.start)):
        last = runs[-1][-1] if runs else None
        if last and last.key == piece.key and last.start + len(last.room) == piece.start:
            runs[-1].append(piece)
        else:
            runs.append([piece])
    fs, root = fsspec.url_to_fs(store)
    starts = [run[0].start for run in runs]
    stops = [run[-1].start + len(run[-1].room) for run in runs]
    answers = fs.cat_ranges([f"{root}/{run[0].key}" for run in runs], starts, stops)
    for run, start, stop, answer in zip(runs, starts, stops, answers, strict=True):
        if isinstance(answer, Exception) and not isinstance(answer, FileNotFoundError):
            raise answer
        if isinstance(answer, Exception) or len(answer) < stop - start:
            raise run[0].missing()
        origin = start if len(answer) == stop - start else 0  # some servers ignore the range
        for piece in run:
            piece.room[:] = memoryview(answer)[piece.start - origin :][: len(piece.room)]
