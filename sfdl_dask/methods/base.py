"""What every method has in common."""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any, ClassVar, Self, TypeGuard, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError

from sfdl_dask.data.sets import Sets, as_sets
from sfdl_dask.errors import InputError
from sfdl_dask.methods.calibration import Calibration
from sfdl_dask.methods.stages import Stage, resolve
from sfdl_dask.runtime.resources import OPERATIONS_A_SECOND, Cost, run_job
from sfdl_dask.runtime.storage import Location

Fitted = dict[str, Any]
Call = TypeVar("Call", bound=Callable[..., Any])


def also_named(**names: str) -> Callable[[Call], Call]:
    """Let each keyword stand for a parameter: this field says sets, and scikit-learn says X."""

    def decorate(call: Call) -> Call:
        @wraps(call)
        def renamed(*args: Any, **given: Any) -> Any:
            others = {names[name]: given.pop(name) for name in names if name in given}
            return call(*args, **given, **others)

        return cast(Call, renamed)

    return decorate


class Method(BaseEstimator):
    """An estimator whose fit is a chain of stages.

    Subclasses define `stages`, and those that they can serve of `decision_function(probes)`,
    `match(gallery, probes)` and `score_pairs(sets, pairs)`. Higher always means closer.
    """

    name: ClassVar[str]
    fitted_: Fitted  # the last stage's value: arrays and JSON values by name
    calibration_: Calibration = Calibration()

    @classmethod
    def paper(cls, **params: Any) -> Self:
        """The published configuration, with `params` changed."""
        return cls(**params)

    def stages(self, sets: Sets) -> Stage:
        """Check the parameters and return the last stage. Reads no frame."""
        raise NotImplementedError

    def plan(self, sets: Sets) -> Stage:
        """The stages that would fit these labelled sets."""
        subjects = set(sets.labelled().subjects.tolist())
        if len(subjects) < 2:
            raise InputError(f"Training needs two subjects or more; all sets show {subjects}.")
        return self.stages(sets)

    def cost(self, sets: Sets) -> Cost:
        """What a fit is predicted to need. By default, a few passes and one Gram matrix."""
        values = sum(math.prod(source.shape) for source in sets.sources)
        return Cost(4000 * values / OPERATIONS_A_SECOND, 4 * min(values, 1e8))

    def adopt(self, fitted: Fitted, sets: Sets) -> Self:
        """Become the fitted model, given the value of `plan(sets)`."""
        self.fitted_, self.calibration_ = fitted, Calibration()
        self.classes_ = np.unique(sets.subjects)
        self.recipe_ = sets.recipe
        return self

    @also_named(sets="X", labels="y")
    def fit(self, X: Any, y: Any = None, *, scenario: Any = None) -> Self:
        """Train on a Dataset from `open_sets`, or on a list of arrays with a label for each."""
        training = as_sets(X, y, scenario)
        plan = self.plan(training)
        return self.adopt(run_job(self.cost(training), resolve, plan), training)

    @property
    def fitted(self) -> Fitted:
        if not hasattr(self, "fitted_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self.fitted_

    def save(self, location: Location, *, overwrite: bool = False) -> None:
        """Write the model, with its parameters and preprocessing, as Zarr."""
        from sfdl_dask.methods.persistence import save_model

        save_model(self, location, overwrite=overwrite)


def has_staged_fit(estimator: object) -> TypeGuard[Method]:
    """Whether `fit` only runs `plan` and calls `adopt`, so that a sweep may do so in its place."""
    return isinstance(estimator, Method) and getattr(estimator.fit, "__func__", 0) is Method.fit


class Identifier(ClassifierMixin, Method):
    """A method that names the subjects it was trained on."""

    def decision_function(self, probes: Any) -> np.ndarray:
        """Scores shaped (probes, trained subjects), with columns in the order of `classes_`."""
        raise NotImplementedError

    @also_named(X="probes")
    def predict(self, probes: Any) -> np.ndarray:
        """The nearest trained subject of each probe set."""
        scores = self.decision_function(probes)
        return self.classes_[scores.argmax(axis=1)]

    @also_named(sets="X", labels="y")
    def score(self, X: Any, y: Any = None) -> float:
        """The share of sets that are named correctly."""
        probes = as_sets(X, y).labelled()
        predicted, truth = self.predict(probes), probes.subjects
        if "U" in (predicted.dtype.kind, truth.dtype.kind):  # stores hold numbers as text
            predicted, truth = predicted.astype(str), truth.astype(str)
        return float(np.mean(predicted == truth))
