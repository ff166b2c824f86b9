"""The few numbers of a table that are worth a plot over time: those of each model's latest round."""

from __future__ import annotations

from collections.abc import Callable

import polars as pl

from emobench_assets.emobench_m.schema import SCENARIO_CODES
from emobench_assets.store.journal import Journal

MAX_HEADLINES = 60

Headlines = Callable[[pl.DataFrame], dict[str, float]]


def metric_headlines(journal: Journal) -> Headlines:
    def headlines(metrics: pl.DataFrame) -> dict[str, float]:
        rows = _latest(journal, metrics).filter(
            pl.col("metric").is_in(["accuracy", "f1_score", "judge_score"])
        )
        return _named(rows, pl.format("{} ({}, {})", "metric", "variant", "edition"), "value")

    return headlines


def comparison_headlines(journal: Journal) -> Headlines:
    def headlines(comparisons: pl.DataFrame) -> dict[str, float]:
        rows = _latest(journal, comparisons).filter(scope="overall")
        return _named(rows, pl.format("change in {} ({}, {})", "category", "variant", "edition"), "diff")

    return headlines


def leaderboard_headlines(journal: Journal) -> Headlines:
    def headlines(leaderboard: pl.DataFrame) -> dict[str, float]:
        rows = _latest(journal, leaderboard.filter(source="measured"))
        scores = rows.unpivot(
            ["avg", "fer", "ceu", "scea", *SCENARIO_CODES], index=["model", "variant", "edition"]
        )
        return _named(
            scores, pl.format("{}: {} ({}, {})", "model", "variable", "variant", "edition"), "value"
        )

    return headlines


def _latest(journal: Journal, frame: pl.DataFrame) -> pl.DataFrame:
    latest = {model: journal.latest_round(model) for model in frame["model"].unique()}
    return frame.filter(pl.col("round") == pl.col("model").replace(latest))


def _named(rows: pl.DataFrame, name: pl.Expr, value: str) -> dict[str, float]:
    return dict(rows.select(name.alias("name"), value).drop_nulls().head(MAX_HEADLINES).rows())
