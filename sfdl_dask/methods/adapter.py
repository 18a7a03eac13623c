"""Any estimator as a `Method` of one stage, so that the rest of a sweep knows one kind."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if

from sfdl_dask.data.inputs import as_sets
from sfdl_dask.data.names import spelt_as
from sfdl_dask.data.sets import InMemory, Sets
from sfdl_dask.errors import InputError
from sfdl_dask.methods.base import Fitted, Identifier, Method, has_staged_fit
from sfdl_dask.methods.interfaces import (
    HasSignatures,
    Identifies,
    Matches,
    Predicts,
    ScoresPairs,
    supports,
)
from sfdl_dask.methods.stages import Stage
from sfdl_dask.runtime.resources import Cost
from sfdl_dask.runtime.user_code import Parcel, named


def as_method(estimator: Any) -> Method:
    """The estimator itself if its stages can stand in for its `fit`, and otherwise an adapter."""
    return estimator if has_staged_fit(estimator) else Adapter(estimator)


def defines(estimator: Any, interface: Any) -> bool:
    """`supports`, but for what `Identifier` only stubs or derives from the scores."""
    return supports(estimator, interface) and not any(
        getattr(getattr(estimator, name), "__func__", None) is getattr(Identifier, name)
        for name in {"predict", "decision_function"} & vars(interface).keys()
    )


def _last_step(estimator: Any) -> Any:
    return estimator[-1] if isinstance(estimator, Pipeline) else estimator


def _if_defined(interface: Any) -> Callable[[Any], Any]:
    return available_if(lambda adapter: defines(_last_step(adapter.estimator), interface))


@dataclass(frozen=True)
class _Copied(InMemory):
    def read(self) -> np.ndarray:
        return self.frames.copy()


def _lent(sets: Any, *, labelled: bool = False) -> Sets:
    """Sets that a user's code cannot change for other cells, nor read the answers from."""
    sets = as_sets(sets)
    sources = [_Copied(s.frames) if isinstance(s, InMemory) else s for s in sets.sources]
    subjects = sets.subjects.copy() if labelled else np.full(len(sets), "")
    return replace(sets, sources=sources, subjects=subjects)


def _fit(estimator: Any, sets: Sets) -> Fitted:
    model, sets, scenarios = clone(estimator, safe=False), _lent(sets, labelled=True), {}
    if "scenario" in signature(_last_step(model).fit).parameters:
        step = f"{model.steps[-1][0]}__" if isinstance(model, Pipeline) else ""
        scenarios = {f"{step}scenario": sets.scenarios}
    model.fit(sets, sets.subjects, **scenarios)
    return {"estimator": Parcel(model)}


class Adapter(Method):
    """Has those methods that the estimator has, and checks the shapes of their answers."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def __sklearn_clone__(self) -> "Adapter":
        return Adapter(self.estimator)

    @property
    def name(self) -> str:  # type: ignore[override]
        return named(self.estimator)

    @property
    def history_(self) -> Any:
        return getattr(self._model, "history_", {}) if isinstance(self._model, Method) else {}

    def stages(self, sets: Sets) -> Stage:
        return Stage("fit", partial(_fit, self.estimator), sets)

    def cost(self, sets: Sets) -> Cost:
        return self.estimator.cost(sets) if isinstance(self.estimator, Method) else Cost(0, 0)

    def adopt(self, fitted: Fitted, sets: Sets) -> "Adapter":
        self._model = fitted["estimator"].open()
        self.warnings_ = self._model.warnings_ if isinstance(self._model, Method) else ()
        return super().adopt({}, sets)

    def _ask(self, call: str, *sets: Sets, pairs: Any = None) -> np.ndarray:
        model, given = self._model, list(sets)
        if isinstance(model, Pipeline) and not hasattr(model, call):  # it passes on only its own
            given = [model[:-1].transform(own) for own in sets] if len(model) > 1 else given
            model = model[-1]
        return np.asarray(getattr(model, call)(*given, *([] if pairs is None else [pairs])))

    def _shaped(self, call: str, answer: np.ndarray, *shape: int) -> np.ndarray:
        if answer.shape != shape:
            raise InputError(f"{call} of {self.name} gave the shape {answer.shape}, not {shape}.")
        return answer

    @_if_defined(Predicts)
    def predict(self, probes: Any) -> np.ndarray:
        return self._shaped("predict", self._ask("predict", _lent(probes)), len(probes))

    @available_if(lambda self: self._scoring_call())
    def decision_function(self, probes: Any) -> np.ndarray:
        call, subjects = self._scoring_call(), self.classes_.tolist()
        scores = self._ask(call, _lent(probes)).astype(float)
        if scores.ndim == 1 and len(subjects) == 2:  # as scikit-learn gives them
            scores = np.column_stack([-scores, scores])
        columns = spelt_as(np.asarray(getattr(self._model, "classes_", subjects)), subjects)
        if set(columns) != set(subjects):
            raise InputError(f"classes_ of {self.name} must hold the labels that fit was given.")
        return self._shaped(call, scores, len(probes), len(subjects))[:, np.argsort(columns)]

    def _scoring_call(self) -> str:
        if defines(_last_step(self.estimator), Identifies):
            return "decision_function"
        return "predict_proba" if hasattr(self.estimator, "predict_proba") else ""

    @_if_defined(Matches)
    def match(self, gallery: Any, probes: Any) -> np.ndarray:
        scores = self._ask("match", _lent(gallery, labelled=True), _lent(probes))
        return self._shaped("match", scores, len(probes), len(gallery))

    @_if_defined(ScoresPairs)
    def score_pairs(self, sets: Any, pairs: Any) -> np.ndarray:
        scores = self._ask("score_pairs", _lent(sets), pairs=np.array(pairs))
        return self._shaped("score_pairs", scores, len(pairs))

    @_if_defined(HasSignatures)
    def signatures(self, sets: Any) -> np.ndarray:
        return self._ask("signatures", _lent(sets))
