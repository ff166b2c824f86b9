"""A dataset is a row with a task: what its samples ask, and how they are grouped."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from emobench_assets.datasets.gold import LabelList
from emobench_assets.datasets.tasks.base import Task
from emobench_assets.errors import find_name
from emobench_assets.files.records import Record
from emobench_assets.files.text import quoted
from emobench_assets.llm.spec import MODALITIES, Modality

EMOBENCH_M, EMOBENCH_ACL, EQ_BENCH, OWN = BENCHMARKS = ("emobench-m", "emobench-acl", "eq-bench", "own")
"""The names under which the catalog keeps labelled samples."""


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
    """The fields by whose values the score is broken down."""
    label_list: LabelList | None = field(default=None, compare=False, repr=False)
    """For a dataset that was added with --labels. An import reads codes by it."""
    usual_name: str = ""
    """What the field calls it, where that is not its `name`."""

    @property
    def title(self) -> str:
        return self.usual_name or self.name

    @property
    def has_clips(self) -> bool:
        return self.modalities != ("text",)

    @property
    def has_one_label_set(self) -> bool:
        return self.task.has_one_label_set

    def with_choices(self, choices: Sequence[Sequence[str]] | None) -> Self:
        """The dataset as it is for a sample that has these choices of its own."""
        return replace(self, task=self.task.with_lists(choices)) if choices else self

    def require_gold(self, record: Record, text: str) -> str:
        """The gold answer that a record's text stands for. Else an error names the record and says what to write."""
        if (gold := self.task.gold(text)) is None:
            what = "label" if self.task.has_one_label else "answer"
            raise record.error(f"{quoted(text)} is no gold {what} of {self.name}. {self.task.gold_advice}")
        return gold

    def clip_group(self, clip: str) -> str:
        """The group that the clip's name shows; else the clip itself."""
        found = re.search(self.group, clip.replace("\\", "/")) if self.group else None
        return found[1] if found else clip


Datasets = Mapping[str, Dataset]
"""By name."""


def find_dataset(word: str, datasets: Datasets) -> Dataset:
    """The dataset with this name, scenario code or usual name, in any case."""
    by_name = {**datasets, **{dataset.code: dataset for dataset in datasets.values()}}
    taken = set(map(str.lower, by_name))
    by_name |= {dataset.title: dataset for dataset in datasets.values() if dataset.title.lower() not in taken}
    return by_name[find_name(word.strip(), by_name, f'There is no dataset "{word}".')]
