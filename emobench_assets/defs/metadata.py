"""What the UI shows of a table: its schema, and for each partition a row count, a preview and headline scores."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import dagster as dg
import polars as pl

from emobench_assets.defs.partitions import ONE_RUN, partitions_of
from emobench_assets.evaluation.data import STARTER
from emobench_assets.evaluation.freshness import code_version
from emobench_assets.evaluation.headlines import Headlines
from emobench_assets.files.markup import markdown_table
from emobench_assets.store.table import STARTER_NOTE, Table
from emobench_assets.store.warehouse import Rows

_PREVIEW_ROWS = 5
_PREVIEW_COLUMNS = 14
_PREVIEW_CHARACTERS = 60


def table_options(table: Table, group: str) -> dict[str, Any]:
    """The arguments that make an asset, or one output of a multi-asset, the warehouse table of its name."""
    columns = [dg.TableColumn(column.name, column.type, column.comment) for column in table.columns]
    return {
        "description": table.comment,
        "group_name": group,
        "kinds": {"duckdb"},
        "io_manager_key": "warehouse",
        "code_version": code_version(),
        "metadata": {"dagster/column_schema": dg.TableSchema(columns), "dagster/table_name": table.name},
    }


def table_asset(
    table: Table, group: str, partitions: dg.PartitionsDefinition | None = None, deps: Sequence[str] = ()
) -> Callable[[Callable[..., Rows]], dg.AssetsDefinition]:
    """`dg.asset` for a table. A backfill of a partitioned one is a single run."""
    # Dagster calls this setting beta here, and warns at each import; the version is pinned to a tested range.
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
        decorator: Callable[[Callable[..., Rows]], dg.AssetsDefinition] = dg.asset(
            partitions_def=partitions,
            backfill_policy=ONE_RUN if partitions else None,
            deps=deps,
            **table_options(table, group),
        )
    return decorator


def shown(
    context: dg.AssetExecutionContext, table: Table, rows: Rows, headlines: Headlines | None = None
) -> Rows:
    """Attach the metadata, and pass the rows on."""
    key = dg.AssetKey(table.name)
    if context.assets_def.partitions_def is None:
        context.add_asset_metadata(_describe(rows.frame, headlines), key)
        return rows
    frames = rows.frame.partition_by(table.partition_by, as_dict=True)
    keys = context.partition_keys
    for partition_key, partition in zip(keys, partitions_of(keys), strict=True):
        context.add_asset_metadata(
            _describe(frames.get(partition, table.frame()), headlines), key, partition_key
        )
    return rows


def _describe(frame: pl.DataFrame, headlines: Headlines | None) -> dict[str, Any]:
    head = frame[:_PREVIEW_ROWS, :_PREVIEW_COLUMNS]
    preview = markdown_table(head.columns, [[_cell(value) for value in row] for row in head.rows()])
    metadata = {"dagster/row_count": frame.height, "preview": dg.MetadataValue.md(preview)}
    if "edition" in frame.columns and STARTER in frame["edition"]:
        metadata["note"] = STARTER_NOTE
    return {**metadata, **(headlines(frame) if headlines and frame.height else {})}


def _cell(value: object) -> str:
    text = "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
    return text if len(text) <= _PREVIEW_CHARACTERS else text[: _PREVIEW_CHARACTERS - 1] + "…"
