"""The still-to-video methods of the SDA paper's Table 3."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from sfdl_dask.data.inputs import as_sets
from sfdl_dask.data.sets import STILL, Sets
from sfdl_dask.errors import InputError
from sfdl_dask.methods.base import Method
from sfdl_dask.methods.baselines import embeddings
from sfdl_dask.methods.baselines.embeddings import Criterion
from sfdl_dask.methods.baselines.geometries import Directions
from sfdl_dask.methods.baselines.pairwise import all_pairs, some_pairs, summarized
from sfdl_dask.methods.features.blocks import descriptor_stage
from sfdl_dask.methods.features.extraction import Features, features_of
from sfdl_dask.methods.features.pca import pca_stage, projection_stage
from sfdl_dask.methods.parameters import Descriptor, Pooling, configured, paired
from sfdl_dask.methods.stages import Stage
from sfdl_dask.runtime.resources import in_place_if_few
from sfdl_dask.validation import Count, Number, Positive, Size


@dataclass(kw_only=True, repr=False, eq=False)
class _Embedding(Method):
    """PCA, a learned linear map, and cosines."""

    descriptor: Descriptor = "pixels"
    frame_size: Size | None = None
    pca_components: Count = 200
    n_components: Count = 100
    shrinkage: Positive = 1e-3
    pooling: Pooling = "mean"

    criterion_type: ClassVar[type[Criterion]]
    needs_stills: ClassVar[bool] = False

    @classmethod
    def paper(cls, **params: Any) -> Self:
        """The frame size, dimensions and matching rule that the SDA paper gives for SDA.

        Parameters
        ----------
        **params
            Any of the class's parameters, in place of the published values.

        Returns
        -------
        Method
            An unfitted estimator, with 120×96 frames, PCA to 1,400, 800 dimensions and the
            closest frame.
        """
        sizes = {"frame_size": (120, 96), "pca_components": 1400, "n_components": 800}
        return cls(**{**sizes, "pooling": "closest", **params})

    def stages(self, sets: Sets) -> Stage:
        still = sets.scenarios == STILL
        if self.needs_stills and not np.isin(sets.subjects[still], sets.subjects[~still]).any():
            raise InputError(
                f"{self.name} needs people with both a video and a set whose scenario is {STILL!r}."
            )
        features, criterion = features_of(self, sets), configured(self.criterion_type, self)
        described = descriptor_stage(sets, features)
        basis = pca_stage(described, self.pca_components)
        frames = Stage("points", embeddings.gather, projection_stage(described, basis))
        return Stage(
            self.name,
            embeddings.embed,
            Stage(f"{self.name} scatters", embeddings.find_scatters, frames, criterion=criterion),
            basis,
            features=features,
            by_eigenvalue=criterion.by_eigenvalue,
            n_components=self.n_components,
            shrinkage=self.shrinkage,
            pooling=self.pooling,
        )

    def _parts(self, which_map: int) -> tuple[Features, Directions]:
        fitted = self.fitted
        geometry = Directions(fitted["mean"], fitted["projections"][which_map], fitted["pooling"])
        return Features(**fitted["features"]), geometry

    def match(self, gallery: Any, probes: Any) -> np.ndarray:
        """Cosines shaped (probes, gallery), for people whom training need not have seen.

        Parameters
        ----------
        gallery, probes : Dataset, path or sequence of arrays
            Sets of anybody.

        Returns
        -------
        ndarray of shape (probes, gallery)
            Higher is closer.
        """
        stills, videos = self._parts(0), self._parts(-1)
        probes, gallery = as_sets(probes), as_sets(gallery)
        with in_place_if_few(probes.sizes.sum() + gallery.sizes.sum()):
            sides = summarized(probes, *videos), summarized(gallery, *stills)
            return all_pairs(videos[1].compare, *sides)


class _OneMap(_Embedding):
    def score_pairs(self, sets: Any, pairs: Any) -> np.ndarray:
        """What `match` would give for each pair of positions in `sets`.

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
        return some_pairs(*paired(as_sets(sets), pairs), *self._parts(0))


class LDA(_OneMap):
    """Fisherfaces (Belhumeur, Hespanha and Kriegman, 1997).

    It maximises Fisher's scatter between subjects over the scatter within them.

    Parameters
    ----------
    pca_components, n_components : int
        The dimensions after PCA and after the learned map, at most.
    shrinkage : float
        How many mean eigenvalues are added to the diagonal of the scatter within subjects.
    pooling : {"mean", "closest"}
        Compare two sets by the cosine of their mean frames, or of their closest two.
    descriptor : str or callable
        What turns a frame into a row (docs/methods/descriptors.md).
    frame_size : (height, width), optional
        The size that frames are resampled to. By default, that of most training frames.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> sets = rng.normal(size=(8, 1, 6)) + 0.1 * rng.normal(size=(8, 9, 6))
    >>> model = LDA().fit(sets[:6], range(6))
    >>> model.match(sets[6:, :1], sets[6:, 1:]).argmax(axis=1).tolist()
    [0, 1]
    """

    name = "lda"
    criterion_type = embeddings.Fisher


