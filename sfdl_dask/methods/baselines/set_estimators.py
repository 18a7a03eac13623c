"""The image-set methods of the SFDL paper's Table 2."""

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
    """Mutual subspace method (Yamaguchi, Fukui and Maeda, 1998): cos² of the smallest angle.

    A set is the span of its leading uncentred principal axes.

    † marks a setting that the SFDL paper gives.

    Parameters
    ----------
    n_components : int
        The dimensions of a set's subspace†, at most its frames' rank.
    n_angles : int
        The score is the mean cos² of so many of the smallest principal angles.
    descriptor : str or callable
        What turns a frame into a row (docs/methods/descriptors.md).
    frame_size : (height, width), optional
        The size that frames are resampled to. By default, that of most training frames.

    Examples
    --------
    >>> model = MSM().fit([[[1.0, 0.0]], [[0.0, 1.0]]], ["Ann", "Bo"])
    >>> model.predict([[[0.1, 0.9]]]).tolist()
    ['Bo']
    """

    n_components: Count = 10
    n_angles: Count = 1

    name = "msm"
    geometry_type = geometries.Subspaces

    def _geometry(self) -> Geometry:
        return geometries.Subspaces(self.n_components, min(self.n_components, self.n_angles))


@dataclass(kw_only=True, repr=False, eq=False)
class DCC(HalvingMethod):
    """Discriminant canonical correlations (Kim, Kittler and Cipolla, 2007).

    It learns a map T. Starting from the identity, it makes each set's basis orthonormal under T,
    turns every two bases into their canonical vectors, and takes as T the discriminants of those
    vectors' differences between and within subjects. All pairs of subjects count. The score is the
    sum of the canonical correlations after T.

    † marks a setting that the SFDL paper gives.

    Parameters
    ----------
    subspace_size : int
        The dimensions of a set's subspace†.
    pca_components : int
        The principal components of the training sets' bases that are kept before T.
    n_components : int
        The dimensions after T.
    max_iter : int
        How often T is learned anew.
    shrinkage : float
        How many mean eigenvalues are added to the diagonal of the scatter within subjects.
    random_state : int, RandomState or None
        The seed by which a subject's only training set is split into two halves†.
    descriptor : str or callable
        What turns a frame into a row (docs/methods/descriptors.md).
    frame_size : (height, width), optional
        The size that frames are resampled to. By default, that of most training frames.
    """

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
    """Manifold-manifold distance (Wang, Shan, Chen and Gao, 2008): the closest two patches.

    A set is cut into nearly linear patches. The seeds of a split are a patch's geodesically
    farthest frames, as in Wang's code. Each frame then joins the nearer seed, whereas that code
    grows both halves by neighbourhoods and always splits the largest patch.

    Two patches are (1 − w)·sin θ₀ + w·sin θ₁ apart. θ₀ is the angle between their means, and θ₁ the
    smallest principal angle† between their centred subspaces. A patch of one frame has sin θ₁ = 1.

    † marks a setting that the SFDL paper gives.

    Parameters
    ----------
    n_neighbors : int
        The nearest frames that geodesics follow†. It grows by two until the graph is
        connected.
    nonlinearity : float
        A patch is split while its mean ratio of geodesic to straight distance exceeds this.
    energy : float
        The share of a patch's variance that its subspace keeps.
    variation_weight : float
        w, from 0 to 1.
    descriptor : str or callable
        What turns a frame into a row (docs/methods/descriptors.md).
    frame_size : (height, width), optional
        The size that frames are resampled to. By default, that of most training frames.
    """

    n_neighbors: Count = 12
    nonlinearity: Ratio = 1.1
    energy: Share = 0.95
    variation_weight: Annotated[Number, Field(le=1)] = 0.5

    name = "mmd"
    geometry_type = geometries.Manifolds


