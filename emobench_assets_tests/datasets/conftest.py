import pytest


@pytest.fixture
def no_tables(monkeypatch):
    """The commands leave the tables alone, which takes most of their time."""
    monkeypatch.setattr("emobench_assets.cli.shared.tables.refresh_tables", lambda *_, **__: None)
    monkeypatch.setattr("emobench_assets.cli.shared.summary.print_results", lambda *_: None)
