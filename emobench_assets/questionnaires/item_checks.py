"""The checks that look at single items: `reliability` and `order_effects`."""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from emobench_assets.llm.status import OK
from emobench_assets.questionnaires.comparison import EVALUATION, IS_TARGET
from emobench_assets.questionnaires.keys import ScoringKey
from emobench_assets.questionnaires.schema import ORDER_EFFECTS, RELIABILITY
from emobench_assets.questionnaires.scoring import item_scores
from emobench_assets.stats.groups import Array
from emobench_assets.stats.items import cronbach, place_effect
from emobench_assets.store.table import Row


def compute_reliability(responses: pl.DataFrame, key_of: Callable[[str, str], ScoringKey]) -> pl.DataFrame:
    """`key_of` is given an edition and a questionnaire's name."""
    rows = []
    for keys, valid in _by_evaluation(responses.filter(IS_TARGET)):
        key = key_of(keys["edition"], keys["questionnaire"])
        scored, situations = item_scores(key, _matrix(valid["answers"])), valid["situation_id"].to_list()
        for category, items in key.categories:
            alpha = cronbach(scored[:, [item - 1 for item in items]], situations)
            rows.append(keys | {"category": category, "n": valid.height} | alpha._asdict())
    return RELIABILITY.frame(rows)


def compute_order_effects(responses: pl.DataFrame) -> pl.DataFrame:
    rows = []
    for keys, valid in _by_evaluation(responses.drop_nulls("item_order")):
        places = _matrix(valid["item_order"]).argsort(axis=1)
        # Situations with one response each are taken together. Each has every place, so their levels cancel.
        strata = valid.select(
            pl.when(pl.col("situation_id").is_duplicated()).then("situation_id").otherwise(pl.lit(""))
        )
        shares = places / max(places.shape[1] - 1, 1)
        if effect := place_effect(_matrix(valid["answers"]), shares, strata.to_series().to_list()):
            rows.append(keys | {"n": valid.height} | effect._asdict())
    return ORDER_EFFECTS.frame(rows)


def _by_evaluation(responses: pl.DataFrame) -> Iterator[tuple[Row, pl.DataFrame]]:
    """The valid responses, in an order that does not depend on how they were stored."""
    valid = responses.filter(status=OK).drop_nulls("answers").drop("reply", "reasoning")
    for keys, rows in valid.sort(*EVALUATION, "situation_id", "repeat").group_by(
        EVALUATION, maintain_order=True
    ):
        yield dict(zip(EVALUATION, keys, strict=True)), rows


def _matrix(lists: pl.Series) -> Array:
    return lists.explode().to_numpy().astype(np.float64).reshape(len(lists), -1)
