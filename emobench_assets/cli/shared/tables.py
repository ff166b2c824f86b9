"""Bringing the tables up to date at the end of a command."""

from emobench_assets.store.fingerprint import is_fresh
from emobench_assets.store.home import Home


def refresh_tables(home: Home, with_report: bool = False) -> None:
    """Where nothing is stale, the code that makes tables is not even loaded."""
    if not is_fresh(home):
        from emobench_assets.results.refresh import refresh
        from emobench_assets.workspace import Workspace

        refresh(Workspace(home))
    if with_report:
        from emobench_assets.views.report.home_report import update_report

        update_report(home)
