"""Anthropic's message batches, which are sent whole and carry no name."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING
from urllib.parse import quote

from emobench_assets.llm.base import Reply, Request, TransientError
from emobench_assets.llm.hosted.answers import read_answer
from emobench_assets.llm.hosted.anthropic_api import AnthropicChat, AnthropicMessage
from emobench_assets.llm.hosted.batch_calls import CLOCK_SKEW, DOUBT_SKEW, ProviderBatches
from emobench_assets.llm.hosted.batch_results import Result, part
from emobench_assets.llm.hosted.batch_service import (
    CancelledError,
    ExpiredError,
    Found,
    Line,
    Progress,
    ResultsGoneError,
)
from emobench_assets.llm.hosted.bodies import unstreamed
from emobench_assets.llm.hosted.chat import Settings
from emobench_assets.llm.hosted.faults import ServiceError
from emobench_assets.llm.hosted.payloads import json_body_with
from emobench_assets.llm.hosted.redirects import follow

if TYPE_CHECKING:
    from anthropic.types.messages import MessageBatch

PATH = "/v1/messages/batches"
# A line's error has a type where an ordinary call's has a status.
_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "timeout_error": 504,
    "overloaded_error": 529,
}


class AnthropicBatches(ProviderBatches):
    most_requests = 100_000
    most_bytes = 240_000_000
    chat: AnthropicChat

    def line(self, request_id: str, request: Request, settings: Settings) -> Line:
        body = self.chat.body(request, unstreamed(settings), self.extra_body)
        return Line(json_body_with({"custom_id": request_id}, "params", body))

    def submit(self, name: str, lines: Path) -> str:
        headers = {"Content-Length": str(self._prepare(lambda: sum(map(len, _body(lines)))))}

        def create() -> object:
            # The SDK's plain post: batches.create would hold all the requests in memory, twice.
            client = self.chat.client
            answer = client.post(PATH, cast_to=bytes, content=_body(lines), options={"headers": headers})
            return json.loads(answer)["id"]

        return self._create(create)

    def find(self, name: str, began: datetime, count: int, known: Collection[str]) -> list[Found]:
        batches, began = self._ask(lambda: self._listed(began, count))
        doubtful = []
        for batch in batches:
            if batch.id in known:
                continue
            has_ended = batch.processing_status == "ended"
            found = self._by_results(name, batch.id) if has_ended else Found(batch.id, False)
            if found and found.is_certain:
                return [found]
            if found and batch.created_at >= began - DOUBT_SKEW:
                doubtful.append(found)
        return doubtful

    def _listed(self, began: datetime, count: int) -> tuple[list[MessageBatch], datetime]:
        """The recent batches of `count` requests, and `began` by the service's clock if that is behind."""
        answer = self.chat.client.messages.batches.with_raw_response.list(limit=100)
        with suppress(ValueError, TypeError):
            ahead = parsedate_to_datetime(answer.headers.get("date", "")) - datetime.now(UTC)
            began += min(ahead, timedelta(0))
        batches = []
        for page in answer.parse().iter_pages():
            recent = [batch for batch in page.data if batch.created_at >= began - CLOCK_SKEW]
            batches += [batch for batch in recent if _count(batch) == count]
            if len(recent) < len(page.data):
                break
        return batches, began

    def progress(self, batch_id: str) -> Progress:
        batch = self._batch(batch_id)
        if batch.processing_status != "ended":
            return Progress(None)
        counts = batch.request_counts
        return Progress("cancelled" if counts.canceled else "expired" if counts.expired else "completed")

    def _batch(self, batch_id: str) -> MessageBatch:
        return self._look_up(
            batch_id, lambda: self.chat.client.messages.batches.retrieve(batch_id), "request_counts"
        )

    def _result_lines(self, batch_id: str) -> Iterator[bytes]:
        batch = self._batch(batch_id)
        if batch.archived_at:
            raise ResultsGoneError(f"the results of batch {batch_id} are no longer there: it is archived.")
        if not batch.results_url:
            raise TransientError(f"the results of batch {batch_id} are not there yet.")
        fetch = partial(self._fetch, batch_id, batch.results_url)
        return self._download(fetch, batch.request_counts.succeeded or 0)

    def _fetch(self, batch_id: str, results_url: str, file: IO[bytes]) -> None:
        """Not by batches.results, which takes the key to whichever host `results_url` names."""
        import httpx2
        from anthropic import NotFoundError

        path = f"{PATH}/{quote(batch_id, safe='')}/results"
        try:
            response = self.chat.client.get(path, cast_to=httpx2.Response, stream=True)
        except NotFoundError as error:
            request = httpx2.Request("GET", results_url, headers=error.request.headers)
            follow(self.chat.http, self.chat.address, request, file)
            return
        try:
            file.writelines(response.iter_bytes())
        finally:
            response.close()

    def _reply(self, result: Result) -> Reply:
        result = part(result, "result")
        match result["type"]:
            case "expired":
                raise ExpiredError("the batch expired before this request's turn.")
            case "canceled":
                raise CancelledError("the batch was cancelled before this request's turn.")
            case "errored":
                error = part(part(result, "error"), "error") or part(result, "error")
                status = _STATUSES.get(str(error.get("type")), 500)
                raise ServiceError(status, json.dumps({"error": error}, ensure_ascii=False))
        return read_answer(AnthropicMessage, json.dumps(result["message"]), self.chat.address)

    def _cancel(self, batch_id: str) -> object:
        return self.chat.client.messages.batches.cancel(batch_id)

    def clean_up(self, name: str, batch_id: str | None, uploads: Collection[str]) -> None:
        """Nothing was uploaded, and to delete the batch would be to delete its results."""


def _count(batch: MessageBatch) -> int:
    counts = batch.request_counts
    return counts.processing + counts.succeeded + counts.errored + counts.canceled + counts.expired


def _body(lines: Path) -> Iterator[bytes]:
    yield b'{"requests":['
    with lines.open("rb") as stream:
        for number, line in enumerate(filter(bytes.strip, stream)):
            yield b"," + line if number else line
    yield b"]}"
