"""What every kind of task does: take a gold answer, prompt, constrain and read a reply, and score."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from emobench_assets.files.records import Record
from emobench_assets.files.text import quoted
from emobench_assets.llm.base import Form, StopReason
from emobench_assets.llm.status import split_reply

if TYPE_CHECKING:
    from emobench_assets.datasets.metrics import Metric
    from emobench_assets.store.catalog import Catalog

JOINT = Form.JOINT
"""Joins the parts of an answer to several questions: "happy + neutral"."""
Labels = tuple[str, ...]


@dataclass(frozen=True)
class ResultFormat:
    """The keys of a result file. `expected` and `predicted` have one for each part of the answer."""

    answers: str
    """What a message calls its answers."""
    clip: str
    expected: tuple[str, ...]
    predicted: tuple[str, ...]


SINGLE_ANSWER = ResultFormat("single labels", "video", ("expected_value",), ("predicted_value",))


class ReaderPrompt(NamedTuple):
    """What a second reader is told of a task."""

    choices: str
    form: Form | None
    none: str
    """Its word for a reply that gives no answer."""
    about: str = ""
    line: str = ""
    """What its reply should look like, where the form does not show that."""


class ErrorView(NamedTuple):
    """How a task's `cells` are laid out as a matrix."""

    title: str
    caption: str
    rows: Labels
    columns: Labels
    is_square: bool = True
    """Whether the columns are the model's answers, so that those like their row's are right."""


class StandIn(NamedTuple):
    """The metric that serves as a task's score until its headline metric has a value."""

    metric: str
    note: str
    """On a comparison that is made by it."""


