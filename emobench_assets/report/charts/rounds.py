"""One measure over a model's rounds."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass

import altair as alt

from emobench_assets.report.charts.drawing import PANEL, layer, symbol_marks, wrapped
from emobench_assets.report.charts.symbols import BLUE, DASHES, DOT, FALL, GREY, RISE, Symbol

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
    names: Sequence[str]
    steps: Sequence[Step]
    new_versions: Collection[int]
    title: str

    @property
    def symbols(self) -> set[Symbol]:
        return {DOT, *(step.symbol for step in self.steps), *([DASHES] if self.new_versions else [])}

    def chart(self) -> alt.TopLevelMixin:
        scale = alt.Scale(domain=[-0.7, len(self.names) - 0.4], nice=False, zero=False)
        axis = alt.Axis(title=wrapped(self.title, 26), tickCount=4)

        def x(name: str) -> alt.X:
            return alt.X(f"{name}:Q", scale=scale, axis=None)

        def y(name: str) -> alt.Y:
            return alt.Y(f"{name}:Q", scale=alt.Scale(zero=False, padding=16), axis=axis)

        steps = layer([asdict(step) for step in self.steps])
        ends = symbol_marks([asdict(step) | step.symbol.mark for step in self.steps])
        names = [{"at": at, "text": wrapped(name, 18, 1)[0]} for at, name in enumerate(self.names)]
        return alt.layer(
            layer([{"at": at} for at in self.new_versions])
            .mark_rule(color=GREY, strokeDash=[3, 3])
            .encode(x=x("at")),
            steps.mark_rule(color=BLUE, opacity=0.45, strokeWidth=1.5).encode(
                x=x("start"), x2="end:Q", y=y("before"), y2="after:Q"
            ),
            steps.mark_rule(color=BLUE, strokeWidth=1.5).encode(x=x("end"), y=y("low"), y2="high:Q"),
            steps.mark_circle(color=BLUE, opacity=1, size=24).encode(x=x("start"), y=y("before")),
            ends.encode(x=x("end"), y=y("after")),
            layer(names)
            .mark_text(align="right", angle=315, y=_HEIGHT + 7, fontSize=10, color=GREY)
            .encode(x=x("at"), text="text:N"),
        ).properties(width=PANEL - 60, height=_HEIGHT)
