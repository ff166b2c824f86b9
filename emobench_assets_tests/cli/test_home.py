"""Adding data, and keeping a home: rebuild, status, remove, move, doctor."""

import io
import json
import shutil
import subprocess
import sys
import zipfile

import pytest

from emobench_assets.media.synthetic import write_clip
from emobench_assets_tests.support.tables import TABLES
from emobench_assets_tests.support.user import MODEL

TEXT = ("--modalities", "text")


def everything(user):
    return {name: user.sql(f"FROM {name} ORDER BY ALL") for name in TABLES}


def zipped(user, size=2):
    folder = user.write_dataset(size=size)
    (folder / "dataset/MOSI/videos/MOSI").mkdir(parents=True, exist_ok=True)
    for number in range(size):
        write_clip(folder / f"dataset/MOSI/videos/MOSI/clip{number}.mp4")
    archive = shutil.make_archive(user.folder / "bench", "zip", user.folder, "bench")
    shutil.rmtree(folder)
    return archive


def test_adding_again_replaces_only_what_it_brings(user):
    user.write_dataset("SIMS", size=3)
    user.run("data", "add", "emobench-m", zipped(user))
    user.run("data", "add", "emobench-m", zipped(user, size=4))
    assert user.sql("SELECT dataset, count(*), count(clip_hash) FROM annotations GROUP BY 1 ORDER BY 1") == [
        ("MOSI", 4, 4),
        ("SIMS", 3, 0),
    ]


def test_bad_data_changes_nothing(user):
    user.add_dataset(size=2)
    before = (user.home / "data/catalog.json").read_bytes()
    folder = user.write_dataset("SIMS", labels=("neutral", "joyful"))
    archive = shutil.make_archive(user.folder / "bad", "zip", folder)
    assert (
        "bad.zip/benchmark_json/SIMS.json, record 2"
        in user.run("data", "add", "emobench-m", archive, status=2).err
    )
    with zipfile.ZipFile(archive, "w") as escaping:
        escaping.writestr("../../../../outside.txt", "x")
    assert "outside" in user.run("data", "add", "emobench-m", archive, status=2).err
    assert "does not exist" in user.run("data", "add", "emotionbench", "nowhere", status=2).err
    assert (user.home / "data/catalog.json").read_bytes() == before
    assert list(user.home.glob("data/clips/*")) == list(user.folder.rglob("outside.txt")) == []


@pytest.mark.slow
def test_the_journal_and_data_alone_give_every_table_again_wherever_they_are_moved(user, server, monkeypatch):
    user.run("data", "add", "emobench-m", zipped(user))
    user.ask(server, "--limit", 1)
    user.ask(server, "--control", "--repeat", 2)
    before, calls = everything(user), len(server.calls)

    restored = user.folder / "restored"
    for name in ("journal", "data"):
        shutil.copytree(user.home / name, restored / name)
    shutil.rmtree(user.home)
    user.home = restored
    monkeypatch.setenv("EMOBENCH_HOME", str(restored))
    user.run("rebuild")
    assert (everything(user), len(server.calls)) == (before, calls)

    user.home = restored.rename(user.folder / "moved")
    monkeypatch.setenv("EMOBENCH_HOME", str(user.home))
    user.run("run", "--model", MODEL)
    assert len(server.calls) == calls + 1 and server.calls[-1].pictures


def test_rebuild_mends_a_damaged_warehouse(user):
    user.run("data", "add", "emobench-m", user.write_dataset())
    next(user.home.glob("warehouse/*.duckdb")).write_bytes(b"damaged" * 2000)
    # Until something is stale, no command opens the file.
    user.add_dataset("SIMS", size=2)
    assert "emobench rebuild" in user.run("status", status=1).err
    user.run("rebuild")
    assert user.sql("SELECT count(*) FROM annotations") == [(6 + 2,)]


def test_removing_asks_first_and_leaves_no_row(user, server, monkeypatch):
    user.add_dataset(size=2)
    user.ask(server, *TEXT)
    user.ask(server, *TEXT, "--round", "second")
    monkeypatch.setattr(sys, "stdin", io.StringIO("\ny\n"))
    remove = ("remove", "--model", MODEL, "--round", "second")
    assert "with 2 replies" in user.run(*remove, status=1).err
    assert user.sql("SELECT DISTINCT round FROM drift") == [("second",)]
    user.run(*remove)
    assert (
        user.sql("SELECT DISTINCT round FROM predictions") == [("initial",)] and user.sql("FROM drift") == []
    )
    user.configure(models=[{"name": MODEL, "platform": "openai"}])
    user.run("remove", "--model", MODEL, "--yes")
    assert MODEL not in str(everything(user))


def test_doctor_names_what_is_missing_and_how_to_mend_it(user, monkeypatch):
    assert "does not exist yet" in user.run("doctor").out
    user.add_dataset(size=2)
    user.configure(models=[{"name": "m", "platform": "anthropic"}])
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-0123456789")
    report = user.run("doctor", status=1).out
    problems = [line for line in report.splitlines() if line.startswith("PROBLEM")]
    assert "2 of 2 clips are missing" in problems[0] and "ANTHROPIC_API_KEY" in problems[1]
    assert "OPENAI_API_KEY is set" in report


def test_sql_keeps_text_as_text_and_loads_no_heavy_library(user):
    assert "no home" in user.run("sql", "SELECT 1", status=2).err
    user.run("data", "add", "emobench-m", user.write_dataset())
    query = "SELECT '=1+1' AS a, chr(27) || '[31m<b>|' AS a, 1.50 AS d, 'nan'::DOUBLE AS n, [1, 2] AS l"
    assert json.loads(user.run("sql", query, "--format", "json").out) == [
        {"a": "=1+1", "a_2": "\x1b[31m<b>|", "d": 1.5, "n": None, "l": [1, 2]}
    ]
    assert "\x1b" not in user.run("sql", query).out
    assert "\n'=1+1," in user.run("sql", query, "--format", "csv").out
    assert r"&lt;b&gt;\|" in user.run("sql", query, "--format", "markdown").out
    assert "annotations" in user.run("sql", "FROM anotations", status=2).err
    assert "read-only" in user.run("sql", "DELETE FROM annotations", status=2).err
    for args in (["sql", "SELECT count(*) FROM annotations"], ["--help"], ["run", "--help"]):
        command = [sys.executable, "-X", "importtime", "-m", "emobench_assets", *args]
        imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        assert not {"torch", "dagster", "polars"} & {
            line.split("|")[-1].strip() for line in imports.splitlines()
        }


@pytest.mark.parametrize("command", [["sql", "SELECT 1"], ["status"], ["rebuild"], ["run", "--model", "m"]])
def test_every_command_refuses_a_later_format(user, command):
    user.home.mkdir()
    (user.home / "format.json").write_text('{"format": 99}')
    assert "Upgrade emobench" in user.run(*command, status=2).err
    assert [path.name for path in user.home.iterdir()] == ["format.json"]
