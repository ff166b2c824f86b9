"""Sends a model run's requests to its provider as batches. Each is in the journal before it can exist."""

import logging
import secrets
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

from emobench_assets.llm import throttle
from emobench_assets.llm.attachments import attach
from emobench_assets.llm.base import (
    CallError,
    Failure,
    Form,
    Request,
    RunStoppedError,
    TransientError,
    prompt_bytes,
)
from emobench_assets.llm.budget import Budget
from emobench_assets.llm.hosted.batch_service import BatchService, Line, NotCreatedError, QueueFullError
from emobench_assets.llm.hosted.chat import HostedChat
from emobench_assets.llm.hosted.responses import Settings
from emobench_assets.llm.prices import in_a_batch
from emobench_assets.llm.services import SERVICES, Redactor, redirection
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.media.parts import MediaError
from emobench_assets.runs.batches import (
    BATCH_RETRIES,
    NOT_CREATED,
    BatchQueue,
    close,
    identify,
    note_id,
    reaching,
    turn_away,
)
from emobench_assets.runs.progress import Progress
from emobench_assets.runs.recording import Recorder
from emobench_assets.runs.worklists import Worklist, bought_in
from emobench_assets.store.journal import JournalWriter, now
from emobench_assets.store.journal_entries import BATCH, StoredBatch, purchases
from emobench_assets.store.open_batches import OpenBatch
from emobench_assets.store.table import Row

_DECODED_AHEAD = 8

log = logging.getLogger(__name__)


class _TurnedAwayError(Exception):
    """The provider's queue is full, which is no fault of the request that was being added."""


def known_settings(recorder: Recorder) -> Settings | None:
    """Those that the service has been seen to take. One that it rejects would fail every line, hours later.

    Clips go into a batch only after a reply to one, since an ordinary call finds out whether they arrive.
    Nor is a batch made while a reply waits for that verdict.
    """
    assert issubclass(recorder.platform, HostedChat)
    if any(request.held for request in recorder.requests):
        return None
    # A name that may have been redirected since is tried anew by each run, or a whole batch would be wasted.
    trusts_earlier_runs = not SERVICES[recorder.model_run.spec.platform].redirects_models
    shows_clips = recorder.model_run.spec.modalities != ("text",) and any(
        request.clip for request in recorder.requests
    )
    replies = (
        reply
        for worklist in recorder.lists
        for reply in purchases(worklist.outcomes)
        if reply.stop != "blocked"
        and (reply.logprobs or not worklist.questions[reply.key].wants_probabilities)
        and (trusts_earlier_runs or reply.run == recorder.run)
        and not (shows_clips and (worklist.questions[reply.key].clip is None or reply.may_lack_media))
    )
    found = next(replies, None)
    return recorder.platform.batch_settings(recorder.model_run.spec, found.sent) if found else None


def require_no_redirect(recorder: Recorder) -> None:
    """Stop where a batch that this run has collected was answered by another model."""
    spec = recorder.model_run.spec
    for call in bought_in(recorder.lists, recorder.run) if spec.batch else ():
        if redirect := redirection(spec, call.model_version):
            raise RunStoppedError(f"{spec.name}: {redirect}")


def submit(recorder: Recorder, settings: Settings, budget: Budget | None, progress: Progress) -> bool:
    """Whether the provider's queue had room for all. A batch holds one subject, so that one lock covers it."""
    spec, queue = recorder.model_run.spec, BatchQueue(recorder.journal, recorder.model_run.spec)
    if queue.closed_to == recorder.run:
        raise RunStoppedError(
            f"{spec.name}: {spec.platform} has no room in its batch queue even for one request. Other batches of the"
            " account fill it, or its quota is spent. Run again later, or without --batch."
        )
    with (
        reaching(spec) as service,
        tempfile.TemporaryDirectory() as folder,
        progress.counting(f"{spec.name}, preparing batches", len(recorder.requests)) as advance,
    ):
        for worklist in recorder.lists:
            batches = _Batches(
                recorder, worklist, service, settings, Path(folder, "requests.jsonl"), budget, queue
            )
            requests = [request for request in recorder.requests if recorder.list_of[request.key] is worklist]
            fitting = queue.fitting(recorder.forecast(request).input_tokens for request in requests)
            try:
                for request, ready in _with_media(requests[:fitting], service.chat):
                    try:
                        batches.add(*ready())
                    except (MediaError, CallError) as error:
                        status: Any = "media_error" if isinstance(error, MediaError) else "error"
                        recorder.record(request, Failure(status, Redactor(spec).message(str(error))))
                    advance()
                batches.send()
            except _TurnedAwayError:
                return False
            if fitting is not None:
                return False
    return True


