"""The image-set methods of the SFDL paper's Table 2. docs/baselines.md gives their formulas."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from sfdl_dask.data.sets import Sets
from sfdl_dask.methods.baselines import covariances, geometries, kernel_learning, learning
from sfdl_dask.methods.baselines.geometries import Geometry
from sfdl_dask.methods.baselines.image_sets import HalvingMethod, KernelMethod, SetMethod
from sfdl_dask.methods.features.blocks import descriptor_stage
from sfdl_dask.methods.features.pca import pca_stage
from sfdl_dask.methods.stages import Stage
from sfdl_dask.validation import Count, Number, Positive, Share, Whole

Ratio = Annotated[Number, Field(ge=1)]


@dataclass(kw_only=True, repr=False, eq=False)
class MSM(SetMethod):
    """Mutual subspace method (Yamaguchi, Fukui and Maeda, 1998): cos² of the smallest angle."""

    n_components: Count = 10
    n_angles: Count = 1

    name = "msm"
    geometry_type = geometries.Subspaces

    def _geometry(self) -> Geometry:
        return geometries.Subspaces(self.n_components, min(self.n_components, self.n_angles))


@dataclass(kw_only=True, repr=False, eq=False)
class DCC(HalvingMethod):
    """Discriminant canonical correlations (Kim, Kittler and Cipolla, 2007)."""

    subspace_size: Count = 10
    pca_components: Count = 150
    n_components: Count = 100
    max_iter: Whole = 5
    shrinkage: Positive = 1e-3

    name = "dcc"
    geometry_type = geometries.Subspaces
    learner_settings = ("pca_components", "n_components", "max_iter", "shrinkage")
    _learn = staticmethod(learning.learn_dcc)

    def _geometry(self) -> Geometry:
        return geometries.Subspaces(self.subspace_size)

    def _learning_operations(self, sets: Sets, width: int) -> float:
        return 1e3 * self.max_iter * len(sets) ** 2 * self.subspace_size**3  # an SVD for each pair

    def _fitted_geometry(self) -> Geometry:
        rank = self.fitted["geometry"]["n_components"]
        return geometries.MappedSubspaces(rank, self.fitted["projection"])


@dataclass(kw_only=True, repr=False, eq=False)
class MMD(SetMethod):
    """Manifold-manifold distance (Wang, Shan, Chen and Gao, 2008): the closest two patches."""

    n_neighbors: Count = 12
    nonlinearity: Ratio = 1.1
    energy: Share = 0.95
    variation_weight: Annotated[Number, Field(le=1)] = 0.5

    name = "mmd"
    geometry_type = geometries.Manifolds


@dataclass(kw_only=True, repr=False, eq=False)
class MDA(SetMethod):
    """Manifold discriminant analysis (Wang and Chen, 2009): compact patches, far from rivals."""

    n_neighbors: Count = 12
    nonlinearity: Ratio = 1.1
    n_rivals: Count = 5
    pca_components: Count = 150
    n_components: Count = 70
    shrinkage: Positive = 1e-3

    name = "mda"
    geometry_type = geometries.Patches
    learner_settings = ("n_components", "n_rivals", "shrinkage")
    _learn = staticmethod(learning.learn_mda)

    def _learner_inputs(self, sets: Sets, **settings: Any) -> list[Stage]:
        described = descriptor_stage(sets, settings["features"])
        return [described, pca_stage(described, self.pca_components)]

    def _fitted_geometry(self) -> Geometry:
        projection = self.fitted["projection"]
        return geometries.MappedPatches(**self.fitted["geometry"], projection=projection)


@dataclass(kw_only=True, repr=False, eq=False)
class AHISD(SetMethod):
    """The distance between affine hulls (Cevikalp and Triggs, 2010)."""

    energy: Share = 0.95

    name = "ahisd"
    geometry_type = geometries.AffineHulls


class CHISD(SetMethod):
    """The distance between convex hulls (Cevikalp and Triggs, 2010)."""

    name = "chisd"
    geometry_type = geometries.ConvexHulls


@dataclass(kw_only=True, repr=False, eq=False)
class SANP(SetMethod):
    """Sparse approximated nearest points (Hu, Mian and Owens, 2011)."""

    energy: Share = 0.95
    sample_weight: Positive = 0.01
    sparsity: Share = 0.1

    name = "sanp"
    geometry_type = geometries.SparseHulls


@dataclass(kw_only=True, repr=False, eq=False)
class DFRV(SetMethod):
    """Dictionary-based face recognition from video (Chen, Patel, Phillips and Chellappa, 2012)."""

    n_partitions: Count = 3
    n_atoms: Count = 5
    n_nonzero: Count = 3
    max_iter: Whole = 10

    name = "dfrv"
    geometry_type = geometries.Dictionaries
    _learn = staticmethod(learning.join_dictionaries)

    def decision_function(self, probes: Any) -> np.ndarray:
        """The votes of the probe's partitions, less half their mean residual, which breaks ties."""
        geometry = geometries.Partitions(self.fitted["geometry"]["n_partitions"])
        residuals = self._against_gallery(probes, geometry)
        votes = (residuals == residuals.min(axis=1, keepdims=True)).sum(axis=2)
        return votes - np.nanmean(residuals, axis=2) / 2


@dataclass(kw_only=True, repr=False, eq=False)
class CDL(KernelMethod):
    """Covariance discriminative learning (Wang, Guo, Davis and Dai, 2012), with kernel LDA."""

    ridge: Positive = 1e-3
    shrinkage: Positive = 1e-3

    name = "cdl"
    geometry_type = covariances.LogCovariances
    learner_settings = ("shrinkage",)
    _learn = staticmethod(kernel_learning.learn_cdl)
    _embed = staticmethod(kernel_learning.embed_cdl)


@dataclass(kw_only=True, repr=False, eq=False)
class LMKML(KernelMethod):
    """Localized multi-kernel metric learning (Lu, Wang and Moulin, 2013) on three moments."""

    n_components: Count = 200
    max_iter: Whole = 10
    learning_rate: Positive = 0.01

    name = "lmkml"
    geometry_type = covariances.Moments
    learner_settings = ("n_components", "max_iter", "learning_rate")
    _learn = staticmethod(kernel_learning.learn_lmkml)
    _embed = staticmethod(kernel_learning.embed_lmkml)
