"""Ranked candidates for each probe, and whether the first is a match or merely the nearest."""

from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from sfdl_dask.data.ingest.probes import Probe
from sfdl_dask.data.inputs import as_sets
from sfdl_dask.data.sets import Sets, join
from sfdl_dask.data.views import evenly, thinned
from sfdl_dask.decisions import thresholds
from sfdl_dask.decisions.footage import appraise, doubt_faceless
from sfdl_dask.decisions.scores import Subjects, stock_threshold
from sfdl_dask.decisions.second_opinion import doubt_matches
from sfdl_dask.decisions.thresholds import RIVALS
from sfdl_dask.methods.calibration import SteppedThresholds, Thresholds
from sfdl_dask.validation import Count, checked

NO_THRESHOLD = "The model has no threshold, so even a stranger gets a name. Train with --far RATE."
_MOST_STAND_INS = 1000  # of a gallery's sets, which act as strangers to the rest
_MATCH_AND_LAST_RIVALS = [0, *range(RIVALS - 5, RIVALS + 1)]


class Candidate(NamedTuple):
    """A subject, and how close a probe is to them."""

    subject: Any
    score: float


@dataclass(frozen=True)
class Identity:
    """Who a probe shows.

    Attributes
    ----------
    probe : str
        The probe's name.
    candidates : list of Candidate
        The nearest subjects, nearest first. It is empty if no face was found.
    accepted : bool or None
        Whether the nearest is a match. None means that there is no decision.
    threshold : float or None
        What this probe's score had to exceed.
    reason : str or None
        Why there is no decision.
    frames_used, frames_read : int
        The frames of this person that were scored, and all that were looked at. Each of `others`
        is scored by its best 8 at most, however long it was seen.
    others : tuple of Identity
        The other people whom `read_footage` saw in the probe, most prominent first.
    """

    probe: str
    candidates: list[Candidate]
    accepted: bool | None = None
    threshold: float | None = None
    reason: str | None = None
    frames_used: int = 0
    frames_read: int = 0
    others: tuple["Identity", ...] = ()

    @property
    def subject(self) -> Any:
        """The nearest subject, if there is a face. It is a match only if `accepted`."""
        return self.candidates[0].subject if self.candidates else None

    @property
    def score(self) -> float | None:
        """The nearest subject's score."""
        return self.candidates[0].score if self.candidates else None


