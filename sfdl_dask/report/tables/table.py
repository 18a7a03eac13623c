"""A table, apart from the format that it is written in."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from sfdl_dask.report.comparisons import Comparison, Condition, Row
from sfdl_dask.report.tables.quoted import Quote

MISSING = "–"

EXPLORATORY = (
    "Exploratory: every point was scored on the test sets, so the best of them is no estimate of "
    'accuracy. For an estimate, sweep with select = "inner".'
)
_UNEQUAL = "These methods use different descriptors, which may explain their differences."


class Column(NamedTuple):
    """A "strip" draws its fields' `marks`, on the page alone, between the two `ends`."""

    title: str
    kind: Literal["text", "number", "quoted", "shaded", "strip"] = "number"
    ends: tuple[str, str] = ("", "")


METHOD, QUOTED = Column("Method", "text"), Column("Quoted", "quoted")


@dataclass(frozen=True)
class Field:
    text: str = ""
    aside: str = ""  # follows the text, less prominently
    strong: bool = False
    source: str = ""  # of a quoted figure
    shade: float | None = None  # from -1 to 1
    marks: Sequence[float] = ()  # from 0 to 1: the mean, and then each fold
    series: str | None = None  # the name of this row's line in charts
    named: Sequence[Row] = ()  # the rows, one for each comparison, whose method it names


@dataclass
class Table:
    """`caveats` holds what must stay with the figures wherever they are copied to."""

    topic: str
    comparisons: Sequence[Comparison]
    columns: list[Column]
    rows: list[list[Field]]
    notes: list[str] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        """Drop empty columns, name unequal descriptors, credit quotes, and state departures."""
        self._name_descriptors()
        self.keep(any(r[i].text or r[i].marks for r in self.rows) for i in range(len(self.columns)))
        if sources := dict.fromkeys(own.source for r in self.rows for own in r if own.source):
            self.caveats.append(f"Quoted, not measured here: {'; '.join(sources)}.")
        self.caveats += filter(None, map(departures, self.comparisons))

    def _name_descriptors(self) -> None:
        if METHOD not in self.columns:
            return
        at = self.columns.index(METHOD) + 1
        named = [fields[at - 1].named for fields in self.rows]
        used = {(row.group["design"], row.summary["features"]) for own in named for row in own}
        designs = [design for design, features in used if features]
        if len(designs) > len(set(designs)):
            self.columns.insert(at, Column("Descriptor", "text"))
            for fields, own in zip(self.rows, named, strict=True):
                names = dict.fromkeys(row.summary["features"] for row in own)
                fields.insert(at, Field(", ".join(names)))
            self.caveats.append(_UNEQUAL)

    @property
    def title(self) -> str:
        alone = len(self.comparisons) == 1
        return f"{self.comparisons[0].title}: {self.topic}" if alone else self.topic

    def keep(self, wanted: Iterable[bool]) -> None:
        kept = [i for i, keep in enumerate(wanted) if keep]
        self.columns = [self.columns[i] for i in kept]
        self.rows = [[row[i] for i in kept] for row in self.rows]


def departures(comparison: Comparison) -> str:
    found = " ".join(comparison.departures)
    return found and f"Departures on {comparison.title}: {found}"


def percent(share: float | None) -> str:
    return MISSING if share is None else f"{100 * share:.2f}"


def signed(share: float) -> str:
    return f"{100 * share:+.2f}".replace("-0.00", "+0.00").replace("-", "−")


def three_digits(value: float) -> str:
    return f"{value:.{max(0, 2 - math.floor(math.log10(value or 1)))}f}"


def quote_field(quote: Quote | None) -> Field:
    return Field(quote.text, source=quote.source) if quote else Field()


def name_field(row: Row, aside: str = "") -> Field:
    return Field(row.name, aside, series=row.name, named=[row])


def shortfall(row: Row, n_folds: int) -> str:
    """What keeps a row's mean from being one over `n_folds` folds, if anything."""
    if len(row.folds) == n_folds:
        return ""
    if row.folds:
        return f"({len(row.folds)} of {n_folds} folds)"
    return "(failed)" if row.summary["failed"] else "(not run yet)"


def accuracy_field(row: Row | None, n_folds: int, *, strong: bool = False) -> Field:
    if row is None:
        return Field(MISSING)
    spread = "" if row.summary["std"] is None else f"± {percent(row.summary['std'])}"
    return Field(percent(row.mean), f"{spread} {shortfall(row, n_folds)}".strip(), strong)


def measure(comparison: Comparison, *, on_validation: bool = False) -> str:
    if comparison.far and not on_validation:  # validation has no strangers
        return "Detection and identification rate"
    return "Verification accuracy" if comparison.task == "verification" else "Rank-1 accuracy"


def legend(comparison: Comparison) -> str:
    spread = ", mean ± standard deviation over folds" if len(comparison.folds) != 1 else ""
    return f"{measure(comparison)} in %{spread}."


def under(topic: str, condition: Condition) -> str:
    return ", ".join(filter(None, [topic, str(condition)]))
