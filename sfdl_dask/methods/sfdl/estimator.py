"""The `SFDL` estimator: its parameters, and the stages that they configure."""

from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np

from sfdl_dask.data.sets import Sets, as_sets
from sfdl_dask.data.views import thinned
from sfdl_dask.errors import InputError, unknown
from sfdl_dask.methods.base import Fitted, Identifier
from sfdl_dask.methods.features.extraction import Features, features_of
from sfdl_dask.methods.parameters import paired, seed_of
from sfdl_dask.methods.sfdl import enrolment, people
from sfdl_dask.methods.sfdl.blocks import read_blocks
from sfdl_dask.methods.sfdl.cost import predict_cost, predict_embedded_cost
from sfdl_dask.methods.sfdl.margin import scoring
from sfdl_dask.methods.sfdl.margin import start as margin_start
from sfdl_dask.methods.sfdl.margin.descent import descend
from sfdl_dask.methods.sfdl.margin.whitening import (
    block_size_for,
    embed_blocks,
    find_cells,
    find_embedding,
)
from sfdl_dask.methods.sfdl.paper.graph import build_graph
from sfdl_dask.methods.sfdl.paper.solver import learn_apart, solve
from sfdl_dask.methods.sfdl.paper.spectrum import find_spectrum
from sfdl_dask.methods.sfdl.paper.start import start, start_projection
from sfdl_dask.methods.sfdl.paper.state import Objective
from sfdl_dask.methods.sfdl.paper.voting import finish, weigh
from sfdl_dask.methods.stages import Loop, Stage
from sfdl_dask.runtime.resources import Cost
from sfdl_dask.runtime.threads import one_blas_thread
from sfdl_dask.validation import Count, Flag, Number, Positive, Whole, checked

_EQUATION_7 = {
    "code_sparsity": 0.05,
    "feature_sparsity": 0.2,
    "reconstruction_weight": 1.0,
    "graph_weight": 1.0,
    "n_same_neighbors": 5,
    "n_other_neighbors": 5,
}
_PAPER: dict[str, Any] = {
    "n_components": 200,
    "descriptor": "pixels",
    "frame_size": (30, 30),
    "frames_per_set": None,
    "whitening": 0.0,
    **_EQUATION_7,
}


