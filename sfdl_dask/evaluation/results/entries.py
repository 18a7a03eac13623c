"""From plans and saved cells to the entries of a table. Parameters are chosen here."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from sfdl_dask.evaluation.results.folder import Record, ResultsFolder

_TABLE = ("store", "design", "method", "estimator", "preset", "noise", "max_frames", "scoring")

_ANY_RESULT = {"metrics": {"accuracy": 0}}
ROLES = "validation", "test"

Role = Literal["test", "validation"]
Records = Mapping[str, Record]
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
    round: int = 0  # of a search by halving, from 1
    dropped: bool = False  # in that round

    @property
    def fold(self) -> int:
        return self.group["folds"][self.position]

    @property
    def row(self) -> tuple[object, ...]:
        fixed = None if self.selected else self.point
        return (*_table(self.group), fixed and fixed["id"], self.round)

    def record(self, records: Records) -> Record:
        return records.get(self.key, {}) if self.key else self.validation or {}


def _by_round(point: Record) -> list[list[str]]:
    return [*point.get("early_rounds", ()), point["validation"]]


def saved_cells(groups: list[Record], folder: ResultsFolder) -> dict[str, Record]:
    points = (point for group in groups for point in group["points"])
    return folder.cells(key for p in points for keys in (p["test"], *_by_round(p)) for key in keys)


def _merit(record: Record) -> tuple[float, float]:
    return record["metrics"]["accuracy"], record.get("margin", 0)


def _search(group: Record, position: int, records: Records) -> tuple[list[Entry], Entry]:
    """One fold's validation entries, as far as they are known, and the test that they choose.

    Each round keeps the first of its most accurate points. An early one also keeps the next best,
    where ties go to the larger margin. Test cells are never looked at.
    """
    points, early = group["points"], group.get("early_rounds", [])
    tried: list[Entry] = []
    for number, kept in enumerate([*(own["kept"] for own in early), 1]):
        keys = [_by_round(point)[number][position] for point in points]
        here = [
            Entry(group, position, point, key, round=number + 1 if early else 0)
            for point, key in zip(points, keys, strict=True)
        ]
        if not all(key in records for key in keys):
            return tried + here, Entry(group, position, None, None, selected=True)
        scored = {i: records[key] for i, key in enumerate(keys) if "error" not in records[key]}
        best = sorted(scored, key=lambda i: -scored[i]["metrics"]["accuracy"])
        best[1:] = sorted(best[1:], key=lambda i: _merit(scored[i]), reverse=True)[: kept - 1]
        # A point may fail for want of people or iterations alone, so it goes on unjudged.
        judged = scored if number < len(early) else range(len(here))
        tried += [here[i]._replace(dropped=bool(early) and i not in best) for i in judged]
        points = [point for i, point in enumerate(points) if i in best or i not in judged]
    last = here[best[0] if best else 0]
    key = points[0]["test"][position] if best else None
    return tried, Entry(group, position, last.point, key, True, last.record(records))


def entries(groups: list[Record], records: Records, role: str) -> list[Entry]:
    """The test or the validation entries. A later group's replace an earlier one's."""
    found = []
    for group in groups:
        if all(group["points"][0][part] for part in ROLES):
            searches = [_search(group, i, records) for i in range(len(group["folds"]))]
            if role == "test":
                found += [chosen for _, chosen in searches]
            else:
                place = {point["id"]: i for i, point in enumerate(group["points"])}
                tried = (entry for own, _ in searches for entry in own)
                found += sorted(tried, key=lambda e: (e.round, e.point and place[e.point["id"]]))
        else:
            for point in group["points"]:
                found += [Entry(group, i, point, key) for i, key in enumerate(point[role])]
    return list({(entry.row, entry.fold): entry for entry in found}.values())


def due(groups: list[Record], records: Records) -> list[str]:
    """The keys of the missing cells that can run now."""
    keys = (entry.key for role in ROLES for entry in entries(groups, records, role))
    return [key for key in dict.fromkeys(keys) if key and key not in records]


def expected_batches(groups: list[Record], records: Records) -> Iterator[list[str]]:
    """What `due` would give in turn, if every point did equally well."""
    pretended = dict(records)
    while keys := due(groups, pretended):
        yield keys
        pretended |= dict.fromkeys(keys, _ANY_RESULT)


def status(record: Record) -> str:
    return "failed" if "error" in record else "done" if record else "missing"


def tally(groups: list[Record], records: Records) -> dict[str, Any]:
    """The numbers of done, failed and missing cells, validation's included, and the errors."""
    found = [entry.record(records) for role in ROLES for entry in entries(groups, records, role)]
    counts = Counter(map(status, found))
    errors = Counter(record["error"] for record in found if "error" in record)
    return {name: counts[name] for name in ("done", "failed", "missing")} | {
        "errors": [f"{count} cells: {error}" for error, count in errors.items()]
    }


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
