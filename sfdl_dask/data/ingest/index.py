"""A store's index while it grows: each set's name, and where its frames were written."""

from collections import Counter, defaultdict
from itertools import count
from typing import Any

import numpy as np

from sfdl_dask.data.ingest.batches import Receipt
from sfdl_dask.data.ingest.clips import Clip
from sfdl_dask.data.sets import kind_of
from sfdl_dask.data.store.contents import SET_VARIABLES, Store
from sfdl_dask.data.store.parts import Part, StoredSet
from sfdl_dask.errors import InputError

Entry = dict[str, Any]


class Index:
    """The `n_old` sets of an earlier store, and then those of the clips that are added."""

    def __init__(self, old: Store | None) -> None:
        rows = (
            zip(*(old.index[name].tolist() for name in SET_VARIABLES), strict=True) if old else []
        )
        self.sets = [dict(zip(SET_VARIABLES, row, strict=True)) for row in rows]
        self.parts: list[Entry] = [*old.record["parts"]] if old else []
        self.n_old = len(self.sets)
        # Of the added clips, those left out included: their row is -1.
        self.rows: list[int] = []
        self.subjects: list[str] = []
        self.skipped: list[Entry] = []
        self.without_face: Counter[str] = Counter()
        self.faceless: dict[str, list[str]] = {}
        self.other_people: Counter[str] = Counter()

        self._old = old
        self._numbers = [old.index["frame_number"]] if old else []
        self._row_of_name = {entry["set"]: row for row, entry in enumerate(self.sets)}
        self._old_row = {(e["subject"], e["digest"]): row for row, e in enumerate(self.sets)}
        self._part_of_path = {part["path"]: i for i, part in enumerate(self.parts)}
        self._next_number: dict[str, count[int]] = defaultdict(count)

    def add(self, clips: list[Clip], receipt: Receipt) -> None:
        for clip, entry in zip(clips, receipt["sets"], strict=True):
            self.skipped += entry["skipped"]
            if entry["others"]:
                self.other_people[clip.name or clip.source] += entry["others"]
            if entry["without_face"]:
                self.without_face[clip.name or clip.source] += entry["without_face"]
                if not entry["numbers"]:
                    self.skipped.append({"path": clip.source, "reason": "no face was found"})
                    self.faceless[clip.source] = [
                        clip.name or clip.source,
                        clip.subject,
                        clip.scenario,
                    ]
            self.rows.append(self._row(clip, entry, receipt) if entry["numbers"] else -1)
            self.subjects.append(clip.subject)

    def _row(self, clip: Clip, entry: Entry, receipt: Receipt) -> int:
        if (clip.subject, entry["digest"]) in self._old_row:  # whatever it was called then
            return self._old_row[clip.subject, entry["digest"]]
        name = clip.name or self._free_name(clip.subject)
        if (row := self._row_of_name.get(name)) is not None:
            taken = f"a set named {name!r}, from {self.sets[row]['source']}"
            if row >= self.n_old:
                raise InputError(f"There is already {taken}. Rename {clip.source}.")
            if self._is_tracked_otherwise(row, entry, receipt):
                return row
            raise InputError(
                f"The store already has {taken}, with other frames. Rename {clip.source}, or "
                "ingest everything again with --overwrite."
            )
        values = (
            name, clip.subject, clip.scenario, clip.source, entry["digest"], len(entry["numbers"]),
            self._part(receipt["parts"][entry["part"]], name), entry["start"],
        )  # fmt: skip
        self._row_of_name[name] = len(self.sets)
        self.sets.append(dict(zip(SET_VARIABLES, values, strict=True)))
        self._numbers.append(np.array(entry["numbers"], np.int64))
        return len(self.sets) - 1

    def _is_tracked_otherwise(self, row: int, entry: Entry, receipt: Receipt) -> bool:
        """Whether an old set is this very footage, of which its release kept other frames."""
        assert self._old
        name, url, sizes = self.sets[row]["set"], self._old.url, self._old.index["set_size"]
        old, new = np.split(self._numbers[0], np.cumsum(sizes))[row], entry["numbers"]
        counts = [ingest["frames_without_face"] for ingest in self._old.record["ingests"]]
        left_out = next((own[name] for own in counts if name in own), 0)
        if len(old) + left_out != len(new) + entry["without_face"] or old.tolist() == new:
            return False
        part = Part.of(url, receipt["parts"][entry["part"]])
        frames = StoredSet(part, entry["start"], len(new), entry["digest"], name).read()
        _, in_old, in_new = np.intersect1d(old, new, return_indices=True)
        stored = self._old.sets.sources[row].read()
        return len(in_old) > 0 and np.array_equal(stored[in_old], frames[in_new])

    def _free_name(self, subject: str) -> str:
        names = (f"{subject or 'set'}/{n}" for n in self._next_number[subject])
        return next(name for name in names if name not in self._row_of_name)

    def _part(self, part: Entry, name: str) -> int:
        if part["path"] not in self._part_of_path:
            self._part_of_path[part["path"]] = len(self.parts)
            self.parts.append(part)
            kind, usual = kind_of(part["frame_shape"]), kind_of(self.parts[0]["frame_shape"])
            if kind != usual:
                raise InputError(f"Set {name} holds {kind}, but the sets before it hold {usual}.")
        return self._part_of_path[part["path"]]

    def arrays(self) -> dict[str, np.ndarray]:
        columns = {name: np.array([entry[name] for entry in self.sets]) for name in SET_VARIABLES}
        return columns | {"frame_number": np.concatenate(self._numbers)}
