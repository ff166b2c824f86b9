"""The `evaluations` table: how each evaluation was set up, and how far it has come."""

import json
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime

import polars as pl

from emobench_assets.llm.in_memory import FUNCTION
from emobench_assets.llm.services import SERVICES
from emobench_assets.llm.status import MODEL_FAILURES, OUR_FAILURES
from emobench_assets.store.journal import Entries, JournalFolder, keyed_place
from emobench_assets.store.journal_entries import StoredPlan, is_probe, plans
from emobench_assets.store.table import RESULT, RESULT_KEYS, SUBJECT, Column, Row, Table, flag, integer, text
from emobench_assets.study.caveats import ORIGINS, origins, second_tries
from emobench_assets.study.induction import mood_name
from emobench_assets.study.selection import step_of

EVALUATIONS = Table(
    "evaluations",
    "What is needed to repeat each evaluation, and how far it has come.",
    (
        *RESULT,
        SUBJECT,
        Column("round_started_at", "TIMESTAMP", "When the round began, in UTC. Rounds are ordered by it."),
        text("platform", "The platform that was called; NULL for an import."),
        text(
            "settings",
            "The settings that can change an answer, as JSON and as they were sent. One that was not sent is null.",
        ),
        text("versions", "The versions of emobench and its libraries at the latest run, as JSON."),
        integer("planned", "The samples in the dataset, or the responses that runs have asked for."),
        integer("answered", "How many of them have a reply, readable or not."),
        integer("unreadable", "How many replies held no answer."),
        integer("failed", "Those whose call failed. The next run asks them again."),
        *ORIGINS,
        text("model_id", "What the service, the Hub or the folder calls the model; NULL for an import."),
        flag(
            "robustness_only",
            "True for a variant that only --robustness has asked for. The leaderboard leaves it out.",
        ),
        integer("second_tries", "The replies that --redo has put in the place of earlier ones."),
        flag("in_robustness", "Whether --robustness has asked for it beside another variant."),
        text("setup", "The settings that were asked for, which name the variant, as JSON."),
        integer("step", "The training step of a round named step-N; else NULL."),
    ),
    ("model", "round", "subject"),
)


_KEYS = [*RESULT_KEYS, "subject"]
_SENT_AS = {
    "temperature": ("temperature",),
    "max_tokens": ("max_tokens", "max_completion_tokens", "max_output_tokens"),
}
"""The settings that a service may refuse, or that a platform may fill in, with the names that they go by."""


def compute_evaluations(
    journal: Entries,
    results: pl.DataFrame,
    planned: Callable[[JournalFolder, Sequence[StoredPlan]], int],
    rounds: Mapping[tuple[str, str], datetime],
    replies: pl.DataFrame,
) -> pl.DataFrame:
    """One study's rows. `results` has each result's keys and status, and the size of its subject if known.

    `replies` has the origin of each reply behind them.
    """
    status = pl.col("status")
    counted = results.group_by(_KEYS, maintain_order=True).agg(
        planned=pl.max_horizontal(pl.col("size").max(), pl.len()),
        answered=(~status.is_in(OUR_FAILURES)).sum(),
        unreadable=status.is_in(MODEL_FAILURES).sum(),
        failed=status.is_in(OUR_FAILURES).sum(),
    )
    rows: dict[tuple[str, ...], Row] = {tuple(row[key] for key in _KEYS): row for row in counted.to_dicts()}
    sent = {}
    for keys, given in (
        replies.select(*_KEYS, "model_version", "sent").partition_by(_KEYS, as_dict=True).items()
    ):
        sent[keys] = [json.loads(text) for text in given["sent"].drop_nulls().unique()]
        rows[keys] |= origins(given) | {"second_tries": second_tries(given)}
    for place, entries in journal.items():
        for (variant, edition), runs in plans(entries).items():
            keys = place.model, place.round, variant, edition, place.subject
            # A run that stopped may have left a subject without a single row.
            unreached = dict.fromkeys(("planned", "answered", "unreadable", "failed"), 0) | origins(
                results.clear()
            )
            row = rows.setdefault(keys, {**dict(zip(_KEYS, keys, strict=True)), **unreached})
            setup = runs[-1].setup
            # The table is often shared, and the situations may not be.
            setup = setup | ({"induce": mood_name(setup["induce"])} if "induce" in setup else {})
            row |= {
                "platform": runs[-1].setup["platform"],
                "model_id": runs[-1].model_id or keyed_place(place, entries).model,
                "settings": json.dumps(_as_sent(setup, sent.get(keys, [])), sort_keys=True),
                "setup": json.dumps(setup, sort_keys=True),
                "versions": json.dumps(runs[-1].versions, sort_keys=True),
                "planned": max(row["planned"], planned(place, runs)),
                "robustness_only": is_probe(runs),
                "in_robustness": any(run.robustness for run in runs),
            }
    return EVALUATIONS.frame(
        {"robustness_only": False, "second_tries": 0}
        | row
        | {
            "round_started_at": rounds[row["model"], row["round"]].replace(tzinfo=None),
            "step": step_of(row["round"]),
        }
        for row in rows.values()
    )


def _as_sent(setup: Row, sent: Sequence[Row]) -> Row:
    """The settings as the replies show them, with null for one that some reply went without.

    A platform of the user's own need not record what it sends, so its silence changes nothing.
    """
    says_all = setup["platform"] in (*SERVICES, FUNCTION)
    found = dict(setup)
    for setting, names in _SENT_AS.items():
        values = [next((request[name] for name in names if name in request), None) for request in sent]
        if not values or not (says_all or any(name in request for request in sent for name in names)):
            continue
        if None in values:
            found[setting] = None
        elif setup[setting] is None:
            found[setting] = min(filter(None, values))  # A second try has more room.
    return found
