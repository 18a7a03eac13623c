"""From strangers' scores to thresholds. docs/guides/people.md explains the steps.

A score is accepted when it is above its threshold.
"""

import math

import numpy as np

from sfdl_dask.errors import InputError
from sfdl_dask.methods.calibration import Grid, SteppedThresholds

RIVALS = 30  # runners-up, against which the nearest of a large gallery must stand out
_HALVINGS = 21  # of the rate, for which a grid has thresholds
_TAIL = 30  # independent scores, from which rarer ones are extrapolated
_SHORTEST_TAIL = 7  # a lower index would put a gallery's threshold out of anyone's reach
_GROWTH = 0.25  # of a threshold as a length doubles, in spreads, where no data tells
_DISTINCT = 1.3  # lengths of a lower ratio count as one
_MOST_AT_STOCK, _STOCK_GROWTH = 40, 0.03  # people; of a cosine, for e times as many


def check_rate(rate: float, lowest: float, evidence: str) -> None:
    """Refuse a false accept rate below the `lowest`, and offer one that passes."""
    if not 0 < rate < 1:
        raise InputError(f"The false accept rate must lie between 0 and 1; got {rate}.")
    if rate < lowest * (1 - 1e-9):
        scale = 10 ** max(4, 1 - math.floor(math.log10(lowest)))
        raise InputError(
            f"{evidence} are too few to measure a false accept rate of {rate:g}. The lowest rate "
            f"that they support is {math.ceil(lowest * scale - 1e-9) / scale:g}. Ask for a higher "
            "rate, or add people."
        )


def exceeded_by(
    rates: np.ndarray | float, scores: np.ndarray, independent: int, *, maxima: bool
) -> np.ndarray:
    """The levels that these shares of new scores exceed.

    Past the highest scores, the tail is exponential. Student's t allows for how few of them are
    `independent`. The tail of `maxima` is exponential from further in.

    A tail's slope comes from few scores, and one that is too steep adds more false accepts than one
    that is too flat removes. So new scores follow a Pareto tail, whose index is that count.
    """
    from scipy.special import ndtri, stdtrit

    share = min(0.25 if maxima else 0.1, _TAIL / independent)
    edge = np.quantile(scores, 1 - share)
    excess = np.maximum(scores - edge, 0).mean() / share
    levels = np.quantile(scores, 1 - np.maximum(rates, share))
    count = max(share * independent, _SHORTEST_TAIL)
    levels = levels + excess * count * ((share / np.minimum(rates, share)) ** (1 / count) - 1)
    doubt = ndtri(rates) - stdtrit(independent, rates) * np.sqrt(1 + 1 / independent)
    return np.asarray(levels + scores.std() * np.maximum(doubt, 0))


def fit_grid(
    scores: np.ndarray, levels: np.ndarray, lengths: np.ndarray, far: float, independent: int
) -> Grid:
    """Thresholds from `scores` of sets whose lengths are `lengths[levels]`.

    `levels` has a column for the probe and, unless the scores are each probe's highest, one for
    the other set. Each length has its own centre and spread, and all share one shape of tail.
    """
    sides, starts = levels.shape[1], [0]
    for i, length in enumerate(lengths):
        if length >= _DISTINCT * lengths[starts[-1]]:
            starts.append(i)
    shape = (len(lengths),) * sides
    place = np.ravel_multi_index(tuple(levels.T), shape)
    counts = np.bincount(place)
    centres = np.bincount(place, scores) / counts
    offsets = scores - centres[place]
    spreads = np.sqrt(np.bincount(place, offsets**2) / counts)
    standard = offsets / np.maximum(spreads[place], 1e-30)
    rates = far / 2.0 ** np.arange(_HALVINGS)
    heights = exceeded_by(rates, standard, independent, maxima=sides == 1)
    table = (centres + heights[:, None] * spreads).reshape(-1, *shape)
    for axis in range(1, 1 + sides):
        table = np.maximum.reduceat(table, starts, axis)
        if sides == 2:  # two people never look less alike for more frames, so a fall is chance
            table = np.maximum.accumulate(table, axis)
        if len(starts) == 1:
            table = np.concatenate([table, table + _GROWTH * spreads.max()], axis)
    kept = lengths[starts] if len(starts) > 1 else lengths[0] * np.array([1.0, 2.0])
    return Grid(lengths=kept, thresholds=table)


def look_up(grid: Grid, division: float, *lengths: np.ndarray) -> np.ndarray:
    """The threshold for each set or pair of these lengths, at the grid's rate over `division`."""
    halvings = float(np.clip(np.log2(division), 0, len(grid.thresholds) - 1))
    first = min(int(halvings), len(grid.thresholds) - 2)
    low, high = grid.thresholds[first : first + 2]
    table = np.broadcast_to(low + (halvings - first) * (high - low), (len(lengths[0]), *low.shape))
    for own in lengths:
        table = _between(table, grid.lengths, own)
    return table


def _between(table: np.ndarray, known: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Row i of `table` at `lengths[i]`, on a line in the logarithm of its second axis, `known`.

    Past the longest, a rising threshold goes on rising, and a falling one levels off.
    """
    rows, after = np.arange(len(table)), np.clip(np.searchsorted(known, lengths), 1, len(known) - 1)
    low, high = table[rows, after - 1], table[rows, after]
    shape = (-1, *[1] * (low.ndim - 1))
    span, ratio = (np.reshape(x / known[after - 1], shape) for x in (known[after], lengths))
    straight, levelling = np.log(ratio) / np.log(span), (1 - ratio**-0.75) / (1 - span**-0.75)
    return np.asarray(
        low + (high - low) * np.where((ratio > span) & (high < low), levelling, straight)
    )


def standing_thresholds(highest: np.ndarray, standing: float) -> np.ndarray:
    """For rows of falling scores, the first one's threshold: so many spreads above its rivals."""
    rivals = highest[:, 1 : 1 + RIVALS]
    return np.asarray(rivals.mean(axis=1) + standing * rivals.std(axis=1))


def standing_at(far: float, highest: np.ndarray) -> float:
    """The standing that a share `far` of these strangers' rows exceed."""
    rivals = highest[:, 1 : 1 + RIVALS]
    standings = (highest[:, 0] - rivals.mean(axis=1)) / np.maximum(rivals.std(axis=1), 1e-12)
    return float(exceeded_by(far, standings, len(standings), maxima=True))


def stock_among(stock: float, people: int) -> float:
    """A network's published threshold is for one comparison. Among many, some face is always near.

    SFace's lets about 5% of single photos of strangers through among 40 people, and so does this.
    """
    return stock + _STOCK_GROWTH * math.log(max(1, people / _MOST_AT_STOCK))


def stepped(known: SteppedThresholds, sizes: np.ndarray, gallery: int | None) -> np.ndarray | None:
    """The thresholds that a model of format 1 sets for probes of so many frames, if it has any."""
    by_step = known.thresholds if gallery is None else None
    if gallery and known.pairs and known.impostor_scores is not None:
        by_step = [_step(row, known.pairs, known.far / gallery) for row in known.impostor_scores]
    steps = np.searchsorted(known.frames, sizes, side="right") - 1
    return None if by_step is None else np.array(by_step)[steps]


def _step(highest: np.ndarray, count: int, rate: float) -> float:
    if place := int(rate * (count + 1) + 1e-9):
        return float(highest[min(place, len(highest)) - 1])
    tail = highest[: max(2, min(_TAIL, count // 2))]
    scale = (tail[:-1] - tail[-1]).mean()
    return float(max(highest[0], tail[-1] + scale * np.log(len(tail) / (count + 1) / rate)))
