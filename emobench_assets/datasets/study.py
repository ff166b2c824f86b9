"""Labelled samples as a study: which datasets a selection means, and what a model is asked about each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median_low
from typing import Any, Self

from emobench_assets.datasets.annotations import StoredSample, sample_sources, samples_of, source_of
from emobench_assets.datasets.corrections import standing
from emobench_assets.datasets.datasets import EMOBENCH_M, OWN, Dataset, Datasets, find_dataset
from emobench_assets.datasets.label_order import other_orders
from emobench_assets.datasets.predictions import for_sample, predictions_at, read_outcome, second_readings
from emobench_assets.datasets.questions import Posed, pose
from emobench_assets.datasets.second_reader import reader_question
from emobench_assets.files.text import quoted
from emobench_assets.llm.base import Form
from emobench_assets.llm.spec import Modality, ModelSpec
from emobench_assets.store.catalog import Catalog, NoDataError
from emobench_assets.store.journal import Journal, JournalFolder
from emobench_assets.store.journal_entries import JUDGE, PERSON, READER, StoredReply
from emobench_assets.store.table import CUSTOM
from emobench_assets.study.induction import Mood
from emobench_assets.study.prompts import NotListedError, PromptError, refuse_as_example, variables_of
from emobench_assets.study.selection import Selection
from emobench_assets.study.subjects import Question, Review, Subject
from emobench_assets.study.variants import RequestSettings, dataset_setup, uses_clip

_OTHER_ORDERS = 3


def reviewer_of(dataset: Dataset) -> str:
    """The role of the second model for a dataset: a judge for free text, else a second reader."""
    return JUDGE if dataset.task.is_judged else READER


@dataclass(frozen=True)
class Samples(Subject):
    dataset: Dataset
    mood: Mood | None = None
    """What --induce asks for."""
    lacks: tuple[Modality, ...] = ()
    """What a run would send by default, and none of the samples has."""

    asset = "replies"

    @property
    def has_labels(self) -> bool:
        return self.dataset.task.has_labels

    @property
    def has_one_label(self) -> bool:
        return self.dataset.task.has_one_label

    @property
    def shared_labels(self) -> Form | None:
        return self.dataset.task.form() if self.dataset.task.labels else None

    @property
    def has_clips(self) -> bool:
        return not {"text", *self.lacks}.issuperset(self.dataset.modalities)

    @property
    def reviewed_by(self) -> str:
        return reviewer_of(self.dataset)

    def subject_setup(self, spec: ModelSpec) -> RequestSettings:
        """The model's settings, with only the modalities that the dataset has."""
        has = [m for m in self.dataset.modalities if m not in self.lacks]
        held = tuple(m for m in spec.modalities or () if m == "text" or m in has)
        setup = dataset_setup(spec.model_copy(update={"modalities": held}), self.has_one_label)
        return setup | ({"induce": self.mood} if self.mood else {})

    def asked(self, samples: Sequence[StoredSample]) -> Sequence[StoredSample]:
        return self.part(
            samples, lambda sample: (sample.expected if self.has_labels else "", sample.sample_id)
        )

    def status_reader(
        self, catalog: Catalog, place: JournalFolder, setup: RequestSettings, reader: RequestSettings | None
    ) -> Callable[[StoredReply], str]:
        journal = Journal(catalog.home)
        read_again = second_readings(place, journal.read(place, READER), reader)
        corrections = standing(journal.read(place, PERSON))
        shown = {
            sample.sample_id: (posed.dataset if sample.choices else self.dataset, posed)
            for sample, posed in self._posed(catalog, setup, is_checked=False)
        }
        return lambda reply: read_outcome(*shown[reply.item], reply, read_again, corrections)["status"]

    def questions(self, catalog: Catalog, place: JournalFolder, setup: RequestSettings) -> Iterator[Question]:
        usual_form = self.dataset.task.form()
        shared: dict[str, Any] = {
            "has_labels": self.has_labels,
            "wants_probabilities": "probabilities" in setup,
        }
        for sample, posed in self._posed(catalog, setup, is_checked=False):
            form = usual_form if posed.dataset is self.dataset else posed.dataset.task.form()
            clip = catalog.home.root / sample.path if sample.clip and uses_clip(setup) else None
            for question in posed.questions:
                yield replace(question, form=form, clip=clip, text=sample.text, **shared)

    def check(self, catalog: Catalog, spec: ModelSpec) -> list[str]:
        setup, remarks = self.setup(spec), []
        posed = list(self._posed(catalog, setup))
        used = variables_of(self.prompt) if self.prompt else {"prompt"}
        if "prompt" not in used and "text" in used and (bare := sum(not sample.text for sample, _ in posed)):
            remarks.append(f"`text` is empty for {bare:,} of {len(posed):,} samples.")
        if {"prompt", "text", "fields"}.isdisjoint(used) and not uses_clip(setup):
            remarks.append(
                "the prompt uses neither `prompt`, `text` nor `fields`, so no sample's words are sent."
            )
        if self.dataset.task.has_letters and {"prompt", "labels"}.isdisjoint(used):
            remarks.append("the prompt uses neither `prompt` nor `labels`, so no sample's choices are shown.")
        return remarks

    def probes(self, catalog: Catalog, spec: ModelSpec) -> tuple[list[Self], list[str]]:
        reworded, _ = super().probes(catalog, spec)
        try:
            list(self._posed(catalog, self.setup(spec) | {"label_order": 1}))
        except NotListedError:
            return reworded, ["not every prompt lists the labels, so only the wording is varied."]
        # Orders that most samples cannot tell apart would count one reply as several in the test.
        samples = samples_of(catalog, self.edition, self.name)
        usual = median_low(
            max(map(len, sample.choices or self.dataset.task.label_lists)) for sample in samples
        )
        orders = range(1, min(_OTHER_ORDERS, other_orders(usual)) + 1)
        return [*reworded, *(replace(self, probe=("label_order", n)) for n in orders)], []

    def _posed(
        self, catalog: Catalog, setup: RequestSettings, is_checked: bool = True
    ) -> Iterator[tuple[StoredSample, Posed]]:
        """Each sample that is asked, with its questions.

        One that does not fit the prompt raises if `is_checked`, else is skipped.
        """
        for sample in self.asked(samples_of(catalog, self.edition, self.name)):
            try:
                posed = pose(setup, self.dataset, vars(sample))
                if is_checked and self.prompt and sample.text:
                    last = posed.questions[0].messages[-1].content
                    refuse_as_example(self.prompt, (sample.text, sample.prompt, last))
            except PromptError as error:
                if not is_checked:
                    continue
                raise type(error)(f"{self.name}, sample {quoted(sample.sample_id)}: {error}") from None
            yield sample, posed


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
            raise NoDataError(self._catalog, name, dataset.benchmark, edition)
        return Samples(name, edition, selection.limit, dataset, draw=selection.draw)

    def _edition(self, benchmark: str, selection: Selection) -> str:
        """The edition to ask. A dataset of the user's own is always custom."""
        return CUSTOM if benchmark == OWN else selection.edition or self._catalog.default_edition(benchmark)


@dataclass(frozen=True)
class UnreadReplies(Review):
    dataset: Dataset

    asset = "reader_replies"
    role = READER
    if_nothing = "The rules have left no reply unread."

    def questions(self, catalog: Catalog, place: JournalFolder, setup: RequestSettings) -> Iterator[Question]:
        rows = predictions_at(catalog, place, self.dataset).drop_nulls("for_reader")
        for row in self.reviewed(rows):
            yield from (reader_question(for_sample(self.dataset, row), text) for text in row["for_reader"])
