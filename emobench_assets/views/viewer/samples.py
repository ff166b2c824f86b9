"""A dataset's samples: the list under an address's filters, and one sample with each side's reply."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import polars as pl

from emobench_assets.datasets.corrections import NO_LABEL
from emobench_assets.datasets.datasets import Dataset
from emobench_assets.datasets.metrics import BEST_TOTAL, SCORED
from emobench_assets.datasets.options import label_key
from emobench_assets.datasets.predictions import for_sample
from emobench_assets.datasets.questions import Posed, pose
from emobench_assets.datasets.tasks.base import JOINT, Task
from emobench_assets.llm.base import Message
from emobench_assets.llm.status import MODEL_FAILURES, OK, OUR_FAILURES
from emobench_assets.media.parts import MediaError
from emobench_assets.questionnaires.situations import PLACEBO, placebo_situations
from emobench_assets.results.reader import Results
from emobench_assets.results.records import grouped
from emobench_assets.results.slicing import columns_of, find_column
from emobench_assets.runs.correcting import can_be_corrected, words_mean_the_same
from emobench_assets.store.digests import digest
from emobench_assets.store.journal_entries import PERSON
from emobench_assets.store.table import Row
from emobench_assets.study.induction import Mood, mood_name, mood_of
from emobench_assets.study.prompts import PromptError
from emobench_assets.views.viewer.address import ANY, Address, Listing, Side, holds_text, text_pattern
from emobench_assets.views.viewer.clips import find_clip, frames_sent, media_in_words
from emobench_assets.views.viewer.replies import Judgment, Prediction, Vote
from emobench_assets.workspace import Workspace

_IS_FIRST = pl.col("side") == 0
_FLAGS = {
    "all": pl.lit(True),
    "answered": SCORED.any(),
    "wrong": (~pl.col("correct")).any(),
    "wrong-label": (~pl.col("correct") & (pl.col("status") == OK)).any(),
    "unread": pl.col("is_unread").any(),
    "differ": pl.col("predicted").filter(SCORED).n_unique() > 1,
    "a-right": (pl.col("correct") & _IS_FIRST).any() & (~pl.col("correct")).any(),
    "a-wrong": (~pl.col("correct") & _IS_FIRST).any() & pl.col("correct").any(),
    "corrected": pl.col("is_corrected").any(),
    "failed": pl.col("status").is_in(OUR_FAILURES).any(),
}
_ALIKE = """
    SELECT side, trim(reply, ' \t\r\n') AS words, count(DISTINCT sample_id) FROM chosen
    WHERE list_contains(?::VARCHAR[], words) GROUP BY ALL"""


def list_samples(results: Results, address: Address, dataset: Dataset) -> Listing:
    filters, text = address.filters, [*filter(None, [text_pattern(address.filters.get("text", ""))])]
    # Replies are read only if there is a text to find in them.
    in_reply, in_sample = (
        holds_text(f"sample_id, {columns}") if text else "true"
        for columns in ("reply, reasoning, predicted", "clip, coalesce(nullif(text, ''), prompt)")
    )
    marks = f"{in_reply} AS hit, read_by = '{PERSON}' AS is_corrected, status IN {tuple(MODEL_FAILURES)} AS is_unread"
    replies, votes = (
        results.query_rows(table, address.ids, f"SELECT sample_id, {columns}{marks} FROM chosen", *text)
        for table, columns in (("predictions", "side, status, expected, predicted, correct, "), ("votes", ""))
    )
    # What holds of any vote holds of its sample, also where the vote has lost.
    replies = replies.with_columns(
        pl.col(name) | pl.col("sample_id").is_in(votes.filter(name)["sample_id"].implode())
        for name in votes.columns[1:]
    )
    if dataset.task.is_judged:
        replies = _with_totals(results, address, replies)
        replies = replies.with_columns(correct=pl.col("total") > BEST_TOTAL / 2)
    samples = results.query(
        f"SELECT sample_id, {in_sample} AS in_words FROM annotations WHERE dataset = ? AND edition = ?",
        *text,
        address.subject,
        address.edition,
    )
    rows = (
        replies.group_by("sample_id")
        .agg(
            pl.col("hit").any(),
            pl.col("expected").sort_by("side").first(),
            pl.col("predicted").fill_null(NO_LABEL).filter(_IS_FIRST & SCORED).first(),
            **_FLAGS,
        )
        .join(samples.with_row_index(), on="sample_id", how="left")
        .sort("index", "sample_id", nulls_last=True)
    )
    kept = pl.col("hit") | pl.col("in_words")
    if dataset.task.error_view:
        in_cells, labels = _by_cells(rows, dataset.task, filters.get("label"), filters.get("predicted"))
        kept &= pl.lit(in_cells)
    else:
        for name, column in (("label", "expected"), ("predicted", "predicted")):
            if name in filters:
                kept &= _is_label(column, filters[name], len(dataset.task.list_names) > 1)
        labels = [
            rows[name].drop_nulls().unique().sort().to_list() if dataset.has_one_label_set else []
            for name in ("expected", "predicted")
        ]
    if "slice" in filters:
        kept &= pl.col("sample_id").is_in(_in_slice(results, address).implode())
    return Listing(
        address,
        rows.select(pl.col("sample_id").alias("id"), kept.fill_null(False).alias("kept"), *_FLAGS),
        _shows(address, dataset),
        labels[0],
        labels[1],
    )


@dataclass(frozen=True)
class SampleRow:
    id: str
    link: str
    annotation: Row | None
    """None where the home's data lacks an imported sample."""
    predictions: Sequence[Prediction | None]
    """For each side."""

    @property
    def words(self) -> str:
        return str(self.annotation["text"] or self.annotation["prompt"] or "") if self.annotation else ""

    def as_asked(self, dataset: Dataset) -> Dataset:
        """With the sample's own choices."""
        return for_sample(dataset, self.annotation) if self.annotation else dataset

    @property
    def expected(self) -> str:
        return next(filter(None, self.predictions)).expected


