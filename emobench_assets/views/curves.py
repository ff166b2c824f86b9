"""Training curves as the report, the viewer and the terminal show them."""

from collections.abc import Iterable

from emobench_assets.datasets.measures import measure_of
from emobench_assets.files.display import Cell, listed
from emobench_assets.results.curves import Curve
from emobench_assets.results.records import Figure
from emobench_assets.views.wording import figure_cell, metric_title, unranked_clause


def shown_figures(curve: Curve) -> dict[int, Figure]:
    return {
        step: each if curve.best is None else each.shown(curve.measure)
        for step, each in curve.figures.items()
    }


def step_cell(curve: Curve, step: int) -> Cell:
    return figure_cell(
        shown_figures(curve).get(step), "+.1f" if curve.best is None else measure_of(curve.measure).form
    )


def curve_title(curve: Curve) -> str:
    return f"change in {curve.measure}" if curve.best is None else metric_title(curve.measure)


def curve_clause(curve: Curve) -> str:
    """To follow the names of the model and the subject."""
    if curve.best is None:
        first, *_, last = (f"{step_cell(curve, step)} at step {step}" for step in curve.figures)
        return f"the {curve_title(curve)} goes from {first} to {last}"
    ranked = len(curve.figures.keys() - curve.unranked)
    claim = (
        f"step {curve.best} is the best of {ranked}, with {curve_title(curve)} {step_cell(curve, curve.best)}"
    )
    if curve.level:
        claim += f", but cannot be told from {_steps(curve.level)}"
    elif ranked > 1:
        claim += ", clearly ahead of the rest"
    if curve.has_fallen:
        claim += f"; by step {curve.last_ranked} it has worsened to {step_cell(curve, curve.last_ranked)}"
    return claim + unranked_clause(curve.unranked, _steps)


def _steps(steps: Iterable[int]) -> str:
    numbers = list(map(str, steps))
    return f"step{'s' * (len(numbers) > 1)} {listed(numbers, 8)}"
