"""The terms of J and its gradient (Eq. 3 to 8), from one pass over the frames.

With F = [F_s F_v], J = tr(F·M·Fᵀ) and its gradient is 2·F·M, where M = M_w − α·M_b. Frames enter M
only through their videos' means and their scatter about those means, so the workers reduce each
block to these, and the matrices of Eq. 6 are never built.
"""

from typing import NamedTuple

import numpy as np

from sfdl_dask.data.sets import STILL, Sets
from sfdl_dask.methods.features.blocks import Blocks, set_means
from sfdl_dask.runtime.tasks import Node, add, persist_soon, task, tree

FOLDS = 3  # of the training subjects, for choosing where the descent stops


class Moments(NamedTuple):
    """Subjects are numbered so that subject p lies in fold p % FOLDS."""

    spreads: np.ndarray  # (fold, k, k): Σ (v − V̄)(v − V̄)ᵀ, once for each of the subject's stills
    stills: np.ndarray  # (still, k)
    still_subjects: np.ndarray
    means: np.ndarray  # (video, k): V̄
    video_subjects: np.ndarray
    lengths: np.ndarray  # each video's frames

    def of_folds(self, folds: list[int]) -> "Moments":
        s, v = (np.isin(p % FOLDS, folds) for p in (self.still_subjects, self.video_subjects))
        stills = self.stills[s], self.still_subjects[s]
        videos = self.means[v], self.video_subjects[v], self.lengths[v]
        return Moments(self.spreads[folds], *stills, *videos)

    def centres(self) -> np.ndarray:
        """The mean still and the mean frame, shaped (2, k)."""
        mean_frame = np.average(self.means, axis=0, weights=self.lengths)
        return np.array([self.stills.mean(axis=0), mean_frame], self.means.dtype)

    def centred(self) -> "Moments":
        still, frame = self.centres()
        return self._replace(stills=self.stills - still, means=self.means - frame)

    def within(self) -> np.ndarray:
        """M_w: the mean of [s; −v]·[s; −v]ᵀ over each subject's stills and frames."""
        stills, frames = self._count(self.still_subjects), self._frames()
        k, pairs = self.stills.shape[1], float(stills @ frames)
        terms = _coupled(
            _scatter(self.stills, frames[self.still_subjects]),
            self._same_subject(self.lengths),
            _scatter(self.means, self.lengths * stills[self.video_subjects]),
        )
        terms[k:, k:] += self.spreads.sum(axis=0)
        return terms / pairs

    def between(self) -> np.ndarray:
        """M_b: the mean of [s; −V̄]·[s; −V̄]ᵀ over stills and other subjects' videos."""
        stills, videos = self._count(self.still_subjects), self._count(self.video_subjects)
        other_stills, other_videos = stills.sum() - stills, videos.sum() - videos
        everyone = np.outer(self.stills.sum(axis=0), self.means.sum(axis=0))
        terms = _coupled(
            _scatter(self.stills, other_videos[self.still_subjects]),
            everyone - self._same_subject(np.ones(len(self.means))),
            _scatter(self.means, other_stills[self.video_subjects]),
        )
        return terms / float(stills @ other_videos)

    def criterion(self, alpha: float) -> np.ndarray:
        """M of Eq. 5."""
        return self.within() - alpha * self.between()

    def subject_sums(self, weights: np.ndarray) -> np.ndarray:
        """The weighted sum of each subject's V̄, shaped (subject, k)."""
        sums = np.zeros((len(self._frames()), self.means.shape[1]), self.means.dtype)
        np.add.at(sums, self.video_subjects, self.means * weights.astype(sums.dtype)[:, None])
        return sums

    def _count(self, subjects: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        everyone = max(self.still_subjects.max(), self.video_subjects.max()) + 1
        return np.bincount(subjects, weights, everyone)

    def _frames(self) -> np.ndarray:
        return self._count(self.video_subjects, self.lengths)

    def _same_subject(self, weights: np.ndarray) -> np.ndarray:
        return self.stills.T @ self.subject_sums(weights)[self.still_subjects]


def _scatter(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weighted = rows * np.sqrt(weights).astype(rows.dtype)[:, None]
    return weighted.T @ weighted


def _coupled(stills: np.ndarray, cross: np.ndarray, videos: np.ndarray) -> np.ndarray:
    return np.block([[stills, -cross], [-cross.T, videos]])


def is_video(sets: Sets, kind: str | None) -> np.ndarray:
    """Which sets are videos of this kind, or with None, of any kind."""
    return sets.scenarios != STILL if kind is None else sets.scenarios.astype(str) == kind


def paired_subjects(sets: Sets, kind: str | None) -> np.ndarray:
    """The subjects that have both a still and such a video."""
    stills = sets.subjects[sets.scenarios == STILL]
    return np.intersect1d(stills, sets.subjects[is_video(sets, kind)])


def find_moments(blocks: Blocks, *, kind: str | None) -> Node:
    """A node that gives the `Moments` of all stills and of the videos of one kind."""
    sets = blocks.sets
    names, subjects = np.unique(sets.subjects, return_inverse=True)
    # Paired subjects come first, so that every fold gets its share of them.
    order = np.argsort(~np.isin(names, paired_subjects(sets, kind)), kind="stable")
    subjects = np.argsort(order)[subjects]
    still = sets.scenarios == STILL
    partners = np.bincount(subjects, sets.sizes * still)[subjects]
    columns = map(blocks.split, (sets.sizes, subjects, still, is_video(sets, kind), partners))
    parts = [
        task("sda-moments", _of_block, *args) for args in zip(blocks.nodes, *columns, strict=True)
    ]
    moments = tree("sda-moments", _merge, parts)
    persist_soon([moments])
    return moments


def _of_block(
    rows: np.ndarray,
    sizes: np.ndarray,
    subjects: np.ndarray,
    still: np.ndarray,
    video: np.ndarray,
    partners: np.ndarray,
) -> Moments:
    means, owner = set_means(rows, sizes), np.repeat(np.arange(len(sizes)), sizes)
    spreads = []
    for fold in range(FOLDS):
        chosen = (video & (subjects % FOLDS == fold))[owner]
        spreads.append(_scatter(rows[chosen] - means[owner[chosen]], partners[owner[chosen]]))
    stills = rows[still[owner]], subjects[owner][still[owner]]
    return Moments(np.array(spreads), *stills, means[video], subjects[video], sizes[video])


def _merge(parts: list[Moments]) -> Moments:
    spreads, *listed = zip(*parts, strict=True)
    return Moments(add(list(spreads)), *map(np.concatenate, listed))
