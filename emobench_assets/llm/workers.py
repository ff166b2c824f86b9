"""Asking a service from several threads: retries, suspect empty replies, and when to stop."""

import logging
import random
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from emobench_assets.llm import throttle
from emobench_assets.llm.attachments import attach
from emobench_assets.llm.base import (
    CallError,
    DoubtfulReplyError,
    Failure,
    LLMChat,
    Reply,
    Request,
    RunStoppedError,
    TimedOutError,
    TransientError,
    UnreachableError,
)
from emobench_assets.llm.budget import CapSpentError, Lane
from emobench_assets.llm.delivery import Delivery, FormCheck
from emobench_assets.llm.in_memory import FUNCTION
from emobench_assets.llm.prices import Estimate
from emobench_assets.llm.second_tries import NoRoomError, as_attempt, left_standing, second_try
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.media.parts import MediaError
from emobench_assets.store.journal_entries import Mark

PROBES = 8
LONGEST_BELIEVED_STREAK = 8


@dataclass(frozen=True)
class Ticket:
    """A request that a worker has taken from the backlog. `number` counts the tickets taken so far."""

    request: Request
    is_probe: bool
    number: int


@dataclass(frozen=True)
class SuspectReply:
    """The last reply of a request that came back empty or blocked at every try, as also happens in an outage."""

    request: Request
    reply: Reply
    since: int
    """How many tickets had been taken when its first suspect reply came."""


class Backlog:
    """The requests still to be sent, and whether the service is worth asking.

    Several failures in a row may mean a broken service, or only a stretch of samples that it rejects. To tell
    which, the requests after a failure are probes, drawn from anywhere in the backlog. Only failed probes stop a run.

    A suspect reply raises the same question, and a stored reply is never asked again. So each is held back until
    the service has answered a request that was begun after it.
    """

    def __init__(self, requests: Iterable[Request], workers: int, keeps_order: bool = False) -> None:
        """`keeps_order` is for requests that are already in random order: the next is as good a probe as any."""
        self._keeps_order = keeps_order
        self.taken = 0
        self._latest_answered = 0
        self._waiting = deque(requests)
        self._held: list[SuspectReply] = []
        self._workers = workers
        self._is_probing = False
        self._failed_probes = 0
        self._random = random.Random(0)
        self._lock = threading.Lock()

    @property
    def has_answered(self) -> bool:
        return self._latest_answered > 0

    def take(self) -> Ticket | None:
        with self._lock:
            if not self._waiting:
                return None
            index = (
                self._random.randrange(len(self._waiting))
                if self._is_probing and not self._keeps_order
                else 0
            )
            request = self._waiting[index]
            del self._waiting[index]
            self.taken += 1
            return Ticket(request, self._is_probing, self.taken)

    def answered(self, ticket: Ticket) -> tuple[list[SuspectReply], list[SuspectReply]]:
        """Returns the held replies that are now known to be real, and those of an outage, which are asked again."""
        with self._lock:
            self._is_probing, self._failed_probes = False, 0
            self._latest_answered = max(self._latest_answered, ticket.number)
            ended = [suspect for suspect in self._held if suspect.since < ticket.number]
            was_outage = len(self._held) > LONGEST_BELIEVED_STREAK
            self._held = [suspect for suspect in self._held if suspect.since >= ticket.number]
            if not was_outage:
                return ended, []
            self._waiting.extendleft(suspect.request for suspect in ended)
            return [], ended

    def failed(self, ticket: Ticket) -> None:
        with self._lock:
            self._is_probing = True
            self._failed_probes += ticket.is_probe

    def hold(self, suspect: SuspectReply) -> bool:
        """False if there is no need: the service has answered a later request in the meantime."""
        with self._lock:
            if suspect.since < self._latest_answered:
                return False
            self._held.append(suspect)
            return True

    def release(self) -> list[SuspectReply]:
        """The suspect replies that are still held when the run ends."""
        with self._lock:
            held, self._held = self._held, []
            return held

    @property
    def hopeless(self) -> bool:
        # A service that has worked may be in a short outage, and is given two more waves.
        patience = max(PROBES, 2 * self._workers) if self.has_answered else PROBES
        return self._failed_probes >= patience and bool(self._waiting)


logger = logging.getLogger(__name__)

