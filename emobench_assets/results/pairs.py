"""Paired tests of two evaluations, on the samples or situations that both have, and the tables that hold them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from statistics import fmean

import numpy as np
import polars as pl

from emobench_assets.datasets import metrics
from emobench_assets.datasets.datasets import Dataset, Datasets
from emobench_assets.datasets.emobench_m.leaderboard import AVERAGE, aggregate
from emobench_assets.datasets.measures import measure_of
from emobench_assets.datasets.predictions import every_reply
from emobench_assets.datasets.schema import FOR_METRICS
from emobench_assets.llm.status import OK, OUR_FAILURES
from emobench_assets.questionnaires.situations import CONTROL, PLACEBO
from emobench_assets.results.records import EvaluationId
from emobench_assets.stats.paired import PairedTest, compare_changes, compare_samples, mean_test
from emobench_assets.stats.significance import holm
from emobench_assets.store.table import (
    NOTE,
    RESULT,
    RESULT_KEYS,
    SUBJECT,
    Row,
    Table,
    flag,
    integer,
    number,
    text,
    texts,
)
from emobench_assets.study.caveats import (
    NOTE_CAVEATS,
    Caveat,
    note_of,
    noted,
    paired_clip_caveats,
    procedure_caveats,
    starter_caveats,
)

_MEASURE = text("measure", "A metric of a dataset, or a category of a questionnaire.")
_DIFFERENCE = (
    number("ci_low", "The lower end of the 95% interval of diff."),
    number("ci_high", "The upper end of the 95% interval of diff."),
    integer("pairs", "The samples or situations that both sides have."),
)

ABLATIONS = Table(
    "ablations",
    "What video and sound add: pairs of a model's variants that differ only in modalities.",
    (
        *RESULT,
        text("base_variant", "The variant with fewer modalities, which variant is set against."),
        text("added", "The modalities that variant has and base_variant lacks."),
        text("dataset", "The dataset."),
        _MEASURE,
        number("base_value", "base_variant's score on the paired samples."),
        number("value", "variant's score on the paired samples."),
        number("diff", "value - base_value."),
        *_DIFFERENCE,
        number("p", "The paired test's p, corrected across the datasets of this pair of variants."),
        NOTE,
        NOTE_CAVEATS,
    ),
    ("model", "round"),
)

ROBUSTNESS = Table(
    "robustness",
    "How far a variant's result moves under the rewordings and label orders of --robustness.",
    (
        *RESULT,
        text("dataset", "The dataset."),
        integer("setups", "The variant itself, its rewordings and its other label orders."),
        number("low", "The lowest accuracy among the setups, as a share."),
        number("high", "The highest accuracy among the setups, as a share."),
        number(
            "flip_share", "The share of samples whose label is not the same in all. No label counts as one."
        ),
        number("p", "Cochran's Q test of equal accuracy, not corrected; NULL where nothing varies."),
        integer("n", "The samples that were scored in every setup. All figures are taken over these."),
        number("q", "Cochran's Q."),
        flag("sensitive", "Whether p is at most 0.05 after Holm's correction across the variant's datasets."),
        texts("variants", "The setups' variants, this one first."),
        NOTE,
        NOTE_CAVEATS,
    ),
    ("model", "round"),
)

DRIFT = Table(
    "drift",
    "Each round against the model's previous one, with the same variant and edition.",
    (
        *RESULT,
        text("previous_round", "The round that began before this one."),
        SUBJECT,
        text("measure", "A metric, a category's change from control, failure_share or model_version."),
        number("previous_value", "The previous round's figure, on what both rounds answered."),
        number("value", "This round's figure, on the same."),
        number("diff", "value - previous_value."),
        *_DIFFERENCE,
        number("p", "The paired test's p, corrected across the round's tests."),
        flag("changed", "Whether p <= 0.05, or the service named another model version."),
        NOTE,
        NOTE_CAVEATS,
    ),
    ("model", "round"),
)


SAMPLE = ["sample_id", "content_hash"]
"""Samples pair only where both of these agree."""
PAIRED_COLUMNS = (*FOR_METRICS, "content_hash", "correct", "model_version", "sent")
"""The columns of `predictions` that the tests read."""
IS_CONTROL = pl.col("situation_id") == CONTROL
_NOT_PLACEBO = pl.col("emotion").ne_missing(PLACEBO)


@dataclass(frozen=True)
class Replies:
    """One evaluation's rows."""

    rows: pl.DataFrame
    """A dataset's predictions, or a questionnaire's responses."""
    scores: pl.DataFrame
    """A dataset's judgments, or a questionnaire's scores."""

    @property
    def scored(self) -> pl.DataFrame:
        """The rows but those of failed calls."""
        return self.rows.filter(metrics.SCORED)

    def totals(self, judge: str | None) -> pl.DataFrame:
        return self.scores.filter(pl.col("judge").eq_missing(judge)).drop_nulls("total")

    def is_mostly_judged(self, judge: str | None) -> bool:
        return self.totals(judge).height > self.scored.height / 2

    def judged_by(self, judge: str | None) -> "Replies":
        return Replies(self.rows, self.totals(judge))

    def procedure_caveats(self) -> list[Caveat]:
        return list(procedure_caveats(every_reply(self.rows) if "votes" in self.rows.columns else self.rows))


