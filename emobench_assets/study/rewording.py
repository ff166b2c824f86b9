"""The other wordings of a prompt, which are model-written. They are in journal keys, and may never change."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from emobench_assets.llm.base import Message

REWORDINGS = (1, 2, 3)


@dataclass(frozen=True)
class Rewordings:
    """Each of its sequences has an entry for each of the REWORDINGS."""

    frames: Sequence[tuple[str, str]]
    """What comes before and after the prompt, so that an unknown one changes too."""
    chinese_frames: Sequence[tuple[str, str]]
    phrases: Mapping[str, Sequence[str]]
    """By the pattern of a known instruction, what takes its place."""

    def of_messages(self, messages: tuple[Message, ...], words: str, number: int) -> tuple[Message, ...]:
        return (*messages[:-1], replace(messages[-1], content=self.of(messages[-1].content, words, number)))

    def of(self, prompt: str, words: str, number: int) -> str:
        """The `words` of the sample or situation, the labels and the form of the reply stay as they are."""
        before, kept, after = prompt.partition(words) if words else (prompt, "", "")
        is_chinese = len(re.findall(r"[一-鿿]", before + after)) > len(
            re.findall(r"[A-Za-z]", before + after)
        )
        opening, closing = (self.chinese_frames if is_chinese else self.frames)[number - 1]
        replacements = list(self.phrases.values())

        def replaced(found: re.Match[str]) -> str:
            is_spoken = found.start() < len(before + kept) and found.end() > len(before)
            return found[0] if is_spoken else replacements[(found.lastindex or 1) - 1][number - 1]

        return opening + self._any_phrase.sub(replaced, prompt) + closing

    @cached_property
    def _any_phrase(self) -> re.Pattern[str]:
        return re.compile("|".join(f"({phrase})" for phrase in self.phrases))
