"""Asking a service from several threads: retries, suspect empty replies, and when to stop."""

import logging
import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from emobench_assets.llm import throttle
from emobench_assets.llm.attachments import attach
from emobench_assets.llm.backlog import Backlog, SuspectReply, Ticket
from emobench_assets.llm.base import (
    CallError,
    DoubtfulReplyError,
    Failure,
    LLMChat,
    Reply,
    Request,
    RunStoppedError,
    ThrottledError,
    TimedOutError,
    TransientError,
    UnreachableError,
)
from emobench_assets.llm.budget import Budget, CapSpentError, Lane
from emobench_assets.llm.delivery import Delivery, FormCheck
from emobench_assets.llm.in_memory import FUNCTION
from emobench_assets.llm.pace import Pace
from emobench_assets.llm.prices import Estimate
from emobench_assets.llm.second_tries import NoRoomError, as_attempt, left_standing, second_try
from emobench_assets.llm.services import SERVICES
from emobench_assets.llm.spec import BY_VOTES, ModelSpec
from emobench_assets.llm.status import visible_text
from emobench_assets.llm.threads import Stopping, Threads
from emobench_assets.media.parts import MediaError
from emobench_assets.store.journal_entries import Mark

logger = logging.getLogger(__name__)

HASTY_RETRIES = 2
"""For a service that has yet to answer anything, and cannot be reached or is failing."""
DOUBT_RETRIES = 2
TIMEOUT_RETRIES = 2
"""Each has twice the time of the attempt before it."""

MOST_TEXTS, MOST_WITH_FRAMES, MOST_WHOLE_CLIPS = 256, 32, 8
"""In flight, unless the user gives a number. Each holds its media in memory."""

Forecast = Callable[[Request], Estimate]


def all_failing(last_error: str, way_out: str = "Run again to go on when that is mended.") -> str:
    return f"every request is failing. The last: {last_error.rstrip('.')}. {way_out}"