def split_replies(rows: pl.DataFrame, scores: pl.DataFrame) -> dict[EvaluationId, Replies]:
    """Predictions with judgments, or responses with scores, by evaluation and in the order of the ids."""
    subject = "dataset" if "dataset" in rows.columns else "questionnaire"
    rows_of, scores_of = (
        frame.partition_by(*RESULT_KEYS, subject, as_dict=True) if frame.height else {}
        for frame in (rows, scores)
    )
    no_rows, no_scores = rows.clear(), scores.clear()
    return {
        EvaluationId(*keys): Replies(rows_of.get(keys, no_rows), scores_of.get(keys, no_scores))
        for keys in sorted({*rows_of, *scores_of})
    }


def in_all(frames: Sequence[pl.DataFrame], on: list[str]) -> pl.DataFrame:
    """These columns of the first frame's rows that each of the others has too."""
    return reduce(partial(pl.DataFrame.join, on=on, how="semi", nulls_equal=True), frames).select(on)


def pair_samples(dataset: Dataset, first: Replies, second: Replies) -> pl.DataFrame:
    """A row for each sample that both were scored on; the second side's columns end in _2.

    Each side may hold the scores of one judge. They pair only if it is the same.
    """
    left, right = (side.scored.select("model", *PAIRED_COLUMNS) for side in (first, second))
    pairs = left.join(right, on=SAMPLE, suffix="_2", nulls_equal=True)
    if dataset.task.is_judged:
        left, right = (
            side.scores.select(*SAMPLE, "judge", "total").drop_nulls("total") for side in (first, second)
        )
        totals = left.join(right, on=[*SAMPLE, "judge"], suffix="_2", nulls_equal=True)
        pairs = pairs.join(totals.drop("content_hash"), on="sample_id", how="left", validate="m:1")
    return metrics.with_groups(dataset, pairs.sort("sample_id"))


def sides_of(
    pairs: pl.DataFrame, bert: metrics.TextScorer | None = None
) -> tuple[metrics.Scoring, metrics.Scoring]:
    others = {name.removesuffix("_2"): name for name in pairs.columns if name.endswith("_2")}
    return metrics.Scoring(pairs, bert=bert), metrics.Scoring(pairs.with_columns(**others), bert=bert)


def compare_metrics(
    dataset: Dataset, pairs: pl.DataFrame, *names: str, bert: metrics.TextScorer | None = None
) -> dict[str, PairedTest]:
    """The tests of the named metrics, or of those that drift watches. One that too few pairs have is left out."""
    if pairs.is_empty():
        return {}
    is_one_model = pairs["model"][0] == pairs["model_2"][0]
    note = note_of(paired_clip_caveats(pairs["sent"], pairs["sent_2"])) if is_one_model else None
    chosen = (each for each in dataset.task.metrics if (each.name in names if names else each.is_in_drift))
    sides = sides_of(pairs, bert)
    return {metric.name: test.noting(note) for metric in chosen if (test := metric.compare(*sides))}


@dataclass(frozen=True)
class PairTests:
    """Tests between any two of some evaluations, each made once."""

    replies: Mapping[EvaluationId, Replies]
    datasets: Datasets
    judge: str | None = None
    """Whose scores count, unless the replies hold only one judge's."""
    bert: metrics.TextScorer | None = None
    _made: dict[tuple[EvaluationId, EvaluationId, str], PairedTest | None] = field(default_factory=dict)

    def p_of_lead(self, best: EvaluationId, other: EvaluationId, metric: str = "", part: str = "") -> float:
        """In a dataset's `metric`, or in a `part` of EmoBench-M's leaderboard. It is 1 where there is no lead."""
        if part:
            found = {
                dataset.code.lower(): self._test(
                    best._replace(subject=name),
                    other._replace(subject=name),
                    metrics.headline_metric(dataset),
                )
                for name, dataset in self.datasets.items()
                if dataset.dimension and part in (AVERAGE, dataset.dimension.lower())
            }
            test = aggregate({code: each for code, each in found.items() if each}, mean_test).get(part)
        else:
            test = self._test(best, other, metric)
        return test.p if test and test.p is not None and measure_of(metric).merit(test.diff) < 0 else 1.0

    def _test(self, a: EvaluationId, b: EvaluationId, metric: str) -> PairedTest | None:
        if (a, b, metric) not in self._made and a in self.replies and b in self.replies:
            dataset, sides = self.datasets[a.subject], [self.replies[a], self.replies[b]]
            pairs = pair_samples(
                dataset, *(side.judged_by(self.judge) if self.judge else side for side in sides)
            )
            self._made[a, b, metric] = compare_metrics(dataset, pairs, metric, bert=self.bert).get(metric)
        return self._made.get((a, b, metric))


