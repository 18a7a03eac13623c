"""Whether two sets look alike because of their people, or only of how both were filmed.

A zoom or a blur that training lacked moves everybody's descriptor the same way, so that strangers
who share it score like one person. Simulated distortions of the training frames show which ways
those are. A pair that agrees along them must agree further still all over the face.
"""

from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from sfdl_dask.data.sets import Sets
from sfdl_dask.data.views import evenly, thinned
from sfdl_dask.decisions.footage import levels_of
from sfdl_dask.kernels.descriptors.texture import GRID, SIDE, texture
from sfdl_dask.kernels.images import unit_rows
from sfdl_dask.kernels.linalg.region_whitening import RegionWhitening, moments, region_whitening
from sfdl_dask.kernels.linalg.subspaces import directions_of_rows
from sfdl_dask.methods.calibration import SecondOpinion, Thresholds
from sfdl_dask.methods.parameters import paired
from sfdl_dask.runtime.resources import in_place_if_few
from sfdl_dask.runtime.tasks import compute, share, task

_REASON = (
    "Both sides share a crop, blur, light or other look that the threshold's footage lacked, and "
    "that may be why they are alike. Calibrate on footage like it."
)

_DISTORTIONS, _FRAMES_DISTORTED, _REGIONS = 576, 4, GRID**2 // 2
_MOST_PEOPLE, _SETS_OF_A_PERSON, _MOST_FRAMES, _MOST_DIRECTIONS = 64, 4, 640, 320
_FRAMES_OF_A_SET, _FRAMES_FOR_A_TASK, _PROBES_AT_ONCE = 16, 1024, 256
_SHRINKAGE, _FAINT = 2, 3  # in mean variances of a face; in median energies of a distortion
_CHANCE = 1.5  # the agreement along distortions that needs no explaining, in strangers' spreads
_WEIGHTS, _SHARE = (0.5, 0.9), 0.6  # of what would cancel the agreement of one person's faces


class Impressions(NamedTuple):
    """For each set, its whitened texture at unit length, and the part along distortions."""

    whole: np.ndarray
    distortion: np.ndarray

    def take(self, positions: Any) -> "Impressions":
        return Impressions(*(part[positions] for part in self))


