"""The calls that a run would make, and what they would cost."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from emobench_assets.emobench_m.datasets import DATASETS
from emobench_assets.emobench_m.judge import CRITERIA, judge_messages
from emobench_assets.emotionbench import prompts
from emobench_assets.evaluation.data import Data
from emobench_assets.evaluation.entries import is_reply, outcomes
from emobench_assets.evaluation.lots import make_lot
from emobench_assets.evaluation.planning import LAUGHTER, Subject, Task
from emobench_assets.llm.base import Form, Request
from emobench_assets.llm.prices import estimate
from emobench_assets.samples.reading import reply_form
from emobench_assets.store.home import Home
from emobench_assets.store.journal import Journal


@dataclass(frozen=True)
class Forecast:
    model: str
    round: str
    subject: str
    stored: int
    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None


def forecast(home: Home, tasks: Sequence[Task]) -> list[Forecast]:
    """Judge tasks must follow the tasks that they judge."""
    data, journal = Data(home), Journal(home)
    unwritten: dict[str, list[str]] = {}
    lines = []
    for task in tasks:
        for subject in task.subjects:
            entries = journal.read(task.place(subject))
            known = outcomes(entries)
            questions = {
                question.key: question for question in make_lot(task, subject, data, entries).questions
            }
            pending = [question for key, question in questions.items() if not is_reply(known.get(key))]
            stored = len(questions) - len(pending)
            pending = [q for q in pending if q.request.clip is None or q.request.clip.is_file()]
            # The reply's form tells the estimate how long a reply will be.
            form = None if task.judging else _form(data, subject)
            requests = [replace(question.request, form=form) for question in pending]
            if task.judging:
                # The reference stands in for an explanation that the model has yet to give.
                requests += [
                    Request("", judge_messages(criterion, reference, reference))
                    for reference in unwritten.get(task.model, ())
                    for criterion in CRITERIA
                ]
            elif subject.name == LAUGHTER:
                references = {s.sample_id: s.expected for s in data.samples(subject.edition, LAUGHTER)}
                unwritten.setdefault(task.model, []).extend(references[q.about["item"]] for q in pending)
            likely = estimate(task.spec, requests)
            name = f"{subject.name}, judged by {task.spec.name}" if task.judging else subject.name
            counts = stored, len(requests), likely.input_tokens, likely.output_tokens
            lines.append(Forecast(task.model, task.round, name, *counts, likely.cost))
    return lines


def _form(data: Data, subject: Subject) -> Form | None:
    questionnaire = data.questionnaire(subject.edition, subject.name)
    return prompts.reply_form(questionnaire) if questionnaire else reply_form(DATASETS[subject.name])
