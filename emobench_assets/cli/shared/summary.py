"""The short account that ends a run or an import: results, doubts, and what to try next."""

from __future__ import annotations

import logging
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import polars as pl

from emobench_assets.cli.shared.output import print_table
from emobench_assets.evaluation.asking import Outcome
from emobench_assets.evaluation.data import STARTER
from emobench_assets.evaluation.health import run_checks
from emobench_assets.evaluation.planning import LAUGHTER
from emobench_assets.report.wording import dollars
from emobench_assets.settings import load_settings
from emobench_assets.store.home import Home
from emobench_assets.store.snapshot import connect, query
from emobench_assets.store.table import RESULT_KEYS, STARTER_NOTE

_MAX_FINDINGS = 3
_RESULTS = (
    "FROM metrics WHERE list_contains(?, model)",
    "FROM comparisons WHERE list_contains(?, model) AND scope IN ('overall', 'placebo')",
    """SELECT model, round, variant, edition, questionnaire, category, avg(score), count(*)
       FROM scores WHERE situation_id = 'control' AND list_contains(?, model) GROUP BY ALL ORDER BY ALL""",
)
_NEXT = """
Next:
  emobench sql "SELECT model, variant, dataset, value FROM metrics WHERE metric = 'accuracy'"
  emobench report    one HTML file with the findings and charts
  emobench ui        the assets and their runs in Dagster"""

log = logging.getLogger(__name__)


class Evaluation(NamedTuple):
    model: str
    round: str
    variant: str
    edition: str
    subject: str


def print_summary(home: Home, outcomes: Sequence[Outcome]) -> None:
    asked = [
        Evaluation(outcome.task.model, outcome.task.round, tally.variant, tally.edition, tally.subject)
        for outcome in outcomes
        for tally in outcome.tallies
        if tally.variant and not outcome.task.judging and (tally.reused or tally.bought or tally.failures)
    ]
    if all(outcome.task.judging for outcome in outcomes):
        judged = {(outcome.task.model, outcome.task.round) for outcome in outcomes}
        found = query(
            home,
            "SELECT model, round, variant, edition, subject FROM evaluations WHERE subject = ?",
            [LAUGHTER],
        )
        asked = [Evaluation(*row) for row in found.rows() if row[:2] in judged]
    tallies = [tally for outcome in outcomes for tally in outcome.tallies]
    costs = [tally.cost for tally in tallies if tally.bought]
    cost = f" for {dollars(sum(filter(None, costs)))}" if costs and None not in costs else ""
    print_results(home, asked)
    bought, reused = sum(tally.bought for tally in tallies), sum(tally.reused for tally in tallies)
    log.info("\n%d new replies%s; %d from the journal.", bought, cost, reused)
    if asked and not any(outcome.problems for outcome in outcomes):
        has_datasets = any(subject.is_dataset for outcome in outcomes for subject in outcome.task.subjects)
        log.info(
            _NEXT
            if has_datasets
            else _NEXT.replace(
                "dataset, value FROM metrics WHERE metric = 'accuracy'",
                "scope_id, category, diff FROM comparisons",
            )
        )


def print_results(home: Home, evaluations: Collection[Evaluation]) -> None:
    models = list({evaluation.model for evaluation in evaluations}) or [""]
    with connect(home) as db:
        metrics, comparisons, scores = (pl.DataFrame(db.sql(sql, params=[models])) for sql in _RESULTS)
    for key in dict.fromkeys(evaluation[:4] for evaluation in evaluations):
        subjects = [evaluation.subject for evaluation in evaluations if evaluation[:4] == key]
        same = dict(zip(RESULT_KEYS, key, strict=True))
        print("\n{}   round {}, variant {}, edition {}\n".format(*key))
        _print_datasets(metrics.filter(**same), subjects)
        _print_questionnaires(comparisons.filter(**same), scores.filter(**same), subjects)
        if key[3] == STARTER:
            print(STARTER_NOTE)
    if (
        any(evaluation.subject == LAUGHTER for evaluation in evaluations)
        and load_settings(home).judge is None
    ):
        log.info(
            "\nLR is NULL because no judge is set. Add `judge: {name: ..., platform: ...}` to %s,\n"
            "then run `emobench run --judge-only`.",
            home.settings,
        )
    _warn_of_doubts(home, evaluations)


def _print_datasets(metrics: pl.DataFrame, subjects: Sequence[str]) -> None:
    rows = []
    for dataset in subjects:
        found = {row["metric"]: row for row in metrics.filter(dataset=dataset).iter_rows(named=True)}
        for name in ("accuracy", "judge_score", "avg_rouge", "avg_bert"):
            if row := found.get(name):
                interval = _interval(row, 100, ".1f")
                rows.append(
                    [
                        dataset,
                        name,
                        _percent(row["value"]),
                        interval,
                        _percent(row["chance"]),
                        row["n"],
                        _percent(found["coverage"]["value"]),
                    ]
                )
    if rows:
        print_table(["dataset", "metric", "score", "95% interval", "chance", "n", "coverage"], rows)


def _print_questionnaires(comparisons: pl.DataFrame, controls: pl.DataFrame, subjects: Sequence[str]) -> None:
    mine = pl.col("questionnaire").is_in(subjects)
    rows = [
        [
            row["questionnaire"] + (" placebo" if row["scope"] == "placebo" else ""),
            row["category"],
            _number(row["diff"], "+.1f"),
            _interval(row, 1, "+.1f"),
            _number(row["p_situation"], ".2g"),
            row["situations"],
            _number(row["control_mean"], ".1f"),
            _number(row["target_mean"], ".1f"),
        ]
        for row in comparisons.filter(mine).iter_rows(named=True)
    ]
    if rows:
        print_table(
            ["questionnaire", "category", "change", "95% interval", "p", "situations", "control", "target"],
            rows,
        )
        for reason in comparisons.filter(mine)["reason"].drop_nulls().unique(maintain_order=True):
            print(f"Note: {reason}")
    elif means := controls.filter(mine).rows():
        print_table(
            ["questionnaire", "category", "control", "n"],
            [[*row[4:6], f"{row[6]:.1f}", row[7]] for row in means],
        )


def _warn_of_doubts(home: Home, evaluations: Collection[Evaluation]) -> None:
    # Coverage is in the table, and the starter data is too small for any of these to mean something.
    wanted = {evaluation for evaluation in evaluations if evaluation.edition != STARTER}
    for check, findings in run_checks(home, rounds={evaluation[:2] for evaluation in wanted}).items():
        mine = [f for f in findings if (f.model, f.round, f.variant, f.edition, f.subject) in wanted]
        if mine and check.name != "coverage":
            more = [f"and {len(mine) - _MAX_FINDINGS} more"] if len(mine) > _MAX_FINDINGS else []
            log.warning("%s.\n  %s", "; ".join([*map(str, mine[:_MAX_FINDINGS]), *more]), check.advice)


def _number(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form)


def _percent(share: float | None) -> str:
    return _number(share, ".1%")


def _interval(row: dict[str, Any], scale: int, form: str) -> str:
    if row["ci_low"] is None:
        return ""
    return f"{row['ci_low'] * scale:{form}} to {row['ci_high'] * scale:{form}}"
