"""The image-set methods of the SFDL paper's Table 2. docs/baselines.md gives their formulas."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sfdl_dask.data.sets import Sets, as_sets
from sfdl_dask.errors import InputError
from sfdl_dask.methods import parameters as check
from sfdl_dask.methods.baselines import geometries, kernel_learning, learning
from sfdl_dask.methods.baselines.geometries import Geometry
from sfdl_dask.methods.baselines.image_sets import HalvingMethod, KernelMethod, SetMethod
from sfdl_dask.methods.blocks import descriptor_stage
from sfdl_dask.methods.pca import pca_stage
from sfdl_dask.methods.stages import Stage


def _share(name: str, value: Any, *, positive: bool = True) -> float:
    if check.number(name, value, positive=positive) > 1:
        raise InputError(f"{name} is a share, at most 1; got {value!r}.")
    return float(value)


def _patch_settings(method: "MMD | MDA") -> tuple[int, float]:
    if check.number("nonlinearity", method.nonlinearity) < 1:
        raise InputError(f"nonlinearity must be at least 1; got {method.nonlinearity!r}.")
    return check.whole("n_neighbors", method.n_neighbors), float(method.nonlinearity)


@dataclass(kw_only=True, repr=False, eq=False)
class MSM(SetMethod):
    """Mutual subspace method (Yamaguchi, Fukui and Maeda, 1998): cos² of the smallest angle."""

    n_components: int = 10
    n_angles: int = 1

    name = "msm"
    geometry_type = geometries.Subspaces

    def _geometry(self) -> Geometry:
        rank = check.whole("n_components", self.n_components)
        return geometries.Subspaces(rank, min(rank, check.whole("n_angles", self.n_angles)))


@dataclass(kw_only=True, repr=False, eq=False)
class DCC(HalvingMethod):
    """Discriminant canonical correlations (Kim, Kittler and Cipolla, 2007)."""

    subspace_size: int = 10
    pca_components: int = 150
    n_components: int = 100
    max_iter: int = 5
    shrinkage: float = 1e-3

    name = "dcc"
    geometry_type = geometries.Subspaces

    def _geometry(self) -> Geometry:
        return geometries.Subspaces(check.whole("subspace_size", self.subspace_size))

    def _learn(self, gallery: Stage, **settings: Any) -> Stage:
        settings |= {
            "pca_components": check.whole("pca_components", self.pca_components),
            "n_components": check.whole("n_components", self.n_components),
            "max_iter": check.whole("max_iter", self.max_iter, 0),
            "shrinkage": check.number("shrinkage", self.shrinkage, positive=True),
        }
        return Stage(self.name, learning.learn_dcc, gallery, **settings)

    def _learning_operations(self, sets: Sets, width: int) -> float:
        return 1e3 * self.max_iter * len(sets) ** 2 * self.subspace_size**3  # an SVD for each pair

    def _fitted_geometry(self) -> Geometry:
        rank = self.fitted["geometry"]["n_components"]
        return geometries.MappedSubspaces(rank, self.fitted["projection"])


@dataclass(kw_only=True, repr=False, eq=False)
class MMD(SetMethod):
    """Manifold-manifold distance (Wang, Shan, Chen and Gao, 2008): the closest two patches."""

    n_neighbors: int = 12
    nonlinearity: float = 1.1
    energy: float = 0.95
    variation_weight: float = 0.5

    name = "mmd"
    geometry_type = geometries.Manifolds

    def _geometry(self) -> Geometry:
        weight = _share("variation_weight", self.variation_weight, positive=False)
        return geometries.Manifolds(*_patch_settings(self), _share("energy", self.energy), weight)


@dataclass(kw_only=True, repr=False, eq=False)
class MDA(SetMethod):
    """Manifold discriminant analysis (Wang and Chen, 2009): compact patches, far from rivals."""

    n_neighbors: int = 12
    nonlinearity: float = 1.1
    n_rivals: int = 5
    pca_components: int = 150
    n_components: int = 70
    shrinkage: float = 1e-3

    name = "mda"
    geometry_type = geometries.Patches

    def _geometry(self) -> Geometry:
        return geometries.Patches(*_patch_settings(self))

    def _plan(self, sets: Sets) -> Stage:
        settings = self._settings(sets)
        settings |= {
            "n_components": check.whole("n_components", self.n_components),
            "n_rivals": check.whole("n_rivals", self.n_rivals),
            "shrinkage": check.number("shrinkage", self.shrinkage, positive=True),
        }
        described = descriptor_stage(sets, settings["features"])
        basis = pca_stage(described, check.whole("pca_components", self.pca_components))
        return Stage(self.name, learning.learn_mda, described, basis, **settings)

    def _fitted_geometry(self) -> Geometry:
        projection = self.fitted["projection"]
        return geometries.MappedPatches(**self.fitted["geometry"], projection=projection)


@dataclass(kw_only=True, repr=False, eq=False)
class AHISD(SetMethod):
    """The distance between affine hulls (Cevikalp and Triggs, 2010)."""

    energy: float = 0.95

    name = "ahisd"
    geometry_type = geometries.AffineHulls

    def _geometry(self) -> Geometry:
        return geometries.AffineHulls(_share("energy", self.energy))


class CHISD(SetMethod):
    """The distance between convex hulls (Cevikalp and Triggs, 2010)."""

    name = "chisd"
    geometry_type = geometries.ConvexHulls


@dataclass(kw_only=True, repr=False, eq=False)
class SANP(SetMethod):
    """Sparse approximated nearest points (Hu, Mian and Owens, 2011)."""

    energy: float = 0.95
    sample_weight: float = 0.01
    sparsity: float = 0.1

    name = "sanp"
    geometry_type = geometries.SparseHulls

    def _geometry(self) -> Geometry:
        return geometries.SparseHulls(
            _share("energy", self.energy),
            check.number("sample_weight", self.sample_weight, positive=True),
            _share("sparsity", self.sparsity),
        )


@dataclass(kw_only=True, repr=False, eq=False)
class DFRV(SetMethod):
    """Dictionary-based face recognition from video (Chen, Patel, Phillips and Chellappa, 2012)."""

    n_partitions: int = 3
    n_atoms: int = 5
    n_nonzero: int = 3
    max_iter: int = 10

    name = "dfrv"
    geometry_type = geometries.Dictionaries

    def _geometry(self) -> Geometry:
        names = "n_partitions", "n_atoms", "n_nonzero", "max_iter"
        return geometries.Dictionaries(*(check.whole(name, getattr(self, name)) for name in names))

    def _learn(self, gallery: Stage, **settings: Any) -> Stage:
        return Stage(self.name, learning.join_dictionaries, gallery, **settings)

    def decision_function(self, probes: Any) -> np.ndarray:
        """The votes of the probe's partitions, less half their mean residual, which breaks ties."""
        residuals = self._against_gallery(as_sets(probes))
        votes = (residuals == residuals.min(axis=1, keepdims=True)).sum(axis=2)
        return votes - np.nanmean(residuals, axis=2) / 2


