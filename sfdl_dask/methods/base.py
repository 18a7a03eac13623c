"""What every method has in common. docs/guides/own-methods.md shows how to write one."""

import math
import warnings
from collections.abc import Callable
from copy import copy
from dataclasses import is_dataclass
from functools import wraps
from typing import Any, ClassVar, Self, TypeGuard, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from sfdl_dask.data.inputs import as_sets
from sfdl_dask.data.names import spelt_as
from sfdl_dask.data.sets import Sets
from sfdl_dask.errors import InputError
from sfdl_dask.methods.calibration import Calibration
from sfdl_dask.methods.persistence import Origin, SavedModel, write_model
from sfdl_dask.methods.stages import Stage, resolve
from sfdl_dask.runtime.resources import OPERATIONS_A_SECOND, Cost, run_job
from sfdl_dask.runtime.storage import Location
from sfdl_dask.runtime.user_code import is_ours
from sfdl_dask.validation import check_fields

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
    """An estimator whose fit is a chain of stages, which sweeps share and clusters spread.

    A subclass defines `stages`, and those that it can serve of `decision_function(probes)`,
    `match(gallery, probes)` and `score_pairs(sets, pairs)`. Higher always means closer.

    Attributes
    ----------
    name : str
        What tables call the method: "module:Class", unless the class sets another.
    fitted_ : dict
        The value of the last stage.
    classes_ : ndarray
        The trained subjects, sorted.
    recipe_ : dict
        How the training frames were prepared, for `read_probes`.
    """

    name: ClassVar[str]
    fitted_: Fitted  # arrays and JSON values by name
    calibration_: Calibration = Calibration()
    warnings_: tuple[str, ...] = ()  # of the fit, kept so that they reach a user from a worker
    origin_: Origin | None = None  # where `load_model` found it, until it is fitted again

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.name = vars(cls).get("name", f"{cls.__module__}:{cls.__qualname__}")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags

    @classmethod
    def paper(cls, **params: Any) -> Self:
        """The published configuration.

        Parameters
        ----------
        **params
            Any of the class's parameters, in place of the published values.

        Returns
        -------
        Method
            An unfitted estimator.
        """
        return cls(**params)

    def stages(self, sets: Sets) -> Stage:
        """The hook that subclasses define: say how to fit, and read no frame.

        Parameters
        ----------
        sets : Sets
            The labelled training sets.

        Returns
        -------
        Stage
            The last stage. Its value becomes `fitted_`.
        """
        raise NotImplementedError(f"{type(self).__name__} must define stages(sets), or fit.")

    def comparing_stages(self, sets: Sets) -> Stage:
        """A hook: the part of the fit that `match` and `score_pairs` read. By default, all of it.

        An evaluation that calls nothing else runs this in place of `stages`, so the two must give
        the same scores.

        Parameters
        ----------
        sets : Sets
            The labelled training sets.

        Returns
        -------
        Stage
            The last stage. Its value becomes `fitted_`.
        """
        return self.stages(sets)

    def cost(self, sets: Sets) -> Cost:
        """A hook: what a fit will need. By default, a few passes and one Gram matrix.

        Parameters
        ----------
        sets : Sets
            The labelled training sets.

        Returns
        -------
        Cost
            Seconds on one core, and bytes. A short fit runs as one task; a long one is spread.
        """
        values = sum(math.prod(source.shape) for source in sets.sources)
        return Cost(4000 * values / OPERATIONS_A_SECOND, 4 * min(values, 1e8))

    def plan(self, sets: Sets, *, only_compares: bool = False) -> Stage:
        """`stages(sets)` or `comparing_stages(sets)`, after checking sets and parameters.

        Parameters
        ----------
        sets : Sets
            The labelled training sets.
        only_compares : bool
            Plan only what `match` and `score_pairs` read.

        Returns
        -------
        Stage
            The last stage of the fit.
        """
        subjects = set(sets.labelled().subjects.tolist())
        if len(subjects) < 2:
            raise InputError(f"Training needs two subjects or more; all sets show {subjects}.")
        own = self._checked()
        return own.comparing_stages(sets) if only_compares else own.stages(sets)

    def _checked(self) -> Self:
        """A copy whose parameters have the types that the nearest built-in class declares."""
        ours, own = next(filter(is_ours, type(self).__mro__)), copy(self)
        if is_dataclass(ours):
            check_fields(own, ours)
        return own

    def adopt(self, fitted: Fitted, sets: Sets) -> Self:
        """Become the fitted model, given the value of `plan(sets)`.

        Parameters
        ----------
        fitted : dict
            The value of the last stage.
        sets : Sets
            The labelled training sets.

        Returns
        -------
        self
        """
        self.fitted_, self.calibration_, self.origin_ = fitted, Calibration(), None
        self.classes_ = np.unique(sets.subjects)
        self.recipe_ = sets.recipe
        return self

    @also_named(sets="X", labels="y")
    def fit(self, X: Any, y: Any = None, *, scenario: Any = None) -> Self:
        """Train, on the current Dask client or else on this machine's threads.

        Parameters
        ----------
        X : Dataset, path or sequence of arrays
            The training sets. The keyword `sets` means the same.
        y : array-like, optional
            Each set's subject, in place of a store's own. The keyword `labels` means the same.
        scenario : array-like, optional
            Each set's scenario: "still" for a photo, and any other name for a kind of video.

        Returns
        -------
        self
        """
        training = as_sets(X, y, scenario)
        plan = self.plan(training)
        return self.adopt(run_job(self.cost(training), resolve, plan), training)

    @property
    def fitted(self) -> Fitted:
        """`fitted_`, or scikit-learn's `NotFittedError`."""
        if "fitted_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self.fitted_

    def saved(self) -> SavedModel:
        """All that a model's files hold.

        Returns
        -------
        SavedModel
            The method's name, parameters, subjects, recipe and fitted values.
        """
        params, values = self.get_params(), self.fitted | self.calibration_.saved()
        if isinstance(params.get("random_state"), np.random.RandomState):
            params["random_state"] = None  # its draws are spent, and only a pickle could hold it
        return SavedModel(self.name, params, self.classes_, self.recipe_, values)

    def save(self, location: Location, *, overwrite: bool = False) -> None:
        """Write the model, with its parameters and preprocessing, as Zarr for `load_model`.

        Models hold no code, so one that needs a class or function of yours is refused.

        Parameters
        ----------
        location : path or URL
            A new place, or with `overwrite`, that of a model.
        overwrite : bool
            Replace the model that is there. A model from `load_model` is refused if another has
            been saved in its place since: load that one, and change it again.
        """
        check_savable(self)
        self.origin_ = write_model(location, self.saved(), self.origin_, overwrite=overwrite)