def _with_media(
    requests: Sequence[Request], chat: HostedChat
) -> Iterator[tuple[Request, Callable[[], tuple[Request, Row]]]]:
    form = chat.video_form(chat.spec)
    with ThreadPoolExecutor(_DECODED_AHEAD) as pool:
        for start in range(0, len(requests), _DECODED_AHEAD):
            some = requests[start : start + _DECODED_AHEAD]
            yield from [
                (request, pool.submit(attach, request, chat.spec, form, chat.takes_jpegs).result)
                for request in some
            ]


class _Batches:
    """One subject's. A batch is sent when the next request would take it past the provider's limits."""

    def __init__(
        self,
        recorder: Recorder,
        worklist: Worklist,
        service: BatchService,
        settings: Settings,
        path: Path,
        budget: Budget | None,
        queue: BatchQueue,
    ) -> None:
        self._recorder, self._worklist, self._service, self._settings = recorder, worklist, service, settings
        self._path, self._budget, self._queue = path, budget, queue
        self._begin()

    def add(self, request: Request, media: Row) -> None:
        line, most = self._line(request), self._service.most_bytes
        if len(line.data) >= most:
            raise CallError(
                f"the request has {len(line.data):,} bytes, and a batch takes {most:,}. Use fewer frames."
            )
        if len(self._requests) == self._service.most_requests or self._size + len(line.data) >= most:
            self.send()
            line = self._line(request)
        with self._path.open("ab") as file:
            self._size += file.write(line.data + b"\n")
        about = self._recorder.about(request.key)
        self._requests.append(
            {name: about[name] for name in ("key", "item", "repeat")}
            | {"order": about["item_order"], "try": about["try_number"], "sent": {**media, **line.sent}}
            | {"bytes": prompt_bytes(request)}
            | ({"room": room} if (room := self._service.chat.room_for(request)) else {})
            | {"form": request.form and self._forms.setdefault(request.form, len(self._forms))}
        )

    def send(self) -> None:
        if self._requests:
            recorder = self._recorder
            recorder.write_plans()
            batch = OpenBatch(self._worklist.place, self._intent(), None)
            with JournalWriter(recorder.journal, recorder.run, BATCH) as writer:
                writer.append(batch.place, batch.intent)
            if self._budget:
                self._budget.add(batch.intent.estimate)
            self._queue.tokens += batch.intent.tokens or 0
            if batch_id := self._create(batch):
                batch = note_id(recorder.journal, batch, recorder.run, batch_id)
            log.info("Submitted %s: %d requests.", batch, len(self._requests))
        self._begin()

    def _begin(self) -> None:
        self._name, self._size = f"emobench-{secrets.token_hex(8)}", 0
        self._requests, self._uploads, self._forms = list[Row](), list[str](), dict[Form, int]()
        self._path.write_bytes(b"")

    def _line(self, request: Request) -> Line:
        line = self._service.line(
            f"{self._name}-{len(self._requests)}",
            request,
            {**self._settings, **self._service.chat.room_for(request)},
        )
        self._uploads += line.uploads
        return line

    def _intent(self) -> StoredBatch:
        worklist, spec = self._worklist, self._recorder.model_run.spec
        questions = [worklist.questions[request["key"]] for request in self._requests]
        estimate = self._recorder.estimator.estimate(worklist, questions)
        return StoredBatch(
            name=self._name,
            called_role=worklist.subject.role,
            variant=worklist.variant,
            edition=worklist.subject.edition,
            run=self._recorder.run,
            began=now(),
            spec=spec.model_dump(mode="json", exclude_defaults=True, include=set(ModelSpec.model_fields)),
            address=self._recorder.address,
            settings=dict(self._settings),
            estimate=in_a_batch(spec, estimate.cost),
            uploads=self._uploads,
            forms=list(map(asdict, self._forms)),
            requests=self._requests,
            tokens=estimate.input_tokens,
            queued=self._queue.tokens + estimate.input_tokens,
        )

    def _create(self, batch: OpenBatch) -> str | None:
        """Its id, unless that is in doubt. It is tried again only where the provider shows that it has none."""
        journal, spec = self._recorder.journal, self._recorder.model_run.spec
        for attempt in range(min(spec.retries, BATCH_RETRIES) + 1):
            if attempt:
                time.sleep(throttle.delay(TransientError(""), attempt))
            try:
                return self._service.submit(batch.intent.name, self._path)
            except QueueFullError as error:
                turn_away(journal, self._service, batch, self._recorder.run, str(error))
                raise _TurnedAwayError from None
            except NotCreatedError as error:
                cause = str(error)
                if not error.is_passing:
                    break
            except CallError as error:
                cause = str(error)
                try:
                    found = identify(journal, self._service, batch)
                except CallError:
                    raise RunStoppedError(
                        f"{batch} may or may not have been created: {cause} Run again, which looks for it first."
                    ) from None
                if found:
                    return found[0].id if found[0].is_certain else None
        close(journal, self._service, batch, self._recorder.run, NOT_CREATED)
        raise RunStoppedError(f"no batch could be made for {batch.place.subject}: {cause}")
