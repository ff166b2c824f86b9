"""A dataset's samples under an address's filters, with each side's reply in short."""

import json
from collections.abc import Sequence

import polars as pl

from emobench_assets.errors import require_name
from emobench_assets.files.text import quoted
from emobench_assets.llm.status import MODEL_FAILURES, OK, OUR_FAILURES
from emobench_assets.report.results import grouped
from emobench_assets.samples.datasets import JOINT, Dataset, Joint
from emobench_assets.samples.metrics import BEST_TOTAL, SCORED
from emobench_assets.samples.options import label_key
from emobench_assets.samples.slices import slice_value
from emobench_assets.store.journal_entries import PERSON
from emobench_assets.store.table import Row
from emobench_assets.viewer.address import Address
from emobench_assets.viewer.listing import Listing
from emobench_assets.viewer.tables import Tables

NO_LABEL, ANY = "(no label)", "*"
"""In a filter. ANY stands for one half of a joint label."""

_IS_FIRST = pl.col("side") == 0
_FLAGS = {
    "all": pl.lit(True),
    "answered": SCORED.any(),
    "wrong": (~pl.col("correct")).any(),
    "wrong-label": (~pl.col("correct") & (pl.col("status") == OK)).any(),
    "unread": pl.col("status").is_in(MODEL_FAILURES).any(),
    "differ": pl.col("predicted").filter(SCORED).n_unique() > 1,
    "a-right": (pl.col("correct") & _IS_FIRST).any() & (~pl.col("correct")).any(),
    "a-wrong": (~pl.col("correct") & _IS_FIRST).any() & pl.col("correct").any(),
    "corrected": pl.col("is_corrected").any(),
    "failed": pl.col("status").is_in(OUR_FAILURES).any(),
}
# Replies are read only if there is a text to find in them.
_FOUND = "contains(lower(concat_ws(chr(10), sample_id, {})), lower(?))"


def list_samples(tables: Tables, address: Address, dataset: Dataset) -> Listing:
    filters, text = address.filters, [*filter(None, [address.filters.get("text", "").strip()])]
    in_reply, in_sample = (
        _FOUND.format(columns) if text else "true"
        for columns in ("reply, reasoning, predicted", "clip, coalesce(nullif(text, ''), prompt)")
    )
    voted = tables.of_sides("votes", address.sides, "SELECT sample_id FROM own WHERE read_by = ?", PERSON)
    replies = tables.of_sides(
        "predictions",
        address.sides,
        f"SELECT side, sample_id, status, expected, predicted, correct, read_by, {in_reply} AS hit FROM own",
        *text,
    ).with_columns(
        is_corrected=(pl.col("read_by") == PERSON) | pl.col("sample_id").is_in(voted["sample_id"].implode())
    )
    if dataset.is_free_text:
        replies = _with_totals(tables, address, replies)
        replies = replies.with_columns(correct=pl.col("total") > BEST_TOTAL / 2)
    samples = tables.frame(
        f"SELECT sample_id, {in_sample} AS in_words, {'fields' if 'slice' in filters else 'NULL::VARCHAR AS fields'}"
        " FROM annotations WHERE dataset = ? AND edition = ?",
        [*text, address.subject, address.edition],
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
    for name, column in (("label", "expected"), ("predicted", "predicted")):
        kept &= _is_label(column, filters[name], isinstance(dataset.task, Joint)) if name in filters else True
    if "slice" in filters:
        kept &= pl.lit(_in_slice(rows["fields"], dataset, filters["slice"], filters.get("value", "")))
    labels = (
        rows[name].drop_nulls().unique().sort() if dataset.has_one_label_set else ()
        for name in ("expected", "predicted")
    )
    return Listing(
        address,
        rows.select(pl.col("sample_id").alias("id"), kept.fill_null(False).alias("kept"), *_FLAGS),
        _shows(address, dataset),
        *map(list, labels),
    )


def sample_rows(tables: Tables, address: Address, ids: Sequence[str]) -> list[Row]:
    """For each sample its annotation, if the home has that, and in `replies` each side's prediction or None."""
    wanted = "sample_id IN (SELECT unnest(?::VARCHAR[]))"
    samples = tables.rows(
        f"FROM annotations WHERE dataset = ? AND edition = ? AND {wanted}",
        [address.subject, address.edition, ids],
    )
    replies = tables.of_sides("predictions", address.sides, f"FROM own WHERE {wanted} ORDER BY side", ids)
    if address.dataset and address.dataset.is_free_text:
        replies = _with_totals(tables, address, replies)
    by_id, of_sample = {row["sample_id"]: row for row in samples}, grouped(replies.to_dicts(), "sample_id")
    rows = []
    for id_ in ids:
        sample, given = by_id.get(id_), {row["side"]: row for row in of_sample[id_,]}
        rows.append(
            {
                "id": id_,
                "link": address.link("/sample", id=id_),
                "sample": sample,
                "words": sample and (sample["text"] or sample["prompt"]),
                "expected": of_sample[id_,][0]["expected"],
                "replies": [given.get(place) for place in range(len(address.sides))],
            }
        )
    return rows


def _with_totals(tables: Tables, address: Address, replies: pl.DataFrame) -> pl.DataFrame:
    """Of the judge whom the scores rest on."""
    judge = "SELECT judge FROM metrics WHERE dataset = ? AND metric = 'judge_score'"
    sql = f"SELECT side, sample_id, min(total) AS total FROM own WHERE judge IN ({judge}) GROUP BY ALL"
    totals = tables.of_sides("judgments", address.sides, sql, address.subject)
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
    if dataset.is_free_text:
        shows["wrong"] = f"Judged {BEST_TOTAL // 2} of {BEST_TOTAL} or lower"
        return {name: title for name, title in shows.items() if not name.startswith(("a-", "wrong-"))}
    return shows


def _is_label(column: str, label: str, is_joint: bool) -> pl.Expr:
    own = pl.col(column)
    if is_joint and label.endswith(JOINT + ANY):
        return own.str.starts_with(label.removesuffix(ANY))
    if is_joint and label.startswith(ANY + JOINT):
        return own.str.ends_with(label.removeprefix(ANY))
    return own.str.to_lowercase() == label.lower()


def _in_slice(fields: pl.Series, dataset: Dataset, name: str, value: str) -> pl.Series:
    require_name(name, dataset.slices, f"{dataset.name} is not sliced by {quoted(name)}.")
    values = (slice_value(json.loads(own or "{}"), name) or "" for own in fields)
    return pl.Series([label_key(own) == label_key(value) for own in values], dtype=pl.Boolean)
