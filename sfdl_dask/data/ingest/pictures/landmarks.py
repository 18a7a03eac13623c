"""Finding faces in colour with YuNet, and aligning them by their landmarks.

A search of the whole picture only proposes places. Each is then looked at in a small patch, at the
size that YuNet sees best, which gives steadier landmarks and rejects most walls and signs. The same
patch follows a face through a video for a fraction of a search's cost.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from sfdl_dask.data.ingest.pictures.boxes import Box, shrunk, warped
from sfdl_dask.data.ingest.pictures.picture import UPRIGHT, Face, distinct
from sfdl_dask.data.networks.alignment import similarity
from sfdl_dask.data.networks.files import Network
from sfdl_dask.data.networks.running import CROP_SIDE
from sfdl_dask.data.networks.yunet import candidates
from sfdl_dask.data.recipe import Size

# YuNet's scores: to be looked at, to be followed on, to be a face, and to need no other view.
_PROPOSED, _FOLLOWED, _FOUND, _EVIDENT = 0.4, 0.6, 0.7, 0.92
_AGREEING = 0.15  # candidates of one face that score within this of the best are averaged
# Another view must show the face well, and better: upside down, a face can still score 0.9.
_WELL_SEEN, _BETTER_SEEN = 0.87, 0.015

_SEARCHED_SIDE, _MOST_SHRINKAGE = 540, 3  # of the shorter side
_COARSER = 4  # a second scale, for faces too large for the first
_EXAMINED_PATCH, _FOLLOWED_PATCH = 128, 96  # each is twice as wide as the face in it

_QUARTER = np.array([[0.0, -1], [1, 0]])
_TURNS = [_QUARTER, -UPRIGHT, -_QUARTER]
_HALF_WIDTH, _HALF_HEIGHT = np.diag([0.5**0.5, 2**0.5]), np.diag([2**0.5, 0.5**0.5])
_NARROW, _BROAD = 1.5, 1.15  # height over width of boxes that may be squeezed; 1.3 is usual
_MIRROR, _MIRRORED_LANDMARKS = np.diag([-1.0, 1]), [1, 0, 2, 4, 3]


@dataclass(frozen=True)
class LandmarkFinder:
    """Finds faces in RGB pixels."""

    yunet: Network
    interval: ClassVar[int] = 5  # frames from search to search

    def search(self, pixels: np.ndarray, thorough: bool, known: list[Face]) -> list[Face]:
        """The faces but those `known`. A `thorough` search that finds none tries harder."""
        for proposed in self._proposals(pixels):
            places = (place for place in distinct(proposed) if not place.is_among(known))
            faces = [face for place in places if (face := self._examined(pixels, place))]
            if faces or not thorough:
                break
        return distinct(faces)

    def refind(self, pixels: np.ndarray, face: Face) -> Face | None:
        """The face near where it was in a neighbouring frame."""
        found = self._look(pixels, face.box, face.view, _FOLLOWED_PATCH)
        return found if found and found.score >= _FOLLOWED else None

    def crop(self, pixels: np.ndarray, face: Face, size: Size) -> np.ndarray:
        """The crop that face networks take, resized to `size`."""
        turn, shift = similarity(face.landmarks @ np.linalg.inv(face.view).T)
        axes = face.view @ [[turn.real, -turn.imag], [turn.imag, turn.real]]
        centre = face.view @ [shift.real, shift.imag] + axes.sum(axis=1) * (CROP_SIDE - 1) / 2
        return warped(pixels, centre, axes * CROP_SIDE / size[::-1], size)

    def _proposals(self, pixels: np.ndarray) -> Iterator[list[Face]]:
        """The usual search, and then those for a face that is small, fills the picture or lies."""
        height, width = pixels.shape[:2]
        step = float(np.clip(min(height, width) / _SEARCHED_SIDE, 1, _MOST_SHRINKAGE))
        smaller = shrunk(pixels, step)
        coarse = self._faces(shrunk(smaller, _COARSER), UPRIGHT * step * _COARSER)
        yield self._faces(smaller, UPRIGHT * step) + coarse
        yield [Face(Box(width / 2, height / 2, width, height))]
        if step > 1:
            yield self._faces(pixels, UPRIGHT)
        centre = np.array([width - 1, height - 1]) / 2
        for view in _TURNS:
            size = smaller.shape[:2] if view[0, 0] else smaller.shape[1::-1]
            turned = self._faces(warped(pixels, centre, view * step, size), view * step, centre)
            yield [replace(face, view=view) for face in turned]

    def _faces(
        self, seen: np.ndarray, axes: np.ndarray, centre: np.ndarray | None = None
    ) -> list[Face]:
        """The faces in a resampled picture, whose axes and centre in the original are given."""
        middle = (np.array(seen.shape[1::-1]) - 1) / 2
        corner = 0 if centre is None else centre - axes @ middle
        rows, faces = candidates(self.yunet, seen, _PROPOSED), []
        while len(rows):
            best = rows[rows[:, 0].argmax()]
            near = np.hypot(*(rows[:, 1:3] - best[1:3]).T) <= np.sqrt(best[3] * best[4]) / 2
            mean = rows[near & (rows[:, 0] > best[0] - _AGREEING)].mean(axis=0)
            box = Box(*(axes @ mean[1:3] + corner).tolist(), *(abs(axes) @ mean[3:5]).tolist())
            faces.append(Face(box, float(best[0]), mean[5:].reshape(5, 2) @ axes.T + corner))
            rows = rows[~near]
        return faces

    def _look(self, pixels: np.ndarray, box: Box, view: np.ndarray, patch: int) -> Face | None:
        centre, axes = np.array(box[:2]), view * 2 * box.side / patch
        faces = self._faces(warped(pixels, centre, axes, (patch, patch)), axes, centre)
        near = [face for face in faces if box.distance(face.box) < 0.6 and box.zoom(face.box) < 0.8]
        nearest = min(near, key=lambda face: box.distance(face.box), default=None)
        return nearest and replace(nearest, view=view)

    def _examined(self, pixels: np.ndarray, proposed: Face) -> Face | None:
        """The mean of two looks, one of them in a mirror, in the view that shows the face best."""
        face = self._look(pixels, proposed.box, proposed.view, _EXAMINED_PATCH)
        if face is None or face.score < _EVIDENT:
            face = self._in_best_view(pixels, proposed.box, face)
        twin = face and self._look(pixels, face.box, face.view @ _MIRROR, _EXAMINED_PATCH)
        if not (face and twin) or (score := (face.score + twin.score) / 2) < _FOUND:
            return None
        box = Box(*np.mean([face.box, twin.box], axis=0).tolist())
        landmarks = (face.landmarks + twin.landmarks[_MIRRORED_LANDMARKS]) / 2
        return Face(box, score, landmarks, face.view)

    def _in_best_view(self, pixels: np.ndarray, box: Box, face: Face | None) -> Face | None:
        """A photo may be turned without saying so, and a camera may record half of its columns."""
        shape = box.height / box.width
        views = _TURNS + [_HALF_WIDTH] * (shape > _NARROW) + [_HALF_HEIGHT] * (shape < _BROAD)
        needed = max(face.score + _BETTER_SEEN if face else 0, _WELL_SEEN)
        looks = (self._look(pixels, box, view, _EXAMINED_PATCH) for view in views)
        better = [look for look in looks if look and look.score >= needed]
        return max(better, key=lambda look: look.score, default=face)
