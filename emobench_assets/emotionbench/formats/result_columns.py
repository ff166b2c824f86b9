"""The 2024 result file: a row for each item and a column for each response."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from emobench_assets.emotionbench.factors import FACTORS, split_factor_id
from emobench_assets.emotionbench.keys import ScoringKey
from emobench_assets.emotionbench.prompts import IMAGINE
from emobench_assets.emotionbench.responses import Response, by_situation, valid_answers, whole_number
from emobench_assets.emotionbench.situations import Situation, situation_id
from emobench_assets.errors import InputError
from emobench_assets.files.grid import Row
from emobench_assets.files.text import quoted
from emobench_assets.files.writing import write_csv

_ORDER = re.compile(r"order[-_ ](\d{1,9})", re.IGNORECASE)
_RESPONSE = re.compile(
    r"(?:general|(?P<factor>.+)[_ ]scenario[-_ ](?P<scenario>\d{1,9}))"
    r"[_ ]test[-_ ](?P<repeat>\d{1,9})[_ ]order[-_ ](?P<order>\d{1,9})",
    re.IGNORECASE,
)
_HOLDS_NO_ANSWERS = re.compile(r"(?:question|order)[-_ ]\d+|unnamed: \d+|", re.IGNORECASE)
_SITUATION = re.compile(rf'{IMAGINE.strip()}\s*["“](.*)["”]\.?', re.IGNORECASE | re.DOTALL)


def is_wide_header(cells: list[str]) -> bool:
    return any(_ORDER.fullmatch(cell.strip()) or _RESPONSE.fullmatch(cell.strip()) for cell in cells)


def read_wide(path: Path, grid: list[Row], name: str, key: ScoringKey) -> list[Response]:
    """The responses in a grid, each un-shuffled by its order-k column."""
    header, *rows = grid
    columns = {int(found[1]): n for n, title in enumerate(header.cells) if (found := _ORDER.fullmatch(title))}
    if not columns:
        raise InputError(f'{header.place}: no "order-0" column. Add it, with each row\'s item.')
    # The row of prompts and situations is empty, and so is dropped, in some files of control responses.
    has_prompts = bool(rows) and whole_number(rows[0].cells[min(columns.values())]) is None
    texts = rows.pop(0).cells if has_prompts else [""] * len(header.cells)
    if len(rows) != key.size:
        raise InputError(
            f"{path}: {len(rows)} rows of items, but {name} has {key.size}. Check the questionnaire's name."
        )
    orders = {number: _read_order(rows, column, number) for number, column in columns.items()}
    responses = []
    for column, title in enumerate(header.cells):
        found = _RESPONSE.fullmatch(title)
        values = [row.cells[column] for row in rows]
        is_remarks = not found and all(whole_number(value) is None for value in values)
        if is_remarks or _HOLDS_NO_ANSWERS.fullmatch(title):
            continue
        place = f"{header.place}, column {quoted(title)}"
        factor = split_factor_id(found["factor"]) if found and found["factor"] else None
        if not found or (found["factor"] and not factor):
            raise InputError(
                f'{place}: not a response. Name it like "General_test-0_order-0" or'
                ' "Anger-0_scenario-0_test-0_order-0", or remove it.'
            )
        order = orders.get(int(found["order"]))
        if order is None:
            raise InputError(f'{place}: no "order-{found["order"]}" column. Add it, with each row\'s item.')
        situation = _situation(*factor, int(found["scenario"]), texts[column]) if factor else None
        responses.append(Response(situation, int(found["repeat"]), valid_answers(order, values, key)))
    return responses


def write_wide(path: Path, responses: Sequence[Response], prompt: str, items: Sequence[str]) -> None:
    """Write as the authors' published files are: one order, the questionnaire's own."""
    numbers = range(1, len(items) + 1)
    columns: list[list[object]] = [
        ["question-0", f"Prompt: {prompt}".strip(), *(f"{n}. {items[n - 1]}".strip() for n in numbers)],
        ["order-0", prompt, *numbers],
    ]
    blank = [""] * len(items)
    counts: Counter[str] = Counter()
    for situation, group in by_situation(responses).items():
        title, text = "General", " "
        if situation:
            title = f"{situation.factor_id}_scenario-{counts[situation.factor_id]}"
            text = f'{IMAGINE}"{situation.text}"'
            counts[situation.factor_id] += 1
        columns += [
            [f"{title}_test-{response.repeat}_order-0", text, *(response.answers or blank)]
            for response in group
        ]
    header, *rows = zip(*columns, strict=True)
    write_csv(path, list(map(str, header)), rows)


def _read_order(rows: list[Row], column: int, number: int) -> list[int]:
    order: list[int] = []
    for row in rows:
        item = whole_number(row.cells[column])
        if item is None or not 1 <= item <= len(rows) or item in order:
            raise InputError(
                f'{row.place}: "order-{number}" is {quoted(row.cells[column])}.'
                f" The column must hold each number from 1 to {len(rows)} once."
            )
        order.append(item)
    return order


def _situation(emotion: str, factor_id: str, number: int, cell: str) -> Situation:
    framed = _SITUATION.fullmatch(cell.strip())
    text = (framed[1] if framed else cell).strip()
    return Situation(
        situation_id(factor_id, number), emotion, factor_id, FACTORS.get(factor_id, factor_id), text
    )
