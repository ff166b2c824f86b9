"""Shows in the terminal what the workers do: progress from the journal, and warnings from Dagster's log."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import dagster as dg

from emobench_assets.evaluation.entries import FAILURE, REPLY
from emobench_assets.evaluation.forecast import forecast
from emobench_assets.evaluation.planning import Planner
from emobench_assets.evaluation.progress import progress
from emobench_assets.evaluation.selection import Selection
from emobench_assets.settings import load_settings
from emobench_assets.store.home import Home
from emobench_assets.store.journal import Journal, Place

_SECONDS_BETWEEN_LOOKS = 1
_WORKER_STEPS = ("ask_", "judge_")

log = logging.getLogger(__name__)


class _Watcher:
    def __init__(self, journal: Journal, places: set[Place], advance: Callable[[], None]) -> None:
        self._journal, self._advance = journal, advance
        self._signatures = {place: journal.signature(place) for place in places}
        self._counts = dict.fromkeys(places, 0)
        self._cursor: str | None = None
        self._said: set[str] = set()

    def count(self, run_id: str) -> None:
        for place, before in self._signatures.items():
            if (signature := self._journal.signature(place)) != before:
                entries = self._journal.read(place)
                count = sum(entry["kind"] in (REPLY, FAILURE) and entry["run"] == run_id for entry in entries)
                for _ in range(count - self._counts[place]):
                    self._advance()
                self._signatures[place], self._counts[place] = signature, count

    def relay(self, instance: dg.DagsterInstance, run_id: str) -> None:
        page = instance.get_records_for_run(run_id, self._cursor)
        self._cursor = page.cursor
        for entry in (record.event_log_entry for record in page.records):
            is_warning = entry.level == logging.WARNING and (entry.step_key or "").startswith(_WORKER_STEPS)
            if is_warning and entry.user_message not in self._said:
                self._said.add(entry.user_message)
                log.warning("%s", entry.user_message)


@contextmanager
def watch(
    home: Home, instance: dg.DagsterInstance, selection: Selection, tags: dict[str, str]
) -> Iterator[None]:
    """Follows the run that will have `tags`."""
    planner = Planner(home, load_settings(home), selection)
    tasks = planner.tasks()
    tasks += planner.judge_tasks(tasks)
    total = sum(line.calls for line in forecast(home, tasks))
    places = {task.place(subject) for task in tasks for subject in task.subjects}
    ended = threading.Event()

    def follow() -> None:
        is_last = False
        while not is_last:
            is_last = ended.wait(_SECONDS_BETWEEN_LOOKS)
            # The run itself reports a database or a folder that has gone.
            with suppress(Exception):
                for run_id in instance.get_run_ids(dg.RunsFilter(tags=tags)):
                    watcher.count(run_id)
                    watcher.relay(instance, run_id)

    with progress("workers", total, show_bar=True) as advance:
        watcher = _Watcher(Journal(home), places, advance)
        thread = threading.Thread(target=follow, daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
