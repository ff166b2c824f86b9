"""The short account that ends a run or an import: results, doubts, and what to try next."""

import logging
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import polars as pl

from emobench_assets.analysis.evaluations import Key
from emobench_assets.analysis.health import doubts
from emobench_assets.cli.shared.output import print_lines, print_table
from emobench_assets.report.robustness import robustness_sentence
from emobench_assets.report.wording import dollars, number, sentences
from emobench_assets.runs.studies import has_free_text, known_datasets
from emobench_assets.runs.usage import spending
from emobench_assets.runs.worklists import Worklist, bought_in, in_batches, reused_in
from emobench_assets.settings import load_settings
from emobench_assets.store.home import Home
from emobench_assets.store.journal_entries import JUDGE, MODEL
from emobench_assets.store.snapshot import connect, query
from emobench_assets.store.table import RESULT_KEYS, STARTER, STARTER_NOTE

_MOST_SLICES = 20
_number = partial(number, missing="")
_RESULTS = (
    "FROM metrics WHERE list_contains(?, model)",
    "FROM slices WHERE list_contains(?, model)",
    "FROM robustness WHERE list_contains(?, model)",
    "FROM comparisons WHERE list_contains(?, model) AND scope IN ('overall', 'placebo')",
    """SELECT model, round, variant, edition, questionnaire, category, avg(score), count(*)
       FROM scores WHERE situation_id = 'control' AND list_contains(?, model) GROUP BY ALL ORDER BY ALL""",
)
_DATASET_QUERY = "dataset, value FROM metrics WHERE metric = 'accuracy'"
_QUESTIONNAIRE_QUERY = "scope_id, category, diff FROM comparisons"
_NEXT = """
Next:
  emobench sql "SELECT model, variant, %s"
  emobench view      the samples behind each score
  emobench report    one HTML file with the findings and charts
  emobench ui        the assets and their runs in Dagster"""

log = logging.getLogger(__name__)


def print_summary(home: Home, lists: Sequence[Worklist], run: str | None, has_problems: bool) -> None:
    tallies = [own.tally(run) for own in lists]
    asked = [
        Key(*own.place[:2], own.variant, own.subject.edition, own.subject.name)
        for own, tally in zip(lists, tallies, strict=True)
        if own.subject.role == MODEL and not own.subject.is_probe and (tally.answered or tally.failures)
    ]
    if not any(own.subject.role == MODEL for own in lists):
        judged = {own.place for own in lists}
        found = map(
            Key._make,
            query(
                home,
                "SELECT model, round, variant, edition, subject FROM evaluations WHERE NOT robustness_only",
            ).rows(),
        )
        asked = [key for key in found if (key.model, key.round, key.subject) in judged]
    print_results(home, asked)
    for own in (own for own in lists if own.subject.role == JUDGE and not own.questions and not has_problems):
        log.info("%s, %s: %s", own.place.model, own.place.subject, own.subject.if_nothing)
    spent = spending(bought_in(lists, run))
    cost = (
        f" for {dollars(spent.cost)}"
        if (spent.calls or spent.failed_calls) and spent.cost is not None
        else ""
    )
    log.info("\n%d new replies%s; %d from the journal.", spent.calls, cost, reused_in(lists, run))
    if waiting := in_batches(lists):
        log.info(
            "%d requests wait in open batches, and no figure counts them yet. The same command collects them, as"
            " do `emobench run --collect-batches` and `emobench ui`; `emobench status` lists them.",
            waiting,
        )
    elif asked and not has_problems:
        has_datasets = any(key.subject in known_datasets(home) for key in asked)
        log.info(_NEXT, _DATASET_QUERY if has_datasets else _QUESTIONNAIRE_QUERY)


