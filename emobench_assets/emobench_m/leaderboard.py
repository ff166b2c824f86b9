"""Scenario scores, dimensions and the average, from 0 to 100, beside the published ones.

published.csv holds the figures printed by Hu et al., "EmoBench-M", arXiv 2502.04424 v3, and on its website.
"""

import csv
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from importlib.resources import files
from statistics import fmean
from typing import TypeVar

import numpy as np
import polars as pl

from emobench_assets.emobench_m.datasets import DATASETS
from emobench_assets.emobench_m.schema import LEADERBOARD, SCENARIO_CODES
from emobench_assets.samples.metrics import headline_metric
from emobench_assets.samples.schema import IS_SHOWN
from emobench_assets.stats.intervals import Interval, percentile_interval, resample_score
from emobench_assets.store.table import OFFICIAL, RESULT_KEYS, STARTER, STARTER_NOTE, Row
from emobench_assets.study.mixtures import mixtures

Score = TypeVar("Score")
_Metrics = dict[tuple[str, str], Row]
"""One evaluation's rows, by dataset and metric."""

AVERAGE = "avg"
DIMENSIONS = {
    dimension.lower(): [other.code.lower() for other in DATASETS.values() if other.dimension == dimension]
    for dimension in dict.fromkeys(dataset.dimension for dataset in DATASETS.values() if dataset.dimension)
}
"""Each dimension's scenarios, by their names as columns."""

_BASELINES = ("Human", "Random")
_CREDIT = "As printed by Hu et al., arXiv 2502.04424 v3, and its website."
_PUBLISHED_JUDGE = "Qwen2.5-72B-Instruct"
_PRINTING_ERROR = 0.1
"""The most that rounding to one decimal, first of the dimensions and then of their mean, can explain."""


def aggregate(scenarios: Mapping[str, Score], mean: Callable[[Sequence[Score]], Score]) -> dict[str, Score]:
    """Each dimension whose scenarios are all there, and the average if all dimensions are."""
    found = {
        dimension: mean([scenarios[code] for code in codes])
        for dimension, codes in DIMENSIONS.items()
        if all(code in scenarios for code in codes)
    }
    if len(found) == len(DIMENSIONS):
        found[AVERAGE] = mean(list(found.values()))
    return found


def mean_intervals(scores: Mapping[str, Interval]) -> dict[str, Interval]:
    """`aggregate`, with intervals from a seeded bootstrap of each scenario."""
    values = aggregate({code: score.value for code, score in scores.items()}, fmean)
    resampled = {code: resample_score(score, SCENARIO_CODES.index(code)) for code, score in scores.items()}
    means = aggregate(resampled, lambda parts: np.mean(parts, axis=0))
    return {name: percentile_interval(value, means[name]) for name, value in values.items()}


def rounded_down(done: int, size: int) -> str:
    """A percentage that never reads 100% with something missing."""
    return f"{1000 * done // max(size, 1) / 10:g}%"


def build_leaderboard(metrics: pl.DataFrame) -> pl.DataFrame:
    """The `leaderboard` table, best first within each edition."""
    rows = [_measured_row(keys, own) for keys, own in _evaluations(metrics)]

    is_baseline = (pl.col("source") == "published") & pl.col("model").is_in(_BASELINES)
    is_ranked = pl.col("partial").is_null() & (pl.col("edition") != STARTER) & ~is_baseline
    # Equal averages must tie, though their sums were rounded differently.
    rank = pl.when(is_ranked).then(pl.col(AVERAGE).round(9)).rank("min", descending=True).over("edition")
    board = LEADERBOARD.frame([*rows, *_published_rows()]).with_columns(rank=rank.cast(pl.Int64))
    order = [pl.col("edition") != OFFICIAL, "edition", -pl.col(AVERAGE), *RESULT_KEYS[:-1]]
    return board.sort(order, nulls_last=True)


def _evaluations(metrics: pl.DataFrame) -> list[tuple[Row, _Metrics]]:
    """Starter data is shown only where there is no other."""
    metrics = metrics.filter(pl.col("dataset").is_in(list(DATASETS)), IS_SHOWN)
    measured = metrics.filter(pl.col("edition") != STARTER)
    shown = metrics if measured.is_empty() else measured
    evaluations: dict[tuple[str, ...], _Metrics] = {}
    # Of several judges, the one that has scored most comes last, and stays.
    for row in shown.sort("n", "judge").iter_rows(named=True):
        keys = tuple(row[key] for key in RESULT_KEYS)
        evaluations.setdefault(keys, {})[row["dataset"], row["metric"]] = row
    return [(dict(zip(RESULT_KEYS, keys, strict=True)), own) for keys, own in evaluations.items()]


def _measured_row(keys: Row, metrics: _Metrics) -> Row:
    scores: dict[str, Interval] = {}
    partial, headlines = [], dict[str, Row]()
    judge, samples = None, 0
    for dataset in DATASETS.values():
        score = metrics.get((dataset.name, headline_metric(dataset)))
        if score is None:
            continue
        headlines[dataset.code] = score
        judge, samples = score["judge"] or judge, samples + score["n"]
        if score["value"] is not None:
            scores[dataset.code.lower()] = Interval(score["value"], score["ci_low"], score["ci_high"])
        size = metrics[dataset.name, "coverage"]["n"]
        if score["n"] < size:
            partial.append(f"{dataset.code} {rounded_down(score['n'], size)}")

    row = keys | {"source": "measured", "partial": ", ".join(partial) or None, "judge": judge, "n": samples}
    for name, own in (scores | mean_intervals(scores)).items():
        row |= {name: 100 * own.value, f"{name}_low": 100 * own.low, f"{name}_high": 100 * own.high}
    notes = [STARTER_NOTE] if keys["edition"] == STARTER else []
    return row | {"note": " ".join([*notes, *_caveats(headlines)]) or None}


def _caveats(scores: Mapping[str, Row]) -> list[str]:
    """Two scenarios that each had one version of the model may still have had two between them."""
    codes = defaultdict(list)
    for code, score in scores.items():
        for caveat in score["caveats"] or ():
            codes[caveat].append(code)
    return [*mixtures(scores.values()), *(f"{caveat}: {', '.join(own)}." for caveat, own in codes.items())]


def _published_rows() -> list[Row]:
    text = files(__package__).joinpath("published.csv").read_text(encoding="utf-8")
    rows = []
    for printed in csv.DictReader(text.splitlines()):
        model = printed.pop("model")
        scores = {name.lower(): float(value) for name, value in printed.items()}
        average = aggregate(scores, fmean)[AVERAGE]
        note = _CREDIT
        if abs(average - scores[AVERAGE]) > _PRINTING_ERROR:
            note += f" The printed average does not follow from the scenarios, which give {average:.1f}."
        judge = None if model in _BASELINES else _PUBLISHED_JUDGE
        rows.append(
            scores
            | {"model": model, "edition": OFFICIAL, "source": "published", "judge": judge, "note": note}
        )
    return rows
