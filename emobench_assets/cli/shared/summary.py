"""The short account that ends a run or an import: results, warnings, and what to try next."""

import logging
from collections.abc import Collection, Sequence
from functools import partial

from emobench_assets.cli.shared.output import display, print_lines
from emobench_assets.files.display import Cell, DisplayTable
from emobench_assets.results.choice import score_metrics
from emobench_assets.results.health import health_warnings
from emobench_assets.results.reader import Results
from emobench_assets.results.records import Change, EvaluationId, Metric, Robustness, Slice, by_id, grouped
from emobench_assets.results.usage import spending
from emobench_assets.runs.worklists import Worklist, bought_in, in_batches, reused_in
from emobench_assets.settings import load_settings
from emobench_assets.store.home import Home
from emobench_assets.store.journal_entries import JUDGE, MODEL
from emobench_assets.store.table import STARTER, STARTER_NOTE
from emobench_assets.views.wording import dollars, interval, number, robustness_sentence
from emobench_assets.workspace import has_free_text, known_datasets

_MOST_SLICES = 20
_number = partial(number, missing="")
_CONTROL_MEANS = """
    SELECT questionnaire, category, format('{:.1f}', avg(score)), count(*)
    FROM chosen WHERE situation_id = 'control' GROUP BY questionnaire, category ORDER BY ALL"""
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
    asked = _asked(home, lists, run)
    print_results(home, asked)
    for worklist in lists:
        if worklist.subject.role == JUDGE and not worklist.questions and not has_problems:
            log.info("%s, %s: %s", worklist.place.model, worklist.place.subject, worklist.subject.if_nothing)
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
        has_datasets = any(id_.subject in known_datasets(home) for id_ in asked)
        log.info(_NEXT, _DATASET_QUERY if has_datasets else _QUESTIONNAIRE_QUERY)


def _asked(home: Home, lists: Sequence[Worklist], run: str | None) -> list[EvaluationId]:
    """The evaluations that the run has asked for or, if it only reviewed replies, those that it reviewed."""
    if of_models := [worklist for worklist in lists if worklist.subject.role == MODEL]:
        return [
            worklist.evaluation
            for worklist in of_models
            if not worklist.subject.is_probe and ((tally := worklist.tally(run)).answered or tally.failures)
        ]
    reviewed = {worklist.place for worklist in lists}
    with Results.open(home) as results:
        return [
            id_
            for id_, evaluation in results.evaluations.items()
            if (id_.model, id_.round, id_.subject) in reviewed and not evaluation.robustness_only
        ]


def print_results(home: Home, evaluations: Collection[EvaluationId]) -> None:
    with Results.open(home) as results:
        for run, ids in grouped(evaluations, lambda id_: id_.across_subjects).items():
            print(f"\n{run.model}   round {run.round}, variant {run.variant}, edition {run.edition}")
            _print_datasets(results, ids)
            _print_slices(results.read(Slice, ids))
            if robustness := results.read(Robustness, ids):
                print_lines(["", *(f"{row.id.subject}: {robustness_sentence(row)}" for row in robustness)])
            _print_questionnaires(results, ids)
            if run.edition == STARTER:
                print(STARTER_NOTE)
    if has_free_text(home, (id_.subject for id_ in evaluations)) and load_settings(home).judge is None:
        is_laughter = any(id_.subject == "smile" for id_ in evaluations)
        log.info(
            "\nThe %s yet, because no judge is set.\n"
            "Add `judge: {name: ..., platform: ...}` to %s, then run `emobench run --judge-only`.",
            "laughter explanations (LR) have no score"
            if is_laughter
            else "free-text answers have no judge_score",
            home.settings,
        )
    for warning in health_warnings(home, results.datasets, evaluations):
        log.warning("%s", warning)


def _print(header: Sequence[str], rows: Sequence[Sequence[object]], notes: Sequence[str] = ()) -> None:
    if rows:
        print()
        display(DisplayTable.of(header, rows, notes))


def _print_datasets(results: Results, ids: Sequence[EvaluationId]) -> None:
    rows, unread, of_evaluation = [], [], by_id(results.read(Metric, ids))
    for id_ in filter(of_evaluation.__contains__, ids):
        dataset, metrics = results.datasets[id_.subject], {row.metric: row for row in of_evaluation[id_]}
        for row in filter(None, map(metrics.get, (*score_metrics(dataset), "avg_bert"))):
            rows.append(
                [
                    Cell(id_.subject, note=row.note),
                    row.metric,
                    f"{row.score.value:.1%}" if row.score else "",
                    interval(row.score and row.score.in_points),
                    _number(row.chance, ".1%"),
                    row.n,
                    f"{row.n / metrics['coverage'].n:.1%}",
                    _number(row.majority, ".1%"),
                ]
            )
        if dataset.task.has_labels and (unreadable := results.evaluations[id_].unreadable):
            unread.append(f"{id_.subject} {unreadable:,}")
    header = ["dataset", "metric", "score", "95% interval", "chance", "n", "coverage", "commonest label"]
    note = f"Replies with no readable label, which count as wrong: {', '.join(unread)}."
    _print(header, rows, [note] if unread else [])


def _print_slices(slices: Sequence[Slice]) -> None:
    rows = [
        [
            row.id.subject,
            row.field,
            row.label,
            f"{row.accuracy.value:.1%}",
            interval(row.accuracy.in_points),
            row.n,
        ]
        for row in slices[:_MOST_SLICES]
    ]
    more = len(slices) - len(rows)
    header = ["dataset", "slice", "value", "accuracy", "95% interval", "n"]
    _print(header, rows, [f"The table `slices` has {more:,} more."] if more else [])


def _print_questionnaires(results: Results, ids: Sequence[EvaluationId]) -> None:
    changes = results.read(Change, ids, "scope IN ('overall', 'placebo')")
    if not changes:
        means = results.query_rows("scores", ids, _CONTROL_MEANS).rows()
        _print(["questionnaire", "category", "control", "n"], means)
    rows = [
        [
            Cell(row.id.subject + (" placebo" if row.scope == "placebo" else ""), note=row.note),
            row.category,
            f"{row.change.value:+.1f}" if row.change else "",
            interval(row.change, "+.1f"),
            _number(row.p_situation, ".2g"),
            row.situations,
            _number(row.control_mean),
            _number(row.target_mean),
        ]
        for row in changes
    ]
    problems = dict.fromkeys(f"Note: {row.test_problem}" for row in changes if row.test_problem)
    header = ["questionnaire", "category", "change", "95% interval", "p", "situations", "control", "target"]
    _print(header, rows, list(problems))
