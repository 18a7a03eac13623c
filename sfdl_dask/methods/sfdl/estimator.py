"""The `SFDL` estimator: its parameters, and the stages that they configure."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from sfdl_dask.data.sets import Sets, as_sets
from sfdl_dask.methods import parameters as check
from sfdl_dask.methods.base import Identifier
from sfdl_dask.methods.features import Features
from sfdl_dask.methods.sfdl.blocks import read_blocks
from sfdl_dask.methods.sfdl.cost import predict_cost
from sfdl_dask.methods.sfdl.decision import finish, weigh
from sfdl_dask.methods.sfdl.graph import build_graph
from sfdl_dask.methods.sfdl.solver import learn_apart, solve
from sfdl_dask.methods.sfdl.spectrum import find_spectrum
from sfdl_dask.methods.sfdl.start import start, start_projection
from sfdl_dask.methods.sfdl.state import Objective
from sfdl_dask.methods.stages import Loop, Stage
from sfdl_dask.runtime.resources import Cost


class SFDL(Identifier):
    """A projection W and a dictionary D_p for each subject, learned together.

    With frames as the rows of X, Y = XWᵀ, and Â the codes A on each frame's own atoms only:

        J = ‖Y − AD‖² + ‖Y − ÂD‖² + η₁‖A‖₁ + λ₁(‖YW − X‖² + η₂ Σ log cosh Y) + λ₂ tr(AᵀLA)

    This is Eq. 7 of Lu, Wang, Deng and Moulin (ECCV 2014). docs/sfdl.md lists the parameters and
    the departures from the paper.
    """

    name = "sfdl"

    def __init__(
        self,
        n_atoms: int = 20,
        n_components: int = 200,
        *,
        code_sparsity: float = 0.05,
        feature_sparsity: float = 0.2,
        reconstruction_weight: float = 1.0,
        graph_weight: float = 1.0,
        n_same_neighbors: int = 5,
        n_other_neighbors: int = 5,
        max_iter: int = 10,
        tol: float = 1e-4,
        descriptor: str = "pixels",
        frame_size: tuple[int, int] | None = None,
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
        self.joint = joint
        self.structured = structured
        self.init = init
        self.block_size = block_size
        self.random_state = random_state

    @classmethod
    def paper(cls, **params: Any) -> Self:
        """The published configuration, repaired, with `params` changed."""
        return cls(**{"descriptor": "pixels", "frame_size": (30, 30), **params})

    def _objective(self) -> Objective:
        return Objective(
            check.number("code_sparsity", self.code_sparsity, positive=True),
            check.number("feature_sparsity", self.feature_sparsity),
            check.number("reconstruction_weight", self.reconstruction_weight, positive=True),
            check.number("graph_weight", self.graph_weight),
            check.flag("structured", self.structured),
        )

    def _plan(self, sets: Sets) -> Stage:
        objective, joint = self._objective(), check.flag("joint", self.joint)
        features = Features.of(sets, self.descriptor, check.size("frame_size", self.frame_size))
        size = None if self.block_size is None else check.whole("block_size", self.block_size)
        random = check.choice("init", self.init, ("svd", "random")) == "random"
        seed = check.seed(self.random_state) if random else None

        blocks = Stage("frames", read_blocks, sets, features=features, block_size=size)
        spectrum = Stage("spectrum", find_spectrum, blocks)
        same = check.whole("n_same_neighbors", self.n_same_neighbors, 0)
        other = check.whole("n_other_neighbors", self.n_other_neighbors, 0)
        graph = Stage("graph", build_graph, blocks, spectrum, same=same, other=other)
        k = check.whole("n_components", self.n_components)
        projection = Stage("projection", start_projection, spectrum, n_components=k, seed=seed)
        if not joint:
            alone = replace(objective, code_sparsity=0, graph_weight=0, structured=True)
            projection = Stage("apart", learn_apart, projection, blocks, spectrum, objective=alone)
        n_atoms = check.whole("n_atoms", self.n_atoms)
        first = Stage("start", start, blocks, projection, n_atoms=n_atoms, seed=seed)
        solved = Loop(
            "solve", solve, first, blocks, spectrum, graph, objective=objective, joint=joint,
            tol=check.number("tol", self.tol), until=check.whole("max_iter", self.max_iter, 0),
        )  # fmt: skip
        return Stage(
            "model", finish, solved, blocks, features=features, structured=objective.structured
        )

    def cost(self, sets: Sets) -> Cost:
        features = Features.of(sets, self.descriptor, check.size("frame_size", self.frame_size))
        return predict_cost(sets, features, self.n_atoms, self.n_components, self.max_iter)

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
        """About each subject's share of the votes (Eq. 16). Residuals break ties."""
        votes, captured = weigh(self.fitted, as_sets(probes))
        return (votes + captured / 2) / (votes.sum(axis=1, keepdims=True) + 0.5)

    def signatures(self, sets: Any) -> np.ndarray:
        """Each set's votes for the trained subjects, summing to 1."""
        votes = weigh(self.fitted, as_sets(sets)).votes
        return votes / votes.sum(axis=1, keepdims=True)

    def score_pairs(self, sets: Any, pairs: Any) -> np.ndarray:
        """The intersection of the two sets' signatures (Eq. 17), for each pair of positions."""
        used, pairs = check.pairs(as_sets(sets), pairs)
        return self.signatures(used)[pairs].min(axis=1).sum(axis=1)