@dataclass(kw_only=True, repr=False, eq=False)
class CDL(KernelMethod):
    """Covariance discriminative learning (Wang, Guo, Davis and Dai, 2012), with kernel LDA."""

    ridge: float = 1e-3
    shrinkage: float = 1e-3

    name = "cdl"
    geometry_type = geometries.LogCovariances
    _embed = staticmethod(kernel_learning.embed_cdl)

    def _geometry(self) -> Geometry:
        return geometries.LogCovariances(check.number("ridge", self.ridge, positive=True))

    def _learn(self, gallery: Stage, **settings: Any) -> Stage:
        settings["shrinkage"] = check.number("shrinkage", self.shrinkage, positive=True)
        return Stage(
            self.name, kernel_learning.learn_cdl, gallery, self._kernel(gallery), **settings
        )


@dataclass(kw_only=True, repr=False, eq=False)
class LMKML(KernelMethod):
    """Localized multi-kernel metric learning (Lu, Wang and Moulin, 2013) on three moments."""

    n_components: int = 200
    max_iter: int = 10
    learning_rate: float = 0.01

    name = "lmkml"
    geometry_type = geometries.Moments
    _embed = staticmethod(kernel_learning.embed_lmkml)

    def _learn(self, gallery: Stage, **settings: Any) -> Stage:
        settings |= {
            "n_components": check.whole("n_components", self.n_components),
            "max_iter": check.whole("max_iter", self.max_iter, 0),
            "learning_rate": check.number("learning_rate", self.learning_rate, positive=True),
        }
        return Stage(
            self.name, kernel_learning.learn_lmkml, gallery, self._kernel(gallery), **settings
        )
