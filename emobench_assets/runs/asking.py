"""Asks a model whatever the journal lacks, under the locks that keep two runs from buying one reply."""

import logging
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from functools import cache, partial
from importlib.metadata import PackageNotFoundError, version

from emobench_assets.files.text import well_formed
from emobench_assets.llm.base import Failure, LLMChat, Reply, Request
from emobench_assets.llm.prices import Budget
from emobench_assets.llm.runner import ask
from emobench_assets.llm.services import address
from emobench_assets.runs.last_settings import remember
from emobench_assets.runs.progress import ShowProgress, progress
from emobench_assets.runs.same_model import check_id, check_weights
from emobench_assets.runs.tasks import Task
from emobench_assets.runs.usual_platform import USUAL_PLATFORM, usual_platform
from emobench_assets.runs.worklists import Worklist, worklists
from emobench_assets.samples.annotations import notice_changed_clips
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.home import Home
from emobench_assets.store.journal import FIRST_ROUND, Journal
from emobench_assets.store.journal_entries import MODEL, Entry, StoredAttempt, StoredFailure, StoredReply
from emobench_assets.store.journal_writer import JournalWriter
from emobench_assets.study.questions import Question

_LIBRARIES = "emobench dagster duckdb av openai anthropic google-genai torch transformers"

log = logging.getLogger(__name__)


def notice_clips(catalog: Catalog, tasks: Iterable[Task]) -> None:
    """Before the questions are made: a clip's content is part of their keys."""
    shown = (s for task in tasks if task.spec.modalities != ("text",) for s in task.subjects if s.has_clips)
    for subject in {(subject.edition, subject.name): subject for subject in shown}.values():
        samples = notice_changed_clips(catalog, subject.edition, subject.name)[: subject.limit]
        if missing := sum(sample.clip_hash is None for sample in samples if sample.clip):
            log.warning(
                "%s: %d of %d samples have no clip and cannot be asked. Text as the only modality needs none.",
                subject.name,
                missing,
                len(samples),
            )


def ask_task(
    home: Home,
    task: Task,
    platform: type[LLMChat],
    run: str,
    budget: Budget | None = None,
    progress: ShowProgress = progress,
) -> None:
    """All subjects go to the runner at once, so that its workers stay busy from one to the next."""
    journal = Journal(home)
    with journal.lock(*task.places), ExitStack() as stack:
        check_id(journal, task)
        check_weights(journal, task, platform)
        lists = worklists(Catalog(home), task)
        if task.role == MODEL:
            stack.callback(remember, journal, task)
        writer = stack.enter_context(JournalWriter(journal, run, task.role))
        recorder = _Recorder(journal, writer, lists, run)
        label = task.spec.name if task.round == FIRST_ROUND else f"{task.spec.name}, round {task.round}"
        with progress(label, len(recorder.requests)) as advance:

            def on_outcome(request: Request, outcome: Reply | Failure) -> None:
                recorder.record(request, outcome)
                advance()

            ask(platform, task.spec, recorder.requests, on_outcome, budget, recorder.record_attempt)


class _Recorder:
    """The plans are written with the first outcome, so a run refused at its first request leaves nothing."""

    def __init__(self, journal: Journal, writer: JournalWriter, lists: Sequence[Worklist], run: str) -> None:
        self._journal, self._writer, self._run = journal, writer, run
        self._task, self._lock = lists[0].task, threading.Lock()
        self._address = address(self._task.spec)
        self._pending: dict[str, tuple[Worklist, Question]] = {}
        for own in lists:
            for key, question in own.pending.items():
                self._pending.setdefault(key, (own, question))
        self._unplanned = [own for own in lists if own.pending]
        self.requests = [q.request(key, self._task.spec.constrained) for key, (_, q) in self._pending.items()]
        for own in lists:
            own.warn_of_other_addresses()
            if own.lacks_plan:
                self._write_plan(own)

    def record(self, request: Request, outcome: Reply | Failure) -> None:
        if isinstance(outcome, Failure):
            error = well_formed(outcome.message)
            self._append(request.key, partial(StoredFailure, status=outcome.status, error=error))
        else:
            self._append(request.key, partial(StoredReply, **vars(outcome)))

    def record_attempt(self, request: Request, billed: Reply) -> None:
        self._append(request.key, partial(StoredAttempt, **vars(billed)))

    def _append(self, key: str, make_entry: Callable[..., Entry]) -> None:
        own, question = self._pending[key]
        with self._lock:
            try:
                # This subject's first, so that its reply has a plan even if the disk is full.
                for unplanned in sorted(self._unplanned, key=lambda other: other is not own):
                    self._write_plan(unplanned)
            finally:
                # A full disk is reported by the first write that meets it; the reply must follow all the same.
                call = {
                    **{"role": own.subject.role, "variant": own.variant, "edition": own.subject.edition},
                    **{"item": question.item, "repeat": question.repeat, "item_order": question.item_order},
                    **{
                        "run": self._run,
                        "key": key,
                        "called_model": self._task.spec.name,
                        "model_id": self._task.spec.model_id,
                        "address": self._address,
                    },
                }
                self._writer.append(own.place, make_entry(**call))

    def _write_plan(self, own: Worklist) -> None:
        self._unplanned = [other for other in self._unplanned if other is not own]
        if own.subject.role == MODEL:
            with self._journal.home.lock("platform", own.place.model):
                if usual_platform(self._journal, own.place.model) is None:
                    self._journal.set_note(own.place.model, USUAL_PLATFORM, self._task.spec.platform)
        own.claim_prompt_name()
        self._writer.append(own.place, own.plan_entry(self._run, _versions()))


@cache
def _versions() -> dict[str, str]:
    found = {}
    for library in _LIBRARIES.split():
        with suppress(PackageNotFoundError):
            found[library] = version(library)
    return found
