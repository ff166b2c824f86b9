"""Open batches: the room in their queue, collecting and cancelling. This costs nothing, and may be cut off anywhere.

An account's limit on queued tokens shows only when a batch is turned away. The journal keeps that, for later commands.
"""

import logging
import math
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import accumulate
from typing import Any

from emobench_assets.errors import EmobenchError
from emobench_assets.llm.base import (
    CallError,
    DoubtfulReplyError,
    Failure,
    Form,
    Reply,
    RunStoppedError,
    Slot,
    TransientError,
)
from emobench_assets.llm.delivery import Delivery, FormCheck
from emobench_assets.llm.hosted.batch_service import (
    BatchService,
    CancelledError,
    ExpiredError,
    Found,
    Progress,
    WithBatches,
)
from emobench_assets.llm.prices import BYTES_PER_TOKEN, at_its_limit
from emobench_assets.llm.registry import make_platform, platform_class
from emobench_assets.llm.second_tries import CUT_OFF, NoRoomError, as_attempt, left_standing, room_after
from emobench_assets.llm.services import Redactor, address, check_access
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.llm.workers import DOUBT_RETRIES
from emobench_assets.runs.recording import as_reply, entry_maker
from emobench_assets.store.journal import Journal, JournalWriter
from emobench_assets.store.journal_entries import (
    BATCH,
    Entry,
    StoredAttempt,
    StoredBatch,
    StoredBatchState,
    StoredOutcome,
    StoredReply,
    of_kind,
    purchases,
)
from emobench_assets.store.open_batches import OpenBatch, batches_at, still_open
from emobench_assets.store.table import Row
from emobench_assets.store.withdrawals import withdraw

log = logging.getLogger(__name__)

QUEUE_FULL = "queue full"
"""The ending of a batch that was turned away."""
_REMEMBERED = timedelta(days=3)
"""Limits are raised, and other people's batches end."""
_STATED_LIMIT = re.compile(r"Limit: (\d[\d,]*) enqueued tokens")
_MARGIN = 0.9
_GROWTH = 1.5
"""Of a limit that the provider has not stated, over what a completed batch has shown to fit."""


class BatchQueue:
    """One model's at one address, over all rounds and subjects, as the journal stands when this is made."""

    def __init__(self, journal: Journal, spec: ModelSpec) -> None:
        batches = [
            (place, intent, state)
            for place in journal.places()
            for intent, state in batches_at(journal, place)
            if (intent.spec.get("model_id") or intent.spec["name"]) == spec.id
            and intent.address == address(spec)
        ]
        self.open = [
            OpenBatch(place, intent, state.id if state else None)
            for place, intent, state in batches
            if not (state and state.ending)
        ]
        self.tokens = sum(batch.intent.tokens or 0 for batch in self.open)
        stated = guessed = math.inf
        self.closed_to: str | None = None
        """The latest run that found no room even for one request."""
        for _, intent, state in sorted(batches, key=lambda batch: datetime.fromisoformat(batch[1].began)):
            is_recent = datetime.now(UTC) - datetime.fromisoformat(intent.began) < _REMEMBERED
            if state and state.queue_limit == 0:
                # That says nothing of the limit, so the next run starts afresh.
                stated, guessed, self.closed_to = math.inf, math.inf, state.run
            elif state and state.queue_limit and is_recent:
                if state.queue_limit == _half_of(intent):
                    guessed = min(guessed, state.queue_limit)
                else:
                    stated = min(stated, state.queue_limit)
            elif state and state.ending == "completed" and intent.queued:
                guessed = max(guessed, _GROWTH * intent.queued)
        self.limit = min(stated, guessed)

    @property
    def is_limited(self) -> bool:
        return self.limit < math.inf

    def fitting(self, sizes: Iterable[int]) -> int | None:
        """How many requests of so many tokens there is room for; None for all. An empty queue is tried with one."""
        totals = enumerate(accumulate(sizes) if self.is_limited else ())
        over = (count for count, total in totals if self.tokens + total > self.limit)
        return next((count for count in over if count or self.tokens), None)


def limit_after(turned_away: StoredBatch, reason: str) -> int:
    """The tokens to queue from now on: a little under the limit that the provider names, or else half as many."""
    queued = _queued_with(turned_away)
    if len(turned_away.requests) == 1 and queued == turned_away.tokens:
        return 0
    named = _STATED_LIMIT.search(reason)
    stated = int(named[1].replace(",", "")) if named else math.inf
    # Where ours were under the stated limit, the estimate is low or someone else's batches are queued.
    return max(1, int(stated * _MARGIN)) if stated < queued else _half_of(turned_away)


