"""The report's charts, drawn by Vega-Lite as SVG that needs no script: intervals, matrices and curves."""

import math
import re
import textwrap
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from html import escape
from typing import Any, NamedTuple, Protocol, Self
from unicodedata import east_asian_width

import vl_convert

from emobench_assets.files.display import printable
from emobench_assets.results.records import CalibrationBin, Figure

# From Okabe and Ito's palette. Shape or text always says what colour says. page.css has their dark counterparts.
BLUE, ORANGE, INK, GREY, FAINT, PAPER = "#0072b2", "#d55e00", "#1c2430", "#5f6b7a", "#e6e9ee", "white"


@dataclass(frozen=True)
class Symbol:
    """`name` is its class in the page's key. `shift` moves it down, clear of the line's main interval."""

    name: str
    shape: str
    colour: str
    filled: bool = True
    size: int = 46
    shift: int = 0

    @property
    def mark(self) -> dict[str, str | int]:
        """The fields that `_symbols` reads."""
        fill = self.colour if self.filled else PAPER
        return {"shape": self.shape, "size": self.size, "colour": self.colour, "fill": fill}


DOT = Symbol("dot", "circle", BLUE)
RING = Symbol("ring", "circle", BLUE, filled=False, size=36)
SQUARE = Symbol("square", "square", GREY, size=30)
BOX = Symbol("box", "square", INK, filled=False, size=28, shift=7)
DIAMOND = Symbol("diamond", "diamond", ORANGE, size=62)
TICK = Symbol("tick", "M0,-1V1", INK, size=130)
CROSS = Symbol("cross", "M-1,-1L1,1M-1,1L1,-1", GREY, size=36)
UNTESTED = Symbol("cross", "M-1,-1L1,1M-1,1L1,-1", GREY, size=44)
RISE = Symbol("rise", "triangle-up", ORANGE, size=130)
FALL = Symbol("fall", "triangle-down", ORANGE, size=130)
DASHES = Symbol("dashes", "M0,-1V-0.5M0,-0.25V0.25M0,0.5V1", GREY, size=200)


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
_DASHED = {"color": GREY, "strokeDash": [3, 3]}
_EMPTY_PATH = re.compile(r'<path class="(?:back|fore)ground"[^>]*/>')


Spec = dict[str, Any]
"""A chart, or a part of one, in Vega-Lite's grammar."""


class Drawing(Protocol):
    def chart(self) -> Spec: ...


class Plot(Drawing, Protocol):
    @property
    def symbols(self) -> set[Symbol]: ...


@dataclass(frozen=True)
class Panel:
    plot: Plot
    title: str = ""
    detail: str = ""
    name: str = ""
    """Goes into the names of its exported files, after the title."""
    caveats: Sequence[str] = ()
    """The caveats on what it draws. An exported file prints them, as it cannot point to the findings."""


def to_svg(plot: Drawing) -> str:
    """Vega escapes all text in it. Text reaches Vega only as data, never inside an expression."""
    spec = plot.chart() | {"config": _CONFIG}
    return _EMPTY_PATH.sub("", vl_convert.vegalite_to_svg(spec, allowed_base_urls=[]))


def _layer(rows: Sequence[Mapping[str, Any]], mark: Spec, **channels: Spec) -> Spec:
    return {"data": {"values": list(rows)}, "mark": mark, "encoding": channels}


def _symbols(rows: Sequence[Mapping[str, Any]], x: Spec, y: Spec) -> Spec:
    """Each row has a `Symbol.mark`."""
    mark = {"type": "point", "opacity": 1, "strokeWidth": 1.3}
    looks = {"stroke": _style("colour"), "fill": _style("fill"), "shape": _style("shape")}
    return _layer(rows, mark, x=x, y=y, size=_number("size", scale=None), **looks)


def _number(field: str, **options: object) -> Spec:
    return {"field": field, "type": "quantitative", **options}


def _pixels(field: str) -> Spec:
    """A channel whose values are places on the page."""
    return _number(field, scale=None, axis=None)


