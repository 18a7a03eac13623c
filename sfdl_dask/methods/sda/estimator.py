"""The SDA estimator. docs/sda.md gives the formulas and each parameter."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field

from sfdl_dask.data.sets import STILL, Sets, as_sets
from sfdl_dask.errors import InputError
from sfdl_dask.methods.base import Method
from sfdl_dask.methods.features.blocks import descriptor_stage
from sfdl_dask.methods.features.extraction import Features, fused_features
from sfdl_dask.methods.features.pca import pca_cost, pca_stage, projection_stage
from sfdl_dask.methods.parameters import Descriptor, Pooling
from sfdl_dask.methods.sda import matching, solvers
from sfdl_dask.methods.sda.model import assemble
from sfdl_dask.methods.sda.moments import FOLDS, find_moments, paired_subjects
from sfdl_dask.methods.stages import Stage
from sfdl_dask.runtime.resources import OPERATIONS_A_SECOND, Cost, in_place_if_few
from sfdl_dask.validation import Count, Flag, Number, Positive, Size, Whole

Weight = Annotated[Number, Field(le=1e6)]


@dataclass(kw_only=True, repr=False, eq=False)
class SDA(Method):
    """Scenario oriented discriminant analysis (Chen, Wang, Xiao and Cai).

    Learns a map for stills and a map for video frames into a common space, in which `match`
    compares people whom training has not seen. Training sets whose scenario is "still" are the
    stills; every other scenario is a kind of video.
    """

    descriptor: Descriptor = "mirrored-lpq+mirrored-gabor"
    frame_size: Size | None = (64, 64)
    pca_components: Count = 1400
    n_components: Count | None = None
    solver: Literal["closed-form", "descent"] = "closed-form"
    alpha: Weight = 0.5
    # With less, the map can collapse onto directions in which the frames happen not to vary.
    shrinkage: Annotated[Weight, Field(ge=1e-5)] = 7e-4
    tying: Weight = 5.0
    spread_weight: Weight = 5.0
    learning_rate: Annotated[Positive, Field(lt=2)] = 0.5  # with more, J can rise
    max_iter: Whole = 50
    per_scenario: Flag = False
    pooling: Pooling = "mean"
    cohort_neighbors: Whole = 10

    name = "sda"

    @classmethod
    def paper(cls, **params: Any) -> Self:
        """The paper's descriptors, sizes, descent and closest-frame matching."""
        published = {
            "descriptor": "lpq+gabor",
            "frame_size": (120, 96),
            "n_components": 800,
            "solver": "descent",
            "pooling": "closest",
            "cohort_neighbors": 0,
        }
        return cls(**{**published, **params})

    def _features(self, sets: Sets) -> list[Features]:
        return fused_features(sets, self.descriptor, self.frame_size)

    def _kinds(self, sets: Sets) -> list[str]:
        """The kinds of video that get maps of their own."""
        if not self.per_scenario:
            return []
        return sorted(set(sets.scenarios.astype(str).tolist()) - {STILL})

    def stages(self, sets: Sets) -> Stage:
        features, kinds = self._features(sets), self._kinds(sets)
        paired = {kind: _count_paired(sets, kind) for kind in (None, *kinds)}
        inputs = []
        for one in features:
            described = descriptor_stage(sets, one)
            basis = pca_stage(described, self.pca_components)
            inputs.append(basis)
            for kind, subjects in paired.items():
                moments = Stage(
                    "moments", find_moments, projection_stage(described, basis), kind=kind
                )
                inputs += [moments, self._solver(moments, subjects)]
        return Stage(
            self.name,
            assemble,
            *inputs,
            features=features,
            kinds=kinds,
            pooling=self.pooling,
            cohort_neighbors=self.cohort_neighbors,
        )

    def _solver(self, moments: Stage, subjects: int) -> Stage:
        def given(*names: str) -> dict[str, Any]:
            return {name: getattr(self, name) for name in ("alpha", "n_components", *names)}

        if self.solver == "closed-form":
            params = given("shrinkage", "tying", "spread_weight")
            return Stage("closed form", solvers.in_closed_form, moments, version=2, **params)
        # Among two held-out people, a standardised cosine is ±1 whatever the map.
        params = given("learning_rate", "max_iter") | {"validate": subjects >= 3 * FOLDS}
        return Stage("descent", solvers.by_descent, moments, **params)

    def cost(self, sets: Sets) -> Cost:
        frames, maps = int(sets.sizes.sum()), 1 + len(self._kinds(sets))
        total = np.zeros(3)
        for features in self._features(sets):
            k = min(self.pca_components, features.width, frames)
            solver = 400 if self.solver == "descent" else 40
            operations = 2 * frames * k * (features.width + k) + maps * solver * k**3
            own = operations / OPERATIONS_A_SECOND, 4 * k * (frames + maps * 8 * k), 0
            total += np.add(own, pca_cost(frames, features, k))
        return Cost(*total.tolist())

    @property
    def history_(self) -> dict[str, list[float]]:
        """J at the start and after each step, for all videos together.

        Each descriptor's own is under its name, and their sum under "objective".
        """
        own = {
            saved["descriptor"]: self.fitted[f"objective_{i}_0"]
            for i, saved in enumerate(self.fitted["features"])
        }
        longest = max(map(len, own.values()))
        padded = [np.pad(values, (0, longest - len(values)), "edge") for values in own.values()]
        return {"objective": np.sum(padded, axis=0).tolist(), **own}

    @property
    def n_iter_(self) -> int:
        return len(self.history_["objective"]) - 1

    def match(self, gallery: Any, probes: Any, *, scenario: Any = None) -> np.ndarray:
        """Scores shaped (probes, gallery); higher is closer.

        With `per_scenario`, `scenario` can give the kind of each probe.
        """
        gallery, probes = as_sets(gallery), as_sets(probes, scenario=scenario)
        with in_place_if_few(gallery.sizes.sum() + probes.sizes.sum()):
            return matching.match(self.fitted, gallery, probes)


def _count_paired(sets: Sets, kind: str | None) -> int:
    if (count := len(paired_subjects(sets, kind))) < 2:
        video = "a video" if kind is None else f"a video of kind {kind!r}"
        found = ", ".join(sorted(set(sets.scenarios.astype(str).tolist()))[:10])
        raise InputError(
            f"SDA needs two subjects or more with both {video} and a set whose scenario is "
            f"{STILL!r}; {count} have. The sets' scenarios: {found}."
        )
    return count
