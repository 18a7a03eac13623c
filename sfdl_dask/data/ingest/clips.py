"""Sets as readers find them, before their frames are decoded."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sfdl_dask.data.experiment import Experiment
from sfdl_dask.data.files import as_name
from sfdl_dask.data.recipe import Recipe, Size
from sfdl_dask.data.sets import STILL
from sfdl_dask.errors import InputError
from sfdl_dask.runtime.storage import Location, array_digest


class Unreadable(InputError):
    """A file is truncated or cannot be decoded: what --skip-bad skips."""

    def __init__(self, path: str, reason: object) -> None:
        super().__init__(path, str(reason))
        self.path, self.reason = path, str(reason).rstrip(".")

    def __str__(self) -> str:
        return f"Cannot read {self.path}: {self.reason}."

    def entry(self) -> dict[str, str]:
        return {"path": as_name(self.path), "reason": self.reason}


@dataclass
class Prepared:
    """A set's frames as they are stored, their numbers in the source, and what was left out."""

    frames: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint8))
    numbers: list[int] = field(default_factory=list)
    skipped: list[dict[str, str]] = field(default_factory=list)
    without_face: int = 0
    read: int = 0  # pictures, where they are counted
    others: list[np.ndarray] = field(default_factory=list)  # a few frames of each other person


class Content(ABC):
    """A set's undecoded frames. It travels to the worker that prepares them."""

    @property
    @abstractmethod
    def length(self) -> int:
        """About how many frames there are."""

    @property
    def held_bytes(self) -> int:
        """The data that travels with it, as opposed to files that the worker opens."""
        return 0

    def frame_size(self) -> Size | None:
        """The frames' size, if they are pictures that have to be decoded."""
        return None

    @abstractmethod
    def fingerprint(self) -> Any:
        """JSON values that change when the frames do."""

    @abstractmethod
    def prepare(self, recipe: Recipe, skip_bad: bool) -> Prepared: ...


@dataclass(frozen=True)
class Ready(Content):
    """A set that is prepared already, or only a note of why there is none."""

    prepared: Prepared

    @property
    def length(self) -> int:
        return len(self.prepared.numbers)

    @property
    def held_bytes(self) -> int:
        return self.prepared.frames.nbytes

    def fingerprint(self) -> Any:
        arrays = {"frames": array_digest(self.prepared.frames), "others": len(self.prepared.others)}
        return vars(self.prepared) | arrays

    def prepare(self, recipe: Recipe, skip_bad: bool) -> Prepared:
        return self.prepared


@dataclass(frozen=True)
class Clip:
    """A set to be. Without a name, it is numbered within its subject."""

    name: str
    subject: str
    source: str
    content: Content
    scenario: str = "video"

    def __post_init__(self) -> None:
        for text in ("name", "subject", "source", "scenario"):
            object.__setattr__(self, text, as_name(getattr(self, text)))
        if self.scenario.lower() in (STILL, "stills"):
            object.__setattr__(self, "scenario", STILL)


@dataclass(frozen=True)
class Request:
    """The user's choices about a source. `crop` is "detect", "cropped" or None."""

    layout: str | None = None
    crop: str | None = None
    size: Size | None = None
    labels: Any = None
    variables: list[str] = field(default_factory=list)
    axes: str | None = None
    exclude: list[str] = field(default_factory=list)
    sets_of: int | None = None
    splits: Any = None
    pairs: Location | None = None
    skip_bad: bool = False


@dataclass(frozen=True)
class Found:
    """What a reader makes of a source. `clips` may be a stream, to be consumed once.

    `defaults` are fields of the recipe. `experiment` is called after the stream has ended, with
    every clip's subject. `ignored` lists files that belong to no set.
    """

    layout: str
    clips: Iterable[Clip]
    defaults: dict[str, Any] = field(default_factory=dict)
    experiment: Callable[[list[str]], Experiment] = lambda _: Experiment()
    ignored: list[str] = field(default_factory=list)


def runs(items: Iterable[Any], share: Callable[[Any], float]) -> Iterator[list[Any]]:
    """Consecutive items, cut wherever their shares add up to one."""
    run, total = [], 0.0
    for item in items:
        run.append(item)
        total += share(item)
        if total >= 1:
            yield run
            run, total = [], 0.0
    if run:
        yield run
