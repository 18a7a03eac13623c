"""One estimator on one protocol."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import xarray as xr

from sfdl_dask.errors import InputError
from sfdl_dask.evaluation.points import Point
from sfdl_dask.evaluation.protocols.conditions import Conditions
from sfdl_dask.evaluation.protocols.design import Design
from sfdl_dask.evaluation.results.entries import Role
from sfdl_dask.evaluation.sweeps.plan import Plan
from sfdl_dask.evaluation.sweeps.run import run
from sfdl_dask.methods.building import build_estimator, seeded
from sfdl_dask.runtime.storage import Location
from sfdl_dask.validation import checked


def evaluate(
    estimator: Any,
    sets: Any,
    labels: Any = None,
    *,
    scenario: Any = None,
    protocol: Any = None,
    groups: Any = None,
    fold: int | None = None,
    seed: int = 0,
    n_folds: int | None = None,
    train_sets: int | None = None,
    pairs: Location | None = None,
    train_subjects: Location | Sequence[str] | None = None,
    role: str = "test",
    noise: str = "none",
    max_frames: int | None = None,
    scoring: str = "own",
    far: float | None = None,
    results: Location | None = None,
    checkpoint: Location | None = None,
) -> xr.Dataset:
    """Fit a copy of an estimator on each fold of a protocol, and test it.

    Parameters
    ----------
    estimator : object
        One of ours, or any with `fit(sets, labels)` and `predict`, `decision_function`, `match` or
        `score_pairs`, such as a scikit-learn Pipeline. It gets a lazy sequence of arrays, and runs
        on the workers of the current Dask client.
    sets : Dataset, path or sequence of arrays
        The data to split.
    labels, scenario : array-like, optional
        Each set's subject and scenario, in place of a store's own.
    protocol : str, splitter or iterable of (train, test) positions, optional
        A name from docs/guides/evaluation.md, or a scikit-learn splitter. Default: the store's own.
    groups : array-like, optional
        What a group splitter keeps together. Default: the subjects.
    fold : int, optional
        Run this fold only, counted from 0.
    seed : int
        Decides the protocol's draws, and stands in for each `random_state` that is None.
    n_folds : int, optional
        How many folds, or repeats, a protocol draws.
    train_sets : int, optional
        Train on so many random sets of each person, and test on their others.
    pairs : path, optional
        A list of pairs to verify.
    train_subjects : path or sequence of str, optional
        Train on these people, and match the others to their stills.
    role : {"test", "validation"}
        With "validation", score on a part of each fold's training data and read no test set, as a
        tuner of parameters must.
    noise : {"none", "ntr", "nte", "ntt"}
        Add other people's frames to the training sets, the test sets, or both.
    max_frames : int, optional
        Use so many random frames of each set.
    scoring : {"own", "sild"}
        Score pairs by the estimator's `score_pairs`, or by SILD on its `signatures`.
    far : float, optional
        Make some test people strangers, to be rejected at this false accept rate.
    results : path or URL, optional
        A folder that keeps finished folds, which are then never computed again.
    checkpoint : path or URL, optional
        Where running fits are saved. Default: in `results`, if that is given.

    Returns
    -------
    xarray.Dataset
        One cell for each fold; docs/formats/results.md lists the variables.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.model_selection import StratifiedKFold
    >>> from sklearn.neighbors import NearestCentroid
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import FunctionTransformer
    >>> labels = np.repeat([0, 1, 2], 4)
    >>> noise = np.random.default_rng(0).random((12, 5, 3))
    >>> sets = 4 * np.eye(3)[labels, None] + noise
    >>> means = FunctionTransformer(lambda sets: [frames.mean(axis=0) for frames in sets])
    >>> pipeline = make_pipeline(means, NearestCentroid())
    >>> evaluate(pipeline, sets, labels, protocol=StratifiedKFold(2)).accuracy.values
    array([1., 1.])
    """
    if isinstance(estimator, str | type):
        raise InputError(f"evaluate takes an estimator such as SFDL(); got {estimator!r}.")
    estimator = build_estimator(estimator, None, {}, Path.cwd())
    design = Design.of(
        sets, labels, scenario=scenario, protocol=protocol, groups=groups, seed=seed,
        n_folds=n_folds, train_sets=train_sets, pairs=pairs, train_subjects=train_subjects,
    )  # fmt: skip
    preset, given = design.spelling(seeded(estimator, design.seed))
    conditions = Conditions.of(noise=noise, max_frames=max_frames, scoring=scoring, far=far)
    point, role = Point.of(estimator, given), checked(Role, role, "role")
    plan = Plan.single(design, point, conditions, preset, fold, role)
    return run(plan, results, checkpoint, keep_going=False)
