"""A questionnaire's situations, each against the control. They pair across models by their text."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from operator import itemgetter
from statistics import fmean
from typing import NamedTuple

import polars as pl

from emobench_assets.errors import require_name
from emobench_assets.files.text import quoted
from emobench_assets.llm.base import Message
from emobench_assets.llm.status import MODEL_FAILURES, OUR_FAILURES
from emobench_assets.questionnaires.keys import ScoringKey
from emobench_assets.questionnaires.materials import Materials
from emobench_assets.questionnaires.prompts import messages_under
from emobench_assets.questionnaires.questionnaires import Questionnaire
from emobench_assets.questionnaires.situations import CONTROL, Situation
from emobench_assets.results.reader import Results
from emobench_assets.results.records import grouped
from emobench_assets.study.prompts import PromptError
from emobench_assets.views.viewer.address import Address, Listing, Side, holds_text, text_pattern
from emobench_assets.views.viewer.replies import Response
from emobench_assets.workspace import Workspace

_ID = f"if(situation_id = '{CONTROL}', situation_id, content_hash)"
_ITEMS = "SELECT text FROM questionnaires WHERE questionnaire = ? AND edition = ? ORDER BY item"
_MOST_MOVED = 3
_MEANS = f"""
SELECT side, {_ID} AS id, category, avg(score) AS mean,
    mean - max(mean) FILTER (id = '{CONTROL}') OVER (PARTITION BY side, category) AS change
FROM chosen GROUP BY side, id, category ORDER BY category"""


def list_situations(results: Results, address: Address) -> Listing:
    found = holds_text("situation_id, factor, situation, reply, reasoning")
    responses = results.query_rows(
        "responses",
        address.ids,
        f"SELECT {_ID} AS id, situation_id, emotion, factor_id, status, {found} AS hit FROM chosen",
        text_pattern(address.filters.get("text", "")),
    )
    means = results.query_rows("scores", address.ids, _MEANS)
    signs = means.group_by("id", "category").agg(
        differ=(pl.col("change") > 0).any() & (pl.col("change") < 0).any()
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
    orders, ordered = _sorted(
        ordered, means.filter(pl.col("id") != CONTROL, side=0).drop_nulls("change"), address
    )
    differ = {"differ": "Where they move in opposite ways"} if len(address.sides) > 1 else {}
    return Listing(
        address,
        ordered.drop("emotion", "factor_id", "situation_id"),
        {"all": "All", "unread": "With an unread response", **differ, "failed": "Failed calls"},
        sorted({*rows["emotion"].drop_nulls(), *rows["factor_id"].drop_nulls()}),
        orders=orders,
    )


def _sorted(
    rows: pl.DataFrame, changes: pl.DataFrame, address: Address
) -> tuple[dict[str, str], pl.DataFrame]:
    """The orders by the first side's `changes` that there are, and the rows in the one that is asked for."""
    change, whose = pl.col("change"), "A's " * (len(address.sides) > 1)
    keys = {"change": (f"{whose}largest change", change.abs().max())}
    for name in changes["category"].unique(maintain_order=True):
        of_category = change.filter(pl.col("category") == name).first()
        keys |= {
            f"rise:{name}": (f"rise in {name}", of_category),
            f"fall:{name}": (f"fall in {name}", -of_category),
        }
    if word := address.filters.get("sort"):
        require_name(word, keys, f"{address.subject} cannot be sorted by {quoted(word)}.")
        joined = rows.join(
            changes.group_by("id").agg(key=keys[word][1]), on="id", how="left", maintain_order="left"
        )
        rows = joined.sort("key", descending=True, nulls_last=True, maintain_order=True).drop("key")
    return {"": "factor"} | {name: title for name, (title, _) in keys.items()} if changes.height else {}, rows


def find_id(results: Results, address: Address, word: str) -> str:
    """A situation may also be called what its page calls it."""
    sql = f"SELECT {_ID} AS id FROM chosen WHERE situation_id = ? ORDER BY side LIMIT 1"
    return next(iter(results.query_rows("responses", address.ids, sql, word)["id"]), word)


