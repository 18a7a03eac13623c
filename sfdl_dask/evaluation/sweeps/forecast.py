"""What a sweep would do and need, worked out without a cluster and without reading a frame."""

from collections import Counter
from typing import Any

from sfdl_dask.evaluation.protocols.verification import Verification
from sfdl_dask.evaluation.results.entries import entries
from sfdl_dask.evaluation.results.folder import ResultsFolder
from sfdl_dask.evaluation.sweeps.attempts import CHECKPOINT_SECONDS
from sfdl_dask.evaluation.sweeps.cells import Cell, fits_of
from sfdl_dask.evaluation.sweeps.placement import cost_of
from sfdl_dask.evaluation.sweeps.plan import Plan
from sfdl_dask.evaluation.sweeps.run import finished_cells
from sfdl_dask.runtime.resources import Cost
from sfdl_dask.runtime.storage import Location

_CELL_BYTES, _ITEM_BYTES = 2000, 75


def _record_bytes(cell: Cell) -> int:
    trial: Any = cell.trial
    items = trial.pairs if isinstance(trial, Verification) else trial.probes
    return _CELL_BYTES + _ITEM_BYTES * len(items)


def forecast(plan: Plan, results: Location) -> dict[str, Any]:
    """The cells still to run, their fits and stages, and the predicted time, memory and disk."""
    folder = ResultsFolder(results)
    folder.check()
    done = finished_cells(plan, folder)
    first, chosen = [], []
    for role in ("validation", "test"):
        for entry in entries(plan.groups, done, role):
            if entry.key:
                first.append(entry.key)
            else:  # the last point stands in for one that is yet to be chosen
                chosen.append(entry.group["points"][-1]["test"][entry.position])

    uses: Counter[str] = Counter()
    runs: Counter[str] = Counter()
    costs: list[Cost] = []
    cells: list[Cell] = []
    for keys in (first, chosen):
        wave = [plan.cells[key] for key in dict.fromkeys(keys) if key not in done]
        stages = {stage.key: stage.name for cell in wave for stage in cell.stages}
        runs.update(stages.values())
        uses.update(stage.name for cell in wave for stage in cell.stages)
        fits = fits_of(wave)
        costs += map(cost_of, fits)
        cells += wave
    saved = (cost.memory for cost in costs if cost.seconds > CHECKPOINT_SECONDS)
    return {
        "cells": len({*first, *chosen}),
        "done": len({*first, *chosen}) - len(cells),
        "fits": len(costs),
        "stages": [{"name": name, "runs": runs[name], "uses": uses[name]} for name in runs],
        "core_hours": sum(cost.seconds for cost in costs) / 3600,
        "peak_memory_bytes": round(max((cost.peak(1) for cost in costs), default=0)),
        "results_bytes": sum(map(_record_bytes, cells)),
        "checkpoint_bytes": round(max(saved, default=0)),
        "errors": list(dict.fromkeys(map(str, plan.refusals()))),
    }
