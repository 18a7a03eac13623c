"""What a store says about how to evaluate on it: splits, pair lists and the paper's settings."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from sfdl_dask.data.files import MEDIA, suffix
from sfdl_dask.data.names import set_name_of
from sfdl_dask.errors import InputError

_PAIR_COLUMNS = ("first", "second", "same", "fold")


class Split(NamedTuple):
    """Two masks over the sets. A set that was appended later is in neither."""

    train: np.ndarray
    test: np.ndarray


def checked_splits(splits: Any, subjects: list[str]) -> dict[str, Split]:
    """Splits from masks of training sets, (train, test) pairs, or a scikit-learn splitter."""
    n_sets = len(subjects)
    fault = InputError(
        f"splits must be true or false for each set, shaped (splits, {n_sets}), or pairs of "
        f"training and test positions below {n_sets} that have none in common."
    )
    if hasattr(splits, "get_n_splits"):
        groups = subjects if "Group" in type(splits).__name__ else None
        splits = splits.split(np.zeros(n_sets), subjects, groups)

    def mask(chosen: Any) -> np.ndarray:
        chosen = np.asarray(chosen)
        if chosen.dtype == bool and chosen.shape == (n_sets,):
            return chosen
        if chosen.dtype.kind not in "iu" or not np.isin(chosen, range(n_sets)).all():
            raise fault
        return np.isin(range(n_sets), chosen)

    def split(one: Any) -> Split:
        if len(one) == 2 and np.ndim(one[0]) == 1:
            sides = Split(*map(mask, one))
        elif np.shape(one) == (n_sets,) and np.isin(one, (0, 1)).all():
            sides = Split(train := np.asarray(one, bool), ~train)
        else:
            raise fault
        if (sides.train & sides.test).any():
            raise fault
        return sides

    try:
        listed = list(splits)
        alone = listed and np.isscalar(listed[0])
        return {str(i): split(one) for i, one in enumerate([listed] if alone else listed)}
    except (TypeError, ValueError, KeyError):
        raise fault from None


@dataclass(frozen=True, eq=False)
class Pairs:
    """Pairs of sets by name. `same` is None where a list has no labels; folds count from 0."""

    first: np.ndarray
    second: np.ndarray
    same: np.ndarray | None
    fold: np.ndarray
    departures: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.first)

    def in_full(self, names: list[str]) -> "Pairs":
        """These pairs with `clip` or `clip.mp4` spelt `subject/clip`, where one of `names` fits."""
        plain = {set_name_of(name): name for name in names}
        short = Counter(name.partition("/")[2] for name in plain)
        full = {rest: plain[name] for name in plain if short[rest := name.partition("/")[2]] == 1}
        full |= plain | {name: name for name in names}

        def spelt(name: str) -> str:
            bare = name.rpartition(".")[0] if suffix(name) in MEDIA else name
            return full.get(name) or full.get(bare, name)

        first, second = (np.array(list(map(spelt, s.tolist()))) for s in (self.first, self.second))
        return replace(self, first=first, second=second)

    def positions(self, names: np.ndarray) -> np.ndarray:
        """Where each pair's two sets are among `names`, shaped (pairs, 2)."""
        position = {name: i for i, name in enumerate(names.tolist())}
        pairs = self.in_full(list(position))
        listed = np.stack([pairs.first, pairs.second], axis=1).ravel().tolist()
        if missing := [name for name in dict.fromkeys(listed) if name not in position]:
            raise InputError(
                f"The pair list names {len(missing)} sets that are not there, such as "
                f"{missing[0]!r}. Sets have names such as {str(names[0])!r}. If the list names "
                "photos, ingest them with --pairs, or with --sets-of 1."
            )
        return np.array([position[name] for name in listed], np.int64).reshape(-1, 2)


@dataclass(frozen=True, eq=False)
class Experiment:
    """`paper` holds parameters by method; `departures` says what differs from the paper."""

    protocol: str | None = None
    paper: dict[str, dict[str, Any]] = field(default_factory=dict)
    departures: list[str] = field(default_factory=list)
    splits: dict[str, Split] = field(default_factory=dict)
    pair_lists: dict[str, Pairs] = field(default_factory=dict)

    def attributes(self) -> dict[str, Any]:
        return {"protocol": self.protocol, "paper": self.paper, "departures": self.departures}

    def arrays(self) -> dict[str, np.ndarray]:
        """The splits and pair lists as the variables that stores and Datasets hold."""
        arrays: dict[str, np.ndarray] = {}
        if self.splits:
            arrays["split"] = np.array(list(self.splits))
            arrays["splits"] = np.array([split.train for split in self.splits.values()])
            arrays["splits_test"] = np.array([split.test for split in self.splits.values()])
        if lists := list(self.pair_lists.values()):
            arrays["pair_list"] = np.repeat(list(self.pair_lists), [len(one) for one in lists])
            for column in _PAIR_COLUMNS:
                arrays[f"pair_{column}"] = np.concatenate([getattr(one, column) for one in lists])
        return arrays

    @classmethod
    def of(cls, attributes: dict[str, Any], arrays: dict[str, np.ndarray]) -> "Experiment":
        """The inverse of `attributes` and `arrays`."""
        splits, pair_lists = {}, {}
        if "splits" in arrays:
            train = arrays["splits"].astype(bool)
            test = arrays.get("splits_test", ~train)
            names = arrays.get("split", range(len(train)))
            splits = {str(name): Split(train[i], test[i]) for i, name in enumerate(names)}
        for name in dict.fromkeys(map(str, arrays.get("pair_list", ()))):
            rows = arrays["pair_list"] == name
            first, second, same, fold = (arrays[f"pair_{c}"][rows] for c in _PAIR_COLUMNS)
            pair_lists[name] = Pairs(first, second, same, fold)
        return cls(
            attributes.get("protocol"),
            attributes.get("paper", {}),
            list(attributes.get("departures", ())),
            splits,
            pair_lists,
        )
