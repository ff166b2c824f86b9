"""Has a model changed? Each round against the latest earlier one that answered the same things."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import polars as pl

from emobench_assets.analysis.evaluations import Evaluation, Key, split_evaluations
from emobench_assets.analysis.rows import Row, correct_together, difference_row, result_row
from emobench_assets.analysis.sample_pairs import compare_failures, compare_metric, pair_samples
from emobench_assets.analysis.schema import DRIFT
from emobench_assets.analysis.situation_pairs import compare_categories, pair_responses
from emobench_assets.emobench_m.datasets import DATASETS
from emobench_assets.samples.datasets import Generation
from emobench_assets.stats.paired import ALPHA, PairedTest

# Weighted recall is accuracy, and accuracy_answered follows from accuracy and failure_share.
_LABEL_METRICS = ("accuracy", "precision", "f1_score")
_TEXT_METRICS = ("avg_bleu", "avg_rouge", "judge_score")

_Measure = Callable[[Key, Evaluation, Evaluation], list[Row]]


def compute_drift(
    predictions: pl.DataFrame,
    judgments: pl.DataFrame,
    responses: pl.DataFrame,
    scores: pl.DataFrame,
    round_order: Mapping[str, Sequence[str]],
) -> pl.DataFrame:
    """The `drift` table. `round_order` gives each model's rounds, oldest first; others take no part."""
    rounds: dict[tuple[str, str], list[Row]] = {
        (model, name): [] for model in sorted(round_order) for name in round_order[model]
    }
    for evaluations, measure in (
        (split_evaluations(predictions, judgments, "dataset"), _measure_dataset),
        (split_evaluations(responses, scores, "questionnaire"), _measure_questionnaire),
    ):
        for key in evaluations:
            if (key.model, key.round) in rounds:
                rounds[key.model, key.round] += _against_previous(
                    key, evaluations, round_order[key.model], measure
                )
    return DRIFT.frame(
        {"changed": row["p"] is not None and row["p"] <= ALPHA} | row
        for rows in rounds.values()
        for row in correct_together(rows)
    )


def _against_previous(
    key: Key, evaluations: Mapping[Key, Evaluation], order: Sequence[str], measure: _Measure
) -> list[Row]:
    for name in reversed(order[: order.index(key.round)]):
        previous = evaluations.get(key._replace(round=name))
        if previous and (rows := measure(key, previous, evaluations[key])):
            return [row | {"subject": key.subject, "previous_round": name} for row in rows]
    return []


def _measure_dataset(key: Key, previous: Evaluation, current: Evaluation) -> list[Row]:
    pairs = pair_samples(key.subject, previous, current)
    names = _TEXT_METRICS if isinstance(DATASETS[key.subject].task, Generation) else _LABEL_METRICS
    tests = {name: test for name in names if (test := compare_metric(name, pairs))}
    return list(_rows(key, tests, pairs))


def _measure_questionnaire(key: Key, previous: Evaluation, current: Evaluation) -> list[Row]:
    return list(_rows(key, compare_categories(previous, current), pair_responses(previous, current)))


def _rows(key: Key, tests: Mapping[str, PairedTest], pairs: pl.DataFrame) -> Iterator[Row]:
    failures = [] if pairs.is_empty() else [("failure_share", compare_failures(pairs))]
    for measure, test in (*tests.items(), *failures):
        yield difference_row(key, measure, test) | {"previous_value": test.first}
    before, now = (sorted(set(pairs[side].drop_nulls())) for side in ("model_version", "model_version_2"))
    if before and now:
        note = f"{', '.join(before)} before, {', '.join(now)} now."
        changed = not set(now) <= set(before)
        yield result_row(key, "model_version", note) | {"pairs": pairs.height, "changed": changed}
