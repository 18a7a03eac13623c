"""What a sweep would do and need, worked out without a cluster and without reading a frame."""

from collections import Counter
from typing import Any

from sfdl_dask.evaluation.protocols.verification import Verification
from sfdl_dask.evaluation.results.entries import expected_batches, tally
from sfdl_dask.evaluation.results.folder import ResultsFolder
from sfdl_dask.evaluation.sweeps.attempts import CHECKPOINT_SECONDS
from sfdl_dask.evaluation.sweeps.cells import Cell, fits_of
from sfdl_dask.evaluation.sweeps.placement import cost_of
from sfdl_dask.evaluation.sweeps.plan import Plan
from sfdl_dask.evaluation.sweeps.run import finished_cells
from sfdl_dask.runtime.storage import Location

_CELL_BYTES, _ITEM_BYTES = 3000, 75


def _record_bytes(cell: Cell) -> int:
    trial: Any = cell.trial
    items = trial.pairs if isinstance(trial, Verification) else trial.probes
    return _CELL_BYTES + _ITEM_BYTES * len(items)


def forecast(plan: Plan, results: Location) -> dict[str, Any]:
    """The cells still to run, their fits and stages, and the predicted time, memory and disk."""
    folder = ResultsFolder(results)
    folder.check()
    done = finished_cells(plan, folder)
    batches = [[plan.cells[key] for key in keys] for keys in expected_batches(plan.groups, done)]
    cells = [cell for batch in batches for cell in batch]
    costs = [cost_of(fit) for batch in batches for fit in fits_of(batch)]
    runs = Counter({stage.key: stage.name for cell in cells for stage in cell.stages}.values())
    uses = Counter(stage.name for cell in cells for stage in cell.stages)
    finished = tally(plan.groups, done)["done"]
    saved = (cost.memory for cost in costs if cost.seconds > CHECKPOINT_SECONDS)
    return {
        "cells": finished + len(cells),
        "done": finished,
        "fits": len(costs),
        "stages": [{"name": name, "runs": runs[name], "uses": uses[name]} for name in runs],
        "core_hours": sum(cost.seconds for cost in costs) / 3600,
        "peak_memory_bytes": round(max((cost.peak(1) for cost in costs), default=0)),
        "results_bytes": sum(map(_record_bytes, cells)),
        "checkpoint_bytes": round(max(saved, default=0)),
        "errors": list(dict.fromkeys(map(str, plan.refusals()))),
    }
