"""A filled-in questionnaire as a result file holds it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from emobench_assets.emotionbench.keys import ScoringKey
from emobench_assets.emotionbench.situations import Situation, text_key

_WHOLE_NUMBER = re.compile(r"([-+]?\d{1,9})(?:[.,]0+)?")


@dataclass(frozen=True)
class Response:
    situation: Situation | None
    """None for a control response."""
    repeat: int
    answers: list[int] | None
    """In the questionnaire's own order; None for a blank or invalid response."""


def whole_number(value: object) -> int | None:
    """A number as JSON or a spreadsheet writes it: 3, "3", 3.0 or "3,0"."""
    found = _WHOLE_NUMBER.fullmatch(str(value).strip())
    return int(found[1]) if found else None


def valid_answers(items: Sequence[int | None], values: Iterable[object], key: ScoringKey) -> list[int] | None:
    """The items' values in the questionnaire's own order, unless any is missing or out of range."""
    by_item = dict(zip(items, map(whole_number, values), strict=True))
    found = (by_item.get(item) for item in range(1, key.size + 1))
    answers = [answer for answer in found if answer is not None and answer in key.valid_scores]
    return answers if len(answers) == len(items) == key.size else None


def with_one_spelling(responses: Sequence[Response]) -> list[Response]:
    """Give each situation the first of its spellings in the file, which may differ in apostrophes or spaces."""
    spellings: dict[tuple[str, str, str], Situation] = {}
    first = {
        situation: spellings.setdefault(
            (situation.situation_id, situation.factor_id, text_key(situation.text)), situation
        )
        for situation in by_situation(responses)
        if situation
    }
    return [replace(each, situation=each.situation and first[each.situation]) for each in responses]


def with_distinct_repeats(responses: Sequence[Response]) -> list[Response]:
    """Keep the file's repeat numbers, but count from 0 for a situation that has one of them twice."""
    groups: dict[tuple[str, str] | None, list[int]] = defaultdict(list)
    for index, response in enumerate(responses):
        situation = response.situation
        # By text, as an import matches them.
        name = (
            (situation.factor_id, text_key(situation.text) or situation.situation_id) if situation else None
        )
        groups[name].append(index)
    numbered = list(responses)
    for indices in groups.values():
        if len({responses[index].repeat for index in indices}) < len(indices):
            for repeat, index in enumerate(indices):
                numbered[index] = replace(responses[index], repeat=repeat)
    return numbered


def by_situation(responses: Iterable[Response]) -> dict[Situation | None, list[Response]]:
    groups: dict[Situation | None, list[Response]] = defaultdict(list)
    for response in responses:
        groups[response.situation].append(response)
    return groups
