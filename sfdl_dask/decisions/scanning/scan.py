"""`scan`: spans run side by side, and their pieces are joined and named in order."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from sfdl_dask import __version__
from sfdl_dask.data.files import IMAGES, as_name, listing, stamp, suffix
from sfdl_dask.data.ingest.clips import Unreadable
from sfdl_dask.data.ingest.pictures.boxes import shrunk
from sfdl_dask.data.ingest.pictures.detection import check_finder
from sfdl_dask.data.ingest.pictures.tracking import Linker, Track, best_crops, keep_best_crops
from sfdl_dask.data.ingest.pictures.video import Timeline, read_timeline
from sfdl_dask.data.ingest.settling import crop_choice
from sfdl_dask.data.inputs import as_sets
from sfdl_dask.data.recipe import DETECTED_SIZE, VIDEO_RATE, Recipe
from sfdl_dask.data.sets import in_memory
from sfdl_dask.data.sheets import TILE, check_sheet, draw_sheet
from sfdl_dask.decisions.identify import Identifying, Identity
from sfdl_dask.decisions.scanning.appearances import UNKNOWN, Appearance, Progress
from sfdl_dask.decisions.scanning.spans import (
    Followed,
    Span,
    follow_span,
    naming_frames,
    span_starts,
    spans_of,
)
from sfdl_dask.errors import InputError, printable
from sfdl_dask.runtime.checkpoints import Checkpoints, is_checkpointing
from sfdl_dask.runtime.progress import report
from sfdl_dask.runtime.storage import Location, array_digest, digest, expanded
from sfdl_dask.runtime.tasks import (
    Node,
    as_finished,
    compute,
    count_threads,
    inline,
    persist,
    share,
    task,
)

PATIENCE = 1.0  # seconds for which a face may be hidden within one appearance
_PROGRESS_VERSION = 2  # raise it when a checkpoint holds other things
_SPANS_FOR_A_THREAD = 4  # in flight at once, which bounds memory


@dataclass(frozen=True, eq=False)
class _Video:
    source: str
    timeline: Timeline
    sampled: np.ndarray

    @property
    def patience(self) -> int:
        """`PATIENCE` in frames that are looked at."""
        return max(round(PATIENCE * len(self.sampled) / self.timeline.duration), 1)

    def end_of(self, number: int) -> float:
        """When the next frame is looked at."""
        later = self.sampled[np.searchsorted(self.sampled, number, "right") :]
        return float(self.timeline.times[later[0]] if len(later) else self.timeline.duration)


def scan(
    model: Any,
    videos: Location | Sequence[Location],
    *,
    gallery: Any = None,
    labels: Any = None,
    rate: float = VIDEO_RATE,
    detector: Location | None = None,
    sheet: Location | None = None,
    skip_bad: bool = False,
) -> list[Appearance]:
    """Follow every face in videos, and name each of its appearances.

    The work runs on the current client, and gives the same rows on any number of workers. Inside
    `checkpointing`, a scan that was stopped continues.

    Parameters
    ----------
    model : Method
        A fitted estimator. Faces are found as they were for its training.
    videos : path or list of paths
        Video files, or folders of them. Workers must see them at the same paths.
    gallery : Dataset, path or sequence of arrays, optional
        Sets of people to choose among, in place of the trained ones, as for `identify`.
    labels : array-like, optional
        The subject of each gallery set, in place of a store's own.
    rate : float
        The frames looked at in a second, or 0 for all.
    detector : path, optional
        A YuNet file to detect with.
    sheet : path, optional
        A .png or .jpg file in which to draw each appearance's best crop, name and time.
    skip_bad : bool
        Go on past files that cannot be read, and scan what is left of those that are cut short.
        These, and damaged frames, are named in warnings.

    Returns
    -------
    list of Appearance
        Video by video, in order of their start. Each has `source`, `start`, `end`, `subject`,
        `score`, `accepted` and `boxes`.

    Examples
    --------
    >>> import av, numpy as np
    >>> from sfdl_dask import SFDL, as_sets, scan, simulate
    >>> sets = simulate("memory://to-scan", subjects=2, frames=8, size=(64, 64), overwrite=True)
    >>> with av.open("clip.mp4", "w") as file:
    ...     stream = file.add_stream("libx264", 10, width=128, height=128)
    ...     for face in as_sets(sets)[0]:
    ...         scene = np.pad(face, 32, constant_values=51)
    ...         file.mux(stream.encode(av.VideoFrame.from_ndarray(scene, "gray")))
    ...     file.mux(stream.encode())
    >>> [(seen.subject, seen.start) for seen in scan(SFDL().fit(sets), "clip.mp4")]
    [('person000', 0.0)]
    """
    choices = crop_choice(True, False, detector)
    recipe = replace(Recipe.of(model.recipe_), rate=rate, **choices)
    if sheet is not None:
        check_sheet(sheet)
    identifying = Identifying(model, None if gallery is None else as_sets(gallery, labels))
    check_finder(recipe)
    # A model that cannot name crops is refused now, and its networks go to the workers from here.
    blank = np.zeros((1, *(recipe.size or DETECTED_SIZE), *[3] * recipe.colour), np.uint8)
    with inline():
        _identified(identifying, [blank], recipe)
    scanning = _Scanning(
        _videos(videos, rate, skip_bad), recipe, identifying, draws=sheet is not None
    )
    progress = scanning.run()
    order = sorted(range(len(progress.ended)), key=lambda i: _place(*progress.ended[i]))
    rows = [progress.ended[i][1] for i in order]
    if sheet is not None:
        tiles = (progress.tiles[i][None] for i in order)
        draw_sheet(list(zip(map(_caption, rows), tiles, strict=True)), sheet)
    return rows


def _place(video: int, row: Appearance) -> tuple[float, ...]:
    return video, *row.boxes[0]


def clock(seconds: float) -> str:
    """As in 1:02:03.4."""
    minutes, tenths = divmod(round(10 * seconds), 600)
    return f"{minutes // 60}:{minutes % 60:02}:{tenths / 10:04.1f}"


def _caption(row: Appearance) -> str:
    name = f"{row.subject}{'?' * (row.accepted is None)}"
    return f"{name}\n{clock(row.start)} to {clock(row.end)}\n{Path(row.source).name}"


def _videos(given: Location | Sequence[Location], rate: float, skip_bad: bool) -> list[_Video]:
    paths: dict[str, Path] = {}
    for location in [given] if isinstance(given, str | os.PathLike) else given:
        shown, path = os.fspath(location), expanded(location).absolute()
        if not path.exists():
            raise InputError(f"{shown} does not exist.")
        inside = listing(path).videos if path.is_dir() else None
        if inside == [] or suffix(path.name) in IMAGES:
            raise InputError(f"{shown} holds no video. To name photos, use identify.")
        paths |= {str(Path(shown, n)): path / n for n in inside} if inside else {shown: path}
    if not paths:
        raise InputError("No videos were given.")
    timelines = compute(task("timeline", _timeline, str(path), skip_bad) for path in paths.values())
    for error in timelines:
        if isinstance(error, Unreadable):
            if not skip_bad:
                raise InputError(f"{error} To go on, give --skip-bad.") from error
            _warn(error.entry())
    if all(isinstance(timeline, Unreadable) for timeline in timelines):
        raise InputError("No video could be read.")
    return [
        _Video(as_name(source), timeline, timeline.sample(rate))
        for source, timeline in zip(paths, timelines, strict=True)
        if isinstance(timeline, Timeline)
    ]


def _timeline(path: str, accept_cut: bool) -> Timeline | Unreadable:
    try:
        return read_timeline(path, accept_cut=accept_cut)
    except Unreadable as error:
        return error


def _warn(loss: dict[str, str]) -> None:
    logging.getLogger(__name__).warning(printable(f"{loss['path']}: {loss['reason']}."))


@dataclass
class _Scanning:
    videos: list[_Video]
    recipe: Recipe
    identifying: Identifying
    draws: bool

    def run(self) -> Progress:
        checkpoints = Checkpoints(self._key() if is_checkpointing() else "")
        total = sum(len(span_starts(video.timeline, video.sampled)) for video in self.videos)
        with inline():  # the workers need not see the checkpoints
            saved = checkpoints.latest(0, total)
            progress = Progress.of(saved[0], compute(saved[1])) if saved else Progress()
        persist([namer := share("model", self.identifying)])
        for wave in self._waves(progress.spans, total):
            found = zip(wave, self._followed(wave, progress.spans, total), strict=True)
            ended = [(span.video, self._joined(span, own, progress)) for span, own in found]
            self._name([(video, tracks) for video, tracks in ended if tracks], namer, progress)
            if checkpoints.due and progress.spans < total:
                record, parts = progress.saved()
                with inline():
                    checkpoints.save(progress.spans, record, [share("scan", p) for p in parts])
        for i, video in enumerate(self.videos):
            for loss in video.timeline.losses({n for own, n in progress.damaged if own == i}):
                _warn(loss)
        return progress

    def _key(self) -> str:
        model, gallery = self.identifying.model, self.identifying.subjects.gallery
        values = model.fitted | model.calibration_.saved() | {"classes": model.classes_.tolist()}
        learnt = {k: array_digest(v) if isinstance(v, np.ndarray) else v for k, v in values.items()}
        files = [(video.source, stamp(video.timeline.path)) for video in self.videos]
        return digest(
            _PROGRESS_VERSION,
            __version__,
            learnt,
            gallery and gallery.key,
            files,
            self.recipe,
            self.draws,
        )

    def _waves(self, done: int, total: int) -> Iterator[list[Span]]:
        """The spans to run at once: fewer at first, so that a short run keeps something too."""
        each = (spans_of(i, video.timeline, video.sampled) for i, video in enumerate(self.videos))
        spans, depth = islice(chain.from_iterable(each), done, None), 2
        while done < total:
            size = depth * count_threads()
            if total - done < size + count_threads():  # too few would be left to fill the threads
                size = total - done
            yield list(islice(spans, size))
            done += size
            depth = min(2 * depth, _SPANS_FOR_A_THREAD)

    def _followed(self, wave: list[Span], done: int, total: int) -> list[Followed]:
        found: dict[int, Followed] = {}

        def receive(position: int, value: Followed | Exception) -> None:
            if isinstance(value, Exception):
                raise value
            found[position] = value
            report("Scanning", done + len(found), total)

        report("Scanning", done, total)
        # Among equals, Dask starts with the highest key: a long span is not left for the end.
        names = (f"scan-{len(span.stretch.times):04}" for span in wave)
        nodes = [task(n, follow_span, s, self.recipe) for n, s in zip(names, wave, strict=True)]
        as_finished(nodes, receive)
        return [found[position] for position in range(len(wave))]

    def _joined(self, span: Span, followed: Followed, progress: Progress) -> list[Track]:
        """Add a span's pieces to the tracks that are going. Gives those that end."""
        video, stop = self.videos[span.video], span.first + len(span.stretch.times)
        linker = Linker(video.patience, progress.going)
        ended = list(linker.add(followed.pieces))
        ended += linker.ended(stop if stop < len(video.sampled) else np.inf)
        progress.going, progress.spans = linker.going, progress.spans + 1
        progress.damaged += [(span.video, number) for number in followed.damaged]
        for track in progress.going:
            keep_best_crops(track.sightings, naming_frames(self.recipe))
        return [track for track in ended if track.is_real(len(video.sampled))]

    def _name(self, ended: list[tuple[int, list[Track]]], namer: Node, progress: Progress) -> None:
        """Each span's tracks are a task, so that not even rounding depends on the wave."""
        most = naming_frames(self.recipe)
        crops = [[np.array(best_crops(t.sightings, most)) for t in tracks] for _, tracks in ended]
        answers = compute(task("name", _identified, namer, own, self.recipe) for own in crops)
        for (video, tracks), identities in zip(ended, answers, strict=True):
            rows = map(partial(_appearance, self.videos[video]), tracks, identities)
            progress.ended += [(video, row) for row in rows]
        if self.draws:
            progress.tiles += [shrunk(own[0], max(own.shape[1:3]) / TILE) for own in chain(*crops)]


def _identified(
    identifying: Identifying, crops: list[np.ndarray], recipe: Recipe
) -> list[Identity]:
    return identifying(replace(in_memory(crops), recipe=recipe.saved()))


def _appearance(video: _Video, track: Track, identity: Identity) -> Appearance:
    boxes = np.array([(sighting.time, *sighting.box[:4]) for sighting in track.sightings])
    boxes[:, 1:3] -= boxes[:, 3:] / 2
    nearest, score = identity.candidates[0]
    return Appearance(
        source=video.source,
        start=round(track.sightings[0].time, 3),
        end=round(video.end_of(track.sightings[-1].number), 3),
        subject=UNKNOWN if identity.accepted is False else nearest,
        score=score,
        accepted=identity.accepted,
        nearest=nearest,
        threshold=identity.threshold,
        reason=identity.reason,
        boxes=np.column_stack([boxes[:, 0].round(3), boxes[:, 1:].round()]),
    )