def sample_rows(results: Results, address: Address, ids: Sequence[str]) -> list[SampleRow]:
    wanted = "sample_id IN (SELECT unnest(?::VARCHAR[]))"
    samples = results.query(
        f"FROM annotations WHERE dataset = ? AND edition = ? AND {wanted}",
        address.subject,
        address.edition,
        ids,
    ).to_dicts()
    replies = results.query_rows("predictions", address.ids, f"FROM chosen WHERE {wanted} ORDER BY side", ids)
    if address.dataset and address.dataset.task.is_judged:
        replies = _with_totals(results, address, replies)
    annotations = {row["sample_id"]: row for row in samples}
    given = {(row["sample_id"], row["side"]): Prediction.of(row) for row in replies.to_dicts()}
    places = range(len(address.sides))
    return [
        SampleRow(
            id_,
            address.link("/sample", id=id_),
            annotations.get(id_),
            [given.get((id_, place)) for place in places],
        )
        for id_ in ids
    ]


def _with_totals(results: Results, address: Address, replies: pl.DataFrame) -> pl.DataFrame:
    """Adds the `total` of the judge that the scores rest on."""
    sql = "SELECT side, sample_id, min(total) AS total FROM chosen WHERE judge = ? GROUP BY ALL"
    totals = results.query_rows("judgments", address.ids, sql, results.judge)
    return replies.join(totals, on=["side", "sample_id"], how="left", maintain_order="left")


