"""The SDA estimator. docs/methods/sda.md gives the formulas and each parameter."""

from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field

from sfdl_dask.data.inputs import as_sets
from sfdl_dask.data.sets import STILL, Sets
from sfdl_dask.data.views import evenly, some_frames
from sfdl_dask.errors import InputError
from sfdl_dask.methods.features.blocks import descriptor_stage
from sfdl_dask.methods.features.extraction import Features, features_of
from sfdl_dask.methods.features.pca import pca_cost, pca_stage, projection_stage
from sfdl_dask.methods.metric.choosing import POOLINGS
from sfdl_dask.methods.metric.estimators import Choices, MetricMethod, with_embedding
from sfdl_dask.methods.metric.fitting import with_metric
from sfdl_dask.methods.metric.model import UNSEEN, Metric
from sfdl_dask.methods.parameters import Descriptor, Pooling
from sfdl_dask.methods.sda import matching, solvers
from sfdl_dask.methods.sda.model import assemble
from sfdl_dask.methods.sda.moments import FOLDS, find_moments, paired_subjects
from sfdl_dask.methods.stages import Stage
from sfdl_dask.runtime.resources import OPERATIONS_A_SECOND, Cost, in_place_if_few
from sfdl_dask.validation import Count, Flag, Number, Positive, Size, Whole

Weight = Annotated[Number, Field(le=1e6)]

_DESCRIPTOR, _SHRINKAGE = "mirrored-lpq+mirrored-gabor", 7e-4
_ENOUGH_FRAMES, _LEAST_OF_A_SET = 6000, 25