def print_results(home: Home, evaluations: Collection[Key]) -> None:
    models = list({evaluation.model for evaluation in evaluations}) or [""]
    with connect(home) as db:
        metrics, slices, robustness, comparisons, scores = (
            pl.DataFrame(db.sql(sql, params=[models])) for sql in _RESULTS
        )
    for key in dict.fromkeys(evaluation[:4] for evaluation in evaluations):
        subjects = [evaluation.subject for evaluation in evaluations if evaluation[:4] == key]
        same = dict(zip(RESULT_KEYS, key, strict=True))
        print("\n{}   round {}, variant {}, edition {}".format(*key))
        _print_datasets(metrics.filter(**same), subjects)
        _print_slices(slices.filter(pl.col("dataset").is_in(subjects), **same))
        _print_robustness(robustness.filter(pl.col("dataset").is_in(subjects), **same))
        _print_questionnaires(comparisons.filter(**same), scores.filter(**same), subjects)
        if key[3] == STARTER:
            print(STARTER_NOTE)
    if has_free_text(home, (key.subject for key in evaluations)) and load_settings(home).judge is None:
        is_laughter = any(key.subject == "smile" for key in evaluations)
        log.info(
            "\nThe %s yet, because no judge is set.\n"
            "Add `judge: {name: ..., platform: ...}` to %s, then run `emobench run --judge-only`.",
            "laughter explanations (LR) have no score"
            if is_laughter
            else "free-text answers have no judge_score",
            home.settings,
        )
    for doubt in doubts(home, known_datasets(home), evaluations):
        log.warning("%s", doubt)


def _print_datasets(metrics: pl.DataFrame, subjects: Sequence[str]) -> None:
    rows, notes, unread = [], [], []
    for dataset in subjects:
        found = {row["metric"]: row for row in metrics.filter(dataset=dataset).iter_rows(named=True)}
        for name in ("accuracy", "judge_score", "avg_rouge", "avg_bert"):
            if row := found.get(name):
                shares = row["value"], row["chance"], row["n"] / found["coverage"]["n"], row["majority"]
                score, chance, coverage, majority = (_number(share, ".1%") for share in shares)
                interval = _interval(row, 100, ".1f") if score else ""
                rows.append([dataset, name, score, interval, chance, row["n"], coverage, majority])
                notes.append(row["note"] and f"{dataset}: {row['note']}")
        if "accuracy" in found and (lost := found["accuracy"]["n"] - found["accuracy_answered"]["n"]):
            unread.append(f"{dataset} {lost:,}")
    if rows:
        header = ["dataset", "metric", "score", "95% interval", "chance", "n", "coverage", "commonest label"]
        _print_with_notes(header, rows, notes)
    if unread:
        print_lines([f"Replies with no readable label, which count as wrong: {', '.join(unread)}."])


def _print_slices(slices: pl.DataFrame) -> None:
    rows = [
        [
            row["dataset"],
            row["field"],
            row["value"] or "(blank)",
            f"{row['accuracy']:.1%}",
            _interval(row, 100, ".1f"),
            row["n"],
        ]
        for row in slices.head(_MOST_SLICES).iter_rows(named=True)
    ]
    if rows:
        _print_with_notes(["dataset", "slice", "value", "accuracy", "95% interval", "n"], rows)
    if slices.height > _MOST_SLICES:
        print(f"The table `slices` has {slices.height - _MOST_SLICES:,} more.")


def _print_robustness(robustness: pl.DataFrame) -> None:
    if robustness.height:
        print()
        print_lines(f"{row['dataset']}: {robustness_sentence(row)}" for row in robustness.to_dicts())


def _print_with_notes(header: list[str], rows: list[list[Any]], notes: Sequence[str | None] = ()) -> None:
    if any(notes):
        header = [*header, "note"]
        rows = [[*row, "*" if note else ""] for row, note in zip(rows, notes, strict=True)]
    print()
    print_table(header, rows)
    print_lines(f"* {note}" for note in notes if note)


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
        said = comparisons.filter(mine).select("questionnaire", "note", "reason").rows()
        _print_with_notes(
            ["questionnaire", "category", "change", "95% interval", "p", "situations", "control", "target"],
            rows,
            [note and f"{name}: {note}" for name, note, _ in said],
        )
        reasons = (s for _, note, reason in said for s in sentences(reason) if s not in sentences(note))
        print_lines(f"Note: {reason}" for reason in reasons)
    elif means := controls.filter(mine).rows():
        _print_with_notes(
            ["questionnaire", "category", "control", "n"],
            [[*row[4:6], f"{row[6]:.1f}", row[7]] for row in means],
        )


def _interval(row: dict[str, Any], scale: int, form: str) -> str:
    if row["ci_low"] is None:
        return ""
    return f"{row['ci_low'] * scale:{form}} to {row['ci_high'] * scale:{form}}"
