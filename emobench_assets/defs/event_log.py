"""Dagster's event log, and all that needs Dagster's private imports on one machine.

They have no public path, so pyproject.toml holds Dagster to the tested minor version.
"""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from typing import Any

import dagster as dg
import sqlalchemy
from dagster._core.events import AssetMaterializationPlannedData
from dagster._core.instance.ref import InstanceRef
from dagster._core.storage.event_log import ConsolidatedSqliteEventLogStorage
from dagster._core.storage.event_log.polling_event_watcher import SqlPollingEventWatcher

_SECONDS_TO_WAIT_FOR_A_WRITER = 60


storage_defaults = InstanceRef.config_defaults
"""Dagster asks a custom instance class for these, and has them only here."""


def report_planned(context: dg.OpExecutionContext, asset: str, partition: str) -> None:
    """Only a planned partition can show as failed, and Dagster plans none for a job that is no range."""
    planned = AssetMaterializationPlannedData(dg.AssetKey(asset), partition)
    step = context.get_step_execution_context().step.key
    event = dg.DagsterEvent.build_asset_materialization_planned_event(context.job_name, step, planned)
    context.instance.report_dagster_event(event, context.run_id, logging.DEBUG)


def report_made(
    context: Any,
    asset: str,
    partition: str,
    metadata: dict[str, Any],
    versions: tuple[str, str],
    upstream: Iterable[str],
) -> None:
    context.log_event(materialization(context.instance, asset, partition, metadata, versions, upstream))


def materialization(
    instance: dg.DagsterInstance,
    asset: str,
    partition: str | None,
    metadata: dict[str, Any],
    versions: tuple[str, str],
    upstream: Iterable[str],
) -> dg.AssetMaterialization:
    """One outside the asset's own step, with its code and data version.

    It names what it was made from as Dagster's own do, or the UI would call it unsynced.
    """
    tags = dict(zip(("dagster/code_version", "dagster/data_version"), versions, strict=True))
    for name in upstream:
        latest = next(iter(instance.fetch_materializations(dg.AssetKey(name), limit=1).records), None)
        version = (
            latest
            and latest.asset_materialization
            and (latest.asset_materialization.tags or {}).get("dagster/data_version")
        )
        tags[f"dagster/input_data_version/{name}"] = version or "INITIAL"
        tags[f"dagster/input_event_pointer/{name}"] = str(latest.storage_id) if latest else "NULL"
    return dg.AssetMaterialization(asset, None, metadata, partition, tags)


class EventLog(ConsolidatedSqliteEventLogStorage):
    """One SQLite file, over connections that stay open.

    Dagster's own makes a database for each run, and a new engine and connection for each event, which takes
    more time than everything else in a short command.
    """

    @cached_property
    def _engine(self) -> sqlalchemy.Engine:
        address = sqlalchemy.URL.create("sqlite", database=self.get_db_path())  # type: ignore[no-untyped-call]
        engine = sqlalchemy.create_engine(
            address, max_overflow=-1, connect_args={"timeout": _SECONDS_TO_WAIT_FOR_A_WRITER}
        )
        # A power cut may then lose the last events, but cannot damage the file. Replies are in the journal.
        sqlalchemy.event.listen(engine, "connect", lambda db, _: db.execute("PRAGMA synchronous = NORMAL"))
        return engine

    @cached_property
    def _watcher(self) -> SqlPollingEventWatcher:
        """Dagster watches the file for changes, which a connection that stays open keeps in its log."""
        return SqlPollingEventWatcher(self)

    @contextmanager
    def index_connection(self) -> Iterator[sqlalchemy.Connection]:
        with self._engine.begin() as connection:
            yield connection

    def run_connection(self, run_id: str | None) -> AbstractContextManager[sqlalchemy.Connection]:
        return self.index_connection()

    def has_table(self, table_name: str) -> bool:
        """Dagster asks before most queries."""
        with self.index_connection() as connection:
            return sqlalchemy.inspect(connection).has_table(table_name)

    def watch(self, run_id: str, cursor: str | None, callback: Callable[..., Any]) -> None:
        self._watcher.watch_run(run_id, cursor, callback)

    def end_watch(self, run_id: str, handler: Callable[..., Any]) -> None:
        self._watcher.unwatch_run(run_id, handler)

    def dispose(self) -> None:
        if watcher := vars(self).pop("_watcher", None):
            watcher.close()
        self._engine.dispose()
