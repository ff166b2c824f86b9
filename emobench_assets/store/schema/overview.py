"""Tables that span both benchmarks."""

from emobench_assets.store.table import (
    EDITION,
    RESULT,
    SUBJECT,
    Column,
    Table,
    integer,
    number,
    text,
)

SOURCES = Table(
    "sources",
    "Where each dataset, questionnaire and set of situations came from.",
    (
        text("benchmark", "emobench-m or emotionbench."),
        EDITION,
        text("subject", "A dataset, a questionnaire, or 'situations'."),
        integer("size", "Its samples, items or situations."),
        text("origin", "The folder, zip or address that it was added from."),
        text("revision", "The revision that was downloaded."),
        text("sha256", "The hash of the downloaded file."),
        Column("added_at", "TIMESTAMP", "When it was added, in UTC."),
    ),
)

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
    ),
    ("model",),
)

USAGE = Table(
    "usage",
    "Tokens and dollars for every reply in the journal, also replies to data that has since been replaced.",
    (
        *RESULT,
        SUBJECT,
        text("role", "model, or judge for the calls that judged this model's explanations."),
        text("called_model", "The model that was called: this model, or its judge."),
        integer("calls", "Replies received."),
        integer("input_tokens", "Tokens sent; NULL if a reply did not count them."),
        integer("output_tokens", "Tokens received, reasoning included; NULL if a reply did not count them."),
        number("cost", "US dollars; NULL, never 0, where a price is unknown."),
    ),
    ("model",),
)
