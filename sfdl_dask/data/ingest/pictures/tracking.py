"""Joining pieces into tracks and people, and choosing the person whom a clip shows."""

from collections.abc import Callable, Iterable, Iterator, Sized
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, groupby
from typing import Literal

import numpy as np

from sfdl_dask.data.ingest.pictures.boxes import Point
from sfdl_dask.data.ingest.pictures.following import UNCHANGED, Piece, Sighting
from sfdl_dask.data.networks.running import embed
from sfdl_dask.data.recipe import Recipe

# A video, the photos in a subject's own folder, or images that may be either.
Origin = Literal["film", "album", "unknown"]
Embed = Callable[[list[np.ndarray]], np.ndarray]

# How alike a piece must be to a track: in its place, after a gap or a jump, and anywhere else.
_BY_EMBEDDING, _BY_PATTERN = (0.38, 0.42, 0.45), (0.55, 0.75, 0.82)
_SAME_AT_BOTH_ENDS = 0.5
_SURE, _CLEAR = 0.8, 0.88  # scores of a face beyond doubt, and of one whose embedding is reliable
_UNCLEAR_ALLOWANCE = 0.12  # a blurred or turned face is this much less like its clear self
_BRIEF_GAP, _REMEMBERED, _FORGOTTEN = 3, 12, 50  # pictures, pieces, pictures
_AS_GOOD = 0.03  # in quality: a crop that is embedded already is preferred to one this much better
_COMPARED = 200
_FEWEST_SIGHTINGS, _FRAGMENT = 3, 5
_HELD_CROPS = 3000


def settled_pieces(blocks: Iterable[list[Piece]], embed: Embed | None) -> Iterator[Piece]:
    """Pieces of one face each, in order of their start, with embeddings if there is a network.

    Without a network, a piece is cut at every doubt.
    """
    for block in blocks:
        runs = [piece.parts() for piece in block]
        pieces = _of_one_person(runs, embed) if embed else chain.from_iterable(runs)
        yield from sorted(pieces, key=lambda piece: piece.sightings[0].index)


def _of_one_person(runs: list[list[Piece]], embed: Embed) -> Iterator[Piece]:
    """A run of parts is whole if one person is at both ends, or else cut at its sharpest change."""
    embeddings: dict[Piece, np.ndarray] = {}
    while runs:
        ends = dict.fromkeys(end for run in runs for end in (run[0], run[-1]))
        if new := [end for end in ends if end not in embeddings]:
            best = [_by_quality(end.sightings)[0] for end in new]
            crops = [sighting.crop for sighting in best if sighting.crop is not None]
            embeddings.update(zip(new, map(_unit, embed(crops)), strict=True))
            for sighting in best:
                sighting.embedded = True
        halves: list[list[Piece]] = []
        for run in runs:
            first, last = embeddings[run[0]], embeddings[run[-1]]
            if len(run) == 1 or first @ last >= _SAME_AT_BOTH_ENDS:
                sightings = [sighting for part in run for sighting in part.sightings]
                patterns = [pattern for part in run for pattern in part.patterns]
                yield Piece(sightings, patterns, embedding=_unit(first + last))
            else:
                cut = 1 + int(np.argmin([part.sightings[0].steadiness for part in run[1:]]))
                halves += run[:cut], run[cut:]
        runs = halves


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / (np.linalg.norm(vector) or 1)


def _thinned(pieces: Iterable[Piece], most: int | None) -> Iterator[Piece]:
    """The same pieces, but evenly fewer of a long video's keep their crops: `most` are wanted."""
    held: list[Sighting] = []
    stride = 1
    for piece in pieces:
        new = piece.sightings
        if most and len(held) > max(_HELD_CROPS, 8 * most):
            new, held, stride = held + new, [], 2 * stride
        for sighting in new:
            if sighting.index % stride:
                sighting.crop = None
            else:
                held.append(sighting)
        yield piece


def best_crops(sightings: list[Sighting], most: int) -> list[np.ndarray]:
    return [
        sighting.crop for sighting in _by_quality(sightings)[:most] if sighting.crop is not None
    ]


def keep_best_crops(sightings: list[Sighting], most: int) -> None:
    for sighting in _by_quality(sightings)[most:]:
        sighting.crop = None


def _by_quality(sightings: list[Sighting]) -> list[Sighting]:
    cropped = (sighting for sighting in sightings if sighting.crop is not None)
    return sorted(cropped, key=lambda s: -s.quality - _AS_GOOD * s.embedded)


