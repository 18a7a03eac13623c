"""The stages that put a comparison of embeddings beside a method's own model."""

from collections.abc import Mapping
from contextvars import Context
from dataclasses import replace
from typing import Any

import numpy as np

from sfdl_dask.data.sets import InMemory, Sets
from sfdl_dask.data.views import thinned
from sfdl_dask.errors import InputError
from sfdl_dask.methods.base import Fitted, Method
from sfdl_dask.methods.features.extraction import Features
from sfdl_dask.methods.metric import trials
from sfdl_dask.methods.metric.choosing import Choice, choose
from sfdl_dask.methods.metric.model import TRAINED, UNSEEN, Metric
from sfdl_dask.methods.metric.nuisance import Nuisance
from sfdl_dask.methods.metric.templates import Templates, most_rows, read_templates
from sfdl_dask.methods.registry import build
from sfdl_dask.methods.stages import Stage
from sfdl_dask.runtime.storage import digest
from sfdl_dask.runtime.tasks import compute, inline, task

_TRIALS = {UNSEEN: trials.unseen_trials, TRAINED: trials.trained_trials}
_FEWEST_PEOPLE = 6  # fewer teach nothing that a network does not know


def with_metric(
    sets: Sets, features: Features, own: Stage | None, choices: Mapping[Any, Any] | None, **how: Any
) -> Stage:
    """The last stage: the value of `own`, and a `Metric` on `features`.

    Without `choices`, `find_choices` makes them as `how` says.
    """
    templates = Stage("templates", read_templates, sets, features=features)
    if choices is None:
        how["params"] |= {"descriptor": how["hand_made"] and how["hand_made"].descriptor}
        chosen = Stage("choices", find_choices, sets, templates, features=features, **how)
    else:
        questions = how.get("questions", choices)
        given = {
            name: Choice.model_validate(choices.get(name, {})).model_dump() for name in questions
        }
        chosen = Stage("given choices", _given, choices=given)
    # `own` comes first, so that the templates take no memory while it trains.
    return Stage(
        "metric",
        _finish,
        own or Stage("no own model", _nothing),
        sets,
        templates,
        chosen,
        features=features,
    )


def _nothing() -> Fitted:
    return {}


def _given(*, choices: dict[str, Any]) -> dict[str, Any]:
    return choices


def find_choices(
    sets: Sets,
    templates: Templates,
    *,
    features: Features,
    questions: list[str],
    closest: float | None,
    method: str,
    params: dict[str, Any],
    hand_made: Features | None,
) -> dict[str, Any]:
    """A choice for each of `questions`.

    The built-in `method` with `params` is the method's own model. It is tried with the descriptor
    `hand_made`, or if there is none, on the embeddings.
    """
    chosen, each = trials.sampled(sets), templates.each()
    frames = thinned(sets.take(chosen), most_rows(templates.width))
    embeddings = replace(
        frames,
        sources=[InMemory(each[i]) for i in chosen],
        digests=np.array(
            [digest(features.descriptor, features.digests, d) for d in frames.digests]
        ),
        recipe={},
    )
    # Texture knows the room, which the halves of a clip share, so they cannot vouch for it.
    tries_own = not (hand_made and trials.mostly_one_set_each(sets))
    learns = hand_made or not features.embedders or len(set(sets.subjects)) >= _FEWEST_PEOPLE
    planned = []
    for question in questions:
        held = _TRIALS[question](embeddings) if learns else []
        own: list[Any] = [None] * len(held)
        if tries_own:
            seen = _TRIALS[question](frames) if hand_made else held
            own = [task("try-own", _own_scores, trial, method, params) for trial in seen]
        planned.append(task("choose", choose, held, own, closest))
    return dict(zip(questions, compute(planned), strict=True))


def _own_scores(trial: trials.Trial, method: str, params: dict[str, Any]) -> np.ndarray | None:
    model: Any = build(method, params=params)
    try:
        Context().run(_fit_here, model, trial.train)  # with no progress reports or checkpoints
    except InputError:  # this part of the training sets is too little for it
        return None
    if trial.gallery is None:
        return model.decision_function(trial.probes)
    return model.match(trial.gallery, trial.probes)


def _fit_here(model: Method, sets: Sets) -> None:
    with inline():
        model.fit(sets)


def _finish(
    own: Fitted, sets: Sets, templates: Templates, choices: dict[str, Any], *, features: Features
) -> Fitted:
    nuisance = None
    if any(choice["shrinkage"] for choice in choices.values()):
        [nuisance] = compute([task("nuisance", Nuisance.of, templates, sets.subjects)])
    people = templates.merged(sets.subjects) if TRAINED in choices else None
    return own | Metric(features, choices, nuisance, people).saved()
