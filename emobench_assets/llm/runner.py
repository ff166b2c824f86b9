"""Sends many requests to one platform, under a budget, and hands each outcome over to be stored."""

import logging
import random
import time
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from emobench_assets.errors import InputError
from emobench_assets.llm import prices
from emobench_assets.llm.attachments import attach, clip_fault
from emobench_assets.llm.backlog import PROBES
from emobench_assets.llm.base import BatchChat, Failure, LLMChat, Reply, Request, RunStoppedError
from emobench_assets.llm.budget import Budget, Lane
from emobench_assets.llm.delivery import Delivery, OnAttempt, OnOutcome
from emobench_assets.llm.media_check import Ask, MediaCheck
from emobench_assets.llm.registry import check_ready, make_platform
from emobench_assets.llm.second_tries import as_attempt, second_try
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.llm.workers import Forecast, Workers, all_failing

logger = logging.getLogger(__name__)


def ask(
    cls: type[LLMChat],
    spec: ModelSpec,
    requests: Sequence[Request],
    on_outcome: OnOutcome,
    budget: Budget | None = None,
    on_attempt: OnAttempt | None = None,
    lane: Lane | None = None,
    forecast: Forecast | None = None,
) -> None:
    """Give each request's reply or failure to `on_outcome`, which is called from the workers' threads.

    `on_attempt` is given what was billed or written by each attempt that did not become a reply.
    One that timed out counts at its `forecast`.
    Raises RunStoppedError, or what `on_outcome` raised, once the requests in flight have been delivered.
    """
    if not requests:
        return
    check_ready(cls, spec)
    if budget is not None and not prices.has_price(spec):
        raise InputError(
            f"{spec.name}: its price is unknown, so --max-cost cannot be kept. In emobench.yaml, give the "
            "model a price: {input: ..., output: ...} in dollars for a million tokens."
        )
    delivery = Delivery(spec, on_outcome, on_attempt, budget)
    # A platform can take minutes to start, which a run that has none of its clips is spared.
    requests = _from_first_sendable(requests, spec, delivery, lane)
    if not requests:
        return
    chat = make_platform(cls, spec)
    try:
        if isinstance(chat, BatchChat):
            _InProcessRun(chat, spec, requests, delivery).run()
        else:
            _call(chat, spec, requests, delivery, budget, lane, forecast or partial(_rule_of_thumb, spec))
    finally:
        delivery.is_open = False
        try:
            chat.close()
        except Exception as error:  # It would hide why the run stopped, and may hold a key.
            cause = delivery.redactor.message(f"{type(error).__name__}: {error}")
            logger.warning("%s: the platform did not close. %s", spec.name, cause)


def _call(
    chat: LLMChat,
    spec: ModelSpec,
    requests: Sequence[Request],
    delivery: Delivery,
    budget: Budget | None,
    lane: Lane | None,
    forecast: Forecast,
) -> None:
    """Ask a platform from several threads. Its replies pass through a MediaCheck on their way to `delivery`."""

    def ask_for(suspect: Request) -> Ask:
        def keep(_: Request, call: Reply) -> None:
            delivery.deliver_attempt(suspect, replace(call, reason="a check of whether the clips arrive"))

        def ask_aside(spec: ModelSpec, requests: Sequence[Request], on_outcome: OnOutcome) -> None:
            def deliver(request: Request, outcome: Reply | Failure) -> None:
                if isinstance(outcome, Reply):
                    keep(request, outcome)
                on_outcome(request, outcome)

            aside = Delivery(spec, deliver, keep, budget)
            Workers(chat, spec, requests, aside, partial(_rule_of_thumb, spec)).run()

        return ask_aside

    check = MediaCheck(type(chat), spec, delivery.deliver, delivery.deliver_attempt, ask_for)
    checked = Delivery(spec, check.deliver, delivery.deliver_attempt, budget)
    try:
        held = [request for request in requests if request.held]
        if lane:
            for request in held:
                lane.passed(request.key)
        check.take_over(held)
        for some in ([request for request in requests if not request.held], check.outdated):
            if some:
                Workers(chat, spec, list(some), checked, forecast, lane, budget).run()
            check.decide()
    finally:
        checked.is_open = False
        check.close()


