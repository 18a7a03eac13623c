"""`Sets` from whatever users pass for them: arrays, a Dataset, or a store's path."""

import os
import sys
from dataclasses import replace
from typing import Any

from sfdl_dask.data.names import checked_labels
from sfdl_dask.data.sets import Sets, checked_frames, in_memory, listed, one_for_each_set
from sfdl_dask.data.store.contents import open_store
from sfdl_dask.errors import InputError


def as_sets(sets: Any, labels: Any = None, scenario: Any = None) -> Sets:
    """Turn whatever an estimator takes into `Sets`, which read frames only when asked.

    Parameters
    ----------
    sets : Sets, Dataset, path or sequence of arrays
        A store or its Dataset, or an array of frames for each set.
    labels : array-like, optional
        Each set's subject, in place of a store's own.
    scenario : array-like, optional
        Each set's scenario, in place of a store's own: "still" for a photo, or a kind of video.

    Returns
    -------
    Sets

    Examples
    --------
    >>> as_sets([[[1, 2], [3, 4]], [[5, 6]]], ["ann", "bob"]).sizes.tolist()
    [2, 1]
    """
    if isinstance(sets, str | os.PathLike):
        sets = open_store(sets).sets
    elif "xarray" in sys.modules and isinstance(sets, sys.modules["xarray"].Dataset):
        from sfdl_dask.data.store.dataset import sets_of

        sets = sets_of(sets)
    elif not isinstance(sets, Sets):
        sets = in_memory([checked_frames(frames, str(i)) for i, frames in enumerate(listed(sets))])
    if not len(sets):
        raise InputError("No sets were given.")
    if labels is not None:
        one_for_each_set(labels, "labels", len(sets))
        sets = replace(sets, subjects=checked_labels(labels, sets.subjects.tolist()))
    if scenario is not None:
        sets = replace(sets, scenarios=one_for_each_set(scenario, "scenario", len(sets)))
    return sets
