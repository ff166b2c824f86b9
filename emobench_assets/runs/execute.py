"""`execute`: the only code that buys replies to store. It asks for what the journal lacks, under the run's cap.

A model is asked under the locks of its journal folders, which keep two runs from buying one reply. No lock is held
during the wait for a batch, which may take a day. So the work goes in passes, and each reads the journal anew.
"""

import logging
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import groupby

from emobench_assets.errors import EmobenchError, describe, is_interruption, refuse_unless
from emobench_assets.llm.backlog import PROBES
from emobench_assets.llm.base import Failure, Reply, Request, RunStoppedError, TransientError
from emobench_assets.llm.budget import Budget, CapSpentError, Lane, Lanes
from emobench_assets.llm.prices import in_a_batch
from emobench_assets.llm.registry import check_ready
from emobench_assets.llm.runner import ask
from emobench_assets.llm.threads import Threads
from emobench_assets.llm.workers import all_failing
from emobench_assets.runs.batches import BatchQueue, collect
from emobench_assets.runs.caps import budget_of, cap_spent
from emobench_assets.runs.consent import objections_to
from emobench_assets.runs.forecast import with_stored_explanations
from emobench_assets.runs.notes import remember
from emobench_assets.runs.plan import ModelRun, Plan
from emobench_assets.runs.progress import Progress
from emobench_assets.runs.recording import Recorder
from emobench_assets.runs.same_model import accept_server, check_same_model
from emobench_assets.runs.submitting import known_settings, require_no_redirect, submit
from emobench_assets.runs.worklists import Worklist, worklists
from emobench_assets.store.journal import JournalWriter
from emobench_assets.store.journal_entries import MODEL
from emobench_assets.store.open_batches import OpenBatch, open_batches
from emobench_assets.store.withdrawals import require_no_withdrawal
from emobench_assets.workspace import Workspace

FIRST_POLL_SECONDS, LONGEST_POLL_SECONDS = 0.5, 60.0

_RunError = EmobenchError | OSError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Stopped:
    """An error that ended one model's part of a run."""

    model_run: ModelRun | None
    error: _RunError

    def message(self, word: Callable[[_RunError], str] = describe) -> str:
        if self.model_run is None:
            return word(self.error)
        name, label = self.model_run.spec.name, self.model_run.label
        return f"{label}: " + word(self.error).removeprefix(f"{name}: ").removeprefix(f"{label}, ")


@dataclass(frozen=True)
class Outcome:
    """How a run went."""

    run: str
    worklists: Sequence[Worklist]
    """Each subject of each model and reviewer, as the run left it."""
    stopped: Sequence[Stopped]

    @property
    def problems(self) -> list[str]:
        """A sentence for each kind of sample that failed."""
        return [problem for worklist in self.worklists for problem in worklist.problems(self.run)]

    def errors(self, word: Callable[[_RunError], str] = describe) -> list[str]:
        """All that went wrong, each line once. `word` writes an error as the caller's users would act on it."""
        messages = [*(stop.message(word) for stop in self.stopped), *self.problems]
        return list(dict.fromkeys("\n".join(dict.fromkeys(messages)).splitlines()))

    def has_stopped(self, model_run: ModelRun) -> bool:
        return any(stop.model_run is model_run for stop in self.stopped)


def execute(workspace: Workspace, plan: Plan, progress: Progress) -> Outcome:
    """Ask the plan's models, then the reviewers of those that were not stopped. No error holds up another model."""
    lists, stopped = list[Worklist](), list[Stopped]()

    def ask_all(model_runs: Sequence[ModelRun]) -> None:
        for group in _groups(model_runs):
            outcome = _ask_group(workspace, plan, group, progress)
            lists.extend(outcome.worklists)
            stopped.extend(outcome.stopped)

    ask_all(plan.model_runs)
    models = Outcome(plan.run, lists, stopped)
    ask_all(Plan([model_run for model_run in plan.model_runs if not models.has_stopped(model_run)]).reviewers)
    return Outcome(plan.run, lists, stopped)


def _groups(model_runs: Sequence[ModelRun]) -> list[list[ModelRun]]:
    """Those that are asked side by side, and each of the others by itself."""
    groups: dict[object, list[ModelRun]] = {}
    for number, model_run in enumerate(model_runs):
        key = (model_run.role, model_run.cap) if model_run.is_side_by_side else number
        groups.setdefault(key, []).append(model_run)
    return list(groups.values())


