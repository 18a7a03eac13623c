"""The `SFDL` estimator: its parameters, the stages that they configure, and what it answers."""

import warnings
from dataclasses import KW_ONLY, dataclass, fields, replace
from itertools import pairwise
from typing import Any, Literal, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import TransformerMixin
from sklearn.exceptions import ConvergenceWarning

from sfdl_dask.data.inputs import as_sets
from sfdl_dask.data.sets import Sets
from sfdl_dask.data.views import thinned
from sfdl_dask.errors import InputError
from sfdl_dask.kernels.ragged import starts_of
from sfdl_dask.methods.base import Fitted, also_named
from sfdl_dask.methods.enrolling import Enroller
from sfdl_dask.methods.features.extraction import Features, features_of
from sfdl_dask.methods.lasso import sparse_code
from sfdl_dask.methods.metric.estimators import Choices, MetricMethod, with_embedding
from sfdl_dask.methods.metric.fitting import with_metric
from sfdl_dask.methods.metric.model import TRAINED, UNSEEN, Metric
from sfdl_dask.methods.parameters import Descriptor, Seed, configured, paired, seed_of
from sfdl_dask.methods.sfdl import exemplars, whitening
from sfdl_dask.methods.sfdl.blocks import class_blocks
from sfdl_dask.methods.sfdl.cost import predict_cost, predict_embedded_cost
from sfdl_dask.methods.sfdl.enrolment import enrolled
from sfdl_dask.methods.sfdl.margin.descent import descend, start_descent
from sfdl_dask.methods.sfdl.margin.model import MarginModel, finish_comparing, finish_margin
from sfdl_dask.methods.sfdl.model import Model
from sfdl_dask.methods.sfdl.paper.graph import build_graph
from sfdl_dask.methods.sfdl.paper.model import PaperModel, finish_paper
from sfdl_dask.methods.sfdl.paper.solver import learn_apart, solve
from sfdl_dask.methods.sfdl.paper.spectrum import find_spectrum
from sfdl_dask.methods.sfdl.paper.start import start, start_projection
from sfdl_dask.methods.sfdl.paper.state import Objective
from sfdl_dask.methods.sfdl.paper.whitened import WhitenedPaperModel, finish_whitened
from sfdl_dask.methods.stages import Loop, Stage
from sfdl_dask.runtime.resources import Cost
from sfdl_dask.runtime.user_code import is_ours
from sfdl_dask.validation import Count, Flag, Number, Positive, Size, Whole, checked

_EQUATION_7: dict[str, Any] = {
    "code_sparsity": 0.05,
    "feature_sparsity": 0.2,
    "reconstruction_weight": 1.0,
    "graph_weight": 1.0,
    "n_same_neighbors": 5,
    "n_other_neighbors": 5,
}
_PAPER: dict[str, Any] = {
    "objective": "paper",
    "n_components": 200,
    "descriptor": "pixels",
    "frame_size": (30, 30),
    "frames_per_set": None,
    "whitening": 0.0,
    **_EQUATION_7,
}
_MODELS: tuple[type[Model], ...] = MarginModel, PaperModel, WhitenedPaperModel
_DESCRIPTOR, _WHITENING = "rich-texture", 10.0
# A sound W also drops the directions that no code uses, but keeps one for each subject, or this
# share of its rows.
_COLLAPSED = 0.25


