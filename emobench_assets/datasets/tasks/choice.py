"""One of the labels that the prompt lists. They may be any words."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import count, product
from typing import ClassVar, Self

from emobench_assets.datasets.gold import gold_key
from emobench_assets.datasets.label_order import permuted
from emobench_assets.datasets.options import folded, label_key, letters_of, listed
from emobench_assets.datasets.tasks.base import JOINT, Labels, ReaderPrompt, UserTask
from emobench_assets.datasets.tasks.labels import LabelTask
from emobench_assets.files.records import Record
from emobench_assets.llm.base import Form, Slot, StopReason
from emobench_assets.llm.status import split_reply


@dataclass(frozen=True)
class Choice(LabelTask, UserTask):
    options: tuple[Labels, ...] = ()
    """Those of each question."""
    keys: tuple[str, ...] = ()
    """Each question's field, where the prompt asks for a JSON object."""

    kind = "labels"
    flag = "labels"
    flag_options: ClassVar = {
        "metavar": "NAME",
        "nargs": "+",
        "action": "extend",
        "help": "all the labels, also those that no sample has; if the file has the codes 0, 1, ..., they count"
        " into this list, and 1=ironic 2=literal names any other codes (default: the labels in the file)",
    }
    question = "Which label fits this {what} best?"

    @classmethod
    def defined(cls, labels: Sequence[str], values: Sequence[str]) -> Self:
        return cls((tuple(labels),) if labels else ())

    @property
    def label_lists(self) -> tuple[Labels, ...]:
        return self.options

    def with_lists(self, lists: Sequence[Sequence[str]]) -> Self:
        return replace(self, options=tuple(map(tuple, lists)))

    def lists_in(self, prompt: str, words: str) -> tuple[Labels, ...]:
        return self.options

    def letters(self, options: Labels) -> Sequence[str]:
        return letters_of(options) if self.has_letters else ""

    def gold(self, text: str) -> str | None:
        """Any text will do while the options are unknown, as for an imported record that has no sample."""
        if not self.options:
            return text.strip()
        by_spelling, by_key = _spellings(self)
        return by_spelling.get(label_key(text)) or by_key.get(gold_key(text))

    def gold_cell(self, record: Record, column: str) -> str:
        """A list is given as a cell would hold it, so that every format meets the same rules for labels."""
        return (record.with_lists_as_text() if record.has_list(column) else record).text(column).strip()

    @property
    def gold_advice(self) -> str:
        return f"Use one of: {JOINT.join(map(', '.join, self.options))}."

    @property
    def instructions(self) -> str:
        return (
            f"Labels:\n{listed(self.labels)}\n\n"
            "Reply with one of these labels, exactly as it is written, and nothing else."
        )

    def form(self) -> Form:
        """The option or its letter, alone or in a JSON object."""
        allowed = [tuple(self.letters(options) or options) for options in self.options]
        if not self.keys:
            return Form(tuple(Slot("", options) for options in allowed))
        slots = (
            Slot(('", ' if place else "{") + f'"{key}": "', options, key)
            for place, (key, options) in enumerate(zip(self.keys, allowed, strict=False))
        )
        return Form(tuple(slots), '"}')

    def text_for_reader(self, reply: str, prompt: str) -> str:
        return split_reply(reply).answer

    def reader_prompt(self) -> ReaderPrompt:
        task, none = self._with_none()
        choices = (
            f"The choices for {key}:\n{listed(options, task.letters(options))}"
            for key, options in zip(task.keys, task.options, strict=True)
        )
        return ReaderPrompt("\n\n".join(choices), task.form(), none)

    def read_reader(self, reply: str, stop: StopReason) -> tuple[str | None, bool]:
        task, none = self._with_none()
        label = task.read(reply, stop)
        return label, none in (label or "").split(JOINT)

    def _with_none(self) -> tuple[Self, str]:
        """The second reader's task, in which each question has one more option for no answer; and that option."""
        taken = {folded(option) for options in self.options for option in options}
        none = next(word for n in count(1) if (word := "no answer" + (f" {n}" if n > 1 else "")) not in taken)
        lists = tuple((*options, none) for options in self.options)
        return replace(self, options=lists, keys=self.keys or ("answer",)), none

    def _reordered_list(self, prompt: str, words: str, labels: Labels, order: int) -> str:
        """Letters stay in place."""
        before, found, after = prompt.rpartition(listed(labels, letters := self.letters(labels)))
        if found:
            return before + listed(permuted(labels, order), letters) + after
        return super()._reordered_list(prompt, words, labels, order)


@lru_cache(maxsize=4)
def _spellings(task: Choice) -> tuple[dict[str, str], dict[str, str]]:
    """Each answer by its options' texts or letters: as they are spelled, and by `gold_key`."""
    spellings = [
        [*zip(task.letters(options), options, strict=False), *zip(options, options, strict=True)]
        for options in task.options
    ]
    answers = (zip(*parts, strict=True) for parts in product(*spellings))
    found = {label_key(JOINT.join(written)): JOINT.join(meant) for written, meant in answers}
    return found, {gold_key(written): meant for written, meant in found.items()}
