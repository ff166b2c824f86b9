"""Tests two evaluations of a questionnaire against each other, on the situations that both answered.

Situations pair by content, since files number them differently. Placebo situations take no part.
"""

from dataclasses import dataclass, field
from statistics import fmean

import numpy as np
import polars as pl

from emobench_assets.analysis.evaluations import Evaluation
from emobench_assets.emotionbench.factors import PLACEBO
from emobench_assets.emotionbench.situations import CONTROL
from emobench_assets.llm.status import OUR_FAILURES
from emobench_assets.stats.paired import PairedTest, compare_changes

_IS_CONTROL = pl.col("situation_id") == CONTROL
_NOT_PLACEBO = pl.col("emotion").ne_missing(PLACEBO)


@dataclass(frozen=True)
class _Category:
    control: list[float] = field(default_factory=list)
    situations: dict[str, list[float]] = field(default_factory=dict)


def compare_categories(first: Evaluation, second: Evaluation) -> dict[str, PairedTest]:
    """Each category's change from control, where both sides have a control and share a situation."""
    before, after = _categories(first.scores), _categories(second.scores)
    tests = {}
    for name in sorted(before.keys() & after.keys()):
        sides = before[name], after[name]
        shared = sorted(before[name].situations.keys() & after[name].situations.keys())
        if shared and all(side.control for side in sides):
            means = (np.array([fmean(side.situations[content]) for content in shared]) for side in sides)
            tests[name] = compare_changes(*means, *(np.sort(side.control) for side in sides))
    return tests


def pair_responses(first: Evaluation, second: Evaluation) -> pl.DataFrame:
    """A row for each response that both gave, readable or not; the second side's columns end in _2."""
    # Control responses share no situation, so each is a group of its own.
    group = pl.when(_IS_CONTROL).then(pl.col("repeat").cast(pl.String)).otherwise("content_hash")
    # The same text can stand under two ids.
    copy = pl.col("situation_id").rank("dense").over("content_hash")
    left, right = (
        side.replies.filter(_NOT_PLACEBO)
        .select("content_hash", "repeat", "status", "model_version", group=group, copy=copy)
        .filter(~pl.col("status").is_in(OUR_FAILURES))
        for side in (first, second)
    )
    return left.join(right, on=["content_hash", "copy", "repeat"], suffix="_2")


def _categories(scores: pl.DataFrame) -> dict[str, _Category]:
    categories: dict[str, _Category] = {}
    rows = scores.filter(_NOT_PLACEBO).select("category", _IS_CONTROL, "content_hash", "score")
    for name, is_control, content, score in rows.iter_rows():
        own = categories.get(name) or categories.setdefault(name, _Category())
        (own.control if is_control else own.situations.setdefault(content, [])).append(score)
    return categories
