"""What all charts share: colours, text and the way to SVG."""

import json
import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import altair as alt
import vl_convert

from emobench_assets.report.charts.symbols import FAINT, GREY, INK, Symbol
from emobench_assets.report.wording import printable

PANEL, PAGE, WIDE = 350, 700, 1090
"""Widths in pixels: a panel fits a phone, two fit a printed page, and three stand side by side on a desktop."""

FONT = "Arial, Helvetica, Liberation Sans, sans-serif"
_CONFIG = {
    "font": FONT,
    "aria": False,
    "background": "transparent",
    "padding": 3,
    "view": {"stroke": None},
    "text": {"fontSize": 11, "color": INK, "lineHeight": 12, "baseline": "middle"},
    "axis": {
        "domain": False,
        "ticks": False,
        "gridColor": FAINT,
        "labelColor": GREY,
        "labelFontSize": 10.5,
        "labelPadding": 4,
        "labelFlush": True,
        "format": "~f",
        "titleColor": INK,
        "titleFontSize": 11,
        "titlePadding": 6,
    },
}
_EMPTY_PATH = re.compile(r'<path class="(?:back|fore)ground"[^>]*/>')


class Drawing(Protocol):
    def chart(self) -> alt.TopLevelMixin: ...


class Plot(Drawing, Protocol):
    @property
    def symbols(self) -> set[Symbol]: ...


@dataclass(frozen=True)
class Panel:
    plot: Plot
    title: str = ""
    detail: str = ""
    name: str = ""
    """What its exported files are called after, beside its title."""
    caveats: Sequence[str] = ()
    """The notes on what it draws, for an exported file, which has no findings to point to."""


def to_svg(plot: Drawing) -> str:
    """Vega escapes all text in it. Text reaches Vega only as data, never inside an expression."""
    spec = plot.chart().to_dict(validate=False) | {"config": _CONFIG}
    return _EMPTY_PATH.sub("", vl_convert.vegalite_to_svg(spec, allowed_base_urls=[]))


def layer(rows: Sequence[Mapping[str, Any]]) -> alt.Chart:
    # Altair copies a chart's data at every step of building it; as one string that costs nothing.
    return alt.Chart({"values": json.dumps(rows), "format": {"type": "json"}})


def symbol_marks(rows: Sequence[Mapping[str, Any]]) -> alt.Chart:
    """Each row has a `Symbol.mark`. The caller encodes their places."""
    chart: alt.Chart = (
        layer(rows)
        .mark_point(opacity=1, strokeWidth=1.3)
        .encode(
            stroke=alt.Stroke("colour:N", scale=None),
            fill=alt.Fill("fill:N", scale=None),
            shape=alt.Shape("shape:N", scale=None),
            size=alt.Size("size:Q", scale=None),
        )
    )
    return chart


# Altair takes ten times as long over a channel that is given as a dict, which is what `alt.value` makes.
def x_pixels(field: str) -> alt.X:
    """A channel whose values are places on the page."""
    return alt.X(f"{field}:Q", scale=None, axis=None)


def y_pixels(field: str) -> alt.Y:
    return alt.Y(f"{field}:Q", scale=None, axis=None)


def wrapped(text: str, width: int, lines: int = 2) -> list[str]:
    """Text as short lines. What does not fit goes from the middle, since names differ at their ends."""
    # vl-convert aborts the whole process on a character that XML does not allow.
    text = " ".join(printable(text).split())
    parts = textwrap.wrap(text, width) or [""]
    if len(parts) <= lines:
        return parts
    if lines == 1:
        return [f"{text[: width // 2]}…{text[1 - width // 2 :]}"]
    return [*parts[: lines - 1], f"…{text[1 - width :]}"]
