"""How frames are prepared. Stores and models hold a recipe, so probes are prepared alike."""

from dataclasses import asdict, dataclass, fields
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from sfdl_dask.data.networks.files import Network
from sfdl_dask.errors import InputError
from sfdl_dask.validation import Count, Number, check_fields, height_and_width

Size = tuple[int, int]  # height and width

MAX_PIXELS = 120_000_000  # of an image or a video frame
MAX_SET_FRAMES = 100_000
MAX_STORED_SIDE = 1024

FACE_SIDE = 256  # a photo with a longer side may be a whole scene
DETECTED_SIZE, ALIGNED_SIZE = (64, 64), (112, 112)
LARGEST_DEFAULT_SIDE = 128
VIDEO_RATE = 10.0
VIDEO_FRAMES = 400

_Side = Annotated[Count, Field(le=MAX_STORED_SIDE)]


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
    size: Annotated[tuple[_Side, _Side], BeforeValidator(height_and_width)] | None = None
    face_side: int = FACE_SIDE
    detector: str | None = None
    detector_digest: str | None = None
    rate: Number = VIDEO_RATE  # frames taken from a second of video; 0 takes all
    # None: VIDEO_FRAMES of a video, and every image
    max_frames: Annotated[Count, Field(le=MAX_SET_FRAMES)] | None = None
    network: str | None = None
    network_digest: str | None = None
    fallback: str | None = None  # why there is no network, if the default one could not be had

    def __post_init__(self) -> None:
        check_fields(self, Recipe)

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


def check_set_size(frames: int, source: str) -> None:
    if frames > MAX_SET_FRAMES:
        raise InputError(f"{source} has {frames:,} frames. The limit is {MAX_SET_FRAMES:,} a set.")
