"""Whether two sets show one person."""

from typing import Any, NamedTuple

import numpy as np

from sfdl_dask.data.inputs import as_sets
from sfdl_dask.data.sets import Sets
from sfdl_dask.decisions.footage import appraise, doubt_faceless
from sfdl_dask.decisions.pair_lists import sild_scores
from sfdl_dask.decisions.scores import stock_threshold
from sfdl_dask.decisions.second_opinion import doubt_pairs
from sfdl_dask.decisions.thresholds import look_up
from sfdl_dask.errors import InputError
from sfdl_dask.methods.calibration import Thresholds
from sfdl_dask.methods.interfaces import ScoresPairs, supports
from sfdl_dask.methods.parameters import paired

NO_THRESHOLD = "The model has no threshold, so there is no decision. Train it with --pair-far RATE."


class _Answers(NamedTuple):
    scores: np.ndarray
    accepted: np.ndarray | None


class Verdicts(_Answers):
    """What `verify` gives. It unpacks as `scores, accepted`.

    Attributes
    ----------
    scores : ndarray
        Each pair's score.
    accepted : ndarray of bool, or None
        Whether each pair shows one person. It is None if the model has no threshold, and a masked
        array if some pairs get no decision.
    thresholds : list of float or None
        What each pair's score had to exceed.
    reasons : list of str or None
        Why a pair gets no decision.
    """

    thresholds: list[float | None]
    reasons: list[str | None]


def check_scores_pairs(estimator: Any) -> None:
    """Refuse a method that cannot verify."""
    if not supports(estimator, ScoresPairs):
        raise InputError(
            f"The method {estimator.name} cannot compare pairs. It matches videos to stills: "
            "use `sfdl identify --gallery`."
        )


def verify(model: Any, sets: Any, pairs: Any) -> Verdicts:
    """Score pairs of sets, and decide whether each shows one person.

    Parameters
    ----------
    model : Method
        A fitted estimator. `calibrate` gives it thresholds.
    sets : Dataset, path or sequence of arrays
        The sets to compare.
    pairs : array-like of shape (pairs, 2)
        Positions in `sets`.

    Returns
    -------
    Verdicts
        The tuple `scores, accepted`, which also has each pair's `thresholds` and `reasons`.

    Examples
    --------
    >>> import numpy as np
    >>> from sfdl_dask import SFDL, calibrate, verify
    >>> rng = np.random.default_rng(0)
    >>> faces = rng.normal(size=(22, 1, 32)) + 0.3 * rng.normal(size=(22, 8, 32))
    >>> model = SFDL().fit(faces[:20], range(20))
    >>> calibrate(model, faces[:20], range(20), far=0.05)
    >>> scores, same = verify(model, [faces[20, :4], faces[20, 4:], faces[21]], [(0, 1), (0, 2)])
    >>> same.tolist()
    [True, False]
    """
    check_scores_pairs(model)
    sets, pairs = paired(as_sets(sets), pairs)
    if metric := model.calibration_.sild:
        scores = sild_scores(metric, model.signatures(sets), pairs)
    else:
        scores = np.asarray(model.score_pairs(sets, pairs), np.float64)
    limits, beyond_doubt, reasons = _thresholds(model, sets, pairs)
    if isinstance(known := model.calibration_.verification, Thresholds):
        asked = (scores > limits) & (scores <= beyond_doubt) & ~np.array(reasons, bool)
        matches = np.flatnonzero(asked)
        for i, doubt in zip(matches, doubt_pairs(known, sets, pairs[matches]), strict=True):
            reasons[i] = doubt
    undecided, accepted = np.array([reason is not None for reason in reasons]), None
    if limits is not None:
        accepted = (scores > limits) & ~undecided
        accepted = np.ma.array(accepted, mask=undecided) if undecided.any() else accepted
    found = Verdicts(scores, accepted)
    found.reasons, each = reasons, np.broadcast_to(limits, len(pairs)).tolist()
    found.thresholds = [None if no else limit for no, limit in zip(undecided, each, strict=True)]
    return found


def _thresholds(model: Any, sets: Sets, pairs: np.ndarray) -> tuple[Any, Any, list[str | None]]:
    """Each pair's threshold, the score that needs no second opinion, and why neither holds."""
    known = model.calibration_.verification
    limits: Any
    beyond_doubt: Any = np.inf
    if isinstance(known, Thresholds):
        lengths, doubts = appraise(known.footage, sets)

        def at(division: float) -> np.ndarray:
            assert known.matched
            sides = (lengths[order.T] for order in (pairs, pairs[:, ::-1]))
            return np.maximum(*(look_up(known.matched, division, *side) for side in sides))

        limits = at(1) if known.floor is None else np.maximum(at(1), known.floor)
        beyond_doubt = at(known.waiver) if known.waiver else np.inf
    elif (limits := known.threshold if known else stock_threshold(model)) is None:
        return None, None, [NO_THRESHOLD] * len(pairs)
    else:
        doubts = np.full(len(sets), None)
    return (
        limits,
        beyond_doubt,
        [
            (first and f"About the first set: {first}")
            or (second and f"About the second set: {second}")
            for first, second in doubt_faceless(model, sets, doubts)[pairs]
        ],
    )
