"""Dagster's event log and run storage: all that needs Dagster's private imports on one machine.

They have no public path, so pyproject.toml holds Dagster to the tested minor version.
"""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, cast

import dagster as dg
import sqlalchemy
from dagster._core.events import AssetMaterializationPlannedData, StepMaterializationData
from dagster._core.execution.backfill import (
    BULK_ACTION_TERMINAL_STATUSES,
    BulkActionsFilter,
    BulkActionStatus,
    PartitionBackfill,
)
from dagster._core.instance.ref import InstanceRef
from dagster._core.remote_origin import RemoteRepositoryOrigin
from dagster._core.storage.event_log import ConsolidatedSqliteEventLogStorage
from dagster._core.storage.event_log.polling_event_watcher import SqlPollingEventWatcher
from dagster._core.storage.event_log.schema import AssetEventTagsTable, SqlEventLogStorageTable
from dagster._core.storage.event_log.sql_event_log import SqlEventLogStorage
from dagster._core.storage.runs.schema import BulkActionsTable, RunsTable
from dagster._core.storage.runs.sql_run_storage import SqlRunStorage

_SECONDS_TO_WAIT_FOR_A_WRITER = 60


storage_defaults = InstanceRef.config_defaults
"""Dagster asks a custom instance class for these, and has them only here."""


_STATUS_EVENTS = {
    "running": dg.DagsterEventType.RUN_START,
    "success": dg.DagsterEventType.RUN_SUCCESS,
    "failure": dg.DagsterEventType.RUN_FAILURE,
    "canceled": dg.DagsterEventType.RUN_CANCELED,
}


def report_status(
    instance: dg.DagsterInstance, run: dg.DagsterRun, status: str, message: str, timestamp: float
) -> None:
    """Of a run that Dagster has not executed itself."""
    event = dg.DagsterEvent(_STATUS_EVENTS[status].value, run.job_name, message=message or None)
    level = logging.ERROR if status == "failure" else logging.DEBUG
    instance.report_dagster_event(event, run.run_id, level, timestamp=timestamp)


def report_planned(instance: dg.DagsterInstance, run: dg.DagsterRun, asset: str, partition: str) -> None:
    """Only a planned partition can show as failed, and Dagster plans none for a job that is no range."""
    planned = AssetMaterializationPlannedData(dg.AssetKey(asset), partition)
    event = dg.DagsterEvent.build_asset_materialization_planned_event(run.job_name, asset, planned)
    instance.report_dagster_event(event, run.run_id, logging.DEBUG)


def report_made(instance: dg.DagsterInstance, run: dg.DagsterRun, made: dg.AssetMaterialization) -> None:
    """In a run that has no steps."""
    kind, data = dg.DagsterEventType.ASSET_MATERIALIZATION, StepMaterializationData(made)
    instance.report_dagster_event(
        dg.DagsterEvent(kind.value, run.job_name, event_specific_data=data), run.run_id
    )


def materialization(
    instance: dg.DagsterInstance,
    asset: str,
    partition: str | None,
    metadata: dict[str, Any],
    versions: tuple[str, str],
    upstream: Iterable[str],
) -> dg.AssetMaterialization:
    """One outside the asset's own step, with its code and data version."""
    tags = dict(zip(("dagster/code_version", "dagster/data_version"), versions, strict=True))
    return dg.AssetMaterialization(asset, None, metadata, partition, tags | provenance(instance, upstream))


def provenance(instance: dg.DagsterInstance, upstream: Iterable[str]) -> dict[str, str]:
    """The tags that name what a materialization was made from. Without them, the UI calls it unsynced."""
    tags = {}
    for name in upstream:
        latest = next(iter(instance.fetch_materializations(dg.AssetKey(name), limit=1).records), None)
        made = latest and latest.asset_materialization
        version = made and (made.tags or {}).get("dagster/data_version")
        tags[f"dagster/input_data_version/{name}"] = version or "INITIAL"
        tags[f"dagster/input_event_pointer/{name}"] = str(latest.storage_id) if latest else "NULL"
    return tags


def known_partitions(instance: dg.DagsterInstance, asset: str) -> set[str]:
    """Those that a run has made, or has set out to make."""
    kinds = dg.DagsterEventType.ASSET_MATERIALIZATION, dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED
    return {
        key for kind in kinds for key in instance.get_latest_storage_id_by_partition(dg.AssetKey(asset), kind)
    }


def forget(instance: dg.DagsterInstance, asset: str, partitions: Collection[str]) -> None:
    """Show these partitions as missing. Dagster's open storages can wipe only a whole asset.

    The events stay in their runs' logs, and only leave the asset's index.
    """
    if not partitions:
        return
    key, events = dg.AssetKey(asset), SqlEventLogStorageTable
    chosen = (events.c.asset_key == key.to_string()) & events.c.partition.in_(list(map(str, partitions)))
    storage = cast(SqlEventLogStorage, instance.event_log_storage)
    with storage.index_connection() as db:
        tags = AssetEventTagsTable
        db.execute(tags.delete().where(tags.c.event_id.in_(sqlalchemy.select(events.c.id).where(chosen))))
        db.execute(events.update().where(chosen).values(asset_key=None, partition=None))
    storage.wipe_asset_cached_status(key)


def adopt_run(context: dg.SensorEvaluationContext, run: dg.DagsterRun, created: float | None = None) -> None:
    """Give a run the sensor's code location, without which the UI cannot execute it again.

    Nothing else may be writing to the run.
    """
    if not (context.code_location_origin and context.repository_name):
        return
    repository = RemoteRepositoryOrigin(context.code_location_origin, context.repository_name)
    adopted = run.with_job_origin(repository.get_job_origin(run.job_name))
    values: dict[str, Any] = {"run_body": dg.serialize_value(adopted)}
    if created:
        values["create_timestamp"] = datetime.fromtimestamp(created, UTC)
    with cast(SqlRunStorage, context.instance.run_storage).connect() as db:
        db.execute(RunsTable.update().where(RunsTable.c.run_id == run.run_id).values(values))
    context.instance.add_run_tags(run.run_id, adopted.tags_for_storage())


def has_open_backfill(instance: dg.DagsterInstance) -> bool:
    return bool(instance.get_backfills(BulkActionsFilter(statuses=[BulkActionStatus.REQUESTED]), limit=1))


def tag_backfill(instance: dg.DagsterInstance, name: str, tags: dict[str, str]) -> bool:
    """Whether the backfill has ended and has these tags. A change that the daemon or a user makes meanwhile wins."""
    backfills, is_it = BulkActionsTable, BulkActionsTable.c.key == name
    with cast(SqlRunStorage, instance.run_storage).connect() as db:
        body = db.execute(sqlalchemy.select(backfills.c.body).where(is_it)).scalar()
        if body is None:
            return True
        backfill = dg.deserialize_value(body, PartitionBackfill)
        if tags.items() <= backfill.tags.items():
            return backfill.status in BULK_ACTION_TERMINAL_STATUSES
        tagged = dg.serialize_value(backfill._replace(tags={**backfill.tags, **tags}))
        db.execute(backfills.update().where(is_it, backfills.c.body == body).values(body=tagged))
    return False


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
