"""Labelled samples as a study: which datasets a selection means, and what a model is asked about each."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from emobench_assets.llm.base import Message
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.samples.annotations import sample_sources, samples_of, source_of
from emobench_assets.samples.datasets import EMOBENCH_M, OWN, Dataset, Datasets, find_dataset
from emobench_assets.samples.reading import reply_form
from emobench_assets.store.catalog import Catalog, NoDataError
from emobench_assets.store.journal import Place
from emobench_assets.store.journal_entries import JUDGE, READER
from emobench_assets.store.table import CUSTOM, Row
from emobench_assets.study.questions import Question
from emobench_assets.study.selection import Selection
from emobench_assets.study.subjects import Subject
from emobench_assets.study.variants import Setup, dataset_setup, uses_clip


def sample_question(setup: Setup, sample: Row) -> Question:
    """Asking and reading back both get their keys from this."""
    system = (Message("system", sample["system"]),) if sample["system"] else ()
    clip_hash = sample["clip_hash"] if uses_clip(setup) else None
    return Question(sample["sample_id"], (*system, Message("user", sample["prompt"])), clip_hash=clip_hash)


def reviewer_of(dataset: Dataset) -> str:
    """Free text is scored by a judge; a label that the rules cannot find may be found by a second reader."""
    return JUDGE if dataset.is_free_text else READER


@dataclass(frozen=True)
class Samples(Subject):
    dataset: Dataset

    asset = "replies"

    @property
    def has_clips(self) -> bool:
        return self.dataset.has_clips

    @property
    def reviewed_by(self) -> str:
        return reviewer_of(self.dataset)

    def setup(self, spec: ModelSpec) -> Setup:
        """A variant names only the modalities that the dataset has."""
        held = tuple(m for m in spec.modalities or () if m == "text" or m in self.dataset.modalities)
        return dataset_setup(spec.model_copy(update={"modalities": held}))

    def questions(self, catalog: Catalog, place: Place, setup: Setup) -> Iterator[Question]:
        form = reply_form(self.dataset)
        for sample in samples_of(catalog, self.edition, self.name)[: self.limit]:
            yield replace(
                sample_question(setup, vars(sample)),
                form=reply_form(self.dataset.with_choices(sample.choices)) if sample.choices else form,
                clip=catalog.home.root / sample.path if sample.clip and uses_clip(setup) else None,
            )


class SampleStudy:
    def __init__(self, catalog: Catalog, datasets: Datasets) -> None:
        self._catalog, self._datasets = catalog, datasets

    def owns(self, name: str) -> bool:
        return name in self._datasets

    def in_home(self) -> list[str]:
        added = {source.subject for source in sample_sources(self._catalog)}
        return [name for name in self._datasets if name in added]

    def chosen(self, selection: Selection) -> list[str]:
        if not selection.takes_everything:
            return [find_dataset(word, self._datasets).name for word in selection.datasets]
        edition = self._edition(EMOBENCH_M, selection)
        return [name for name in self._datasets if self._catalog.find(EMOBENCH_M, edition, name)]

    def subject(self, name: str, selection: Selection) -> Subject:
        dataset = self._datasets[name]
        edition = self._edition(dataset.benchmark, selection)
        if not source_of(self._catalog, edition, name):
            raise NoDataError(name, dataset.benchmark, edition)
        return Samples(name, edition, selection.limit, dataset)

    def _edition(self, benchmark: str, selection: Selection) -> str:
        """A dataset of the user's own has only one."""
        return CUSTOM if benchmark == OWN else selection.edition or self._catalog.default_edition(benchmark)