@dataclass(kw_only=True, repr=False, eq=False)
class MDA(SetMethod):
    """Manifold discriminant analysis (Wang and Chen, 2009): compact patches, far from rivals.

    Sets are cut into patches as in `MMD`. A linear map pulls together the frames of each patch, and
    pushes them from the nearest patches of other subjects, with edges of weight 1. The distance is
    that of the closest two patch means. It is Euclidean, which suits a gallery of single stills
    badly.

    † marks a setting that the SFDL paper gives.

    Parameters
    ----------
    n_neighbors : int
        The nearest frames that geodesics follow†. It grows by two until the graph is
        connected.
    nonlinearity : float
        A patch is split while its mean ratio of geodesic to straight distance exceeds this.
    n_rivals : int
        The patches of other subjects from which each patch is pushed.
    pca_components : int
        The principal components that are kept before the map.
    n_components : int
        The dimensions after the map.
    shrinkage : float
        How many mean eigenvalues are added to the diagonal of the scatter within subjects.
    descriptor : str or callable
        What turns a frame into a row (docs/methods/descriptors.md).
    frame_size : (height, width), optional
        The size that frames are resampled to. By default, that of most training frames.
    """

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
    """The distance between affine hulls (Cevikalp and Triggs, 2010).

    This is the linear form, with no kernel.

    Parameters
    ----------
    energy : float
        The share of a set's variance that its affine hull keeps; 1 keeps every axis.
    descriptor : str or callable
        What turns a frame into a row (docs/methods/descriptors.md).
    frame_size : (height, width), optional
        The size that frames are resampled to. By default, that of most training frames.
    """

    energy: Share = 0.95

    name = "ahisd"
    geometry_type = geometries.AffineHulls


class CHISD(SetMethod):
    """The distance between convex hulls (Cevikalp and Triggs, 2010).

    This is the linear form. The weights have no upper bound, so hulls that overlap are at distance
    0.

    Parameters
    ----------
    descriptor : str or callable
        What turns a frame into a row (docs/methods/descriptors.md).
    frame_size : (height, width), optional
        The size that frames are resampled to. By default, that of most training frames.
    """

    name = "chisd"
    geometry_type = geometries.ConvexHulls


@dataclass(kw_only=True, repr=False, eq=False)
class SANP(SetMethod):
    """Sparse approximated nearest points (Hu, Mian and Owens, 2011).

    It finds points p and q on two sets' affine hulls, and sparse weights on their frames, to lower

        F + λ₂‖α‖₁ + λ₃‖β‖₁,   F = ‖p − q‖² + λ₁(‖p − αXₐ‖² + ‖q − βX_b‖²)

    The distance is F times the sum of the hulls' dimensions, or F if that is 0. p and q are
    eliminated in closed form, and an active set solves the remaining lasso in place of proximal
    gradients.

    Parameters
    ----------
    energy : float
        The share of a set's variance that its affine hull keeps; 1 keeps every axis.
    sample_weight : float
        λ₁.
    sparsity : float
        λ₂ and λ₃, as a share of the largest magnitude in 2λ₁X·mean(X) of their set.
    descriptor : str or callable
        What turns a frame into a row (docs/methods/descriptors.md).
    frame_size : (height, width), optional
        The size that frames are resampled to. By default, that of most training frames.
    """

    energy: Share = 0.95
    sample_weight: Positive = 0.01
    sparsity: Share = 0.1

    name = "sanp"
    geometry_type = geometries.SparseHulls


