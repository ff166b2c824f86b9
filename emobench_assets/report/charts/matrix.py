"""A confusion matrix."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import altair as alt

from emobench_assets.report.charts.drawing import PANEL, layer, wrapped, x_pixels, y_pixels
from emobench_assets.report.charts.symbols import BLUE, FAINT, GREY, INK, Symbol

_LABELS, _ROW, _WIDEST = 112, 25, 60


@dataclass(frozen=True)
class Matrix:
    """`counts` is by gold label and prediction. A cell shows its count, shaded by its share of the row."""

    counts: Mapping[tuple[str, str], int]
    gold: Sequence[str]
    predicted: Sequence[str]

    @property
    def symbols(self) -> set[Symbol]:
        return set()

    def chart(self) -> alt.TopLevelMixin:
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
                "count": (count := self.counts.get((gold, predicted), 0)),
                "share": (share := count / support[gold]),
                "ink": "white" if share > 0.8 else INK if count else GREY,
                "edge": INK if gold == predicted else FAINT,
            }
            for down, gold in enumerate(self.gold)
            for across, predicted in enumerate(self.predicted)
        ]
        rows = [
            {"text": wrapped(f"{label} ({support[label]})", 22, 1)[0], "y": _ROW * (down + 0.5) - 1}
            for down, label in enumerate(self.gold)
        ]
        columns = [
            {"text": wrapped(label, 18, 1)[0], "x": _LABELS + step * (across + 0.5)}
            for across, label in enumerate(self.predicted)
        ]
        return alt.layer(
            layer(cells)
            .mark_rect(cornerRadius=2, fill=BLUE)
            .encode(
                x=x_pixels("x"),
                x2="x2:Q",
                y=y_pixels("y"),
                y2="y2:Q",
                fillOpacity=alt.FillOpacity("share:Q", scale=None),
                stroke=alt.Stroke("edge:N", scale=None),
            ),
            layer(cells)
            .mark_text(fontSize=10)
            .encode(
                x=x_pixels("centre"),
                y=y_pixels("middle"),
                text="count:N",
                color=alt.Color("ink:N", scale=None),
            ),
            layer(rows)
            .mark_text(align="right", limit=_LABELS - 4, x=_LABELS - 6)
            .encode(y=y_pixels("y"), text="text:N"),
            layer(columns)
            .mark_text(align="left", angle=270, limit=96, y=-5)
            .encode(x=x_pixels("x"), text="text:N"),
            layer([{"text": "predicted →\ngold ↓"}])
            .mark_text(align="right", color=GREY, lineBreak="\n", x=_LABELS - 6, y=-24)
            .encode(text="text:N"),
        ).properties(width=PANEL - 6, height=_ROW * len(self.gold))
