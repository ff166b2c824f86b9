"""Shows in the terminal what a cluster's workers do: progress from the journal, and their warnings."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import dagster as dg

from emobench_assets.runs.forecast import forecast
from emobench_assets.runs.progress import progress, repeating
from emobench_assets.runs.tasks import Plan
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.home import Home
from emobench_assets.store.journal import Journal
from emobench_assets.store.journal_entries import StoredReply

_SECONDS_BETWEEN_LOOKS = 1

log = logging.getLogger(__name__)


class _Watcher:
    def __init__(
        self, home: Home, instance: dg.DagsterInstance, tags: dict[str, str], advance: Callable[[], None]
    ):
        self._journal, self._instance, self._tags, self._advance = Journal(home), instance, tags, advance
        self._counted, self._said = 0, set[str]()
        self._cursor: str | None = None

    def look(self) -> None:
        # The run itself reports a database or a folder that has gone.
        with suppress(Exception):
            for run in self._instance.get_run_ids(dg.RunsFilter(tags=self._tags)):
                replies = [c for c in self._journal.bought_by([run]) if isinstance(c, StoredReply)]
                for _ in replies[self._counted :]:
                    self._counted += 1
                    self._advance()
                self._relay(run)

    def _relay(self, run: str) -> None:
        page = self._instance.get_records_for_run(run, self._cursor)
        self._cursor = page.cursor
        for entry in (record.event_log_entry for record in page.records):
            is_warning = (
                entry.level == logging.WARNING
                and entry.step_key
                and "plan_" not in entry.step_key.partition("[")[0]
            )
            if is_warning and entry.user_message not in self._said:
                self._said.add(entry.user_message)
                log.warning("%s", entry.user_message)


@contextmanager
def watch(home: Home, instance: dg.DagsterInstance, plan: Plan, tags: dict[str, str]) -> Iterator[None]:
    """Follows the run that will have `tags`."""
    total = sum(line.calls for line in forecast(Catalog(home), plan))
    with progress("workers", total, show_bar=True) as advance:
        watcher = _Watcher(home, instance, tags, advance)
        with repeating(watcher.look, _SECONDS_BETWEEN_LOOKS):
            yield
        watcher.look()
