"""Templates: what is kept of a set or a person to compare them, and the comparison."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sfdl_dask.data.sets import Sets
from sfdl_dask.data.views import evenly
from sfdl_dask.kernels.ragged import starts_of
from sfdl_dask.methods.features.blocks import plan_blocks
from sfdl_dask.methods.features.extraction import Features
from sfdl_dask.runtime.tasks import compute

_COSINES_AT_ONCE = 4_000_000


def most_rows(width: int) -> int:
    """How many of its frames a template keeps: fewer of those that are costly to compare."""
    return int(np.clip(24_576 // width, 8, 48))


class Templates(NamedTuple):
    sums: np.ndarray  # (template, d): of all its frames' rows
    rows: np.ndarray  # some evenly spaced ones, stacked
    starts: np.ndarray  # each template's first row, and the number of rows

    @classmethod
    def of(cls, rows: np.ndarray, sizes: np.ndarray) -> "Templates":
        """One for each set, from the sets' stacked rows."""
        firsts, most = np.cumsum(sizes) - sizes, most_rows(rows.shape[1])
        sums, starts = np.add.reduceat(rows, firsts), np.append(0, np.minimum(sizes, most).cumsum())
        if sizes.max() > most:
            kept = [first + evenly(size, most) for first, size in zip(firsts, sizes, strict=True)]
            rows = rows[np.concatenate(kept)]
        return cls(sums, rows, starts)

    @classmethod
    def stacked(cls, parts: Sequence["Templates"]) -> "Templates":
        sums, rows, starts = zip(*parts, strict=True)
        sizes = np.concatenate([[0], *map(np.diff, starts)])
        return cls(np.concatenate(sums), np.concatenate(rows), sizes.cumsum())

    def each(self) -> list[np.ndarray]:
        return np.split(self.rows, self.starts[1:-1])

    def run(self, first: int, stop: int) -> "Templates":
        starts = self.starts[first : stop + 1]
        rows = self.rows[starts[0] : starts[-1]]
        return Templates(self.sums[first:stop], rows, starts - starts[0])

    def merged(self, owners: np.ndarray) -> "Templates":
        """One for each distinct owner, in sorted order. Each of its parts keeps some rows."""
        order, each, most = np.argsort(owners, kind="stable"), self.each(), most_rows(self.width)
        firsts, kept = np.unique(owners[order], return_index=True)[1], []
        for own in np.split(order, firsts[1:]):
            share = max(1, most // len(own)) if sum(len(each[i]) for i in own) > most else None
            rows = np.concatenate([each[i][evenly(len(each[i]), share)] for i in own])
            kept.append(rows[evenly(len(rows), most)])
        sums = np.add.reduceat(self.sums[order], firsts)
        return Templates(sums, np.concatenate(kept), starts_of(kept))

    @property
    def width(self) -> int:
        return self.sums.shape[1]


def read_templates(sets: Sets, *, features: Features) -> Templates:
    """One for each set, described on the workers."""
    blocks = plan_blocks(sets, features)
    return Templates.stacked(compute(blocks.map("templates", Templates.of, with_sizes=True)))


def cosines(probes: Templates, gallery: Templates, closest: float) -> np.ndarray:
    """(probes, gallery): the cosine of the sums, blended with that of the closest two rows.

    The sum averages noise away. The closest rows find the one clear frame among poor ones.
    Both have unit length, as `Choice.mapped` leaves them.
    """
    scores = probes.sums @ gallery.sums.T
    if not closest or len(probes.rows) + len(gallery.rows) == sum(scores.shape):
        return scores
    step = max(1, _COSINES_AT_ONCE * len(scores) // (len(probes.rows) * len(gallery.rows)))
    for first in range(0, len(scores), step):
        some, own = probes.run(first, first + step), scores[first : first + step]
        # `reduceat` down the rows would take twice as long as the product.
        each = np.split(some.rows @ gallery.rows.T, some.starts[1:-1])
        nearest = np.array([rows.max(axis=0) for rows in each])
        if len(gallery.rows) > len(gallery.sums):
            nearest = np.maximum.reduceat(nearest, gallery.starts[:-1], axis=1)
        own += closest * (nearest - own)
    return scores
