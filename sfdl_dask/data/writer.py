"""From clips to a committed store: names, the index, and what an append keeps."""

from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import numpy as np

from sfdl_dask.data.batches import Receipt, in_batches, store_batch
from sfdl_dask.data.clips import Clip, Found
from sfdl_dask.data.experiment import Experiment, Pairs, Split
from sfdl_dask.data.files import as_name
from sfdl_dask.data.published import PUBLISHED
from sfdl_dask.data.recipe import Recipe
from sfdl_dask.data.store import SET_VARIABLES, Store, claim, commit
from sfdl_dask.errors import InputError

_COUNTS = "The store holds"


@dataclass
class _Index:
    """The growing index. The clips' `names`, `subjects` and `rows` include those left out."""

    sets: list[dict[str, Any]] = field(default_factory=list)
    numbers: list[np.ndarray] = field(default_factory=list)
    parts: list[dict[str, Any]] = field(default_factory=list)
    skipped: list[dict[str, str]] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    subjects: list[str] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)
    without_face: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self._old = len(self.sets)
        self._row_of_name = {entry["set"]: row for row, entry in enumerate(self.sets)}
        self._old_row = {self._content(row): row for row in range(self._old)}
        self._part_of_path = {part["path"]: i for i, part in enumerate(self.parts)}
        self._next_number: dict[str, count[int]] = {}

    @classmethod
    def of(cls, store: Store) -> "_Index":
        rows = zip(*(store.index[name].tolist() for name in SET_VARIABLES), strict=True)
        sets = [dict(zip(SET_VARIABLES, row, strict=True)) for row in rows]
        record = store.record
        return cls(sets, [store.index["frame_number"]], [*record["parts"]], [*record["skipped"]])

    def add(self, clips: list[Clip], receipt: Receipt) -> None:
        for clip, entry in zip(clips, receipt["sets"], strict=True):
            self.skipped += entry["skipped"]
            if entry["without_face"]:
                self.without_face[clip.name] += entry["without_face"]
                if not entry["numbers"]:
                    self.skipped.append({"path": clip.source, "reason": "no face was found"})
            row = self._row(clip, entry, receipt) if entry["numbers"] else -1
            self.rows.append(row)
            self.names.append(clip.name if row < 0 else self.sets[row]["set"])
            self.subjects.append(clip.subject)

    def _row(self, clip: Clip, entry: dict[str, Any], receipt: Receipt) -> int:
        same = self._old_row.get((clip.subject, entry["digest"]))
        named = self._row_of_name.get(clip.name, self._old)
        if named < self._old and self._content(named) == (clip.subject, entry["digest"]):
            return named  # appended before, perhaps by a run that was killed after its commit
        if same is not None and not clip.name:
            return same
        name = clip.name or self._free_name(clip.subject)
        if name in self._row_of_name:
            row = self._row_of_name[name]
            where = "The store already has" if row < self._old else "There is already"
            raise InputError(
                f"{where} a set named {name!r}, from {self.sets[row]['source']}. "
                f"Rename {clip.source}."
            )
        part = receipt["parts"][entry["part"]]
        if part["path"] not in self._part_of_path:
            _check_same_kind(part, self.parts[0] if self.parts else part, name)
            self._part_of_path[part["path"]] = len(self.parts)
            self.parts.append(part)
        values = (
            name, clip.subject, clip.scenario, clip.source, entry["digest"], len(entry["numbers"]),
            self._part_of_path[part["path"]], entry["start"],
        )  # fmt: skip
        self._row_of_name[name] = len(self.sets)
        self.sets.append(dict(zip(SET_VARIABLES, values, strict=True)))
        self.numbers.append(np.array(entry["numbers"], np.int64))
        return len(self.sets) - 1

    def _content(self, row: int) -> tuple[str, str]:
        return self.sets[row]["subject"], self.sets[row]["digest"]

    def _free_name(self, subject: str) -> str:
        numbers = self._next_number.setdefault(subject, count())
        names = (f"{subject or 'set'}/{n}" for n in numbers)
        return next(name for name in names if name not in self._row_of_name)

    def arrays(self) -> dict[str, np.ndarray]:
        columns = {name: np.array([entry[name] for entry in self.sets]) for name in SET_VARIABLES}
        return columns | {"frame_number": np.concatenate(self.numbers)}


