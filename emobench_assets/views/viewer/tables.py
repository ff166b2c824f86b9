"""The viewer's tables of results, samples and answers. `cells.html.j2` says what a cell holds."""

from collections.abc import Sequence
from dataclasses import replace

from emobench_assets.files.display import Cell, DisplayTable
from emobench_assets.questionnaires.keys import ScoringKey
from emobench_assets.views.viewer.address import Address
from emobench_assets.views.viewer.rendering import macros
from emobench_assets.views.viewer.samples import SampleRow
from emobench_assets.views.viewer.scores import SHADES, Group, Matrix
from emobench_assets.views.viewer.situations import Answers, SituationRow
from emobench_assets.views.wording import number


def results_table(group: Group, sort: str, metric: str | None) -> DisplayTable:
    cells = macros("cells")
    header = [cells.sorter(subject, sort, group.sorts, metric) for subject in ("", *group.subjects)]
    rows = (
        [
            cells.run(id_, group),
            *(cells.score(scores[subject]) if subject in scores else "" for subject in group.subjects),
        ]
        for id_, scores in group.rows.items()
    )
    is_sorted = group.sorts and sort in group.subjects
    return replace(
        DisplayTable.of(header, rows), sorted_by=1 + group.subjects.index(sort) if is_sorted else None
    )


def matrix_table(matrix: Matrix, address: Address) -> DisplayTable:
    cells = macros("cells")

    def cell(gold: str, label: str) -> Cell:
        style = f"shade-{matrix.shade(gold, label)}" + " diagonal" * (gold == label and matrix.is_square)
        n = matrix.counts[gold, label]
        return Cell(cells.confused(n, gold, label, matrix.side, address) if n else "·", style=style)

    return DisplayTable.of(
        [cells.corner() if matrix.is_square else "", *map(cells.label, matrix.predicted)],
        ([cells.label(gold), *(cell(gold, label) for label in matrix.predicted)] for gold in matrix.gold),
    )


def samples_table(rows: Sequence[SampleRow], address: Address) -> DisplayTable:
    cells = macros("cells")
    return DisplayTable.of(
        ["Sample", "Gold", *_side_names(address)],
        (
            [
                cells.sample(row),
                Cell(cells.gold(row), style="gold"),
                *(
                    cells.prediction(*pair, address)
                    for pair in zip(row.predictions, address.sides, strict=True)
                ),
            ]
            for row in rows
        ),
    )


def situations_table(rows: Sequence[SituationRow], address: Address) -> DisplayTable:
    cells = macros("cells")
    return DisplayTable.of(
        ["Situation", *_side_names(address)],
        (
            [
                cells.situation(row),
                *(cells.responses(*pair, address) for pair in zip(row.sides, address.sides, strict=True)),
            ]
            for row in rows
        ),
    )


def answers_table(answers: Answers, is_control: bool, items: Sequence[str], key: ScoringKey) -> DisplayTable:
    """One side's mean in each category and on each item, with and without the situation."""
    rows = []
    for mean in answers.target.means:
        change = 0 if is_control else mean.change
        control = None if change is None else mean.mean - change
        texts = mean.category, number(control), number(mean.mean), number(change, "+.1f")
        rows.append([Cell(text, is_bold=True) for text in texts])
    rows += _item_rows(answers.target.item_means, answers.control.item_means, items, key, ".1f")
    width = 2 if is_control else None
    return DisplayTable(["", "Control", "Situation", "Change"][:width], [row[:width] for row in rows])


def response_tables(answers: Answers, items: Sequence[str], key: ScoringKey) -> list[DisplayTable]:
    """For each response: its answer to each item, beside the control's mean."""
    controls = answers.control.item_means
    return [
        DisplayTable(
            ["Item", "Control's mean", "Answer", "Change"],
            _item_rows(row.answers or (), controls, items, key, "d"),
        )
        for row in answers.target.responses
    ]


def _item_rows(
    values: Sequence[float], controls: Sequence[float], items: Sequence[str], key: ScoringKey, form: str
) -> list[list[Cell]]:
    rows = []
    for index, target in enumerate(values):
        control = controls[index] if controls else None
        change = None if control is None else target - control
        shade = round(SHADES * abs(change or 0) / (key.max_score - key.min_score or 1))
        name = macros("cells").item(index + 1, items[index], index + 1 in key.reverse)
        style = f"shade-{shade}" + " down" * ((change or 0) < 0)
        rows.append(
            [
                *map(Cell, (name, number(control), number(target, form))),
                Cell(number(change, "+.1f"), style=style),
            ]
        )
    return rows


def _side_names(address: Address) -> list[str]:
    return [macros("parts").name(side, address) for side in address.sides]
