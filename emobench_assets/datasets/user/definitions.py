"""What a dataset of the user's own asks, as the catalog keeps it."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

from emobench_assets.datasets.annotations import StoredSample
from emobench_assets.datasets.datasets import OWN, Dataset, Datasets
from emobench_assets.datasets.gold import LabelList
from emobench_assets.datasets.tasks import USER_TASKS
from emobench_assets.datasets.tasks.base import UserTask
from emobench_assets.llm.spec import Modality
from emobench_assets.store.catalog import REMOVED, Catalog, Source
from emobench_assets.store.home import Home
from emobench_assets.store.stored_form import from_stored, stored_as, stored_if_set


@dataclass(frozen=True)
class Definition:
    kind: str = stored_as("kind")
    """The `kind` of one of the USER_TASKS."""
    labels: list[str] = stored_as("labels")
    """In the prompt's order."""
    question: str | None = stored_as("question")
    """The user's, in place of the default one."""
    modalities: list[Modality] = stored_as("modalities")
    slices: list[str] = stored_as("slices")
    group: str | None = stored_as("group", None)
    """The column, which appended samples need too."""
    listed: list[str] | None = stored_if_set("listed")
    """The labels in the order of --labels, or of the file's own names."""
    codes: dict[str, str] | None = stored_if_set("codes")
    values: list[str] | None = stored_if_set("values")
    """Those of the flag that chose the kind, where it takes any besides labels."""
    human_votes: list[str] | None = stored_if_set("human_votes")
    """The words after --human-votes."""

    @property
    def label_list(self) -> LabelList | None:
        return LabelList(self.listed, self.codes or {}) if self.listed else None

    @cached_property
    def task(self) -> UserTask:
        kinds = {task.kind: task for task in USER_TASKS}
        return kinds[self.kind].defined(self.labels, self.values or ())

    def prompt_for(self, sample: StoredSample) -> str:
        task = self.task.with_lists(sample.choices) if sample.choices else self.task
        question = self.question or task.question.format(what="clip" if sample.clip else "text")
        return "\n\n".join(filter(None, [sample.text, question, task.instructions]))


def definition_of(source: Source) -> Definition | None:
    return from_stored(Definition, source.definition) if source.definition else None


def own_datasets(home: Home) -> Datasets:
    return _defined(home, _state(home))[0]


def removed_datasets(home: Home) -> list[str]:
    """The names of removed datasets. Their replies stay in the journal, and count again if the data is added back."""
    return _defined(home, _state(home))[1]


def _question_for_reader(task: UserTask) -> str:
    return "Which of the choices fits best?" if task.has_one_label else task.question.format(what="sample")


def _state(home: Home) -> bytes:
    return home.catalog.read_bytes() if home.catalog.exists() else b""


@lru_cache(maxsize=4)
def _defined(home: Home, _: bytes) -> tuple[Datasets, list[str]]:
    catalog = Catalog(home)
    datasets = {
        source.subject: Dataset(
            name=source.subject,
            code=source.subject,
            dimension=None,
            task=definition.task.in_home(catalog),
            size=0,
            question=definition.question or _question_for_reader(definition.task),
            benchmark=OWN,
            modalities=tuple(definition.modalities),
            slices=tuple(definition.slices),
            label_list=definition.label_list,
        )
        for source in catalog.of(OWN)
        if (definition := definition_of(source))
    }
    return datasets, [source.subject for source in catalog.of(REMOVED)]
