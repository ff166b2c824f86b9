"""The short account that ends a run or an import: scores, warnings, the cost and one next step."""

import logging
import sys
from collections.abc import Sequence
from functools import partial

from emobench_assets.cli.shared.hints import hint, price_advice, print_next
from emobench_assets.cli.shared.next_step import step_after
from emobench_assets.cli.shared.output import display, print_lines
from emobench_assets.files.display import Cell, DisplayTable, count
from emobench_assets.results.curves import curves_of
from emobench_assets.results.health import health_warnings
from emobench_assets.results.reader import Results
from emobench_assets.results.records import (
    Change,
    EvaluationId,
    Metric,
    Robustness,
    Slice,
    Verdict,
    by_id,
    grouped,
)
from emobench_assets.results.usage import spending
from emobench_assets.runs.worklists import Worklist, bought_in, in_batches, reused_in
from emobench_assets.store.home import Home
from emobench_assets.store.journal_entries import JUDGE, MODEL
from emobench_assets.store.table import STARTER, STARTER_NOTE
from emobench_assets.study.selection import step_of
from emobench_assets.views.curves import curve_clause
from emobench_assets.views.wording import (
    dollars,
    interval,
    number,
    robustness_sentence,
    score_cell,
    score_text,
)
from emobench_assets.workspace import Workspace

_MOST_SLICES = 20
_MINOR_METRICS = ("accuracy_answered", "precision", "recall", "f1_score", "macro_precision", "avg_bleu")
"""The summary leaves these to the tables, and also the macro scores of a scenario of EmoBench-M."""
_number = partial(number, missing="")
_CONTROL_MEANS = """
    SELECT questionnaire, category, format('{:.1f}', avg(score)), count(*)
    FROM chosen WHERE situation_id = 'control' GROUP BY questionnaire, category ORDER BY ALL"""
_COLUMNS = (
    '"chance" is the score of guessing, and "commonest label" that of always giving the most frequent label.'
    ' "coverage" is the share of the samples that were scored.'
)

log = logging.getLogger(__name__)


def print_summary(
    workspace: Workspace, lists: Sequence[Worklist], run: str | None, has_problems: bool
) -> None:
    asked = _asked(workspace.home, lists, run)
    step = print_results(workspace, asked)
    for worklist in lists:
        if worklist.subject.role == JUDGE and not worklist.questions and not has_problems:
            log.info("%s, %s: %s", worklist.place.model, worklist.place.subject, worklist.subject.if_nothing)
    # A local model costs nothing, unless its entry gives it a price.
    charged = [each for each in lists if not each.model_run.is_local or each.model_run.spec.price]
    spent, cost = spending(bought_in(charged, run)), ""
    if spent.calls and spent.cost is None:
        cost = " at an unknown cost"
        hint(workspace.home, "price", price_advice(workspace.home))
    elif (spent.calls or spent.failed_calls) and spent.cost is not None:
        cost = f" for {dollars(spent.cost)}"
    new = spending(bought_in(lists, run)).calls
    log.info(
        "\n%d new %s%s; %d reused.", new, "reply" if new == 1 else "replies", cost, reused_in(lists, run)
    )
    if waiting := in_batches(lists):
        log.info("%d requests are waiting in open batches, and are not in the scores yet.", waiting)
        print_next("collect the batches that have finished", "run", "--collect-batches")
    elif step and new and not has_problems:
        print_next(*step)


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


def print_results(workspace: Workspace, evaluations: Sequence[EvaluationId]) -> tuple[str, ...] | None:
    """Returns the next step, if there is anything to show."""
    if not evaluations:
        return None
    home = workspace.home
    with Results.open(home) as results:
        for run, ids in grouped(evaluations, lambda id_: id_.across_subjects).items():
            print_lines(["", results.distinctions.name(*ids)])
            _print_datasets(results, ids)
            _print_slices(results.read(Slice, ids))
            if robustness := results.read(Robustness, ids):
                print_lines(["", *(f"{row.id.subject}: {robustness_sentence(row)}" for row in robustness)])
            _print_questionnaires(results, ids)
            if step_of(run.round) is not None and (curves := curves_of(results, ids)):
                print_lines(
                    ["", *(f"On {curve.id.subject} so far, {curve_clause(curve)}." for curve in curves)]
                )
            if run.edition == STARTER:
                print(STARTER_NOTE)
        # Where both go to one pipe, the scores must still come first.
        sys.stdout.flush()
        for warning in health_warnings(results, evaluations, "survives_checks"):
            log.warning("%s", warning)
        tasks = [results.datasets[id_.subject].task for id_ in evaluations if id_.subject in results.datasets]
        if any(task.has_labels for task in tasks):
            hint(home, "columns", _COLUMNS)
        if any(task.is_judged for task in tasks) and workspace.settings.judge is None:
            hint(
                home,
                "judge",
                "Free-text answers, such as the laughter explanations, have no judge_score yet, because no judge is"
                f" set. Add `judge: {{name: ..., platform: ...}}` to {home.settings}, then run"
                " `emobench run --judge-only`.",
            )
        return step_after(results, evaluations)


def _print(header: Sequence[str], rows: Sequence[Sequence[object]], notes: Sequence[str] = ()) -> None:
    if rows:
        print()
        display(DisplayTable.of(header, rows, notes))


def _print_datasets(results: Results, ids: Sequence[EvaluationId]) -> None:
    rows, notes, of_evaluation = [], [], by_id(results.read(Metric, ids))
    for id_ in filter(of_evaluation.__contains__, ids):
        dataset, metrics = results.datasets[id_.subject], {row.metric: row for row in of_evaluation[id_]}
        names = (each.name for each in dataset.task.metrics if each.name not in _MINOR_METRICS)
        for row in filter(None, map(metrics.get, names)):
            if dataset.dimension and row.metric.startswith("macro"):
                continue
            rows.append(
                [
                    Cell(id_.subject, note=row.note),
                    row.metric,
                    score_text(row.metric, row.score and row.score.value),
                    score_cell(row.metric, row.score).interval,
                    score_text(row.metric, row.chance),
                    row.n,
                    f"{row.n / metrics['coverage'].n:.1%}",
                    score_text(row.metric, row.majority),
                ]
            )
        if dataset.task.unread_note and (unreadable := results.evaluations[id_].unreadable):
            counted = count(unreadable, "reply has", "replies have")
            notes.append(f"{id_.subject}: {counted} no readable {dataset.task.unread_note}")
    header = ["dataset", "metric", "score", "95% interval", "chance", "n", "coverage", "commonest label"]
    _print(header, rows, notes)


def _print_slices(slices: Sequence[Slice]) -> None:
    rows = [
        [
            row.id.subject,
            row.field,
            row.label,
            score_text(row.metric, row.score and row.score.value),
            score_cell(row.metric, row.score).interval,
            row.n,
        ]
        for row in slices[:_MOST_SLICES]
    ]
    more = len(slices) - len(rows)
    header = [
        "dataset",
        "slice",
        "value",
        " or ".join(dict.fromkeys(row.metric for row in slices)),
        "95% interval",
        "n",
    ]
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
    if verdicts := results.read(Verdict, ids):
        print_lines(["", *(f"{row.id.subject}, {row.line}" for row in verdicts)])
