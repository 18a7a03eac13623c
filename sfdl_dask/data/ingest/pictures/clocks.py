"""Steady times for frames whose recorder's clock restarts, jumps or stands still."""

from typing import NamedTuple

import numpy as np

_TICK = 0.0015  # seconds: muxers move a repeated time stamp on by as little as this
_MOST_REORDERED = 17  # frames, in H.264 and H.265
_JUMP = 10  # seconds: FFmpeg's own threshold for a broadcast's discontinuity


class Clock(NamedTuple):
    """`times` ascend from 0. `numbers` say which of them is each packet's."""

    times: np.ndarray
    numbers: np.ndarray
    period: float


def steadied(stamps: np.ndarray, is_key: np.ndarray, period: float, may_jump: bool) -> Clock:
    """`stamps` are packets' presentation times in file order, NaN where unknown.

    Where the clock goes back or stands still, frames follow at the usual `period`. So they do
    after a jump ahead in a format that `may_jump`; in others, players show that as a pause.
    """
    steps = np.diff(np.unique(stamps[~np.isnan(stamps)]))
    if len(steps := steps[steps > _TICK]) > len(stamps) / 4:
        period = float(np.median(steps)) if np.isfinite(stamps).all() else period
    times: list[float] = []
    runs, run, latest = [], 0, -np.inf
    for stamp, key in zip(stamps.tolist(), is_key.tolist(), strict=True):
        if np.isnan(stamp):
            stamp = times[-1] + period if times else 0.0
        elif stamp < latest - (0 if key else _MOST_REORDERED * max(period, 0.1)):
            run, latest = run + 1, stamp
        latest = max(latest, stamp)
        times.append(stamp)
        runs.append(run)
    order = np.lexsort((times, runs))
    gaps = np.diff(np.array(times)[order])
    broken = (np.diff(np.array(runs)[order]) > 0) | (gaps <= min(_TICK, period / 4))
    gaps[broken | (may_jump & (gaps > max(_JUMP, 2 * period)))] = period
    return Clock(np.append(0, np.cumsum(gaps)), np.argsort(order), period)
