"""An emotion and an intent, which are right only together."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from emobench_assets.datasets.gold import plain_words
from emobench_assets.datasets.options import Synonyms
from emobench_assets.datasets.tasks.base import JOINT, Labels, ResultFormat
from emobench_assets.datasets.tasks.labels import LabelTask
from emobench_assets.llm.base import Form, Slot

_EMOTION = re.compile(r"emotion(?: label)?\W+(\w+)")


@dataclass(frozen=True)
class Joint(LabelTask):
    emotions: Labels
    intents: Labels
    synonyms: Synonyms = field(default=(), compare=False)

    list_names = ("emotion", "intent")
    result_format = ResultFormat(
        "pairs of labels",
        "modal_path",
        ("expected_emotion", "expected_intent"),
        ("predicted_emotion", "predicted_intent"),
    )

    @property
    def label_lists(self) -> tuple[Labels, ...]:
        return self.emotions, self.intents

    @cached_property
    def labels(self) -> Labels:
        return tuple(emotion + JOINT + intent for emotion in self.emotions for intent in self.intents)

    def with_lists(self, lists: Sequence[Sequence[str]]) -> Self:
        return replace(self, emotions=tuple(lists[0]), intents=tuple(lists[1]))

    def gold(self, text: str) -> str | None:
        """The emotion follows its name, or comes first. The wording around the intent is not known."""
        words = plain_words(text)
        emotion = _EMOTION.search(words) or re.match(r"\W*(\w+)", words)
        if emotion is None or emotion[1] not in self.emotions:
            return None
        rest = re.findall(r"\w+", f"{words[: emotion.start()]} {words[emotion.end() :]}")
        labels = [word for word in rest if word in (*self.emotions, *self.intents)]
        return emotion[1] + JOINT + labels[0] if len(labels) == 1 and labels[0] in self.intents else None

    def imported(self, text: str) -> str | None:
        # A gold pair may have other words around it; in a prediction they may be "not" or "or".
        return text if text in self.labels else None

    @property
    def gold_advice(self) -> str:
        return f"Give an emotion ({', '.join(self.emotions)}) and an intent ({', '.join(self.intents)})."

    @property
    def instructions(self) -> str:
        return (
            f"Emotions: {', '.join(self.emotions)}. Intents: {', '.join(self.intents)}. "
            "Write only {'emotion label': 'label', 'intent label': 'label'}."
        )

    def form(self) -> Form:
        emotion = Slot("{'emotion label': '", self.emotions, "emotion")
        return Form((emotion, Slot("', 'intent label': '", self.intents, "intent")), "'}")

    def _question_key(self, number: int) -> str:
        return ("emotion|情绪|情感", "intent|intention|意图")[number - 1]