@dataclass(eq=False)
class Track:
    """One face over time. `looks` are its embeddings or, without a network, its patterns."""

    sightings: list[Sighting] = field(default_factory=list)
    looks: list[np.ndarray] = field(default_factory=list)
    clear: list[bool] = field(default_factory=list)  # for each embedding
    ends: list[np.ndarray] = field(default_factory=list)  # the first and the last pattern

    @classmethod
    def of(cls, piece: Piece) -> "Track":
        ends = [piece.patterns[0], piece.patterns[-1]]
        if piece.embedding is None:
            return cls(list(piece.sightings), list(piece.patterns), [], ends)
        clear = max(sighting.quality for sighting in piece.sightings) >= _CLEAR
        return cls(list(piece.sightings), [piece.embedding], [clear], ends)

    @property
    def indices(self) -> set[int]:
        return {sighting.index for sighting in self.sightings}

    @property
    def is_sure(self) -> bool:
        return any(sighting.score >= _SURE for sighting in self.sightings)

    def is_real(self, pictures: int) -> bool:
        """False hits come and go, and no network sees them clearly."""
        return any(self.clear) or len(self.sightings) >= min(_FEWEST_SIGHTINGS, 1 + pictures // 5)

    def prominence(self) -> float:
        """Long and large: a face that passes close by, or stays in the background, has less."""
        return sum(s.box.side**1.5 * (1 if s.score >= _SURE else 0.25) for s in self.sightings)

    def extend(self, other: "Track") -> None:
        self.sightings += other.sightings
        self.looks += other.looks
        self.clear += other.clear
        self.ends[1] = other.ends[1]
        if len(self.looks) > 2 * _COMPARED:
            del self.looks[:-_REMEMBERED:2], self.clear[:-_REMEMBERED:2]

    def likeness(self, other: "Track", remembered: int = 2 * _COMPARED) -> float:
        if not self.clear:
            return float((np.array(self.looks[-remembered:]) @ np.array(other.looks).T).max())
        (own, own_clear), (theirs, their_clear) = self._mean(remembered), other._mean(remembered)
        return float(own @ theirs) + _UNCLEAR_ALLOWANCE * (own_clear != their_clear)

    def _mean(self, remembered: int) -> tuple[np.ndarray, bool]:
        """A mean, since a chain of nearest looks would lead through a dissolve to another face."""
        looks, clear = np.array(self.looks[-remembered:]), np.array(self.clear[-remembered:])
        return _unit((looks[clear] if clear.any() else looks).sum(axis=0)), bool(clear.any())

    def affinity(self, piece: "Track") -> float:
        """Positive if a piece continues this track. The further, the more alike it must be."""
        last, first = self.sightings[-1], piece.sightings[0]
        distance, gap = last.box.distance(first.box), first.index - last.index
        stayed, returned, elsewhere = _BY_EMBEDDING if self.clear else _BY_PATTERN
        if last.index < first.shot or distance > 1 or last.box.zoom(first.box) > 0.5:
            needed = elsewhere
        elif distance > 0.5 or gap > _BRIEF_GAP:
            needed = returned
        elif (
            not self.clear
        ):  # a jerky clip changes much from frame to frame, and a steady one little
            steps = [s.steadiness for s in self.sightings[-_REMEMBERED:] if s.steadiness > 0]
            needed = float(np.median(steps)) - 0.22 if steps else stayed
        else:
            unbroken = gap == 1 and self.ends[1] @ piece.ends[0] >= UNCHANGED
            reliable = any(self.clear[-_REMEMBERED:]) and piece.clear[0]
            needed = -1 if unbroken and not reliable else stayed
        likeness = self.likeness(piece, _REMEMBERED)
        return 2 + likeness + 1 / (1 + distance) if likeness >= needed else 0


@dataclass
class Linker:
    """Joins pieces, which come in order of their start, into tracks with gaps of `patience`."""

    patience: int = _FORGOTTEN
    going: list[Track] = field(default_factory=list)

    def add(self, pieces: Iterable[Piece]) -> Iterator[Track]:
        """Gives the tracks that have ended."""
        for index, starting in groupby(pieces, lambda piece: piece.sightings[0].index):
            yield from self.ended(index)
            new = list(map(Track.of, starting))
            free = [track for track in self.going if track.sightings[-1].index < index]
            offers = [(track.affinity(piece), track, piece) for track in free for piece in new]
            for affinity, track, piece in sorted(offers, key=lambda offer: -offer[0]):
                if affinity and track in free and piece in new:
                    track.extend(piece)
                    free.remove(track)
                    new.remove(piece)
            self.going += new

    def ended(self, index: float = np.inf) -> list[Track]:
        """Remove the tracks that no piece from this picture on can continue."""
        over = [track for track in self.going if index - track.sightings[-1].index > self.patience]
        self.going = [track for track in self.going if track not in over]
        return over


def _people(pieces: Iterable[Piece]) -> list[Track]:
    """Tracks that look alike, and are never seen together, are one face that was lost a while."""
    linker = Linker()
    tracks = [*linker.add(pieces), *linker.ended()]
    people: dict[Track, set[int]] = {}
    for track in sorted(tracks, key=Track.prominence, reverse=True):
        indices, needed = track.indices, (_BY_EMBEDDING if track.clear else _BY_PATTERN)[-1]
        apart = [person for person, seen in people.items() if seen.isdisjoint(indices)]
        person = max(apart, key=track.likeness, default=None)
        if person is None or track.likeness(person) < needed:
            person = next((person for person in apart if _is_fragment(track, person)), None)
        if person is None:
            people[track] = indices
        else:
            person.extend(track)
            people[person] |= indices
    return sorted(people, key=Track.prominence, reverse=True)


def _is_fragment(track: Track, person: Track) -> bool:
    """Whether a few blurred or turned sightings lie where the person was just before or after."""
    if any(track.clear) or len(track.sightings) >= _FRAGMENT:
        return False
    return any(
        abs(own.index - theirs.index) <= _BRIEF_GAP
        and own.shot == theirs.shot
        and theirs.box.distance(own.box) < 0.75
        and theirs.box.zoom(own.box) < 0.3
        for theirs in person.sightings
        for own in (track.sightings[0], track.sightings[-1])
    )


def _is_clip(sightings: list[Sighting]) -> bool:
    """Whether most pictures show a face as the picture before did, unlike poses or snapshots."""
    steady: dict[int, bool] = {}
    for sighting in sightings:
        if not np.isnan(sighting.steadiness):
            stayed = sighting.steadiness >= _BY_PATTERN[0]
            steady[sighting.index] = stayed or steady.get(sighting.index, False)
    return 2 * sum(steady.values()) > len(steady)


def _on_other_occasions(people: list[Track]) -> list[Sighting]:
    """The main face, and each that is never seen beside it: another day's light makes it unlike."""
    chosen: dict[int, Sighting] = {}
    for person in people:
        if person.indices.isdisjoint(chosen):
            chosen |= {sighting.index: sighting for sighting in person.sightings}
    return list(chosen.values())


def _main_person(people: list[Track], start: Point | None) -> list[Sighting]:
    if start is not None:  # a face that is first seen late may have moved away from there
        firsts = {person: min(person.sightings, key=lambda s: s.index) for person in people}
        there = [
            p for p, s in firsts.items() if np.hypot(*np.subtract(s.box[:2], start)) < s.box.side
        ]
        people = there or [person for person in people if firsts[person].index > _BRIEF_GAP]
    return people[0].sightings if people else []


def who_is_shown(
    blocks: Iterable[list[Piece]],
    recipe: Recipe,
    origin: Origin,
    start: Point | None,
    pictures: Sized,
) -> tuple[list[Sighting], list[Track]]:
    """The sightings of the main face, in any order, and the other people, most prominent first.

    `pictures` are those that have been read once `blocks` has ended.
    """
    is_clip, sightings = True, []
    if origin != "film" and start is None:
        blocks = list(blocks)
        sightings = [s for block in blocks for piece in block for s in piece.sightings]
        is_clip = _is_clip(sightings)
        alone = len({sighting.index for sighting in sightings}) == len(sightings)
        if alone and (origin == "album" or not is_clip):
            return sightings, []
    network = recipe.face_network
    pieces = settled_pieces(blocks, partial(embed, network) if network else None)
    everyone = _people(_thinned(pieces, recipe.most_frames(origin == "film")))
    people = [person for person in everyone if person.is_real(len(pictures))]
    if not (is_clip or recipe.network):  # patterns cannot tell who is who in unrelated photos
        main = list({s.index: s for s in sorted(sightings, key=lambda s: s.box.side)}.values())
    elif origin == "album" or not is_clip:
        main = _on_other_occasions(everyone)
    else:
        main = _main_person(people or (everyone if sightings else []), start)
    chosen = set(main)
    return main, [p for p in people if p.is_sure and chosen.isdisjoint(p.sightings)]
