"""Prepares what a platform returns for storage: checks, redacts and prices it, and hands it over."""

import json
import logging
import math
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

from emobench_assets.files.text import well_formed
from emobench_assets.files.writing import json_text
from emobench_assets.llm import prices
from emobench_assets.llm.base import Failure, Form, Reply, Request, token_count
from emobench_assets.llm.budget import Budget
from emobench_assets.llm.services import Redactor
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.llm.status import visible_text
from emobench_assets.store.journal_entries import Mark

logger = logging.getLogger(__name__)

OnOutcome = Callable[[Request, Reply | Failure], None]
OnAttempt = Callable[[Request, Reply], None]


class Delivery:
    def __init__(
        self, spec: ModelSpec, on_outcome: OnOutcome, on_attempt: OnAttempt | None, budget: Budget | None
    ) -> None:
        self.is_open = True
        self.redactor = Redactor(spec)
        self._spec = spec
        self._on_outcome = on_outcome
        self._on_attempt = on_attempt
        self._budget = budget

    def check_budget(self) -> None:
        if self._budget is not None:
            self._budget.check()

    def settle(
        self,
        reply: Reply,
        seconds: float,
        media: Mapping[str, Any],
        is_reply: bool = True,
        is_batched: bool = False,
        forecast: Callable[[], float | None] = lambda: None,
    ) -> Reply:
        """The reply or failed attempt, cleaned and priced for storage. Its cost is charged to the budget."""
        # No prompt is without tokens: unless the call is known to be free, the server does not count them.
        counted = reply.input_tokens != 0 or reply.cost is not None
        reply = replace(
            reply,
            input_tokens=token_count(reply.input_tokens) if counted else None,
            output_tokens=token_count(reply.output_tokens) if counted else None,
            cached_tokens=token_count(reply.cached_tokens) or 0,
            audio_tokens=token_count(reply.audio_tokens) or 0,
            cache_write_tokens=token_count(reply.cache_write_tokens) or None,
            hour_cache_write_tokens=token_count(reply.hour_cache_write_tokens) or None,
            text=self._storable(reply.text) or "",
            reasoning=self._storable(reply.reasoning),
            reason=self.redactor.message(str(reply.reason)) if reply.reason else None,
            model_version=self._storable(reply.model_version),
            service_tier=self._storable(reply.service_tier),
            latency=seconds if reply.latency is None else reply.latency,
            sent=json.loads(json_text({**media, **reply.sent})),
            probabilities=_usable(reply.probabilities),
        )
        # A key that the reply repeats could be put together from its tokens.
        if reply.tokens and self.redactor.reply(text := "".join(reply.tokens)) != text:
            reply = replace(reply, tokens=None, logprobs=None)
        cost = prices.of_reply(self._spec, reply, is_batched)
        if self._budget is not None and (is_reply or cost is not None):
            likely = forecast()
            self._budget.add(likely if cost is None and self._budget.takes_forecasts else cost, likely)
        elif self._budget is not None and reply.input_tokens:
            # A service that states its costs has stated none for an attempt that timed out.
            self._budget.add(self._budget.dearest or 0.0)
        return replace(reply, cost=cost)

    def deliver(self, request: Request, outcome: Reply | Failure) -> None:
        if isinstance(outcome, Failure):
            outcome = replace(outcome, message=self.redactor.message(outcome.message))
        if self.is_open:
            self._on_outcome(request, outcome)

    def deliver_attempt(self, request: Request, settled: Reply) -> None:
        """Hand over a call that is not the request's reply, if it cost or returned anything."""
        has_substance = (
            settled.cost
            or settled.input_tokens
            or settled.text
            or settled.reasoning
            or settled.stop == "length"
        )
        if self.is_open and self._on_attempt and has_substance:
            self._on_attempt(request, settled)

    def _storable(self, text: object) -> str | None:
        return well_formed(self.redactor.reply(str(text))) if text else None


def _usable(probabilities: Mapping[str, float] | None) -> dict[str, float] | None:
    """None unless all are plausible, so that the reply that came with them is still kept."""
    if not isinstance(probabilities, Mapping):
        return None
    is_usable = all(
        isinstance(share, Real) and 0 <= float(share) < math.inf for share in probabilities.values()
    )
    return {str(label): float(share) for label, share in probabilities.items()} if is_usable else None


class FormCheck:
    """Records in each reply of a run whether it was held to its form, and warns of the first that was not."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._warned = threading.Lock()

    def checked(self, form: Form | None, reply: Reply) -> Reply:
        if form is None:
            return reply
        signs: dict[str, bool] = {"constrained": form.fits(text := visible_text(reply.text))}
        # A reply that is cut off, refused or empty says nothing about the server.
        if not signs["constrained"] and reply.stop == "stop" and text:
            signs[Mark.OFF_FORM] = True
            if self._warned.acquire(blocking=False):
                logger.warning(
                    "%s: a reply is not in the form that was asked for, so the server seems to ignore structured"
                    " output. Such replies are kept and read as free text, and their figures are marked.",
                    self._model,
                )
        return replace(reply, sent={**reply.sent, **signs})
