"""What a release stored opens whole, gives the same figures, and is not bought again.

These tests use only commands, SQL and the stored files, so that they hold through any change to the code.
"""

import json
import re
import runpy

import httpx2
import pytest

from emobench_assets_tests.frozen.homes import FORMATS, HERE, commands_of, figures_of, thaw
from emobench_assets_tests.support.user import MODEL, state_of

pytestmark = pytest.mark.from_nothing
each_home = pytest.mark.parametrize("name", FORMATS)
PAIRS = {
    "format_1": (f"{MODEL}@first", f"{MODEL}@second", "--variant-a", "text"),
    "format_2": ("claude", "gemini"),
    "format_3": (MODEL, "theirs"),
}


def entries(home):
    paths = sorted(home.glob("journal/*/*/*/*.jsonl"))
    return [json.loads(line) for path in paths for line in path.read_text().splitlines()]


def comparable(row):
    """A column of JSON counts by what it says."""
    return [
        json.dumps(json.loads(value), sort_keys=True)
        if isinstance(value, str) and value[:2] == '{"'
        else value
        for value in row
    ]


def in_order(rows):
    """By floats last, where a difference within the tolerance cannot reorder distinct rows."""
    return sorted(
        map(comparable, rows),
        key=lambda row: [(isinstance(v, float), f"{v:.6f}" if isinstance(v, float) else str(v)) for v in row],
    )


def close(value):
    return pytest.approx(value, rel=1e-9, abs=1e-9, nan_ok=True) if isinstance(value, float) else value


def assert_frozen_figures(user, name, but=None):
    for frozen in (own for own in figures_of(name) if own["table"] != but):
        table = frozen["table"]
        columns = {column: kind for column, kind, *_ in user.sql(f"DESCRIBE {table}")}
        # A later version may add columns, and rows for further metrics.
        assert frozen["columns"].items() <= columns.items(), table
        chosen = f"SELECT {', '.join(map(json.dumps, frozen['compared']))} FROM {table}"
        if (column := {"metrics": "metric", "drift": "measure"}.get(table)) and frozen["rows"]:
            metrics = {row[frozen["compared"].index(column)] for row in frozen["rows"]}
            chosen += f" WHERE {column} IN {tuple(metrics)}"
        rows = user.sql(f"SET TimeZone = 'UTC'; SELECT to_json(whole) FROM ({chosen}) whole")
        found = in_order(json.loads(row).values() for (row,) in rows)
        assert found == [list(map(close, row)) for row in in_order(frozen["rows"])], (
            table,
            frozen["compared"],
        )


def test_between_them_the_homes_hold_every_kind_of_entry():
    stored = [entry for name in FORMATS for entry in entries(HERE / name / "home")]
    assert {entry["kind"] for entry in stored} == {
        *("plan", "reply", "attempt", "failure", "import"),
        *("batch", "batch_state", "copy", "correction"),
    }
    assert {entry.get("role") for entry in stored} >= {"model", "judge", "reader"}
    assert {field for entry in stored for field in entry} >= {"try", "keyed_as", "merged", "robustness"}
    for number, name in enumerate(FORMATS, 1):
        assert json.loads((HERE / name / "home/format.json").read_text()) == {"format": number}


@each_home
def test_a_restored_home_gives_its_figures_and_its_commands_buy_nothing(name, user, server, monkeypatch):
    for service in ("OPENAI", "ANTHROPIC", "GEMINI"):
        monkeypatch.setenv(f"{service}_API_KEY", "test-key")
    thaw(name, user, server)
    before = entries(user.home)
    user.run("rebuild")
    assert_frozen_figures(user, name)

    for command, status in commands_of(name, server):
        user.run(*command, status=status)
        assert server.calls == [], command
    # The data has been added again, from another folder.
    assert_frozen_figures(user, name, but="sources")
    after = entries(user.home)
    assert [entry for entry in before if entry not in after] == []


@each_home
def test_a_home_with_the_releases_own_tables_is_read_and_brought_up_to_date(name, user, server):
    thaw(name, user, server, with_tables=True)
    assert MODEL in user.run("sql", "SELECT model FROM metrics").out
    first = ["--round", "first"] if name == "format_1" else []
    flags = "--dataset", "MOSI", "--model", MODEL, "--variant", "text", *first
    assert user.run("export", "out.json", *flags).out.startswith("Wrote 4")
    assert "MOSI" in user.run("compare", *PAIRS[name]).out
    user.run("status")
    assert_frozen_figures(user, name)
    assert server.calls == []


@each_home
def test_a_home_that_is_only_read_stays_as_it_is(name, user, server, monkeypatch):
    thaw(name, user, server, with_tables=True)
    before = state_of(user.home)
    monkeypatch.setattr(
        "emobench_assets.store.home.Home.is_writable", property(lambda home: home.root != user.home)
    )
    assert MODEL in user.run("sql", "SELECT model FROM metrics").out
    assert MODEL in user.run("pack", "pack.zip", "--model", MODEL).out
    assert state_of(user.home) == before


def test_a_released_pack_merges_into_a_new_home(user):
    user.configure()
    user.run("data", "add", "emobench-m", HERE / "inputs/bench.zip")
    user.run("merge", HERE / "inputs/theirs.zip")
    (frozen,) = (own for own in figures_of("format_3") if own["table"] == "predictions")
    rows = [dict(zip(frozen["compared"], row, strict=True)) for row in frozen["rows"]]
    replies = sorted((row["sample_id"], row["reply"]) for row in rows if row["model"] == "theirs")
    assert replies and user.sql("SELECT sample_id, reply FROM predictions ORDER BY 1") == replies


@pytest.mark.slow
def test_the_viewer_and_the_report_show_a_home_with_the_first_releases_tables(user, server, monkeypatch):
    thaw("format_1", user, server, with_tables=True)
    monkeypatch.setenv("EMOBENCH_TOKEN", "secret")
    (origin,) = re.findall(r"http://[\d.:]+", user.start("view", "--port", 0).stdout.readline())
    with httpx2.Client(base_url=origin, headers={"Authorization": "Bearer secret"}, timeout=120) as client:
        assert "elsewhere" in client.get("/report").raise_for_status().text
        for subject in ("MOSI", "MC-EIU", "smile", "MELD", "PANAS"):
            assert subject in client.get("/").text
            listing = client.get("/samples", params={"dataset": subject}).raise_for_status().text
            first = re.search(r'href="(/sample\?[^"]+)"', listing)[1].replace("&amp;", "&")
            assert subject in client.get(first).raise_for_status().text


def test_the_released_names_of_assets_and_jobs_are_still_there(user):
    defs = runpy.run_module("emobench_assets.definitions")["defs"]
    tables = {frozen["table"] for frozen in figures_of("format_3")}
    others = {"models", "replies", "answers", "judge_replies", "reader_replies", "snapshot", "report"}
    assert tables | others <= {key.to_user_string() for key in defs.resolve_all_asset_keys()}
    assert {job.name for job in defs.resolve_all_job_defs()} >= {
        *("evaluate", "import_inbox", "collect_batches"),
        *("refresh_annotations", "refresh_datasets", "refresh_questionnaires", "refresh_overview"),
    }