GRACE_SECONDS = 3.0
HASTY_RETRIES = 2
"""For a service that has yet to answer anything, and cannot be reached or is failing."""
DOUBT_RETRIES = 2
TIMEOUT_RETRIES = 2
"""Each has twice the time of the attempt before it."""

Forecast = Callable[[Request], Estimate]


def all_failing(last_error: str, way_out: str = "Run again to go on when that is mended.") -> str:
    return f"every request is failing. The last: {last_error.rstrip('.')}. {way_out}"


def run_in_threads(jobs: Iterable[Callable[[], None]], stopping: Iterable[threading.Event]) -> None:
    """Wait for all of them. An interrupt sets `stopping`, and leaves them a moment to store the replies in flight."""
    # Events, not Thread.join: in Python 3.11 an interrupted join marks a running thread as ended.
    ended: list[threading.Event] = []

    def run(job: Callable[[], None], end: threading.Event) -> None:
        try:
            job()
        finally:
            end.set()

    try:
        for job in jobs:
            ended.append(threading.Event())
            threading.Thread(target=run, args=(job, ended[-1]), name="emobench-ask", daemon=True).start()
        for end in ended:
            while not end.wait(0.1):  # Only a thread that wakes can notice a signal on every system.
                pass
    except BaseException:
        for event in stopping:
            event.set()
        deadline = time.monotonic() + GRACE_SECONDS
        for end in ended:
            end.wait(max(0.0, deadline - time.monotonic()))
        raise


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
    ) -> None:
        self._lane = lane
        self._chat = chat
        self._spec = spec
        self._delivery = delivery
        self._forecast = forecast
        self._timeout = spec.timeout
        self._count = min(spec.max_workers, len(requests))
        self._backlog = Backlog(requests, self._count, keeps_order=lane is not None)
        self._throttle = throttle.Throttle(self._count)
        self._form_check = FormCheck(spec.name)
        self._stopping = lane.stopping if lane else threading.Event()
        self._causes: list[BaseException] = []
        self._warned: dict[type, object] = {}

    def run(self) -> None:
        try:
            run_in_threads([self._work] * self._count, [self._stopping])
        finally:
            self._deliver_held()
        if self._causes:
            # A reply that could not be stored matters more than the reason why the run was already stopping.
            raise min(self._causes, key=lambda cause: isinstance(cause, RunStoppedError))

    def _work(self) -> None:
        try:
            while not self._stopping.is_set() and (ticket := self._backlog.take()):
                if self._lane and not self._lane.wait_for_turn(ticket.request.key):
                    break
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
                if self._lane:
                    self._lane.passed(ticket.request.key)
        except BaseException as error:
            self._halt(error)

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
        faults = suspects = timeouts = since = 0
        timeout = 0.0
        while True:
            try:
                with self._throttle.slot():
                    timeout = max(timeout, self._timeout)
                    reply = self._attempt(ticket.request, timeout)
                # Or a slow server would be paid twice for every request.
                self._timeout = max(self._timeout, timeout)
                return reply
            except DoubtfulReplyError as error:
                since = since or self._backlog.taken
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
                is_spent = faults >= self._retries(ticket, error)
                if isinstance(error, TimedOutError):
                    if is_spent or timeouts >= TIMEOUT_RETRIES:
                        raise CallError(f"{error} If the server is only slow, raise --timeout.") from None
                    timeout, timeouts = 2 * timeout, timeouts + 1
                if is_spent:
                    raise
                wait, faults = self._announce_retry(error, faults), faults + 1
            # Out here, since an error's traceback holds the request's media.
            if self._stopping.wait(wait):
                return None

    def _attempt(self, request: Request, timeout: float) -> Reply | None:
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
            reply = self._complete(replace(ready, timeout=timeout, keep_attempt=keep))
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

    def _deliver_suspect(self, ticket: Ticket, suspect: SuspectReply) -> None:
        self._backlog.failed(ticket)
        if not (self._spec.retries and self._backlog.hold(suspect)):
            self._delivery.deliver(suspect.request, suspect.reply)
        if self._backlog.hopeless:
            self._stop_for_streak(suspect)

    def _deliver_held(self) -> None:
        held = self._backlog.release()
        if len(held) > LONGEST_BELIEVED_STREAK:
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
