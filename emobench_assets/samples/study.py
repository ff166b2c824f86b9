"""Labelled samples as a study: which datasets a selection means, and what a model is asked about each."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from emobench_assets.llm.base import Message
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.samples.annotations import BENCHMARK, samples_of
from emobench_assets.samples.datasets import Dataset, Datasets, find_dataset
from emobench_assets.samples.reading import reply_form
from emobench_assets.store.catalog import Catalog, NoDataError
from emobench_assets.store.journal import Place
from emobench_assets.store.journal_entries import JUDGE, READER
from emobench_assets.study.questions import Question
from emobench_assets.study.selection import Selection
from emobench_assets.study.subjects import Subject
from emobench_assets.study.variants import Setup, dataset_setup, uses_clip


def sample_question(setup: Setup, sample_id: str, prompt: str, clip_hash: str | None) -> Question:
    """Asking and reading back both get their keys from this."""
    return Question(sample_id, (Message("user", prompt),), clip_hash=clip_hash if uses_clip(setup) else None)


def reviewer_of(dataset: Dataset) -> str:
    """Free text is scored by a judge; a label that the rules cannot find may be found by a second reader."""
    return JUDGE if dataset.is_free_text else READER


@dataclass(frozen=True)
class Samples(Subject):
    dataset: Dataset

    asset = "replies"
    has_clips = True

    @property
    def reviewed_by(self) -> str:
        return reviewer_of(self.dataset)

    def setup(self, spec: ModelSpec) -> Setup:
        return dataset_setup(spec)

    def questions(self, catalog: Catalog, place: Place, setup: Setup) -> Iterator[Question]:
        form = reply_form(self.dataset)
        for sample in samples_of(catalog, self.edition, self.name)[: self.limit]:
            question = sample_question(setup, sample.sample_id, sample.prompt, sample.clip_hash)
            yield replace(
                question, form=form, clip=catalog.home.root / sample.path if uses_clip(setup) else None
            )


class SampleStudy:
    def __init__(self, catalog: Catalog, datasets: Datasets) -> None:
        self._catalog, self._datasets = catalog, datasets

    def owns(self, name: str) -> bool:
        return name in self._datasets

    def in_home(self) -> list[str]:
        added = {source.subject for source in self._catalog.of(BENCHMARK)}
        return [name for name in self._datasets if name in added]

    def chosen(self, selection: Selection) -> list[str]:
        if not selection.takes_everything:
            return [find_dataset(word, self._datasets).name for word in selection.datasets]
        return [
            name for name in self._datasets if self._catalog.find(BENCHMARK, self.edition(selection), name)
        ]

    def subject(self, name: str, selection: Selection) -> Subject:
        edition = self.edition(selection)
        if not self._catalog.find(BENCHMARK, edition, name):
            raise NoDataError(name, BENCHMARK, edition)
        return Samples(name, edition, selection.limit, self._datasets[name])

    def edition(self, selection: Selection) -> str:
        return selection.edition or self._catalog.default_edition(BENCHMARK)
