"""Has a model changed? A round against the latest earlier one that answered the same things."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import polars as pl

from emobench_assets.analysis.difference_rows import (
    correct_together,
    difference_row,
    differs,
    on_shortcuts,
    result_row,
)
from emobench_assets.analysis.evaluations import Evaluation, Key, split_evaluations
from emobench_assets.analysis.sample_pairs import compare_failures, compare_metric, pair_samples
from emobench_assets.analysis.schema import DRIFT
from emobench_assets.analysis.situation_pairs import compare_categories, pair_responses
from emobench_assets.samples.datasets import Datasets
from emobench_assets.samples.metrics import SCORED
from emobench_assets.stats.paired import PairedTest
from emobench_assets.store.table import Row

# Weighted recall is accuracy, and accuracy_answered follows from accuracy and failure_share.
_LABEL_METRICS = ("accuracy", "precision", "f1_score")
_TEXT_METRICS = ("avg_bleu", "avg_rouge", "judge_score")

_Measure = Callable[[Key, Evaluation, Evaluation], Iterator[Row]]


class RoundResults(NamedTuple):
    """The rows of one model and round."""

    predictions: pl.DataFrame
    judgments: pl.DataFrame
    responses: pl.DataFrame
    scores: pl.DataFrame


def compute_drift(rounds: Iterator[RoundResults], datasets: Datasets) -> pl.DataFrame:
    """The `drift` rows of the first of `rounds`. The rest are the model's earlier ones, newest first."""
    splits = map(partial(_split, datasets=datasets), rounds)
    # An evaluation with no reply pairs with nothing, and the search for its pair would load every round.
    current = {key: own for key, (own, _) in next(splits, {}).items() if _has_results(own)}
    found: dict[Key, list[Row]] = {key: [] for key in current}
    while not all(found.values()) and (earlier := next(splits, None)) is not None:
        found |= _against(earlier, {key: own for key, own in current.items() if not found[key]})
        # Rounds are big: let go of this one before the next is loaded.
        del earlier
    rows = correct_together([row for own in found.values() for row in own])
    return DRIFT.frame({"changed": differs(row)} | row for row in rows)


def _split(results: RoundResults, datasets: Datasets) -> dict[Key, tuple[Evaluation, _Measure]]:
    kinds: list[tuple[dict[Key, Evaluation], _Measure]] = [
        (split_evaluations(results.predictions, results.judgments, "dataset"), partial(_samples, datasets)),
        (split_evaluations(results.responses, results.scores, "questionnaire"), _situations),
    ]
    return {key: (own, measure) for evaluations, measure in kinds for key, own in evaluations.items()}


def _has_results(evaluation: Evaluation) -> bool:
    return bool(evaluation.scores.height or evaluation.replies.select(SCORED.any()).item())


def _against(
    earlier: Mapping[Key, tuple[Evaluation, _Measure]], current: Mapping[Key, Evaluation]
) -> dict[Key, list[Row]]:
    found = {}
    for key, own in current.items():
        for before, (previous, measure) in earlier.items():
            if before._replace(round=key.round) == key:
                which = {"subject": key.subject, "previous_round": before.round}
                said = on_shortcuts({f"Round {before.round}": previous, f"Round {key.round}": own})
                found[key] = [
                    row | which | {"note": " ".join(filter(None, [row["note"], said])) or None}
                    for row in measure(key, previous, own)
                ]
    return found


def _samples(datasets: Datasets, key: Key, previous: Evaluation, current: Evaluation) -> Iterator[Row]:
    dataset = datasets[key.subject]
    pairs = pair_samples(dataset, previous, current)
    names = (
        _TEXT_METRICS
        if dataset.is_free_text
        else _LABEL_METRICS
        if dataset.has_one_label_set
        else ("accuracy",)
    )
    return _rows(key, {name: test for name in names if (test := compare_metric(name, pairs))}, pairs)


def _situations(key: Key, previous: Evaluation, current: Evaluation) -> Iterator[Row]:
    return _rows(key, compare_categories(previous, current), pair_responses(previous, current))


def _rows(key: Key, tests: Mapping[str, PairedTest], pairs: pl.DataFrame) -> Iterator[Row]:
    failures = [] if pairs.is_empty() else [("failure_share", compare_failures(pairs))]
    for measure, test in (*tests.items(), *failures):
        yield difference_row(key, measure, test) | {"previous_value": test.first}
    before, now = (sorted(set(pairs[side].drop_nulls())) for side in ("model_version", "model_version_2"))
    if before and now:
        note = f"{', '.join(before)} before, {', '.join(now)} now."
        changed = not set(now) <= set(before)
        yield result_row(key, "model_version", note) | {"pairs": pairs.height, "changed": changed}
