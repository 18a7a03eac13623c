"""Adding and removing people after training."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from sfdl_dask.data.inputs import as_sets
from sfdl_dask.data.names import Roll, spelt_as
from sfdl_dask.data.sets import Sets
from sfdl_dask.errors import InputError, unknown
from sfdl_dask.methods.base import Fitted, Identifier


class Enroller(Identifier):
    """An `Identifier` whose people can change. Subclasses say what that does to `fitted_`."""

    def _enrolled(self, sets: Sets) -> Fitted:
        """With these sets' people, in the order of everyone's sorted names."""
        raise NotImplementedError

    def _without(self, position: int) -> Fitted:
        raise NotImplementedError

    @property
    def _pairs_depend_on_people(self) -> bool:
        return False

    def enroll(self, sets: Any, labels: Any = None) -> Self:
        """Add people, or more sets of known people, without training again (docs/guides/people.md).

        Parameters
        ----------
        sets : Dataset, path or sequence of arrays
            The new sets.
        labels : array-like, optional
            Each set's subject, in place of a store's own.

        Returns
        -------
        self
        """
        self.fitted  # noqa: B018  (it refuses an unfitted model)
        new = as_sets(sets, labels).labelled()
        new = replace(new, subjects=self._as_labels(new.subjects))
        return self._become(self._enrolled(new), np.union1d(self.classes_, new.subjects))

    def forget(self, subject: Any) -> Self:
        """Remove all that is this person's alone. What was learned from everyone together stays.

        Parameters
        ----------
        subject : str or int
            One of `classes_`.

        Returns
        -------
        self
        """
        self.fitted  # noqa: B018
        people = self.classes_.tolist()
        [known] = spelt_as([subject], people)
        if known not in people:
            raise unknown("subject", subject, map(str, people))
        if len(people) == 1:
            raise InputError(f"{subject} is the model's last subject. Delete the model instead.")
        position = people.index(known)
        return self._become(self._without(position), np.delete(self.classes_, position))

    def _as_labels(self, subjects: np.ndarray) -> np.ndarray:
        """Labels of the kind that the model was trained with; folders give numbers as text."""
        known = self.classes_.tolist()
        roll = Roll(known)
        names = np.array([str(roll.admit(label, "Enrolling")) for label in subjects.tolist()])
        try:
            return names if isinstance(known[0], str) else names.astype(self.classes_.dtype)
        except (ValueError, OverflowError) as error:
            raise InputError(f"This model's labels are {self.classes_.dtype}: {error}.") from error

    def _become(self, fitted: Fitted, classes: np.ndarray) -> Self:
        self.fitted_, self.classes_ = fitted, classes
        stale = self._pairs_depend_on_people
        self.calibration_ = self.calibration_.with_other_people(pairs_change=stale)
        return self
