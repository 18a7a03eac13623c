"""Looking at a store: its summary, a check of every frame, and a contact sheet."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from sfdl_dask.data.sets import Sets
from sfdl_dask.data.store.contents import Store
from sfdl_dask.data.views import evenly
from sfdl_dask.errors import InputError
from sfdl_dask.runtime.tasks import compute, task

SHEET_SETS, SHEET_FRAMES = 120, 10
_TILE, _LABEL, _ROWS = 64, 190, 40
_CHECKED_BYTES = 64 << 20


def describe_store(store: Store) -> dict[str, Any]:
    sets, experiment, record = store.sets, store.experiment, store.record
    faceless = [ingest["frames_without_face"] for ingest in record["ingests"]]
    return {
        "kind": "store",
        "sets": len(sets),
        "subjects": len(set(sets.subjects.tolist()) - {""}),
        "frames": int(sets.sizes.sum()),
        "frames_by_shape": {"x".join(map(str, shape)): n for shape, n in sets.frame_shapes.items()},
        "frames_a_set": {
            "fewest": int(sets.sizes.min()),
            "median": float(np.median(sets.sizes)),
            "most": int(sets.sizes.max()),
        },
        "scenarios": dict(Counter(sets.scenarios.tolist())),
        "layout": record["ingests"][0]["layout"],
        "recipe": record["recipe"],
        "splits": list(experiment.splits),
        "pair_lists": {name: len(pairs) for name, pairs in experiment.pair_lists.items()},
        **experiment.attributes(),
        "frames_without_face": {name: n for counts in faceless for name, n in counts.items()},
        "skipped": record["skipped"],
        "ignored": [path for ingest in record["ingests"] for path in ingest["first_ignored"]],
    }


def _damage(sets: Sets) -> list[str]:
    try:
        sets.read()
    except InputError as error:
        if len(sets) == 1:
            return [str(error)]
        return [message for i in range(len(sets)) for message in _damage(sets.take([i]))]
    return []


def check_store(store: Store) -> None:
    """Read every frame, and raise if any set differs from its digest."""
    frames = max(_CHECKED_BYTES // int(np.prod(store.sets.sources[0].shape[1:])), 1)
    results = compute(task("check", _damage, batch) for batch in store.sets.batches(frames))
    if damage := [message for messages in results for message in messages]:
        more = f" {len(damage)} of its {len(store.sets)} sets are affected." * (len(damage) > 1)
        raise InputError(f"{damage[0]}{more} Ingest the source again with --overwrite.")


def draw_sheet(sets: Sets, path: Path) -> int:
    """A row of frames for each set, or for an even sample of many. Gives the number of rows."""
    from PIL import Image, ImageDraw

    if len(sets.sources[0].shape) == 2:
        raise InputError("This store holds features, not images, so there is nothing to draw.")
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise InputError(f"--sheet takes a .png or .jpg file; got {path}.")
    shown = sets.take(evenly(len(sets), SHEET_SETS))
    step, columns = _TILE + 2, -(-len(shown) // _ROWS)
    rows, width = -(-len(shown) // columns), _LABEL + SHEET_FRAMES * step
    sheet = Image.new("L", (columns * width, rows * step), 255)
    pen = ImageDraw.Draw(sheet)
    for i, (name, source) in enumerate(zip(shown.names.tolist(), shown.sources, strict=True)):
        left, top = i // rows * width, i % rows * step
        frames = source.read()
        pen.text((left + 4, top + 16), f"{name[-28:]}\n{len(frames)} frames", fill=0, font_size=12)
        for j, frame in enumerate(frames[evenly(len(frames), SHEET_FRAMES)]):
            scale = _TILE / max(frame.shape)
            size = (max(round(frame.shape[1] * scale), 1), max(round(frame.shape[0] * scale), 1))
            sheet.paste(Image.fromarray(frame).resize(size), (left + _LABEL + j * step, top))
    sheet.save(path)
    return len(shown)
