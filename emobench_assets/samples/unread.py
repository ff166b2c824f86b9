"""The questions that the second reader is asked about a model's unparsed replies."""

from collections.abc import Iterator
from dataclasses import dataclass

from emobench_assets.samples.datasets import Dataset
from emobench_assets.samples.predictions import for_sample, predictions_at
from emobench_assets.samples.second_reader import reader_question
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.journal import Place
from emobench_assets.store.journal_entries import READER
from emobench_assets.study.questions import Question
from emobench_assets.study.subjects import Review
from emobench_assets.study.variants import Setup


@dataclass(frozen=True)
class UnreadReplies(Review):
    dataset: Dataset

    asset = "reader_replies"
    role = READER
    if_nothing = "The rules have left no reply unread."

    def questions(self, catalog: Catalog, place: Place, setup: Setup) -> Iterator[Question]:
        rows = predictions_at(catalog, place, self.dataset).drop_nulls("for_reader")
        for row in self.reviewed(rows):
            yield from (reader_question(for_sample(self.dataset, row), text) for text in row["for_reader"])
