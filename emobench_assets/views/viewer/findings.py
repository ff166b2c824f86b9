"""What a subject's page says first: whether its sides differ, where they stand out, and their training curves."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from emobench_assets.errors import InputError
from emobench_assets.files.display import DisplayTable
from emobench_assets.results.compare import Difference, compare_replies
from emobench_assets.results.curves import curves_of
from emobench_assets.results.reader import Results
from emobench_assets.results.slicing import Slicer, Slices, columns_of
from emobench_assets.views.comparison import difference_sentence
from emobench_assets.views.curves import curve_clause, curve_title, shown_figures
from emobench_assets.views.slices import slices_table
from emobench_assets.views.viewer.address import Address

_MOST_CURVES = 6


def differences(results: Results, address: Address) -> list[tuple[str, str | None]]:
    """Each later side against A, as `compare` tests them: a sentence, and its caveats."""
    (first, *others), found = address.sides, list[list[Difference]]()
    if not others:
        return []
    pairs = [(first.id, side.id) for side in others]
    in_other_mood = [
        (first.id, s.id)
        for s in others
        if s.evaluation.setup.get("induce") != first.evaluation.setup.get("induce")
    ]
    with suppress(InputError):
        replies = results.replies(address.ids)
        found = compare_replies(
            [[pair] for pair in pairs], replies, results.datasets, results.judge, by_label=in_other_mood
        )
    lines: list[tuple[str, str | None]] = []
    for side, rows in zip(others, found or [[] for _ in others], strict=True):
        telling = [row for row in rows if row.scope != "label" or row.significant]
        lines += [(difference_sentence(row, side.letter), row.note) for row in telling]
        lines += [] if telling else [(f"{side.letter} and A have too little in common to be compared.", None)]
    return lines


@dataclass(frozen=True)
class Sliced:
    columns: Sequence[str]
    standouts: DisplayTable
    chosen: DisplayTable | None


def sliced(results: Results, address: Address) -> Sliced:
    """Of A or, beside others, of the gap from A to B."""
    ids = tuple(address.ids[:2])
    made = cache(lambda: Slicer(results, ids))

    def table(column: str | None) -> DisplayTable:
        def work() -> Slices:
            slicer = made()
            return slicer.standouts() if column is None else slicer.by(column)

        found = results.remembered(("slices", ids, column), work)
        return slices_table(
            found,
            results.distinctions.name,
            lambda part: address.only(slice=part.column, value=part.value, by=column) + "#list",
        )

    column = address.filters.get("by")
    return Sliced(list(columns_of(results, ids[0])[1]), table(None), table(column) if column else None)


def curve_plots(results: Results, address: Address) -> list[tuple[str, str]]:
    """A sentence and an SVG for each."""
    if not (curves := curves_of(results, address.ids)[:_MOST_CURVES]):
        return []
    from emobench_assets.views.charts import Training, to_svg

    return [
        (
            f"For {curve.id.model}, {curve_clause(curve)}.",
            to_svg(
                Training(shown_figures(curve), curve_title(curve), curve.best, curve.level, curve.unranked)
            ),
        )
        for curve in curves
    ]
