"""Choosing one person's face among all that a detector finds in a clip."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

import numpy as np

from sfdl_dask.data.recipe import Size

Point = tuple[float, float]
# A video, the photos in a subject's own folder, or images that may be either.
Origin = Literal["film", "album", "unknown"]

THUMBNAIL = (24, 24)

# Thresholds on correlations: of whole pictures, and of faces by how far they are from a track.
_SAME_SHOT = 0.6
_STAYED, _RETURNED, _ELSEWHERE = 0.55, 0.75, 0.82
_BRIEF_GAP, _REMEMBERED, _FORGOTTEN = 3, 12, 50  # pictures
_COMPARED = 200
_FEWEST_SIGHTINGS = 3


@dataclass
class Sighting:
    """The detections in one picture, largest first: `places` are rows of x, y and side.

    `scene` and `looks` are thumbnails of the picture and of each face.
    """

    size: Size
    scene: np.ndarray
    places: np.ndarray
    looks: np.ndarray
    faces: np.ndarray


def _standard(patch: np.ndarray) -> np.ndarray:
    centred = (patch - patch.mean()).ravel()
    return centred / (np.linalg.norm(centred) or 1)


def _pattern(look: np.ndarray) -> np.ndarray:
    """The inner face without its lighting, which would make any two faces in a room alike."""
    from scipy.ndimage import gaussian_filter

    logarithm = np.log(look.astype(np.float32) + 8)
    return _standard((logarithm - gaussian_filter(logarithm, 2))[3:-2, 4:-4])


@dataclass
class _Track:
    chosen: dict[int, int] = field(default_factory=dict)
    places: list[np.ndarray] = field(default_factory=list)
    patterns: list[np.ndarray] = field(default_factory=list)

    @property
    def last_seen(self) -> int:
        return next(reversed(self.chosen))

    def affinity(self, time: int, shot: int, place: np.ndarray, pattern: np.ndarray) -> float:
        """Positive if a detection continues this track. The further, the more alike it must be."""
        last = self.places[-1]
        distance = np.hypot(*(place - last)[:2]) / last[2]
        zoom = abs(np.log(place[2] / last[2]))
        if self.last_seen < shot or distance > 1 or zoom > 0.5:
            needed = _ELSEWHERE
        elif distance > 0.5 or time - self.last_seen > _BRIEF_GAP:
            needed = _RETURNED
        else:
            needed = _STAYED
        likeness = float((np.array(self.patterns[-_REMEMBERED:]) @ pattern).max())
        return likeness + 1 / (1 + distance) if likeness >= needed else 0

    def prominence(self) -> float:
        """Long and large: a face that passes close by, or stays in the background, has less."""
        return float(sum(place[2] ** 1.5 for place in self.places))

    def sample(self) -> np.ndarray:
        return np.array(self.patterns[:: 1 + len(self.patterns) // _COMPARED])


def _link(sightings: list[Sighting], cuts: list[bool]) -> list[_Track]:
    tracks: list[_Track] = []
    shot = 0  # when the current one began
    for time, sighting in enumerate(sightings):
        shot = time if time and cuts[time - 1] else shot
        patterns = list(map(_pattern, sighting.looks))
        offers = [
            (track.affinity(time, shot, place, patterns[face]), t, face)
            for face, place in enumerate(sighting.places)
            for t, track in enumerate(tracks)
            if time - track.last_seen < _FORGOTTEN
        ]
        owners: dict[int, int] = {}
        for affinity, t, face in sorted(offers, reverse=True):
            if affinity and face not in owners and t not in owners.values():
                owners[face] = t
        for face, place in enumerate(sighting.places):
            if face not in owners:
                tracks.append(_Track())
            track = tracks[owners.get(face, -1)]
            track.chosen[time] = face
            track.places.append(place)
            track.patterns.append(patterns[face])
    return tracks


def _rejoined(tracks: list[_Track]) -> list[_Track]:
    """Tracks that look alike, and are never seen together, are one face that was lost a while."""
    people: list[_Track] = []
    for track in tracks:  # in order of appearance
        likeness = [
            0 if track.chosen.keys() & one.chosen else (one.sample() @ track.sample().T).max()
            for one in people
        ]
        if max(likeness, default=0) < _ELSEWHERE:
            people.append(track)
            continue
        person = people[int(np.argmax(likeness))]
        person.chosen |= track.chosen
        person.places += track.places
        person.patterns += track.patterns
    return people


def _on_other_occasions(tracks: list[_Track]) -> dict[int, int]:
    """The main face, and each that is never seen beside it: another day's light makes it unlike."""
    chosen: dict[int, int] = {}
    for track in sorted(tracks, key=_Track.prominence, reverse=True):
        if not track.chosen.keys() & chosen:
            chosen |= track.chosen
    return chosen


def follow(sightings: list[Sighting], origin: Origin, start: Point | None) -> list[int | None]:
    """For each picture, the detection that shows the clip's main face, or None.

    Outside film, pictures that mostly differ from the one before give their largest face each.
    """
    cuts = [
        a.size != b.size or _standard(a.scene) @ _standard(b.scene) < _SAME_SHOT
        for a, b in pairwise(sightings)
    ]
    if origin != "film" and start is None and sum(cuts) >= len(cuts) / 2:
        return [0 if len(sighting.places) else None for sighting in sightings]
    tracks = _rejoined(_link(sightings, cuts))
    if origin == "album":
        return list(map(_on_other_occasions(tracks).get, range(len(sightings))))
    fewest = min(_FEWEST_SIGHTINGS, 1 + len(sightings) // 5)  # false hits come and go
    tracks = [track for track in tracks if len(track.chosen) >= fewest]
    if start is not None:  # a face that is first seen late may have moved away from there
        there = [t for t in tracks if np.hypot(*(t.places[0][:2] - start)) < t.places[0][2]]
        tracks = there or [track for track in tracks if min(track.chosen) > _BRIEF_GAP]
    main = max(tracks, key=_Track.prominence, default=_Track())
    return list(map(main.chosen.get, range(len(sightings))))
