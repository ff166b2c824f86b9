"""A figure that stands alone: charts side by side, with their title, key and caption."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, NamedTuple

import altair as alt

from emobench_assets.report.charts.drawing import (
    FONT,
    Drawing,
    Panel,
    layer,
    symbol_marks,
    to_svg,
    x_pixels,
    y_pixels,
)
from emobench_assets.report.charts.symbols import GREY, INK, PAPER, Symbol
from emobench_assets.report.wording import printable

_KEY_LINE, _PIXELS_A_LETTER, _MARGIN = 17, 5.4, 12
_SIZE = re.compile(r'<svg [^>]*?width="([\d.]+)" height="([\d.]+)"')


class _Box(NamedTuple):
    svg: str
    width: float
    height: float


@dataclass(frozen=True)
class Sheet:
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
        top = max(own.height for own in headings)
        row = _beside(
            [
                _below([own._replace(height=top), chart], 2)
                for own, chart in zip(headings, charts, strict=True)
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

    def chart(self) -> alt.TopLevelMixin:
        entries: list[dict[str, Any]] = []
        x, y = 0.0, _KEY_LINE / 2
        for symbol, meaning in self.meanings.items():
            length = 34 + _PIXELS_A_LETTER * len(meaning)
            if x and x + length > self.width:
                x, y = 0, y + _KEY_LINE
            entries.append(symbol.mark | {"x": x + 6, "y": y, "text": meaning})
            x += length
        return alt.layer(
            symbol_marks(entries).encode(x=x_pixels("x"), y=y_pixels("y")),
            layer(entries)
            .mark_text(align="left", dx=10)
            .encode(x=x_pixels("x"), y=y_pixels("y"), text="text:N"),
        ).properties(width=self.width - 10, height=y + _KEY_LINE / 2)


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
