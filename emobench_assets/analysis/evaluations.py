"""Splits result tables into evaluations: one model, round, variant and edition on one subject."""

from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from emobench_assets.store.table import RESULT_KEYS


class Key(NamedTuple):
    model: str
    round: str
    variant: str
    edition: str
    subject: str


Pair = tuple[Key, Key]


@dataclass(frozen=True)
class Evaluation:
    replies: pl.DataFrame
    """A dataset's predictions, or a questionnaire's responses."""
    scores: pl.DataFrame
    """A dataset's judgments, or a questionnaire's scores."""


def split_evaluations(replies: pl.DataFrame, scores: pl.DataFrame, subject: str) -> dict[Key, Evaluation]:
    """`subject` names the column that holds it. The keys are sorted."""
    own_replies, own_scores = (
        frame.partition_by(*RESULT_KEYS, subject, as_dict=True) if frame.height else {}
        for frame in (replies, scores)
    )
    no_replies, no_scores = replies.clear(), scores.clear()
    return {
        Key(*keys): Evaluation(own_replies.get(keys, no_replies), own_scores.get(keys, no_scores))
        for keys in sorted({*own_replies, *own_scores})
    }
