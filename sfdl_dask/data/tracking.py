"""Choosing one person's face among all that a detector finds in a clip."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

Point = tuple[float, float]

# Likeness is the correlation of two small grey patches.
_SAME_SCENE = 0.6
_STAYED, _RETURNED, _MOVED = 0.35, 0.6, 0.85
_BRIEF_GAP, _REMEMBERED = 3, 12
_FEWEST_SIGHTINGS = 3


@dataclass
class Sighting:
    """The detections in one picture, largest first: `places` are rows of x, y and side."""

    size: tuple[int, int]
    scene: np.ndarray
    places: np.ndarray
    looks: np.ndarray
    faces: np.ndarray


def _pattern(patch: np.ndarray) -> np.ndarray:
    centred = (patch - patch.mean()).ravel()
    return centred / (np.linalg.norm(centred) or 1)


@dataclass
class _Track:
    chosen: dict[int, int] = field(default_factory=dict)
    places: list[np.ndarray] = field(default_factory=list)
    looks: list[np.ndarray] = field(default_factory=list)

    def affinity(self, time: int, place: np.ndarray, look: np.ndarray) -> float:
        """Positive if a detection continues this track. The further, the more alike it must be."""
        last = self.places[-1]
        distance = np.hypot(*(place - last)[:2]) / last[2]
        zoom = abs(np.log(place[2] / last[2]))
        likeness = float((np.array(self.looks[-_REMEMBERED:]) @ look).max())
        if distance < 0.5 and zoom < 0.35 and time - next(reversed(self.chosen)) <= _BRIEF_GAP:
            needed = _STAYED
        else:
            needed = _RETURNED if distance < 1 and zoom < 0.5 else _MOVED
        return likeness + 1 / (1 + distance) if likeness >= needed else 0

    def prominence(self) -> float:
        """Long and large: a face that passes close by, or stays in the background, has less."""
        return float(sum(place[2] ** 1.5 for place in self.places))


def _link(sightings: list[Sighting]) -> list[_Track]:
    tracks: list[_Track] = []
    for time, sighting in enumerate(sightings):
        looks = list(map(_pattern, sighting.looks))
        offers = [
            (track.affinity(time, place, looks[face]), t, face)
            for face, place in enumerate(sighting.places)
            for t, track in enumerate(tracks)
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
            track.looks.append(looks[face])
    return tracks


def _in_sequence(sightings: list[Sighting]) -> bool:
    """Whether most pictures continue the one before, as frames do and an album's photos do not."""
    continued = [
        a.size == b.size and _pattern(a.scene) @ _pattern(b.scene) > _SAME_SCENE
        for a, b in pairwise(sightings)
    ]
    return sum(continued) > len(continued) / 2


def follow(sightings: list[Sighting], *, film: bool, start: Point | None) -> list[int | None]:
    """For each picture, the detection that shows the clip's main face, or None.

    Unrelated photos give their largest face each.
    """
    if not (film or _in_sequence(sightings)):
        return [0 if len(sighting.places) else None for sighting in sightings]
    fewest = min(_FEWEST_SIGHTINGS, 1 + len(sightings) // 5)  # false hits come and go
    tracks = [track for track in _link(sightings) if len(track.chosen) >= fewest]
    if start is not None:
        tracks = [t for t in tracks if np.hypot(*(t.places[0][:2] - start)) < t.places[0][2]]
    main = max(tracks, key=_Track.prominence, default=_Track())
    return [main.chosen.get(time) for time in range(len(sightings))]
