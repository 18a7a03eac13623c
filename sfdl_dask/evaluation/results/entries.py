"""From plans and saved cells to the entries of a table. Parameters are chosen here."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from sfdl_dask.evaluation.results.folder import Record

_TABLE = ("store", "design", "method", "estimator", "preset", "noise", "max_frames", "scoring")

Role = Literal["test", "validation"]
Claims = dict[tuple[Any, ...], str]


def _table(group: Record) -> tuple[object, ...]:
    """What rows that differ in their parameters alone have in common."""
    return tuple(group[field] for field in _TABLE)


class Entry(NamedTuple):
    """One fold of one row. `key` is None until validation has chosen a point."""

    group: Record
    position: int  # among the group's folds
    point: Record | None
    key: str | None
    selected: bool = False
    validation: Record | None = None  # the chosen point's, or the failure that left none

    @property
    def fold(self) -> int:
        return self.group["folds"][self.position]

    @property
    def row(self) -> tuple[object, ...]:
        fixed = None if self.selected else self.point
        return (*_table(self.group), fixed and fixed["id"])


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
        if role == "test" and all(group["points"][0][part] for part in ("test", "validation")):
            found += [_chosen(group, position, records) for position in positions]
        else:
            for point in group["points"]:
                found += [Entry(group, i, point, key) for i, key in enumerate(point[role])]
    return list({(entry.row, entry.fold): entry for entry in found}.values())


def exploratory(found: list[Entry]) -> list[bool]:
    """Whether each entry is one of several points that were all scored on the same sets."""
    rows = {entry.row: _table(entry.group) for entry in found if not entry.selected}
    points = Counter(rows.values())
    return [not entry.selected and points[_table(entry.group)] > 1 for entry in found]


def _claims(group: Record) -> Claims:
    """The key that the group gives each fold of each point, by all its parameters or those given.

    A key holds the versions of the method's stages and its defaults, so two groups disagree only
    if the method changed between them.
    """
    table, points = _table(group), group["points"]
    keys = [(point, zip(group["folds"], point["test"], strict=False)) for point in points]
    return {
        (table, name, fold): key
        for point, by_fold in (*keys, (points[0], group.get("other_folds", ())))
        for fold, key in by_fold
        for name in (point["id"], json.dumps(point["given"], sort_keys=True))
    }


def changed_methods(groups: list[Record], known: Claims) -> set[str]:
    """The labels whose keys contradict `known`, which gains the keys of the others."""
    claims = [(group["method"], _claims(group)) for group in groups]
    changed = {label for label, own in claims if any(known.get(k, v) != v for k, v in own.items())}
    for label, own in claims:
        if label not in changed:
            known |= own
    return changed


def current_groups(plans: list[Record]) -> list[Record]:
    """The plans' groups, without those whose data or method a later plan found changed."""
    data = {group["store_url"]: group["data_digest"] for plan in plans for group in plan["groups"]}
    known: Claims = {}
    current: list[Record] = []
    for plan in reversed(plans):
        groups = [
            group
            for group in plan["groups"]
            if not group["store_url"] or group["data_digest"] == data[group["store_url"]]
        ]
        changed = changed_methods(groups, known)
        current[:0] = (group for group in groups if group["method"] not in changed)
    return current
