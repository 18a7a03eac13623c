"""Lines drawn by Matplotlib, as SVG images for the page."""

import io
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sfdl_dask.errors import require

# Okabe and Ito's colours, which survive colour blindness; later series change their dashes.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#3b3f46")
_DASHES = ((), (4, 2), (1, 1.6), (5, 1.6, 1, 1.6))
_INK, _RULE = "#59616c", "#e6e8ec"
_LOOK = {
    "svg.fonttype": "none", "svg.hashsalt": "sfdl", "text.parse_math": False, "font.size": 9.5,
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "axes.spines.top": False, "axes.spines.right": False, "axes.spines.left": False,
    "axes.edgecolor": _INK, "axes.labelcolor": _INK, "xtick.color": _INK, "ytick.color": _INK,
    "axes.grid": True, "axes.grid.axis": "y", "grid.color": _RULE, "ytick.major.size": 0,
    "axes.formatter.useoffset": False, "axes.axisbelow": True,
}  # fmt: skip
_INCHES = 5.0, 3.2
_LONGEST_TICK = 14


class Style(NamedTuple):
    colour: str = _COLOURS[0]
    dashes: tuple[float, ...] = ()

    @classmethod
    def number(cls, position: int) -> "Style":
        turn, colour = divmod(position, len(_COLOURS))
        return cls(_COLOURS[colour], _DASHES[turn % len(_DASHES)])


@dataclass(frozen=True)
class Line:
    x: Any
    y: Any
    style: Style
    spread: Any = None  # drawn above and below
    points: bool = False
    joined: bool = True
    faint: bool = False


@dataclass(frozen=True)
class Axis:
    title: str
    log: bool = False
    whole: bool = False
    ticks: dict[float, str] | None = None


def data_url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{b64encode(content).decode()}"


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_TICK else f"{text[: _LONGEST_TICK - 1]}…"


def _draw_line(axes: Any, line: Line) -> None:
    colour, dashes = line.style
    axes.plot(
        line.x, line.y, color=colour, linestyle=(0, dashes) if line.joined else "none",
        linewidth=1.1 if line.faint else 1.7, alpha=0.45 if line.faint else 1,
        marker="o" if line.points else "", markersize=4, markeredgewidth=0,
    )  # fmt: skip
    if line.spread is not None:
        axes.errorbar(line.x, line.y, line.spread, fmt="none", color=colour, linewidth=1, capsize=2)


def draw(lines: Sequence[Line], x: Axis, y_title: str) -> str:
    """The chart as a data URL. The user's own Matplotlib settings play no part, and are kept."""
    style = require("matplotlib.style", "report")
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator, StrMethodFormatter

    with style.context(_LOOK, after_reset=True):
        figure = Figure(_INCHES, layout="constrained")
        axes = figure.add_subplot(xlabel=x.title, ylabel=y_title)
        for line in lines:
            _draw_line(axes, line)
        if x.log:
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
            axes.minorticks_off()
        if x.ticks:
            axes.set_xticks(list(x.ticks), list(map(_shortened, x.ticks.values())))
        elif x.whole and not x.log:
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        if y_title.endswith("(%)"):
            low, high = axes.get_ylim()
            room = (min(high, 100) - max(low, 0)) / 25
            axes.set_ylim(max(low, -room), min(high, 100 + room))
        image = io.BytesIO()
        figure.savefig(image, format="svg", transparent=True, metadata={"Date": None})
    return data_url("svg+xml", image.getvalue())
