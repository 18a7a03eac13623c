"""A store's commit record and index. docs/formats/store.md describes the format."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sfdl_dask.data.experiment import Experiment
from sfdl_dask.data.sets import Sets
from sfdl_dask.data.store.commit import Format, Record, remove_unused, write_group
from sfdl_dask.data.store.parts import Part, StoredSet
from sfdl_dask.errors import InputError
from sfdl_dask.runtime.storage import Location, locate

_FIELDS = ("parts", "recipe", "protocol", "paper", "departures", "skipped", "ingests")
_FORMAT = Format("store", "sfdl ingest", "index", prefix="index-", fields=_FIELDS, version=2)
PARTS = "parts"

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


def check_destination(location: Location, *, append: bool, overwrite: bool) -> str | None:
    """Refuse a place where writing would destroy something. Gives the index there, if any."""
    if append and overwrite:
        raise InputError("Give only one of --append and --overwrite.")
    remedy = "Add to it with --append, or replace it with --overwrite."
    return _FORMAT.check_destination(location, append or overwrite, remedy)


def claim(url: str) -> None:
    """Mark a new folder as an incomplete store. An old store stays whole until `commit`."""
    _FORMAT.claim(url)
    write_group(f"{url}/{PARTS}", {})


def commit(
    url: str, record: Record, index: dict[str, np.ndarray], *, replaces: str | None
) -> Store:
    """Switch to this index from the one that it `replaces`, and drop the parts that it lacks."""
    text = np.dtypes.StringDType()
    arrays = {name: a.astype(text) if a.dtype.kind == "U" else a for name, a in index.items()}
    in_colour = any(len(part["frame_shape"]) == 3 for part in record["parts"])
    record = record | {"format_version": 2 if in_colour or record["recipe"].get("network") else 1}
    record = _FORMAT.commit(url, record, arrays, replaces, DIMENSIONS)
    used = {entry["path"].split("/")[1] for entry in record["parts"]}
    remove_unused(f"{url}/{PARTS}", "[0-9a-f]{32}", used)
    return Store(url, record, index)


def forget_descriptors(url: str) -> None:
    """Empty the cache beside a store that was replaced: it describes the people who were in it."""
    if "://" not in url:
        with suppress(OSError):
            remove_unused(f"{url}.descriptors", r".+-[0-9a-f]{32}", ())
