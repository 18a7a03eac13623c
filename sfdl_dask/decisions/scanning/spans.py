"""Cutting videos into spans, and finding every face in one. The cuts depend on the video alone."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sfdl_dask.data.ingest.pictures.following import Piece, blocks_of
from sfdl_dask.data.ingest.pictures.picture import Picture
from sfdl_dask.data.ingest.pictures.tracking import keep_best_crops, settled_pieces
from sfdl_dask.data.ingest.pictures.video import Stretch, Timeline
from sfdl_dask.data.recipe import Recipe
from sfdl_dask.methods.features.embeddings import YUNET, Embedder

SPAN_FRAMES, _LONGEST_SPAN = 80, 3000  # of the frames that are looked at


class Span(NamedTuple):
    """Frames of the `video` at this position, of which the first has the index `first`."""

    video: int
    first: int
    stretch: Stretch


class Followed(NamedTuple):
    pieces: list[Piece]
    damaged: list[int]  # the frames that could not be decoded


def span_starts(timeline: Timeline, sampled: np.ndarray) -> list[int]:
    """Indices of the sampled frames: at a key frame, where one is near.

    Elsewhere a span must first decode from the key frame before, so it is longer to make up.
    """
    keys = np.searchsorted(sampled, [key.number for key in timeline.keys])
    starts = [0]
    while True:
        since_key = starts[-1] - keys[keys <= starts[-1]].max()
        length = int(np.clip(since_key // 2, SPAN_FRAMES, _LONGEST_SPAN))
        usual = starts[-1] + length
        nearest = int(keys[abs(keys - usual).argmin()])
        start = nearest if abs(nearest - usual) <= length // 2 else usual
        if start + SPAN_FRAMES // 4 > len(sampled):
            return starts
        starts.append(start)


def spans_of(video: int, timeline: Timeline, sampled: np.ndarray) -> Iterator[Span]:
    starts = span_starts(timeline, sampled)
    for first, numbers in zip(starts, np.split(sampled, starts[1:]), strict=True):
        yield Span(video, first, timeline.stretch(numbers))


def naming_frames(recipe: Recipe) -> int:
    """By how many of its best frames an appearance is named. Texture needs more than a network."""
    return 4 if recipe.network else 32


def follow_span(span: Span, recipe: Recipe) -> Followed:
    damaged = set(span.stretch.times)

    def pictures() -> Iterator[Picture]:
        for picture in span.stretch.pictures(recipe.colour):
            damaged.remove(picture.number)
            yield picture

    def embed(crops: list[np.ndarray]) -> np.ndarray:
        """As a model would, so that this process remembers them when it names the faces."""
        assert recipe.face_network
        return Embedder(recipe.face_network, YUNET, None).describe(np.array(crops), recipe.saved())

    found = blocks_of(pictures(), recipe, film=True, first=span.first, everyone=True)
    pieces = []
    for piece in settled_pieces(found, embed if recipe.face_network else None):
        keep_best_crops(piece.sightings, naming_frames(recipe))
        pieces.append(piece)
    return Followed(pieces, sorted(damaged))
