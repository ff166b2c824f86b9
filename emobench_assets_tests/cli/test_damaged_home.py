"""Whole commands on a home that is damaged or read-only."""

import ctypes
import json
import os
import shutil
import subprocess
import sys
from unittest import mock

import polars as pl
import pytest

from emobench_assets.defs.instance import open_instance, prepare_instance
from emobench_assets.defs.instance_files import DATABASES, damaged_databases
from emobench_assets.errors import InputError
from emobench_assets.store.home import Home
from emobench_assets.store.warehouse import Warehouse
from emobench_assets_tests.support import dagster_ui
from emobench_assets_tests.support.user import MODEL, state_of

EACH_COMMAND = """
import contextlib, io, json, sys
from emobench_assets.cli import doctor
from emobench_assets.cli.main import main
doctor.is_installed = lambda *modules: False
results = []
for command in json.loads(sys.argv[1]):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        results.append((main(command), out.getvalue(), err.getvalue()))
print(json.dumps(results))
"""


def obey_permissions():
    """Root does only once CAP_DAC_OVERRIDE (1) is out of its bounding set (PR_CAPBSET_DROP, 24)."""
    if os.geteuid() == 0:
        assert ctypes.CDLL(None).prctl(24, 1, 0, 0, 0) == 0


@pytest.fixture
def asked(user, lab, monkeypatch):
    """Two rounds of two replies, and no tables yet."""
    # Importing torch takes most of doctor's time.
    monkeypatch.setattr("emobench_assets.cli.doctor.is_installed", lambda *modules: False)
    user.add_dataset(size=2)
    user.write_clips(2)
    lab.ask()
    lab.ask(round="second")
    return lab


@pytest.mark.slow
def test_a_read_only_home_can_be_read_and_says_that_it_is_behind(user, asked):
    user.run("status")
    asked.ask(round="third")
    for path in (user.home, *user.home.rglob("*")):
        path.chmod(0o555)
    before = {path: state for path, state in state_of(user.home).items() if "dagster" not in path.parts}
    readers = [
        ["status", "--format", "csv"],
        ["sql", "SELECT count(*) FROM predictions", "--format", "csv"],
        ["compare", f"{MODEL}@initial", f"{MODEL}@second"],
        ["export", "out.csv", "--table", "metrics"],
        ["report", "--output", "out.html"],
    ]
    command = [
        sys.executable,
        "-c",
        EACH_COMMAND,
        json.dumps([*readers, ["doctor"], ["rebuild"], ["report"]]),
    ]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=obey_permissions)
    assert done.returncode == 0, done.stderr
    *read, doctor, rebuild, report = json.loads(done.stdout)
    assert [(status, "may be behind" in err) for status, _, err in read] == [(0, True)] * len(readers), read
    assert ",second,text,custom,MOSI,done,2,2," in read[0][1] and read[1][1].endswith("\n4\n")
    assert (
        "accuracy" in (user.folder / "out.csv").read_text()
        and "MOSI" in (user.folder / "out.html").read_text()
    )
    assert doctor[0] == 0 and "read-only" in doctor[1] and "behind" in doctor[1], doctor
    assert [(status, "is read-only" in err) for status, _, err in (rebuild, report)] == [(2, True)] * 2
    assert before.items() <= state_of(user.home).items()


def test_lost_data_or_a_lost_journal_stops_the_commands_until_it_is_back(user, asked):
    shutil.rmtree(user.home / "data")
    assert "catalog.json is missing" in user.run("rebuild", status=1).err
    assert "PROBLEM damage" in user.run("doctor", status=1).out
    user.add_dataset(size=2)
    assert ",done,2,2," in user.run("status", "--format", "csv").out
    shutil.rmtree(user.home / "journal")
    assert "journal is missing" in user.run("run", status=1).err
    assert "journal is missing" in dagster_ui.failed_steps(dagster_ui.launch())["plan_calls"]
    assert len(asked.server.calls) == 4


def test_dagsters_databases_are_made_again(lab, caplog):
    folder = lab.home.root / "dagster"
    prepare_instance(lab.home)
    runs, events, schedules = (folder / name for name in DATABASES)
    sound = shutil.copytree(folder, lab.home.root / "sound")
    for name in DATABASES:
        for damage in (lambda p: p.write_bytes(b"junk" * 99), lambda p: p.write_bytes(b""), os.unlink):
            damage(folder / name)
            assert damaged_databases(folder) == [folder / name]
            shutil.copy(sound / name, folder / name)
    runs.write_bytes(b"junk" * 99)
    kept = schedules.stat().st_ino
    with open_instance(lab.home) as instance:
        assert instance.get_runs() == []
    assert f"{runs} is missing or damaged" in caplog.text
    assert (
        damaged_databases(folder, every_page=True) == []
        and schedules.stat().st_ino == kept
        and events.exists()
    )


def test_damage_deep_in_a_database_stops_no_command_and_is_gone_when_the_ui_starts(user, asked, monkeypatch):
    prepare_instance(asked.home)
    runs = user.home / "dagster" / DATABASES[0]
    with runs.open("r+b") as file:
        file.seek(4096)
        file.write(b"\xff" * 4096 * 3)
    assert str(runs) in user.run("doctor", status=1).out
    user.run("status")
    monkeypatch.setattr("emobench_assets.cli.ui.viewer_beside", mock.Mock(side_effect=KeyboardInterrupt))
    assert f"{runs} is missing or damaged" in user.run("ui", "--port", 0).err
    with open_instance(asked.home) as instance:
        assert instance.get_runs() == []


def test_a_path_that_dagster_cannot_use_is_named_as_the_cause(tmp_path):
    home = Home(tmp_path / "what?")
    home.prepare()
    with pytest.raises(InputError, match=r'under a path with "\?"\. Rename'):
        prepare_instance(home)
    assert list(tmp_path.iterdir()) == [home.root]


def test_ctrl_c_while_a_table_is_written_is_a_stop_and_no_damage(user, asked, monkeypatch):
    class Stopping:
        """A frame that DuckDB is reading when the signal comes."""

        is_registered = False

        def __arrow_c_stream__(self, requested_schema=None):
            if self.is_registered:
                raise KeyboardInterrupt
            return pl.DataFrame({"a": [1]}).__arrow_c_stream__()

    def interrupted(self, *args):
        with self.database.changing() as db:
            db.execute("DELETE FROM internal.stamps")
            rows = Stopping()
            db.register("new_rows", rows)
            rows.is_registered = True
            db.execute("FROM new_rows")

    monkeypatch.setattr(Warehouse, "write", interrupted)
    assert user.run("status", status=1).err.strip().startswith("Stopped.")
