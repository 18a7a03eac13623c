"""Other sets than a source has: a set for each photo, or each person's pictures in sets of N."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sfdl_dask.data.experiment import Experiment, Pairs, Split
from sfdl_dask.data.ingest.batches import in_batches, prepare_batch
from sfdl_dask.data.ingest.clips import Clip, Found, Prepared, Ready
from sfdl_dask.data.ingest.pictures.images import Images
from sfdl_dask.data.names import set_name_of
from sfdl_dask.data.recipe import Recipe
from sfdl_dask.data.sets import STILL


def as_photos_if_asked(
    clips: list[Clip], most: int | None, pair_lists: Collection[Pairs]
) -> tuple[list[Clip], int | None]:
    """A set for each photo, if `most` or a pair list asks for that, and what is left to cut to."""

    def named(among: list[Clip]) -> int:
        names = [clip.name for clip in among]
        return sum(np.isin(p.in_full(names).first, names).sum() for p in pair_lists)

    if most == 1 and all(isinstance(clip.content, Images) for clip in clips):
        return _each_photo(clips), None
    if pair_lists and not most and named(photos := _each_photo(clips)) > named(clips):
        return photos, None
    return clips, most


def _each_photo(clips: list[Clip]) -> list[Clip]:
    """A set for every image file, named `subject/file` or, if two would be alike, `set/file`."""
    photos = {
        i: clip.content.one_by_one()
        for i, clip in enumerate(clips)
        if isinstance(clip.content, Images) and clip.content.count > 1
    }
    stems = Counter((clips[i].subject, Path(path).stem) for i in photos for path, _ in photos[i])
    single = []
    for i, clip in enumerate(clips):
        if i not in photos:
            single.append(clip)
        for path, photo in photos.get(i, ()):
            stem = Path(path).stem
            name = f"{clip.subject}/{stem}"
            if stems[clip.subject, stem] > 1:
                name = f"{clip.name}/{Path(path).name}"
            scenario = STILL if photo.origin == "album" else clip.scenario
            single.append(Clip(set_name_of(name), clip.subject, path, photo, scenario))
    return single


class _Frame(NamedTuple):
    """`position` is that of its clip. A clip's first frame carries what the clip left out."""

    position: int
    clip: Clip
    values: np.ndarray
    number: int
    left_out: Prepared


def _joined(frames: list[_Frame], scenario: str) -> Clip:
    numbers = [frame.number for frame in frames]
    prepared = Prepared(
        np.array([frame.values for frame in frames]),
        numbers if len(set(numbers)) == len(frames) else list(range(len(frames))),
        skipped=[entry for frame in frames for entry in frame.left_out.skipped],
        without_face=sum(frame.left_out.without_face for frame in frames),
        others=[other for frame in frames for other in frame.left_out.others],
    )
    return replace(frames[0].clip, name="", content=Ready(prepared), scenario=scenario)


def in_sets_of(most: int, found: Found, recipe: Recipe, skip_bad: bool) -> Found:
    """Each person's frames, in order, as sets of `most`. The last may be shorter.

    Frames are counted once they are prepared, so those without a face leave no gaps. No set mixes
    scenarios, or sets that a split keeps apart.
    """
    known = found.clips if isinstance(found.clips, list) else []
    splits = found.experiment([clip.subject for clip in known]).splits
    last = {clip.subject: position for position, clip in enumerate(known)}
    unfilmed = last.keys() - {clip.subject for clip in known if clip.scenario != STILL}
    origins: list[int] = []  # for each new set, the position of a clip that it came from
    pools: dict[str, dict[tuple, list[_Frame]]] = defaultdict(lambda: defaultdict(list))

    def cut(frames: list[_Frame]) -> Clip:
        origins.append(frames[0].position)
        clip = frames[0].clip
        return _joined(frames, "video" if clip.subject in unfilmed else clip.scenario)

    def sets() -> Iterator[Clip]:
        batches = in_batches(found.clips, recipe, prepare_batch, skip_bad)
        in_turn = (pair for batch in batches for pair in zip(*batch, strict=True))
        for position, (clip, prepared) in enumerate(in_turn):
            left_out = replace(prepared, frames=Prepared().frames, numbers=[])
            clip = replace(clip, content=Ready(left_out))  # frees the source's frames
            if not prepared.numbers:
                origins.append(position)
                yield clip
            sides = [mask[position] for split in splits.values() for mask in split]
            kind = (clip.subject or position, clip.scenario, prepared.frames.shape[1:], *sides)
            own = pools[clip.subject]
            for values, number in zip(prepared.frames, prepared.numbers, strict=True):
                own[kind].append(_Frame(position, clip, values.copy(), number, left_out))
                left_out = Prepared()
                if len(own[kind]) == most:
                    yield cut(own.pop(kind))
            if last.get(clip.subject) == position:
                yield from map(cut, pools.pop(clip.subject).values())
        yield from (cut(frames) for own in pools.values() for frames in own.values())

    def experiment(_: list[str]) -> Experiment:
        return Experiment(splits={n: Split(a[origins], b[origins]) for n, (a, b) in splits.items()})

    return replace(found, clips=sets(), experiment=experiment)