def learn_second_opinion(sets: Sets) -> SecondOpinion:
    """From labelled sets of pictures."""
    people = np.unique(sets.subjects)
    people = people[evenly(len(people), _MOST_PEOPLE)]
    own = (np.flatnonzero(sets.subjects == person) for person in people)
    sets = sets.take(np.concatenate([one[evenly(len(one), _SETS_OF_A_PERSON)] for one in own]))
    (found,) = compute([task("footage", _learnt, thinned(sets, _MOST_FRAMES // len(sets)))])
    return found


def _learnt(sets: Sets) -> SecondOpinion:
    # A scan must not wait for what these import.
    from sfdl_dask.decisions.distortions import distorted
    from sfdl_dask.decisions.strangers import dealt

    levels = np.concatenate([levels_of(frames, SIDE) for frames in sets.read()])
    rows, owners = unit_rows(texture(levels)), np.repeat(sets.subjects, sets.sizes)
    regions = region_whitening(moments(rows, rows.shape[1] // _REGIONS))
    rows, rng = regions(rows), np.random.default_rng(0)
    chosen = rng.integers(len(rows), size=(_DISTORTIONS, _FRAMES_DISTORTED))
    changed = (distorted(levels[own], number) for number, own in enumerate(chosen))
    moves = np.array([_described(frames, regions) for frames in changed]) - rows[chosen]

    def fitted(kept: np.ndarray, **measured: Any) -> SecondOpinion:
        centre = rows[kept].mean(axis=0)
        energies, axes = directions_of_rows(rows[kept] - centre)
        losses = 1 - (1 + energies * rows.shape[1] / (_SHRINKAGE * energies.sum())) ** -0.5
        varying = (np.sqrt(losses, dtype=np.float32)[:, None] * axes)[:_MOST_DIRECTIONS]
        shares = unit_rows(kept[chosen].astype(np.float32)) ** 2  # a move also shows who made it
        energies, axes = directions_of_rows(_whitened((shares[:, None] @ moves)[:, 0], varying))
        gains = np.sqrt(energies / (energies + _FAINT * np.median(energies)), dtype=np.float32)
        return SecondOpinion(
            region_mean=regions.mean, region_whitening=regions.matrix, centre=centre,
            varying=varying, distortions=(gains[:, None] * axes)[:_MOST_DIRECTIONS], **measured,
        )  # fmt: skip

    strangers, known = [], []
    for left_out in dealt(owners, 0):
        opinion, theirs = fitted(~left_out), owners[left_out]
        seen = _impressions(opinion, rows[left_out])
        strangers.append(_agreements(seen, seen)[:, theirs[:, None] != theirs])
        for own in (rows[owners == person] for person in np.unique(theirs)):
            if len(own) > 1:
                halves = _impressions(
                    opinion, np.array([h.mean(0) for h in np.array_split(own, 2)])
                )
                known.append(_agreements(halves, halves)[:, 0, 1])
    found = np.hstack(strangers)
    usual = np.stack([found.mean(axis=1), found.std(axis=1) + 1e-9])
    # Where people differ much as distortions do, a full weight would doubt most true matches.
    faces, distortion = (np.mean(known, axis=0) - usual[0]) / usual[1] if known else (1, 0)
    weight = np.clip(_SHARE * faces / max(distortion, 1e-9), *_WEIGHTS)
    return fitted(np.ones(len(rows), bool), usual=usual, weight=float(weight))


def _described(levels: np.ndarray, regions: RegionWhitening) -> np.ndarray:
    return regions(unit_rows(texture(levels)))


def _whitened(rows: np.ndarray, varying: np.ndarray) -> np.ndarray:
    return np.asarray(rows - rows @ varying.T @ varying)


def _impressions(opinion: SecondOpinion, rows: np.ndarray) -> Impressions:
    whole = unit_rows(_whitened(rows - opinion.centre, opinion.varying))
    return Impressions(whole, whole @ opinion.distortions.T)


def _agreements(some: Impressions, others: Impressions) -> np.ndarray:
    """Shaped (2, some, others): that of the faces, and that along distortions.

    A person shows in every region, and sunglasses in a few, so only the less alike half counts.
    """
    ours, theirs = (np.stack(np.hsplit(one.whole, _REGIONS)) for one in (some, others))
    faces = np.sort(ours @ theirs.transpose(0, 2, 1), axis=0)[: _REGIONS // 2].sum(axis=0)
    return np.stack([faces, some.distortion @ others.distortion.T])


def impressions_of(opinion: SecondOpinion, sets: Sets) -> Impressions:
    sets, regions = thinned(sets, _FRAMES_OF_A_SET), (opinion.region_mean, opinion.region_whitening)
    with in_place_if_few(sets.sizes.sum()):
        known = share("footage", RegionWhitening(*regions))
        parts = compute(task("footage", _means, b, known) for b in sets.batches(_FRAMES_FOR_A_TASK))
    return _impressions(opinion, np.concatenate(parts))


def _means(sets: Sets, regions: RegionWhitening) -> np.ndarray:
    return np.array([_described(levels_of(own, SIDE), regions).mean(0) for own in sets.read()])


def _doubt(
    known: Thresholds, one: Impressions, others: Impressions, theirs: np.ndarray, stands_out: bool
) -> str | None:
    """A reason, if footage may be why a set is like those of the `others` in the mask `theirs`.

    The rest are other people's. They show what footage adds, even where no simulated distortion is
    like it. A match that `stands_out` from them has allowed for that already, and for their number.
    """
    opinion = known.second_opinion
    assert opinion
    centres, spreads = opinion.usual[:, :, None]
    found = (_agreements(one, others)[:, 0] - centres) / spreads
    if stands_out:
        found, theirs = found[:, theirs] - found[:, ~theirs].mean(1, keepdims=True), theirs[theirs]
    faces, distortion = found[:, theirs]
    rivals = -np.inf if theirs.all() else found[0, ~theirs].mean()
    beyond = faces - np.maximum(opinion.weight * (distortion - _CHANCE), rivals)
    level = -NormalDist().inv_cdf(known.far / len(theirs))
    return _REASON if max(rivals, *distortion) > _CHANCE and beyond.max() < level else None


def doubt_pairs(known: Thresholds, sets: Sets, pairs: np.ndarray) -> list[str | None]:
    """For each pair whose score is a match, why there is no decision, or else None."""
    if known.second_opinion is None or not len(pairs):
        return [None] * len(pairs)
    used, pairs = paired(sets, pairs)
    seen, theirs = impressions_of(known.second_opinion, used), np.ones(1, bool)
    return [_doubt(known, seen.take([i]), seen.take([j]), theirs, False) for i, j in pairs]


def doubt_matches(
    known: Thresholds, probes: Sets, gallery: Sets, people: np.ndarray, *, stands_out: bool
) -> list[str | None]:
    """As `doubt_pairs`. A probe's row of `people` names its match, and then some or all others."""
    if known.second_opinion is None or not len(probes):
        return [None] * len(probes)
    doubts = []
    for first in range(0, len(probes), _PROBES_AT_ONCE):
        some = slice(first, first + _PROBES_AT_ONCE)
        near = gallery.take(np.isin(gallery.subjects, people[some]))
        seen, listed = (impressions_of(known.second_opinion, s) for s in (probes[some], near))
        for i, row in enumerate(people[some]):
            own = np.flatnonzero(np.isin(near.subjects, row))
            theirs = near.subjects[own] == row[0]
            doubts.append(_doubt(known, seen.take([i]), listed.take(own), theirs, stands_out))
    return doubts
