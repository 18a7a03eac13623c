"""Lists of pairs of sets, and seeded draws of them."""

from dataclasses import dataclass

import numpy as np

from sfdl_dask.data.sets import Sets


@dataclass(frozen=True, eq=False)
class Pairs:
    """`sets` holds two positions a pair. `groups` are folds, or parts for cross-fitting."""

    sets: np.ndarray
    same: np.ndarray
    groups: np.ndarray

    def __len__(self) -> int:
        return len(self.sets)

    @property
    def members(self) -> np.ndarray:
        return np.unique(self.sets)

    def take(self, chosen: np.ndarray) -> "Pairs":
        return Pairs(self.sets[chosen], self.same[chosen], self.groups[chosen])

    def dealt(self, n_groups: int) -> "Pairs":
        """The same pairs in `n_groups` groups, with each kind of pair spread evenly."""
        groups = np.empty(len(self), int)
        groups[np.argsort(self.same, kind="stable")] = np.arange(len(self)) % n_groups
        return Pairs(self.sets, self.same, groups)

    def with_sets(self, sets: Sets) -> tuple[Sets, "Pairs"]:
        """Only the sets that the pairs use, and the pairs as positions among those."""
        members = self.members
        renumbered = Pairs(np.searchsorted(members, self.sets), self.same, self.groups)
        return sets.take(members), renumbered

    @classmethod
    def join(cls, parts: list["Pairs"]) -> "Pairs":
        """One list, with a group for each part."""
        return cls(
            np.concatenate([part.sets for part in parts]),
            np.concatenate([part.same for part in parts]),
            np.repeat(np.arange(len(parts)), [len(part) for part in parts]),
        )


def draw_pairs(
    sets: Sets, among: np.ndarray, n_same: int, n_different: int, rng: np.random.Generator
) -> Pairs:
    """Distinct pairs of the sets at positions `among`: as many as asked for, or all there are."""
    order = among[np.argsort(sets.subjects[among], kind="stable")]
    subjects, position = sets.subjects[order], np.arange(len(order))
    subject_end = np.searchsorted(subjects, subjects, side="right")

    def draw(start: np.ndarray, stop: np.ndarray | int, count: int) -> np.ndarray:
        """Set i pairs with start[i]:stop[i]. Numbering those pairs avoids listing them."""
        ends = np.cumsum(stop - start)
        total = int(ends[-1]) if len(ends) else 0
        numbers = np.sort(rng.choice(total, min(count, total), replace=False))
        first = np.searchsorted(ends, numbers, side="right")
        second = (stop - ends)[first] + numbers
        return order[np.column_stack([first, second])]

    same = draw(position + 1, subject_end, n_same)
    both = np.concatenate([same, draw(subject_end, len(order), n_different)])
    return Pairs(both, np.arange(len(both)) < len(same), np.zeros(len(both), int))


def deal_subjects(subjects: np.ndarray, n_groups: int, rng: np.random.Generator) -> np.ndarray:
    """A group for each set, the same for all of a subject's.

    Subjects with several sets are dealt first, so that every group gets its share of them.
    """
    _, subject, counts = np.unique(subjects, return_inverse=True, return_counts=True)
    order = np.lexsort((rng.random(len(counts)), counts < 2))
    return (np.argsort(order) % n_groups)[subject]
