"""`usage` and `evaluations`: what each model has cost, and how far each evaluation has come."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import polars as pl

from emobench_assets.evaluation.entries import PLAN, REPLY, plans
from emobench_assets.evaluation.freshness import Inputs
from emobench_assets.evaluation.questions import situation_item
from emobench_assets.evaluation.response_rows import situations_of
from emobench_assets.llm.prices import cost
from emobench_assets.llm.status import MODEL_FAILURES, OUR_FAILURES
from emobench_assets.store.journal import Entry, Place
from emobench_assets.store.schema.overview import EVALUATIONS, USAGE
from emobench_assets.store.table import RESULT_KEYS

Row = dict[str, Any]
_NOTHING = {"answered": 0, "unreadable": 0, "failed": 0}


def accounts(
    inputs: Inputs, models: Iterable[str], predictions: pl.DataFrame, responses: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The models' rows of `evaluations` and of `usage`."""
    counts = _counts(predictions, responses)
    evaluations: list[Row] = []
    usage: list[Row] = []
    for model in models:
        began = inputs.journal.rounds(model)
        for place in inputs.places(model):
            entries = inputs.journal.read(place)
            usage += _usage_rows(inputs, place, entries)
            runs = plans(entries)
            rows = {(row["variant"], row["edition"]): row for row in counts[place]}
            for (variant, edition), own_runs in runs.items():
                # A run that stopped may have left a subject without a single row.
                size = len(inputs.data.samples(edition, place.subject))
                unreached = {
                    **place._asdict(),
                    "variant": variant,
                    "edition": edition,
                    "planned": size,
                    **_NOTHING,
                }
                row = rows.setdefault((variant, edition), unreached)
                row |= _run_columns(inputs, own_runs, row["planned"])
            started = {"round_started_at": began[place.round].replace(tzinfo=None)}
            evaluations += [row | started for row in rows.values()]
    return EVALUATIONS.frame(evaluations), USAGE.frame(usage)


def _counts(predictions: pl.DataFrame, responses: pl.DataFrame) -> dict[Place, list[Row]]:
    status = pl.col("status")
    found: dict[Place, list[Row]] = defaultdict(list)
    for frame, subject, planned in (
        (predictions, "dataset", pl.col("dataset_size").max()),
        (responses, "questionnaire", pl.len()),
    ):
        counted = frame.group_by(*RESULT_KEYS, subject=subject, maintain_order=True).agg(
            planned=planned,
            answered=(~status.is_in(OUR_FAILURES)).sum(),
            unreadable=status.is_in(MODEL_FAILURES).sum(),
            failed=status.is_in(OUR_FAILURES).sum(),
        )
        for row in counted.iter_rows(named=True):
            found[Place(row["model"], row["round"], row["subject"])].append(row)
    return found


def _run_columns(inputs: Inputs, runs: Sequence[Entry], planned: int) -> Row:
    latest = runs[-1]
    if "repeats" in latest:
        items = map(situation_item, situations_of(runs, inputs.data, latest["edition"]))
        planned = max(planned, sum(max(run["repeats"].get(item, 0) for run in runs) for item in items))
    return {
        "platform": latest["setup"]["platform"],
        "settings": json.dumps(latest["setup"], sort_keys=True),
        "versions": json.dumps(latest["versions"], sort_keys=True),
        "planned": planned,
    }


def _usage_rows(inputs: Inputs, place: Place, entries: Sequence[Entry]) -> Iterator[Row]:
    groups = defaultdict(list)
    for entry in entries:
        if entry["kind"] == REPLY:
            groups[entry["variant"], entry["edition"], entry["role"], entry["called"]].append(entry)
    specs = [*inputs.settings.models, *filter(None, [inputs.settings.judge])]
    platforms = {entry["variant"]: entry["setup"]["platform"] for entry in entries if entry["kind"] == PLAN}
    for (variant, edition, role, called), replies in groups.items():
        # A price in emobench.yaml corrects the one that was noted when the reply was bought.
        priced = next(
            (s for s in specs if s.price and (s.name, s.platform) == (called, platforms.get(variant))), None
        )
        costs = [
            cost(priced, r["input_tokens"], r["output_tokens"]) if priced else r["cost"] for r in replies
        ]
        yield {
            **place._asdict(),
            "variant": variant,
            "edition": edition,
            "role": role,
            "called_model": called,
            "calls": len(replies),
            "input_tokens": _total([reply["input_tokens"] for reply in replies]),
            "output_tokens": _total([reply["output_tokens"] for reply in replies]),
            "cost": _total(costs),
        }


def _total(values: Sequence[Any]) -> Any:
    """A sum that left unknown parts out would pass for the whole."""
    return None if None in values else sum(values)
