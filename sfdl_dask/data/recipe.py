"""How frames are prepared. Stores and models hold a recipe, so probes are prepared alike."""

import math
from dataclasses import asdict, dataclass, fields
from numbers import Integral, Real
from typing import Any

import numpy as np

from sfdl_dask.data.networks.files import Network
from sfdl_dask.errors import InputError

Size = tuple[int, int]  # height and width

MAX_PIXELS = 120_000_000  # of an image or a video frame
MAX_SET_FRAMES = 100_000
MAX_STORED_SIDE = 1024

FACE_SIDE = 256  # a photo with a longer side may be a whole scene
DETECTED_SIZE, ALIGNED_SIZE = (64, 64), (112, 112)
LARGEST_DEFAULT_SIDE = 128
VIDEO_RATE, VIDEO_FRAMES = 10.0, 400


@dataclass(frozen=True)
class Recipe:
    """`crop` says where the face is in an image.

    none     the image is the face; video, and photos with a side above `face_side`, are refused
    cropped  the user said that images and video frames are faces
    detect   `detector` finds it: Viola-Jones if None, or a YuNet file with `detector_digest`
    auto     scenes are searched as for detect, and smaller images are the face
    boxes    the data gives a box
    central  the middle of YTF's aligned frames

    With a `network`, which is "sface" or an ONNX file, faces are aligned by YuNet's landmarks and
    kept in colour, and `detector` None is the published YuNet.
    """

    crop: str = "none"
    size: Size | None = None
    face_side: int = FACE_SIDE
    detector: str | None = None
    detector_digest: str | None = None
    rate: float = VIDEO_RATE  # frames taken from a second of video; 0 takes all
    max_frames: int | None = None  # None: VIDEO_FRAMES of a video, and every image
    network: str | None = None
    network_digest: str | None = None
    fallback: str | None = None  # why there is no network, if the default one could not be had

    def __post_init__(self) -> None:
        if self.size is not None:
            if np.shape(self.size) != (2,) or not all(
                _counts(side, MAX_STORED_SIDE) for side in self.size
            ):
                raise InputError(
                    f"size takes a height and a width from 1 to {MAX_STORED_SIDE}; got {self.size}."
                )
            object.__setattr__(self, "size", tuple(map(int, self.size)))  # JSON gives lists
        if not (isinstance(self.rate, Real) and 0 <= self.rate < math.inf):
            raise InputError(f"rate must be 0 (every frame) or more; got {self.rate!r}.")
        if self.max_frames is not None and not _counts(self.max_frames, MAX_SET_FRAMES):
            raise InputError(f"max_frames must be 1 to {MAX_SET_FRAMES}; got {self.max_frames!r}.")

    @property
    def face_network(self) -> Network | None:
        return Network(self.network, self.network_digest or "") if self.network else None

    def most_frames(self, film: bool) -> int | None:
        return self.max_frames or (VIDEO_FRAMES if film else None)

    @property
    def colour(self) -> bool:
        """Whether pictures are decoded, and faces kept, in colour."""
        return self.network is not None

    @property
    def searches(self) -> bool:
        """Whether faces are looked for. The cap on frames then applies to those that show one."""
        return self.crop in ("detect", "auto")

    @classmethod
    def of(cls, saved: dict[str, Any]) -> "Recipe":
        return cls(**{f.name: saved[f.name] for f in fields(cls) if f.name in saved})

    def saved(self) -> dict[str, Any]:
        return asdict(self) | {"size": self.size and list(self.size)}


def _counts(value: Any, most: int) -> bool:
    return isinstance(value, Integral) and 1 <= int(value) <= most


def check_set_size(frames: int, source: str) -> None:
    if frames > MAX_SET_FRAMES:
        raise InputError(f"{source} has {frames:,} frames. The limit is {MAX_SET_FRAMES:,} a set.")