def _ask_group(workspace: Workspace, plan: Plan, group: Sequence[ModelRun], progress: Progress) -> Outcome:
    errors: dict[int, Exception] = {}
    model_runs, lists = list[ModelRun](), list[Worklist]()
    may_have_written = False
    progress.begin(group)
    try:
        if refusal := group[0].refusal:
            raise refusal
        current = workspace.with_current_data()
        model_runs = [with_stored_explanations(current, model_run) for model_run in group]
        lists = _worklists(current, model_runs)
        asking = _Asking(workspace, model_runs, plan, progress)
        errors = asking.errors
        may_have_written = any(each.to_ask(plan.run) or each.batches or each.lacks_plan for each in lists)
        (asking.see_through if may_have_written else asking.pass_over)()
    except Exception as error:
        errors = dict.fromkeys(range(len(group)), error) | errors
    finally:
        if may_have_written:
            lists = _worklists(workspace.with_current_data(), model_runs)
        progress.end(lists)
    return Outcome(plan.run, lists, [Stopped(group[n], _explained(errors[n])) for n in sorted(errors)])


def _worklists(workspace: Workspace, model_runs: Sequence[ModelRun]) -> list[Worklist]:
    return [worklist for model_run in model_runs for worklist in worklists(workspace, model_run)]


def _explained(error: Exception) -> _RunError:
    """A fault that nobody has foreseen ends one model's part too, and not the run."""
    if isinstance(error, _RunError):
        return error
    if is_interruption(error):
        raise KeyboardInterrupt from error
    log.debug("%s", "".join(traceback.format_exception(error)).rstrip())
    explained = EmobenchError(f"an unexpected {error!r}. --verbose shows where it arose.")
    explained.__cause__ = error
    return explained


