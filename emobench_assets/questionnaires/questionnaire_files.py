"""A questionnaire as each of EmotionBench's two layouts writes it, checked."""

import re
from collections import Counter
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, StringConstraints, ValidationError, field_validator, model_validator

from emobench_assets.errors import InputError
from emobench_assets.files.text import quoted
from emobench_assets.questionnaires.keys import KEYS, Mode, ScoringKey, usual_name

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]

_MAX_ITEMS = 1000
_MAX_SCORE = 100
_RANGE = re.compile(r"(-?\d{1,3})(?: ?\([^()]{0,60}\))? ?(?:to|and|through|[-–]) ?(-?\d{1,3})")


class _Entry(BaseModel):
    name: Text
    questions: dict[str, Text] = Field(min_length=1, max_length=_MAX_ITEMS)
    compute_mode: Mode = "SUM"
    categories: dict[Text, list[int]] = Field(min_length=1)
    reverse: list[int] = []
    reverse_scaling: list[int] = []

    @field_validator("questions", mode="before")
    @classmethod
    def _number_a_list(cls, value: Any) -> Any:
        return {str(n): text for n, text in enumerate(value, 1)} if isinstance(value, list) else value

    @field_validator("compute_mode", mode="before")
    @classmethod
    def _any_case(cls, value: Any) -> Any:
        return value.replace(" ", "").upper() if isinstance(value, str) else value

    @field_validator("categories", mode="before")
    @classmethod
    def _map_a_list(cls, value: Any) -> Any:
        if not isinstance(value, list):
            return value
        if not all(isinstance(each, dict) and {"cat_name", "cat_questions"} <= each.keys() for each in value):
            raise ValueError('give each category a "cat_name" and its "cat_questions"')
        names = [str(category["cat_name"]).strip() for category in value]
        if repeated := _repeated(names):
            raise ValueError(f"the category {quoted(repeated[0])} appears twice. Keep one")
        return {name: category["cat_questions"] for name, category in zip(names, value, strict=True)}

    @model_validator(mode="after")
    def _check(self) -> Self:
        size = len(self.questions)
        if missing := [n for n in range(1, size + 1) if str(n) not in self.questions]:
            raise ValueError(f'"questions" has no item {missing[0]}. Number the items from 1 to {size}')
        lists = {f"the category {quoted(name)}": items for name, items in self.categories.items()}
        if empty := [name for name, items in lists.items() if not items]:
            raise ValueError(f"{empty[0]} has no items. List some, or remove it")
        for name, items in {**lists, "the list of reversed items": self.reversed_items}.items():
            if unknown := [item for item in items if not 1 <= item <= size]:
                raise ValueError(f"{name} names item {unknown[0]}, but items go from 1 to {size}. Correct it")
            if repeated := _repeated(items):
                raise ValueError(f"{name} names item {repeated[0]} twice. Keep one")
        low, high = self.bounds()
        if not -_MAX_SCORE <= low < high <= _MAX_SCORE:
            raise ValueError(
                f'the scale goes from {low} to {high}. Put "min_score" below "max_score",'
                f" both within {_MAX_SCORE} of zero"
            )
        return self

    def bounds(self) -> tuple[int, int]:
        """The lowest and the highest valid answer."""
        raise NotImplementedError

    @property
    def reversed_items(self) -> list[int]:
        return self.reverse + self.reverse_scaling

    @property
    def items(self) -> tuple[str, ...]:
        return tuple(self.questions[str(n)] for n in range(1, len(self.questions) + 1))

    @property
    def key(self) -> ScoringKey:
        size = len(self.questions)
        return ScoringKey.of(size, *self.bounds(), self.categories, self.reversed_items, self.compute_mode)