def _rule_of_thumb(spec: ModelSpec, request: Request) -> prices.Estimate:
    return prices.estimate(spec, [request])


def _from_first_sendable(
    requests: Sequence[Request], spec: ModelSpec, delivery: Delivery, lane: Lane | None
) -> Sequence[Request]:
    """Delivers the media errors that the requests begin with, and returns the requests after them."""
    for index, request in enumerate(requests):
        fault = clip_fault(request, spec)
        if fault is None:
            return requests[index:]
        delivery.deliver(request, Failure("media_error", str(fault)))
        if lane:
            lane.passed(request.key)
    return ()


class _InProcessRun:
    """Runs a BatchChat, and stops it if every request is failing.

    The platform sorts its requests, so several errors in a row may be only a stretch of samples that it cannot
    take. It is then given probes from all over the remaining work, and only failed probes stop the run.
    """

    def __init__(
        self, chat: BatchChat, spec: ModelSpec, requests: Sequence[Request], delivery: Delivery
    ) -> None:
        self._chat, self._spec, self._delivery = chat, spec, delivery
        self._unanswered = {request.key: request for request in requests}
        self._media: dict[str, Mapping[str, Any]] = {}

    def run(self) -> None:
        patience = PROBES
        while self._unanswered:
            before = list(self._unanswered.values())
            if not (error := self._until_errors(patience)):
                if before == list(self._unanswered.values()):
                    return
                continue
            if self._probes_fail():
                cause = self._delivery.redactor.message(error.message)
                raise RunStoppedError(f"{self._spec.name}: {all_failing(cause)}")
            # Each new start throws away what was prepared ahead.
            patience *= 4

    def _probes_fail(self) -> bool:
        """A probe whose clip is missing says nothing of the model, so another is drawn."""
        errors = 0
        while errors < PROBES and (left := list(self._unanswered.values())):
            outcomes = list(self._outcomes(random.sample(left, min(PROBES - errors, len(left)))))
            if any(isinstance(outcome, Reply) for outcome in outcomes):
                return False
            errors += sum(isinstance(outcome, Failure) and outcome.status == "error" for outcome in outcomes)
        return True

    def _until_errors(self, count: int) -> Failure | None:
        """The last of `count` errors in a row, or None once each request has its outcome or awaits a second try."""
        errors = 0
        with closing(self._outcomes(list(self._unanswered.values()))) as outcomes:
            for outcome in outcomes:
                if isinstance(outcome, Reply):
                    errors = 0
                elif outcome.status == "error":
                    errors += 1
                    if errors >= count and len(self._unanswered) > PROBES:
                        return outcome
        return None

    def _outcomes(self, requests: Sequence[Request]) -> Generator[Reply | Failure, None, None]:
        """Each is yielded once it has been delivered."""
        self._delivery.check_budget()
        outcomes = self._chat.complete_all(requests, self._with_media)
        try:
            started = time.monotonic()
            for request, outcome in outcomes:
                media = self._media.pop(request.key, {})
                if isinstance(outcome, Reply):
                    outcome = self._delivery.settle(outcome, time.monotonic() - started, media)
                self._deliver(self._unanswered.pop(request.key), outcome)
                if self._unanswered:
                    self._delivery.check_budget()
                yield outcome
                started = time.monotonic()
        finally:
            if isinstance(outcomes, Generator):
                outcomes.close()

    def _deliver(self, request: Request, outcome: Reply | Failure) -> None:
        if isinstance(outcome, Reply) and (
            again := second_try(type(self._chat), self._spec, request, outcome)
        ):
            self._delivery.deliver_attempt(request, as_attempt(outcome))
            self._unanswered[request.key] = again
        else:
            self._delivery.deliver(request, outcome)

    def _with_media(self, request: Request) -> Request:
        ready, self._media[request.key] = attach(request, self._spec, self._chat.video_form(self._spec))
        return ready
