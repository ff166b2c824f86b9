"""The home's own report.html, which is written again when the snapshot or the report's code has changed."""

from functools import cache

from emobench_assets.files.writing import write_text
from emobench_assets.results.code_versions import code_version
from emobench_assets.store.damage import read_marker
from emobench_assets.store.digests import digest
from emobench_assets.store.home import Home
from emobench_assets.store.warehouse import Warehouse, making_tables
from emobench_assets.views.viewer_links import viewer_origin

_STAMP = "cache/report-stamp"


def update_report(home: Home) -> str:
    """Returns the stamp of what it was made from."""
    with making_tables(home):
        stamp = _stamp(home)
        if report_is_stale(home):
            _write(home)
            write_text(home.root / _STAMP, stamp)
    return stamp


def report_is_stale(home: Home) -> bool:
    return not home.report.exists() or read_marker(home.root / _STAMP) != _stamp(home)


@cache
def report_version() -> str:
    return code_version(_write)


def _write(home: Home) -> None:
    from emobench_assets.views.report.page import write_report

    write_report(home, home.report)


def _stamp(home: Home) -> str:
    return digest(report_version(), Warehouse(home).published_state(), viewer_origin(home))
