"""The rows that the report shows, from one state of the snapshot."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from emobench_assets.analysis.health import NOTES
from emobench_assets.emobench_m.leaderboard import AVERAGE
from emobench_assets.errors import require_name
from emobench_assets.llm.status import OUR_FAILURES
from emobench_assets.runs.grown_tables import GROWN_TABLES
from emobench_assets.runs.studies import known_datasets
from emobench_assets.samples.datasets import Datasets
from emobench_assets.store import snapshot
from emobench_assets.store.home import Home
from emobench_assets.store.table import RESULT_KEYS, STARTER, Row

REPLY_LENGTH = 600
SEE_CAVEATS = "see Caveats"

_VIEWS = """
CREATE TEMP TABLE shown AS
    FROM included
    QUALIFY row_number() OVER (
        PARTITION BY model, variant, edition, subject ORDER BY answered > 0 DESC, round_started_at DESC, round DESC
    ) = 1;
CREATE TEMP VIEW asked AS
    SELECT model, round, variant, edition, dataset AS subject, sample_id AS item, status, correct,
        coalesce(reply, predicted) AS reply, expected, predicted
    FROM predictions
    UNION ALL BY NAME
    SELECT model, round, variant, edition, questionnaire AS subject, situation_id AS item, status, reply
    FROM responses;
"""
_INCLUDED = """
CREATE TEMP TABLE included AS
    WITH chosen AS (
        FROM evaluations WHERE robustness_only IS NOT TRUE AND (len($models) = 0 OR list_contains($models, model))
    )
    FROM chosen WHERE edition != 'starter' OR NOT EXISTS (FROM chosen WHERE edition != 'starter')
"""
_OF_SHOWN = """
FROM (SELECT *, {subject} AS subject FROM {table})
SEMI JOIN shown USING (model, round, variant, edition, subject) ORDER BY ALL"""
_QUERIES = {
    "evaluations": "FROM included ORDER BY round_started_at, model, round, variant, edition, subject",
    "shown": "FROM shown ORDER BY model, edition, variant, subject",
    "leaderboard": """
        FROM leaderboard SEMI JOIN shown USING (model, round, variant, edition)
        UNION ALL FROM leaderboard WHERE source = 'published'
        ORDER BY avg DESC NULLS LAST, model, round, variant, edition""",
    "alignment": """
        FROM alignment SEMI JOIN (FROM shown WHERE subject = 'PANAS') USING (model, round, variant, edition)
        UNION ALL FROM alignment WHERE source = 'published'
        ORDER BY category, pearson_r DESC NULLS LAST, model, round, variant, edition""",
    "metrics": _OF_SHOWN.format(table="metrics", subject="dataset"),
    "slices": _OF_SHOWN.format(table="slices", subject="dataset"),
    "confusion": _OF_SHOWN.format(table="confusion", subject="dataset"),
    "comparisons": _OF_SHOWN.format(table="comparisons", subject="questionnaire"),
    # A pair of variants need not have been run again in the latest round of either.
    "ablations": """
        SELECT a.* FROM (SELECT *, dataset AS subject FROM ablations) a
        JOIN included USING (model, round, variant, edition, subject)
        QUALIFY rank() OVER (
            PARTITION BY model, variant, edition, base_variant, subject ORDER BY round_started_at DESC
        ) = 1 ORDER BY ALL""",
    "robustness": """
        SELECT r.* FROM (SELECT *, dataset AS subject FROM robustness) r
        JOIN included USING (model, round, variant, edition, subject)
        QUALIFY rank() OVER (PARTITION BY model, variant, edition, subject ORDER BY round_started_at DESC) = 1
        ORDER BY ALL""",
    "drift": """
        SELECT drift.* FROM drift JOIN included USING (model, round, variant, edition, subject)
        ORDER BY round_started_at, model, variant, edition, subject, measure""",
    "usage": """
        FROM usage WHERE model IN (SELECT model FROM included)
        AND (edition != 'starter' OR 'starter' IN (SELECT edition FROM included)) ORDER BY ALL""",
    "failures": """
        SELECT model, round, variant, edition, subject, status, count(*) AS n
        FROM asked WHERE status != 'ok' GROUP BY ALL ORDER BY ALL""",
    "caveats": f"FROM ({NOTES}) SEMI JOIN shown USING (model, round, variant, edition, subject) ORDER BY ALL",
    "sources": "FROM sources WHERE edition IN (SELECT edition FROM included) ORDER BY ALL",
    "people": "FROM human_panas",
}
# Of each subject, two wrong replies, two unreadable ones and one other, spread over the data by a hash.
_REPLIES = """
SELECT * REPLACE (left(reply, $length + 1) AS reply),
    CASE WHEN status != 'ok' THEN 1 WHEN NOT correct THEN 0 ELSE 2 END AS kind,
    row_number() OVER (
        PARTITION BY model, round, variant, edition, subject, kind ORDER BY md5(item), reply
    ) AS place
