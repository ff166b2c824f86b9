"""What commands have done, for the UI to show.

A command starts no Dagster. It leaves a record in the home's `dagster/commands/`, which a sensor copies into
Dagster's history and then deletes.
"""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, TypeGuard

from pydantic import TypeAdapter

from emobench_assets.errors import EmobenchError, is_interruption
from emobench_assets.files.values import plain
from emobench_assets.files.writing import write_json
from emobench_assets.runs.execute import Outcome, execute
from emobench_assets.runs.plan import ModelRun, Plan
from emobench_assets.runs.processes import DIED, is_dead, this_process
from emobench_assets.runs.progress import Counting, Progress
from emobench_assets.runs.summaries import Bill, PaidPartition, Summary, bill, finished, paid_partitions
from emobench_assets.runs.worklists import Worklist
from emobench_assets.store.damage import read_replaceable
from emobench_assets.store.fingerprint import is_fresh
from emobench_assets.store.home import Home
from emobench_assets.workspace import Workspace

_NEEDED_AFTERWARDS = ("emobench_assets.results.refresh", "scipy.special", "pyarrow", "tabulate")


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
        if is_interruption(error):
            recording.close("canceled", "Stopped. Nothing that was finished is lost.")
        else:
            recording.close("failure", f"Stopped by {type(error).__name__}.")
        raise
    errors = outcome.errors()
    recording.close("failure" if errors else "success", "\n".join(errors))
    return outcome


class _Recording(Progress):
    """A command that finds nothing to do leaves no record."""

    def __init__(self, workspace: Workspace, plan: Plan, counting: Counting) -> None:
        super().__init__(self._count)
        self._workspace, self._path, self._shown = workspace, _new_path(workspace.home), counting
        self._unwritten: list[Iterable[Summary | PaidPartition]] = []
        self._has_local_model = False
        selection = plain(plan.selection.model_dump(exclude_defaults=True), "the settings")
        self._record = CommandRun(
            plan.run, this_process(), selection, plan.rounds, plan.subject_names, time.time(), []
        )

    def begin(self, model_runs: Sequence[ModelRun]) -> None:
        self._unwritten.append(paid_partitions(model_runs))
        self._has_local_model |= any(model_run.is_local for model_run in model_runs)

    def end(self, lists: Sequence[Worklist]) -> None:
        self._unwritten.append(finished(self._workspace.with_current_data(), lists, self._record.run))
        if self._record.events:
            self._save()

    def close(self, status: Literal["success", "failure", "canceled"], error: str) -> None:
        if self._record.events or status != "success" or not is_fresh(self._workspace.home):
            paid = bill(self._workspace, [self._record.run])
            self._record = replace(self._record, status=status, ended=time.time(), error=error, bill=paid)
            self._save()

    @contextmanager
    def _count(self, label: str, total: int) -> Iterator[Callable[[], None]]:
        """From the first reply on, the wait for the others is used to load what will make the tables.

        Not beside a local model, which needs the cores and the memory.
        """
        if total:
            self._save()
        with self._shown(label, total) as advance, ThreadPoolExecutor(1) as pool:
            needed = () if self._has_local_model else _NEEDED_AFTERWARDS
            load_once = cache(lambda: pool.map(import_module, needed))

            def count() -> None:
                advance()
                load_once()

            yield count

    def _save(self) -> None:
        while self._unwritten:
            self._record.events += self._unwritten.pop(0)
        _write(self._path, self._record)


def add_record(home: Home, record: Renamed | Removed) -> None:
    _write(_new_path(home), record)


def records(workspace: Workspace) -> Iterator[tuple[Path, Record]]:
    """Oldest first. The run of a process that has died is given as failed, and a damaged record is deleted."""
    for path in sorted(_folder(workspace.home).glob("[0-9]*.json")):
        record = _read(path)
        # It is read again, as it may have ended just before its process did.
        if _is_running(record) and is_dead(record.process, workspace.settings.cluster is not None):
            record = _read(path)
            if _is_running(record):
                record = replace(record, status="failure", ended=path.stat().st_mtime, error=DIED)
        if record:
            yield path, record
        else:
            path.unlink(missing_ok=True)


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