class Identifying:
    """`identify` with its model and gallery prepared once. Call it with each batch of probes.

    It can be pickled, and no probe's answer depends on the others.
    """

    def __init__(self, model: Any, gallery: Sets | None = None) -> None:
        self.model, self.subjects = model, Subjects(model, gallery)
        self.known, self.standing = model.calibration_.open_set, None
        gallery, count = self.subjects.gallery, len(self.subjects.names)
        self.asks_twice = gallery is not None and bool(getattr(self.known, "second_opinion", None))
        self.subjects.tiles  # noqa: B018 (computed before any copy is made)
        if gallery is None or not isinstance(self.known, Thresholds):
            return
        if count > RIVALS + 1:
            rates = self.known.far / np.array([1, self.known.waiver or 1])
            self.standing, self.standing_beyond_doubt = self._standings(gallery, rates)
        else:
            lengths, doubts = appraise(self.known.footage, gallery)
            own = np.split(np.arange(len(gallery)), self.subjects.starts[1:])
            self.lengths = np.array([lengths[sets].max() for sets in own])
            self.doubts = np.array(
                [None if None in doubts[sets] else doubts[sets[0]] for sets in own]
            )

    def _standings(self, gallery: Sets, rates: np.ndarray) -> np.ndarray:
        """Each of the gallery's people is a stranger to the others, in its own footage.

        Single frames stand out by chance further than sets do, so the higher standing counts.
        """
        people = evenly(len(self.subjects.names), _MOST_STAND_INS)
        whole, found = gallery[self.subjects.starts[people]], []
        for stand_ins in (whole, thinned(whole, 1)) if whole.sizes.max() > 1 else (whole,):
            positions, scores = self.subjects.nearest(stand_ins, RIVALS + 2)
            others = np.argsort(positions == people[:, None], axis=1, kind="stable")[:, :-1]
            highest = np.take_along_axis(scores, others, 1)
            found.append([thresholds.standing_at(rate, highest) for rate in rates])
        return np.asarray(np.max(found, axis=0))

    def __call__(self, probes: Any, top: int = 1) -> list[Identity]:
        if isinstance(probes, list) and probes and isinstance(probes[0], Probe):
            return self._in_footage(probes, top)
        probes = as_sets(probes)
        needed = RIVALS + 1 if self.standing is not None or self.asks_twice else 1
        positions, scores = self.subjects.nearest(probes, max(top, needed))
        limits, beyond_doubt, reasons = self._thresholds(probes, positions[:, 0], scores)
        if self.asks_twice:
            best = scores[:, 0]
            asked = (best > limits) & (best <= beyond_doubt) & ~reasons.astype(bool)
            matches = np.flatnonzero(asked)
            reasons[matches] = self._second_opinions(probes.take(matches), positions[matches])
        names, found = self.subjects.names[positions[:, :top]], []
        columns = (probes.names, names, scores[:, :top], limits, reasons, probes.sizes)
        for probe, subjects, row, limit, reason, size in zip(
            *(c.tolist() for c in columns), strict=True
        ):
            candidates = list(map(Candidate, subjects, row))
            accepted, threshold = (None, None) if reason else (row[0] > limit, limit)
            found.append(Identity(str(probe), candidates, accepted, threshold, reason, size, size))
        return found

    def _second_opinions(self, probes: Sets, positions: np.ndarray) -> list[str | None]:
        """A small gallery counts whole. For a large one, the last few runners-up stand in."""
        gallery, is_large = self.subjects.gallery, self.standing is not None
        assert gallery is not None
        people = self.subjects.names[
            positions[:, _MATCH_AND_LAST_RIVALS] if is_large else positions
        ]
        return doubt_matches(self.known, probes, gallery, people, stands_out=is_large)

    def _in_footage(self, probes: list[Probe], top: int) -> list[Identity]:
        faces = [sets for probe in probes for sets in (probe.sets, probe.others) if sets]
        each, found = iter(self(join(faces), top) if faces else ()), []
        for probe in probes:
            faceless = Identity(probe.name, [], reason=f"{probe.reason}.".capitalize())
            main, read = next(each) if probe.sets else faceless, probe.frames_read
            others = tuple(
                replace(one, frames_read=read) for one in islice(each, len(probe.others))
            )
            found.append(replace(main, others=others, frames_read=read))
        return found

    def _thresholds(
        self, probes: Sets, nearest: np.ndarray, scores: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each probe's threshold, the score that needs no second opinion, and why neither holds."""
        known, gallery, count = self.known, self.subjects.gallery, len(probes)
        limits, beyond_doubt, reasons = None, np.full(count, np.inf), np.full(count, None)
        if isinstance(known, SteppedThresholds):
            limits = thresholds.stepped(known, probes.sizes, len(gallery) if gallery else None)
        elif known is None:
            if (stock := stock_threshold(self.model)) is not None:
                limits = np.full(count, thresholds.stock_among(stock, len(self.subjects.names)))
        elif self.standing is not None:
            limits = thresholds.standing_thresholds(scores, self.standing)
            if known.waiver:
                beyond_doubt = thresholds.standing_thresholds(scores, self.standing_beyond_doubt)
            if known.footage.conditions is not None:
                reasons = appraise(known.footage, probes)[1]
        elif gallery is None and known.named:
            lengths, reasons = appraise(known.footage, probes)
            limits = thresholds.look_up(
                known.named, len(self.subjects.names) / known.subjects, lengths
            )
        elif gallery is not None and known.matched:
            lengths, reasons = appraise(known.footage, probes)
            both = lengths, self.lengths[nearest]
            limits = thresholds.look_up(known.matched, len(gallery), *both)
            if known.waiver:
                beyond_doubt = thresholds.look_up(known.matched, len(gallery) * known.waiver, *both)
            for i, doubt in enumerate(self.doubts[nearest]):
                reasons[i] = reasons[i] or (doubt and f"About its nearest in the gallery: {doubt}")
        if limits is None:
            return np.zeros(count), beyond_doubt, np.full(count, NO_THRESHOLD, object)
        if isinstance(known, Thresholds) and known.floor is not None:
            limits = np.maximum(limits, known.floor)
        return limits, beyond_doubt, doubt_faceless(self.model, probes, reasons)


def identify(
    model: Any, probes: Any, *, gallery: Any = None, labels: Any = None, top: int = 1
) -> list[Identity]:
    """Name each probe's nearest subjects, and decide whether the first is a match.

    Parameters
    ----------
    model : Method
        A fitted estimator. `calibrate_open_set` gives it thresholds.
    probes : Dataset, path or sequence of arrays
        The sets to name, or what `read_footage` saw in files.
    gallery : Dataset, path or sequence of arrays, optional
        Sets of people to choose among, in place of the trained ones.
    labels : array-like, optional
        The subject of each gallery set, in place of a store's own.
    top : int
        How many candidates to give.

    Returns
    -------
    list of Identity
        One for each probe, with `probe`, `subject`, `score`, `candidates`, `accepted`,
        `threshold` and `reason`. Where `accepted` is None, `reason` says why there is no decision.

    Examples
    --------
    >>> import numpy as np
    >>> from sfdl_dask import SFDL, identify
    >>> rng = np.random.default_rng(0)
    >>> faces = rng.normal(size=(3, 1, 16)) + 0.1 * rng.normal(size=(3, 8, 16))
    >>> model = SFDL().fit(faces[:, :6], ["ada", "ben", "cy"])
    >>> [found.subject for found in identify(model, faces[:, 6:])]
    ['ada', 'ben', 'cy']
    """
    top = checked(Count, top, "top")
    return Identifying(model, None if gallery is None else as_sets(gallery, labels))(probes, top)
