"""The `evaluations` table: how each evaluation was set up, and how far it has come."""

import json
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime

import polars as pl

from emobench_assets.llm.status import MODEL_FAILURES, OUR_FAILURES
from emobench_assets.store.journal import Entries, Place
from emobench_assets.store.journal_entries import StoredPlan, plans
from emobench_assets.store.table import RESULT, RESULT_KEYS, SUBJECT, Column, Row, Table, integer, text
from emobench_assets.study.mixtures import ORIGINS, origins

EVALUATIONS = Table(
    "evaluations",
    "What is needed to repeat each evaluation, and how far it has come.",
    (
        *RESULT,
        SUBJECT,
        Column("round_started_at", "TIMESTAMP", "When the round began, in UTC. Rounds are ordered by it."),
        text("platform", "The platform that was called; NULL for an import."),
        text("settings", "The settings that can change an answer, as JSON."),
        text("versions", "The versions of emobench and its libraries at the latest run, as JSON."),
        integer("planned", "The samples in the dataset, or the responses that runs have asked for."),
        integer("answered", "Those with a reply, readable or not."),
        integer("unreadable", "Those whose reply held no answer."),
        integer("failed", "Those that failed on our side, to be asked again."),
        *ORIGINS,
        text("model_id", "What the service, the Hub or the folder calls the model; NULL for an import."),
    ),
    ("model", "round", "subject"),
)


_KEYS = [*RESULT_KEYS, "subject"]


def compute_evaluations(
    journal: Entries,
    results: pl.DataFrame,
    planned: Callable[[Place, Sequence[StoredPlan]], int],
    rounds: Mapping[tuple[str, str], datetime],
) -> pl.DataFrame:
    """One study's rows. `results` has each reply's keys and status, and the size of its subject if known."""
    status = pl.col("status")
    counted = results.group_by(_KEYS, maintain_order=True).agg(
        planned=pl.max_horizontal(pl.col("size").max(), pl.len()),
        answered=(~status.is_in(OUR_FAILURES)).sum(),
        unreadable=status.is_in(MODEL_FAILURES).sum(),
        failed=status.is_in(OUR_FAILURES).sum(),
    )
    rows: dict[tuple[str, ...], Row] = {tuple(row[key] for key in _KEYS): row for row in counted.to_dicts()}
    for own, replies in (
        results.select(*_KEYS, "model_version", "sent").partition_by(_KEYS, as_dict=True).items()
    ):
        rows[own] |= origins(replies)
    for place, entries in journal.items():
        for (variant, edition), runs in plans(entries).items():
            keys = place.model, place.round, variant, edition, place.subject
            # A run that stopped may have left a subject without a single row.
            unreached = dict.fromkeys(("planned", "answered", "unreadable", "failed"), 0) | origins(
                results.clear()
            )
            row = rows.setdefault(keys, {**dict(zip(_KEYS, keys, strict=True)), **unreached})
            row |= {
                "platform": runs[-1].setup["platform"],
                "model_id": runs[-1].model_id or place.model,
                "settings": json.dumps(runs[-1].setup, sort_keys=True),
                "versions": json.dumps(runs[-1].versions, sort_keys=True),
                "planned": max(row["planned"], planned(place, runs)),
            }
    return EVALUATIONS.frame(
        row | {"round_started_at": rounds[row["model"], row["round"]].replace(tzinfo=None)}
        for row in rows.values()
    )