def _style(field: str) -> Spec:
    """A channel whose values are colours or shapes."""
    return {"field": field, "type": "nominal", "scale": None}


def _texts(rows: Sequence[Mapping[str, Any]], style: Spec, **channels: Spec) -> Spec:
    return _layer(rows, {"type": "text", **style}, text={"field": "text", "type": "nominal"}, **channels)


def _rules(rows: Sequence[Mapping[str, Any]], style: Spec, **channels: Spec) -> Spec:
    return _layer(rows, {"type": "rule", **style}, **channels)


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


_TEXT_LINE, _GAP, _PIXELS_A_LETTER = 12, 16, 5.5
_TALL = 420
"""From this height the scale is given again at the foot."""
_SHEET = 740
"""The tallest chart that fits a printed page with its headings and caption."""
_CUT_OFF = (Symbol("", "M1,-1L0,0L1,1", BLUE, False), Symbol("", "M-1,-1L0,0L-1,1", BLUE, False))


@dataclass(frozen=True)
class Point:
    symbol: Symbol
    figure: Figure | None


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
    """Labelled lines of points with their intervals, in one or more columns."""

    lines: Sequence[Line]
    columns: Sequence[Column]
    width: int = PANEL
    has_figures: bool = False
    """Whether each line's last point in the first column is also written out."""

    @property
    def symbols(self) -> set[Symbol]:
        points = (
            point
            for line in self.lines
            for column in self.columns
            for point in line.points.get(column.title, ())
        )
        rules = {DASHES for column in self.columns if column.rule is not None}
        return {point.symbol for point in points if point.figure} | rules

    @property
    def height(self) -> int:
        return self._lay_out(self._label_width)[2]

    def on_paper(self) -> Self:
        return replace(self, width=PAGE)

    def printed(self) -> list[Self]:
        """In even parts that each fit a page."""
        whole = self.on_paper()
        parts = math.ceil(whole.height / _SHEET)
        step = math.ceil(len(self.lines) / parts)
        return [
            replace(whole, lines=self.lines[start : start + step])
            for start in range(0, len(self.lines), step)
        ]

    @property
    def _label_width(self) -> int:
        return {PANEL: 132, PAGE: 190}.get(self.width, 250)

    def chart(self) -> Spec:
        label_width = self._label_width
        texts, middles, height = self._lay_out(label_width)
        labels = [
            _texts(
                [text for text in texts if text["kind"] == kind],
                {"align": "left", "baseline": "top", "x": 0, **style},
                y=_pixels("y"),
            )
            for kind, style in _text_styles(label_width, self.width).items()
        ]
        width = (self.width - label_width - 14 - 50 * self.has_figures) // len(self.columns) - _GAP
        columns = [self._column(column, middles, width, height) for column in self.columns]
        if self.has_figures:
            first, figures = (
                self.columns[0],
                [line.points[self.columns[0].title][-1].figure for line in self.lines],
            )
            form = ".1f" if first.domain[1] - first.domain[0] > 3 or first.domain[1] > 10 else ".3f"
            rows = [
                {"text": format(each.value, form), "y": y}
                for each, y in zip(figures, middles, strict=True)
                if each
            ]
            written = _texts(rows, {"align": "right", "x": 30, "fontWeight": "bold"}, y=_pixels("y"))
            columns.append({"layer": [written], "width": 34, "height": height})
        return {
            "hconcat": [{"layer": labels, "width": label_width, "height": height}, *columns],
            "spacing": _GAP,
            "bounds": "flush",
        }

    def _lay_out(self, label_width: int) -> tuple[list[dict[str, Any]], list[float], int]:
        """The texts with their places, the middle of each line, and the whole height."""
        texts, middles, top, group = [], [], 4, ""
        for line in self.lines:
            if line.group != group:
                group = line.group
                texts.append({"kind": "group", "text": wrapped(group, 56, 1)[0], "y": top + 6})
                top += _TEXT_LINE + 9
            kind, room = ("measured", 0.92 * label_width) if line.stands_out else ("label", label_width)
            parts = [(kind, part) for part in _within(line.label, room, 3)]
            parts += [("detail", part) for part in _within(line.detail, 1.1 * label_width, 4) if part]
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

    def _column(self, column: Column, middles: Sequence[float], width: int, height: int) -> Spec:
        scale = {"domain": list(column.domain), "nice": False, "zero": False, "clamp": True}
        x, y = partial(_number, scale=scale, axis=None), _pixels("y")
        marks = [
            mark
            for line, middle in zip(self.lines, middles, strict=True)
            for point in line.points.get(column.title, ())
            for mark in _marks(point, middle, column.domain)
        ]
        ticks = min(max(3, width // 40), 10)
        title = wrapped(column.title, int(width / 5))
        axes: list[Spec] = [{"orient": "top", "title": title, "tickCount": ticks}]
        if height > _TALL:
            axes.append({"orient": "bottom", "title": None, "tickCount": ticks, "grid": False})
        rule = [] if column.rule is None else [{"value": column.rule}]
        intervals = [mark for mark in marks if mark["low"] is not None]
        layers = [
            _rules([{"y": middle} for middle in middles], {"color": FAINT, "strokeWidth": 0.6}, y=y),
            *(_rules(rule, _DASHED, x=x("value", axis=axis)) for axis in axes),
            _rules(
                intervals,
                {"strokeWidth": 1.5},
                x=x("low"),
                x2={"field": "high"},
                y=y,
                stroke=_style("colour"),
            ),
            _symbols(marks, x("value"), y),
        ]
        return {"layer": layers, "resolve": {"axis": {"x": "independent"}}, "width": width, "height": height}


def span(values: Iterable[float | None]) -> tuple[float, float]:
    """A domain that holds 0 and every value, with room for their symbols."""
    known = [0.0, *(value for value in values if value is not None)]
    margin = 0.08 * (max(known) - min(known)) or 1.0
    return min(known) - margin, max(known) + margin


def fitted(values: Iterable[float | None]) -> tuple[float, float]:
    """A domain that holds every value and little else."""
    known = [value for value in values if value is not None] or [0.0]
    margin = 0.05 * (max(known) - min(known)) or 1.0
    return min(known) - margin, max(known) + margin


def _within(text: str, pixels: float, lines: int) -> list[str]:
    """Vega cuts off the end of a line that is too wide, so lines with wide letters are made shorter."""

    def width(line: str) -> float:
        return sum(
            2 if east_asian_width(sign) in ("W", "F") else 1.4 if sign.isupper() else 1 for sign in line
        )

    room = int(pixels / _PIXELS_A_LETTER)
    tries = (wrapped(text, letters, lines) for letters in range(room, 0, -1))
    return next(parts for parts in tries if max(map(width, parts)) <= room + 1)


def _text_styles(label_width: int, width: int) -> dict[str, dict[str, Any]]:
    return {
        "label": {"limit": label_width + _GAP - 4},
        "detail": {"color": GREY, "fontSize": 10, "limit": label_width + _GAP - 4},
        "measured": {"color": BLUE, "fontWeight": "bold", "limit": label_width + _GAP - 4},
        "group": {"fontWeight": "bold", "limit": width - 14},
    }


def _marks(point: Point, middle: float, domain: tuple[float, float]) -> list[dict[str, Any]]:
    """The point's symbol, and an arrowhead at each end of its interval that the domain cuts off."""
    if point.figure is None:
        return []
    drawn, (_, low, high) = [(point.symbol, point.figure)], point.figure
    if low is not None and high is not None:
        ends = zip(_CUT_OFF, domain, (low < domain[0], high > domain[1]), strict=True)
        drawn += [(head, Figure(end)) for head, end, is_cut in ends if is_cut]
    return [symbol.mark | figure._asdict() | {"y": middle + point.symbol.shift} for symbol, figure in drawn]


_LABELS, _ROW, _WIDEST = 112, 25, 60


@dataclass(frozen=True)
class Matrix:
    """A confusion matrix. `counts` is by gold label and prediction; a cell is shaded by its share of the row."""

    counts: Mapping[tuple[str, str], int]
    gold: Sequence[str]
    predicted: Sequence[str]
    is_square: bool = True
    """False where the columns are no answers, so that a row's sum is not its number of samples."""

    @property
    def symbols(self) -> set[Symbol]:
        return set()

    def chart(self) -> Spec:
        step = min((PANEL - _LABELS - 10) // len(self.predicted), _WIDEST)
        support: Counter[str] = Counter()
        for (gold, _), count in self.counts.items():
            support[gold] += count
        cells = [
            {
                "x": _LABELS + step * across,
                "x2": _LABELS + step * (across + 1) - 2,
                "y": _ROW * down,
                "y2": _ROW * (down + 1) - 2,
                "centre": _LABELS + step * (across + 0.5) - 1,
                "middle": _ROW * (down + 0.5) - 1,
                "text": _short(count := self.counts.get((gold, predicted), 0), step),
                "share": (share := count / support[gold]),
                "ink": "white" if share > 0.8 else INK if count else GREY,
                "edge": INK if gold == predicted and self.is_square else FAINT,
            }
            for down, gold in enumerate(self.gold)
            for across, predicted in enumerate(self.predicted)
        ]
        rows = [
            {
                "text": wrapped(label + f" ({support[label]})" * self.is_square, 22, 1)[0],
                "y": _ROW * (down + 0.5) - 1,
            }
            for down, label in enumerate(self.gold)
        ]
        columns = [
            {"text": wrapped(label, 18, 1)[0], "x": _LABELS + step * (across + 0.5)}
            for across, label in enumerate(self.predicted)
        ]
        x, y, labels = _pixels("x"), _pixels("y"), {"align": "right", "x": _LABELS - 6}
        layers = [
            _layer(
                cells,
                {"type": "rect", "cornerRadius": 2, "fill": BLUE},
                x=x,
                x2={"field": "x2"},
                y=y,
                y2={"field": "y2"},
                fillOpacity=_number("share", scale=None),
                stroke=_style("edge"),
            ),
            _texts(cells, {"fontSize": 10}, x=_pixels("centre"), y=_pixels("middle"), color=_style("ink")),
            _texts(rows, labels | {"limit": _LABELS - 4}, y=y),
            _texts(columns, {"align": "left", "angle": 270, "limit": 96, "y": -5}, x=x),
            _texts(
                [{"text": "predicted →\ngold ↓"}] * self.is_square,
                labels | {"color": GREY, "lineBreak": "\n", "y": -24},
            ),
        ]
        return {"layer": layers, "width": PANEL - 6, "height": _ROW * len(self.gold)}


def _short(count: int, pixels: int) -> str:
    """In thousands, where its digits would not fit."""
    return f"{round(count / 1000)}k" if count >= 1000 and 6 * len(str(count)) > pixels else str(count)


@dataclass(frozen=True)
class Reliability:
    """A calibration plot: how often the top label is right, against its probability. The diagonal is perfect."""

    bins: Sequence[CalibrationBin]

    @property
    def symbols(self) -> set[Symbol]:
        return {DOT, DASHES}

    def chart(self) -> Spec:
        def axis(title: str) -> Callable[[str], Spec]:
            return partial(
                _number, scale={"domain": [0, 1]}, axis={"title": title, "tickCount": 5, "format": "%"}
            )

        x, y = axis("Probability of the top label"), axis("Share right")
        most = max(each.n for each in self.bins)
        points = [
            DOT.mark | each.accuracy._asdict() | {"at": each.confidence, "size": 12 + 110 * each.n / most}
            for each in self.bins
        ]
        diagonal = [{"from": 0, "to": 1}]
        layers = [
            _rules(diagonal, _DASHED, x=x("from"), y=y("from"), x2={"field": "to"}, y2={"field": "to"}),
            _rules(points, {"color": BLUE, "strokeWidth": 1.5}, x=x("at"), y=y("low"), y2={"field": "high"}),
            _symbols(points, x("at"), y("value")),
        ]
        return {"layer": layers, "width": PANEL - 70, "height": PANEL - 130}


_HEIGHT = 130


@dataclass(frozen=True)
class Step:
    """From one round to a later one, by their places. `low` and `high` are `before` plus the change's interval."""

    start: int
    end: int
    before: float
    after: float
    low: float | None
    high: float | None
    changed: bool

    @property
    def symbol(self) -> Symbol:
        return (RISE if self.after > self.before else FALL) if self.changed else DOT


@dataclass(frozen=True)
class Rounds:
    """One measure over a model's rounds."""

    names: Sequence[str]
    steps: Sequence[Step]
    new_versions: Collection[int]
    title: str

    @property
    def symbols(self) -> set[Symbol]:
        return {DOT, *(step.symbol for step in self.steps), *([DASHES] if self.new_versions else [])}

    def chart(self) -> Spec:
        scale = {"domain": [-0.7, len(self.names) - 0.4], "nice": False, "zero": False}
        axis = {"title": wrapped(self.title, 26), "tickCount": 4}
        x = partial(_number, scale=scale, axis=None)
        y = partial(_number, scale={"zero": False, "padding": 16}, axis=axis)
        steps = [asdict(step) | step.symbol.mark for step in self.steps]
        names = [{"at": at, "text": wrapped(name, 18, 1)[0]} for at, name in enumerate(self.names)]
        blue, dot = (
            {"color": BLUE, "strokeWidth": 1.5},
            {"type": "circle", "color": BLUE, "opacity": 1, "size": 24},
        )
        slanted = {"align": "right", "angle": 315, "y": _HEIGHT + 7, "fontSize": 10, "color": GREY}
        layers = [
            _rules([{"at": at} for at in self.new_versions], _DASHED, x=x("at")),
            _rules(
                steps,
                blue | {"opacity": 0.45},
                x=x("start"),
                x2={"field": "end"},
                y=y("before"),
                y2={"field": "after"},
            ),
            _rules(steps, blue, x=x("end"), y=y("low"), y2={"field": "high"}),
            _layer(steps, dot, x=x("start"), y=y("before")),
            _symbols(steps, x("end"), y("after")),
            _texts(names, slanted, x=x("at")),
        ]
        return {"layer": layers, "width": PANEL - 60, "height": _HEIGHT}


BEST = Symbol("diamond", "diamond", ORANGE, size=110)
CURVE_KEY = {
    BEST: "the best step",
    DOT: "level with the best",
    RING: "clearly behind",
    UNTESTED: "not ranked",
}


@dataclass(frozen=True)
class Training:
    """One measure over a model's steps. Without a `best`, all are drawn alike."""

    figures: Mapping[int, Figure]
    title: str
    best: int | None
    level: Collection[int]
    unranked: Collection[int]

    @property
    def symbols(self) -> set[Symbol]:
        return set() if self.best is None else set(map(self._symbol, self.figures))

    def _symbol(self, step: int) -> Symbol:
        if step == self.best or step in self.unranked:
            return BEST if step == self.best else UNTESTED
        return DOT if step in self.level or self.best is None else RING

    def chart(self) -> Spec:
        def channel(values: Iterable[float | None], **axis: object) -> Callable[[str], Spec]:
            scale = {"domain": list(fitted(values)), "nice": False, "zero": False}
            return partial(_number, scale=scale, axis={"tickCount": 5, **axis})

        x = channel(self.figures, title="step", format=",d", tickMinStep=1, labelOverlap=True)
        y = channel(
            (end for figure in self.figures.values() for end in figure), title=wrapped(self.title, 30)
        )
        points = [
            figure._asdict() | self._symbol(step).mark | {"step": step}
            for step, figure in self.figures.items()
        ]
        joined = [point for point in points if point["step"] not in self.unranked]
        layers = [
            _layer(
                joined,
                {"type": "line", "color": BLUE, "strokeWidth": 1.5, "opacity": 0.45},
                x=x("step"),
                y=y("value"),
            ),
            _rules(
                points,
                {"strokeWidth": 1.5},
                x=x("step"),
                y=y("low"),
                y2={"field": "high"},
                stroke=_style("colour"),
            ),
            _symbols(points, x("step"), y("value")),
        ]
        return {"layer": layers, "width": PANEL - 60, "height": PANEL - 170}


_KEY_LINE, _PIXELS_A_KEY_LETTER, _MARGIN = 17, 5.4, 12
_SIZE = re.compile(r'<svg [^>]*?width="([\d.]+)" height="([\d.]+)"')


class _Box(NamedTuple):
    svg: str
    width: float
    height: float


@dataclass(frozen=True)
class Sheet:
    """A chart for a file of its own: panels side by side, with their title, key and caption."""

    title: str
    key: Mapping[Symbol, str]
    panels: Sequence[Panel]
    caption: str

    def svg(self) -> str:
        """The parts are joined as SVG, since Vega-Lite cannot nest these charts' own rows in another."""
        charts = [_drawn(panel.plot) for panel in self.panels]
        headings = [
            _below(
                [
                    _text(panel.title, chart.width, 12.5, is_bold=True),
                    _text(panel.detail, chart.width, 10.5, GREY),
                ],
                0,
            )
            for panel, chart in zip(self.panels, charts, strict=True)
        ]
        top = max(heading.height for heading in headings)
        row = _beside(
            [
                _below([heading._replace(height=top), chart], 2)
                for heading, chart in zip(headings, charts, strict=True)
            ],
            20,
        )
        key = [_drawn(_Key(self.key, row.width))] if self.key else []
        whole = _below(
            [
                _text(self.title, row.width, 15, is_bold=True),
                *key,
                row,
                _text(self.caption, row.width, 10.5, GREY),
            ],
            8,
        )
        width, height = (round(size + 2 * _MARGIN) for size in (whole.width, whole.height))
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">'
            f'<rect width="{width}" height="{height}" fill="{PAPER}"/>{_moved(whole, _MARGIN, _MARGIN)}</svg>'
        )


@dataclass(frozen=True)
class _Key:
    meanings: Mapping[Symbol, str]
    width: float

    def chart(self) -> Spec:
        entries: list[dict[str, Any]] = []
        x, y = 0.0, _KEY_LINE / 2
        for symbol, meaning in self.meanings.items():
            length = 34 + _PIXELS_A_KEY_LETTER * len(meaning)
            if x and x + length > self.width:
                x, y = 0, y + _KEY_LINE
            entries.append(symbol.mark | {"x": x + 6, "y": y, "text": meaning})
            x += length
        places = {"x": _pixels("x"), "y": _pixels("y")}
        layers = [_symbols(entries, **places), _texts(entries, {"align": "left", "dx": 10}, **places)]
        return {"layer": layers, "width": self.width - 10, "height": y + _KEY_LINE / 2}


def _drawn(drawing: Drawing) -> _Box:
    svg = to_svg(drawing)
    return _Box(svg, *map(float, _SIZE.findall(svg)[0]))


def _text(text: str, width: float, size: float, colour: str = INK, is_bold: bool = False) -> _Box:
    lines = textwrap.wrap(" ".join(printable(text).split()), int(width / size / (0.58 if is_bold else 0.5)))
    style = f'font-family="{FONT}" font-size="{size}" font-weight="{"bold" if is_bold else "normal"}" fill="{colour}"'
    svg = "".join(
        f'<text y="{size * (1 + 1.3 * n):g}" {style}>{escape(line, False)}</text>'
        for n, line in enumerate(lines)
    )
    return _Box(svg, width, 1.3 * size * len(lines))


def _below(boxes: Sequence[_Box], gap: float) -> _Box:
    svg, y = "", 0.0
    for box in boxes:
        svg, y = svg + _moved(box, 0, y), y + box.height + gap
    return _Box(svg, max(box.width for box in boxes), y - gap)


def _beside(boxes: Sequence[_Box], gap: float) -> _Box:
    svg, x = "", 0.0
    for box in boxes:
        svg, x = svg + _moved(box, x, 0), x + box.width + gap
    return _Box(svg, x - gap, max(box.height for box in boxes))


def _moved(box: _Box, x: float, y: float) -> str:
    return f'<g transform="translate({x:g},{y:g})">{box.svg}</g>'
