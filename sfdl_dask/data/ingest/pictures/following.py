"""From pictures to pieces: short runs of sightings that surely show one face.

Pieces are cut wherever there is doubt, and after ten pictures in any case. `tracking` decides which
belong together, so it makes no difference whether one task or several found them.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, groupby, pairwise

import numpy as np

from sfdl_dask.data.ingest.pictures.boxes import Box, averaged
from sfdl_dask.data.ingest.pictures.detection import Finder, finder_of
from sfdl_dask.data.ingest.pictures.picture import Face, Picture, distinct
from sfdl_dask.data.recipe import DETECTED_SIZE, Recipe
from sfdl_dask.errors import require

PIECE_LENGTH = 10
UNCHANGED = 0.8  # the correlation of two patterns that no two people reach in practice
_SAME_SHOT = 0.6  # the correlation of two glances
_THUMBNAIL, _GLANCE = (24, 24), (36, 64)
_NOISE, _MOTION = 4, 12  # grey levels by which a glance's pixel changes


@dataclass(slots=True, eq=False)
class Sighting:
    """A face in the picture at `index` among those read. Its shot began at the index `shot`.

    `steadiness` is its likeness to the face that was there in the picture before: 0 after a cut or
    a jump, and NaN if that picture showed nobody.
    """

    index: int
    shot: int
    number: int
    time: float
    box: Box
    score: float
    steadiness: float
    crop: np.ndarray | None

    @property
    def quality(self) -> float:
        """The detector's score, less for a face with few pixels."""
        return self.score * min(self.box.side / 64, 1) ** 0.25


@dataclass(eq=False)
class Piece:
    """Sightings in consecutive pictures, with a pattern for each."""

    sightings: list[Sighting] = field(default_factory=list)
    patterns: list[np.ndarray] = field(default_factory=list)
    embedding: np.ndarray | None = None  # of its best crop, at unit length


@dataclass(slots=True)
class _Frame:
    picture: Picture
    glance: np.ndarray
    faces: list[Face] = field(default_factory=list)


def pieces_of(
    pictures: Iterable[Picture], recipe: Recipe, *, film: bool, first: int = 0
) -> Iterator[Piece]:
    """The pieces in order of their start. Pictures are counted from the index `first`."""
    finder, size = finder_of(recipe), recipe.size or DETECTED_SIZE
    frames = (_Frame(picture, _glance(picture.pixels)) for picture in pictures)
    frames_with_faces = _followed(frames, finder) if film else _searched(frames, finder, recipe)
    shot, before = first, None
    going: list[Piece] = []  # those that reach the picture before
    for _, block in groupby(enumerate(frames_with_faces, first), lambda f: f[0] // PIECE_LENGTH):
        pieces: list[Piece] = []
        for index, frame in block:
            picture, reached = frame.picture, []
            if before and _is_cut(before, frame):
                shot = index
            ends = [(piece, piece.sightings[-1].box, piece.patterns[-1]) for piece in going]
            for face in frame.faces:
                box = face.box.scaled(picture.size[0] / len(picture.pixels))
                pattern = _pattern(finder.crop(picture.pixels, face, _THUMBNAIL))
                steadiness, piece = max(
                    (
                        (float(pattern @ last_pattern), piece)
                        for piece, last_box, last_pattern in ends
                        if shot < index
                        and last_box.distance(box) < 0.5
                        and last_box.zoom(box) < 0.5
                    ),
                    key=lambda offer: offer[0],
                    default=(0 if ends or shot == index > first else np.nan, Piece()),
                )
                if steadiness < UNCHANGED or piece in reached or piece not in pieces:
                    pieces.append(piece := Piece())
                crop = finder.crop(picture.pixels, face, size)
                piece.sightings.append(
                    Sighting(
                        index, shot, picture.number, picture.time, box, face.score, steadiness, crop
                    )
                )
                piece.patterns.append(pattern)
                reached.append(piece)
            going, before = reached, frame
        yield from pieces


def _searched(frames: Iterable[_Frame], finder: Finder, recipe: Recipe) -> Iterator[_Frame]:
    """Images need not be a clip, so each is searched by itself."""
    for position, (frame, following) in enumerate(pairwise(chain(frames, [None]))):
        assert frame
        # Without a network, trying harder is too slow and too unsure for a folder of frames.
        thorough = recipe.colour or not (position or following)
        frame.faces = finder.search(frame.picture.pixels, thorough)
        yield frame


def _followed(frames: Iterable[_Frame], finder: Finder) -> Iterator[_Frame]:
    """Search now and then, and follow each face forwards and backwards from there.

    A lost face or a sudden change brings a search forward, and a still scene puts it off.
    """
    waiting: list[_Frame] = []
    before, searched, motion = None, np.full(_GLANCE, np.inf), 0
    for frame, following in pairwise(chain(frames, [None])):
        assert frame
        waiting.append(frame)
        urgent = True
        if before:
            frame.faces = _refound(before.faces, frame, finder)
            usual, motion = motion, int((abs(frame.glance - before.glance) > _MOTION).sum())
            urgent = len(frame.faces) < len(before.faces) or motion > 3 * usual + 2
        due = len(waiting) == finder.interval or following is None
        if urgent or (due and abs(frame.glance - searched).max() > _NOISE):
            found, searched = finder.search(frame.picture.pixels, thorough=False), frame.glance
            new = [face for face in found if not face.is_among(frame.faces)]
            frame.faces = found + [face for face in frame.faces if not face.is_among(found)]
            for earlier in reversed(waiting[:-1]):
                new = [f for f in _refound(new, earlier, finder) if not f.is_among(earlier.faces)]
                earlier.faces += new
        if urgent or due:
            yield from waiting
            waiting = []
        before = frame


def _refound(faces: list[Face], frame: _Frame, finder: Finder) -> list[Face]:
    return distinct([new for face in faces if (new := finder.refind(frame.picture.pixels, face))])


def _glance(pixels: np.ndarray) -> np.ndarray:
    step = max(pixels.shape[1] // (4 * _GLANCE[1]), 1)
    sparse = np.atleast_3d(pixels)[::step, ::step, pixels.ndim - 2]  # green stands for grey
    return averaged(sparse, _GLANCE).astype(np.float32)


def _is_cut(before: _Frame, frame: _Frame) -> bool:
    if before.picture.size != frame.picture.size:
        return True
    return _standard(before.glance) @ _standard(frame.glance) < _SAME_SHOT


def _standard(patch: np.ndarray) -> np.ndarray:
    centred = (patch - patch.mean()).ravel()
    return centred / (np.linalg.norm(centred) or 1)


def _pattern(thumbnail: np.ndarray) -> np.ndarray:
    """The inner face without its lighting, which would make any two faces in a room alike."""
    cv2 = require("cv2", "video")
    logarithm = np.log(np.atleast_3d(thumbnail).mean(axis=2, dtype=np.float32) + 8)
    lighting = cv2.GaussianBlur(logarithm, None, 2, borderType=cv2.BORDER_REFLECT)
    return _standard((logarithm - lighting)[3:-2, 4:-4])
