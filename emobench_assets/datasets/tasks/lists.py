"""What the kinds of task share whose answer is a list: its one spelling, and what a model found, missed and added."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache

from emobench_assets.datasets.options import label_key
from emobench_assets.datasets.tasks.base import ErrorView

EMPTY = "(none)"
"""The answer with nothing in it. No answer at all is None."""
FOUND, MISSED, ADDED = OUTCOMES = "found", "missed", "added"
NOTHING = re.compile(
    r"\W*+(?:none(?: of (?:them|these|the \w+))?|no (?:label|emotion)s?)?(?: appl(?:y|ies)| fits?)?\W*", re.I
)
_BETWEEN = ", "


def spelled(items: Iterable[str]) -> str:
    return _BETWEEN.join(sorted(set(items), key=label_key)) or EMPTY


@lru_cache(maxsize=4096)
def items_of(answer: str) -> tuple[str, ...]:
    return () if answer == EMPTY else tuple(answer.split(_BETWEEN))


def outcomes(gold: Collection[str], given: Collection[str]) -> Iterator[tuple[str, str]]:
    for item in {*gold, *given}:
        yield item, ADDED if item not in gold else FOUND if item in given else MISSED


def outcomes_view(rows: Iterable[str], what: str) -> ErrorView:
    caption = (
        f"For each {what}: the samples in which the model found it, those in which it missed it, and those to which"
        " it wrongly added it. A reply that could not be read misses all."
    )
    return ErrorView("Found, missed and added", caption, tuple(rows), OUTCOMES, is_square=False)
