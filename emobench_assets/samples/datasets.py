"""A dataset is a row with a task: what its samples ask, and how they are grouped."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from emobench_assets.errors import find_name
from emobench_assets.llm.spec import MODALITIES, Modality

EMOBENCH_M, EMOBENCH_ACL, OWN = BENCHMARKS = ("emobench-m", "emobench-acl", "own")
"""The names under which the catalog keeps labelled samples."""
JOINT = " + "
"""Joins the halves of a joint label: "happy + neutral"."""
Synonyms = tuple[tuple[str, ...], ...]
"""Groups of words that mean the same. Each word of a group stands for the label that is among them."""


@dataclass(frozen=True)
class Classification:
    labels: tuple[str, ...]


@dataclass(frozen=True)
class Joint:
    emotions: tuple[str, ...]
    intents: tuple[str, ...]

    @property
    def labels(self) -> tuple[str, ...]:
        """Every pair, as one label."""
        return tuple(emotion + JOINT + intent for emotion in self.emotions for intent in self.intents)


@dataclass(frozen=True)
class Choice:
    """One of the options that the prompt lists. They may be any words."""

    options: tuple[tuple[str, ...], ...] = ()
    """Those of each question. Empty where each sample has its own."""
    keys: tuple[str, ...] = ()
    """Each question's field, where the prompt asks for a JSON object."""
    by_sample: bool = False

    @property
    def labels(self) -> tuple[str, ...]:
        return self.options[0] if self.options else ()


@dataclass(frozen=True)
class Generation:
    """A free-text explanation."""


Task = Classification | Joint | Choice | Generation


@dataclass(frozen=True)
class Dataset:
    name: str
    code: str
    """The scenario's short name."""
    dimension: str | None
    """The part of EmoBench-M's leaderboard that it counts in."""
    task: Task
    size: int
    """The samples in the official edition."""
    group: str | None = None
    """A pattern that finds the dialogue, actor or source video in a clip's name."""
    question: str = "Which of the choices fits the speaker?"
    """What is asked, for a second reader, who does not see the prompt."""
    benchmark: str = EMOBENCH_M
    modalities: tuple[Modality, ...] = MODALITIES
    """The media that its samples have, and text unless some have none."""
    slices: tuple[str, ...] = ()
    """The fields by whose values accuracy is broken down."""
    synonyms: Synonyms = field(default=(), compare=False, repr=False)

    @property
    def title(self) -> str:
        return self.name if self.code == self.name else f"{self.code} {self.name}"

    @property
    def has_clips(self) -> bool:
        return self.modalities != ("text",)

    @property
    def has_one_label_set(self) -> bool:
        return not (self.is_free_text or (isinstance(self.task, Choice) and self.task.by_sample))

    @property
    def is_free_text(self) -> bool:
        return isinstance(self.task, Generation)

    def with_choices(self, choices: Sequence[Sequence[str]] | None) -> Self:
        """The dataset as it is for a sample that has these choices of its own."""
        if not (choices and isinstance(self.task, Choice)):
            return self
        return replace(self, task=replace(self.task, options=tuple(map(tuple, choices))))

    def clip_group(self, clip: str) -> str:
        """The group that the clip's name shows; else the clip itself."""
        found = re.search(self.group, clip.replace("\\", "/")) if self.group else None
        return found[1] if found else clip


Datasets = Mapping[str, Dataset]
"""By name."""


def find_dataset(word: str, datasets: Datasets) -> Dataset:
    """The dataset with this name or scenario code, in any case."""
    by_name = {**datasets, **{dataset.code: dataset for dataset in datasets.values()}}
    return by_name[find_name(word.strip(), by_name, f'There is no dataset "{word}".')]
