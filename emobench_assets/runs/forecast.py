"""The calls that a plan would make, and what they would cost. It writes nothing, and needs no table."""

from dataclasses import dataclass

import polars as pl

from emobench_assets.emobench_m.judge import CRITERIA
from emobench_assets.emobench_m.judgments import JUDGED_FILES, judge_question
from emobench_assets.llm.prices import Estimate, in_a_batch
from emobench_assets.runs.plan import ModelRun, Plan
from emobench_assets.runs.studies import known_datasets
from emobench_assets.runs.token_counts import Estimator
from emobench_assets.runs.worklists import Worklist, in_batches, worklists
from emobench_assets.samples.annotations import samples_of
from emobench_assets.samples.predictions import predictions_at
from emobench_assets.stats.intervals import wilson
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.journal import Place
from emobench_assets.store.journal_entries import JUDGE, MODEL, READER
from emobench_assets.study.questions import Question

_LABELS = {MODEL: "{subject}", JUDGE: "{subject}, judged by {by}", READER: "{subject}, read again by {by}"}


@dataclass(frozen=True)
class Forecast:
    place: Place
    label: str
    stored: int
    calls: int
    estimate: Estimate
    task: ModelRun
    variant: str
    first: Question | None
    """The first still to be asked, or else the first of all."""
    in_batches: int
    is_counted: bool
    """Whether the estimate rests on real token counts."""
    margin: float | None
    """Half the width of the interval that an accuracy of one half would have."""

    @property
    def cost(self) -> float | None:
        """Of the run as it is planned."""
        return self.batch_cost if self.task.spec.batch else self.estimate.cost if self.calls else 0.0

    @property
    def batch_cost(self) -> float | None:
        return in_a_batch(self.task.spec, self.estimate.cost) if self.calls else 0.0


def forecast(catalog: Catalog, plan: Plan) -> list[Forecast]:
    unwritten: dict[Place, list[str]] = {}
    lines, counted = [], set[str]()
    for task in plan.with_reviewers:
        is_judge = task.role == JUDGE
        lists = stored_worklists(catalog, task)
        estimator = Estimator(catalog, lists)
        for worklist in lists:
            new = [
                question
                for key, question in worklist.to_ask(None).items()
                if key not in counted and not worklist.held(key)
            ]
            pending = [question for question in new if question.clip is None or question.clip.is_file()]
            counted.update(worklist.pending)
            waiting = in_batches([worklist])
            if is_judge:
                # The reference stands in for an explanation that the model has yet to give.
                texts = unwritten.get(worklist.place, ())
                pending += [
                    judge_question(worklist.place, worklist.setup, c, text, text)
                    for text in texts
                    for c in CRITERIA
                ]
            elif worklist.subject.reviewed_by == JUDGE:
                samples = samples_of(catalog, worklist.subject.edition, worklist.subject.name)
                references = {sample.sample_id: sample.expected for sample in samples}
                unwritten.setdefault(worklist.place, []).extend(
                    references[question.item] for question in pending
                )
            label = _LABELS[task.role].format(subject=worklist.subject.label, by=task.spec.name)
            stored = worklist.tally(None).answered
            first = next(iter([*pending, *worklist.questions.values()]), None)
            cost, is_counted = (
                estimator.estimate(worklist, pending),
                bool(pending and estimator.correction(worklist)),
            )
            more = task, worklist.variant, first, waiting, is_counted, _margin(worklist)
            lines.append(Forecast(worklist.place, label, stored, len(pending), cost, *more))
    return lines


def _margin(worklist: Worklist) -> float | None:
    """Of the samples that the run leaves answered."""
    samples = {
        worklist.questions[key].item
        for key in (*worklist.pending, *(outcome.key for outcome in worklist.outcomes))
    }
    return wilson(0.5, len(samples)).high - 0.5 if worklist.subject.has_labels and samples else None


def stored_worklists(catalog: Catalog, task: ModelRun) -> list[Worklist]:
    return worklists(catalog, with_stored_explanations(catalog, task))


def with_stored_explanations(catalog: Catalog, task: ModelRun) -> ModelRun:
    """A judge's task with the explanations that the journal holds now. Any other stays as it is."""
    if task.role != JUDGE or task.subjects[0].name == JUDGED_FILES:
        return task
    datasets = known_datasets(catalog.home)
    return task.judging(pl.concat(predictions_at(catalog, p, datasets[p.subject]) for p in task.places))
