"""What a task's requests will cost, by the tokens that its stored replies were really counted as."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property

from emobench_assets.llm.base import Request
from emobench_assets.llm.prices import Correction, Estimate, correction, estimate
from emobench_assets.llm.room import GROWTH
from emobench_assets.runs.worklists import Worklist
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.journal import Journal
from emobench_assets.store.journal_entries import JUDGE, MODEL, StoredReply, of_kind, purchases
from emobench_assets.study.questions import Question
from emobench_assets.study.variants import differences

_OF_PROMPTS = {"platform", "prompt", "modalities", "frames", "frame_size", "video_url", "sound_in_video"}
_Counted = list[tuple[Request, int, int]]


class Estimator:
    """A subject's own replies count first, then its other variants' and rounds', then the task's other subjects'."""

    def __init__(self, catalog: Catalog, lists: Sequence[Worklist]) -> None:
        self._catalog, self._lists = catalog, lists
        self._counted = cache(self._count)
        self.correction = cache(self._correction)

    def estimate(self, worklist: Worklist, questions: Sequence[Question]) -> Estimate:
        """At the ordinary price. A reply that was cut off is known to be long, and may take all of the new limit."""
        requests = [_request(worklist, question) for question in questions]
        cut_off = (worklist.cut_off(worklist.key(question)) for question in questions if worklist.has_cut_off)
        longest = [
            worklist.task.spec.max_tokens or GROWTH * (c.output_tokens or 0) if c else None for c in cut_off
        ]
        found = estimate(
            worklist.task.spec, requests, self.correction(worklist) if requests else None, longest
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
        found = correction(worklist.task.spec, alike or counted) if counted else None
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
        journal, whole = Journal(self._catalog.home), replace(worklist.subject, limit=None, draw=None)
        for name in dict.fromkeys([worklist.place.round, *reversed(journal.rounds(worklist.place.model))]):
            if journal.signature(worklist.place._replace(round=name)):
                yield Worklist(self._catalog, replace(worklist.task, round=name), whole)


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
