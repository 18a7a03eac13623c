"""Pictures as the decoders give them, and the faces that are found in them."""

from dataclasses import dataclass, field

import numpy as np

from sfdl_dask.data.ingest.pictures.boxes import Box
from sfdl_dask.data.recipe import Size

UPRIGHT = np.eye(2)


@dataclass(slots=True)
class Picture:
    """An upright image or video frame, grey or RGB, and its `time` in seconds if it is filmed.

    `pixels` may be smaller than `size`, in which `box` is.
    """

    number: int
    size: Size
    path: str
    pixels: np.ndarray
    box: Box | None = None
    time: float = 0


@dataclass(frozen=True, slots=True, eq=False)
class Face:
    """A detection, in the picture's pixels.

    The columns of `view` point to the right and down as the face sees it, which differs from
    `UPRIGHT` in a picture that is turned or squeezed.
    """

    box: Box
    score: float = 1
    landmarks: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))
    view: np.ndarray = field(default_factory=lambda: UPRIGHT)

    def is_among(self, faces: "list[Face]") -> bool:
        return any(min(self.box.distance(f.box), f.box.distance(self.box)) < 0.4 for f in faces)


def distinct(faces: list[Face]) -> list[Face]:
    """The best detection of each face, largest first."""
    kept: list[Face] = []
    for face in sorted(faces, key=lambda face: -face.score):
        if not face.is_among(kept):
            kept.append(face)
    return sorted(kept, key=lambda face: -face.box.side)