def compare_failures(pairs: pl.DataFrame) -> PairedTest:
    """The share of replies that held no answer, in paired samples or responses."""
    return compare_samples(pairs["status"] != OK, pairs["status_2"] != OK, pairs["group"].to_list())


@dataclass(frozen=True)
class _CategoryScores:
    control: list[float] = field(default_factory=list)
    situations: dict[str, list[float]] = field(default_factory=dict)


def compare_categories(first: Replies, second: Replies) -> dict[str, PairedTest]:
    """Each category's change from control, where both sides have a control and share a situation.

    Situations pair by content, since files number them differently. Placebo situations take no part.
    """
    before, after = _by_category(first.scores), _by_category(second.scores)
    tests = {}
    for name in sorted(before.keys() & after.keys()):
        sides = before[name], after[name]
        shared = sorted(before[name].situations.keys() & after[name].situations.keys())
        if shared and all(side.control for side in sides):
            means = (np.array([fmean(side.situations[content]) for content in shared]) for side in sides)
            tests[name] = compare_changes(*means, *(np.sort(side.control) for side in sides))
    return tests


def pair_responses(first: Replies, second: Replies) -> pl.DataFrame:
    """A row for each response that both gave, readable or not; the second side's columns end in _2."""
    # Control responses share no situation, so each is a group of its own.
    group = pl.when(IS_CONTROL).then(pl.col("repeat").cast(pl.String)).otherwise("content_hash")
    # The same text can stand under two ids.
    copy = pl.col("situation_id").rank("dense").over("content_hash")
    left, right = (
        side.rows.filter(_NOT_PLACEBO)
        .select("content_hash", "repeat", "status", "model_version", group=group, copy=copy)
        .filter(~pl.col("status").is_in(OUR_FAILURES))
        for side in (first, second)
    )
    return left.join(right, on=["content_hash", "copy", "repeat"], suffix="_2")


def _by_category(scores: pl.DataFrame) -> dict[str, _CategoryScores]:
    categories: dict[str, _CategoryScores] = {}
    rows = scores.filter(_NOT_PLACEBO).select("category", IS_CONTROL, "content_hash", "score")
    for name, is_control, content, score in rows.iter_rows():
        category = categories.get(name) or categories.setdefault(name, _CategoryScores())
        (category.control if is_control else category.situations.setdefault(content, [])).append(score)
    return categories


def remarks(*sentences: str | None) -> list[Caveat]:
    return [Caveat("remark", sentence) for sentence in sentences if sentence]


def caveats_of_sides(sides: Mapping[str, Sequence[Caveat]]) -> list[Caveat]:
    """A caveat that every side has is given once, and any other after the name of its side."""
    named = (
        caveat
        if all(caveat in others for others in sides.values())
        else Caveat(caveat.kind, f"{name}: {caveat.text}", caveat.n)
        for name, caveats in sides.items()
        for caveat in caveats
    )
    return list(dict.fromkeys(named))


def result_row(id_: EvaluationId, caveats: Iterable[Caveat]) -> Row:
    """The first and last columns of a row of `ablations`, `robustness` or `drift`."""
    return dict(zip(RESULT_KEYS, id_, strict=False)) | noted([*starter_caveats(id_.edition), *caveats])


def difference_columns(measure: str, test: PairedTest) -> Row:
    low, high = test.interval
    figures = {"value": test.second, "diff": test.diff, "ci_low": low, "ci_high": high}
    return figures | {"measure": measure, "p": test.p, "pairs": test.pairs}


def corrected(rows: Sequence[Row]) -> list[Row]:
    """With Holm's correction across the rows' p."""
    return [row | {"p": p} for row, p in zip(rows, holm([row.get("p") for row in rows]), strict=True)]
