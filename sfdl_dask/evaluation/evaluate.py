"""One estimator on one protocol."""

from collections.abc import Sequence
from typing import Any

import xarray as xr
from sklearn.base import clone

from sfdl_dask.errors import InputError
from sfdl_dask.evaluation.protocols.conditions import Conditions
from sfdl_dask.evaluation.protocols.design import Design
from sfdl_dask.evaluation.sweeps.plan import Plan, Point
from sfdl_dask.evaluation.sweeps.run import run
from sfdl_dask.methods.base import Method
from sfdl_dask.runtime.storage import Location


def evaluate(
    estimator: Method,
    sets: Any,
    labels: Any = None,
    *,
    scenario: Any = None,
    protocol: str | None = None,
    fold: int | None = None,
    seed: int = 0,
    n_folds: int | None = None,
    pairs: Location | None = None,
    train_subjects: Location | Sequence[str] | None = None,
    noise: str = "none",
    max_frames: int | None = None,
    scoring: str = "own",
    far: float | None = None,
    results: Location | None = None,
    checkpoint: Location | None = None,
) -> xr.Dataset:
    """Fit a copy of `estimator` on each fold and test it. Gives one cell a fold.

    `sets` is a Dataset, a store's path, or a list of arrays with `labels`. Without `protocol`,
    the store's own protocol or splits are used. With `results`, finished folds are saved in that
    folder and never computed again. docs/evaluation.md describes the protocols and conditions.
    """
    if not isinstance(estimator, Method):
        raise InputError(f"evaluate takes an estimator such as SFDL(); got {estimator!r}.")
    design = Design.of(
        sets, labels, scenario=scenario, protocol=protocol, seed=seed, n_folds=n_folds,
        pairs=pairs, train_subjects=train_subjects,
    )  # fmt: skip
    estimator = clone(estimator)
    if getattr(estimator, "random_state", 0) is None:
        estimator.set_params(random_state=seed)
    preset, given = design.spelling(estimator)
    conditions = Conditions(noise, max_frames, scoring, far)
    plan = Plan.single(design, Point(estimator, given), conditions, preset, fold)
    return run(plan, results, checkpoint, keep_going=False)
