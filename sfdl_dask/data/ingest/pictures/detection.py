"""The finder of faces that a recipe asks for, and the one that gives grey boxes."""

import threading
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from sfdl_dask.data.ingest.pictures.boxes import Box, cut, resized
from sfdl_dask.data.ingest.pictures.landmarks import LandmarkFinder
from sfdl_dask.data.ingest.pictures.picture import Face, distinct
from sfdl_dask.data.networks.files import Network, find_network
from sfdl_dask.data.networks.hub import PUBLISHED, NetworkUnavailable
from sfdl_dask.data.networks.yunet import candidates
from sfdl_dask.data.recipe import Recipe, Size
from sfdl_dask.errors import InputError, require
from sfdl_dask.runtime.supplies import supplies

# Pictures are searched at these lengths of their shorter side, until one shows a face.
_SIDES, _THOROUGH_SIDE = (240, 720), 1440
_CASCADE = "haarcascade_frontalface_alt2.xml"
_LEAST_SCORE = 0.8  # YuNet's
_CLEAR_HITS = 10  # a cascade's score is the number of windows that it accepts around a face

_local = threading.local()  # OpenCV's cascades keep scratch state


@dataclass(frozen=True)
class BoxFinder:
    """Finds square boxes in grey pixels: with Viola-Jones, or with a YuNet that the user named."""

    yunet: Network | None
    sides: tuple[int, ...]
    interval: ClassVar[int] = 1  # frames from search to search: it cannot follow a face

    def search(self, pixels: np.ndarray, thorough: bool, known: list[Face]) -> list[Face]:
        """The faces, largest first. None is ever `known`, since none is followed.

        A `thorough` search also looks for tiny faces, and turns a picture that shows none clearly.
        """
        faces = self._upright(pixels, (*self.sides, _THOROUGH_SIDE) if thorough else self.sides)
        needed = max([_CLEAR_HITS, *(2 * face.score for face in faces)])
        if thorough and not self.yunet and all(face.score < _CLEAR_HITS for face in faces):
            for quarters in (1, 2, 3):
                turned = np.rot90(pixels, quarters)
                found = self._upright(turned, self.sides[:1])
                if (hits := max((face.score for face in found), default=0)) >= needed:
                    needed, faces = hits, [_turned_back(f, turned, quarters) for f in found]
        return faces

    def _upright(self, pixels: np.ndarray, sides: tuple[int, ...]) -> list[Face]:
        cv2 = require("cv2", "video")
        for side in sides:
            scale = min(side / min(pixels.shape), 1)
            smaller = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            boxes = {face.box.scaled(1 / scale): face.score for face in self._faces(smaller)}
            if boxes or scale == 1:
                break
        ordered = sorted(boxes, key=lambda box: (-box.side, box.x, box.y))
        return [Face(Box(box.x, box.y, box.side, box.side), boxes[box]) for box in ordered]

    def refind(self, pixels: np.ndarray, face: Face) -> None:
        return None

    def crop(self, pixels: np.ndarray, face: Face, size: Size) -> np.ndarray:
        return resized([cut(pixels, face.box, size)], size)[0]

    def _faces(self, pixels: np.ndarray) -> list[Face]:
        if self.yunet:
            rows = candidates(self.yunet, pixels, _LEAST_SCORE).tolist()
            return distinct([Face(Box(*row[1:5]), row[0]) for row in rows])
        boxes, hits = _cascade().detectMultiScale2(pixels, scaleFactor=1.1, minNeighbors=4)
        return [
            Face(Box(x + w / 2, y + h / 2, w, h), int(count))
            for (x, y, w, h), count in zip(np.array(boxes, float).tolist(), hits, strict=True)
        ]


def _turned_back(face: Face, turned: np.ndarray, quarters: int) -> Face:
    """A face in a picture that was turned to the left, where it lies in the picture itself."""
    (height, width), (x, y) = turned.shape, face.box[:2]
    for _ in range(quarters):
        x, y, width, height = height - y, x, height, width
    return Face(face.box._replace(x=x, y=y, angle=90 * quarters), face.score)


Finder = BoxFinder | LandmarkFinder


def finder_of(recipe: Recipe, everyone: bool = False) -> Finder:
    require("cv2", "video").setNumThreads(1)  # Dask supplies the parallelism
    named = _named_yunet(recipe.detector, recipe.detector_digest or "") if recipe.detector else None
    if recipe.network:
        return LandmarkFinder(named or Network("yunet", PUBLISHED["yunet"].digest))
    return BoxFinder(named, _SIDES[-1:] if everyone else _SIDES)


def check_finder(recipe: Recipe) -> None:
    """Fail before any work if faces cannot be found. The workers get the networks from here."""
    if network := recipe.face_network:
        network.read()
    if not (yunet := finder_of(recipe).yunet):
        _cascade()
        return
    yunet.read()
    try:
        candidates(yunet, np.zeros((64, 96), np.uint8), _LEAST_SCORE)
    except InputError:
        raise
    except Exception as error:  # ONNX Runtime's and protobuf's errors share no other base
        raise InputError(f"{yunet.name} is not a YuNet model.") from error


def _named_yunet(path: str, digest: str) -> Network:
    """Recipes hold the first half of the file's SHA-256."""
    if whole := next((known for known in list(supplies) if known.startswith(digest)), None):
        return Network(path, whole)
    try:
        network = find_network(path)
    except NetworkUnavailable as error:
        raise InputError(f"Cannot read the YuNet model {path}. Name it with --detector.") from error
    if not network.digest.startswith(digest):
        raise InputError(f"{path} has changed since it prepared the frames. Give --detector.")
    return network


def _cascade() -> Any:
    cv2 = require("cv2", "video")
    if not hasattr(cv2, "CascadeClassifier"):
        raise InputError(
            f"OpenCV {cv2.__version__} has no Viola-Jones detector. Name a YuNet model with "
            '--detector, or run: pip install "opencv-python-headless<5"'
        )
    if not hasattr(_local, "cascade"):
        _local.cascade = cv2.CascadeClassifier(cv2.data.haarcascades + _CASCADE)
    return _local.cascade
