"""Any words for emotions, which are compared by their classes on the emotion wheels (Lian et al.)."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Self

from emobench_assets.datasets.gold import is_missing, is_number
from emobench_assets.datasets.tasks import lists
from emobench_assets.datasets.tasks.base import ErrorView, ReaderPrompt, UserTask
from emobench_assets.files.records import Record
from emobench_assets.llm.status import is_refusal, split_reply

if TYPE_CHECKING:
    from emobench_assets.datasets.metrics import Metric
    from emobench_assets.datasets.wheels import Wheels
    from emobench_assets.store.catalog import Catalog

_BRACKETED = re.compile(r"\[([^\[\]]*)\]")
_AS_THE_AUTHORS_SPLIT = re.compile(r"""[,'"]""")
_BETWEEN = re.compile(r"""[,;|"“”\n，、；]|\band\b|(?<!\w)'|'(?!\w)""")
_MARKUP = re.compile(r"(?m)^\s*(?:[-•*]|\d{1,2}[.)])\s+|[*`#{}]|\([^()\n]{0,200}\)")
_NUMBERS = re.compile(r"[\d:.\- ]+")
_NOT_OF_WORDS = re.compile(r"[*`“”;，、；]| and ")
_GREETING = re.compile(r"\A\w{1,12}(?: \w{1,12})?!\s+")
_LEAD_IN = re.compile(r"\A[^:\n]{0,200}:")
_CLAUSE = re.compile(
    r"[.:!?] | - |\A(?:i|you|he|she|it|we|they|the|this|there)\b|\b(?:is|are|was|feels|seems|appears)\b"
)
_LONGEST_PHRASE = 6
_NO_ANSWER = "no answer"


@dataclass(frozen=True)
class OpenVocabulary(UserTask):
    wheels: Wheels | None = None
    """None until the home has them. Replies are read all the same."""

    takes_lists = True
    unread_note = "list of words. Such a reply scores 0, unless a second reader finds them."
    gold_title = "Gold words"
    finished = re.compile(r"(?s).*(?:\]|\w\.|\n\s*\n)")

    kind = "open vocabulary"
    flag = "open_vocabulary"
    flag_options: ClassVar = {
        "action": "store_true",
        "help": "the answer is a list of any words for emotions, scored with `data add emotion-wheels`",
    }
    question = "Which emotions does the person in this {what} feel?"

    def in_home(self, catalog: Catalog) -> Self:
        from emobench_assets.datasets.wheels import wheels_in

        return replace(self, wheels=wheels_in(catalog))

    @property
    def missing(self) -> str | None:
        advice = "Open vocabulary has no score until the home has the wheels. Run `emobench data add emotion-wheels`."
        return None if self.wheels else advice

    @property
    def metrics(self) -> Sequence[Metric]:
        from emobench_assets.datasets.wheels import wheel_metrics

        return wheel_metrics(self.wheels)

    def gold(self, text: str) -> str | None:
        """A list in brackets is split as the authors split it. Any other has to look like one, and not like prose."""
        text = text.strip().lower()
        if found := _BRACKETED.fullmatch(text):
            words = [word for item in _AS_THE_AUTHORS_SPLIT.split(found[1]) if (word := item.strip())]
        else:
            words = [word for item in _BETWEEN.split(text) if (word := item.strip().removesuffix("."))]
            if is_missing(text) or any(_CLAUSE.search(w) or len(w.split()) > _LONGEST_PHRASE for w in words):
                return None
        if lists.NOTHING.fullmatch(" ".join(words)):
            return lists.EMPTY
        return None if all(map(is_number, words)) else lists.spelled(words)

    def gold_cell(self, record: Record, column: str) -> str:
        return super().gold_cell(record.with_lists_as_text(), column)

    @property
    def gold_advice(self) -> str:
        return "Give words for emotions, as a list or with commas between them."

    @property
    def instructions(self) -> str:
        return "Reply with one or more words for emotions, with commas between them, and nothing else."

    def read_answer(self, text: str, prompt: str, is_whole: bool) -> str | None:
        """The reply's last list in brackets, or else its first paragraph, after any lead-in."""
        if is_refusal(text):
            return None
        found = (each[0] for each in _BRACKETED.finditer(text) if not _NUMBERS.fullmatch(each[1]))
        if listed := [each for each in found if each not in prompt]:
            return self.gold(_NOT_OF_WORDS.sub(",", listed[-1]))
        paragraph = re.split(r"\n\s*\n", _LEAD_IN.sub("", _GREETING.sub("", text)).strip())[0]
        return self.gold(_MARKUP.sub("", paragraph)) if re.search(r"\w", paragraph) else None

    def parts(self, answer: str) -> Sequence[str]:
        return lists.items_of(answer)

    def cells(self, expected: str, predicted: str | None) -> Iterable[tuple[str, str]]:
        if not self.wheels:
            return ()
        gold, given = (self.wheels.classes(answer or lists.EMPTY)[0] for answer in (expected, predicted))
        return lists.outcomes(gold, given) if gold else ()

    @property
    def error_view(self) -> ErrorView:
        return lists.outcomes_view((), "class of the first emotion wheel")

    def text_for_reader(self, reply: str, prompt: str) -> str:
        return split_reply(reply).answer

    def reader_prompt(self) -> ReaderPrompt:
        choices = "Every word for an emotion is a choice. Report all that the reply says the person feels."
        return ReaderPrompt(choices, None, _NO_ANSWER, line="[word, word, ...]")
