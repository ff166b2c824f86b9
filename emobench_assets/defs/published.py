"""What people open: the snapshot and the report."""

import dagster as dg

from emobench_assets.defs import tables
from emobench_assets.defs.code_versions import code_version
from emobench_assets.defs.table_asset import TABLE_ASSETS, making_tables
from emobench_assets.files.writing import write_text
from emobench_assets.report.viewer_links import viewer_origin
from emobench_assets.store.damage import read_marker
from emobench_assets.store.digests import digest
from emobench_assets.store.home import Home
from emobench_assets.store.warehouse import Warehouse

_OPTIONS = {"group_name": tables.OVERVIEW, "required_resource_keys": {"home"}}
_REPORT_STAMP = "cache/report-stamp"


@dg.asset(deps=list(TABLE_ASSETS), kinds={"duckdb"}, code_version="1", **_OPTIONS)  # type: ignore[call-overload, untyped-decorator]
def snapshot(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
    """emobench.duckdb: a read-only copy of every table, which anyone may hold open while runs go on."""
    home = context.resources.home
    with making_tables(home):
        state = Warehouse(home).publish([own.table for own in TABLE_ASSETS.values()])
    metadata = {"path": dg.MetadataValue.path(home.snapshot), "bytes": home.snapshot.stat().st_size}
    return dg.MaterializeResult(metadata=metadata, data_version=dg.DataVersion(state))


def _write_report(home: Home) -> None:
    from emobench_assets.report.page import write_report

    write_report(home, home.report)


_REPORT_VERSION = code_version(_write_report)


@dg.asset(deps=[snapshot], code_version=_REPORT_VERSION, **_OPTIONS)  # type: ignore[call-overload, untyped-decorator]
def report(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
    """report.html: the findings, charts and tables in one file that opens with no network."""
    home = context.resources.home
    with making_tables(home):
        stamp = _report_stamp(home)
        _write_report(home)
        write_text(home.root / _REPORT_STAMP, stamp)
    return dg.MaterializeResult(
        metadata={"path": dg.MetadataValue.path(home.report)}, data_version=dg.DataVersion(stamp)
    )


def report_is_stale(home: Home) -> bool:
    return not home.report.exists() or read_marker(home.root / _REPORT_STAMP) != _report_stamp(home)


def _report_stamp(home: Home) -> str:
    return digest(_REPORT_VERSION, Warehouse(home).published_state(), viewer_origin(home))
