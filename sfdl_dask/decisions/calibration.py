"""Giving a trained model thresholds, from people whom the scorer has not seen."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from sfdl_dask.data.inputs import as_sets
from sfdl_dask.data.names import spelt_as
from sfdl_dask.data.sets import STILL, Sets
from sfdl_dask.data.views import evenly
from sfdl_dask.decisions import strangers
from sfdl_dask.decisions.footage import appraise, are_pictures, survey
from sfdl_dask.decisions.scores import stock_threshold
from sfdl_dask.decisions.second_opinion import learn_second_opinion
from sfdl_dask.decisions.strangers import Scores, Views
from sfdl_dask.decisions.thresholds import check_rate, fit_grid
from sfdl_dask.decisions.verify import check_scores_pairs
from sfdl_dask.errors import InputError
from sfdl_dask.methods.calibration import Grid, SecondOpinion, Thresholds
from sfdl_dask.methods.features.extraction import features_of
from sfdl_dask.methods.features.memo import Memo, remembering
from sfdl_dask.methods.interfaces import Identifies, Matches, supports
from sfdl_dask.methods.metric.estimators import MetricMethod

_FEWEST_PEOPLE = 4  # two to train a copy, and two to compare
_FALSE_ACCEPTS = 30  # expected above a threshold, for it to be steady
_LOWEST_STOCK_RATE = 0.05  # what a network's stock threshold vouches for, among few people
_NETWORK_WAIVER = 16  # shared footage moves a network's scores only so far
_FEW_PEOPLE = 10  # who cannot justify a threshold below the stock one


def check_rates(
    sets: Sets, *, far: float | None = None, pair_far: float | None = None, stock: bool = False
) -> None:
    """Refuse, before any fit, rates that these people are too few to measure.

    The lowest rate for `far` is never too low for `pair_far`, so the advice serves for both.
    `stock` says that a network's published threshold can stand in for them.
    """
    counts = np.unique(sets.labelled().subjects, return_counts=True)[1]
    people, pairs = len(counts), (int(counts.sum()) ** 2 - int(counts @ counts)) // 2
    for rate, cases in ((far, people), (pair_far, max(people, pairs // 3))):
        if rate is None:
            continue
        if people < (fewest := 2 if stock else _FEWEST_PEOPLE):
            raise InputError(
                f"A false accept rate needs {fewest} people to stand in for strangers; there are "
                f"{people}. Add people, or ask for no rate."
            )
        lowest = min(1 / (cases + 1), _LOWEST_STOCK_RATE if stock else 1)
        check_rate(rate, lowest, f"{people:,} people")


def falls_back_on_stock(estimator: Any, sets: Sets) -> bool:
    """Whether, with few people to train on, its scores will have a published threshold."""
    if not isinstance(estimator, MetricMethod) or estimator.plan(sets).name != "metric":
        return False
    features = features_of(estimator, sets)
    only = features.embedders.get(features.descriptor)
    return only is not None and only.network.threshold is not None


def set_thresholds(
    model: Any,
    sets: Sets,
    *,
    far: float | None = None,
    pair_far: float | None = None,
    seed: int = 0,
) -> None:
    """Calibrate `identify`, `verify` or both, with the same copies, on its training sets."""
    check_rates(sets, far=far, pair_far=pair_far, stock=falls_back_on_stock(model, sets))
    if stock_threshold(model) is not None:  # it learned nothing from them
        _measure(model, [(model, sets)], sets, far, pair_far)
    else:
        _measure(model, strangers.held_out(model, sets, seed), sets, far, pair_far)


def _measure(
    model: Any,
    parts: Iterable[tuple[Any, Sets]],
    everyone: Sets,
    far: float | None,
    pair_far: float | None,
) -> None:
    """`parts` pairs each scorer with sets of people who are strangers to it."""
    by_network = isinstance(model, MetricMethod) and bool(model.networks_)
    footage = survey(everyone, sees_the_room=not by_network)
    lengths, mixed = strangers.lengths_for(everyone), 0 < np.mean(everyone.scenarios == STILL) < 1
    named, matched, paired, known, distinct, levels, seen = [], [], [], [], [], [], set()
    wanted = _FALSE_ACCEPTS / far if far else math.sqrt(2 * _FALSE_ACCEPTS / (pair_far or 1))
    with remembering(Memo()):
        for scorer, sets in parts:
            people = np.unique(sets.subjects)
            people = people[evenly(len(people), math.ceil(max(wanted, 120)))]
            sets = sets.take(np.isin(sets.subjects, people))
            probes = Views.of(sets, lengths, stills_first=False)
            gallery = Views.of(sets, lengths, stills_first=True) if mixed else probes
            distinct.append(appraise(footage, probes.sets)[0])
            levels.append(probes.levels)
            known.append(len(scorer.classes_) - (people[0] in scorer.classes_.tolist()))
            if far and supports(scorer, Identifies):
                named.append(strangers.named(scorer, probes))
            if far and supports(scorer, Matches):
                matched.append(strangers.matched(scorer, gallery, probes, as_pairs=False))
            if pair_far:
                paired.append(strangers.matched(scorer, gallery, probes, as_pairs=True))
            seen.update(people.tolist())
            if len(seen) >= max(wanted, 40):
                break
    level = np.concatenate(levels)
    usual = np.exp(np.bincount(level, np.log(np.concatenate(distinct))) / np.bincount(level))

    opinion = _second_opinion(model, everyone, by_network) if matched or paired else None

    def grid(found: list[Scores], rate: float) -> Grid | None:
        if not found:
            return None
        scores, levels, cases = Scores.join(found)
        return fit_grid(scores, levels, usual, rate, len(cases))

    def thresholds(rate: float, **grids: Grid | None) -> Thresholds:
        few = len(seen) < max(_FEW_PEOPLE, 1 / rate - 1 if "named" in grids else 0)
        return Thresholds(
            far=rate, strangers=len(seen), subjects=float(np.mean(known)), footage=footage,
            floor=stock_threshold(model) if few else None, lasting=by_network,
            second_opinion=opinion, **grids,
        )  # fmt: skip

    changed: dict[str, Any] = {}
    if far:
        changed["open_set"] = thresholds(far, named=grid(named, far), matched=grid(matched, far))
    if pair_far:
        changed |= {
            "verification": thresholds(pair_far, matched=grid(paired, pair_far)),
            "sild": None,
        }
    model.calibration_ = model.calibration_.model_copy(update=changed)


def _second_opinion(model: Any, sets: Sets, by_network: bool) -> SecondOpinion | None:
    if not are_pictures(sets) or len(np.unique(sets.subjects)) < _FEWEST_PEOPLE:
        return None
    if not by_network:
        return learn_second_opinion(sets)
    if model.name == "cosine":  # it must keep nothing of a face that it forgets
        return None
    return learn_second_opinion(sets).model_copy(update={"waiver": _NETWORK_WAIVER})


def calibrate(
    model: Any, sets: Any, labels: Any = None, *, far: float, scenario: Any = None, seed: int = 0
) -> None:
    """Give `verify` thresholds, from the sets that the model was trained on.

    Its own people would score too well, so copies are trained, each without a part of them.

    Parameters
    ----------
    model : Method
        A fitted estimator that scores pairs. It is changed in place.
    sets : Dataset, path or sequence of arrays
        Its training sets.
    labels, scenario : array-like, optional
        As for `fit`.
    far : float
        The share of pairs of different people that may be called the same.
    seed : int
        Decides which people are left out together.
    """
    check_scores_pairs(model)
    set_thresholds(model, as_sets(sets, labels, scenario), pair_far=far, seed=seed)


def calibrate_open_set(
    model: Any, sets: Any, labels: Any = None, *, far: float, scenario: Any = None, seed: int = 0
) -> None:
    """Give `identify` thresholds, from the sets that the model was trained on.

    Up to six copies are trained, each without a part of the people, who stand in for strangers.

    Parameters
    ----------
    model : Method
        A fitted estimator. It is changed in place.
    sets : Dataset, path or sequence of arrays
        Its training sets.
    labels, scenario : array-like, optional
        As for `fit`.
    far : float
        The share of strangers' sets that may get a name, with or without a gallery.
    seed : int
        Decides which people are left out together.

    Examples
    --------
    >>> import numpy as np
    >>> from sfdl_dask import SFDL, calibrate_open_set, identify
    >>> rng = np.random.default_rng(0)
    >>> faces = rng.normal(size=(21, 1, 32)) + 0.3 * rng.normal(size=(21, 8, 32))
    >>> model = SFDL().fit(faces[:20, :4], range(20))
    >>> calibrate_open_set(model, faces[:20, :4], range(20), far=0.05)
    >>> [found.accepted for found in identify(model, faces[19:, 4:])]
    [True, False]
    """
    given = as_sets(sets, labels, scenario).labelled()
    if not np.array_equal(np.unique(given.subjects), model.classes_):
        raise InputError("These sets do not show the model's subjects. Give its training sets.")
    set_thresholds(model, given, far=far, seed=seed)


def calibrate_on_strangers(
    model: Any, sets: Any, labels: Any = None, *, far: float, scenario: Any = None
) -> None:
    """Give `identify` thresholds, with no fit, from people whom the model never saw.

    Parameters
    ----------
    model : Method
        A fitted estimator. It is changed in place.
    sets : Dataset, path or sequence of arrays
        The strangers' sets, filmed as the probes will be.
    labels, scenario : array-like, optional
        As for `fit`.
    far : float
        The share of strangers' sets that may get a name, with or without a gallery.
    """
    given, known = as_sets(sets, labels, scenario), model.classes_.tolist()
    check_rates(given, far=far, stock=stock_threshold(model) is not None)
    if both := set(spelt_as(given.subjects.tolist(), known)).intersection(known):
        raise InputError(f"{min(both)} is no stranger: the model knows that subject.")
    _measure(model, [(model, given)], given, far, None)
