"""Scenario scores, dimensions and the average, from 0 to 100, beside the published ones.

published.csv holds the figures printed by Hu et al., "EmoBench-M", arXiv 2502.04424 v3, and on its website.
"""

import csv
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.resources import files
from statistics import fmean, multimode
from typing import TypeVar

import numpy as np
import polars as pl

from emobench_assets.datasets.emobench_m.datasets import DATASETS
from emobench_assets.datasets.metrics import headline_metric
from emobench_assets.datasets.schema import IS_SHOWN, JUDGE
from emobench_assets.stats.intervals import Interval, percentile_interval, resample_score
from emobench_assets.store.digests import digest
from emobench_assets.store.table import (
    NOTE,
    OFFICIAL,
    RESULT,
    RESULT_KEYS,
    SOURCE,
    STARTER,
    Row,
    Table,
    integer,
    number,
    text,
)
from emobench_assets.study.caveats import (
    MIXTURE_KINDS,
    NOTE_CAVEATS,
    Caveat,
    caveats_in,
    mixture_caveats,
    noted,
    starter_caveats,
)
from emobench_assets.study.variants import IMPORTED

SCENARIO_CODES = tuple(dataset.code.lower() for dataset in DATASETS.values())

LEADERBOARD = Table(
    "leaderboard",
    "EmoBench-M from 0 to 100: measured rows, and the published ones (Hu et al., arXiv 2502.04424 v3).",
    (
        *RESULT,
        SOURCE,
        integer(
            "rank",
            "Place among the rows with the same ranking: by avg_answered beside the published ones, else by avg."
            " NULL for partial rows, starter data, baselines, and a row that compares with none of the others.",
        ),
        *(
            column
            for name, meaning in (
                ("fer", "Foundational emotion recognition: the mean of its five scenarios"),
                ("ceu", "Conversational emotion understanding: the mean of its five scenarios"),
                ("scea", "Socially complex emotion analysis: the mean of its three scenarios"),
                ("avg", "The mean of the three dimensions"),
                *((code, f"The score in scenario {code.upper()}") for code in SCENARIO_CODES),
            )
            for column in (
                number(name, f"{meaning}; NULL where a scenario is missing."),
                number(f"{name}_low", f"The lower end of the 95% interval of {name}."),
                number(f"{name}_high", f"The upper end of the 95% interval of {name}."),
            )
        ),
        text("partial", "Each partly run scenario with its coverage, such as 'MPDER 20%'; NULL if none."),
        JUDGE,
        NOTE,
        text(
            "ranking",
            "Equal for the whole rows of an edition that share their samples and judge: 'published' for those of"
            " the paper. Only such rows are ranked together.",
        ),
        *(
            column
            for name in ("fer", "ceu", "scea", "avg")
            for column in (
                number(
                    f"{name}_answered", f"{name} without the replies that have no label, as the paper scores."
                ),
                number(f"{name}_answered_low", f"The lower end of the 95% interval of {name}_answered."),
                number(f"{name}_answered_high", f"The upper end of the 95% interval of {name}_answered."),
            )
        ),
        NOTE_CAVEATS,
        integer("n", "The samples behind a measured row's scores."),
        text("sample_hash", "Equal where those samples are the same."),
    ),
)


Score = TypeVar("Score")
_Metrics = dict[tuple[str, str], Row]
"""One evaluation's rows, by dataset and metric."""

AVERAGE = "avg"
ANSWERED = "_answered"
"""Ends the name of a mean that leaves out the replies with no label, as the published ones do."""
PUBLISHED = "published"
"""The ranking of the paper's rows, and of those with its samples and its judge."""
PUBLISHED_JUDGE = "Qwen2.5-72B-Instruct"
DIMENSIONS = {
    dimension.lower(): [other.code.lower() for other in DATASETS.values() if other.dimension == dimension]
    for dimension in dict.fromkeys(dataset.dimension for dataset in DATASETS.values() if dataset.dimension)
}
"""Each dimension's scenarios, by their names as columns."""