@dataclass(kw_only=True, repr=False, eq=False)
class SDA(MetricMethod):
    """Scenario oriented discriminant analysis (Chen, Wang, Xiao and Cai).

    Learns a map for stills and a map for video frames into a common space, in which `match`
    compares people whom training has not seen. Training sets whose scenario is "still" are the
    stills; every other scenario is a kind of video. docs/methods/sda.md has the formulas.

    Parameters
    ----------
    descriptor : str or callable, optional
        What turns a frame into a row (docs/methods/descriptors.md). By default, the network that
        the store was made with, or else "mirrored-lpq+mirrored-gabor".
    frame_size : (height, width) or None
        The size that frames are resampled to; None is that of most training frames.
    pca_components : int
        The principal components that are kept of each descriptor, at most.
    n_components : int, optional
        The dimensions of the common space. By default, all.
    solver : {"closed-form", "descent"}
        Whiten each subject's own variation, or take the paper's gradient steps on J.
    alpha : float
        The weight of the between-subject term in J.
    shrinkage : float, optional
        The closed form's ridge, as a share of the whole variation: at least 1e-5. By default 7e-4,
        and for embeddings the fit chooses how much to learn on held-out people.
    tying : float
        How strongly the closed form holds the two maps together.
    spread_weight : float
        How much the frames' scatter about their video's mean counts in the closed form.
    learning_rate, max_iter : float, int
        The length of the descent's steps, below 2, and their number at most.
    per_scenario : bool
        Learn maps for each kind of video too. A probe of a kind that training did not see goes
        through the maps for all videos.
    pooling : {"mean", "closest"}, optional
        Match a video by its mean or by its closest frame. By default the mean, and for embeddings
        the fit chooses.
    cohort_neighbors : int
        A gallery still is handicapped by its cosine with so many nearest training videos.
    choices : dict, optional
        The `choices_` of an earlier fit on embeddings, to be taken and not made again.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> faces = rng.normal(size=(6, 12))
    >>> stills, videos = ([face + rng.normal(0, 0.1, (n, 12)) for face in faces] for n in (1, 5))
    >>> scenarios = ["still"] * 4 + ["video"] * 4
    >>> model = SDA().fit(stills[:4] + videos[:4], [0, 1, 2, 3] * 2, scenario=scenarios)
    >>> model.match(stills[4:], videos[4:]).argmax(axis=1).tolist()
    [0, 1]
    """

    descriptor: Descriptor = None
    frame_size: Size | None = (64, 64)
    pca_components: Count = 1400
    n_components: Count | None = None
    solver: Literal["closed-form", "descent"] = "closed-form"
    alpha: Weight = 0.5
    # With less, the map can collapse onto directions in which the frames happen not to vary.
    shrinkage: Annotated[Weight, Field(ge=1e-5)] | None = None
    tying: Weight = 5.0
    spread_weight: Weight = 5.0
    learning_rate: Annotated[Positive, Field(lt=2)] = 0.5  # with more, J can rise
    max_iter: Whole = 50
    per_scenario: Flag = False
    pooling: Pooling | None = None
    cohort_neighbors: Whole = 10
    choices: Choices = None

    name = "sda"

    @classmethod
    def paper(cls, **params: Any) -> Self:
        """The paper's descriptors, sizes, descent and closest-frame matching.

        Parameters
        ----------
        **params
            Any of the class's parameters, in place of the published values.

        Returns
        -------
        SDA
            An unfitted estimator.
        """
        published = {
            "descriptor": "lpq+gabor",
            "frame_size": (120, 96),
            "n_components": 800,
            "solver": "descent",
            "pooling": "closest",
            "cohort_neighbors": 0,
        }
        return cls(**{**published, **params})

    def _features(self, sets: Sets) -> Features:
        return features_of(self, sets, _DESCRIPTOR)

    def _kinds(self, sets: Sets) -> list[str]:
        """The kinds of video that get maps of their own."""
        if not self.per_scenario:
            return []
        return sorted(set(sets.scenarios.astype(str).tolist()) - {STILL})

    def stages(self, sets: Sets) -> Stage:
        """The maps of each descriptor and, for embeddings, the choice of how much to learn.

        Parameters
        ----------
        sets : Sets
            The labelled training sets.

        Returns
        -------
        Stage
            The last stage of the fit.
        """
        features = self._features(sets)
        embeddings, hand_made = features.by_kind()
        stated = self.shrinkage or self.n_components or self.per_scenario
        if not embeddings or stated or self.solver == "descent":
            return self._maps(sets, features.parts())
        params = {field.name: getattr(self, field.name) for field in fields(SDA)}
        return with_metric(
            sets, embeddings, self._maps(sets, (hand_made or embeddings).parts()), self.choices,
            questions=[UNSEEN], closest=self.pooling and POOLINGS[self.pooling],
            method="sda", params=params | {"shrinkage": _SHRINKAGE}, hand_made=hand_made,
        )  # fmt: skip

    def _sampled(self, sets: Sets) -> Sets:
        """The frames that the maps learn from. Equal shares keep the videos' weights.

        Neighbours in a long video say much the same, but the descent is less accurate without them.
        """
        share = _ENOUGH_FRAMES / sets.sizes.sum()
        if share >= 1 or self.solver == "descent":
            return sets
        counts = np.maximum(np.ceil(share * sets.sizes), _LEAST_OF_A_SET).astype(int)
        return some_frames(sets, list(map(evenly, sets.sizes, counts)))

    def _maps(self, sets: Sets, features: list[Features]) -> Stage:
        sets, kinds = self._sampled(sets), self._kinds(sets)
        paired = {kind: _count_paired(sets, kind) for kind in (None, *kinds)}
        inputs = []
        for one in features:
            described = descriptor_stage(sets, one)
            basis = pca_stage(described, self.pca_components, rough=True)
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
            pooling=self.pooling or "mean",
            cohort_neighbors=self.cohort_neighbors,
        )

    def _solver(self, moments: Stage, subjects: int) -> Stage:
        def given(*names: str) -> dict[str, Any]:
            return {name: getattr(self, name) for name in ("alpha", "n_components", *names)}

        if self.solver == "closed-form":
            params = given("tying", "spread_weight")
            params["shrinkage"] = self.shrinkage or _SHRINKAGE
            return Stage("closed form", solvers.in_closed_form, moments, version=2, **params)
        # Among two held-out people, a standardised cosine is ±1 whatever the map.
        params = given("learning_rate", "max_iter") | {"validate": subjects >= 3 * FOLDS}
        return Stage("descent", solvers.by_descent, moments, **params)

    def cost(self, sets: Sets) -> Cost:
        frames, maps = int(self._sampled(sets).sizes.sum()), 1 + len(self._kinds(sets))
        total, joined = np.zeros(3), self._features(sets)
        for features in joined.parts():
            k = min(self.pca_components, features.width, frames)
            solver = 400 if self.solver == "descent" else 40
            operations = 2 * frames * k * (features.width + k) + maps * solver * k**3
            own = operations / OPERATIONS_A_SECOND, 4 * k * (frames + maps * 8 * k), 0
            total += np.add(own, pca_cost(frames, features, k))
        return with_embedding(Cost(*total.tolist()), sets, joined)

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
        """The steps that the solver took."""
        return len(self.history_["objective"]) - 1

    def match(self, gallery: Any, probes: Any, *, scenario: Any = None) -> np.ndarray:
        """Score each probe video against each gallery still; higher is closer.

        Parameters
        ----------
        gallery, probes : Dataset, path or sequence of arrays
            Sets of anybody.
        scenario : array-like, optional
            With `per_scenario`, the kind of each probe, in place of a store's own.

        Returns
        -------
        ndarray of shape (probes, gallery)
        """
        sets = as_sets(gallery), as_sets(probes, scenario=scenario)
        return self._scores(Metric.match, self._match, *sets)

    def _match(self, gallery: Sets, probes: Sets) -> np.ndarray:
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