def _shows(address: Address, dataset: Dataset) -> dict[str, str]:
    shows = {"all": "All", "wrong": "Wrong or unread", "wrong-label": "Wrong label", "unread": "Unread"}
    if len(address.sides) > 1:
        other = "B" if len(address.sides) == 2 else "another"
        shows |= {
            "differ": "Where they differ",
            "a-right": f"A right, {other} wrong",
            "a-wrong": f"A wrong, {other} right",
        }
    shows |= {"corrected": "Corrected", "answered": "Answered", "failed": "Failed calls"}
    if dataset.task.is_judged:
        shows["wrong"] = f"Judged {BEST_TOTAL // 2} of {BEST_TOTAL} or lower"
        return {name: title for name, title in shows.items() if not name.startswith(("a-", "wrong-"))}
    if not dataset.task.has_labels:
        return {name: title for name, title in shows.items() if not name.startswith(("a-", "wrong"))}
    return shows


def _by_cells(
    rows: pl.DataFrame, task: Task, row: str | None, column: str | None
) -> tuple[pl.Series, list[list[str]]]:
    """Which samples count in a row and a column of the error view, and the rows and columns that there are."""
    pairs = rows.select("expected", "predicted").rows()
    cells = {
        (gold, given): [(a, b or NO_LABEL) for a, b in task.cells(gold, None if given == NO_LABEL else given)]
        for gold, given in set(pairs)
        if given is not None
    }
    fitting = {
        pair
        for pair, found in cells.items()
        if any(row in (None, a) and column in (None, b) for a, b in found)
    }
    kept = pl.Series([pair in fitting or not (row or column) for pair in pairs], dtype=pl.Boolean)
    view, seen = task.error_view, {cell for found in cells.values() for cell in found}
    usual = (view.rows, view.columns) if view else ((), ())
    sides = ({cell[side] for cell in seen} for side in range(2))
    return kept, [
        [n for n in dict.fromkeys([*order, *sorted(found)]) if n in found]
        for order, found in zip(usual, sides, strict=True)
    ]


def _is_label(column: str, label: str, is_joint: bool) -> pl.Expr:
    labels = pl.col(column)
    if is_joint and label.endswith(JOINT + ANY):
        return labels.str.starts_with(label.removesuffix(ANY))
    if is_joint and label.startswith(ANY + JOINT):
        return labels.str.ends_with(label.removeprefix(ANY))
    return labels.str.to_lowercase() == label.lower()


def _in_slice(results: Results, address: Address) -> pl.Series:
    """The ids of the samples in the address's slice."""
    ids, columns = columns_of(results, address.ids[0])
    values = (
        columns[find_column(address.filters["slice"], columns, address.subject)].cast(pl.String).fill_null("")
    )
    wanted = label_key(address.filters.get("value", ""))
    return ids.filter(values.is_in([value for value in values.unique() if label_key(value) == wanted]))


@dataclass(frozen=True)
class Reply:
    row: Vote
    id: str | None
    """A hash of its text; None unless its reading can be corrected."""
    by_rules: str | None = None
    """What the rules make of one that a person has corrected."""
    alike: int = 0
    """How many samples have a reply with its words, where a correction could hold for all."""

    @property
    def halves(self) -> list[str]:
        return list((self.row.predicted or "").split(JOINT))


@dataclass(frozen=True)
class Answer:
    """What one side was sent for a sample, and what it replied."""

    prediction: Prediction
    replies: Sequence[Reply]
    """Several with votes."""
    messages: tuple[Message, ...]
    media: str
    judgments: Sequence[Judgment]


@dataclass(frozen=True)
class Sample:
    row: SampleRow
    dataset: Dataset
    """With the sample's own choices."""
    answers: Sequence[Answer | None]