def _check_same_kind(part: dict[str, Any], first: dict[str, Any], name: str) -> None:
    """Images of any size can be compared after resizing; features of two lengths cannot."""
    kind, usual = (
        "images" if len(shape) == 2 else f"{shape[0]} features a frame"
        for shape in (part["frame_shape"], first["frame_shape"])
    )
    if kind != usual:
        raise InputError(f"Set {name} holds {kind}, but the sets before it hold {usual}.")


def _labelled(pairs: Pairs, index: _Index) -> tuple[Pairs, int]:
    """The pairs whose two sets are stored, with labels, and how many others there were."""
    subject = {entry["set"]: entry["subject"] for entry in index.sets}
    pairs = pairs.in_full(list(subject))
    kept = np.isin(pairs.first, list(subject)) & np.isin(pairs.second, list(subject))
    first, second = pairs.first[kept], pairs.second[kept]
    if pairs.same is None:
        same = np.array([subject[a] == subject[b] for a, b in zip(first, second, strict=True)])
    else:
        same = pairs.same[kept]
    return Pairs(first, second, same, pairs.fold[kept]), int((~kept).sum())


def _merged(old: Experiment, new: Experiment, index: _Index) -> Experiment:
    """One experiment over the stored sets, from the old store's and the new clips'."""
    rows, n_sets = np.array(index.rows), len(index.sets)
    splits = {
        name: Split(*(np.pad(mask, (0, n_sets - len(mask))) for mask in split))
        for name, split in old.splits.items()
    }
    for name, split in new.splits.items():
        merged = splits.setdefault(name, Split(*np.zeros((2, n_sets), bool)))
        placed = merged.train | merged.test
        for mask, chosen in zip(merged, split, strict=True):
            mask[rows[chosen & (rows >= 0) & ~placed[rows]]] = True
    departures, pair_lists = old.departures + new.departures, dict(old.pair_lists)
    for name, listed in new.pair_lists.items():
        pairs, absent = _labelled(listed, index)
        departures += listed.departures
        if absent:
            departures.append(
                f"{absent} of the {len(listed)} pairs of {name} name sets that the source lacks, "
                "and are left out."
            )
        if len(pairs):
            pair_lists[name] = pairs
    described = old if old.protocol else new
    if described.protocol:
        departures = [d for d in departures if not d.startswith(_COUNTS)]  # an append changes them
        whole, subjects = PUBLISHED[described.protocol], len({e["subject"] for e in index.sets})
        if (subjects, n_sets) != (whole.subjects, whole.sets):
            departures.append(
                f"{_COUNTS} {n_sets} sets of {subjects} subjects; the published experiment has "
                f"{whole.sets} of {whole.subjects}."
            )
    return replace(
        described,
        departures=list(dict.fromkeys(departures)),
        splits=splits,
        pair_lists=pair_lists,
    )


def write_store(
    url: str,
    found: Found,
    recipe: Recipe,
    *,
    old: Store | None = None,
    replaces: str | None = None,
    skip_bad: bool = False,
) -> Store:
    """Store the clips after those of `old`. `replaces` is the index now at `url`, if any."""
    index = _Index.of(old) if old else _Index()
    n_old, n_skipped = len(index.sets), len(index.skipped)
    claim(url)
    for clips, receipt in in_batches(found.clips, recipe, store_batch, url, skip_bad):
        index.add(clips, receipt)
    if max(index.rows, default=-1) < 0:
        causes = [f" {e['path']}: {e['reason']}." for e in index.skipped[n_skipped:][:3]]
        raise InputError(f"No set could be stored.{''.join(causes)}")

    new = found.experiment(index.names, index.subjects)
    experiment = _merged(old.experiment if old else Experiment(), new, index)
    this_ingest = {
        "layout": found.layout,
        "recipe": recipe.saved(),
        "sets": len(index.sets) - n_old,
        "already_stored": sum(0 <= row < n_old for row in index.rows),
        "frames_without_face": dict(index.without_face),
        "ignored": len(found.ignored),
        "first_ignored": list(map(as_name, found.ignored[:100])),
    }
    keeps_recipe = old and (old.record["recipe"]["crop"] == "detect" or recipe.crop != "detect")
    record = experiment.attributes() | {
        "recipe": old.record["recipe"] if old and keeps_recipe else recipe.saved(),
        "parts": index.parts,
        "skipped": list({entry["path"]: entry for entry in index.skipped}.values()),
        "ingests": [*(old.record["ingests"] if old else ()), this_ingest],
    }
    return commit(url, record, index.arrays() | experiment.arrays(), replaces=replaces)