class Task(ABC):
    """What a dataset's samples ask. A subclass is a frozen dataclass, and holds each answer as one string.

    The defaults suit a task without labels. One with labels starts from `LabelTask`. Whatever goes into a prompt
    also goes into journal keys, and may never change.
    """

    kind: ClassVar[str] = "labels"
    """Its name in messages and, for a dataset of the user's own, in the catalog."""
    has_labels: ClassVar[bool] = False
    """Whether the answer is chosen from lists, which can be reordered and voted on. It is then right or wrong."""
    has_one_label: ClassVar[bool] = False
    """Whether it is exactly one from each list, so that the labels have probabilities."""
    has_one_label_set: ClassVar[bool] = False
    """Whether all samples share those lists, so that there are scores by label."""
    has_letters: ClassVar[bool] = False
    """Whether the prompt lists the labels under letters."""
    is_judged: ClassVar[bool] = False
    """Whether a judge scores the answer against a written reference. It is then neither right nor wrong."""
    takes_lists: ClassVar[bool] = False
    """Whether a file may hold an answer as a list or an object."""
    if_unread: ClassVar[str | None] = None
    """The answer that a reply without one counts as."""
    unread_note: ClassVar[str] = ""
    """Ends the sentence "3 replies have no readable ...", where no caveat says so."""
    stand_in: ClassVar[StandIn | None] = None
    gold_title: ClassVar[str] = "Gold label"
    list_names: ClassVar[tuple[str, ...]] = ("",)
    """A title for each of the `label_lists` that has a confusion matrix of its own."""
    result_format: ClassVar[ResultFormat] = SINGLE_ANSWER
    finished: ClassVar[re.Pattern[str]] = re.compile(
        r"""(?s).*(?:[.!?\n}。！？]|: ?['"‘“][\w ]{1,40}['"’”])|.{1,60}?(?=,? because|(?:,| -) (?:the|as|it|s?he)\b)"""
    )
    """Matches the part of a reply that still counts when a token limit has cut off the rest."""

    @abstractmethod
    def gold(self, text: str) -> str | None:
        """The answer that a file's cell stands for, in its one spelling; None if it does not fit the task."""

    @abstractmethod
    def read_answer(self, text: str, prompt: str, is_whole: bool) -> str | None:
        """The answer in a reply's text, spelled as `gold` spells it. What repeats `prompt` is no answer."""

    @property
    @abstractmethod
    def metrics(self) -> Sequence[Metric]:
        """The first is the headline. Import them here, as their module loads polars."""

    @property
    def gold_advice(self) -> str:
        """What to write in place of a gold answer that does not fit."""
        return ""

    @property
    def instructions(self) -> str:
        """How a prompt of ours asks for the answer."""
        return ""

    @property
    def missing(self) -> str | None:
        """What the home lacks to score it, and how to get that."""
        return None

    def form(self) -> Form | None:
        """The replies that constrained decoding allows; None for any."""
        return None

    def read(self, reply: str, stop: StopReason, prompt: str = "") -> str | None:
        """The answer in a model's reply, if it gives one."""
        if stop not in ("stop", "length"):
            return None
        text, is_whole = self._finished_text(reply, stop)
        return self.read_answer(text, prompt, is_whole)

    def shown_answer(self, predicted: str | None, reply: str | None) -> str | None:
        """What to show as the answer, beside the reply that it was read from."""
        return predicted

    def imported(self, text: str) -> str | None:
        """The answer that a prediction in a result file stands for. Unless that is one label, it may be a reply."""
        return self.gold(text) or (None if self.has_one_label else self.read(text, "stop"))

    def written_parts(self, text: str) -> Sequence[str]:
        """The labels or codes in a file's cell, as they are written."""
        return (text,)

    def check_cell(self, record: Record, text: str) -> None:
        """Raises an InputError with the place if a gold answer or a prediction could be misread."""
        return

    def parts(self, answer: str) -> Sequence[str]:
        """The labels in an answer."""
        return (answer,)

    def joined(self, parts: Iterable[str]) -> str:
        """The answer with these `parts`."""
        return "".join(parts)

    @property
    def has_confusion(self) -> bool:
        return self.has_one_label and self.has_one_label_set

    @property
    def error_view(self) -> ErrorView | None:
        """What it has in place of a confusion matrix."""
        return None

    def cells(self, expected: str, predicted: str | None) -> Iterable[tuple[str, str | None]]:
        """The rows and columns in which a sample counts, in the confusion matrix or the `error_view`."""
        return [(expected, predicted)]

    @property
    def answers(self) -> list[str]:
        """Every way to take one label from each list."""
        return list(map(JOINT.join, product(*self.label_lists)))

    def spellings(self, prompt: str) -> list[Sequence[tuple[str, str]]]:
        """For each of the `label_lists`, pairs of some words and the label that they name in a reply."""
        return []

    @property
    def label_lists(self) -> tuple[Labels, ...]:
        """The labels of each question that a sample asks."""
        return ()

    @property
    def labels(self) -> Labels:
        """The answers that all samples share."""
        return self.label_lists[0] if self.label_lists else ()

    def with_lists(self, lists: Sequence[Sequence[str]]) -> Self:
        """The task with other `label_lists`: a sample's own, or those of another order."""
        return self

    def lists_in(self, prompt: str, words: str) -> tuple[Labels, ...]:
        """The `label_lists` in the order in which a prompt shows them. `words` are the sample's own."""
        return self.label_lists

    def reordered(self, prompt: str, words: str, order: int) -> str:
        """The prompt with each list of labels in another order."""
        return prompt

    def text_for_reader(self, reply: str, prompt: str) -> str | None:
        """What a second reader is shown of a reply that `read` could not read; None to ask it nothing."""
        return None

    def reader_prompt(self) -> ReaderPrompt:
        """Needed only with `text_for_reader`."""
        raise NotImplementedError

    def read_reader(self, reply: str, stop: StopReason) -> tuple[str | None, bool]:
        """The answer that a second reader reports, and whether it says that there is none."""
        return self.read(reply, stop), self.reader_prompt().none in split_reply(reply).answer.lower()

    def _finished_text(self, reply: str, stop: StopReason) -> tuple[str, bool]:
        """The reply without its reasoning or an unfinished end, and whether that is all of it."""
        parts = split_reply(reply)
        if stop != "length" or parts.has_ended:
            return parts.answer, True
        found = self.finished.match(parts.answer)
        return found[0] if found else "", False


class UserTask(Task):
    """A kind of task that a dataset of the user's own may have."""

    flag: ClassVar[str]
    """The keyword of `add_dataset` that chooses it, which is also a flag of `data add dataset`."""
    flag_options: ClassVar[Mapping[str, Any]]
    """For argparse's `add_argument`."""
    question: ClassVar[str]
    """The prompt's default question, in which {what} is "clip" or "text"."""

    @classmethod
    def defined(cls, labels: Sequence[str], values: Sequence[str]) -> Self:
        """The task of a dataset with these labels. `values` followed the flag, as a scale's ends would."""
        return cls()

    @classmethod
    def question_for(cls, column: str) -> str | None:
        """A better default question, where the name of the gold answers' column suggests one."""
        return None

    def in_home(self, catalog: Catalog) -> Self:
        """The task with the other data that its metrics need."""
        return self

    def gold_cell(self, record: Record, column: str) -> str:
        """The gold answer in a record of the user's file. Raises an InputError with the place if there is none."""
        if (gold := self.gold(text := record.text(column).strip())) is None:
            raise record.error(
                f"{quoted(text)} in {quoted(column)} does not fit the task. {self.gold_advice}".strip()
            )
        return gold
