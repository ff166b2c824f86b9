"""A questionnaire's situations, each against the control. They pair across models by their text."""

from collections.abc import Sequence
from contextlib import suppress
from operator import itemgetter
from statistics import fmean
from typing import Any

import polars as pl

from emobench_assets.llm.base import Message
from emobench_assets.llm.status import MODEL_FAILURES, OUR_FAILURES
from emobench_assets.questionnaires.materials import Materials
from emobench_assets.questionnaires.prompts import build_messages
from emobench_assets.questionnaires.questionnaires import Questionnaire
from emobench_assets.questionnaires.situations import CONTROL, Situation
from emobench_assets.results.reader import Results
from emobench_assets.results.records import grouped
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.table import Row
from emobench_assets.study.prompts import PromptError
from emobench_assets.views.viewer.address import Address, Listing, Side

_ID = f"if(situation_id = '{CONTROL}', situation_id, content_hash)"
_MEANS = f"""
SELECT side, {_ID} AS id, category, avg(score) AS mean,
    mean - max(mean) FILTER (id = '{CONTROL}') OVER (PARTITION BY side, category) AS change
FROM chosen GROUP BY side, id, category ORDER BY category"""


def list_situations(results: Results, address: Address) -> Listing:
    found = "contains(lower(concat_ws(chr(10), situation_id, factor, situation, reply, reasoning)), lower(?))"
    responses = results.query_rows(
        "responses",
        address.ids,
        f"SELECT {_ID} AS id, situation_id, emotion, factor_id, status, {found} AS hit FROM chosen",
        address.filters.get("text", "").strip(),
    )
    signs = (
        results.query_rows("scores", address.ids, _MEANS)
        .group_by("id", "category")
        .agg(differ=(pl.col("change") > 0).any() & (pl.col("change") < 0).any())
    )
    kept = pl.col("hit").any()
    if label := address.filters.get("label", "").lower():
        kept &= pl.any_horizontal(pl.col("emotion", "factor_id").str.to_lowercase() == label).any()
    unread = pl.col("status").is_in(MODEL_FAILURES).any()
    rows = responses.group_by("id").agg(
        pl.col("emotion", "factor_id", "situation_id").min(),
        kept=kept,
        all=pl.lit(True),
        wrong=unread,
        unread=unread,
        differ=pl.col("id").is_in(signs.filter("differ")["id"].implode()).any(),
        failed=pl.col("status").is_in(OUR_FAILURES).any(),
    )
    ordered = rows.sort("factor_id", pl.col("situation_id").str.len_chars(), "situation_id", "id")
    differ = {"differ": "Where they move in opposite ways"} if len(address.sides) > 1 else {}
    return Listing(
        address,
        ordered.drop("emotion", "factor_id", "situation_id"),
        {"all": "All", "unread": "With an unread response", **differ, "failed": "Failed calls"},
        sorted({*rows["emotion"].drop_nulls(), *rows["factor_id"].drop_nulls()}),
    )


def find_id(results: Results, address: Address, word: str) -> str:
    """A situation may also be called what its page calls it."""
    sql = f"SELECT {_ID} AS id FROM chosen WHERE situation_id = ? ORDER BY side LIMIT 1"
    return next(iter(results.query_rows("responses", address.ids, sql, word)["id"]), word)


def situation_rows(results: Results, address: Address, ids: Sequence[str]) -> list[Row]:
    """For each, one of its responses, and in `sides` each side's `responses` and its `means` by category."""
    wanted = (
        f"SELECT *, {_ID} AS id FROM chosen WHERE list_contains(?, id) ORDER BY side, situation_id, repeat"
    )
    responses = grouped(
        results.query_rows("responses", address.ids, wanted, ids).to_dicts(), itemgetter("id")
    )
    means = grouped(results.query_rows("scores", address.ids, _MEANS).to_dicts(), itemgetter("id", "side"))
    return [
        responses[id_][0]
        | {
            "link": address.link("/sample", id=id_),
            "sides": [
                {
                    "responses": [row for row in responses[id_] if row["side"] == place],
                    "means": means.get((id_, place), ()),
                }
                for place in range(len(address.sides))
            ],
        }
        for id_ in ids
        if id_ in responses
    ]


def situation_page(results: Results, address: Address, id_: str) -> dict[str, Any]:
    situation, *control = situation_rows(results, address, [id_, CONTROL])
    materials = Materials.from_catalog(Catalog(results.home))
    questionnaire = materials.questionnaire(address.edition, address.subject)
    key = materials.scoring_key(address.edition, address.subject)
    for place, (side, answers) in enumerate(zip(address.sides, situation["sides"], strict=True)):
        controls = control[0]["sides"][place]["responses"] if control else []
        answers |= {"control": _item_means(controls), "target": _item_means(answers["responses"])}
        answers["controls"] = sum(row["answers"] is not None for row in controls)
        for row in answers["responses"]:
            row["messages"] = _messages(questionnaire, side, row)
    items = questionnaire.items if questionnaire else [""] * key.size
    return {"situation": situation, "items": items, "key": key}


def _item_means(responses: Sequence[Row]) -> list[float]:
    return list(map(fmean, zip(*(row["answers"] for row in responses if row["answers"]), strict=True)))


def _messages(questionnaire: Questionnaire | None, side: Side, row: Row) -> tuple[Message, ...]:
    if not (questionnaire and side.evaluation.settings and row["item_order"]):
        return ()
    names = ("situation_id", "emotion", "factor_id", "factor")
    situation = (
        None if row["id"] == CONTROL else Situation(**{n: row[n] for n in names}, text=row["situation"])
    )
    with suppress(PromptError, IndexError):
        return build_messages(
            questionnaire, situation, row["item_order"], side.evaluation.setup.get("prompt")
        )
    return ()