@dataclass(repr=False, eq=False)
class SFDL(TransformerMixin, Enroller, MetricMethod, auto_wrap_output_keys=None):
    """A projection W and a dictionary D_p for each subject, learned together.

    By default, frames get a light-invariant descriptor, W starts by whitening each subject's own
    variation, and training minimises a margin on the energy that each D_p captures
    (docs/methods/sfdl.md). `SFDL.paper()` is the method of Lu, Wang, Deng and Moulin (ECCV 2014),
    whose objective is its Eq. 7 (docs/methods/sfdl-paper.md). With frames as the rows of X,
    Y = XWᵀ, and Â the codes A on each frame's own atoms only:

        J = ‖Y − AD‖² + ‖Y − ÂD‖² + η₁‖A‖₁ + λ₁(‖YW − X‖² + η₂ Σ log cosh Y) + λ₂ tr(AᵀLA)

    Parameters
    ----------
    n_atoms : int
        The atoms of each subject, at most. The paper has 20, 25, 35 and 40 for Honda, MoBo, YTC
        and YTF.
    n_components : int
        The rows of W, at most.
    objective : {"margin", "paper"}
        What training minimises. It changes nothing else: `SFDL.paper()` also takes the paper's
        features and sizes.
    code_sparsity, feature_sparsity, reconstruction_weight, graph_weight : float, optional
        η₁, η₂, λ₁ and λ₂, for the paper's objective only. They default to 0.05, 0.2, 1 and 1.
    n_same_neighbors, n_other_neighbors : int, optional
        A frame's edges in L, to its own subject and to others. For the paper's objective only,
        where both default to 5.
    max_iter, tol : int, float
        Stop after `max_iter` iterations, or once one changes J by less than the share `tol`.
    descriptor : str or callable, optional
        What turns a frame into a row of X (docs/methods/descriptors.md). By default, the network
        that the store was made with, or else "rich-texture".
    frame_size : (height, width), optional
        The size that frames are resampled to. By default, that of most training frames.
    frames_per_set : int or None
        Use at most so many evenly spaced frames of each set.
    whitening : float, optional
        How strongly W starts by whitening each subject's own variation; 0 is not at all. By default
        10, and for embeddings the fit chooses how much to learn (docs/methods/descriptors.md).
    joint : bool
        False keeps W fixed while the dictionaries learn: the paper's IFDL.
    structured : bool
        False shares all atoms among the subjects. For the paper's objective only.
    init : {"svd", "random"}
        Start from singular vectors, or from random directions.
    block_size : int, optional
        The frames in a task. By default it follows from the data, and never from the workers.
    random_state : int, RandomState or None
        The seed of `init="random"`.
    choices : dict, optional
        The `choices_` of an earlier fit on embeddings, to be taken and not made again.

    Attributes
    ----------
    classes_ : ndarray
        The subjects, in the order of the scores' columns.
    model_ : MarginModel, PaperModel or WhitenedPaperModel
        All that was fitted.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> sets = [face + rng.normal(0, 0.1, (8, 12)) for face in rng.normal(size=(3, 12))]
    >>> model = SFDL(n_atoms=2).fit(sets, ["Ann", "Bo", "Cy"])
    >>> model.predict([sets[1][:3]]).tolist()
    ['Bo']
    """

    n_atoms: Count = 20
    n_components: Count = 512
    _: KW_ONLY
    objective: Literal["margin", "paper"] = "margin"
    code_sparsity: Positive | None = None
    feature_sparsity: Number | None = None
    reconstruction_weight: Positive | None = None
    graph_weight: Number | None = None
    n_same_neighbors: Whole | None = None
    n_other_neighbors: Whole | None = None
    max_iter: Whole = 10
    tol: Number = 1e-4
    descriptor: Descriptor = None
    frame_size: Size | None = None
    frames_per_set: Count | None = 48
    whitening: Number | None = None
    joint: Flag = True
    structured: Flag = True
    init: Literal["svd", "random"] = "svd"
    block_size: Count | None = None
    random_state: Seed = 0
    choices: Choices = None

    name = "sfdl"

    @classmethod
    def paper(cls, **params: Any) -> Self:
        """The published configuration, repaired as docs/methods/sfdl-paper.md says.

        Parameters
        ----------
        **params
            Any of the class's parameters, in place of the published values.

        Returns
        -------
        SFDL
            An unfitted estimator, with 30×30 pixels, every frame, 200 components and no
            whitening.
        """
        unused = _EQUATION_7 if params.get("objective") == "margin" else ()
        return cls(**{name: v for name, v in _PAPER.items() if name not in unused} | params)

    def _checked(self) -> Self:
        own = super()._checked()
        given = [name for name in _EQUATION_7 if getattr(own, name) is not None]
        if own.objective == "paper":
            own.__dict__.update({name: v for name, v in _EQUATION_7.items() if name not in given})
        elif given := given + ["structured=False"] * (not own.structured):
            raise InputError(
                f"Only the paper's objective has {', '.join(given)}, and the objective here is "
                '"margin". Add objective="paper" (on the command line, --set objective=paper), '
                "or leave out what the margin does not have."
            )
        return own

    def _thinned(self, sets: Any) -> Sets:
        return thinned(as_sets(sets), checked(Count | None, self.frames_per_set, "frames_per_set"))

    @property
    def _embeds(self) -> bool:
        """Whether the solver sees whitened, centred frames. The paper's W acts on raw ones."""
        return self.objective == "margin" or self.whitening != 0

    def stages(self, sets: Sets) -> Stage:
        """W and the dictionaries and, for embeddings, the choice of how much they count.

        Parameters
        ----------
        sets : Sets
            The labelled training sets.

        Returns
        -------
        Stage
            The last stage of the fit.
        """
        return self._stages(sets, only_compares=False)

    def comparing_stages(self, sets: Sets) -> Stage:
        """Where there is a wide whitening, it is all that is read: neither W nor an atom is.

        Parameters
        ----------
        sets : Sets
            The labelled training sets.

        Returns
        -------
        Stage
            The last stage of the fit.
        """
        if not is_ours(type(self)):  # a subclass may fit or score in its own way
            return self.stages(sets)
        return self._stages(sets, only_compares=True)

    def _stages(self, sets: Sets, only_compares: bool) -> Stage:
        sets = self._thinned(sets)
        features = features_of(self, sets, _DESCRIPTOR)
        embeddings, hand_made = features.by_kind()
        if not embeddings or self.whitening is not None or self.objective == "paper":
            return self._dictionary_stages(sets, features, only_compares)
        params = {field.name: getattr(self, field.name) for field in fields(SFDL)}
        params |= {"whitening": _WHITENING, "random_state": self._seed()}
        own = self._dictionary_stages(sets, hand_made or embeddings, only_compares)
        return with_metric(
            sets, embeddings, own, self.choices, questions=[UNSEEN, TRAINED], closest=None,
            method="sfdl", params=params, hand_made=hand_made,
        )  # fmt: skip

    def _dictionary_stages(self, sets: Sets, features: Features, only_compares: bool) -> Stage:
        """Frames in blocks; their whitening, unless as in the paper; and the objective's solver."""
        k, strength = self.n_components, _WHITENING if self.whitening is None else self.whitening
        size = self.block_size or (whitening.block_size_for(sets) if self._embeds else None)
        frames = Stage("frames", class_blocks, sets, features=features, block_size=size)
        if not self._embeds:
            return self._paper_stages(frames, features)

        width = features.region_width if strength else None
        regions = Stage("regions", whitening.find_regions, frames, width=width)
        few = whitening.has_few_frames(sets.sizes.sum(), features.width, k)
        sums = Stage("scatter", whitening.find_scatter, frames, regions, spare=k if few else None)
        rows = 0 if only_compares and k < features.width else k
        embedding = Stage(
            "whitening",
            whitening.find_embedding,
            sums,
            regions,
            n_components=rows,
            strength=strength,
        )
        if not rows:
            return Stage("comparing model", finish_comparing, embedding, features=features)
        blocks = Stage("embedding", whitening.embed_blocks, frames, embedding, n_components=k)
        kept = Stage("exemplars", exemplars.choose_exemplars, blocks)
        if self.objective == "paper":
            solved = self._paper_stages(blocks, features)
            return Stage("whitened model", finish_whitened, solved, embedding, kept)
        params: dict[str, Any] = {
            "n_atoms": self.n_atoms,
            "joint": self.joint,
            "seed": self._seed(),
        }
        first = Stage("margin start", start_descent, blocks, kept, version=2, **params)
        solved = Loop(
            "margin", descend, first, blocks, kept, version=2, tol=self.tol, until=self.max_iter
        )
        return Stage("margin model", finish_margin, solved, embedding, kept, features=features)

    def _paper_stages(self, blocks: Stage, features: Features) -> Stage:
        objective, seed, k = configured(Objective, self), self._seed(), self.n_components
        spectrum = Stage("spectrum", find_spectrum, blocks)
        same, other = self.n_same_neighbors, self.n_other_neighbors
        graph = Stage("graph", build_graph, blocks, spectrum, same=same, other=other)
        projection = Stage("projection", start_projection, spectrum, n_components=k, seed=seed)
        if not self.joint:
            alone = replace(objective, code_sparsity=0, graph_weight=0, structured=True)
            projection = Stage("apart", learn_apart, projection, blocks, spectrum, objective=alone)
        first = Stage("start", start, blocks, projection, n_atoms=self.n_atoms, seed=seed)
        solved = Loop(
            "solve", solve, first, blocks, spectrum, graph, version=3,
            objective=objective, joint=self.joint, tol=self.tol, until=self.max_iter,
        )  # fmt: skip
        return Stage(
            "model", finish_paper, solved, blocks, features=features, structured=self.structured
        )

    def _seed(self) -> int | None:
        return seed_of(self.random_state) if self.init == "random" else None

    def cost(self, sets: Sets) -> Cost:
        sets = self._thinned(sets)
        predict = predict_embedded_cost if self._embeds else predict_cost
        features = features_of(self, sets, _DESCRIPTOR)
        cost = predict(sets, features, self.n_atoms, self.n_components, self.max_iter)
        return with_embedding(cost, sets, features)

    def adopt(self, fitted: Fitted, sets: Sets) -> Self:
        model = super().adopt(fitted, sets).model_
        rank, k, self.warnings_ = model.effective_rank, len(model.projection), ()
        # Among many people, the margin narrows W without harm.
        if (
            self.objective == "paper"
            and rank is not None
            and rank < min(_COLLAPSED * k, len(self.classes_))
        ):
            message = (
                f"W has collapsed: its {k} rows have an effective rank of {rank:.1f}, so "
                "accuracy suffers. Raise reconstruction_weight, or lower code_sparsity."
            )
            self.warnings_ = (message,)
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return self

    @property
    def model_(self) -> Model:
        """All that was fitted, as an object that scores sets."""
        [own] = (model for model in _MODELS if model.model_type == self.fitted["model_type"])
        return own.of(self.fitted)

    @property
    def history_(self) -> dict[str, list[float]]:
        """J at the start and after each iteration, under "objective".

        With `max_iter=0` J is never computed, and the list is empty.
        """
        return {"objective": self.model_.objective}

    @property
    def n_iter_(self) -> int:
        """The iterations that ran."""
        return max(len(self.model_.objective) - 1, 0)

    @property
    def projection_(self) -> np.ndarray:
        """W, shaped (k, d)."""
        return self.model_.projection

    @property
    def dictionaries_(self) -> list[np.ndarray]:
        """Each D_p, shaped (atoms, k), in the order of `classes_`."""
        return np.split(self.model_.atoms, self.model_.atom_starts[1:-1])

    @also_named(sets="X")
    def transform(self, X: Any) -> list[np.ndarray]:
        """The learned features Wx of every frame.

        Parameters
        ----------
        X : Dataset, path or sequence of arrays
            Any sets. The keyword `sets` means the same.

        Returns
        -------
        list of ndarray of shape (frames, k)
            One for each set. Except in the paper's configuration, x is whitened and centred, and
            Wx gets unit length, as in training.
        """
        return self.model_.transform(as_sets(X))

    def sparse_codes(self, sets: Any, alpha: float | None = None) -> list[csr_array]:
        """For every frame, the a that minimises ½‖Wx − aD‖² + alpha·‖a‖₁ over all subjects' atoms.

        Parameters
        ----------
        sets : Dataset, path or sequence of arrays
            Any sets. Their subjects are not used.
        alpha : float, optional
            By default η₁ / 2, as in the paper's objective.

        Returns
        -------
        list of scipy.sparse.csr_array of shape (frames, atoms)
            One for each set. The columns are the rows of `np.vstack(dictionaries_)`.
        """
        rows = self.transform(sets)
        if alpha is None:
            alpha = (self.code_sparsity or _EQUATION_7["code_sparsity"]) / 2
        codes = sparse_code(np.concatenate(rows), self.model_.atoms, alpha)
        return [codes[first:stop] for first, stop in pairwise(starts_of(rows))]

    def decision_function(self, probes: Any) -> np.ndarray:
        """The share of each set's energy that each subject's atoms capture.

        In the paper's configuration, about each subject's share of the votes (Eq. 16), with ties
        broken by residuals. On embeddings, this and the other scores are fused with the cosine.

        Parameters
        ----------
        probes : Dataset, path or sequence of arrays
            The sets to name.

        Returns
        -------
        ndarray of shape (probes, subjects)
        """
        return self._scores(Metric.decision_function, self.model_.scores, self._thinned(probes))

    def signatures(self, sets: Any) -> np.ndarray:
        """Each set's votes for the trained subjects.

        Parameters
        ----------
        sets : Dataset, path or sequence of arrays
            Any sets.

        Returns
        -------
        ndarray of shape (sets, subjects)
            Each row sums to 1.
        """
        return self.model_.signatures(self._thinned(sets))

    def score_pairs(self, sets: Any, pairs: Any) -> np.ndarray:
        """The cosine of two sets' whitened mean frames.

        In the paper's configuration, the intersection of their signatures (Eq. 17).

        Parameters
        ----------
        sets : Dataset, path or sequence of arrays
            Sets of anybody.
        pairs : array-like of shape (n, 2)
            Positions in `sets`.

        Returns
        -------
        ndarray of shape (n,)
        """
        used, pairs = paired(as_sets(sets), pairs)
        return self._scores(Metric.score_pairs, self.model_.score_pairs, self._thinned(used), pairs)

    def match(self, gallery: Any, probes: Any) -> np.ndarray:
        """The score that `score_pairs` would give each probe with each gallery set.

        Parameters
        ----------
        gallery, probes : Dataset, path or sequence of arrays
            Sets of anybody.

        Returns
        -------
        ndarray of shape (probes, gallery)
        """
        sets = self._thinned(gallery), self._thinned(probes)
        return self._scores(Metric.match, self.model_.match, *sets)

    def _enrolled(self, sets: Sets) -> Fitted:
        new = self._thinned(sets)
        fitted = enrolled(self.model_, self.classes_, new, self.n_atoms).saved()
        return fitted | (self._metric.enrolled(self.classes_, new).saved() if self._metric else {})

    def _without(self, position: int) -> Fitted:
        people = self.model_.people(self.classes_)
        del people[self.classes_.tolist()[position]]
        fitted = self.model_.with_people(people).saved()
        return fitted | (self._metric.without(position).saved() if self._metric else {})

    @property
    def _pairs_depend_on_people(self) -> bool:
        return isinstance(self.model_, PaperModel)  # it scores pairs by their votes
