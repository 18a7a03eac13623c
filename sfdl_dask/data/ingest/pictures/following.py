"""From pictures to pieces: short runs of sightings that seem to show one face.

A piece ends where the face jumps or changes, and after twenty pictures in any case. `tracking`
decides which belong together, so a video can be cut into spans for several tasks.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, count, groupby, pairwise

import numpy as np

from sfdl_dask.data.ingest.pictures.boxes import Box, averaged
from sfdl_dask.data.ingest.pictures.detection import Finder, finder_of
from sfdl_dask.data.ingest.pictures.picture import Face, Picture, distinct
from sfdl_dask.data.recipe import DETECTED_SIZE, Recipe
from sfdl_dask.errors import require

_BLOCK = 20  # pictures, after which every piece ends
# Correlations of a face's patterns in consecutive pictures: two people hardly ever reach the first,
# and one person seldom falls below the second.
UNCHANGED, _LIKELY = 0.8, 0.5
_SEARCHES_TO_EXAMINE = 6  # so often, a face that is being followed is examined afresh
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
    embedded: bool = False

    @property
    def quality(self) -> float:
        """The detector's score, less for a face with few pixels."""
        return self.score * min(self.box.side / 64, 1) ** 0.25


@dataclass(eq=False)
class Piece:
    """Sightings in consecutive pictures, with a pattern for each.

    `doubts` are the positions at which the face changed so much that it may be another's.
    """

    sightings: list[Sighting] = field(default_factory=list)
    patterns: list[np.ndarray] = field(default_factory=list)
    doubts: list[int] = field(default_factory=list)
    embedding: np.ndarray | None = None  # at unit length

    def parts(self) -> "list[Piece]":
        """The piece cut at its doubts."""
        bounds = pairwise([0, *self.doubts, len(self.sightings)])
        return [Piece(self.sightings[a:b], self.patterns[a:b]) for a, b in bounds]

    def add(self, sighting: Sighting, pattern: np.ndarray) -> None:
        since = self.doubts[-1] if self.doubts else 0
        # A dissolve changes little from one picture to the next.
        if self.patterns and (
            sighting.steadiness < UNCHANGED or pattern @ self.patterns[since] < _LIKELY
        ):
            self.doubts.append(len(self.sightings))
        self.sightings.append(sighting)
        self.patterns.append(pattern)


@dataclass(slots=True)
class _Frame:
    picture: Picture
    glance: np.ndarray
    faces: list[Face] = field(default_factory=list)


def blocks_of(
    pictures: Iterable[Picture],
    recipe: Recipe,
    *,
    film: bool,
    first: int = 0,
    everyone: bool = False,
) -> Iterator[list[Piece]]:
    """The pieces of each block of pictures, which are counted from the index `first`.

    With `everyone`, a search for grey boxes goes on to small faces even beside a large one.
    """
    finder, size = finder_of(recipe, everyone), recipe.size or DETECTED_SIZE
    frames = (_Frame(picture, _glance(picture.pixels)) for picture in pictures)
    frames_with_faces = _followed(frames, finder) if film else _searched(frames, finder, recipe)
    shot, before = first, None
    going: list[Piece] = []  # those that reach the picture before
    for _, block in groupby(enumerate(frames_with_faces), lambda counted: counted[0] // _BLOCK):
        pieces: list[Piece] = []
        for position, frame in block:
            index, picture, reached = first + position, frame.picture, []
            if is_cut := bool(before and _is_cut(before, frame)):
                shot, going = index, []
            elsewhere = 0 if going or is_cut else np.nan
            for face in frame.faces:
                box = face.box.scaled(picture.size[0] / len(picture.pixels))
                pattern = _pattern(finder.crop(picture.pixels, face, _THUMBNAIL))
                steadiness, piece = _predecessor(going, box, pattern) or (elsewhere, Piece())
                if steadiness >= _LIKELY:
                    going.remove(piece)
                if steadiness < _LIKELY or piece not in pieces:
                    pieces.append(piece := Piece())
                place = index, shot, picture.number, picture.time, box
                crop = finder.crop(picture.pixels, face, size)
                piece.add(Sighting(*place, min(face.score, 1), steadiness, crop), pattern)
                reached.append(piece)
            going, before = reached, frame
        yield pieces


def _predecessor(pieces: list[Piece], box: Box, pattern: np.ndarray) -> tuple[float, Piece] | None:
    """Of the pieces that end near the box, the one most like the pattern, with that likeness."""
    ends = ((piece, piece.sightings[-1].box) for piece in pieces)
    near = [piece for piece, last in ends if max(last.distance(box), last.zoom(box)) < 0.5]
    offers = ((float(piece.patterns[-1] @ pattern), piece) for piece in near)
    return max(offers, key=lambda offer: offer[0], default=None)


def _searched(frames: Iterable[_Frame], finder: Finder, recipe: Recipe) -> Iterator[_Frame]:
    """Images need not be a clip, so each is searched by itself."""
    for position, (frame, following) in enumerate(pairwise(chain(frames, [None]))):
        assert frame
        # Without a network, trying harder is too slow and too unsure for a folder of frames.
        thorough = recipe.colour or not (position or following)
        frame.faces = finder.search(frame.picture.pixels, thorough, [])
        yield frame


def _followed(frames: Iterable[_Frame], finder: Finder) -> Iterator[_Frame]:
    """Search now and then, and follow each face forwards and backwards from there.

    A lost face or a sudden change brings a search forward, and a still scene puts it off.
    """
    waiting: list[_Frame] = []
    searches = count()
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
            known = frame.faces if next(searches) % _SEARCHES_TO_EXAMINE else []
            found, searched = finder.search(frame.picture.pixels, False, known), frame.glance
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
