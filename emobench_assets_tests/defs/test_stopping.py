"""Ending the processes that the UI has started."""

import subprocess
import sys

import psutil

from emobench_assets.defs import dagster_services

DEAF = """
import signal, sys, time
signal.signal(signal.SIGINT, signal.SIG_IGN)
with open(sys.argv[1], "w") as file:
    print(flush=True)
    time.sleep(float(sys.argv[2]))
    file.write("reply")
time.sleep(600)
"""


def test_a_process_is_killed_only_once_it_has_closed_the_journal(tmp_path, monkeypatch):
    monkeypatch.setattr(dagster_services, "_SECONDS_TO_END", 0)
    monkeypatch.setattr(dagster_services, "_SECONDS_TO_STOP", 0)
    (journal := tmp_path / "journal").mkdir()
    files = {journal / "replies.jsonl": 1, tmp_path / "other": 600}
    processes = [
        psutil.Popen([sys.executable, "-c", DEAF, file, str(seconds)], stdout=subprocess.PIPE)
        for file, seconds in files.items()
    ]
    for process in processes:
        with process.stdout:
            process.stdout.readline()
    dagster_services._stop(set(processes), journal)
    assert [process.wait(30) for process in processes] == [-9, -9]
    assert [file.read_text() for file in files] == ["reply", ""]
