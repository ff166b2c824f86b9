"""What commands have done, for the UI to show.

A command starts no Dagster. It leaves a record in the home's `dagster/commands/`, which a sensor copies into
Dagster's history and then deletes.
"""

import os
import socket
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypeGuard

import psutil
from pydantic import TypeAdapter

from emobench_assets.errors import EmobenchError, is_interruption
from emobench_assets.files.writing import write_json
from emobench_assets.results.usage import Spending, spending
from emobench_assets.runs.execute import Outcome, execute
from emobench_assets.runs.plan import ModelRun, Plan
from emobench_assets.runs.progress import Counting, Progress
from emobench_assets.runs.worklists import Worklist, bought_in, reused_in
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.damage import read_replaceable
from emobench_assets.store.fingerprint import is_fresh
from emobench_assets.store.home import Home
from emobench_assets.workspace import Workspace

DIED = "The run's process has died. Its replies are in the journal."


def this_process() -> str:
    return f"{socket.gethostname()} {os.getpid()} {_started(psutil.Process())}"


def is_dead(process: str, several_machines: bool) -> bool:
    """`process` is what `this_process` gave."""
    host, pid, started = process.rsplit(" ", 2)
    if host != socket.gethostname():
        # With one machine, another's run can only have come with a home that was moved.
        return not several_machines
    try:
        found = psutil.Process(int(pid))
        return found.status() == psutil.STATUS_ZOMBIE or abs(_started(found) - int(started)) > 2
    except psutil.NoSuchProcess:
        return True


def _started(process: psutil.Process) -> int:
    """Seconds from boot: tells a process from a later one with its id, even if the clock is set."""
    return round(process.create_time() - psutil.boot_time())


@dataclass(frozen=True)
class PaidPartition:
    """A model and a subject, in one of the assets that call models."""

    asset: str
    model: str
    subject: str


@dataclass(frozen=True)
class Summary:
    """How far a partition has come, and what a run bought for it."""

    partition: PaidPartition
    round: str
    variants: list[str]
    edition: str
    answered: list[str]
    """For each variant, such as "12 of 500"."""
    replies: int
    reused: int
    spent: Spending
    why_empty: str | None


@dataclass(frozen=True)
class Bill:
    """What a run has bought."""

    spent: Spending
    known_cost: float
    """The dollars of the calls that have a price."""


@dataclass
class CommandRun:
    run: str
    process: str
    selection: dict[str, Any]
    rounds: dict[str, str]
    subjects: list[str]
    began: float
    events: list[Summary | PaidPartition]
    """Each partition when its asking begins, and its summary once nothing is left to ask."""
    status: Literal["running", "success", "failure", "canceled"] = "running"
    ended: float | None = None
    error: str = ""
    bill: Bill | None = None


@dataclass(frozen=True)
class Renamed:
    old: str
    new: str


@dataclass(frozen=True)
class Removed:
    model: str
    subjects: list[str]
    what: str


Record = CommandRun | Renamed | Removed
_RECORD: TypeAdapter[Record] = TypeAdapter(Record)


def execute_command(workspace: Workspace, plan: Plan, counting: Counting) -> Outcome:
    """`execute`, with a record that follows it from its start to its end."""
    recording = _Recording(workspace, plan, counting)
    try:
        outcome = execute(workspace, plan, recording)
    except BaseException as error:
        recording.close("canceled" if is_interruption(error) else "failure", type(error).__name__)
        raise
    recording.close("failure" if outcome.errors() else "success", "\n".join(outcome.errors()))
    return outcome


class _Recording(Progress):
    """A command that finds nothing to do leaves no record."""

    def __init__(self, workspace: Workspace, plan: Plan, counting: Counting) -> None:
        super().__init__(self._count)
        self._workspace, self._path, self._shown = workspace, _new_path(workspace.home), counting
        self._unwritten: list[Iterable[Summary | PaidPartition]] = []
        selection = plan.selection.model_dump(mode="json", exclude_defaults=True)
        self._record = CommandRun(
            plan.run, this_process(), selection, plan.rounds, plan.subject_names, time.time(), []
        )

    def begin(self, model_runs: Sequence[ModelRun]) -> None:
        self._unwritten.append(partitions_of(model_runs))

    def end(self, lists: Sequence[Worklist]) -> None:
        self._unwritten.append(finished(self._workspace.with_current_data().catalog, lists, self._record.run))
        if self._record.events:
            self._save()

    def close(self, status: Literal["success", "failure", "canceled"], error: str) -> None:
        if self._record.events or status != "success" or not is_fresh(self._workspace.home):
            paid = bill(self._workspace, [self._record.run])
            self._record = replace(self._record, status=status, ended=time.time(), error=error, bill=paid)
            self._save()

    def _count(self, label: str, total: int) -> AbstractContextManager[Callable[[], None]]:
        if total:
            self._save()
        return self._shown(label, total)

    def _save(self) -> None:
        while self._unwritten:
            self._record.events += self._unwritten.pop(0)
        _write(self._path, self._record)


