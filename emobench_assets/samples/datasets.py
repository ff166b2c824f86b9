"""A dataset is a row with a task: what its samples ask, and how they are grouped."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from emobench_assets.errors import find_name

JOINT = " + "
"""Joins the halves of a joint label: "happy + neutral"."""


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
class Generation:
    """A free-text explanation."""


Task = Classification | Joint | Generation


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

    @property
    def is_free_text(self) -> bool:
        return isinstance(self.task, Generation)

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