class _Asking:
    """One group's work: collect its open batches, ask or submit the rest, and wait."""

    def __init__(
        self, workspace: Workspace, model_runs: Sequence[ModelRun], plan: Plan, progress: Progress
    ) -> None:
        self._workspace, self._journal, self._progress = workspace, workspace.journal, progress
        self._model_runs, self._run, self._waits_for_gpu = model_runs, plan.run, plan.waits_for_gpu
        self._is_first_pass = True
        self._held: set[int] = set()
        """The model runs with requests for which their provider's batch queue had no room."""
        self.errors: dict[int, Exception] = {}
        """What has stopped each model run, by its place in the group."""

    def see_through(self) -> None:
        needs_gpu = self._model_runs[0].is_local and self._waits_for_gpu
        waiting = "Waiting for another run that has a local model loaded."
        with self._workspace.home.lock("gpu", waiting=waiting) if needs_gpu else nullcontext():
            self._collect()
            while self._live():
                if not (self._pass_under_cap() or self._wait()):
                    break

    def pass_over(self) -> None:
        """With nothing to ask, it waits for no other run, and does not add up what the work has cost."""
        for number, model_run in self._live().items():
            with self._stopping(number):
                self._journal.repair(model_run.places)
                check_same_model(self._workspace, model_run)
                if model_run.is_agreed:
                    accept_server(self._workspace, model_run)
                if model_run.role == MODEL:
                    remember(self._journal, model_run)

    def _pass_under_cap(self) -> bool:
        workspace, before, capped = self._workspace.with_current_data(), set(self.errors), self._model_runs[0]
        with budget_of(workspace, capped) as budget:
            goes_on = self._pass(budget)
            spent = [n for n in self.errors.keys() - before if isinstance(self.errors[n], CapSpentError)]
            if budget and spent:
                self.errors |= dict.fromkeys(spent, cap_spent(workspace, capped, budget))
        return goes_on

    def _live(self) -> dict[int, ModelRun]:
        return {
            number: model_run
            for number, model_run in enumerate(self._model_runs)
            if number not in self.errors
        }

    @contextmanager
    def _stopping(self, number: int) -> Iterator[None]:
        try:
            yield
        except EmobenchError as error:
            self.errors[number] = error

    def _pass(self, budget: Budget | None) -> bool:
        """Whether another pass is to follow at once."""
        self._held.clear()
        with self._recording() as recorders:
            batched = {
                recorder: known_settings(recorder) for recorder in recorders if recorder.model_run.spec.batch
            }
            if untried := [recorder for recorder, settings in batched.items() if settings is None]:
                for recorder in untried:
                    with self._stopping(recorders[recorder]):
                        _ask_until_a_reply(recorder, budget)
                return True
            is_cut = bool(budget and batched and self._cut(recorders, budget))
            for recorder, settings in batched.items():
                with self._stopping(recorders[recorder]):
                    if recorder.requests and settings is not None:
                        check_ready(recorder.platform, recorder.model_run.spec)
                        if not submit(recorder, settings, budget, self._progress):
                            self._held.add(recorders[recorder])
            ordinary = [recorder for recorder in recorders if recorder not in batched]
            for recorder, error in _ask_together(ordinary, budget, self._progress).items():
                self.errors[recorders[recorder]] = error
            if any(not self._ahead_of(number) for number in self._held):
                return True
            return is_cut and any(recorder.requests for recorder in recorders) and not self._open()

    @contextmanager
    def _recording(self) -> Iterator[dict[Recorder, int]]:
        """Holds the locks of the live model runs. Gives a recorder for each that has requests, with its number."""
        model_runs, recorders, taken = self._live(), dict[Recorder, int](), set[str]()
        with (
            self._journal.lock(*{place for model_run in model_runs.values() for place in model_run.places}),
            ExitStack() as afterwards,
            JournalWriter(self._journal, self._run, self._model_runs[0].role) as writer,
        ):
            workspace = self._workspace.with_current_data()
            for number, model_run in model_runs.items():
                with self._stopping(number):
                    self._check(workspace, model_run)
                    lists = worklists(workspace, model_run)
                    if model_run.role == MODEL:
                        afterwards.callback(remember, self._journal, model_run)
                    recorder = Recorder(workspace, writer, lists, self._run, taken)
                    require_no_redirect(recorder)
                    recorders |= {recorder: number} if recorder.requests else {}
            self._is_first_pass = False
            yield recorders

    def _check(self, workspace: Workspace, model_run: ModelRun) -> None:
        """Under the lock, as the journal may have changed since the plan was made and agreed to."""
        if self._is_first_pass and not model_run.is_agreed:
            refuse_unless(False, objections_to(workspace, model_run, model_run.work))
        for place in filter(model_run.withdrawals.__contains__, model_run.places):
            require_no_withdrawal(workspace.home, place, model_run.withdrawals[place])
        check_same_model(workspace, model_run, is_asking=True)
        if model_run.is_agreed:
            accept_server(workspace, model_run)

    def _ahead_of(self, number: int) -> list[OpenBatch]:
        """The batches, of any subject, that take up room in the model run's queue, once that is known to be limited."""
        spec = self._model_runs[number].spec
        queue = BatchQueue(self._journal, spec) if spec.batch else None
        return queue.open if queue and queue.is_limited else []

    def _cut(self, recorders: dict[Recorder, int], budget: Budget) -> bool:
        """A batch cannot be stopped halfway, so every model keeps only the same first questions that the cap covers."""
        costs = []
        for recorder in recorders:
            for request in recorder.requests:
                dollars = recorder.forecast(request).cost
                share = (
                    in_a_batch(recorder.model_run.spec, dollars) if recorder.model_run.spec.batch else dollars
                )
                costs.append((recorder.ranks[request.key], share or 0.0))
        left, beyond = budget.limit - budget.spent, None
        for rank, alike in groupby(sorted(costs), lambda pair: pair[0]):
            if (left := left - sum(dollars for _, dollars in alike)) < 0:
                beyond = rank
                break
        if beyond is None:
            return False
        for recorder in recorders:
            recorder.requests = [
                request for request in recorder.requests if recorder.ranks[request.key] < beyond
            ]
        unasked = len(costs) - sum(len(recorder.requests) for recorder in recorders)
        if unasked < len(costs) or self._open():
            log.warning("By its estimate, the cap of $%g leaves out %d requests.", budget.limit, unasked)
            return True
        self.errors |= dict.fromkeys(recorders.values(), CapSpentError())
        return True

    def _open(self, of_all: bool = False) -> list[tuple[int, OpenBatch]]:
        """Those of the model runs that ask in batches, or of all, each once."""
        found = {
            batch.intent.name: (number, batch)
            for number, model_run in reversed(self._live().items())
            for place in dict.fromkeys(model_run.places)
            for batch in open_batches(self._journal, place)
            if batch.intent.called_role == model_run.role and (of_all or model_run.spec.batch)
        }
        for number in (number for number in self._live() if of_all or number in self._held):
            found = {batch.intent.name: (number, batch) for batch in self._ahead_of(number)} | found
        return sorted(found.values(), key=lambda pair: pair[1].intent.began)

    def _collect(self) -> None:
        """A run of ordinary calls goes on without a batch that it cannot reach."""
        for number, batch in self._open(of_all=True):
            try:
                collect(self._journal, batch, self._run)
            except (EmobenchError, TransientError) as error:
                model_run = self._model_runs[number]
                if not model_run.spec.batch or (model_run.waits and isinstance(error, TransientError)):
                    log.warning("%s: %s", model_run.spec.name, error)
                else:
                    self.errors[number] = (
                        error if isinstance(error, EmobenchError) else EmobenchError(str(error))
                    )

    def _wait(self) -> bool:
        """Until a batch has been collected or, under a cap, all have. False if there is nothing to wait for."""
        waiting = self._open() if self._model_runs[0].waits else []
        if not waiting:
            for number in self._held:
                label = self._model_runs[number].label
                log.info(
                    "%s: the rest waits for room in the batch queue. The same command submits it.", label
                )
            return False
        log.info(
            "Waiting for the open batches (%d). This may be stopped: they go on, and the same command collects them.",
            len(waiting),
        )
        seconds, misses, count = FIRST_POLL_SECONDS, dict[str, int](), len(waiting)
        while waiting and (self._model_runs[0].cap or len(waiting) == count):
            time.sleep(seconds)
            seconds = min(1.5 * seconds, LONGEST_POLL_SECONDS)
            for number, batch in waiting:
                name = batch.intent.name
                with self._stopping(number):
                    try:
                        collect(self._journal, batch, self._run)
                        misses[name] = 0
                    except TransientError as error:
                        misses[name] = misses.get(name, 0) + 1
                        if misses[name] > self._model_runs[number].spec.retries:
                            raise RunStoppedError(
                                f"{error} It stays open, and the same command collects it."
                            ) from None
            waiting = self._open()
        return True


