"""The questions that the judge is asked about a model's explanations, and the `judgments` table."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from emobench_assets.datasets.datasets import Datasets
from emobench_assets.datasets.emobench_m.datasets import DATASETS
from emobench_assets.datasets.emobench_m.judge import CRITERIA, judge_form, judge_messages, read_score
from emobench_assets.datasets.schema import JUDGMENTS
from emobench_assets.llm.status import MODEL_FAILURES, OK, OUR_FAILURES
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.journal import Entries, JournalFolder, keyed_place
from emobench_assets.store.journal_entries import (
    JUDGE,
    StoredOutcome,
    StoredPlan,
    StoredReply,
    of_kind,
    outcomes,
)
from emobench_assets.store.table import RESULT_KEYS, Row
from emobench_assets.study.subjects import Question, Review
from emobench_assets.study.variants import RequestSettings, variant_name

JUDGED_FILES = "judge"
"""The subject under which `emobench judge` keeps its replies, with the judge as the model."""


def judge_question(
    place: JournalFolder, setup: RequestSettings, criterion: str, explanation: str, reference: str
) -> Question:
    """One criterion for one explanation. A user's dataset gets rubrics that do not mention laughter."""
    on_laughter = place.subject in (*DATASETS, JUDGED_FILES)
    messages = judge_messages(criterion, explanation, reference, on_laughter, setup.get("prompts", {}))
    return Question(criterion, messages, judge_form(criterion))


@dataclass(frozen=True)
class Explanations(Review):
    pairs: tuple[tuple[str, str], ...] = ()
    """Each explanation with its reference. They are known only once the model has been asked."""

    asset = "judge_replies"
    role = JUDGE
    if_nothing = "There is no readable explanation to judge."

    def of(self, predictions: pl.DataFrame) -> Self:
        """A copy that holds the explanations among one model's predictions in one round."""
        rows = self.reviewed(predictions.filter(dataset=self.name, status=OK))
        return replace(self, pairs=tuple((row["predicted"], row["expected"]) for row in rows))

    def questions(self, catalog: Catalog, place: JournalFolder, setup: RequestSettings) -> Iterator[Question]:
        pairs = self.part(self.pairs, lambda pair: (pair[1],))
        return (judge_question(place, setup, criterion, *pair) for pair in pairs for criterion in CRITERIA)


def compute_judgments(
    predictions: pl.DataFrame, judge_replies: Entries, judge: RequestSettings | None, datasets: Datasets
) -> pl.DataFrame:
    """The `judgments` table, with rows for every judge that has been asked and for the one that is set."""
    rows = []
    for keys, asked in predictions.partition_by("model", "round", "dataset", as_dict=True).items():
        place = JournalFolder(*keys)
        if not datasets[place.subject].task.is_judged:
            continue
        entries = judge_replies.get(place, ())
        setups = [*(plan.setup for plan in of_kind(entries, StoredPlan)), *filter(None, [judge])]
        known, in_keys = outcomes(entries), keyed_place(place, entries)
        rows += [
            {name: row[name] for name in (*RESULT_KEYS, "dataset", "sample_id", "clip", "content_hash")}
            | {"judge": judge_name, **_verdict(in_keys, setup, row, known)}
            for judge_name, setup in {variant_name(setup): setup for setup in setups}.items()
            for row in asked.iter_rows(named=True)
            if row["status"] not in OUR_FAILURES
        ]
    return JUDGMENTS.frame(rows)


def by_judge(judgments: pl.DataFrame, judge: RequestSettings | None) -> pl.DataFrame:
    """The rows of the judge in emobench.yaml, or none if there is none, so that no figure pools two judges."""
    return judgments.filter(judge=variant_name(judge)) if judge else judgments.clear()


def _verdict(
    place: JournalFolder, setup: RequestSettings, prediction: Row, known: Mapping[str, StoredOutcome]
) -> Row:
    if prediction["status"] in MODEL_FAILURES:
        return {"status": "no_explanation", "total": 0}
    row: Row = {}
    for criterion in CRITERIA:
        question = judge_question(place, setup, criterion, prediction["predicted"], prediction["expected"])
        if isinstance(reply := known.get(question.key(place, setup)), StoredReply):
            row[f"{criterion}_reply"] = reply.text
            row["model_versions"] = sorted({*row.get("model_versions", ()), reply.model_version} - {None})
            row[criterion] = read_score(reply.text, reply.stop, prediction["predicted"], criterion)
    if any(criterion not in row for criterion in CRITERIA):
        return {**row, "status": "error"}
    if any(row[criterion] is None for criterion in CRITERIA):
        return {**row, "status": "unparsed"}
    return {**row, "status": OK, "total": sum(row[criterion] for criterion in CRITERIA)}