_HIGHEST_SERVER_TEMPERATURE = 1.0
"""The authors' script leaves the judge's temperature to its server."""
_BASELINES = ("Human", "Random")
_CREDIT = "As printed by Hu et al., arXiv 2502.04424 v3, and its website."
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
    """The `leaderboard` table, best first within each edition and ranking."""
    rows = _with_rankings([_measured_row(keys, scores) for keys, scores in _evaluations(metrics)])
    ranking = pl.col("ranking")
    is_baseline = (pl.col("source") == "published") & pl.col("model").is_in(_BASELINES)
    # First of one would read as ahead of the rows that it cannot be compared with.
    is_apart = (pl.len().over("edition", "ranking") == 1) & (ranking.count().over("edition") > 1)
    is_ranked = ranking.is_not_null() & ~is_baseline & ~is_apart
    # Equal averages must tie, though their sums were rounded differently.
    figure = pl.when(ranking == PUBLISHED).then(AVERAGE + ANSWERED).otherwise(AVERAGE).round(9)
    board = LEADERBOARD.frame([*rows, *_published_rows()]).with_columns(rank=pl.when(is_ranked).then(figure))
    rank = pl.col("rank").rank("min", descending=True).over("edition", "ranking").cast(pl.Int64)
    order = [pl.col("edition") != OFFICIAL, pl.col("edition"), ranking != PUBLISHED, ranking, -figure]
    return board.with_columns(rank=rank).sort(*order, *RESULT_KEYS[:-1], nulls_last=True)


def is_papers_judge(judge: str | None) -> bool:
    """Whether a judge's variant is the paper's model, with settings that the paper's script could have used."""
    name, *parts = (judge or "").split(",")
    settings = dict(part.partition("=")[::2] for part in parts if not part.startswith("prompts@"))
    model = settings.pop("model_id", name)
    return (
        model.rpartition("/")[2].casefold() == PUBLISHED_JUDGE.casefold()
        and settings.keys() <= {"temperature", "max_tokens"}
        and float(settings.get("temperature", 0)) <= _HIGHEST_SERVER_TEMPERATURE
    )


def _whose_prompts(judge: str) -> str:
    if ",prompts@" in judge:
        return (
            "LR was judged with prompts from emobench.yaml, and is comparable only if they are the authors'."
        )
    return "LR was judged with emobench's prompts, not the authors'."


def _with_rankings(rows: list[Row]) -> list[Row]:
    """Set each complete row's `ranking`. Rows share one only if they have the same samples and the same judge."""
    whole = [row for row in rows if row.get(AVERAGE) is not None and not row["partial"]]
    size = sum(dataset.size or 0 for dataset in DATASETS.values())
    official = [row for row in whole if row["edition"] == OFFICIAL and row["n"] == size]
    # An import only claims to be on the official sample, so a run decides which that is.
    asked = [row for row in official if row["variant"] != IMPORTED]
    papers = multimode(row["sample_hash"] for row in asked or official)[:1]
    for row in (row for row in whole if row["edition"] != STARTER):
        has_their_rule = row.get(AVERAGE + ANSWERED) is not None and is_papers_judge(row["judge"])
        is_as_published = row in official and row["sample_hash"] in papers and has_their_rule
        row["ranking"] = (
            PUBLISHED if is_as_published else f"samples {row['sample_hash'][:6]}, judge {row['judge']}"
        )
        if is_as_published:
            row |= noted([*caveats_in(row), Caveat("remark", _whose_prompts(row["judge"]))])
    return rows


def _evaluations(metrics: pl.DataFrame) -> list[tuple[Row, _Metrics]]:
    """Each evaluation's keys and metrics. Those on starter data are left out unless there are no others."""
    metrics = metrics.filter(pl.col("dataset").is_in(list(DATASETS)), IS_SHOWN)
    measured = metrics.filter(pl.col("edition") != STARTER)
    shown = metrics if measured.is_empty() else measured
    evaluations: dict[tuple[str, ...], _Metrics] = {}
    for row in shown.iter_rows(named=True):
        keys = tuple(row[key] for key in RESULT_KEYS)
        evaluations.setdefault(keys, {})[row["dataset"], row["metric"]] = row
    return [(dict(zip(RESULT_KEYS, keys, strict=True)), rows) for keys, rows in evaluations.items()]