def check_savable(estimator: Any) -> None:
    """Refuse what `load_model` could not give back. Call it before a long fit too."""
    if not isinstance(estimator, Method) or not is_ours(estimator):
        own = f"the class {type(estimator).__name__}"
    elif functions := [name for name, value in vars(estimator).items() if callable(value)]:
        own = f"the function given as {functions[0]}"
    else:
        return
    raise InputError(
        f"This model cannot be saved: it needs {own}, and opening a model never runs code that "
        "its files name. Keep it with joblib.dump or pickle, where you trust the file."
    )


def has_staged_fit(estimator: object) -> TypeGuard[Method]:
    """Whether `fit` only runs `plan` and calls `adopt`, so that a sweep may do so in its place."""
    return isinstance(estimator, Method) and getattr(estimator.fit, "__func__", 0) is Method.fit


class Identifier(ClassifierMixin, Method):
    """A `Method` that names the subjects it was trained on, by its `decision_function`.

    Examples
    --------
    >>> import numpy as np
    >>> from sfdl_dask import Identifier, Stage, map_sets
    >>> def levels(sets):
    ...     return {"levels": np.array(map_sets(np.mean, sets))}
    >>> class Brightness(Identifier):  # for one training set a person, in sorted order
    ...     def stages(self, sets):
    ...         return Stage("levels", levels, sets)
    ...     def decision_function(self, probes):
    ...         return -abs(levels(probes)["levels"][:, None] - self.fitted_["levels"])
    >>> Brightness().fit([[[1, 2]], [[8, 9]]], ["dark", "light"]).predict([[[7, 7]]]).tolist()
    ['light']
    """

    def decision_function(self, probes: Any) -> np.ndarray:
        """Score each probe set against each trained subject.

        Parameters
        ----------
        probes : Dataset, path or sequence of arrays
            The sets to name.

        Returns
        -------
        ndarray of shape (probes, subjects)
            Columns are in the order of `classes_`, even where there are only two.
        """
        raise NotImplementedError(f"{type(self).__name__} must define decision_function(probes).")

    @also_named(X="probes")
    def predict(self, probes: Any) -> np.ndarray:
        """Name each probe set.

        Parameters
        ----------
        probes : Dataset, path or sequence of arrays
            The sets to name. The keyword `X` means the same.

        Returns
        -------
        ndarray of shape (probes,)
            The nearest of `classes_`.
        """
        scores = self.decision_function(probes)
        return self.classes_[scores.argmax(axis=1)]

    @also_named(sets="X", labels="y")
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Measure the accuracy.

        Parameters
        ----------
        X : Dataset, path or sequence of arrays
            The sets to name. The keyword `sets` means the same.
        y : array-like, optional
            Their true subjects, in place of a store's own. The keyword `labels` means the same.
        sample_weight : array-like, optional
            How much each set counts.

        Returns
        -------
        float
            The share of sets that `predict` names correctly.
        """
        probes = as_sets(X, y).labelled()
        predicted = np.asarray(self.predict(probes)).tolist()
        truth = spelt_as(probes.subjects.tolist(), predicted)
        known = self.classes_.tolist()
        if untrained := set(spelt_as(truth, known)).difference(known):
            warnings.warn(
                f"Subjects such as {min(untrained, key=str)!r} were not trained on, so their sets "
                "count as wrong. Give scikit-learn's splitting tools the subjects, as "
                "y=sets.subject.",
                stacklevel=3,
            )
        right = [one == other for one, other in zip(predicted, truth, strict=True)]
        return float(np.average(right, weights=sample_weight))