def _read_sample(results: Results, address: Address, dataset: Dataset, id_: str) -> Sample:
    (row,) = sample_rows(results, address, [id_])
    votes, judgments = (
        grouped(
            results.query_rows(
                name, address.ids, f"FROM chosen WHERE sample_id = ? ORDER BY {order}", id_
            ).to_dicts(),
            itemgetter("side"),
        )
        for name, order in (("votes", "vote"), ("judgments", "judge"))
    )
    as_asked = row.as_asked(dataset)
    texts = [each.reply for each in row.predictions if each] + [
        v["reply"] for some in votes.values() for v in some
    ]
    alike = _alike(results, address, texts) if words_mean_the_same(dataset) else {}
    answers: list[Answer | None] = []
    for place, (side, prediction) in enumerate(zip(address.sides, row.predictions, strict=True)):
        if prediction is None:
            answers.append(None)
            continue
        posed = _posed(results, side, dataset, row.annotation)
        replies = [
            _reply(reply, as_asked, posed, alike.get((place, (reply.reply or "").strip()), 0))
            for reply in [*map(Vote.of, votes.get(place, ()))] or [prediction]
        ]
        messages = posed.questions[0].messages if posed else ()
        answers.append(
            Answer(
                prediction,
                replies,
                messages,
                media_in_words(prediction.sent),
                [*map(Judgment.of, judgments.get(place, ()))],
            )
        )
    return Sample(row, as_asked, answers)


def _alike(results: Results, address: Address, replies: Sequence[str | None]) -> dict[tuple[int, str], int]:
    """By side and the words of each of these replies: the samples that have a reply with those words."""
    wanted = list({reply.strip() for reply in replies if reply})
    tables = (results.query_rows(table, address.ids, _ALIKE, wanted) for table in ("predictions", "votes"))
    return {(side, words): n for table in tables for side, words, n in table.rows()}


def _posed(results: Results, side: Side, dataset: Dataset, sample: Row | None) -> Posed | None:
    """A reply is found by a hash of its prompt, so the prompt that this makes is the one that was sent."""
    setup = side.evaluation.setup
    with suppress(PromptError, KeyError):
        setup |= {"induce": _moods(results)[setup["induce"]]} if "induce" in setup else {}
        return pose(setup, dataset, sample) if sample and side.evaluation.settings else None
    return None


def _moods(results: Results) -> dict[str, Mood]:
    """By name, those that the home's situations make now."""
    listed = results.query("SELECT emotion, list(text) FROM situations GROUP BY edition, emotion").rows()
    moods = (mood_of(*each) for each in (*listed, (PLACEBO, [each.text for each in placebo_situations()])))
    return {mood_name(mood): mood for mood in moods}


def _reply(row: Vote, dataset: Dataset, posed: Posed | None, alike: int) -> Reply:
    if not can_be_corrected(dataset, row.reply) or row.reply is None:
        return Reply(row, None)
    by_rules = None
    if posed and row.read_by == PERSON:
        shown = dataset if dataset.has_one_label_set else posed.dataset
        by_rules = shown.task.read(row.reply, row.stop_reason, posed.prompt) or "no label"
    return Reply(row, digest(row.reply), by_rules, alike)


def sample_page(
    workspace: Workspace, results: Results, address: Address, dataset: Dataset, id_: str
) -> dict[str, Any]:
    sample, prompts = _read_sample(results, address, dataset, id_), dict[tuple[Message, ...], list[str]]()
    for side, answer in zip(address.sides, sample.answers, strict=True):
        if answer and answer.messages and answer.prediction.status != "media_error":
            prompts.setdefault(answer.messages, []).append(side.letter)
    annotation = sample.row.annotation or {}
    page: dict[str, Any] = {"clip": None, "clip_fault": None, "strips": (), "has_changed": False}
    if annotation.get("clip") or any(reply.clip for reply in sample.row.predictions if reply):
        try:
            page["clip"] = find_clip(workspace, address.subject, address.edition, id_)
            now = page["clip"].sample.with_clip_hash(results.home).clip_hash
            page["has_changed"] = annotation.get("clip_hash") not in (None, now)
            if not page["has_changed"]:
                page["strips"] = frames_sent(page["clip"], address.sides, sample.row.predictions)
        except MediaError as error:
            page["clip_fault"] = str(error)
    return page | {
        "sample": sample,
        "prompts": prompts,
        "human_votes": json.loads(annotation.get("human_votes") or "{}"),
        "fields": json.loads(annotation.get("fields") or "{}"),
    }