def _ask(
    recorder: Recorder,
    requests: Sequence[Request],
    budget: Budget | None,
    on_stored: Callable[[Reply | Failure], None],
    lane: Lane | None = None,
) -> None:
    def on_outcome(request: Request, outcome: Reply | Failure) -> None:
        recorder.record(request, outcome)
        on_stored(outcome)

    platform, spec = recorder.platform, recorder.model_run.spec
    ask(platform, spec, requests, on_outcome, budget, recorder.record_attempt, lane, recorder.forecast)


def _ask_until_a_reply(recorder: Recorder, budget: Budget | None) -> None:
    """The ordinary calls before a first batch. Those with a clip come first, as a model may refuse clips."""
    outcomes = list[Reply | Failure]()
    requests = sorted(
        recorder.requests, key=lambda request: (request.clip is None, recorder.ranks[request.key])
    )
    held = [request for request in requests if request.held]
    for some in [held] if held else ([request] for request in requests):
        _ask(recorder, some, budget, outcomes.append)
        if isinstance(last := outcomes[-1], Reply) and last.stop != "blocked":
            return
        if sum(isinstance(outcome, Reply) or outcome.status == "error" for outcome in outcomes) >= PROBES:
            cause = last.reason if isinstance(last, Reply) else last.message
            raise RunStoppedError(all_failing(cause or "blocked", "No batch is made."))


def _ask_together(
    recorders: Sequence[Recorder], budget: Budget | None, progress: Progress
) -> dict[Recorder, Exception]:
    """In step with each other. Gives what stopped any of them.

    All of a model run's subjects go to the runner at once, so that its workers stay busy from one to the next.
    """
    busy, errors = [recorder for recorder in recorders if recorder.requests], dict[Recorder, Exception]()
    label = " + ".join(dict.fromkeys(_label(recorder) for recorder in busy))
    with progress.counting(label, sum(len(recorder.requests) for recorder in busy)) as advance:

        def work(recorder: Recorder, lane: Lane | None) -> None:
            try:
                _ask(recorder, recorder.requests, budget, lambda _: advance(), lane)
            except Exception as error:
                errors[recorder] = error

        if len(busy) == 1:
            work(busy[0], None)
        else:
            _side_by_side(busy, work, Lanes(budget))
    return errors


def _side_by_side(
    recorders: Sequence[Recorder], work: Callable[[Recorder, Lane], None], shared: Lanes
) -> None:
    lanes = [
        Lane(
            shared,
            recorder.ranks,
            {request.key for request in recorder.requests},
            recorder.model_run.spec.max_workers,
        )
        for recorder in recorders
    ]

    def run(recorder: Recorder, lane: Lane) -> None:
        try:
            work(recorder, lane)
        finally:
            lane.leave()

    Threads().run(
        [partial(run, recorder, lane) for recorder, lane in zip(recorders, lanes, strict=True)],
        [lane.stopping for lane in lanes],
    )


def _label(recorder: Recorder) -> str:
    """With the round, where the home has another."""
    journal, name, round_ = recorder.journal, recorder.model_run.spec.name, recorder.model_run.round
    has_another = any(other != round_ for model in journal.models() for other in journal.rounds(model))
    return f"{name}, round {round_}" if has_another else name