def add_record(home: Home, record: Renamed | Removed) -> None:
    _write(_new_path(home), record)


def records(home: Home) -> Iterator[tuple[Path, Record]]:
    """Oldest first. The run of a process that has died is given as failed, and a damaged record is deleted."""
    for path in sorted(_folder(home).glob("[0-9]*.json")):
        record = _read(path)
        # It is read again, as it may have ended just before its process did.
        if _is_running(record) and is_dead(record.process, several_machines=False):
            record = _read(path)
            if _is_running(record):
                record = replace(record, status="failure", ended=path.stat().st_mtime, error=DIED)
        if record:
            yield path, record
        else:
            path.unlink(missing_ok=True)


def partitions_of(model_runs: Iterable[ModelRun]) -> list[PaidPartition]:
    found = (
        PaidPartition(s.asset, model_run.model, s.name)
        for model_run in model_runs
        for s in model_run.subjects
    )
    return list(dict.fromkeys(found))


def finished(catalog: Catalog, lists: Sequence[Worklist], run: str) -> Iterator[Summary]:
    """The partitions of these worklists in which no variant of the plan has anything left to ask."""
    for place in dict.fromkeys(worklist.place for worklist in lists):
        here = [worklist for worklist in lists if worklist.place == place]
        asked = {(worklist.model_run.spec, worklist.model_run.role) for worklist in here}
        others = [
            model_run
            for model_run in here[0].model_run.variants
            if (model_run.spec, model_run.role) not in asked
        ]
        here += [Worklist(catalog, t, s) for t in others for s in t.subjects if s.name == place.subject]
        if not any(worklist.pending or worklist.model_run.refusal for worklist in here):
            yield summary(catalog, here, run)


def summary(catalog: Catalog, lists: Sequence[Worklist], run: str) -> Summary:
    """Of one partition, which has a worklist for each variant. It counts as if the run had no limit or draw."""
    first = lists[0]
    whole = [
        Worklist(catalog, part.model_run, replace(part.subject, limit=None, draw=None))
        if part.subject.limit or part.subject.draw
        else part
        for part in lists
    ]
    tallies = [worklist.tally(run) for worklist in whole]
    scope = "" if first.subject.is_whole_protocol else " in this condition; see `responses` for all"
    return Summary(
        PaidPartition(first.subject.asset, first.place.model, first.place.subject),
        first.place.round,
        [worklist.variant for worklist in lists],
        first.subject.edition,
        [f"{tally.answered} of {tally.total}{scope}" for tally in tallies],
        sum(tally.answered for tally in tallies),
        reused_in(whole, run),
        spending(bought_in(whole, run)),
        None if any(tally.total for tally in tallies) else first.subject.if_nothing,
    )


def bill(workspace: Workspace, runs: Sequence[str]) -> Bill:
    calls = workspace.journal.bought_by(runs)
    return Bill(spending(calls), spending([call for call in calls if call.cost is not None]).cost or 0.0)


def _is_running(record: Record | None) -> TypeGuard[CommandRun]:
    return isinstance(record, CommandRun) and record.status == "running"


def _folder(home: Home) -> Path:
    return home.root / "dagster" / "commands"


def _new_path(home: Home) -> Path:
    return _folder(home) / f"{time.time_ns()}-{os.getpid()}.json"


def _write(path: Path, record: Record) -> None:
    """A full disk is reported by the write that loses something."""
    with suppress(EmobenchError):
        write_json(path, _RECORD.dump_python(record, mode="json"))


def _read(path: Path) -> Record | None:
    found = read_replaceable(path, _RECORD.validate_python, "The UI will not show that command.")
    return None if found is None else _RECORD.validate_python(found)