def _queued_with(batch: StoredBatch) -> float:
    return batch.queued or sum(request["bytes"] for request in batch.requests) / BYTES_PER_TOKEN


def _half_of(turned_away: StoredBatch) -> int:
    return max(1, int(_queued_with(turned_away) / 2))


BATCH_RETRIES = 2
"""Fewer than for an ordinary call, as each may take a day."""
SECONDS_TO_APPEAR = 5.0
_STILL_ARRIVING = timedelta(minutes=2)
NOT_CREATED = "not created"


class InDoubtError(RunStoppedError):
    """The provider does not show whether a batch exists."""


@contextmanager
def reaching(spec: ModelSpec) -> Iterator[BatchService]:
    """What leaves the block has no key in its words."""
    check_access(spec)
    chat = make_platform(platform_class(spec.platform), spec)
    assert isinstance(chat, WithBatches)
    try:
        with closing(chat):
            yield chat.batch_service()
    except (CallError, RunStoppedError) as error:
        error.args = (Redactor(spec).message(str(error)),)
        error.__cause__ = error.__context__ = None
        raise


def spec_of(batch: OpenBatch) -> ModelSpec:
    spec = ModelSpec.model_validate(batch.intent.spec)
    if address(spec) != batch.intent.address:
        raise RunStoppedError(
            f"{batch} was sent to {batch.intent.address}, and the environment now names {address(spec)}. Set the"
            " address back to collect it."
        )
    return spec


def has_ended(journal: Journal, batch: OpenBatch) -> bool:
    """Whether `collect` has anything to do. This writes nothing."""
    with reaching(spec_of(batch)) as service:
        if batch.id:
            return service.progress(batch.id).ending is not None
        # The run that is submitting it holds the lock.
        return not journal.is_busy(batch.place) and all(
            match.is_certain for match in identify(journal, service, batch)
        )


def collect(journal: Journal, batch: OpenBatch, run: str) -> bool:
    """Whether it is now closed. Raises TransientError where another try may help, or else an EmobenchError."""
    with journal.lock(batch.place):
        # Another run may have come first.
        if not (current := still_open(journal, batch)):
            return True
        try:
            with reaching(spec_of(batch)) as service:
                return _collect(journal, service, current, run)
        except TransientError as error:
            raise TransientError(f"{batch} could not be looked at: {error}") from None
        except CallError as error:
            raise EmobenchError(
                f"{batch} could not be collected: {error} If it stays so, `emobench run --cancel-batches` can give"
                " it up once it is three days old."
            ) from None


def collect_ended(journal: Journal, batches: Iterable[OpenBatch]) -> list[str]:
    """For whoever is no run. Gives what went wrong."""
    problems = []
    for batch in (batch for batch in batches if not journal.is_busy(batch.place)):
        try:
            # In the name of the run that sent it, which may be waiting and has to know of its failures.
            collect(journal, batch, batch.intent.run)
        except (EmobenchError, TransientError) as error:
            problems.append(str(error))
    return problems


def _collect(journal: Journal, service: BatchService, batch: OpenBatch, run: str) -> bool:
    if batch.id is None:
        match identify(journal, service, batch):
            case []:
                close(journal, service, batch, run, NOT_CREATED)
                return True
            case [Found(id=found, is_certain=True)]:
                batch = note_id(journal, batch, run, found)
            case [_]:
                # Its results will show whose it is, and until then its requests are not bought again.
                return False
            case several:
                raise InDoubtError(in_doubt(batch, several))
    progress = service.progress(str(batch.id))
    if progress.ending is None:
        return False
    if progress.is_queue_full:
        turn_away(journal, service, batch, run, progress.reason or "")
        return True
    cost = _Collection(journal, service, batch, run).store(progress)
    close(journal, service, batch, run, progress.ending, cost)
    return True


def identify(journal: Journal, service: BatchService, batch: OpenBatch) -> list[Found]:
    """For a batch whose creation got no answer."""
    began = datetime.fromisoformat(batch.intent.began)
    known = {
        state.id
        for place in journal.places()
        for _, state in batches_at(journal, place)
        if state and state.id
    }
    find = partial(service.find, batch.intent.name, began, len(batch.intent.requests), known)
    if not (found := find()) and datetime.now(UTC) - began < _STILL_ARRIVING:
        time.sleep(SECONDS_TO_APPEAR)
        return find()
    return found