class LPP(_OneMap):
    """Locality preserving projections (He and Niyogi, 2004), on each subject's own frames.

    Two frames of one subject at the distance d are held together with the weight exp(−d²/t), where
    t is the mean d². The scatter of all frames, weighted by their degrees, is kept large.

    Parameters
    ----------
    pca_components, n_components : int
        The dimensions after PCA and after the learned map, at most.
    shrinkage : float
        How many mean eigenvalues are added to the diagonal of the scatter within subjects.
    pooling : {"mean", "closest"}
        Compare two sets by the cosine of their mean frames, or of their closest two.
    descriptor : str or callable
        What turns a frame into a row (docs/methods/descriptors.md).
    frame_size : (height, width), optional
        The size that frames are resampled to. By default, that of most training frames.
    """

    name = "lpp"
    criterion_type = embeddings.Locality


@dataclass(kw_only=True, repr=False, eq=False)
class LFDA(_OneMap):
    """Local Fisher discriminant analysis (Sugiyama, 2007).

    Two frames of one subject at the distance d have the affinity A = exp(−d²/σᵢσⱼ). Among n frames,
    of which n_c are that subject's, they weigh A/n_c in the scatter within and A(1/n − 1/n_c) in
    the scatter between. Frames of two subjects weigh 1/n in the latter. Directions are scaled by
    the roots of their eigenvalues.

    Parameters
    ----------
    n_neighbors : int
        σᵢ is the distance to the subject's nearest frame of this rank.
    pca_components, n_components : int
        The dimensions after PCA and after the learned map, at most.
    shrinkage : float
        How many mean eigenvalues are added to the diagonal of the scatter within subjects.
    pooling : {"mean", "closest"}
        Compare two sets by the cosine of their mean frames, or of their closest two.
    descriptor : str or callable
        What turns a frame into a row (docs/methods/descriptors.md).
    frame_size : (height, width), optional
        The size that frames are resampled to. By default, that of most training frames.
    """

    n_neighbors: Count = 7

    name = "lfda"
    criterion_type = embeddings.LocalFisher


@dataclass(kw_only=True, repr=False, eq=False)
class CDEF(_Embedding):
    """Common discriminant feature extraction (Lin and Tang, 2006).

    `match` sends the gallery through the stills' map, and the probes through the videos' map.

    The maps maximise the mean squared distance between stills and frames of different subjects,
    over that of the same subject. As a ratio, this needs no weight between the two. Training needs
    several times more stills than `pca_components`, or it overfits badly.

    Parameters
    ----------
    n_neighbors : int
        A frame's edges in the graph of neighbours within its own kind.
    locality_weight : float
        How strongly those neighbours are held together.
    pca_components, n_components : int
        The dimensions after PCA and after the learned map, at most.
    shrinkage : float
        How many mean eigenvalues are added to the diagonal of the scatter within subjects.
    pooling : {"mean", "closest"}
        Compare two sets by the cosine of their mean frames, or of their closest two.
    descriptor : str or callable
        What turns a frame into a row (docs/methods/descriptors.md).
    frame_size : (height, width), optional
        The size that frames are resampled to. By default, that of most training frames.
    """

    n_neighbors: Count = 5
    locality_weight: Number = 0.1

    name = "cdef"
    criterion_type = embeddings.Coupled
    needs_stills = True


@dataclass(kw_only=True, repr=False, eq=False)
class PaLoLDA(_OneMap):
    """Partial and local LDA (after Huang et al., 2012): near pairs and mixed pairs weigh more.

    This is a reconstruction of the idea, and may differ from the published weights. Two frames at
    the distance d weigh P·exp(−d²/t), where t is the mean d². That is divided by their subject's
    number of frames in the scatter within, and by the number of all frames in the scatter between.
    P is 1 for a still and a video frame, so training needs stills.

    Parameters
    ----------
    same_kind_weight : float
        P for two stills or two video frames.
    pca_components, n_components : int
        The dimensions after PCA and after the learned map, at most.
    shrinkage : float
        How many mean eigenvalues are added to the diagonal of the scatter within subjects.
    pooling : {"mean", "closest"}
        Compare two sets by the cosine of their mean frames, or of their closest two.
    descriptor : str or callable
        What turns a frame into a row (docs/methods/descriptors.md).
    frame_size : (height, width), optional
        The size that frames are resampled to. By default, that of most training frames.
    """

    same_kind_weight: Number = 0.1

    name = "palo-lda"
    criterion_type = embeddings.PartialLocal
    needs_stills = True