class SFDL(Identifier):
    """A projection W and a dictionary D_p for each subject, learned together.

    By default, frames get a light-invariant descriptor, W starts by whitening each subject's own
    variation, and training minimises a margin on the energy that each D_p captures
    (docs/accuracy.md).

    `SFDL.paper()` is Eq. 7 of Lu, Wang, Deng and Moulin (ECCV 2014). With frames as the rows of X,
    Y = XWᵀ, and Â the codes A on each frame's own atoms only:

        J = ‖Y − AD‖² + ‖Y − ÂD‖² + η₁‖A‖₁ + λ₁(‖YW − X‖² + η₂ Σ log cosh Y) + λ₂ tr(AᵀLA)

    Giving any of that equation's parameters makes it the objective, and the others then take the
    paper's values. docs/sfdl.md lists them and the departures from the paper.
    """

    name = "sfdl"

    def __init__(
        self,
        n_atoms: int = 20,
        n_components: int = 512,
        *,
        code_sparsity: float | None = None,
        feature_sparsity: float | None = None,
        reconstruction_weight: float | None = None,
        graph_weight: float | None = None,
        n_same_neighbors: int | None = None,
        n_other_neighbors: int | None = None,
        max_iter: int = 10,
        tol: float = 1e-4,
        descriptor: str = "rich-texture",
        frame_size: tuple[int, int] | None = None,
        frames_per_set: int | None = 48,
        whitening: float = 10.0,
        joint: bool = True,
        structured: bool = True,
        init: str = "svd",
        block_size: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.n_atoms = n_atoms
        self.n_components = n_components
        self.code_sparsity = code_sparsity
        self.feature_sparsity = feature_sparsity
        self.reconstruction_weight = reconstruction_weight
        self.graph_weight = graph_weight
        self.n_same_neighbors = n_same_neighbors
        self.n_other_neighbors = n_other_neighbors
        self.max_iter = max_iter
        self.tol = tol
        self.descriptor = descriptor
        self.frame_size = frame_size
        self.frames_per_set = frames_per_set
        self.whitening = whitening
        self.joint = joint
        self.structured = structured
        self.init = init
        self.block_size = block_size
        self.random_state = random_state

    @classmethod
    def paper(cls, **params: Any) -> Self:
        """The published configuration, repaired, with `params` changed."""
        return cls(**_PAPER | params)

    def _equation_7(self) -> dict[str, Any] | None:
        """Its parameters, if it is the objective."""
        given = {name: value for name in _EQUATION_7 if (value := getattr(self, name)) is not None}
        structured = checked(Flag, self.structured, "structured")
        return _EQUATION_7 | given if given or not structured else None

    def _thinned(self, sets: Any) -> Sets:
        most = self.frames_per_set
        return thinned(
            as_sets(sets), None if most is None else checked(Count, most, "frames_per_set")
        )

    def _seed(self) -> int | None:
        random = checked(Literal["svd", "random"], self.init, "init") == "random"
        return seed_of(self.random_state) if random else None

    def _loop(self, *args: Any, **params: Any) -> Loop:
        tol, until = checked(Number, self.tol, "tol"), checked(Whole, self.max_iter, "max_iter")
        return Loop(*args, tol=tol, until=until, **params)

    def stages(self, sets: Sets) -> Stage:
        sets, equation = self._thinned(sets), self._equation_7()
        features, strength = features_of(self, sets), checked(Number, self.whitening, "whitening")
        size = None if self.block_size is None else checked(Count, self.block_size, "block_size")
        if equation and not strength:
            frames = Stage("frames", read_blocks, sets, features=features, block_size=size)
            return self._plan_equation_7(frames, features, equation)

        size, k = size or block_size_for(sets), checked(Count, self.n_components, "n_components")
        frames = Stage("frames", read_blocks, sets, features=features, block_size=size)
        cells = Stage("cells", find_cells, frames, width=features.cell_width if strength else None)
        embedding = Stage(
            "whitening", find_embedding, frames, cells, n_components=k, strength=strength
        )
        blocks = Stage("embedding", embed_blocks, frames, embedding, n_components=k)
        exemplars = Stage("exemplars", margin_start.choose_exemplars, blocks)
        if equation:
            model = self._plan_equation_7(blocks, features, equation)
            return Stage(
                "embedded model", margin_start.finish_embedded, model, embedding, exemplars
            )
        first = Stage(
            "margin start", margin_start.start_descent, blocks, exemplars,
            seed=self._seed(), version=3,
            n_atoms=checked(Count, self.n_atoms, "n_atoms"),
            joint=checked(Flag, self.joint, "joint"),
        )  # fmt: skip
        solved = self._loop("margin", descend, first, blocks)
        return Stage(
            "margin model",
            margin_start.finish_descent,
            solved,
            embedding,
            exemplars,
            features=features,
        )

    def _plan_equation_7(self, blocks: Stage, features: Features, given: dict[str, Any]) -> Stage:
        objective = Objective(
            checked(Positive, given["code_sparsity"], "code_sparsity"),
            checked(Number, given["feature_sparsity"], "feature_sparsity"),
            checked(Positive, given["reconstruction_weight"], "reconstruction_weight"),
            checked(Number, given["graph_weight"], "graph_weight"),
            bool(self.structured),
        )
        joint, seed = checked(Flag, self.joint, "joint"), self._seed()
        spectrum = Stage("spectrum", find_spectrum, blocks)
        same = checked(Whole, given["n_same_neighbors"], "n_same_neighbors")
        other = checked(Whole, given["n_other_neighbors"], "n_other_neighbors")
        graph = Stage("graph", build_graph, blocks, spectrum, same=same, other=other)
        k = checked(Count, self.n_components, "n_components")
        projection = Stage("projection", start_projection, spectrum, n_components=k, seed=seed)
        if not joint:
            alone = replace(objective, code_sparsity=0, graph_weight=0, structured=True)
            projection = Stage("apart", learn_apart, projection, blocks, spectrum, objective=alone)
        n_atoms = checked(Count, self.n_atoms, "n_atoms")
        first = Stage("start", start, blocks, projection, n_atoms=n_atoms, seed=seed)
        solved = self._loop(
            "solve", solve, first, blocks, spectrum, graph, objective=objective, joint=joint
        )
        return Stage(
            "model", finish, solved, blocks, features=features, structured=objective.structured
        )

    def cost(self, sets: Sets) -> Cost:
        sets = self._thinned(sets)
        predict = (
            predict_embedded_cost if self.whitening or not self._equation_7() else predict_cost
        )
        return predict(
            sets, features_of(self, sets), self.n_atoms, self.n_components, self.max_iter
        )

    @property
    def history_(self) -> dict[str, list[float]]:
        """J at the start and after each iteration, under "objective"."""
        return {"objective": self.fitted["objective"]}

    @property
    def n_iter_(self) -> int:
        return len(self.fitted["objective"]) - 1

    @property
    def projection_(self) -> np.ndarray:
        """W, shaped (k, d)."""
        return self.fitted["projection"]

    @property
    def dictionaries_(self) -> list[np.ndarray]:
        """Each D_p, shaped (atoms, k), in the order of `classes_`."""
        return np.split(self.fitted["atoms"], self.fitted["atom_starts"][1:-1])

    def decision_function(self, probes: Any) -> np.ndarray:
        """The share of each set's energy that each subject's atoms capture.

        In the paper's configuration, about each subject's share of the votes (Eq. 16), with ties
        broken by residuals.
        """
        if scoring.is_embedded(self.fitted):
            return scoring.captured(self.fitted, self._thinned(probes))
        votes, captured = weigh(self.fitted, self._thinned(probes))
        return (votes + captured / 2) / (votes.sum(axis=1, keepdims=True) + 0.5)

    def signatures(self, sets: Any) -> np.ndarray:
        """Each set's votes for the trained subjects, summing to 1."""
        if scoring.is_embedded(self.fitted):
            votes = scoring.votes(self.fitted, self._thinned(sets))
        else:
            votes = weigh(self.fitted, self._thinned(sets)).votes
        return votes / votes.sum(axis=1, keepdims=True)

    def score_pairs(self, sets: Any, pairs: Any) -> np.ndarray:
        """For each pair of positions, the cosine of the two sets' whitened mean frames.

        In the paper's configuration, the intersection of their signatures (Eq. 17).
        """
        used, pairs = paired(as_sets(sets), pairs)
        if scoring.is_embedded(self.fitted):
            rows = scoring.directions(self.fitted, self._thinned(used))
            return np.array([np.einsum("i,i", rows[one], rows[other]) for one, other in pairs])
        return self.signatures(used)[pairs].min(axis=1).sum(axis=1)

    def match(self, gallery: Any, probes: Any) -> np.ndarray:
        """The scores of `score_pairs`, shaped (probes, gallery)."""
        if not scoring.is_embedded(self.fitted):
            known = self.signatures(gallery)
            return np.array([np.minimum(row, known).sum(axis=1) for row in self.signatures(probes)])
        rows, known = (scoring.directions(self.fitted, self._thinned(s)) for s in (probes, gallery))
        with one_blas_thread():
            return rows @ known.T

    def enroll(self, sets: Any, labels: Any = None) -> Self:
        """Add people, or more sets of known people, with W fixed. docs/gallery.md has the rules."""
        fitted, new = self.fitted, self._thinned(as_sets(sets, labels).labelled())
        new = replace(new, subjects=self._as_labels(new.subjects))
        changed = enrolment.enrolled(fitted, self.classes_, new, self.n_atoms)
        return self._with_people(changed, np.union1d(self.classes_, new.subjects))

    def forget(self, subject: Any) -> Self:
        """Remove all that is this person's alone. W keeps what it learned from them."""
        fitted, names = self.fitted, [str(name) for name in self.classes_.tolist()]
        if str(subject) not in names:
            raise unknown("subject", subject, names)
        if len(names) == 1:
            raise InputError(f"{subject} is the model's last subject. Delete the model instead.")
        position = names.index(str(subject))
        changed = people.without(fitted, self.classes_, self.classes_.tolist()[position])
        return self._with_people(changed, np.delete(self.classes_, position))

    def _as_labels(self, subjects: np.ndarray) -> np.ndarray:
        """Labels of the kind that the model was trained with; folders give numbers as text."""
        if isinstance(self.classes_.tolist()[0], str):
            return subjects.astype(str)
        try:
            return subjects.astype(str).astype(self.classes_.dtype)
        except (ValueError, OverflowError) as error:
            raise InputError(f"This model's labels are {self.classes_.dtype}: {error}.") from error

    def _with_people(self, fitted: Fitted, classes: np.ndarray) -> Self:
        by_votes = not scoring.is_embedded(fitted)
        self.fitted_ = fitted
        self.calibration_ = self.calibration_.with_other_people(pairs_change=by_votes)
        self.classes_ = classes
        return self