def _ceiling(chat: LLMChat, spec: ModelSpec, requests: Sequence[Request]) -> int:
    """A function, or a platform of the user's own, may not be thread-safe."""
    if spec.max_workers or spec.platform not in SERVICES:
        return spec.max_workers or 1
    if spec.modalities != ("text",) and any(request.clip for request in requests):
        return MOST_WITH_FRAMES if chat.video_form(spec) == "frames" else MOST_WHOLE_CLIPS
    # Each connection is an open file, of which macOS allows 256, and other models may be asked meanwhile.
    open_files = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
    return min(MOST_TEXTS, open_files // 4) if open_files > 0 else MOST_TEXTS


class Workers:
    """Threads that each take a request, retry it as needed, deliver its outcome, and only then take the next."""

    def __init__(
        self,
        chat: LLMChat,
        spec: ModelSpec,
        requests: Sequence[Request],
        delivery: Delivery,
        forecast: Forecast,
        lane: Lane | None = None,
        budget: Budget | None = None,
    ) -> None:
        """They slow down near the limit of `budget`. It is `delivery` that stops them there."""
        self._lane, self._budget = lane, budget
        self._chat = chat
        self._spec = spec
        self._delivery = delivery
        self._forecast = forecast
        self._timeout = spec.timeout
        self._ceiling = min(_ceiling(chat, spec, requests), len(requests))
        self._least = min(spec.max_workers or 1, len(requests))
        """How many may be in flight while it is in doubt whether the service works, or what a request costs."""
        self._backlog = Backlog(requests, self._least, keeps_order=lane is not None)
        self._form_check, self._gives_probabilities = FormCheck(spec.name), False
        self._stopping = lane.stopping if lane else Stopping()
        pace = Pace(self._ceiling, spec.max_workers is not None, len(requests))
        self._throttle = throttle.Throttle(pace, self._stopping)
        self._threads, self._started, self._turn = Threads(), 1, threading.Lock()
        self._causes: list[BaseException] = []
        self._warned: dict[type, object] = {}

    def run(self) -> None:
        try:
            self._threads.run([self._work], [self._stopping])
        finally:
            self._deliver_held()
        if self._causes:
            # A reply that could not be stored matters more than the reason why the run was already stopping.
            raise min(self._causes, key=lambda cause: isinstance(cause, RunStoppedError))

    def _work(self) -> None:
        try:
            while ticket := self._next():
                try:
                    self._see_through(ticket)
                finally:
                    self._end(ticket)
                    self._throttle.leave()
        except BaseException as error:
            self._halt(error)

    def _next(self) -> Ticket | None:
        """Requests start in order, and hold no place while they wait for the other models or for the budget.

        A thread is added whenever all have a request.
        """
        with self._turn:
            has_room = not self._backlog.is_empty and self._throttle.wait_for_room(self._backlog.may_take)
            ticket = self._backlog.take() if has_room else None
            if ticket and self._has_turn(ticket.request) and self._throttle.enter():
                if self._backlog.open >= self._started and self._started < self._ceiling:
                    # If the system gives no more threads, those at hand will do.
                    with suppress(RuntimeError):
                        self._threads.start(self._work)
                        self._started += 1
                return ticket
            if ticket:
                self._end(ticket)
            self._started -= 1
            return None

    def _has_turn(self, request: Request) -> bool:
        if self._lane and not self._lane.wait_for_turn(request.key):
            return False
        if self._budget is None:
            return True
        return self._budget.reserve(request, self._forecast(request).cost, self._least, self._stopping)

    def _end(self, ticket: Ticket) -> None:
        self._backlog.ended(ticket)
        if self._budget:
            self._budget.release(ticket.request)
        if self._lane:
            self._lane.passed(ticket.request.key)

    def _see_through(self, ticket: Ticket) -> None:
        outcome = self._outcome(ticket)
        if isinstance(outcome, Reply) and (
            again := second_try(type(self._chat), self._spec, ticket.request, outcome)
        ):
            self._keep_attempt(ticket.request, as_attempt(outcome))
            outcome = self._outcome(replace(ticket, request=again))
        match outcome:
            case Reply() as reply:
                self._deliver_reply(ticket, reply)
            case SuspectReply() as suspect:
                self._deliver_suspect(ticket, suspect)
            case Failure() as failure:
                self._delivery.deliver(ticket.request, failure)

    def _outcome(self, ticket: Ticket) -> Reply | SuspectReply | Failure | None:
        """None if the run stopped before the request had one."""
        try:
            return self._reply(ticket)
        except MediaError as error:
            return Failure("media_error", str(error))
        except RunStoppedError as error:
            self._stop(str(error), CapSpentError if isinstance(error, CapSpentError) else RunStoppedError)
            return None
        except Exception as error:
            if isinstance(error, NoRoomError) and ticket.request.first_try:
                return left_standing(ticket.request.first_try)
            message = str(error) if isinstance(error, CallError) else f"{type(error).__name__}: {error}"
            self._backlog.failed(ticket)
            if isinstance(error, UnreachableError) and not self._backlog.has_answered:
                self._stop(f"{message} Check the address, and that the server is running.")
            elif self._backlog.hopeless:
                self._stop(all_failing(message, self._advice(ticket.request)))
            return Failure("error", message)

    def _reply(self, ticket: Ticket) -> Reply | SuspectReply | None:
        faults = suspects = timeouts = 0
        timeout, was_excused, since = 0.0, False, None
        while True:
            try:
                timeout = max(timeout, self._timeout)
                with self._throttle.attempt(timeout, is_retry=faults > 0) as attempt:
                    reply = attempt.reply = self._attempt(ticket.request, timeout, attempt)
                # Or a slow server would be paid twice for every request.
                self._timeout = max(self._timeout, timeout)
                return reply
            except DoubtfulReplyError as error:
                since = since or self._backlog.doubt(ticket)
                if suspects >= min(self._spec.retries, DOUBT_RETRIES):
                    return SuspectReply(ticket.request, error.reply, since)
                self._keep_attempt(ticket.request, error.reply)
                wait, suspects = self._announce_retry(error, suspects), suspects + 1
            except TransientError as error:
                if error.retry_after and error.retry_after > throttle.LONGEST_RETRY_AFTER:
                    raise RunStoppedError(
                        f"the service asks for a wait of {error.retry_after / 60:.0f} minutes. {error} "
                        "Run again then."
                    ) from None
                self._backlog.stumbled(ticket)
                is_spent = faults >= self._retries(ticket, error)
                if isinstance(error, TimedOutError):
                    if is_spent or timeouts >= TIMEOUT_RETRIES:
                        raise CallError(f"{error} If the server is only slow, raise --timeout.") from None
                    timeout, timeouts = 2 * timeout, timeouts + 1
                if not was_excused and self._was_one_too_many(error):
                    wait, was_excused = error.retry_after or 0.0, True
                elif is_spent:
                    raise
                else:
                    wait, faults = self._announce_retry(error, faults), faults + 1
            # Out here, since an error's traceback holds the request's media.
            if not self._throttle.rest(wait):
                return None

    def _was_one_too_many(self, error: TransientError) -> bool:
        """A refusal that the search for the service's pace has brought about is no fault, and uses up no retry."""
        is_searching = self._spec.max_workers is None and self._backlog.has_answered
        return is_searching and type(error) is ThrottledError and self._throttle.in_flight > 0

    def _attempt(self, request: Request, timeout: float, attempt: throttle.Attempt) -> Reply | None:
        if self._stopping.is_set():
            return None
        # Made anew for each attempt, so that a request holds no media while it waits for its turn.
        ready, media = attach(request, self._spec, self._chat.video_form(self._spec), self._chat.takes_jpegs)
        if self._stopping.is_set():
            return None
        self._delivery.check_budget()
        started = time.monotonic()

        def settled(reply: Reply, is_reply: bool = False) -> Reply:
            seconds = time.monotonic() - started
            return self._delivery.settle(
                reply, seconds, media, is_reply, forecast=lambda: self._forecast(request).cost
            )

        def keep(billed: Reply) -> None:
            self._keep_attempt(request, settled(billed))

        try:
            reply = self._complete(
                replace(ready, timeout=timeout, keep_attempt=keep, note_headers=attempt.headers.update)
            )
        except DoubtfulReplyError as error:
            error.reply = settled(error.reply)
            raise
        except (CallError, RunStoppedError) as error:
            if billed := self._as_forecast(request) if isinstance(error, TimedOutError) else error.billed:
                keep(replace(billed, reason=str(error)))
            raise
        return self._form_check.checked(request.form, settled(reply, is_reply=True))

    def _as_forecast(self, request: Request) -> Reply:
        likely = self._forecast(request)
        counts = likely.input_tokens, likely.output_tokens
        return Reply("", "stop", *counts, cost=likely.cost, sent={Mark.FORECAST: True})

    def _complete(self, request: Request) -> Reply:
        reply: object = self._chat.complete(request)
        if not (isinstance(reply, Reply) and isinstance(reply.text, str)):
            # Every further request would be paid for and lost in the same way.
            raise RunStoppedError(
                f"{type(self._chat).__name__}.complete returned {reply!r}. "
                'It must return a Reply that holds a string, such as Reply("happy").'
            )
        return reply

    def _keep_attempt(self, request: Request, settled: Reply) -> None:
        try:
            self._delivery.deliver_attempt(request, settled)
        except Exception as error:  # A full disk is no fault of the request's, and ends the run.
            self._halt(error)

    def _deliver_reply(self, ticket: Ticket, reply: Reply) -> None:
        believed, void = self._backlog.answered(ticket)
        try:
            self._delivery.deliver(ticket.request, reply)
        finally:
            for suspect in void:
                self._keep_attempt(suspect.request, suspect.reply)
            for suspect in believed:
                self._delivery.deliver(suspect.request, suspect.reply)
        self._gives_probabilities |= bool(reply.logprobs or reply.probabilities)
        is_lacking = ticket.request.wants_probabilities and not self._gives_probabilities
        # Or every sample would be paid for, and none would have them.
        if is_lacking and reply.stop in ("stop", "length") and visible_text(reply.text):
            self._stop(f"the reply came without logprobs, so this model gives no probabilities. {BY_VOTES}")

    def _deliver_suspect(self, ticket: Ticket, suspect: SuspectReply) -> None:
        self._backlog.failed(ticket)
        if not (self._spec.retries and self._backlog.hold(suspect)):
            self._delivery.deliver(suspect.request, suspect.reply)
        if self._backlog.hopeless:
            self._stop_for_streak(suspect)

    def _deliver_held(self) -> None:
        held, is_outage = self._backlog.release()
        if is_outage:
            self._stop_for_streak(held[-1])
        for suspect in held:
            if self._stopping.is_set():
                self._keep_attempt(suspect.request, suspect.reply)
                self._delivery.deliver(
                    suspect.request, Failure("error", str(DoubtfulReplyError(suspect.reply)))
                )
            else:
                self._delivery.deliver(suspect.request, suspect.reply)

    def _stop_for_streak(self, last: SuspectReply) -> None:
        way_out = (
            "None of these is scored. Run again later; if the samples themselves are the cause, "
            "--retries 0 stores such replies as they come."
            if self._spec.retries
            else "With --retries 0 these are stored, and scored as wrong. Run again to go on."
        )
        self._stop(all_failing(str(DoubtfulReplyError(last.reply)), way_out))

    def _retries(self, ticket: Ticket, error: TransientError) -> int:
        hasty = not self._backlog.has_answered and (ticket.is_probe or isinstance(error, UnreachableError))
        return min(self._spec.retries, HASTY_RETRIES) if hasty else self._spec.retries

    def _advice(self, request: Request) -> str:
        if self._backlog.has_answered or self._spec.platform == FUNCTION:
            return "Run again to go on when that is mended."
        if request.clip and self._spec.modalities != ("text",):
            return "Check the model's name and how many frames it takes. For none, use --modalities text."
        return "Check the model's name, and the server's log if it is yours."

    def _announce_retry(self, error: CallError, attempt: int) -> float:
        """Warns once for each kind of fault, and returns the seconds to wait."""
        mine = object()
        if self._warned.setdefault(type(error), mine) is mine:
            logger.warning("%s: %s Retrying.", self._spec.name, self._delivery.redactor.message(str(error)))
        return throttle.delay(error, attempt)

    def _stop(self, reason: str, kind: type[RunStoppedError] = RunStoppedError) -> None:
        # A new error, so that no unredacted one travels as its context into Dagster's log.
        self._halt(kind(f"{self._spec.name}: {self._delivery.redactor.message(reason)}"))

    def _halt(self, cause: BaseException) -> None:
        self._causes.append(cause)
        self._stopping.set()
