"""From plans and saved cells to the entries of a table. Parameters are chosen here."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from sfdl_dask.evaluation.folder import Record

_TABLE = ("store", "design", "method", "estimator", "preset", "noise", "max_frames", "scoring")


class Entry(NamedTuple):
    """One fold of one row. `key` is None until validation has chosen a point."""

    group: Record
    position: int  # among the group's folds
    point: Record | None
    key: str | None
    selected: bool = False
    validation: Record | None = None  # the chosen point's, or the failure that left none

    @property
    def table(self) -> tuple[object, ...]:
        """What rows that differ in their parameters alone have in common."""
        return tuple(self.group[field] for field in _TABLE)

    @property
    def row(self) -> tuple[object, ...]:
        fixed = None if self.selected else self.point
        return (*self.table, fixed and fixed["id"])


def all_keys(groups: list[Record]) -> Iterator[str]:
    for group in groups:
        for point in group["points"]:
            yield from (*point["test"], *point["validation"])


def _chosen(group: Record, position: int, records: Mapping[str, Record]) -> Entry:
    """The first of the best points, once each has been tried. Test cells are never looked at."""
    keys = [point["validation"][position] for point in group["points"]]
    if not all(key in records for key in keys):
        return Entry(group, position, None, None, selected=True)
    scores = [records[key].get("metrics", {}).get("accuracy", -1) for key in keys]
    best = scores.index(max(scores))
    point, record = group["points"][best], records[keys[best]]
    key = None if "error" in record else point["test"][position]
    return Entry(group, position, point, key, True, record)


def entries(groups: list[Record], records: Mapping[str, Record], role: str) -> list[Entry]:
    """The test or the validation entries. A later group's replace an earlier one's."""
    found = []
    for group in groups:
        positions = range(len(group["folds"]))
        if role == "test" and group["points"][0]["validation"]:
            found += [_chosen(group, position, records) for position in positions]
        else:
            for point in group["points"]:
                found += [Entry(group, i, point, key) for i, key in enumerate(point[role])]
    latest = {(entry.row, entry.group["folds"][entry.position]): entry for entry in found}
    return list(latest.values())


def exploratory(found: list[Entry]) -> list[bool]:
    """Whether each entry is one of several points that were all scored on the same sets."""
    rows = {entry.row: entry.table for entry in found if not entry.selected}
    points = Counter(rows.values())
    return [not entry.selected and points[entry.table] > 1 for entry in found]


def current_groups(plans: list[Record]) -> list[Record]:
    """The plans' groups, without those of data that a later plan found changed."""
    groups = [group for plan in plans for group in plan["groups"]]
    latest = {group["store_url"]: group["data_digest"] for group in groups}
    return [g for g in groups if not g["store_url"] or g["data_digest"] == latest[g["store_url"]]]
