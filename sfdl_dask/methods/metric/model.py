"""`Metric`: the fitted comparison of embeddings, and its scores."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from sfdl_dask.data.inputs import as_sets
from sfdl_dask.data.networks.files import Network
from sfdl_dask.data.sets import Sets
from sfdl_dask.methods.features.blocks import plan_blocks
from sfdl_dask.methods.features.extraction import Features
from sfdl_dask.methods.metric.choosing import Choice
from sfdl_dask.methods.metric.nuisance import Nuisance
from sfdl_dask.methods.metric.templates import Templates, cosines, read_templates
from sfdl_dask.runtime.resources import in_place_if_few
from sfdl_dask.runtime.tasks import compute, share
from sfdl_dask.runtime.threads import one_blas_thread

# The two questions that get a choice each: `match` and `score_pairs`, and `decision_function`.
UNSEEN, TRAINED = "unseen", "trained"

Scores = Callable[[], Any]
Reduce = Callable[[np.ndarray], Any]

_SCORES_IN_A_TILE = 7_000_000


@dataclass(frozen=True)
class Metric:
    """Its methods take the method's `own` scores as a function, to call if they have weight."""

    features: Features
    choices: dict[str, Any]  # a `Choice` for each question, as JSON
    nuisance: Nuisance | None
    people: Templates | None  # in the order of `classes_`, before any whitening

    @classmethod
    def of(cls, fitted: dict[str, Any]) -> "Metric | None":
        if "metric_choices" not in fitted:
            return None

        def part(kind: Any) -> Any:
            found = [fitted.get(f"metric_{name}") for name in kind._fields]
            return None if found[0] is None else kind(*found)

        features = Features(**fitted["metric_features"])
        return cls(features, fitted["metric_choices"], part(Nuisance), part(Templates))

    def saved(self) -> dict[str, Any]:
        values = {"features": self.features.saved(), "choices": self.choices}
        for part in (self.nuisance, self.people):
            values |= part._asdict() if part else {}
        return {f"metric_{name}": value for name, value in values.items()}

    @property
    def is_alone(self) -> bool:
        """Whether the method's own scores have no weight."""
        return not any(choice["weight"] for choice in self.choices.values())

    @property
    def stock_threshold(self) -> float | None:
        """The published one, if all scores are one network's cosines with nothing learned."""
        plain = self.is_alone and not any(one["shrinkage"] for one in self.choices.values())
        networks = networks_of([self.features])
        return networks[0].threshold if plain and len(networks) == 1 else None

    def match(self, gallery: Sets, probes: Sets, own: Scores = tuple) -> np.ndarray:
        return self._choice(UNSEEN).fused(
            lambda: self._against(UNSEEN, self._templates(gallery), probes), own
        )

    def decision_function(self, probes: Sets, own: Scores = tuple) -> np.ndarray:
        return self._choice(TRAINED).fused(
            lambda: self._against(TRAINED, self._people, probes), own
        )

    def tiles(
        self, gallery: Sets | None, thinned: Callable[[Sets], Sets]
    ) -> Callable[[Sets, Reduce], list[Any]] | None:
        """As `interfaces.Tiles`, unless the method's own scores have weight."""
        choice = self._choice(TRAINED if gallery is None else UNSEEN)
        if choice.weight:
            return None
        known = self._people if gallery is None else self._templates(thinned(gallery))
        return partial(self._tiles, choice, self._mapped(choice, known), thinned)

    def score_pairs(self, sets: Sets, pairs: np.ndarray, own: Scores = tuple) -> np.ndarray:
        def found() -> np.ndarray:
            mapped = self._mapped(choice, self._templates(sets))
            each = [mapped.run(i, i + 1) for i in range(len(sets))]
            with one_blas_thread():
                return np.array(
                    [cosines(each[i], each[j], choice.closest) for i, j in pairs]
                ).ravel()

        return (choice := self._choice(UNSEEN)).fused(found, own)

    def enrolled(self, classes: np.ndarray, sets: Sets) -> "Metric":
        everyone = Templates.stacked([self._people, self._templates(sets)])
        return replace(self, people=everyone.merged(np.concatenate([classes, sets.subjects])))

    def without(self, position: int) -> "Metric":
        people = self._people
        rest = [people.run(0, position), people.run(position + 1, len(people.sums))]
        return replace(self, people=Templates.stacked(rest))

    @property
    def _people(self) -> Templates:
        assert self.people is not None
        return self.people

    def _choice(self, question: str) -> Choice:
        return Choice(**self.choices[question])

    def _templates(self, sets: Sets) -> Templates:
        with self._where(sets):
            return read_templates(sets, features=self.features)

    def _where(self, sets: Sets) -> Any:
        return in_place_if_few(int(sets.sizes.sum()) * (16 if self.features.embedders else 1))

    def _mapped(self, choice: Choice, templates: Templates) -> Templates:
        with one_blas_thread():
            return choice.mapped(templates, self.nuisance)

    def _against(self, question: str, gallery: Templates, probes: Sets) -> np.ndarray:
        choice = self._choice(question)
        known = self._mapped(choice, gallery)
        return np.concatenate(self._tiles(choice, known, as_sets, probes, np.asarray))

    def _tiles(
        self,
        choice: Choice,
        gallery: Templates,
        thinned: Callable[[Sets], Sets],
        probes: Sets,
        reduce: Reduce,
    ) -> list[Any]:
        known, probes = share("gallery", (gallery, choice, self.nuisance)), thinned(probes)
        with self._where(probes):
            blocks = plan_blocks(probes, self.features)
            parts = compute(blocks.map("compare", _compare, known, reduce, with_sizes=True))
        return [tile for part in parts for tile in part]


def networks_of(features: list[Features]) -> list[Network]:
    """Their face networks; none if another descriptor has a part."""
    if any(len(one.embedders) < len(one.names) for one in features):
        return []
    return [embedder.network for one in features for embedder in one.embedders.values()]


def _compare(
    rows: np.ndarray,
    sizes: np.ndarray,
    known: tuple[Templates, Choice, Nuisance | None],
    reduce: Reduce,
) -> list[Any]:
    gallery, choice, nuisance = known
    probes = choice.mapped(Templates.of(rows, sizes), nuisance)
    step = max(1, _SCORES_IN_A_TILE // len(gallery.sums))
    runs = (probes.run(first, first + step) for first in range(0, len(sizes), step))
    return [reduce(cosines(run, gallery, choice.closest)) for run in runs]
