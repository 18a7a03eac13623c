"""`Sets`: what methods know about image sets. It is light, and reads frames only when asked."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, singledispatch
from typing import Any, Protocol, overload

import numpy as np

from sfdl_dask.data.names import is_gap
from sfdl_dask.errors import InputError
from sfdl_dask.runtime.storage import array_digest, digest

STILL = "still"  # the scenario of a photo; every other is a kind of video
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_FRAMES_READ_AHEAD = 1024


def grey(frames: np.ndarray) -> np.ndarray:
    """The luma of RGB frames. Grey frames and features pass unchanged."""
    if frames.ndim < 4:
        return frames
    # Channel by channel, since the rounding of a matrix product may depend on the array's size.
    luma = sum(frames[..., channel] * weight for channel, weight in enumerate(_LUMA))
    return np.rint(luma).astype(np.uint8) if frames.dtype == np.uint8 else np.asarray(luma)


class Source(Protocol):
    """Where one set's frames are."""

    @property
    def shape(self) -> tuple[int, ...]:
        """(frames, height, width) or (frames, features). Colour does not show here."""

    def read(self) -> np.ndarray:
        """The frames as they are kept: those in colour have a last axis of red, green and blue."""


@singledispatch
def read_together(first: Source, sources: Sequence[Source]) -> list[np.ndarray]:
    """The frames of sources that start with `first`. A kind of source can register a faster way."""
    return [source.read() for source in sources]


@dataclass(frozen=True)
class InMemory:
    frames: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.frames.shape[:3]

    def read(self) -> np.ndarray:
        return self.frames


