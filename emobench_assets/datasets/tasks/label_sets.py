"""Any number of the labels that the prompt lists, as in GoEmotions. A reply with no answer counts as the empty set."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from statistics import fmean
from typing import TYPE_CHECKING, ClassVar, Self

from emobench_assets.datasets.gold import gold_key
from emobench_assets.datasets.options import listed
from emobench_assets.datasets.tasks import lists
from emobench_assets.datasets.tasks.base import ErrorView, ReaderPrompt, Task
from emobench_assets.datasets.tasks.choice import Choice
from emobench_assets.errors import InputError
from emobench_assets.files.records import Record
from emobench_assets.files.text import quoted
from emobench_assets.llm.base import Form, Slot, StopReason

if TYPE_CHECKING:
    from emobench_assets.datasets.metrics import Metric, Scoring

_SEPARATORS = re.compile(r"[,;|，；、]")
# As numpy prints a list: [4 27], ['anger' 'joy'].
_IN_A_CELL = re.compile(rf"""{_SEPARATORS.pattern}|(?<=['"])\s+(?=['"])""")
_CODES = re.compile(r"\s*\d+\.?0*(?:\s+\d+\.?0*)+\s*")
_BRACKETED = re.compile(r"\[(.*)\]|\{(.*)\}|\(([^()]*)\)", re.DOTALL)
_BY_LABEL = re.compile(r"""\{(?:\s*['"][^'"]*['"]:\s*[01](?:\.0)?,?)+\s*\}""")
_NO_ANSWER = "no answer"


@dataclass(frozen=True)
class LabelSet(Choice):
    has_one_label = False
    takes_lists = True
    if_unread = lists.EMPTY
    unread_note = "set of labels. Such a reply counts as the empty set."
    gold_title = "Gold labels"

    kind = "sets of labels"
    flag = "multi_label"
    flag_options: ClassVar = {
        "action": "store_true",
        "help": "the answer is a set of labels: a list, or labels or codes with commas, semicolons or bars between"
        " them; goes with --labels",
    }
    question = "Which labels fit this {what}?"

    @classmethod
    def defined(cls, labels: Sequence[str], values: Sequence[str]) -> Self:
        for label in (label for label in labels if _SEPARATORS.search(label) or label == lists.EMPTY):
            raise InputError(
                f"In a set, {quoted(label)} could not be told from other labels. Give it another name."
            )
        return super().defined(labels, values)

    @property
    def metrics(self) -> Sequence[Metric]:
        from emobench_assets.datasets.label_scores import Labelling, LabelScore, commonest_answer
        from emobench_assets.datasets.metrics import Accuracy, Summed
        from emobench_assets.stats.label_counts import macro, micro

        labelling = Labelling(len(self.labels), self.parts)
        return (
            LabelScore("macro_f1", labelling, macro, "f1_score"),
            LabelScore("micro_f1", labelling, micro, "f1_score"),
            Summed(
                "jaccard",
                _jaccard,
                chance=partial(self._guessing, None),
                usual_answer=commonest_answer,
                is_mean=True,
            ),
            Accuracy("accuracy", self._exact_baselines, self.if_unread),
        )

    def written_parts(self, text: str) -> list[str]:
        text = text.strip()
        if found := _BRACKETED.fullmatch(text):
            text = "" if text == lists.EMPTY else found[found.lastindex or 0]
        items = text.split() if _CODES.fullmatch(text) else _IN_A_CELL.split(text)
        return [bare for item in items if (bare := item.strip().strip("'\"").strip())]

    def check_cell(self, record: Record, text: str) -> None:
        keys = list(map(gold_key, self.written_parts(text)))
        is_vector = len(set(keys)) < len(keys) and set(keys) <= {"0", "1", "true", "false"}
        if is_vector or _BY_LABEL.fullmatch(text.strip()):
            raise record.error(
                f"{quoted(text)} seems to have a 0 or 1 for each label. List only the labels or codes that fit."
            )

    def parts(self, answer: str) -> Sequence[str]:
        return lists.items_of(answer)

    def joined(self, parts: Iterable[str]) -> str:
        return lists.spelled(parts)

    def gold(self, text: str) -> str | None:
        labels = [self._by_key.get(gold_key(part)) for part in self.written_parts(text)]
        if None in labels:
            return lists.EMPTY if lists.NOTHING.fullmatch(text) else None
        return lists.spelled(filter(None, labels))

    def gold_cell(self, record: Record, column: str) -> str:
        if not record.has_list(column) and record.optional_text(column) is None:
            raise record.error(
                f"{quoted(column)} is empty. Fill it in, write [] for a sample with no label, or remove the record."
            )
        return super().gold_cell(record, column)

    @property
    def gold_advice(self) -> str:
        return f"Use any of these, with commas between them: {', '.join(self.labels)}."

    @property
    def instructions(self) -> str:
        return (
            f"Labels:\n{listed(self.labels)}\n\nReply with all the labels that fit, exactly as they are written and"
            f" with commas between them, and nothing else. If no label fits, reply {self._none}."
        )

    def form(self) -> Form:
        return Form((Slot("", self.labels, "labels", if_empty=self._none),))

    def read_answer(self, text: str, prompt: str, is_whole: bool) -> str | None:
        from emobench_assets.datasets.set_reader import read_set

        if is_whole and re.search(r"\w|\[\s*\]", text) and (exact := self.gold(text)):
            return exact
        found = read_set(text, self.labels, prompt, is_whole)
        return None if found is None else lists.spelled(found)

    def cells(self, expected: str, predicted: str | None) -> Iterable[tuple[str, str]]:
        return lists.outcomes(self.parts(expected), self.parts(predicted or lists.EMPTY))

    @property
    def error_view(self) -> ErrorView:
        return lists.outcomes_view(self.labels, "label")

    def reader_prompt(self) -> ReaderPrompt:
        choices = f"The choices, of which the reply may give several:\n{listed(self.labels)}"
        form = Form((Slot("", (*self.labels, _NO_ANSWER), "labels", if_empty=self._none),))
        return ReaderPrompt(
            choices, form, _NO_ANSWER, line=f"the choices with commas between them, or {self._none}"
        )

    def read_reader(self, reply: str, stop: StopReason) -> tuple[str | None, bool]:
        return Task.read_reader(self, reply, stop)

    @property
    def _none(self) -> str:
        return "[]" if "none" in self._by_key else "none"

    @cached_property
    def _by_key(self) -> dict[str, str]:
        return {gold_key(label): label for label in self.labels}

    def _guessing(self, size: int | None, scoring: Scoring) -> float:
        """The chance that one label at random is in the gold set, where that has `size` labels, over its size."""
        sizes = (len(self.parts(gold)) for gold in scoring.expected)
        return fmean(found == size if size else found > 0 for found in sizes) / len(self.labels)

    def _exact_baselines(self, scoring: Scoring) -> dict[str, float]:
        from emobench_assets.datasets.label_scores import commonest_answer

        share = scoring.expected.count(scoring.once(commonest_answer)) / len(scoring.expected)
        return {"chance": self._guessing(1, scoring), "majority": share}


def _jaccard(scoring: Scoring) -> list[float]:
    def overlap(gold: str, given: str | None) -> float:
        first, second = set(lists.items_of(gold)), set(lists.items_of(given or lists.EMPTY))
        return len(first & second) / len(first | second) if first or second else 1.0

    return list(map(overlap, scoring.expected, scoring.predicted))
