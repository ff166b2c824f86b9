"""What --labels says: all of a dataset's labels, and the codes that stand for them."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from emobench_assets.errors import InputError
from emobench_assets.files.text import quoted, well_formed
from emobench_assets.samples.gold import gold_key, is_code

GivenLabels = Sequence[str] | Mapping[str, str]
"""The words after --labels, or names by their codes."""


@dataclass(frozen=True)
class LabelList:
    names: list[str]
    """In the order given, into which codes count."""
    codes: dict[str, str] = field(default_factory=dict)
    """Names by the `gold_key` of their codes."""

    @property
    def meanings(self) -> dict[str, str]:
        """The name for the `gold_key` of each name and code."""
        return {gold_key(name): name for name in self.names} | self.codes

    @property
    def words(self) -> list[str]:
        """As they follow --labels."""
        codes = {name: code for code, name in self.codes.items()}
        return [f"{codes[name]}={name}" if name in codes else name for name in self.names]

    def spelled_as(self, spellings: Mapping[str, str]) -> Self:
        return replace(self, names=[spellings[gold_key(name)] for name in self.names]).with_codes(self.codes)

    def with_codes(self, codes: Mapping[str, str]) -> Self:
        """With those of the codes whose names it has."""
        names = {gold_key(name): name for name in self.names}
        kept = {code: names[gold_key(name)] for code, name in codes.items() if gold_key(name) in names}
        return replace(self, codes=kept)

    def counted(self) -> Self:
        """With each name's place as its code, unless a place is another label's name."""
        places = {str(place): name for place, name in enumerate(self.names)}
        return self if _clash(self.names, places) else replace(self, codes=places)

    def for_answers(self, keys: Collection[str]) -> Self:
        """Whole numbers count from 0 only if a 0 shows it."""
        names = self.meanings
        has_codes = "0" in keys and any(key.isdecimal() and key not in names for key in keys)
        return self.counted() if has_codes and not self.codes else self


def label_list(given: GivenLabels, answers: Collection[str] = (), place: str = "--labels") -> LabelList:
    """`answers` are the keys of the gold answers, among which a word such as ">=3" is a name."""
    pairs = list(given.items()) if isinstance(given, Mapping) else [_pair(word, answers) for word in given]
    names = [well_formed(name).strip() for _, name in pairs]
    coded = [
        (gold_key(well_formed(code)), name)
        for (code, _), name in zip(pairs, names, strict=True)
        if code is not None
    ]
    if not names:
        raise InputError(f"{place} lists no label. List them all, or leave it out.")
    for what, words in (("name", names), ("code", [code for code, _ in coded])):
        if not all(words):
            raise InputError(f"{place} has a blank {what}. Write each label as NAME or as CODE=NAME.")
        uses = Counter(map(gold_key, words))
        for word in (word for word in words if uses[gold_key(word)] > 1):
            raise InputError(f"{place} has the {what} {quoted(word)} twice. Give each label its own.")
    if coded and all(is_code(name) and not is_code(code) for code, name in coded):
        raise InputError(
            f"{place} has each name before its code. Turn them round, as in --labels 0=sad 1=joy."
        )
    if clash := _clash(names, dict(coded)):
        raise InputError(
            f"{place} has {quoted(clash)} as one label's code and another's name, so a file could mean either."
            " Name the labels in words, as in --labels 0=low 1=high."
        )
    return LabelList(names, dict(coded))


def _pair(word: str, answers: Collection[str]) -> tuple[str | None, str]:
    code, is_pair, name = word.partition("=")
    return (code, name) if is_pair and gold_key(word) not in answers else (None, word)


def _clash(names: Sequence[str], codes: Mapping[str, str]) -> str | None:
    return next((name for name in names if codes.get(gold_key(name), name) != name), None)