FROM asked SEMI JOIN shown USING (model, round, variant, edition, subject)
WHERE reply IS NOT NULL AND NOT list_contains($ours, status)
QUALIFY place <= if(kind = 2, 1, 2)
ORDER BY model, round, variant, edition, place, subject, kind
"""


@dataclass(frozen=True)
class Results:
    """`evaluations` (oldest first), `drift`, `usage` and `failures` cover every round.

    The rest is cut down to `shown`: for each model, variant, edition and subject, the latest round with a reply.
    """

    datasets: Datasets
    evaluations: list[Row]
    shown: list[Row]
    leaderboard: list[Row]
    alignment: list[Row]
    metrics: list[Row]
    slices: list[Row]
    confusion: list[Row]
    comparisons: list[Row]
    ablations: list[Row]
    robustness: list[Row]
    drift: list[Row]
    usage: list[Row]
    failures: list[Row]
    caveats: list[Row]
    sources: list[Row]
    people: list[Row]
    replies: list[Row]

    @property
    def is_starter(self) -> bool:
        return any(row["edition"] == STARTER for row in self.shown)

    @cached_property
    def current(self) -> list[Row]:
        """The evaluations that are shown, and later ones that have no reply."""
        began = {_series(row): row["round_started_at"] for row in self.shown}
        rows = [row for row in self.evaluations if row["round_started_at"] >= began[_series(row)]]
        return sorted(rows, key=_series)

    def detail(self, row: Row, always: str = "", is_marked: bool = True) -> str:
        """What tells this result from the model's others, if it has any; and the key `always` in any case."""
        keys = (
            f"{word}{row[key]}"
            for key, word in (("variant", ""), ("round", "round "), ("edition", "edition "))
            if row[key] is not None and (key == always or self._is_needed(row, key))
        )
        return ", ".join([*keys, *([SEE_CAVEATS] if is_marked and self.has_caveat(row) else [])])

    def has_caveat(self, row: Row) -> bool:
        """Of its own subject; for a row that spans subjects, of any that it rests on."""
        if "subject" in row:
            return (*evaluation(row), row["subject"]) in self._noted
        if AVERAGE in row:
            return bool(row["source"] == "measured" and row["edition"] != STARTER and row["note"])
        return (*evaluation(row), "PANAS") in self._noted

    def name(self, row: Row, always: str = "", is_marked: bool = True) -> str:
        detail = self.detail(row, always, is_marked)
        return f"{row['model']} ({detail})" if detail else str(row["model"])

    def describe(self, row: Row) -> str:
        """The line under a model's name on its own chart."""
        own_round = f"round {row['round']} · " if self._is_needed(row, "round") else ""
        mark = f" · {SEE_CAVEATS}" if self.has_caveat(row) else ""
        return f"{row['variant']} · {own_round}{row['edition']} data{mark}"

    def newest_first(self, rows: Iterable[Row]) -> list[list[Row]]:
        """The rows of each evaluation."""
        age = {evaluation(row): place for place, row in enumerate(self.evaluations)}
        return sorted(grouped(rows, *RESULT_KEYS).values(), key=lambda own: -age[evaluation(own[0])])

    def newest(self, rows: Iterable[Row], most: int) -> tuple[list[list[Row]], str]:
        """The rows of each of the newest evaluations, in order of name, and a sentence on those left out."""
        groups = self.newest_first(rows)
        return sorted(groups[:most], key=lambda own: evaluation(own[0])), left_out(
            most, len(groups), "newest"
        )

    def _is_of_dataset(self, row: Row) -> bool:
        """Only `leaderboard` and `alignment` have no subject."""
        return row["subject"] in self.datasets if "subject" in row else AVERAGE in row

    def _is_needed(self, row: Row, key: str) -> bool:
        return (row["model"], self._is_of_dataset(row), key) in self._ambiguous

    @cached_property
    def _noted(self) -> set[tuple[Any, ...]]:
        return {(*evaluation(row), row["subject"]) for row in self.caveats}

    @cached_property
    def _ambiguous(self) -> set[tuple[str, bool, str]]:
        """The model, whether the subject is a dataset, and each key that has several values there."""
        values = defaultdict(set)
        for row in self.evaluations:
            for key in ("variant", "edition"):
                values[row["model"], self._is_of_dataset(row), key].add(row[key])
            for is_of_dataset in (True, False):
                values[row["model"], is_of_dataset, "round"].add(row["round"])
        return {place for place, found in values.items() if len(found) > 1}


def read_results(home: Home, models: Sequence[str] = ()) -> Results:
    """Of these models, or of all."""
    with snapshot.connect(home, *GROWN_TABLES) as db:
        known = [model for (model,) in db.execute("SELECT DISTINCT model FROM evaluations").fetchall()]
        for model in models:
            require_name(model, known, f'The home has no results of "{model}".')
        db.execute(_INCLUDED, {"models": list(models)})
        db.execute(_VIEWS)
        params = {"length": REPLY_LENGTH, "ours": list(OUR_FAILURES)}
        replies = pl.DataFrame(db.sql(_REPLIES, params=params)).to_dicts()
        tables = {name: pl.DataFrame(db.sql(sql)).to_dicts() for name, sql in _QUERIES.items()}
    return Results(known_datasets(home), replies=replies, **tables)


def grouped(rows: Iterable[Row], *keys: str) -> dict[tuple[Any, ...], list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[key] for key in keys)].append(row)
    return dict(groups)


def evaluation(row: Row) -> tuple[Any, ...]:
    return tuple(row[key] for key in RESULT_KEYS)


def identity(row: Row) -> dict[str, str]:
    """The first cells of a table's row."""
    return {key.capitalize(): row[key] or "" for key in RESULT_KEYS}


def left_out(most: int, total: int, which: str) -> str:
    if total <= most:
        return ""
    return f" Drawn for the {most} {which} of {total}; “emobench report --model NAME --output FILE” draws others."


def _series(row: Row) -> tuple[str, ...]:
    return row["model"], row["edition"], row["variant"], row["subject"]