def in_doubt(batch: OpenBatch, found: Iterable[Found]) -> str:
    return (
        f"a run was stopped while it submitted {batch}, and until they end the provider does not show whether that"
        f" is {' or '.join(match.id for match in found)}. Nothing is submitted again. Run this again when they have"
        " ended. Or, at the risk of paying twice, give it up with `emobench run --cancel-batches`."
    )


def note_id(journal: Journal, batch: OpenBatch, run: str, batch_id: str) -> OpenBatch:
    batch = replace(batch, id=batch_id)
    _write_state(journal, batch, run)
    return batch


def close(
    journal: Journal,
    service: BatchService | None,
    batch: OpenBatch,
    run: str,
    ending: str,
    cost: float | None = 0.0,
    queue_limit: int | None = None,
) -> None:
    """From now on its unanswered requests may be bought. Needs the place's lock."""
    _write_state(journal, batch, run, ending=ending, cost=cost, queue_limit=queue_limit)
    if service:
        service.clean_up(batch.intent.name, batch.id, batch.intent.uploads)


def turn_away(journal: Journal, service: BatchService, batch: OpenBatch, run: str, reason: str) -> None:
    """Close a batch for which the provider's queue had no room. It has cost nothing, and counts as no try."""
    close(journal, service, batch, run, QUEUE_FULL, queue_limit=limit_after(batch.intent, reason))
    log.info(
        "The provider's queue has no room for %s, so smaller ones go in turn. It said: %s", batch, reason
    )


def _write_state(journal: Journal, batch: OpenBatch, run: str, **ended: Any) -> None:
    name, edition = batch.intent.name, batch.intent.edition
    with JournalWriter(journal, run, BATCH) as writer:
        writer.append(
            batch.place, StoredBatchState(name=name, edition=edition, run=run, id=batch.id, **ended)
        )


