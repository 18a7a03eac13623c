"""A store's commit record and index. docs/formats/store.md describes the format."""

from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sfdl_dask.data.experiment import Experiment
from sfdl_dask.data.sets import Sets
from sfdl_dask.data.store.commit import Format, Record, entries, write_array, write_group
from sfdl_dask.data.store.parts import Part, StoredSet
from sfdl_dask.errors import InputError
from sfdl_dask.runtime.storage import Location, digest, locate, on_disk, remove

_FIELDS = ("parts", "recipe", "protocol", "paper", "departures", "skipped", "ingests")
PARTS = "parts"
_FORMAT = Format(
    "store",
    "sfdl ingest",
    pointer="index",
    prefix="index-",
    fields=_FIELDS,
    version=2,
    data_at=lambda url: entries(f"{url}/{PARTS}", "[0-9a-f]{32}"),
    data_of=lambda url, record: [f"{url}/{PARTS}/{name}" for name in _batch_names(record)],
)
_SIGNPOST = (
    "\n\nOpen this sfdl_dask store with xarray.open_dataset(store) or sfdl_dask.open_sets(store).\n"
    "It is not damaged: this unit is invalid on purpose, since open_zarr would find no frames.\n\n"
)

SET_VARIABLES = ("set", "subject", "scenario", "source", "digest", "set_size", "part", "part_start")
DIMENSIONS = {
    **dict.fromkeys(SET_VARIABLES, ("set",)),
    "frame_number": ("frame",),
    "split": ("split",),
    "splits": ("split", "set"),
    "splits_test": ("split", "set"),
    **{f"pair_{column}": ("pair",) for column in ("list", "first", "second", "same", "fold")},
}


@dataclass(frozen=True, eq=False)
class Store:
    """Everything in a store but its frames."""

    url: str
    record: Record
    index: dict[str, np.ndarray]

    @cached_property
    def sets(self) -> Sets:
        index = self.index
        parts = [Part.of(self.url, entry) for entry in self.record["parts"]]
        columns = (index[name].tolist() for name in ("part_start", "set_size", "digest", "set"))
        sources = list(map(StoredSet, (parts[i] for i in index["part"]), *columns))
        labels = index["set"], index["subject"], index["scenario"], index["digest"]
        return Sets(*labels, sources, self.record["recipe"])

    @property
    def faceless(self) -> list[list[str]]:
        """The name, subject and scenario of each set that is left out because it shows no face."""
        ingests, skipped = (
            self.record["ingests"],
            {entry["path"] for entry in self.record["skipped"]},
        )
        known = {path: own for i in ingests for path, own in i.get("sets_without_face", {}).items()}
        return [own for path, own in known.items() if path in skipped]

    @cached_property
    def experiment(self) -> Experiment:
        return Experiment.of(self.record, self.index)


def read_record(location: Location) -> Record | None:
    """The commit record, complete or not, or None where there is no store."""
    return _FORMAT.read(location)


def is_store(location: Location) -> bool:
    return read_record(location) is not None


def open_store(location: Location) -> Store:
    return Store(locate(location), *_FORMAT.open(location))


def changing(
    location: Location, *, append: bool, overwrite: bool
) -> AbstractContextManager[str | None]:
    """Refuse a bad place, wait for other writers, and give the index that is there, if any."""
    if append and overwrite:
        raise InputError("Give only one of --append and --overwrite.")
    remedy = "Add to it with --append, or replace it with --overwrite."
    return _FORMAT.changing(location, append or overwrite, remedy)


def _batch_names(record: Record) -> set[str]:
    return {part["path"].split("/")[1] for part in record.get("parts") or ()}


@dataclass(frozen=True)
class Draft:
    """Where the batches of one ingest go, until `commit` makes them part of the store.

    A batch's name is its key and then a hash of the index that the ingest `replaces`. So an ingest
    finds the work of its own killed runs, and never builds on what an earlier one is deleting.
    """

    url: str
    replaces: str | None
    committed: dict[str, str]

    @classmethod
    def begin(cls, url: str, replaces: str | None) -> "Draft":
        """Mark a new folder as an incomplete store. An old store stays whole until `commit`."""
        _FORMAT.claim(url)
        write_group(f"{url}/{PARTS}", {}, like=url)
        # xarray.open_zarr would give an empty Dataset. It cannot decode this, and quotes it.
        signpost = {"units": "days", "dtype": f"timedelta64[{_SIGNPOST}]"}
        write_array(f"{url}/README", url, shape=(), dtype="int8", attributes=signpost)
        return cls(
            url, replaces, {name[:20]: name for name in _batch_names(read_record(url) or {})}
        )

    def path(self, key: str) -> str:
        return f"{PARTS}/{key[:20]}{digest(self.replaces)[:12]}"

    def earlier_paths(self, key: str) -> list[str]:
        """Where this batch may have been written before."""
        committed = self.committed.get(key[:20])
        return [self.path(key), *([f"{PARTS}/{committed}"] if committed else [])]


def commit(
    url: str, record: Record, index: dict[str, np.ndarray], *, replaces: str | None
) -> Store:
    """Switch to this index from the one that it `replaces`, and drop the parts that it lacks."""
    text = np.dtypes.StringDType()
    arrays = {name: a.astype(text) if a.dtype.kind == "U" else a for name, a in index.items()}
    in_colour = any(len(part["frame_shape"]) == 3 for part in record["parts"])
    record = record | {"format_version": 2 if in_colour or record["recipe"].get("network") else 1}
    return Store(url, _FORMAT.commit(url, record, arrays, replaces, dimensions=DIMENSIONS), index)


def forget_descriptors(url: str) -> None:
    """Empty the cache beside a store that was replaced: it describes the people who were in it."""
    if path := on_disk(url):
        with suppress(OSError):
            for entry in entries(f"{path}.descriptors", r".+-[0-9a-f]{32}"):
                remove(entry)
