"""The calls that a plan would make, and what they would cost. It writes nothing, and needs no table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import polars as pl

from emobench_assets.datasets.annotations import samples_of
from emobench_assets.datasets.emobench_m.judge import CRITERIA
from emobench_assets.datasets.emobench_m.judgments import JUDGED_FILES, judge_question
from emobench_assets.datasets.predictions import predictions_at
from emobench_assets.llm.base import Request
from emobench_assets.llm.prices import Correction, Estimate, correction, estimate, in_a_batch
from emobench_assets.llm.second_tries import GROWTH
from emobench_assets.llm.spec import SETTINGS, settings_in_key
from emobench_assets.runs.plan import ModelRun, Plan
from emobench_assets.runs.worklists import Worklist, in_batches, worklists
from emobench_assets.stats.intervals import wilson
from emobench_assets.store.journal import JournalFolder
from emobench_assets.store.journal_entries import JUDGE, MODEL, READER, StoredReply, of_kind, purchases
from emobench_assets.study.subjects import Question
from emobench_assets.study.variants import differences
from emobench_assets.workspace import Workspace, known_datasets

_OF_PROMPTS = {
    "platform",
    *settings_in_key("with video"),
    *(n for n, s in SETTINGS.items() if s.changes_prompt),
}
_Counted = list[tuple[Request, int, int]]


class Estimator:
    """A subject's own replies count first, then its other variants' and rounds', then the other subjects'."""

    def __init__(self, workspace: Workspace, lists: Sequence[Worklist]) -> None:
        self._workspace, self._lists = workspace, lists
        self._counted = cache(self._count)
        self.correction = cache(self._correction)

    def estimate(self, worklist: Worklist, questions: Sequence[Question]) -> Estimate:
        """At the ordinary price. A reply that was cut off is known to be long, and may take all of the new limit."""
        requests = [_request(worklist, question) for question in questions]
        cut_off = (worklist.cut_off(worklist.key(question)) for question in questions if worklist.has_cut_off)
        longest = [
            worklist.model_run.spec.max_tokens or GROWTH * (c.output_tokens or 0) if c else None
            for c in cut_off
        ]
        found = estimate(
            worklist.model_run.spec, requests, self.correction(worklist) if requests else None, longest
        )
        if found.cost is None and self._stated_price:
            return replace(found, cost=self._stated_price * (found.input_tokens + found.output_tokens))
        return found

    @cached_property
    def _stated_price(self) -> float | None:
        """Dollars a token, by the costs that a service with no list has stated for ordinary calls."""
        calls = [
            call
            for worklist in self._lists
            for call in purchases(worklist.outcomes)
            if call.cost and not call.batch
        ]
        tokens = sum((call.input_tokens or 0) + (call.output_tokens or 0) for call in calls)
        return sum(call.cost or 0.0 for call in calls) / tokens if tokens else None

    def _correction(self, worklist: Worklist) -> Correction | None:
        counted = self._counted(worklist) or [call for other in self._lists for call in self._counted(other)]
        has_clips = any(question.clip for question in worklist.questions.values())
        # How a service counts text says nothing of how it counts pictures.
        alike = [call for call in counted if bool(call[0].clip) == has_clips]
        found = correction(worklist.model_run.spec, alike or counted) if counted else None
        return replace(found, input_factor=1.0) if found and not alike else found

    def _count(self, worklist: Worklist) -> _Counted:
        for source in self._rounds(worklist):
            answered = [(source.questions[r.key], r) for r in of_kind(source.outcomes, StoredReply)]
            counted = [
                (_request(worklist, question), reply.input_tokens, reply.output_tokens)
                for question, reply in answered or _of_other_variants(source)
                if reply.input_tokens and reply.output_tokens is not None
            ]
            if counted:
                return counted
        return []

    def _rounds(self, worklist: Worklist) -> Iterator[Worklist]:
        """With all of the subject, since a draw or a limit may leave out what is stored."""
        if worklist.subject.role != MODEL:
            yield worklist
            return
        journal, whole = self._workspace.journal, replace(worklist.subject, limit=None, draw=None)
        for name in dict.fromkeys([worklist.place.round, *reversed(journal.rounds(worklist.place.model))]):
            if journal.signature(worklist.place._replace(round=name)):
                yield Worklist(self._workspace, replace(worklist.model_run, round=name), whole)


def _of_other_variants(worklist: Worklist) -> list[tuple[Question, StoredReply]]:
    """Of those that send the same prompts and clips."""
    if worklist.subject.role != MODEL:
        return []
    questions = {question.item: question for question in worklist.questions.values()}
    replies = worklist.replies_of(lambda setup: _OF_PROMPTS.isdisjoint(differences(setup, worklist.setup)))
    return [(questions[reply.item], reply) for reply in replies if reply.item in questions]


def _request(worklist: Worklist, question: Question) -> Request:
    # The reply's form tells the estimate how long a reply will be; a judge may say more.
    return question.request("", is_constrained=worklist.subject.role != JUDGE)


_LABELS = {MODEL: "{subject}", JUDGE: "{subject}, judged by {by}", READER: "{subject}, read again by {by}"}


@dataclass(frozen=True)
class Forecast:
    place: JournalFolder
    label: str
    stored: int
    calls: int
    estimate: Estimate
    model_run: ModelRun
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
        return self.batch_cost if self.model_run.spec.batch else self.estimate.cost if self.calls else 0.0

    @property
    def batch_cost(self) -> float | None:
        return in_a_batch(self.model_run.spec, self.estimate.cost) if self.calls else 0.0


def forecast(workspace: Workspace, plan: Plan) -> list[Forecast]:
    unwritten: dict[JournalFolder, list[str]] = {}
    lines, counted = [], set[str]()
    for model_run in plan.with_reviewers:
        is_judge = model_run.role == JUDGE
        lists = stored_worklists(workspace, model_run)
        estimator = Estimator(workspace, lists)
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
                samples = samples_of(workspace.catalog, worklist.subject.edition, worklist.subject.name)
                references = {sample.sample_id: sample.expected for sample in samples}
                unwritten.setdefault(worklist.place, []).extend(
                    references[question.item] for question in pending
                )
            label = _LABELS[model_run.role].format(subject=worklist.subject.label, by=model_run.spec.name)
            stored = worklist.tally(None).answered
            first = next(iter([*pending, *worklist.questions.values()]), None)
            cost, is_counted = (
                estimator.estimate(worklist, pending),
                bool(pending and estimator.correction(worklist)),
            )
            more = model_run, worklist.variant, first, waiting, is_counted, _margin(worklist)
            lines.append(Forecast(worklist.place, label, stored, len(pending), cost, *more))
    return lines


def _margin(worklist: Worklist) -> float | None:
    """Of the samples that the run leaves answered."""
    samples = {
        worklist.questions[key].item
        for key in (*worklist.pending, *(outcome.key for outcome in worklist.outcomes))
    }
    return wilson(0.5, len(samples)).high - 0.5 if worklist.subject.has_labels and samples else None


def stored_worklists(workspace: Workspace, model_run: ModelRun) -> list[Worklist]:
    return worklists(workspace, with_stored_explanations(workspace, model_run))


def plan_worklists(workspace: Workspace, plan: Plan) -> Iterator[Worklist]:
    """Of every model and reviewer, each read only when it is taken."""
    for model_run in plan.with_reviewers:
        yield from stored_worklists(workspace, model_run)


def with_stored_explanations(workspace: Workspace, model_run: ModelRun) -> ModelRun:
    """A judge's model run with the explanations that the journal holds now. Any other stays as it is."""
    if model_run.role != JUDGE or model_run.subjects[0].name == JUDGED_FILES:
        return model_run
    datasets = known_datasets(workspace.home)
    return model_run.judging(
        pl.concat(predictions_at(workspace.catalog, p, datasets[p.subject]) for p in model_run.places)
    )