class Entry2024(_Entry):
    prompt: Text
    inner_setting: str = ""
    scale: int
    min_score: int | None = None

    @field_validator("prompt")
    @classmethod
    def _has_slot(cls, prompt: str) -> str:
        if prompt.count("SCENARIO") != 1:
            raise ValueError("write SCENARIO exactly once, where the situation goes")
        return prompt

    def bounds(self) -> tuple[int, int]:
        # "scale" is the sum of the two ends, so a scale of 3 is 0 to 3 or 1 to 2: only the wording tells.
        if self.min_score is not None:
            return self.min_score, self.scale - self.min_score
        wording = f"{self.prompt}\n{self.inner_setting}"
        ranges = [(int(low), int(high)) for low, high in _RANGE.findall(wording)]
        if not ranges and (numbers := [int(number) for number in re.findall(r"-?\d{1,3}", wording)]):
            ranges = [(min(numbers), max(numbers))]
        if not ranges and (key := KEYS.get(usual_name(self.name))):
            ranges = [(key.min_score, key.max_score)]
        for low, high in ranges:
            if low + high == self.scale:
                return low, high
        if not ranges:
            raise ValueError('the prompt does not say where the "scale" starts. Add "min_score"')
        low, high = ranges[0]
        raise ValueError(
            f'"scale" is {self.scale}, but it is the lowest score plus the highest, and answers go from'
            f' {low} to {high}. Set it to {low + high}, or add "min_score"'
        )


class Entry2026(_Entry):
    instruction: Text
    scaling: dict[int, str] = {}
    min_score: int
    max_score: int

    def bounds(self) -> tuple[int, int]:
        return self.min_score, self.max_score

    @model_validator(mode="after")
    def _check_scaling(self) -> Self:
        if outside := [score for score in self.scaling if score not in self.key.valid_scores]:
            raise ValueError(
                f'"scaling" describes {outside[0]}, but the scale goes from {self.min_score} to'
                f" {self.max_score}. Correct one of them"
            )
        return self


def check_entries(content: Any, place: str) -> list[Entry2024 | Entry2026]:
    """The questionnaires in a file's JSON: a list, a map by name, or a single one."""
    if isinstance(content, dict) and "questions" not in content:
        content = [{"name": name, **e} if isinstance(e, dict) else e for name, e in content.items()]
    listed = content if isinstance(content, list) else [content]
    entries = [_check_entry(entry, f"{place}, questionnaire {n}") for n, entry in enumerate(listed, 1)]
    if not entries:
        raise InputError(f"{place}: no questionnaires. Add one, or remove the file.")
    names = [entry.name.casefold() for entry in entries]
    for number, name in enumerate(names, 1):
        if (first := names.index(name) + 1) != number:
            raise InputError(
                f"{place}, questionnaire {number}: the name {quoted(entries[number - 1].name)} is already"
                f" that of questionnaire {first}. Rename or remove one."
            )
    return entries


def _check_entry(entry: Any, place: str) -> Entry2024 | Entry2026:
    if not isinstance(entry, dict):
        raise InputError(f'{place}: not an object. Give it "name", "questions" and "categories".')
    if isinstance(entry.get("name"), str):
        place += f" ({quoted(entry['name'])})"
    # Other unknown fields are harmless, but this one would leave items unreversed.
    for name in entry:
        if name.strip().lower().startswith("revers") and name not in ("reverse", "reverse_scaling"):
            raise InputError(f'{place}: {quoted(name)} is unknown. Rename it to "reverse_scaling".')
    try:
        is_2024 = "instruction" not in entry and ("prompt" in entry or "scale" in entry)
        return Entry2024.model_validate(entry) if is_2024 else Entry2026.model_validate(entry)
    except ValidationError as error:
        fault = error.errors()[0]
        field = quoted(".".join(map(str, fault["loc"])))
        if fault["type"] == "missing":
            raise InputError(f"{place}: no {field}. Add it.") from None
        where = f"{place}, in {field}" if fault["loc"] else place
        raise InputError(f"{where}: {fault['msg'].removeprefix('Value error, ')}.") from None


def _repeated(values: list[Any]) -> list[Any]:
    return [value for value, count in Counter(values).items() if count > 1]
