"""Whether two sets show one person."""

from typing import Any

import numpy as np

from sfdl_dask.data.sets import as_sets
from sfdl_dask.decisions.pair_lists import sild_scores
from sfdl_dask.errors import InputError
from sfdl_dask.methods import parameters as check


def verify(model: Any, sets: Any, pairs: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """The pairs' scores and, if the model is calibrated, whether each shows one person."""
    calibration = model.calibration_
    sets, pairs = check.pairs(as_sets(sets), pairs)
    if calibration.sild:
        scores = sild_scores(calibration.sild, model.signatures(sets), pairs)
    elif hasattr(model, "score_pairs"):
        scores = np.asarray(model.score_pairs(sets, pairs), np.float64)
    else:
        raise InputError(
            f"The method {model.name} cannot compare pairs. It matches videos to stills: "
            "use `sfdl identify --gallery`."
        )
    return scores, calibration.verification and scores > calibration.verification.threshold
