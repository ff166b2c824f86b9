"""Where a dataset's best result, or its lead over the second, stands out: the report's table and findings."""

from collections.abc import Iterator
from functools import partial

from emobench_assets.datasets.measures import measure_of
from emobench_assets.datasets.slice_columns import GOLD, LENGTH
from emobench_assets.results.slicing import Part, Slices
from emobench_assets.sharing.privacy import is_private
from emobench_assets.views.report.blocks import Cells, Table, identity
from emobench_assets.views.report.data import ReportData
from emobench_assets.views.slices import form_of
from emobench_assets.views.wording import ONE_BY_ONE, figure_cell, metric_title, number, p_value, shortened

_LONGEST_VALUE = 40
_WHOSE = (
    "Each dataset's best result, and its lead over the second, were looked at. The viewer and “emobench slices”"
    " do the same for any, and name every value."
)
_WITHHELD = "one value"


def _value(data: ReportData, found: Slices, part: Part) -> str | None:
    """The report is for sharing, so it has none of the values in a column that nobody has chosen with --slice."""
    is_open = part.column in (GOLD, LENGTH, *data.datasets[found.ids[0].subject].slices)
    if part.value is None or (is_open and not is_private(part.value)):
        return shortened(part.label, _LONGEST_VALUE)
    return None


def standout_table(data: ReportData) -> Iterator[Table]:
    rows: list[Cells] = [
        {
            "Model": found.ids[-1].model,
            "Lead over": data.name(found.ids[0]) if found.is_gap else "",
            "Dataset": found.ids[0].subject,
            "Slice": f"{part.column}: {_value(data, found, part) or _WITHHELD}",
            "Metric": metric_title(found.metric),
            "In the slice": figure_cell(part.figure, form_of(found)),
            "In the rest": number(part.rest, form_of(found)),
            "Samples": f"{part.n:,}",
            "Corrected p": p_value(part.p),
            "Looked at": f"{found.looked_at:,}",
            **identity(found.ids[-1]),
        }
        for found in data.standouts
        for part in found.parts
    ]
    note = f"Each slice against the rest of the samples, with Holm's correction over all that were looked at. {_WHOSE}"
    if rows:
        short = "Lead over", "In the slice", "In the rest", "Corrected p"
        yield Table(
            "standouts",
            "Slices that stand out",
            rows,
            note,
            len(rows) > 12,
            ("Dataset", "Slice"),
            ("Model",),
            short,
        )


def standout_findings(data: ReportData) -> Iterator[str]:
    """The dataset of the first screen comes first. A model's weak spot comes before where its lead differs."""
    main = data.main_standing

    def shortfall(found: Slices, part: Part) -> float:
        measure = measure_of(found.metric)
        gap = measure.merit((part.rest or 0) - part.figure.value) / measure.factor
        return abs(gap) if found.is_gap else gap

    def place(found: Slices, part: Part) -> tuple[bool, bool, bool, float]:
        is_main = bool(main and main.best == found.ids[-1])
        return shortfall(found, part) < 0, not is_main, found.is_gap, -abs(shortfall(found, part))

    worst = [
        (found, max(found.parts, key=partial(shortfall, found))) for found in data.standouts if found.parts
    ]
    total = sum(len(found.parts) + found.left_out for found in data.standouts)
    for n, (found, part) in enumerate(sorted(worst, key=lambda pair: place(*pair))[:ONE_BY_ONE]):
        form, who, what = form_of(found), data.name(found.ids[-1]), metric_title(found.metric)
        what = (
            f"the {what} of {who} minus that of {data.name(found.ids[0])}"
            if found.is_gap
            else f"the {what} of {who}"
        )
        others = f" (one of {total:,} slices that stand out)" if total > 1 and not n else ""
        value = _value(data, found, part)
        where = f"where {part.column} is “{value}”" if value else f"for {_WITHHELD} of {part.column}"
        yield (
            f"In {data.title(found.ids[0])}, {where}, {what} is"
            f" {figure_cell(part.figure, form)} against {number(part.rest, form)} elsewhere{others}."
        )
