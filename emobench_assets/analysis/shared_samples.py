"""Cuts several evaluations of a subject down to what they all have, so that one column can hold their figures."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import partial, reduce

import polars as pl

from emobench_assets.analysis.evaluations import Evaluation, Key, Pair
from emobench_assets.analysis.sample_pairs import SAMPLE
from emobench_assets.emotionbench.situations import CONTROL
from emobench_assets.errors import InputError
from emobench_assets.samples.datasets import Datasets
from emobench_assets.samples.metrics import SCORED

_SITUATION = ["content_hash"]
_IS_CONTROL = pl.col("situation_id") == CONTROL

log = logging.getLogger(__name__)


def on_shared_samples(
    others: Sequence[Sequence[Pair]], results: Mapping[Key, Evaluation], datasets: Datasets
) -> dict[Key, Evaluation]:
    """An evaluation that cannot be set against the base is left out, and takes nothing from the others."""
    columns: dict[Key, list[Key]] = defaultdict(list)
    for base, other in (pair for pairs in others for pair in pairs if results.keys() >= set(pair)):
        columns[base].append(other)
    for subject, bases in Counter(base.subject for base in columns).items():
        if bases > 1:
            found = " and ".join(f'"{b.variant}" ({b.edition} data)' for b in columns if b.subject == subject)
            raise InputError(
                f"{subject}: the base would be both {found}. Choose with --variant-a or --edition."
            )
    cut: dict[Key, Evaluation] = {}
    for base, keys in columns.items():
        column = {key: results[key] for key in (base, *keys)}
        dataset = datasets.get(base.subject)
        cut |= (
            _situations(column)
            if not dataset
            else _samples(_judged(column) if dataset.is_free_text else column)
        )
    return cut


def in_all(frames: Sequence[pl.DataFrame], on: list[str]) -> pl.DataFrame:
    """These columns of the first frame's rows that each of the others has too."""
    return reduce(partial(pl.DataFrame.join, on=on, how="semi", nulls_equal=True), frames).select(on)


def _shared(frames: Mapping[Key, pl.DataFrame], on: list[str]) -> tuple[list[Key], pl.DataFrame]:
    """The first key and those that share something with it, and what all of these have. No key if that is nothing."""
    first = next(iter(frames.values()), pl.DataFrame(schema=on))
    keys = [key for key, own in frames.items() if in_all([first, own], on).height]
    shared = in_all([first, *(frames[key] for key in keys)], on)
    if keys and shared.is_empty():
        log.warning(
            "%s is left out: the models have no part of it in common. Compare fewer.", keys[0].subject
        )
        return [], shared
    return keys, shared


def _samples(column: Mapping[Key, Evaluation]) -> dict[Key, Evaluation]:
    keys, shared = _shared({key: own.replies.filter(SCORED) for key, own in column.items()}, SAMPLE)
    return {
        key: Evaluation(column[key].replies.join(shared, on=SAMPLE, how="semi"), column[key].scores)
        for key in keys
    }


def _judged(column: Mapping[Key, Evaluation]) -> Mapping[Key, Evaluation]:
    """The evaluations that one judge has mostly scored, with its totals on the samples that it scored in all."""
    base, best = next(iter(column)), dict[Key, pl.DataFrame]()
    for judge in column[base].scores["judge"].unique().sort():
        totals = {key: own.scores.filter(judge=judge).drop_nulls("total") for key, own in column.items()}
        enough = {
            key: own
            for key, own in totals.items()
            if own.height > column[key].replies.filter(SCORED).height / 2
        }
        if base in enough and len(enough) > max(len(best), 1):
            best = enough
    if not best:
        return {key: Evaluation(own.replies, own.scores.clear()) for key, own in column.items()}
    keys, shared = _shared(best, SAMPLE)
    return {
        key: Evaluation(column[key].replies, best[key].join(shared, on=SAMPLE, how="semi")) for key in keys
    }


def _situations(column: Mapping[Key, Evaluation]) -> dict[Key, Evaluation]:
    targets = {key: own.scores.filter(~_IS_CONTROL, _IS_CONTROL.any()) for key, own in column.items()}
    keys, shared = _shared(targets, _SITUATION)
    is_kept = _IS_CONTROL | pl.col("content_hash").is_in(shared["content_hash"].implode())
    return {key: Evaluation(column[key].replies, column[key].scores.filter(is_kept)) for key in keys}
