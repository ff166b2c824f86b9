"""A model run's requests that are still to be made, and their outcomes as journal entries."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from functools import cache, cached_property, partial
from importlib.metadata import PackageNotFoundError, version

from emobench_assets.files.text import well_formed
from emobench_assets.llm.base import Failure, Reply, Request
from emobench_assets.llm.budget import Rank
from emobench_assets.llm.prices import Estimate
from emobench_assets.llm.second_tries import room_after
from emobench_assets.llm.services import address
from emobench_assets.llm.spec import Modality
from emobench_assets.runs.forecast import Estimator
from emobench_assets.runs.notes import keep_usual_platform
from emobench_assets.runs.worklists import Worklist
from emobench_assets.store.journal import JournalWriter
from emobench_assets.store.journal_entries import (
    MODEL,
    Entry,
    Purchase,
    StoredAttempt,
    StoredFailure,
    StoredReply,
    of_kind,
)
from emobench_assets.store.table import Row
from emobench_assets.workspace import Workspace

_LIBRARIES = "emobench dagster duckdb av openai anthropic google-genai torch transformers"


class Recorder:
    """The plans are written with the first outcome, so a run refused at its first request leaves nothing."""

    def __init__(
        self,
        workspace: Workspace,
        writer: JournalWriter,
        lists: Sequence[Worklist],
        run: str,
        taken: set[str],
    ) -> None:
        """`taken` has the keys that other recorders ask for, as variants may share them, and gains this one's."""
        self._workspace, self.journal, self.lists, self.run = workspace, workspace.journal, lists, run
        self.model_run, self._writer, self._lock = lists[0].model_run, writer, threading.Lock()
        self.platform, self.address = workspace.platform_of(self.model_run.spec), address(self.model_run.spec)
        self.list_of: dict[str, Worklist] = {}
        self._unplanned = [worklist for worklist in lists if worklist.pending]
        for worklist in lists:
            for key in worklist.to_ask(run).keys() - taken:
                self.list_of.setdefault(key, worklist)
        taken.update(self.list_of)
        keys = (
            self.ranks
            if self.model_run.cap
            else dict.fromkeys(key for worklist in lists for key in worklist.questions)
        )
        self.requests = [self._request(key) for key in keys if key in self.list_of]
        for worklist in (worklist for worklist in lists if worklist.lacks_plan):
            self._write_plan(worklist)
            for copy in worklist.copies:
                writer.append(
                    worklist.place,
                    replace(copy, variant=worklist.variant, edition=worklist.subject.edition, run=run),
                )

    @cached_property
    def ranks(self) -> dict[str, Rank]:
        """In the order in which every subject has come equally far."""
        ranks: dict[str, Rank] = {}
        for worklist in self.lists:
            for place, key in enumerate(worklist.questions):
                ranks.setdefault(key, (place / len(worklist.questions), worklist.subject.name))
        return dict(sorted(ranks.items(), key=lambda pair: pair[1]))

    def forecast(self, request: Request) -> Estimate:
        worklist = self.list_of[request.key]
        return self.estimator.estimate(worklist, [worklist.questions[request.key]])

    @cached_property
    def estimator(self) -> Estimator:
        return Estimator(self._workspace, self.lists)

    def record(self, request: Request, outcome: Reply | Failure) -> None:
        self._append(request.key, entry_maker(outcome))

    def record_attempt(self, request: Request, billed: Reply) -> None:
        self._append(request.key, partial(StoredAttempt, **vars(billed)))

    def write_plans(self) -> None:
        """For replies that another process may store."""
        for worklist in self._unplanned:
            self._write_plan(worklist)
        self._writer.sync()

    def about(self, key: str) -> Row:
        """What an entry says of its question."""
        question, number = self.list_of[key].questions[key], self.list_of[key].try_of(key)
        return {
            "key": key,
            "item": question.item,
            "repeat": question.repeat,
            "item_order": question.item_order,
            "try_number": number if number > 1 else None,
        }

    def _request(self, key: str) -> Request:
        worklist, spec = self.list_of[key], self.model_run.spec
        request = worklist.questions[key].request(key, spec.constrained)
        if request.clip:
            held = worklist.held(key)
            request = replace(
                request,
                held=as_reply(held) if held else None,
                probed=self._probed,
                decoded=self.model_run.decoded,
            )
        if (cut := worklist.cut_off(key)) is None:
            return request
        first_try = as_reply(cut)
        room = room_after(self.platform, spec, first_try)
        return replace(
            request, max_tokens=room, first_try=first_try if isinstance(cut, StoredAttempt) else None
        )

    @cached_property
    def _probed(self) -> tuple[Modality, ...]:
        """In this round and variant, and at this address. Only sound is probed without a sign that it is lost."""
        if "audio" not in (self.model_run.spec.modalities or ()):
            return ()
        variants = {worklist.variant for worklist in self.lists if worklist.subject.has_clips}
        places = (
            place
            for place in self.journal.places(self.model_run.model)
            if place.round == self.model_run.round
        )
        found = (
            reply.probed
            for place in places
            for reply in of_kind(self.journal.read(place), StoredReply)
            if reply.probed and reply.address == self.address and {reply.variant} == variants
        )
        return tuple(next(found, ()))

    def _append(self, key: str, make_entry: Callable[..., Entry]) -> None:
        worklist, spec = self.list_of[key], self.model_run.spec
        with self._lock:
            try:
                # This subject's first, so that its reply has a plan even if the disk is full.
                for unplanned in sorted(self._unplanned, key=lambda other: other is not worklist):
                    self._write_plan(unplanned)
            finally:
                # A full disk is reported by the first write that meets it; the reply must follow all the same.
                of_run = {
                    "role": worklist.subject.role,
                    "variant": worklist.variant,
                    "edition": worklist.subject.edition,
                }
                called = {"called_model": spec.name, "model_id": spec.model_id, "address": self.address}
                self._writer.append(
                    worklist.place, make_entry(run=self.run, **of_run, **called, **self.about(key))
                )

    def _write_plan(self, worklist: Worklist) -> None:
        self._unplanned = [other for other in self._unplanned if other is not worklist]
        if worklist.subject.role == MODEL:
            keep_usual_platform(self.journal, worklist.place.model, self.model_run.spec.platform)
        worklist.claim_prompt_name()
        self._writer.append(worklist.place, worklist.plan_entry(self.run, _versions()))


def entry_maker(outcome: Reply | Failure) -> Callable[..., Entry]:
    """It still has to be told of the call."""
    if isinstance(outcome, Failure):
        return partial(StoredFailure, status=outcome.status, error=well_formed(outcome.message))
    return partial(StoredReply, **vars(outcome))


def as_reply(call: Purchase) -> Reply:
    return Reply(**{field.name: getattr(call, field.name) for field in fields(Reply)})


@cache
def _versions() -> dict[str, str]:
    found = {}
    for library in _LIBRARIES.split():
        with suppress(PackageNotFoundError):
            found[library] = version(library)
    return found