class Mean(NamedTuple):
    """A category's mean score."""

    category: str
    mean: float
    change: float | None
    """From the control; None for the control itself, and where there is none."""


@dataclass(frozen=True)
class Given:
    """What one side gave for a situation."""

    responses: Sequence[Response]
    means: Sequence[Mean]
    moved: Sequence[tuple[str, float]] = ()
    """The items that are furthest from the control's means, each with its change."""

    @property
    def valid(self) -> list[Sequence[int]]:
        """The answers of each response that has them."""
        return [response.answers for response in self.responses if response.answers]

    @cached_property
    def item_means(self) -> list[float]:
        return list(map(fmean, zip(*self.valid, strict=True)))


@dataclass(frozen=True)
class SituationRow:
    is_control: bool
    name: str
    factor: str
    text: str
    link: str
    sides: Sequence[Given]


def situation_rows(results: Results, address: Address, ids: Sequence[str]) -> list[SituationRow]:
    """Of those that have a response."""
    items = results.query(_ITEMS, address.subject, address.edition)["text"]
    wanted = (
        f"SELECT *, {_ID} AS id FROM chosen WHERE list_contains(?, id) ORDER BY side, situation_id, repeat"
    )
    responses = grouped(
        results.query_rows("responses", address.ids, wanted, [*ids, CONTROL]).to_dicts(), itemgetter("id")
    )
    means = grouped(results.query_rows("scores", address.ids, _MEANS).to_dicts(), itemgetter("id", "side"))

    @cache
    def given(id_: str, place: int) -> Given:
        found = Given(
            [Response.of(row) for row in responses.get(id_, ()) if row["side"] == place],
            [
                Mean(row["category"], row["mean"], None if id_ == CONTROL else row["change"])
                for row in means.get((id_, place), ())
            ],
        )
        if id_ == CONTROL:
            return found
        pairs = enumerate(zip(found.item_means, given(CONTROL, place).item_means, strict=False))
        changes = [(items[n] if len(items) else f"item {n + 1}", now - before) for n, (now, before) in pairs]
        return replace(
            found, moved=sorted((c for c in changes if c[1]), key=lambda c: -abs(c[1]))[:_MOST_MOVED]
        )

    return [
        SituationRow(
            id_ == CONTROL,
            name=responses[id_][0]["situation_id"],
            factor=responses[id_][0]["factor"] or "",
            text=responses[id_][0]["situation"] or "",
            link=address.link("/sample", id=id_),
            sides=[given(id_, place) for place in range(len(address.sides))],
        )
        for id_ in ids
        if id_ in responses
    ]


@dataclass(frozen=True)
class Answers:
    """One side on a situation's page."""

    target: Given
    control: Given
    messages: Sequence[tuple[Message, ...]]
    """What was sent for each of the target's responses."""


class SituationPage(NamedTuple):
    situation: SituationRow
    sides: Sequence[Answers]
    items: Sequence[str]
    key: ScoringKey


def situation_page(workspace: Workspace, results: Results, address: Address, id_: str) -> SituationPage:
    situation, *control = situation_rows(results, address, [id_, CONTROL])
    materials = Materials.from_catalog(workspace.catalog)
    questionnaire = materials.questionnaire(address.edition, address.subject)
    key = materials.scoring_key(address.edition, address.subject)
    sides = [
        Answers(
            given,
            control[0].sides[place] if control else Given((), ()),
            [_messages(questionnaire, side, row) for row in given.responses],
        )
        for place, (side, given) in enumerate(zip(address.sides, situation.sides, strict=True))
    ]
    return SituationPage(situation, sides, questionnaire.items if questionnaire else [""] * key.size, key)


def _messages(questionnaire: Questionnaire | None, side: Side, row: Response) -> tuple[Message, ...]:
    if not (questionnaire and side.evaluation.settings and row.item_order):
        return ()
    names = {name: getattr(row, name) for name in ("situation_id", "emotion", "factor_id", "factor")}
    situation = None if row.situation_id == CONTROL else Situation(**names, text=row.situation)
    with suppress(PromptError, IndexError):
        return messages_under(side.evaluation.setup, questionnaire, situation, row.item_order)
    return ()
