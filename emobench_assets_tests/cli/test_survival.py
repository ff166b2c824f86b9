"""Never lose a reply: kills, Ctrl-C, two runs at once, and readers in the way."""

import signal
import subprocess
import sys
import threading
from collections import Counter

import pytest

from emobench_assets.defs import sensors
from emobench_assets_tests.support.dagster_ui import instance, sense
from emobench_assets_tests.support.lab import PRICE, entry
from emobench_assets_tests.support.user import MODEL, wait_for

WORKERS = 4
SIZE = 40
FLAGS = ("--modalities", "text", "--max-workers", WORKERS)


def hold_after(server, count):
    """Let `count` requests through, and hold the others until the returned event is set."""
    release = threading.Event()
    server.fault = lambda call: (len(server.calls) > count and release.wait(120) and None) or None
    return release


@pytest.mark.slow
def test_a_run_killed_at_each_stage_is_completed_by_the_next(user, server):
    user.add_dataset(size=SIZE)
    server.latency = 0.05
    stages = [
        lambda: any(user.home.glob("*dagster*")),
        lambda: len(server.calls) >= SIZE // 2,
        lambda: any(user.home.glob("warehouse/*.duckdb")),
    ]
    for reached in stages:
        process = user.start(*user.run_command(server), *FLAGS)
        wait_for(reached)
        process.kill()
        process.wait()
    user.ask(server, *FLAGS)
    assert user.sql("SELECT count(*), count(DISTINCT sample_id) FROM predictions WHERE status = 'ok'") == [
        (SIZE, SIZE)
    ]
    assert len(server.calls) <= SIZE + WORKERS


@pytest.mark.slow
def test_two_identical_runs_started_together_ask_each_sample_once(user, server):
    user.add_dataset(size=SIZE)
    release = hold_after(server, 0)
    runs = [
        user.start(*user.run_command(server), *FLAGS, stdout=(user.folder / f"{n}.log").open("w"))
        for n in range(2)
    ]
    wait_for(lambda: any("Waiting for another run" in log.read_text() for log in user.folder.glob("*.log")))
    release.set()
    assert [run.wait(180) for run in runs] == [0, 0]
    assert Counter(Counter(call.text for call in server.calls).values()) == {1: SIZE}
    assert user.sql("SELECT count(*) FROM predictions") == [(SIZE,)]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_ctrl_c_stops_a_run_whose_requests_hang_and_says_how_to_resume(user, server, stop):
    user.add_dataset(size=SIZE)
    release = hold_after(server, 10)
    process = user.start(*user.run_command(server), *FLAGS)
    wait_for(lambda: len(server.calls) > 10 and server.most_in_flight == WORKERS)
    process.send_signal(stop)
    output, _ = process.communicate(timeout=60)
    release.set()
    assert process.returncode == 1
    assert "the same command resumes" in output and "Traceback" not in output
    user.ask(server, *FLAGS)
    assert len(server.calls) <= SIZE + WORKERS


@pytest.mark.slow
def test_ctrl_c_stops_models_that_are_in_step_and_keeps_their_replies(user, server):
    user.add_dataset(size=SIZE)
    user.configure(models=[entry(server, name, price=PRICE, max_workers=1) for name in "ab"])
    release = hold_after(server, 10)
    process = user.start("run", "--max-cost", 5)
    wait_for(lambda: len(server.calls) > 10)
    process.send_signal(signal.SIGINT)
    output, _ = process.communicate(timeout=60)
    release.set()
    assert process.returncode == 1 and "the same command resumes" in output and "Traceback" not in output
    user.run("run", "--max-cost", 5)
    assert 2 * SIZE < len(server.calls) <= 2 * SIZE + 2


def test_a_run_succeeds_while_another_process_holds_the_snapshot_open(user, server):
    user.add_dataset(size=4)
    user.ask(server, *FLAGS, "--limit", 1)
    hold = "import duckdb, sys; db = duckdb.connect(sys.argv[1], read_only=True); print(flush=True); input()"
    command = [sys.executable, "-c", hold, user.home / "emobench.duckdb"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
        reader.stdout.readline()
        user.ask(server, *FLAGS)
        reader.communicate(b"\n")
    assert user.sql("SELECT model, count(*) FROM predictions GROUP BY 1") == [(MODEL, 4)]


@pytest.mark.slow
def test_a_local_run_waits_for_another_until_that_is_killed_and_an_api_run_never_does(user, server):
    user.add_dataset(size=SIZE)
    local = ["run", "--model", "HuggingFaceTB/SmolLM2-135M-Instruct", "--platform", "local", "--constrained"]
    process = user.start(*local, *FLAGS, "--batch-size", 1)
    wait_for(lambda: any(user.home.glob("journal/**/*.jsonl")) or process.poll() is not None, 600)
    assert process.poll() is None, process.stdout.read()
    process.send_signal(signal.SIGSTOP)
    user.ask(server, *FLAGS)
    log = user.folder / "second.log"
    second = user.start(*local, *FLAGS, stdout=log.open("w"))
    wait_for(lambda: "Waiting for another run that has a local model loaded" in log.read_text())
    process.kill()
    process.wait()
    assert second.wait(600) == 0
    sense(sensors.home_partitions)
    with instance() as opened:
        assert [run.status.value for run in opened.get_runs()] == ["SUCCESS", "SUCCESS", "FAILURE"]
    assert user.sql(
        "SELECT count(*) FROM predictions WHERE variant = 'text,constrained' AND status = 'ok'"
    ) == [(SIZE,)]
