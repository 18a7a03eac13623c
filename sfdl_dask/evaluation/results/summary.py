"""Rows of a table from the cells of a results Dataset."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from sfdl_dask.evaluation.protocols.metrics import cmc
from sfdl_dask.evaluation.results.dataset import cell_columns
from sfdl_dask.evaluation.values import common

_LABELS = ("store", "method", "preset", "protocol", "task", "noise", "scoring")
SHOWN_RANKS = (1, 5, 10, 20)


def summarize(results: xr.Dataset) -> list[dict[str, Any]]:
    """Gather cells into the rows of a table.

    Parameters
    ----------
    results : xarray.Dataset
        From `evaluate`, `sweep` or `open_results`, or a selection of its cells.

    Returns
    -------
    list of dict
        JSON values for each row: its labels, and figures over its finished folds, such as `mean`,
        `std` and `standard_error`. A figure that cannot be given is None.

    Examples
    --------
    >>> from sfdl_dask import baselines, evaluate, simulate, summarize
    >>> sets = simulate("memory://to-summarize", subjects=3, frames=4, overwrite=True)
    >>> (row,) = summarize(evaluate(baselines.MSM(), sets))
    >>> row["method"], len(row["folds"])
    ('msm', 3)
    """
    columns = cell_columns(results)
    kinds = columns.pop("kind", np.array([])).tolist()
    return [
        _row({name: column[cells] for name, column in columns.items()}, results.metrics, kinds)
        for cells in row_positions(columns)
    ]


def row_positions(columns: dict[str, np.ndarray]) -> list[np.ndarray]:
    """Where each row's cells are, by fold."""
    order = np.lexsort((columns["fold"], columns["row"]))
    return np.split(order, np.unique(columns["row"][order], return_index=True)[1])[1:]


def _number(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def _means(names: Sequence[str], columns: Mapping[str, np.ndarray]) -> dict[str, float]:
    known = {name: columns[name][np.isfinite(columns[name])] for name in names}
    return {name: float(values.mean()) for name, values in known.items() if len(values)}


def _row(cells: dict[str, np.ndarray], metrics: list[str], kinds: list[str]) -> dict[str, Any]:
    done = cells["status"] == "done"
    accuracy, selected = cells["accuracy"][done], bool(cells["selected"][0])
    spread = accuracy.std(ddof=1) if len(accuracy) > 1 else np.nan
    by_fold = [json.loads(text) for text in cells["parameters"]]
    max_frames = _number(cells["max_frames"][0])
    row = {
        **{name: cells[name][0] for name in _LABELS},
        "max_frames": max_frames and int(max_frames),
        "far": _number(cells["far"][0]),
        "seed": int(cells["seed"][0]),
        "setting": "chosen on validation" if selected else cells["setting"][0],
        "parameters": common([own for own in by_fold if own] or [{}]),
        "features": " or ".join(filter(None, dict.fromkeys(cells["features"]))),
        "selected": selected,
        "exploratory": bool(cells["exploratory"].any()),
        "mean": float(accuracy.mean()) if len(accuracy) else None,
        "std": _number(spread),
        "standard_error": _number(spread / np.sqrt(max(1, len(accuracy)))),
        "folds": [_number(value) for value in cells["accuracy"]],
        "fold_numbers": cells["fold"].tolist(),
        **{s: int(np.sum(cells["status"] == s)) for s in ("done", "failed", "missing")},
        "metrics": _means(metrics, cells),
        "by_scenario": _means(
            kinds, {k: cells["scenario_accuracy"][:, i] for i, k in enumerate(kinds)}
        ),
        "cmc": [],
        "cmc_by_scenario": {},
        **_means(("train_seconds", "test_seconds"), cells),
        "errors": list(dict.fromkeys(filter(None, cells["error"]))),
        "warnings": list(dict.fromkeys(w for own in cells["warnings"] for w in own.splitlines())),
        "departures": cells["departures"][0].splitlines(),
    }
    if cells["round"][0]:
        row["round"] = int(cells["round"][0])
        row["dropped"] = cells["fold"][cells["dropped"]].tolist()
    if selected:
        row["chosen"] = cells["setting"].tolist()
    if row["by_scenario"]:
        n_ranks = min(SHOWN_RANKS[-1], int(cells["n_candidates"][done].max()))

        def mean_cmc(ranks: np.ndarray) -> list[float]:
            curves = [cmc(fold, n_ranks) for fold in ranks if (fold > 0).any()]
            return np.mean(curves, axis=0).tolist()

        candidates = cells["n_candidates"][done]
        row["gallery_sizes"] = candidates.astype(int).tolist()
        row["probes_without_face"] = (
            (cells["rank"][done] > candidates[:, None]).sum(axis=1).tolist()
        )
        row["cmc"] = mean_cmc(cells["rank"])
        for kind in row["by_scenario"]:
            ranks = np.where(cells["scenario"] == kind, cells["rank"], np.nan)
            row["cmc_by_scenario"][kind] = mean_cmc(ranks)
    return row
