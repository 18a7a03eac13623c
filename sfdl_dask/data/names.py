"""The one rule that turns a label into a name, whatever file or call it comes from."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

from sfdl_dask.data.files import as_name
from sfdl_dask.errors import InputError

# Joiners inside a name are kept: Persian and Indic names are spelt with them.
_UNSEEN = re.compile("[\0\u00ad\u180e\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")
_PLAIN = re.compile(r"[\w/-]*", re.ASCII)  # most labels, which need no more than this look
_SPACES = re.compile(r"[^\S\r\n]+")
_PRINTED_FLOAT = re.compile(r"-?\d\.\d{6,}e[-+]\d{2,3}")  # by numpy.savetxt or MATLAB's -ascii
_WHOLE = re.compile(r"^(-?\d+)\.0+$")


def is_gap(value: object) -> bool:
    """Whether this is None, NaN or one of pandas's missing values. The text "nan" is a name."""
    return not isinstance(value, str) and str(value) in ("None", "nan", "<NA>", "NaT")


def name_of(label: Any) -> str:
    """A number without a needless '.0', or text with plain spaces and one form of each accent."""
    if type(label) is str and _PLAIN.fullmatch(label):
        return label
    if isinstance(label, float | np.floating):
        return str(int(label) if label.is_integer() else float(label))
    text = label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)
    text = _SPACES.sub(" ", as_name(_UNSEEN.sub("", text))).strip(" \r\n\u200c\u200d")
    return name_of(float(text)) if _PRINTED_FLOAT.fullmatch(text) else text


def set_name_of(text: str) -> str:
    """A set's name is a path of names, such as subject/set, with either kind of slash."""
    return "/".join(map(name_of, re.split(r"[/\\]", text)))


def _meaning(label: Any) -> str:
    """Text is kept as written, but the "1.0" of a table still means the label 1."""
    return _WHOLE.sub(r"\1", name_of(label))


def spelt_as(labels: Iterable[Any], known: Iterable[Any]) -> list[Any]:
    """For each label, the one of `known` that names the same subject, or else its own name."""
    return list(map(Roll(known).find, labels))


class Roll:
    """The names met so far, so that a slip of the keyboard cannot make two of one person.

    The `known` labels are a store's or a model's. They stay as they are, however they are spelt.
    """

    def __init__(self, known: Iterable[Any] = ()) -> None:
        own = {label: label for label in known}
        self._known = {spell(x): x for spell in (_meaning, name_of) for x in own} | own
        self._spelling = {self._skeleton(name_of(label)): name_of(label) for label in own}

    @staticmethod
    def _skeleton(name: str) -> str:
        plain = unicodedata.normalize("NFKC", re.sub("[\u200c\u200d]", "", name))
        return _meaning(plain.casefold()).rstrip(".")

    def find(self, label: Any) -> Any:
        """The known label that this one means, or else its name."""
        for spelling in (label, name := name_of(label), _meaning(name)):
            if spelling in self._known:
                return self._known[spelling]
        return name

    def admit(self, label: Any, place: str) -> Any:
        """`find`, which also refuses a new name that is broken or nearly an earlier one."""
        if (name := self.find(label)) in self._known:
            return name
        if "\n" in name or "\r" in name:
            raise InputError(f"{place}: the name {name!r} runs over several lines.")
        if (earlier := self._spelling.setdefault(self._skeleton(name), name)) != name:
            raise InputError(
                f"{place}: {name!r} is nearly {earlier!r}. Spell them alike, or clearly apart."
            )
        return name


def checked_labels(labels: Any, known: Iterable[Any] = ()) -> np.ndarray:
    """Numbers stay numbers, so that a model predicts what it was given. The rest become names."""
    values = np.asarray(labels, object).tolist()
    if (array := np.asarray(labels)).dtype.kind == "O":
        array = np.array(values)
    if array.dtype.kind in "biuf":
        return array
    roll = Roll(label for label in known if isinstance(label, str))
    return np.array([roll.admit(label, f"Label {i}") for i, label in enumerate(values)])