@dataclass(kw_only=True, repr=False, eq=False)
class DFRV(SetMethod):
    """Dictionary-based face recognition from video (Chen, Patel, Phillips and Chellappa, 2012).

    Each video is divided into partitions, each of which gets a K-SVD dictionary. A subject's
    dictionary joins those of all their videos. Each partition of a probe votes for the subject
    whose dictionary's span leaves the smallest residual on any of its frames. A pair's distance is
    the smallest residual, averaged over both directions.

    Partitions come from k-means with far-apart seeds, in place of a random search. K-SVD's rank-one
    updates take three power steps, and no shifted or relit copies are added.

    Parameters
    ----------
    n_partitions : int
        The partitions of a video.
    n_atoms : int
        The atoms of a partition. One with no more frames is its own dictionary.
    n_nonzero : int
        The atoms in a frame's code.
    max_iter : int
        K-SVD's iterations.
    descriptor : str or callable
        What turns a frame into a row (docs/methods/descriptors.md).
    frame_size : (height, width), optional
        The size that frames are resampled to. By default, that of most training frames.
    """

    n_partitions: Count = 3
    n_atoms: Count = 5
    n_nonzero: Count = 3
    max_iter: Whole = 10

    name = "dfrv"
    geometry_type = geometries.Dictionaries
    _learn = staticmethod(learning.join_dictionaries)

    def decision_function(self, probes: Any) -> np.ndarray:
        """The votes of the probe's partitions, less half their mean residual, which breaks ties.

        Parameters
        ----------
        probes : Dataset, path or sequence of arrays
            The sets to name.

        Returns
        -------
        ndarray of shape (probes, subjects)
            Columns are in the order of `classes_`. Higher is closer.
        """
        geometry = geometries.Partitions(self.fitted["geometry"]["n_partitions"])
        residuals = self._against_gallery(probes, geometry)
        votes = (residuals == residuals.min(axis=1, keepdims=True)).sum(axis=2)
        return votes - np.nanmean(residuals, axis=2) / 2


@dataclass(kw_only=True, repr=False, eq=False)
class CDL(KernelMethod):
    """Covariance discriminative learning (Wang, Guo, Davis and Dai, 2012), with kernel LDA.

    The kernel is tr(log C₁ log C₂) of two sets' covariances, and the distance after kernel LDA† is
    Euclidean. The logarithm is taken exactly from a set's own low-rank factor. A single frame has
    no covariance, so CDL cannot tell stills apart.

    † marks a setting that the SFDL paper gives.

    Parameters
    ----------
    ridge : float
        The share of a covariance's trace that is added to its diagonal.
    shrinkage : float
        How many mean eigenvalues are added to the diagonal of the scatter within subjects.
    random_state : int, RandomState or None
        The seed by which a subject's only training set is split into two halves†.
    descriptor : str or callable
        What turns a frame into a row (docs/methods/descriptors.md).
    frame_size : (height, width), optional
        The size that frames are resampled to. By default, that of most training frames.
    """

    ridge: Positive = 1e-3
    shrinkage: Positive = 1e-3

    name = "cdl"
    geometry_type = covariances.LogCovariances
    learner_settings = ("shrinkage",)
    _learn = staticmethod(kernel_learning.learn_cdl)
    _embed = staticmethod(kernel_learning.embed_cdl)


@dataclass(kw_only=True, repr=False, eq=False)
class LMKML(KernelMethod):
    """Localized multi-kernel metric learning (Lu, Wang and Moulin, 2013) on three moments.

    There is a Gaussian kernel on each of a set's mean m, its covariance C and the tensor C ⊗ m,
    with the mean squared training distance as its width. With kᵖ a set's kernel values,

        d(i, j) = Σₚ ηₚ(i) ηₚ(j) ‖U(kᵢᵖ − kⱼᵖ)‖²,   η = softmax(hₚ·kᵖ + bₚ)

    Training raises the mean d between subjects less the mean d within. U solves an eigenproblem,
    with directions that are orthonormal in the mean kernel's space, and the gates η take gradient
    steps.

    † marks a setting that the SFDL paper gives.

    Parameters
    ----------
    n_components : int
        The rows of U, at most.
    max_iter : int
        How often U and the gates are updated.
    learning_rate : float
        The most that one step moves any training set's logit.
    random_state : int, RandomState or None
        The seed by which a subject's only training set is split into two halves†.
    descriptor : str or callable
        What turns a frame into a row (docs/methods/descriptors.md).
    frame_size : (height, width), optional
        The size that frames are resampled to. By default, that of most training frames.
    """

    n_components: Count = 200
    max_iter: Whole = 10
    learning_rate: Positive = 0.01

    name = "lmkml"
    geometry_type = covariances.Moments
    learner_settings = ("n_components", "max_iter", "learning_rate")
    _learn = staticmethod(kernel_learning.learn_lmkml)
    _embed = staticmethod(kernel_learning.embed_lmkml)
