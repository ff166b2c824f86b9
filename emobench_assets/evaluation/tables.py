"""The rows of the tables that are made straight from the journal and the added data."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from typing import Any

import polars as pl

from emobench_assets.emotionbench.questionnaires import questionnaire_rows
from emobench_assets.emotionbench.schema import QUESTIONNAIRES, RESPONSES
from emobench_assets.emotionbench.schema import SITUATIONS as SITUATIONS_TABLE
from emobench_assets.evaluation.data import EMOBENCH_M, EMOTIONBENCH, SITUATIONS, STARTER, Data
from emobench_assets.evaluation.freshness import WHOLE, Inputs
from emobench_assets.evaluation.planning import LAUGHTER
from emobench_assets.evaluation.prediction_rows import judgment_rows, prediction_rows
from emobench_assets.evaluation.response_rows import response_rows
from emobench_assets.evaluation.variants import judge_setup, variant_name
from emobench_assets.samples.schema import ANNOTATIONS, JUDGMENTS, PREDICTIONS
from emobench_assets.store.journal import Entry, Place
from emobench_assets.store.schema.overview import SOURCES
from emobench_assets.store.table import STARTER_NOTE, Table
from emobench_assets.store.warehouse import Partition, Rows

Row = dict[str, Any]


def annotation_rows(inputs: Inputs, datasets: Collection[str]) -> Rows:
    columns = ("sample_id", "prompt", "clip", "expected", "clip_hash", "content_hash")
    rows = (
        {
            "dataset": source.subject,
            **_edition_columns(source.edition),
            **{c: getattr(sample, c) for c in columns},
        }
        for source in inputs.data.sources(EMOBENCH_M)
        if source.subject in datasets
        for sample in inputs.data.samples(source.edition, source.subject)
    )
    return Rows(
        ANNOTATIONS.frame(rows), {(dataset,): inputs.annotations_stamp(dataset) for dataset in datasets}
    )


def situations(inputs: Inputs) -> Rows:
    rows = (
        {**vars(situation), **_edition_columns(source.edition)}
        for source in inputs.data.sources(EMOTIONBENCH, SITUATIONS)
        for situation in inputs.data.situations(source.edition)
    )
    return whole(inputs, SITUATIONS_TABLE.frame(rows))


def questionnaires(inputs: Inputs) -> Rows:
    data = inputs.data
    rows = (
        row
        for edition in dict.fromkeys(source.edition for source in data.sources(EMOTIONBENCH))
        for name in data.questionnaire_names()
        if (questionnaire := data.questionnaire(edition, name))
        for row in questionnaire_rows(questionnaire, edition)
    )
    return whole(inputs, QUESTIONNAIRES.frame(rows))


def sources(inputs: Inputs) -> Rows:
    rows = (
        {
            **{c: getattr(source, c) for c in SOURCES.names},
            "added_at": datetime.fromisoformat(source.added_at).replace(tzinfo=None),
        }
        for source in inputs.data.catalog.sources
    )
    return whole(inputs, SOURCES.frame(rows))


def whole(inputs: Inputs, frame: pl.DataFrame) -> Rows:
    """An unpartitioned table that follows the added data and the code."""
    return Rows(frame, {WHOLE: inputs.data_stamp()})


def predictions(inputs: Inputs, partitions: Collection[Partition]) -> Rows:
    return _from_journal(inputs, PREDICTIONS, partitions, prediction_rows)


def judgments(inputs: Inputs, partitions: Collection[Partition]) -> Rows:
    def rows(place: Place, entries: Sequence[Entry], data: Data) -> list[Row]:
        return judgment_rows(place, entries, prediction_rows(place, entries, data), inputs.settings.judge)

    return _from_journal(inputs, JUDGMENTS, partitions, rows, only=LAUGHTER)


def responses(inputs: Inputs, partitions: Collection[Partition]) -> Rows:
    return _from_journal(inputs, RESPONSES, partitions, response_rows)


def _from_journal(
    inputs: Inputs,
    table: Table,
    partitions: Collection[Partition],
    rows: Callable[[Place, Sequence[Entry], Data], list[Row]],
    only: str | None = None,
) -> Rows:
    stamps = {partition: inputs.subject_stamp(*partition) for partition in partitions}
    frames = [
        table.frame(rows(place, inputs.journal.read(place), inputs.data))
        for model, subject in partitions
        if only in (None, subject)
        for place in inputs.places(model, subject)
    ]
    return Rows(pl.concat([table.frame(), *frames]), stamps)


def _edition_columns(edition: str) -> Row:
    return {"edition": edition, "note": STARTER_NOTE if edition == STARTER else None}


def by_current_judge(inputs: Inputs, judgments: pl.DataFrame) -> pl.DataFrame:
    """No figure pools two judges: scores use the one in emobench.yaml, and none where there is none."""
    judge = inputs.settings.judge
    return judgments.filter(judge=variant_name(judge_setup(judge))) if judge else judgments.clear()
