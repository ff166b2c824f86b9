"""Slices as the report, the viewer and the terminal show them."""

from collections.abc import Callable
from dataclasses import replace

from emobench_assets.datasets.measures import measure_of
from emobench_assets.files.display import Cell, DisplayTable, count
from emobench_assets.results.records import EvaluationId
from emobench_assets.results.slicing import FEWEST_SAMPLES, Part, Slices
from emobench_assets.store.table import Row
from emobench_assets.views.wording import figure_cell, joined, metric_title, number, p_value

RECORD_FIELDS = {
    **{"column": str, "value": str, "n": int, "metric": str},
    **dict.fromkeys(("score", "ci_low", "ci_high", "rest", "p"), float),
    "stands_out": bool,
}


def form_of(found: Slices) -> str:
    return "+z" * found.is_gap + measure_of(found.metric).form


def slices_table(
    found: Slices, name: Callable[[EvaluationId], str], link: Callable[[Part], str] = lambda part: ""
) -> DisplayTable:
    form, title = form_of(found), "B - A in " * found.is_gap + metric_title(found.metric)
    rows = (
        [
            part.column,
            Cell(part.label, link=link(part), is_bold=part.stands_out),
            figure_cell(part.figure, form),
            number(part.rest, form),
            f"{part.n:,}",
            p_value(part.p),
        ]
        for part in found.parts
    )
    rest = f"Left out: {count(found.left_out, 'more slice')}." if found.left_out else ""
    sides = (
        f"{letter} is {name(id_)}." for letter, id_ in zip("AB", found.ids, strict=False) if found.is_gap
    )
    note = joined(
        [*sides, method(found), "Those in bold stand out." * any(p.stands_out for p in found.parts), rest]
    )
    header = ["column", "slice", title, "in the rest", "samples", "p"]
    return replace(DisplayTable.of(header, rows, [note]), keys=2)


def method(found: Slices) -> str:
    if not found.looked_at:
        return f"No slice can be tested: it takes {FEWEST_SAMPLES} samples in it, and as many outside."
    none = "" if found.parts else "No slice stands out. "
    return (
        f"{none}Each slice is tested against the rest, with Holm's correction over the"
        f" {count(found.looked_at, 'slice')} of all columns that have {FEWEST_SAMPLES} or more samples. Where one"
        " stands out, the others of its column must also differ without it; two halves are one test."
    )


def slice_records(found: Slices) -> list[Row]:
    """For programs."""
    rows = ((p.column, p.value, p.n, found.metric, *p.figure, p.rest, p.p, p.stands_out) for p in found.parts)
    return [dict(zip(RECORD_FIELDS, row, strict=True)) for row in rows]
