"""Scores of probe videos against gallery stills (Eq. 1), averaged over the descriptors."""

from typing import Any, NamedTuple

import numpy as np

from sfdl_dask.data.sets import Sets
from sfdl_dask.methods.features.blocks import plan_blocks, set_means
from sfdl_dask.methods.features.extraction import Features
from sfdl_dask.methods.sda.model import FRAMES, STILLS, Side
from sfdl_dask.runtime.tasks import Node, compute, persist, share, task

COHORT_WEIGHT = 0.5


class Enrolled(NamedTuple):
    points: np.ndarray
    starts: np.ndarray  # each set's first point
    handicaps: np.ndarray  # subtracted from each point's cosines


def match(fitted: dict[str, Any], gallery: Sets, probes: Sets) -> np.ndarray:
    """Shaped (probes, gallery). A score depends on its own two sets alone."""
    descriptors = [Features(**saved) for saved in fitted["features"]]
    descriptors[0].check(gallery)
    descriptors[0].check(probes)
    numbers = {kind: 1 + j for j, kind in enumerate(fitted["kinds"])}
    chosen = np.array([numbers.get(kind, 0) for kind in probes.scenarios.astype(str)])
    scores = np.zeros((len(probes), len(gallery)))
    for j in np.unique(chosen):
        videos = probes.take(chosen == j)
        planned = [_plan(fitted, i, j, one, gallery, videos) for i, one in enumerate(descriptors)]
        persist(node for nodes in planned for node in nodes)
        scores[chosen == j] = np.mean([np.concatenate(compute(nodes)) for nodes in planned], axis=0)
    return scores


def _plan(
    fitted: dict[str, Any], i: int, j: int, features: Features, gallery: Sets, probes: Sets
) -> list[Node]:
    by_mean, neighbors = fitted["pooling"] == "mean", fitted["cohort_neighbors"]
    own = {name: value for name, value in fitted.items() if name.endswith(f"_{i}_{j}")}
    own |= {name: fitted[name] for name in (f"mean_{i}", f"components_{i}")}
    model = share("sda-model", own)

    def side(scenario: int, sets: Sets) -> Node:
        rows = len(sets) if by_mean else int(sets.sizes.sum())
        return task("sda-model", _side, model, i, j, scenario, rows)

    cohort = task("sda-model", dict.get, model, f"cohort_{i}_{j}")
    enrolled = plan_blocks(gallery, features).map(
        "sda-enrol", _enrol, side(STILLS, gallery), by_mean, cohort, neighbors, with_sizes=True
    )
    return plan_blocks(probes, features).map(
        "sda-match", _score, side(FRAMES, probes), by_mean, enrolled, with_sizes=True
    )


def _side(model: dict[str, Any], i: int, j: int, scenario: int, rows: int) -> Side:
    return Side.of(model, i, j, scenario).folded(rows)


def _points(
    rows: np.ndarray, sizes: np.ndarray, side: Side, by_mean: bool
) -> tuple[np.ndarray, np.ndarray]:
    if by_mean:  # the map is linear, so frames are averaged first
        return side.embed(set_means(rows, sizes)), np.arange(len(sizes))
    return side.embed(rows), np.cumsum(sizes) - sizes


def _enrol(
    rows: np.ndarray,
    sizes: np.ndarray,
    side: Side,
    by_mean: bool,
    cohort: np.ndarray | None,
    neighbors: int,
) -> Enrolled:
    """Some stills are close to everybody's videos; the training videos tell how close."""
    points, starts = _points(rows, sizes, side, by_mean)
    if cohort is None:
        return Enrolled(points, starts, np.zeros(len(points), np.float32))
    nearest = np.sort(points[:, : cohort.shape[1]] @ cohort.T, axis=1)[:, -neighbors:]
    return Enrolled(points, starts, COHORT_WEIGHT * nearest.mean(axis=1))


def _score(
    rows: np.ndarray, sizes: np.ndarray, side: Side, by_mean: bool, gallery: list[Enrolled]
) -> np.ndarray:
    points, starts = _points(rows, sizes, side, by_mean)
    scores = []
    for block in gallery:
        closest = np.maximum.reduceat(points @ block.points.T, starts) - block.handicaps
        scores.append(np.maximum.reduceat(closest, block.starts, axis=1))
    return np.hstack(scores)
