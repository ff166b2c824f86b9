"""EQ-Bench v2 (Paech): how strongly a character would feel each of four emotions, from 0 to 10."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from emobench_assets.datasets.gold import gold_key
from emobench_assets.datasets.tasks.base import ErrorView, Labels, Task
from emobench_assets.llm.base import Form, Slot

if TYPE_CHECKING:
    from emobench_assets.datasets.metrics import Metric, Scoring

_STEPS = tuple(map(str, range(11)))
_SCORED = re.compile(
    r"""(?<!\w)([^\W\d]\w{0,40})["'*_ ]{0,4}(?:[:=|：]| - )["'*_<\[ \t]{0,5}(-?\d{1,9}(?:\.\d{1,9})?)"""
    r"(?!\d|\.\d| ?(?:[-–]|to|or) ?\d| ?/ ?(?!10\b)\d)"
)
_WEIGHT = 0.7477
"""The author chose it so that answering at random scores 0."""
_LOWEST = 1 - _WEIGHT * 4


@dataclass(frozen=True)
class Intensities(Task):
    """An answer reads "Proud: 7, Hurt: 0, ...". `with_lists` gives the task an item's emotions."""

    emotions: Labels = ()

    kind = "EQ-Bench"
    takes_lists = True
    unread_note = "scores. Such a reply counts as 0 in eq_bench."
    gold_title = "Reference"
    finished = re.compile(r"(?s).*(?:\d(?=[^\d.])|\n)")

    @property
    def metrics(self) -> Sequence[Metric]:
        from emobench_assets.datasets.metrics import ANSWERED, Summed, each_pair
        from emobench_assets.stats.estimators import Estimator

        def guessing(scoring: Scoring) -> float:
            return 0.0

        shared = each_pair(item_score), Estimator(low=_LOWEST), guessing
        return (
            Summed("eq_bench", *shared, is_mean=True),
            Summed("eq_bench_answered", *shared, needs=ANSWERED, is_in_drift=False),
        )

    def with_lists(self, lists: Sequence[Sequence[str]]) -> Self:
        return replace(self, emotions=tuple(lists[0]))

    def gold(self, text: str) -> str | None:
        """The text must score exactly the item's emotions. Of two scores for one, the first counts."""
        scores = dict(reversed([(name.lower(), gold_key(score)) for name, score in _SCORED.findall(text)]))
        found = [(name, scores.get(name.lower())) for name in self.emotions]
        if not 0 < len(found) == len(scores) or not all(
            score and 0 <= float(score) <= 10 for _, score in found
        ):
            return None
        return ", ".join(f"{name}: {score}" for name, score in found)

    @property
    def gold_advice(self) -> str:
        return 'Give each of the item\'s four emotions a score from 0 to 10, as in "Proud: 7".'

    def form(self) -> Form:
        slots = (
            Slot("\n" * bool(place) + f"{name}: ", _STEPS, name, is_number=True)
            for place, name in enumerate(self.emotions)
        )
        return Form(tuple(slots))

    def read_answer(self, text: str, prompt: str, is_whole: bool) -> str | None:
        """From the first part that has scores: a first pass that lacks an emotion is not made up from the revision."""
        passes = re.split(r"(?i)critique|revised scores", text)
        first = next(filter(_SCORED.search, passes), "")
        unexplained = next(filter(_SCORED.search, re.split(r"(?i)explanation", first)), "")
        return self.gold(unexplained) or self.gold(first)

    def imported(self, text: str) -> str | None:
        return self.read(text, "stop")

    def cells(self, expected: str, predicted: str | None) -> Iterable[tuple[str, str | None]]:
        gold = [str(round(score)) for score in _scores(expected)]
        given = [str(round(score)) for score in _scores(predicted)] if predicted else [None] * len(gold)
        return zip(gold, given, strict=True)

    @property
    def error_view(self) -> ErrorView:
        caption = "Each item counts once for each of its four emotions."
        return ErrorView("Reference scores against the model's", caption, _STEPS, _STEPS)


def item_score(predicted: str, expected: str) -> float:
    """As a share of the 10 that a perfect answer gets. It can be negative."""

    def penalty(distance: float) -> float:
        return 6.5 / (1 + math.exp(-1.2 * (distance - 4))) if 0 < distance <= 5 else distance

    pairs = zip(_scores(predicted), _scores(expected), strict=True)
    return 1 - _WEIGHT * sum(penalty(abs(given - gold)) for given, gold in pairs) / 10


def _scores(answer: str) -> list[float]:
    return [float(part.rpartition(" ")[2]) for part in answer.split(", ")]
