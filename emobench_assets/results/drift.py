"""Has a model changed? A round against the latest earlier one that answered the same things, or against its first."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from emobench_assets.datasets.datasets import Dataset, Datasets
from emobench_assets.datasets.metrics import headline_metric
from emobench_assets.results.pairs import (
    DRIFT,
    Replies,
    caveats_of_sides,
    compare_categories,
    compare_failures,
    compare_metrics,
    corrected,
    difference_columns,
    pair_responses,
    pair_samples,
    remarks,
    result_row,
    split_replies,
)
from emobench_assets.results.reader import Results
from emobench_assets.results.records import Drift, EvaluationId, Pair
from emobench_assets.stats.paired import ALPHA, PairedTest
from emobench_assets.store.table import Row
from emobench_assets.study.caveats import Caveat
from emobench_assets.study.selection import step_of

FAILURE_SHARE, MODEL_VERSION = "failure_share", "model_version"
"""The measures that every subject has."""

_Round = Mapping[EvaluationId, Replies]


class RoundResults(NamedTuple):
    """The rows of one model and round."""

    predictions: pl.DataFrame
    judgments: pl.DataFrame
    responses: pl.DataFrame
    scores: pl.DataFrame


def compute_drift(rounds: Iterator[RoundResults], datasets: Datasets) -> pl.DataFrame:
    """The `drift` rows of the first of `rounds`. The rest are the model's earlier ones, newest first."""
    splits = map(_split, rounds)
    # An evaluation with no reply pairs with nothing, and the search for its pair would load every round.
    current = {
        id_: replies
        for id_, replies in next(splits, {}).items()
        if (replies.scores.height or replies.scored.height) and may_drift(id_)
    }
    found: dict[EvaluationId, list[Row]] = {id_: [] for id_ in current}
    while not all(found.values()) and (earlier := next(splits, None)) is not None:
        found |= _against(earlier, {id_: current[id_] for id_ in current if not found[id_]}, datasets)
        # Rounds are big: let go of this one before the next is loaded.
        del earlier
    return DRIFT.frame(_with_verdicts([row for rows in found.values() for row in rows]))


def against_first_round(results: Results, pairs: Iterable[Pair]) -> list[Drift]:
    """Each later round against the first: a slow drift can pass every test against the round before.

    Only a dataset's score and a questionnaire's categories are tested. p is corrected across a later round's tests.
    """
    spans = list(pairs)
    replies = results.replies({id_ for pair in spans for id_ in pair})
    by_round: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for first, later in (pair for pair in spans if replies.keys() >= set(pair)):
        if dataset := results.datasets.get(later.subject):
            sides = (replies[id_].judged_by(results.judge) for id_ in (first, later))
            tests = compare_metrics(dataset, pair_samples(dataset, *sides), headline_metric(dataset))
        else:
            tests = compare_categories(replies[first], replies[later])
        caveats = caveats_of_sides(
            {f"Round {id_.round}": results.caveats.get(id_, ()) for id_ in (first, later)}
        )
        by_round[later.model, later.round] += _test_rows(first, later, tests, caveats)
    return [Drift.of(row) for rows in by_round.values() for row in _with_verdicts(rows)]


def may_drift(id_: EvaluationId) -> bool:
    """A training step is meant to differ from the others, and has its curve instead."""
    return step_of(id_.round) is None


def _split(results: RoundResults) -> dict[EvaluationId, Replies]:
    return split_replies(results.predictions, results.judgments) | split_replies(
        results.responses, results.scores
    )


def _against(earlier: _Round, current: _Round, datasets: Datasets) -> dict[EvaluationId, list[Row]]:
    return {
        id_: list(_drift_rows((previous, id_), earlier[previous], current[id_], datasets.get(id_.subject)))
        for id_ in current
        for previous in earlier
        if previous.across_rounds == id_.across_rounds and may_drift(previous)
    }


def _drift_rows(ids: Pair, before: Replies, now: Replies, dataset: Dataset | None) -> Iterator[Row]:
    previous, id_ = ids
    if dataset:
        pairs = pair_samples(dataset, before, now)
        tests = compare_metrics(dataset, pairs)
    else:
        pairs, tests = pair_responses(before, now), compare_categories(before, now)
    if pairs.height:
        tests[FAILURE_SHARE] = compare_failures(pairs)
    caveats = caveats_of_sides(
        {f"Round {previous.round}": before.procedure_caveats(), f"Round {id_.round}": now.procedure_caveats()}
    )
    yield from _test_rows(previous, id_, tests, caveats)
    old, new = (sorted(set(pairs[side].drop_nulls())) for side in ("model_version", "model_version_2"))
    if old and new:
        row = _row(previous, id_, [*remarks(f"{', '.join(old)} before, {', '.join(new)} now."), *caveats])
        yield row | {"measure": MODEL_VERSION, "pairs": pairs.height, "changed": not set(new) <= set(old)}


def _test_rows(
    previous: EvaluationId, id_: EvaluationId, tests: Mapping[str, PairedTest], caveats: Sequence[Caveat]
) -> Iterator[Row]:
    for measure, test in tests.items():
        row = _row(previous, id_, [*remarks(test.note), *caveats])
        yield row | difference_columns(measure, test) | {"previous_value": test.first}


def _row(previous: EvaluationId, id_: EvaluationId, caveats: Sequence[Caveat]) -> Row:
    return result_row(id_, caveats) | {"subject": id_.subject, "previous_round": previous.round}


def _with_verdicts(rows: Sequence[Row]) -> list[Row]:
    return [{"changed": row["p"] is not None and row["p"] <= ALPHA} | row for row in corrected(rows)]
