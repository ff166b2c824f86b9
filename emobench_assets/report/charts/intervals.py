"""Labelled lines of points with their intervals, in one or more columns."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self
from unicodedata import east_asian_width

import altair as alt

from emobench_assets.report.charts.drawing import (
    PAGE,
    PANEL,
    layer,
    symbol_marks,
    wrapped,
    y_pixels,
)
from emobench_assets.report.charts.symbols import BLUE, DASHES, FAINT, GREY, Symbol

_TEXT_LINE, _GAP, _PIXELS_A_LETTER = 12, 16, 5.5
_TALL = 420
"""From this height the scale is given again at the foot."""
_SHEET = 740
"""The tallest chart that fits a printed page with its headings and caption."""
_CUT_OFF = (Symbol("", "M1,-1L0,0L1,1", BLUE, False), Symbol("", "M-1,-1L0,0L-1,1", BLUE, False))


@dataclass(frozen=True)
class Point:
    symbol: Symbol
    value: float | None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Line:
    """Lines of one `group` stand under it as a heading. `points` are by the title of their column."""

    label: str
    points: Mapping[str, Sequence[Point]] = field(default_factory=dict)
    detail: str = ""
    group: str = ""
    stands_out: bool = False


@dataclass(frozen=True)
class Column:
    title: str
    domain: tuple[float, float]
    rule: float | None = None
    """Where a dashed line stands: no change, or a ceiling."""


@dataclass(frozen=True)
class Intervals:
    lines: Sequence[Line]
    columns: Sequence[Column]
    width: int = PANEL

    @property
    def symbols(self) -> set[Symbol]:
        points = (
            point for line in self.lines for own in self.columns for point in line.points.get(own.title, ())
        )
        rules = {DASHES for column in self.columns if column.rule is not None}
        return {point.symbol for point in points if point.value is not None} | rules

    def on_paper(self) -> Self:
        return replace(self, width=PAGE)

    def printed(self) -> list[Self]:
        """In even parts that each fit a page."""
        whole = self.on_paper()
        parts = math.ceil(whole._lay_out(whole._label_width)[2] / _SHEET)
        step = math.ceil(len(self.lines) / parts)
        return [
            replace(whole, lines=self.lines[start : start + step])
            for start in range(0, len(self.lines), step)
        ]

    @property
    def _label_width(self) -> int:
        return {PANEL: 132, PAGE: 190}.get(self.width, 250)

    def chart(self) -> alt.HConcatChart:
        label_width = self._label_width
        texts, middles, height = self._lay_out(label_width)
        labels = [
            layer([text for text in texts if text["kind"] == kind])
            .mark_text(align="left", baseline="top", x=0, **style)
            .encode(y=y_pixels("y"), text="text:N")
            for kind, style in _text_styles(label_width, self.width).items()
        ]
        width = (self.width - label_width - 14) // len(self.columns) - _GAP
        return alt.hconcat(
            alt.layer(*labels).properties(width=label_width, height=height),
            *(self._column(column, middles, width, height) for column in self.columns),
            spacing=_GAP,
            bounds="flush",
        )

    def _lay_out(self, label_width: int) -> tuple[list[dict[str, Any]], list[float], int]:
        """The texts with their places, the middle of each line, and the whole height."""
        texts, middles, top, group = [], [], 4, ""
        for line in self.lines:
            if line.group != group:
                group = line.group
                texts.append({"kind": "group", "text": wrapped(group, 56, 1)[0], "y": top + 6})
                top += _TEXT_LINE + 9
            kind, room = ("own", 0.92 * label_width) if line.stands_out else ("label", label_width)
            parts = [(kind, part) for part in _fitted(line.label, room, 3)]
            parts += [("detail", part) for part in _fitted(line.detail, 1.1 * label_width, 4) if part]
            texts += [
                {"kind": kind, "text": text, "y": top + 3 + _TEXT_LINE * number}
                for number, (kind, text) in enumerate(parts)
            ]
            shift = max(
                (point.symbol.shift for points in line.points.values() for point in points), default=0
            )
            middles.append(top + 3 + _TEXT_LINE * len(parts) / 2)
            top += max(_TEXT_LINE * len(parts), _TEXT_LINE + shift) + 6
        return texts, middles, top + 2

    def _column(self, column: Column, middles: Sequence[float], width: int, height: int) -> Any:
        scale = alt.Scale(domain=list(column.domain), nice=False, zero=False, clamp=True)

        def x(name: str, axis: alt.Axis | None = None) -> alt.X:
            return alt.X(f"{name}:Q", scale=scale, axis=axis)

        marks = [
            mark
            for line, middle in zip(self.lines, middles, strict=True)
            for point in line.points.get(column.title, ())
            for mark in _marks(point, middle, column.domain)
        ]
        ticks = min(max(3, width // 40), 10)
        title = wrapped(column.title, int(width / 5))
        axes = [alt.Axis(orient="top", title=title, tickCount=ticks)]
        if height > _TALL:
            axes.append(alt.Axis(orient="bottom", title=None, tickCount=ticks, grid=False))
        rule = layer([] if column.rule is None else [{"value": column.rule}])
        colour = alt.Stroke("colour:N", scale=None)
        return (
            alt.layer(
                layer([{"y": y} for y in middles])
                .mark_rule(color=FAINT, strokeWidth=0.6)
                .encode(y=y_pixels("y")),
                *(rule.mark_rule(color=GREY, strokeDash=[3, 3]).encode(x=x("value", axis)) for axis in axes),
                layer([mark for mark in marks if mark["low"] is not None])
                .mark_rule(strokeWidth=1.5)
                .encode(x=x("low"), x2="high:Q", y=y_pixels("y"), stroke=colour),
                symbol_marks(marks).encode(x=x("value"), y=y_pixels("y")),
            )
            .resolve_axis(x="independent")
            .properties(width=width, height=height)
        )


def span(values: Iterable[float | None]) -> tuple[float, float]:
    """A domain that holds 0 and every value, with room for their symbols."""
    known = [0.0, *(value for value in values if value is not None)]
    margin = 0.08 * (max(known) - min(known)) or 1.0
    return min(known) - margin, max(known) + margin


def _fitted(text: str, pixels: float, lines: int) -> list[str]:
    """Vega cuts off the end of a line that is too wide, so lines with wide letters are made shorter."""

    def width(line: str) -> float:
        return sum(2 if east_asian_width(own) in ("W", "F") else 1.4 if own.isupper() else 1 for own in line)

    room = int(pixels / _PIXELS_A_LETTER)
    tries = (wrapped(text, letters, lines) for letters in range(room, 0, -1))
    return next(parts for parts in tries if max(map(width, parts)) <= room + 1)


def _text_styles(label_width: int, width: int) -> dict[str, dict[str, Any]]:
    return {
        "label": {"limit": label_width + _GAP - 4},
        "detail": {"color": GREY, "fontSize": 10, "limit": label_width + _GAP - 4},
        "own": {"color": BLUE, "fontWeight": "bold", "limit": label_width + _GAP - 4},
        "group": {"fontWeight": "bold", "limit": width - 14},
    }


def _marks(point: Point, middle: float, domain: tuple[float, float]) -> list[dict[str, Any]]:
    """The point's symbol, and an arrowhead at each end of its interval that the domain cuts off."""
    if point.value is None:
        return []
    drawn = [(point.symbol, point.value, point.low, point.high)]
    if point.low is not None and point.high is not None:
        beyond = (point.low < domain[0], point.high > domain[1])
        drawn += [
            (head, end, None, None) for head, end, cut in zip(_CUT_OFF, domain, beyond, strict=True) if cut
        ]
    return [
        symbol.mark | {"value": value, "low": low, "high": high, "y": middle + point.symbol.shift}
        for symbol, value, low, high in drawn
    ]