@dataclass(frozen=True, eq=False)
class Sets:
    """Image sets, as a sequence of arrays that are read only when they are asked for.

    Iteration and an integer index give a set's grey frames or features. A slice, a mask or an
    array of positions gives `Sets`, so scikit-learn can split them without reading a frame.

    Attributes
    ----------
    names, subjects, scenarios, digests : ndarray
        One entry for each set. Subjects are "" where unknown.
    sources : sequence
        Where each set's frames are.
    recipe : dict
        How the frames were prepared.
    """

    names: np.ndarray
    subjects: np.ndarray
    scenarios: np.ndarray
    digests: np.ndarray
    sources: Sequence[Source]
    recipe: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.sources)

    @property
    def shape(self) -> tuple[int]:
        """The number of sets. Without it, scikit-learn would index them one by one."""
        return (len(self),)

    @overload
    def __getitem__(self, key: int | np.integer) -> np.ndarray: ...

    @overload
    def __getitem__(self, key: Sequence[int] | np.ndarray | slice) -> "Sets": ...

    def __getitem__(self, key: Any) -> "np.ndarray | Sets":
        chosen = np.arange(len(self))[key]
        return self.take(chosen) if chosen.ndim else grey(self.sources[int(chosen)].read())

    def __iter__(self) -> Iterator[np.ndarray]:
        for batch in self.batches(_FRAMES_READ_AHEAD):
            yield from batch.read()

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of frames in each set."""
        return np.array([source.shape[0] for source in self.sources], np.int64)

    @cached_property
    def frame_shapes(self) -> Counter[tuple[int, ...]]:
        """How many frames have each shape, in the order first seen."""
        frames: Counter[tuple[int, ...]] = Counter()
        for source in self.sources:
            frames[source.shape[1:]] += source.shape[0]
        return frames

    @cached_property
    def key(self) -> str:
        """A hash of everything that a fit can see."""
        return digest(self.digests, self.subjects, self.scenarios)

    def labelled(self) -> "Sets":
        """These sets, which are refused if one lacks its subject.

        Returns
        -------
        Sets
        """
        if "" in (subjects := self.subjects.tolist()):
            raise InputError(f"Set {self.names[subjects.index('')]} has no subject. Give labels.")
        return self

    def take(self, indices: Sequence[int] | np.ndarray | slice) -> "Sets":
        """Some of the sets, by position or by mask. No frame is copied.

        Parameters
        ----------
        indices : array-like or slice
            Positions, or a mask.

        Returns
        -------
        Sets
        """
        # A slice costs its own length, for callers that take each of very many sets in turn.
        if isinstance(indices, slice):
            chosen = np.arange(*indices.indices(len(self)))
        else:
            chosen = np.arange(len(self))[indices]
        return replace(
            self,
            names=self.names[chosen],
            subjects=self.subjects[chosen],
            scenarios=self.scenarios[chosen],
            digests=self.digests[chosen],
            sources=[self.sources[i] for i in chosen.tolist()],
        )

    def batches(self, frames: int) -> list["Sets"]:
        """Consecutive runs of whole sets, of about `frames` frames each.

        Parameters
        ----------
        frames : int
            The frames to aim for in a batch.

        Returns
        -------
        list of Sets
        """
        starts = (np.cumsum(self.sizes) - self.sizes) // frames
        return [self.take(starts == start) for start in np.unique(starts)]

    def read(self, *, colour: bool = False) -> list[np.ndarray]:
        """Read every set's frames.

        Parameters
        ----------
        colour : bool
            Give (frames, y, x, RGB) for sets that have colour. Otherwise all are grey.

        Returns
        -------
        list of ndarray
        """
        arrays = read_together(self.sources[0], self.sources) if len(self) else []
        return arrays if colour else list(map(grey, arrays))


def join(groups: Sequence[Sets]) -> Sets:
    """All the groups' sets in order, with the first group's recipe."""
    names, subjects, scenarios, digests = (
        np.concatenate([getattr(group, column) for group in groups])
        for column in ("names", "subjects", "scenarios", "digests")
    )
    sources = [source for group in groups for source in group.sources]
    return Sets(names, subjects, scenarios, digests, sources, groups[0].recipe)


def in_memory(arrays: Sequence[np.ndarray]) -> Sets:
    """Unlabelled sets, named by their positions."""
    return Sets(
        names=np.arange(len(arrays)).astype(str),
        subjects=np.full(len(arrays), ""),
        scenarios=np.full(len(arrays), "video"),
        digests=np.array([array_digest(array) for array in arrays]),
        sources=[InMemory(array) for array in arrays],
    )


def kind_of(frame_shape: Sequence[int]) -> str:
    """Images of any size can be compared after resizing; features of two lengths cannot."""
    return "images" if len(frame_shape) > 1 else f"{frame_shape[0]} features a frame"


def is_colour_photo(array: np.ndarray) -> bool:
    """Whether this is (height, width, channels), and not frames three or four pixels wide."""
    return array.ndim == 3 and array.shape[2] in (3, 4) and min(array.shape[:2]) >= 16


def listed(sets: Any) -> list[Any]:
    if isinstance(sets, Mapping) or not isinstance(sets, Iterable):
        raise InputError(f"Expected a list with an array for each set; got {type(sets).__name__}.")
    return list(sets)


def checked_frames(frames: Any, name: str) -> np.ndarray:
    if isinstance(frames, str | os.PathLike):
        raise InputError(f"Set {name} is a path. Give ingest one folder, or use read_probes.")
    try:
        array = np.asarray(frames)
    except ValueError as error:
        raise InputError(f"Set {name} has frames of different sizes.") from error
    if array.size == 0:
        raise InputError(f"Set {name} is empty.")
    known_shape = array.ndim in (2, 3) or array.shape[3:] == (3,)
    if not known_shape or array.dtype.kind not in "biuf" or is_colour_photo(array):
        raise InputError(
            f"Set {name} is {array.dtype} of shape {array.shape}. Expected numbers shaped "
            "(frames, height, width), in grey, (frames, height, width, 3) or (frames, features)."
        )
    if not np.isfinite(array).all():
        raise InputError(f"Set {name} holds NaN or infinite values.")
    return array


def one_for_each_set(values: Any, what: str, n_sets: int) -> np.ndarray:
    array = np.asarray(values)
    if array.shape != (n_sets,):
        raise InputError(f"There are {n_sets} sets, but {what} has shape {array.shape}.")
    # NumPy would turn a NaN among text into the text "nan".
    for i, value in enumerate(np.asarray(values, object)):
        if is_gap(value):
            raise InputError(f"Set {i} has {value} in {what}. Every set needs a value.")
    if array.dtype.kind == "S":
        return np.strings.decode(array, "utf-8", "backslashreplace")
    return array