def _measured_row(keys: Row, metrics: _Metrics) -> Row:
    scores, answered = dict[str, Interval](), dict[str, Interval]()
    partial, headlines = [], dict[str, Row]()
    judge, samples, unread = None, 0, 0
    for dataset in DATASETS.values():
        score = metrics.get((dataset.name, headline_metric(dataset)))
        if score is None:
            continue
        headlines[dataset.code] = score
        judge, samples = score["judge"] or judge, samples + score["n"]
        read = metrics.get((dataset.name, "accuracy_answered"), score)
        unread += score["n"] - read["n"]
        for found, metric in ((scores, score), (answered, read)):
            if metric["value"] is not None:
                found[dataset.code.lower()] = Interval(metric["value"], metric["ci_low"], metric["ci_high"])
        size = metrics[dataset.name, "coverage"]["n"]
        if score["n"] < size:
            partial.append(f"{dataset.code} {rounded_down(score['n'], size)}")

    row = keys | {"source": "measured", "partial": ", ".join(partial) or None, "judge": judge, "n": samples}
    row["sample_hash"] = digest(
        [[code, score["n"], score["sample_hash"]] for code, score in headlines.items()]
    )
    means = mean_intervals(scores)
    of_answered = {
        name + ANSWERED: interval
        for name, interval in (mean_intervals(answered) if unread else means).items()
    }
    for name, interval in (scores | means | of_answered).items():
        row |= {
            name: 100 * interval.value,
            f"{name}_low": 100 * interval.low,
            f"{name}_high": 100 * interval.high,
        }
    caveats = starter_caveats(keys["edition"])
    if unread and keys["edition"] == OFFICIAL:
        sentence = (
            f"The published rows leave out replies with no label; {unread:,} count as wrong here,"
            " except in the figures for answered replies only."
        )
        caveats.append(Caveat("unread_replies", sentence, unread))
    return row | noted([*caveats, *_scenario_caveats(headlines)])


def _scenario_caveats(scores: Mapping[str, Row]) -> Iterator[Caveat]:
    """Each caveat on the scores in a few words, with the scenarios that it is about."""
    # Two scenarios that each had one version of the model may still have had two between them.
    yield from mixture_caveats(scores.values())
    codes = defaultdict(list)
    for code, score in scores.items():
        for caveat in caveats_in(score):
            if caveat.kind not in MIXTURE_KINDS.values():
                codes[caveat.kind, caveat.title].append(code)
    for (kind, title), scenarios in codes.items():
        yield Caveat(kind, f"{title}: {', '.join(scenarios)}.")


def _published_rows() -> list[Row]:
    text = files(__package__).joinpath("published.csv").read_text(encoding="utf-8")
    rows = []
    for printed in csv.DictReader(text.splitlines()):
        model = printed.pop("model")
        scores = {name.lower(): float(value) for name, value in printed.items()}
        average = aggregate(scores, fmean)[AVERAGE]
        # The report takes the first for the credit, which it prints under the table.
        remarks = [_CREDIT]
        if abs(average - scores[AVERAGE]) > _PRINTING_ERROR:
            remarks.append(
                f"The printed average does not follow from the scenarios, which give {average:.1f}."
            )
        judge = None if model in _BASELINES else PUBLISHED_JUDGE
        rows.append(
            scores
            | {name + ANSWERED: scores[name] for name in (*DIMENSIONS, AVERAGE)}
            | {"ranking": PUBLISHED}
            | {"model": model, "edition": OFFICIAL, "source": "published", "judge": judge}
            | noted(Caveat("remark", remark) for remark in remarks)
        )
    return rows
