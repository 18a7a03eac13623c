"""CSV files as spreadsheets and editors save them. Every field stays text."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice, repeat
from pathlib import Path

from sfdl_dask.errors import InputError

_DELIMITERS = ",;\t|"
TITLE_ROWS = 20


@dataclass(frozen=True)
class Row:
    """`place` names the file and line for messages. A column that the file lacks is ""."""

    place: str
    fields: dict[str, str]

    def __getitem__(self, column: str) -> str:
        if "\n" in (field := self.fields.get(column, "")):
            raise InputError(
                f"{self.place}: a value runs over several lines. Is a quote left open?"
            )
        return field

    def number(self, column: str) -> float:
        return number(self.required(column), self.place)

    def required(self, column: str) -> str:
        if not self[column]:
            raise InputError(f"{self.place}: the {column} is missing.")
        return self[column]


def read_text(path: Path, content: bytes | None = None) -> str:
    try:
        return (content or path.read_bytes()).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def lines(text: str, path: Path, delimiter: str = "") -> Iterator[tuple[str, list[str]]]:
    """The place and the trimmed fields of each row that is not blank."""
    delimiter = delimiter or max(_DELIMITERS, key=text.count)
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        for fields in reader:
            if any(trimmed := [field.strip() for field in fields]):
                yield f"{path}, line {reader.line_num}", trimmed
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}.") from error


def heading(field: str) -> str:
    return re.sub(r"[\W_]+", "_", field.lower()).strip("_")


def read_table(
    path: Path, columns: Mapping[str, Sequence[str]], required: Sequence[Sequence[str]], text: str
) -> list[Row] | None:
    """The rows below the header, or None if no row near the top is one.

    `columns` maps a column to the other headings that it may have; other columns keep their own.
    A header has a column from each group of the `required`.
    """
    known = {name: column for column, others in columns.items() for name in (column, *others)}
    for delimiter in sorted(_DELIMITERS, key=text.count, reverse=True):
        rows = lines(text, path, delimiter)
        for place, header in islice(rows, TITLE_ROWS):
            # A column's own name wins over another heading that could mean it.
            headings = list(map(heading, header))
            names = [h if known.get(h) in headings else known.get(h, h) for h in headings]
            if all(set(group) & set(names) for group in required):
                used = {*columns, *chain(*required)}
                if twice := [name for name in names if name in used and names.count(name) > 1]:
                    raise InputError(f"{place}: several columns give the {twice[0]}. Keep one.")
                return [_row(at, names, fields) for at, fields in rows if fields != header]
    return None


def _row(place: str, names: list[str], fields: list[str]) -> Row:
    if any(fields[len(names) :]):
        raise InputError(
            f"{place} has more fields than the header. Put quotes around a value with a comma."
        )
    return Row(place, dict(zip(names, chain(fields, repeat("")), strict=False)))


def number(text: str, place: str) -> float:
    """A number with a decimal point or a decimal comma."""
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise InputError(f"{place}: {text!r} can be read in two ways. Write it without a comma.")
    if not re.fullmatch(r"[-+]?(\d{1,9}[.,]?\d*|[.,]\d+)(e[-+]?\d\d?)?", text, re.I):
        raise InputError(f"{place}: {text!r} is not a number.")
    return float(text.replace(",", "."))
