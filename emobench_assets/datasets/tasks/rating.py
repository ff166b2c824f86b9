"""A number on a scale, such as EmoBank's valence from 1 to 5. The metrics leave out the replies with no answer."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Self

from emobench_assets.datasets.gold import gold_key, number_in
from emobench_assets.datasets.tasks.base import ErrorView, ReaderPrompt, StandIn, UserTask
from emobench_assets.errors import InputError
from emobench_assets.files.grid import field_name
from emobench_assets.llm.base import Form, Slot
from emobench_assets.llm.status import split_reply

if TYPE_CHECKING:
    from emobench_assets.datasets.metrics import Metric

_LARGEST_END, _MOST_OPTIONS, _MOST_BINS = 10**6, 101, 11
_NO_ANSWER = "none"

_QUESTIONS = {
    "v|valence|sentiment|pleasure": "How positive is the feeling that this expresses? The lowest rating is very"
    " negative, and the highest very positive.",
    "a|arousal|activation": "How excited is the feeling that this expresses? The lowest rating is very calm, and the"
    " highest very excited.",
    "d|dominance": "How much in control does the speaker feel? The lowest rating is very submissive, and the"
    " highest very dominant.",
    "intensity": "How strong is the feeling that this expresses? The lowest rating is very weak, and the highest"
    " very strong.",
}
"""By the names of the columns that they suit."""


@dataclass(frozen=True)
class Rating(UserTask):
    low: Decimal
    high: Decimal

    stand_in = StandIn("mae", "Compared by the mean absolute error, as a side's ratings are all the same.")
    gold_title = "Gold rating"
    finished = re.compile(r"(?s).*(?:[.!?](?= )|\D[.!?]|[\n}。])")

    kind = "ratings"
    flag = "rating"
    flag_options: ClassVar = {
        "nargs": 2,
        "metavar": ("LOW", "HIGH"),
        "help": "the answer is a number in this range (default: a label)",
    }
    question = "How would you rate the emotion in this {what}?"

    @classmethod
    def defined(cls, labels: Sequence[str], values: Sequence[str]) -> Self:
        ends = [end for end in map(number_in, values) if end is not None]
        if not (len(ends) == len(values) == 2 and -_LARGEST_END <= ends[0] < ends[1] <= _LARGEST_END):
            raise InputError(
                f"--rating takes the lowest rating and then the highest, within {_LARGEST_END:,} of 0, as in"
                f" --rating 1 5. It was given: {' '.join(values)}."
            )
        return cls(*ends)

    @classmethod
    def question_for(cls, column: str) -> str | None:
        words = re.split(r"[\W_]+", field_name(column))
        named = "_".join(word for word in words if word not in ("mean", "avg", "score", "rating"))
        return next((question for names, question in _QUESTIONS.items() if re.fullmatch(names, named)), None)

    @property
    def metrics(self) -> Sequence[Metric]:
        from emobench_assets.datasets.rating_scores import rating_metrics

        return rating_metrics(float(self.low), float(self.high))

    def gold(self, text: str) -> str | None:
        number = number_in(text)
        return gold_key(str(number)) if number is not None and self.low <= number <= self.high else None

    @property
    def gold_advice(self) -> str:
        return f"Give a number from {self.low} to {self.high}."

    @property
    def instructions(self) -> str:
        return f"Reply with one number from {self.low} to {self.high}, which may have decimals, and nothing else."

    def form(self) -> Form:
        return Form((Slot("", self._options, "rating", is_number=True),))

    def read_answer(self, text: str, prompt: str, is_whole: bool) -> str | None:
        from emobench_assets.datasets.rating_reader import read_rating

        if exact := self.gold(text):
            return exact
        found = read_rating(text, float(self.low), float(self.high), prompt)
        return None if found is None else gold_key(str(found))

    def imported(self, text: str) -> str | None:
        """A regressor's output may overshoot the scale a little, and counts as it is."""
        margin = (self.high - self.low) / 4
        return Rating(self.low - margin, self.high + margin).gold(text) or self.read(text, "stop")

    def cells(self, expected: str, predicted: str | None) -> Iterable[tuple[str, str | None]]:
        return [(self._rounded(expected), predicted and self._rounded(predicted))]

    @property
    def error_view(self) -> ErrorView:
        first, last = (int(Decimal(self._rounded(str(end))) / self._bin) for end in (self.low, self.high))
        bins = tuple(gold_key(str(self._bin * place)) for place in range(first, last + 1))
        caption = f"Both are rounded to the nearest {gold_key(str(self._bin))}."
        return ErrorView("Gold ratings against the model's", caption, bins, bins)

    def text_for_reader(self, reply: str, prompt: str) -> str:
        return split_reply(reply).answer

    def reader_prompt(self) -> ReaderPrompt:
        form = Form((Slot('{"rating": "', (*self._options, _NO_ANSWER), "rating"),), '"}')
        return ReaderPrompt(f"The choices are the numbers from {self.low} to {self.high}.", form, _NO_ANSWER)

    @cached_property
    def _options(self) -> tuple[str, ...]:
        """The ends, and the multiples of the smallest power of ten that gives few enough."""
        step = self._step(_MOST_OPTIONS, (1,))
        inner = (step * n for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1))
        return tuple(dict.fromkeys(gold_key(str(value)) for value in (self.low, *inner, self.high)))

    @cached_property
    def _bin(self) -> Decimal:
        return self._step(_MOST_BINS, (1, 2, 5))

    def _step(self, most: int, digits: Sequence[int]) -> Decimal:
        least = (self.high - self.low) / (most - 1)
        steps = (Decimal(digit).scaleb(least.adjusted() + power) for power in (0, 1) for digit in digits)
        return next(step for step in steps if step >= least)

    def _rounded(self, rating: str) -> str:
        on_scale = min(max(Decimal(rating), self.low), self.high)
        return gold_key(str(math.floor(on_scale / self._bin + Decimal("0.5")) * self._bin))
