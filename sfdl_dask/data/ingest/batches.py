"""Preparing clips in parallel, a batch to a task, with bounded memory on the client."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import suppress
from typing import Any

import numpy as np

from sfdl_dask.data.ingest.clips import Clip, Prepared, Unreadable, runs
from sfdl_dask.data.recipe import Recipe
from sfdl_dask.data.store.commit import read_group, write_group
from sfdl_dask.data.store.contents import Draft
from sfdl_dask.data.store.parts import Part, StoredSet, out_of_sight, read_stored, write_part
from sfdl_dask.errors import InputError
from sfdl_dask.runtime.progress import report
from sfdl_dask.runtime.storage import array_digest, digest
from sfdl_dask.runtime.tasks import compute, count_threads, current_client, persist, task

PREPARATION = 3  # raise it when the same files and recipe give other frames
FEWEST_FRAMES, BATCH_FRAMES, BATCH_FRAMES_TO_SEARCH = 512, 4096, 64
BATCH_BYTES, WAVE_BYTES = 16 << 20, 64 << 20

Receipt = dict[str, Any]


def _batch_frames(clips: Iterable[Clip], recipe: Recipe) -> int:
    """Enough frames to outweigh a task's cost, and few enough to share out a small source."""
    if recipe.crop == "detect":
        return BATCH_FRAMES_TO_SEARCH
    total = sum(clip.content.length for clip in clips) if isinstance(clips, list) else 1 << 20
    fitting = BATCH_BYTES // math.prod(recipe.size or (1,))
    return min(max(1 << (total // 16).bit_length(), FEWEST_FRAMES), BATCH_FRAMES, fitting)


def in_batches(
    clips: Iterable[Clip], recipe: Recipe, work: Callable[..., Any], *args: Any
) -> Iterator[tuple[list[Clip], Any]]:
    """Each batch with the value of `work(batch, recipe, *args)`, in order."""
    frames = _batch_frames(clips, recipe)
    client = current_client()
    threads = count_threads()
    done, total = 0, len(clips) if isinstance(clips, Sized) else None

    def share_of_batch(clip: Clip) -> float:
        if clip.content.held_bytes:
            return clip.content.held_bytes / BATCH_BYTES
        return clip.content.length / frames

    def share_of_wave(batch: list[Clip]) -> float:
        held = sum(clip.content.held_bytes for clip in batch)
        return max(held / WAVE_BYTES, 1 / (4 * threads))

    def finish(running: list[Any]) -> Iterator[tuple[list[Clip], Any]]:
        nonlocal done
        for batch, node in running:
            yield batch, compute([node])[0]
            done += len(batch)
            report("Reading sets", done, total, "" if total else f"{done} so far")

    running: list[Any] = []
    for wave in runs(runs(clips, share_of_batch), share_of_wave):
        started = [(batch, task("ingest", work, batch, recipe, *args)) for batch in wave]
        persist(node for _, node in started)
        yield from finish(running if client else started)  # a cluster keeps one wave ahead
        running = started if client else []
    yield from finish(running)


def prepare_batch(clips: list[Clip], recipe: Recipe, skip_bad: bool) -> list[Prepared]:
    prepared = []
    for clip in clips:
        try:
            prepared.append(clip.content.prepare(recipe, skip_bad))
        except Unreadable as error:
            if not skip_bad:
                raise
            prepared.append(Prepared(skipped=[error.entry()]))
    return prepared


def store_batch(clips: list[Clip], recipe: Recipe, draft: Draft, skip_bad: bool) -> Receipt:
    """Write a batch's frames and then its receipt, unless an earlier run has done so."""
    if read_group(store := draft.url) is None:
        raise out_of_sight(store)
    key = digest(PREPARATION, recipe, [clip.content.fingerprint() for clip in clips])
    for path in draft.earlier_paths(key):
        with suppress(InputError):  # what is damaged is written again
            receipt = read_group(f"{store}/{path}")
            if receipt and _reusable(receipt, store, skip_bad):
                return receipt

    prepared = prepare_batch(clips, recipe, skip_bad)
    sets: list[dict[str, Any]] = [
        {"numbers": one.numbers, "skipped": one.skipped, "without_face": one.without_face}
        | {"others": len(one.others)}
        for one in prepared
    ]
    kinds = defaultdict(list)
    for one, entry in zip(prepared, sets, strict=True):
        if one.numbers:
            kinds[one.frames.shape[1:]].append((one.frames, entry))
    parts: list[dict[str, Any]] = []
    for members in kinds.values():
        start = 0
        for frames, entry in members:
            entry |= {"part": len(parts), "start": start, "digest": array_digest(frames)}
            start += len(frames)
        stacked = np.concatenate([frames for frames, _ in members])
        parts.append(write_part(store, f"{draft.path(key)}/{len(parts)}", stacked))
    receipt = {"parts": parts, "sets": sets}
    write_group(f"{store}/{draft.path(key)}", receipt, like=store)
    return receipt


def _reusable(receipt: Receipt, store: str, skip_bad: bool) -> bool:
    if not skip_bad and any(entry["skipped"] for entry in receipt["sets"]):
        return False
    parts = [Part.of(store, entry) for entry in receipt["parts"]]
    written = [
        StoredSet(parts[entry["part"]], entry["start"], len(entry["numbers"]), entry["digest"], "")
        for entry in receipt["sets"]
        if entry["numbers"]
    ]
    return bool(written and read_stored(written))
