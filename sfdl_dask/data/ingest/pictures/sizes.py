"""Pictures that are not like the rest, such as a view of the room among cropped faces."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace

import numpy as np

from sfdl_dask.data.ingest.clips import Clip, Unreadable
from sfdl_dask.data.ingest.pictures.cropping import is_scene
from sfdl_dask.data.ingest.pictures.images import Images, is_odd
from sfdl_dask.data.recipe import Recipe, Size
from sfdl_dask.errors import InputError

_SAMPLE, _NAMED = 48, 50
_REGULAR = 0.6  # the share of pictures with the usual proportions, below which none is odd


def _sampled_sizes(sets: list[Images]) -> list[Size]:
    """Drawn at random, since odd pictures tend to have one place in every folder."""
    ends, sizes = np.cumsum([images.count for images in sets]), []
    for drawn in np.random.default_rng(0).permutation(ends[-1])[:_SAMPLE]:
        i = ends.searchsorted(drawn, "right")
        with suppress(Unreadable):  # reported, or skipped, when its turn comes
            sizes.append(sets[i].only([int(drawn - ends[i])]).frame_size())
    return [size for size in sizes if size]


def screened(clips: list[Clip], recipe: Recipe, skip_bad: bool) -> list[Clip]:
    """Clips that will not take an odd picture for a face. If some are in sight, all are named."""
    sets = {
        i: clip.content
        for i, clip in enumerate(clips)
        if isinstance(clip.content, Images) and clip.content.count and not clip.content.boxes
    }
    if recipe.crop not in ("none", "cropped") or not sets:
        return clips
    if not (sizes := _sampled_sizes(list(sets.values()))):
        return clips
    by_area = sorted(sizes, key=np.prod)
    usual = Counter([by_area[(len(sizes) - 1) // 2], *by_area]).most_common(1)[0][0]
    shapes = np.array([width / height for height, width in sizes]) * usual[0] / usual[1]
    unasked = recipe.crop == "none" and is_scene(usual, recipe.face_side)
    if unasked or np.mean(abs(shapes - 1) < 0.1) < _REGULAR:
        return clips
    sets = {i: replace(images, usual=usual) for i, images in sets.items()}
    in_sight = any(is_odd(size, usual) for size in sizes)
    if recipe.crop == "cropped":  # then a set that is odd throughout is from another camera
        sets = {i: s for i, s in sets.items() if s.count > 1 and (not in_sight or s.frame_size())}
    if in_sight and not skip_bad:
        _refuse_any(list(sets.values()), usual)
    return [replace(clip, content=sets.get(i, clip.content)) for i, clip in enumerate(clips)]


def _refuse_any(sets: list[Images], usual: Size) -> None:
    odd = []
    for path, photo in (pair for images in sets for pair in images.one_by_one()):
        with suppress(Unreadable):
            if (size := replace(photo, usual=None).frame_size()) and is_odd(size, usual):
                odd.append(f"{path} is {size[1]}x{size[0]}")
        if len(odd) > _NAMED:
            odd[-1] = "and more"
            break
    if not odd:
        return
    raise InputError(
        f"Most pictures are about {usual[1]}x{usual[0]} pixels, but {', '.join(odd)}. These may "
        "show whole scenes. Leave them out with --skip-bad or --exclude PATTERN, or give --detect "
        "to find the faces in all. If they are faces, ingest them apart, with --cropped --append."
    )
