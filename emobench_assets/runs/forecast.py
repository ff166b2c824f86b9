"""The calls that a plan would make, and what they would cost. It writes nothing, and needs no table."""

from dataclasses import dataclass

import polars as pl

from emobench_assets.emobench_m.judge import CRITERIA
from emobench_assets.emobench_m.judgments import judge_question
from emobench_assets.llm.base import Request
from emobench_assets.llm.prices import Estimate, estimate
from emobench_assets.runs.studies import known_datasets
from emobench_assets.runs.tasks import Plan, Task
from emobench_assets.runs.worklists import worklists
from emobench_assets.samples.annotations import samples_of
from emobench_assets.samples.predictions import predictions_at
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
    task: Task
    variant: str
    first: Question | None
    """The first still to be asked, or else the first of all."""


def forecast(catalog: Catalog, plan: Plan) -> list[Forecast]:
    unwritten: dict[Place, list[str]] = {}
    lines, counted = [], set[str]()
    for task in plan.with_reviewers:
        is_judge = task.role == JUDGE
        for own in worklists(catalog, with_stored_explanations(catalog, task) if is_judge else task):
            new = [question for key, question in own.pending.items() if key not in counted]
            pending = [question for question in new if question.clip is None or question.clip.is_file()]
            counted.update(own.pending)
            # The reply's form tells the estimate how long a reply will be; a judge may say more.
            requests = [question.request("", is_constrained=not is_judge) for question in pending]
            if is_judge:
                # The reference stands in for an explanation that the model has yet to give.
                texts = unwritten.get(own.place, ())
                asked = (
                    judge_question(own.place, own.setup, c, text, text) for text in texts for c in CRITERIA
                )
                requests += [Request("", question.messages) for question in asked]
            elif own.subject.reviewed_by == JUDGE:
                samples = samples_of(catalog, own.subject.edition, own.subject.name)
                references = {sample.sample_id: sample.expected for sample in samples}
                unwritten.setdefault(own.place, []).extend(references[question.item] for question in pending)
            label = _LABELS[task.role].format(subject=own.subject.label, by=task.spec.name)
            stored = own.tally(None).answered
            first = next(iter([*pending, *own.questions.values()]), None)
            cost = estimate(task.spec, requests)
            lines.append(Forecast(own.place, label, stored, len(requests), cost, task, own.variant, first))
    return lines


def with_stored_explanations(catalog: Catalog, task: Task) -> Task:
    datasets = known_datasets(catalog.home)
    return task.judging(pl.concat(predictions_at(catalog, p, datasets[p.subject]) for p in task.places))
