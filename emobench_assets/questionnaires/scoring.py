"""From answers to a score in each category."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from emobench_assets.errors import EmobenchError
from emobench_assets.llm.status import OK
from emobench_assets.questionnaires.keys import ScoringKey
from emobench_assets.questionnaires.schema import SCORES

if TYPE_CHECKING:
    import polars as pl


def item_scores(key: ScoringKey, answers: ArrayLike) -> NDArray[np.float64]:
    """The answers, reversed where the key says. Each response has a row, in the items' own order."""
    values = np.array(answers, dtype=np.float64).reshape(-1, key.size)
    reverse = [item - 1 for item in key.reverse]
    values[:, reverse] = key.min_score + key.max_score - values[:, reverse]
    return values


def category_scores(key: ScoringKey, answers: ArrayLike) -> dict[str, NDArray[np.float64]]:
    """Each category's score for each response."""
    values, scores = item_scores(key, answers), {}
    for name, items in key.categories:
        total = values[:, [item - 1 for item in items]].sum(axis=1)
        scores[name] = total / {"SUM": 1, "SUM*2": 0.5, "AVG": len(items)}[key.mode]
    return scores


def compute_scores(responses: pl.DataFrame, key_of: Callable[[str, str], ScoringKey]) -> pl.DataFrame:
    """The `scores` table. `key_of` is given an edition and a questionnaire's name."""
    import polars as pl

    frames = [SCORES.frame()]
    valid = responses.filter(pl.col("status") == OK, pl.col("answers").is_not_null())
    for (edition, name), rows in valid.group_by("edition", "questionnaire", maintain_order=True):
        key = key_of(str(edition), str(name))
        answers = rows["answers"].explode()
        if (rows["answers"].list.len() != key.size).any() or not answers.is_in(list(key.valid_scores)).all():
            raise EmobenchError(
                f"Some {name} responses are not {key.size} answers from {key.min_score} to {key.max_score}."
                " Add the questionnaire that they answered, or import them again."
            )
        frames += [
            rows.with_columns(category=pl.lit(category), score=pl.Series(scores)).select(SCORES.names)
            for category, scores in category_scores(key, answers.to_numpy()).items()
        ]
    return pl.concat(frames)
