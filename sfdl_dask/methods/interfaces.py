"""What an estimator can do. It needs no base class: having the methods is enough.

In every score, higher means closer.
"""

from collections.abc import Callable
from typing import Any, Protocol, Self, TypeGuard, TypeVar

import numpy as np

Interface = TypeVar("Interface")


class Predicts(Protocol):
    def predict(self, probes: Any, /) -> np.ndarray:
        """A trained subject for each probe set."""


class Identifies(Protocol):
    classes_: np.ndarray

    def decision_function(self, probes: Any, /) -> np.ndarray:
        """Scores shaped (probes, trained subjects), with columns in the order of `classes_`."""


class Matches(Protocol):
    def match(self, gallery: Any, probes: Any, /) -> np.ndarray:
        """Scores shaped (probes, gallery), for people whom training need not have seen."""


class Tiles(Protocol):
    def tiles(
        self, gallery: Any, /
    ) -> Callable[[Any, Callable[[np.ndarray], Any]], list[Any]] | None:
        """If it can: a call of probes and `reduce` that gives `reduce(scores)` of each run.

        The scores are those of `match` with the gallery, or for None, of `decision_function`.
        """


class ScoresPairs(Protocol):
    def score_pairs(self, sets: Any, pairs: Any, /) -> np.ndarray:
        """A score for each pair of positions in `sets`."""


class HasSignatures(Protocol):
    def signatures(self, sets: Any, /) -> np.ndarray:
        """A row for each set, on which a metric for pairs can be learned."""


class Enrols(Protocol):
    def enroll(self, sets: Any, labels: Any = None, /) -> Self:
        """Add people, or more sets of known people, without training again."""

    def forget(self, subject: Any, /) -> Self:
        """Remove a person."""


def supports(estimator: object, interface: Callable[..., Interface]) -> TypeGuard[Interface]:
    """Whether an estimator, fitted or not, or its class, has the methods of this interface.

    `isinstance` would not do: it finds the methods that a Pipeline hides when its last step
    lacks them.
    """
    calls = (name for name in vars(interface) if not name.startswith("_"))
    return all(callable(getattr(estimator, name, None)) for name in calls)