class _Collection:
    """A request that may yet succeed gets no failure in the journal, and so is asked again at once."""

    def __init__(self, journal: Journal, service: BatchService, batch: OpenBatch, run: str) -> None:
        self._journal, self._service, self._batch, self._run = journal, service, batch, run
        self._spec, self._intent = service.chat.spec, batch.intent
        self._delivery, self._watch = (
            Delivery(self._spec, lambda *_: None, None, None),
            FormCheck(self._spec.name),
        )
        entries = journal.read(batch.place, self._intent.called_role)
        calls = [entry for entry in entries if isinstance(entry, StoredOutcome | StoredAttempt)]
        self._stored = {call.key for call in calls if call.batch == self._intent.name}
        self._attempts = Counter(attempt.key for attempt in of_kind(calls, StoredAttempt))
        self._first_tries = {
            (attempt.key, attempt.try_number): attempt
            for attempt in of_kind(calls, StoredAttempt)
            if attempt.reason == CUT_OFF
        }
        of_run = (
            intent
            for intent, state in batches_at(journal, batch.place)
            if intent.run == run and not (state and state.ending == QUEUE_FULL)
        )
        self._submissions = Counter(request["key"] for intent in of_run for request in intent.requests)

    def store(self, progress: Progress) -> float | None:
        """Gives what the batch has cost."""
        batch, intent = self._batch, self._intent
        waiting = {f"{intent.name}-{number}": request for number, request in enumerate(intent.requests)}
        with JournalWriter(self._journal, self._run, intent.called_role) as self._writer:
            for request_id, outcome in self._service.results(str(batch.id), intent.settings):
                if request := waiting.pop(request_id, None):
                    self._store(request, outcome)
            for request in waiting.values():
                kind = CancelledError if progress.ending == "cancelled" else TransientError
                self._store(
                    request,
                    kind(progress.reason or f"its batch is {progress.ending}, with no result for it."),
                )
        entries = self._journal.read(batch.place, intent.called_role)
        bought = [call for call in purchases(entries) if call.batch == intent.name]
        why = f" ({self._delivery.redactor.message(progress.reason).rstrip('.')})" if progress.reason else ""
        answered = len(of_kind(bought, StoredReply))
        log.info(
            "Collected %s: %s%s, %d of %d answered.",
            batch,
            progress.ending,
            why,
            answered,
            len(intent.requests),
        )
        costs = [call.cost for call in bought]
        return None if None in costs else sum(filter(None, costs))

    def _store(self, request: Row, outcome: Reply | CallError) -> None:
        if request["key"] in self._stored:
            return
        if isinstance(outcome, DoubtfulReplyError):
            if self._attempts[request["key"]] < min(self._spec.retries, DOUBT_RETRIES):
                self._append(request, partial(StoredAttempt, **vars(self._settled(request, outcome.reply))))
                return
            outcome = outcome.reply
        if isinstance(outcome, Reply):
            outcome = replace(outcome, sent={**outcome.sent, **request.get("room", {})})
            form = None if request["form"] is None else _form(self._intent.forms[request["form"]])
            reply = self._watch.checked(form, self._settled(request, outcome))
            if "room" not in request and room_after(type(self._service.chat), self._spec, reply):
                self._append(request, partial(StoredAttempt, **vars(as_attempt(reply))))
            else:
                self._append(request, entry_maker(reply))
            return
        first_try = self._first_tries.get((request["key"], request["try"]))
        if first_try and isinstance(outcome, NoRoomError):
            self._append(request, entry_maker(left_standing(as_reply(first_try))))
            return
        if outcome.billed:
            billed = self._settled(request, replace(outcome.billed, reason=str(outcome)))
            self._append(request, partial(StoredAttempt, **vars(billed)))
        if not self._is_asked_again(request["key"], outcome):
            self._append(
                request, entry_maker(Failure("error", self._delivery.redactor.message(str(outcome))))
            )

    def _is_asked_again(self, key: str, error: CallError) -> bool:
        """A run does not submit again what was cancelled under it."""
        if isinstance(error, CancelledError):
            return not self._submissions[key]
        may_pass = isinstance(error, TransientError | ExpiredError)
        return may_pass and self._submissions[key] <= min(self._spec.retries, BATCH_RETRIES)

    def _settled(self, request: Row, reply: Reply) -> Reply:
        reply = at_its_limit(
            self._spec, reply, (self._intent.tokens or 0) // len(self._intent.requests), True
        )
        return replace(self._delivery.settle(reply, 0.0, request["sent"], is_batched=True), latency=None)

    def _append(self, request: Row, make_entry: Callable[..., Entry]) -> None:
        intent, spec = self._intent, self._spec
        entry = make_entry(
            **{"role": intent.called_role, "variant": intent.variant, "edition": intent.edition},
            **{"called_model": spec.name, "model_id": spec.model_id, "address": intent.address},
            **{name: request[name] for name in ("key", "item", "repeat")},
            **{"item_order": request["order"], "try_number": request["try"]},
            run=self._run,
            batch=intent.name,
        )
        self._writer.append(self._batch.place, entry)


def _form(stored: Row) -> Form:
    return Form(tuple(Slot(**slot) for slot in stored["slots"]), stored["closing"])


GIVEN_UP = "given up"
_LONGEST_BATCH = timedelta(days=3)


def cancel(journal: Journal, batch: OpenBatch, run: str) -> None:
    """Raises InDoubtError where only giving the batch up is left, and else an EmobenchError."""
    withdraw(journal.home, [batch.place], "a batch was cancelled")
    try:
        _cancel(journal, batch, run)
    except InDoubtError:
        raise
    except (CallError, EmobenchError) as error:
        # A missing key or another project's would make a sound batch look lost.
        if datetime.now(UTC) - datetime.fromisoformat(batch.intent.began) < _LONGEST_BATCH:
            raise EmobenchError(f"{batch} could not be cancelled, and stays open: {error}") from None
        raise InDoubtError(f"{batch} could not be cancelled: {error}") from None


def _cancel(journal: Journal, batch: OpenBatch, run: str) -> None:
    if collect(journal, batch, run) or not (current := still_open(journal, batch)):
        return
    if current.id is None:
        raise InDoubtError(
            f"until it ends, the provider does not show which batch is {batch}, and another's must not be cancelled."
        )
    with reaching(spec_of(current)) as service:
        service.cancel(current.id)


def give_up(journal: Journal, batch: OpenBatch, run: str) -> None:
    """Its requests may be bought again, whatever becomes of it at the provider."""
    with journal.lock(batch.place):
        if current := still_open(journal, batch):
            close(journal, None, current, run, GIVEN_UP, None)
