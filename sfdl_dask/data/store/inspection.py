"""Looking at a store: its summary, a check of every frame, and a contact sheet."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from sfdl_dask.data.sets import Sets
from sfdl_dask.data.sheets import SHEET_FRAMES, check_sheet, draw_sheet
from sfdl_dask.data.store.contents import Store
from sfdl_dask.data.views import evenly
from sfdl_dask.errors import InputError
from sfdl_dask.runtime.tasks import compute, task

SHEET_SETS = 120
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
        "other_people": {
            name: n
            for ingest in record["ingests"]
            for name, n in ingest.get("other_people", {}).items()
        },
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


def draw_store(store: Store, path: Path) -> int:
    """A row of frames for each set, or for an even sample of many. Gives the number of rows."""
    check_sheet(path)
    shown = store.sets.take(evenly(len(store.sets), SHEET_SETS))
    rows = [
        (f"{name}\n{size} frames", source.read()[evenly(size, SHEET_FRAMES)])
        for name, size, source in zip(shown.names, shown.sizes, shown.sources, strict=True)
    ]
    draw_sheet(rows, path, like=store.url)
    return len(rows)
