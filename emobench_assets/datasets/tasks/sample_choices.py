"""Multiple choice: each sample has its own options, which the prompt lists under letters."""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from statistics import fmean
from string import ascii_lowercase
from typing import TYPE_CHECKING, ClassVar

from emobench_assets.datasets.gold import gold_key
from emobench_assets.datasets.options import listed
from emobench_assets.datasets.tasks.base import JOINT, Labels
from emobench_assets.datasets.tasks.choice import Choice
from emobench_assets.files.records import Record
from emobench_assets.files.text import quoted

if TYPE_CHECKING:
    from emobench_assets.datasets.metrics import Metric, Scoring


@dataclass(frozen=True)
class SampleChoices(Choice):
    """The dataset's task has no options. `with_lists` gives it a sample's."""

    has_one_label_set = False
    has_letters = True
    kind = "choices"
    flag = "choices"
    flag_options: ClassVar = {
        "metavar": "COLUMN",
        "help": 'multiple choice: the column with each sample\'s own choices, as ["a", "b"] or a|b'
        " (default: the same labels for all)",
    }
    question = "Which choice fits best?"

    @property
    def metrics(self) -> Sequence[Metric]:
        from emobench_assets.datasets.metrics import accuracies
        from emobench_assets.datasets.probabilities import probability_metrics

        return [*accuracies(_baselines), *probability_metrics()]

    def gold_cell(self, record: Record, column: str) -> str:
        """The choice that the column gives, by its text or its letter."""
        label, choices = record.text(column).strip(), self.labels
        by_letter = dict(zip(ascii_lowercase, choices, strict=False))
        by_text = {gold_key(choice): choice for choice in reversed(choices)}
        if found := label if label in choices else (by_letter | by_text).get(gold_key(label)):
            return found
        why = " A number could count from 0 or from 1." if gold_key(label).isdigit() else ""
        raise record.error(
            f"{quoted(label)} in {quoted(column)} is none of this sample's choices.{why}"
            " Give the choice's text or letter."
        )

    @property
    def instructions(self) -> str:
        letters = self.letters(self.labels)
        what = "the letter of one choice" if letters else "one of these choices"
        return f"Choices:\n{listed(self.labels, letters)}\n\nReply with {what}, and nothing else."

    def _lettered(self, prompt: str, labels: Labels) -> Iterable[tuple[str, str]]:
        return zip(self.letters(labels), labels, strict=False)


def _baselines(scoring: Scoring) -> dict[str, float]:
    """The accuracy of guessing, and of always giving the best letter. An import's choices may be unknown."""
    known = [
        (json.loads(text), gold)
        for text, gold in scoring.samples.select("choices", "expected").drop_nulls().rows()
    ]
    if not known:
        return {}
    right = Counter(
        places
        for lists, gold in known
        for places, answer in zip(
            product(*(range(len(options)) for options in lists)), product(*lists), strict=True
        )
        if JOINT.join(answer) == gold
    )
    return {
        "chance": fmean(1 / math.prod(map(len, lists)) for lists, _ in known),
        "majority": max(right.values(), default=0) / len(known),
    }
