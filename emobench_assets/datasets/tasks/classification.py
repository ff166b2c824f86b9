"""One of EmoBench-M's labels, which are lower-case words with synonyms."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from emobench_assets.datasets.gold import gold_key, plain_words
from emobench_assets.datasets.options import Synonyms
from emobench_assets.datasets.tasks.base import Labels
from emobench_assets.datasets.tasks.labels import LabelTask
from emobench_assets.llm.base import Form, Slot

_TRUTH = {"yes": "true", "1": "true", "no": "false", "0": "false"}
_WRAPPED = re.compile(r"""\{\s*['"][\w ]+['"]\s*:\s*['"]?([\w -]+)['"]?\s*\}""")


@dataclass(frozen=True)
class Classification(LabelTask):
    classes: Labels
    synonyms: Synonyms = field(default=(), compare=False)

    @property
    def label_lists(self) -> tuple[Labels, ...]:
        return (self.classes,)

    def with_lists(self, lists: Sequence[Sequence[str]]) -> Self:
        return replace(self, classes=tuple(lists[0]))

    def gold(self, text: str) -> str | None:
        words = plain_words(text)
        wrapped = _WRAPPED.fullmatch(words)
        label = (wrapped[1] if wrapped else words).removesuffix(".")
        label = _TRUTH.get(gold_key(label), label)
        return label if label in self.classes else None

    @property
    def gold_advice(self) -> str:
        return f"Use one of: {', '.join(self.classes)}."

    @property
    def instructions(self) -> str:
        return f"Pick one of: {', '.join(self.classes)}. Write only {{'emotion': 'label'}}."

    def form(self) -> Form:
        return Form((Slot("{'emotion': '", self.classes, "emotion"),), "'}")
