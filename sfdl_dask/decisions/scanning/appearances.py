"""`Appearance`, and a scan's progress as the arrays and JSON values that a checkpoint holds."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from sfdl_dask.data.ingest.pictures.boxes import Box
from sfdl_dask.data.ingest.pictures.following import Sighting
from sfdl_dask.data.ingest.pictures.tracking import Track

UNKNOWN = "unknown"


@dataclass(frozen=True)
class Appearance:
    """One face, from when it is first seen until it has been gone for a second.

    Attributes
    ----------
    source : str
        The video, as it was given.
    start, end : float
        Seconds from the video's first frame.
    subject : str or int
        The nearest subject, or "unknown" if they are refused.
    score : float
        How close the nearest subject is.
    accepted : bool or None
        Whether the nearest subject is a match. None means that there is no decision.
    nearest : str or int
        The nearest subject, even if they are refused.
    threshold : float or None
        What the score had to exceed.
    reason : str or None
        Why there is no decision.
    boxes : ndarray, shaped (frame, 5)
        For each frame in which the face was seen: the time, and its box's left, top, width and
        height in pixels of the upright picture.
    """

    source: str
    start: float
    end: float
    subject: Any
    score: float
    accepted: bool | None
    nearest: Any
    threshold: float | None
    reason: str | None
    boxes: np.ndarray = field(repr=False, compare=False)

    def values(self) -> dict[str, Any]:
        """Everything but the boxes."""
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name != "boxes"}


@dataclass
class Progress:
    """The appearances that have ended, with a small crop of each if a sheet is wanted.

    `going` are the tracks that reach the end of the last span.
    """

    spans: int = 0
    ended: list[tuple[int, Appearance]] = field(default_factory=list)  # with its video's position
    tiles: list[np.ndarray] = field(default_factory=list)
    going: list[Track] = field(default_factory=list)
    damaged: list[tuple[int, int]] = field(default_factory=list)  # videos' lost frames

    def saved(self) -> tuple[dict[str, Any], list[dict[str, np.ndarray]]]:
        rows = [(video, row.values(), len(row.boxes)) for video, row in self.ended]
        boxes = np.concatenate([np.empty((0, 5)), *(row.boxes for _, row in self.ended)])
        ended = {"boxes": boxes, "tiles": np.array(self.tiles)}
        record = {"spans": self.spans, "rows": rows, "damaged": self.damaged}
        return record, [ended, *map(_saved_track, self.going)]

    @classmethod
    def of(cls, record: dict[str, Any], parts: list[dict[str, np.ndarray]]) -> "Progress":
        boxes = np.split(
            parts[0]["boxes"], np.cumsum([row[2] for row in record["rows"]], dtype=int)
        )
        ended = [
            (video, Appearance(**values, boxes=own))
            for (video, values, _), own in zip(record["rows"], boxes, strict=False)
        ]
        tiles, going = list(parts[0]["tiles"]), list(map(_track, parts[1:]))
        return cls(record["spans"], ended, tiles, going, record["damaged"])


def _saved_track(track: Track) -> dict[str, np.ndarray]:
    seen = track.sightings
    return {
        "places": np.array([(s.index, s.shot, s.number, s.crop is not None) for s in seen]),
        "embedded": np.array([s.embedded for s in seen]),
        "measures": np.array([(s.time, s.score, s.steadiness, *s.box) for s in seen]),
        "crops": np.array([s.crop for s in seen if s.crop is not None]),
        **{name: np.array(getattr(track, name)) for name in ("looks", "clear", "ends")},
    }


def _track(saved: dict[str, np.ndarray]) -> Track:
    crops, sightings = iter(saved["crops"]), []
    for (index, shot, number, has_crop), (time, score, steadiness, *box), embedded in zip(
        *(saved[name].tolist() for name in ("places", "measures", "embedded")), strict=True
    ):
        crop = next(crops) if has_crop else None
        sightings.append(
            Sighting(index, shot, number, time, Box(*box), score, steadiness, crop, embedded)
        )
    return Track(sightings, list(saved["looks"]), saved["clear"].tolist(), list(saved["ends"]))
