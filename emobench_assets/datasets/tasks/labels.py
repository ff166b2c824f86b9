"""What the kinds of task with labels share: finding a label in a reply, and reordering a prompt's lists."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from emobench_assets.datasets.label_order import as_listed, with_list_permuted
from emobench_assets.datasets.options import Synonyms, lettered_in, options_of
from emobench_assets.datasets.plain_text import fold, tidy, without_echoes
from emobench_assets.datasets.tasks.base import JOINT, Labels, ReaderPrompt, Task
from emobench_assets.llm.base import Form, Slot, StopReason
from emobench_assets.llm.status import split_reply, visible_text

if TYPE_CHECKING:
    from emobench_assets.datasets.label_reader import Question
    from emobench_assets.datasets.metrics import Metric

_ONE_FIELD = re.compile(r"""\{['"](?:emotion|label|answer)['"]: ?(?:'(?P<bare>[^']*)'|(?P<json>".*"))\}""")
_NONE = "none"
_SAYS_NONE = re.compile(rf"(?:\A|[:=])\W{{0,9}}{_NONE}\b", re.IGNORECASE)


class LabelTask(Task):
    """One label from each of `label_lists`. The label reader is imported late, as its patterns are slow to compile."""

    has_labels = True
    has_one_label = True
    has_one_label_set = True
    unread_note = "label. Such a reply counts as wrong."
    synonyms: Synonyms = ()

    @property
    def metrics(self) -> Sequence[Metric]:
        from emobench_assets.datasets.label_scores import one_label_metrics
        from emobench_assets.datasets.probabilities import probability_metrics

        return [*one_label_metrics(len(self.labels)), *probability_metrics()]

    def spellings(self, prompt: str) -> list[Sequence[tuple[str, str]]]:
        return [question.options.spellings for question in self._questions(prompt)]

    def read_answer(self, text: str, prompt: str, is_whole: bool) -> str | None:
        from emobench_assets.datasets.label_reader import only_label, read_labels

        lists, exact = self.label_lists, _unwrapped(text)
        if len(lists) == 1 and exact in lists[0]:
            return exact
        questions = self._questions(prompt)
        if len(questions) == 1:
            # A letter, alone or with its choice.
            named = set(map(questions[0].options.exact.get, exact.split(") ", 1)))
            if len(named) == 1 and (label := named.pop()):
                return label
        text = tidy(text)
        if len(questions) == 1 and (label := only_label(text, questions[0].options)):
            return label
        prompt = fold(prompt)
        labels = questions and read_labels(_unechoed(text, prompt, questions), questions, prompt, is_whole)
        return JOINT.join(labels) if labels else None

    def lists_in(self, prompt: str, words: str) -> tuple[Labels, ...]:
        return tuple(as_listed(prompt, words, labels) for labels in self.label_lists)

    def reordered(self, prompt: str, words: str, order: int) -> str:
        for labels in self.label_lists:
            prompt = self._reordered_list(prompt, words, labels, order)
        return prompt

    def text_for_reader(self, reply: str, prompt: str) -> str | None:
        """The reply's answer with "…" for what repeats the prompt; None if it says nothing else."""
        answer = split_reply(reply).answer
        text = tidy(answer)
        unechoed = _unechoed(text, fold(prompt), self._questions(prompt))
        if unechoed == text:
            return answer
        return unechoed if re.search(r"\w", unechoed) else None

    def reader_prompt(self) -> ReaderPrompt:
        fields: Mapping[str, Labels] = {
            f"{name} label".strip(): labels
            for name, labels in zip(self.list_names, self.label_lists, strict=True)
        }
        slots = tuple(
            Slot(("', " if place else "{") + f"'{name}': '", (*labels, _NONE), name.split()[0])
            for place, (name, labels) in enumerate(fields.items())
        )
        choices = (f"The choices for the {name}: {', '.join(labels)}." for name, labels in fields.items())
        return ReaderPrompt("\n".join(choices), Form(slots, "'}"), _NONE, about=" about a clip")

    def read_reader(self, reply: str, stop: StopReason) -> tuple[str | None, bool]:
        # Read as if cut off, so that only a label given in so many words counts, and no description.
        label = self.read_answer(self._finished_text(reply, stop)[0], "", is_whole=False)
        return label, bool(_SAYS_NONE.search(visible_text(reply)))

    def _reordered_list(self, prompt: str, words: str, labels: Labels, order: int) -> str:
        return with_list_permuted(prompt, words, labels, order)

    def _lettered(self, prompt: str, labels: Labels) -> Iterable[tuple[str, str]]:
        """Each letter that a reply may give, with the text that it stands for."""
        return lettered_in(prompt)

    def _question_key(self, number: int) -> str:
        """A pattern for what a reply calls a question. They count from 1."""
        return f"(?:answer|question|q|问题|答案) ?{number}"

    def _questions(self, prompt: str) -> list[Question]:
        from emobench_assets.datasets.label_reader import Question

        return [
            Question(
                options_of(labels, self.synonyms, tuple(self._lettered(prompt, labels))),
                self._question_key(number),
            )
            for number, labels in enumerate(self.label_lists, 1)
        ]


def _unwrapped(text: str) -> str:
    """The value of a reply that is just the field that prompts ask for; else the reply."""
    if field := _ONE_FIELD.fullmatch(text):
        with suppress(ValueError):
            return str(json.loads(field["json"]) if field["json"] else field["bare"])
    return text


def _unechoed(text: str, prompt: str, questions: Sequence[Question]) -> str:
    from emobench_assets.datasets.label_reader import is_only_answers

    return without_echoes(text, prompt, partial(is_only_answers, questions=questions)) if prompt else text
