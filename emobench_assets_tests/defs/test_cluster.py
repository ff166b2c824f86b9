"""Several machines, played by processes on this one, with a real Redis and a real PostgreSQL."""

import os
import re
import signal
import threading
from collections import Counter

import pytest

from emobench_assets.errors import InputError
from emobench_assets.settings import Cluster, load_settings
from emobench_assets.store.home import Home
from emobench_assets.store.journal import Journal
from emobench_assets_tests.conftest import lacking
from emobench_assets_tests.support.services import PASSWORD, free_port, missing, running_services
from emobench_assets_tests.support.user import MODEL, answer_anything, wait_for

IN_FLIGHT = 2


@pytest.fixture(scope="module")
def services():
    if absent := missing():
        lacking(f"a cluster needs {', '.join(absent)}")
    with running_services() as running:
        yield running


@pytest.fixture
def cluster(services, user, monkeypatch):
    for name, value in services.environment().items():
        monkeypatch.setenv(name, value)
    user.configure(cluster=None)
    return services


def start_workers(user, *queues):
    """Each worker's process, and the file that has its output."""
    workers = {}
    for number, queue in enumerate(queues):
        log = user.folder / f"worker{number}.log"
        with log.open("w") as file:
            workers[user.start("worker", "--queue", queue, "--concurrency", 1, stdout=file)] = log
    for process, log in workers.items():
        wait_for(
            lambda p=process, f=log: "is ready" in f.read_text() or p.poll() is not None, what="a worker"
        )
        assert process.poll() is None, log.read_text()
    return workers


def stored_replies():
    journal = Journal(Home.open())
    return [e for place in journal.places(MODEL) for e in journal.read(place) if e["kind"] == "reply"]


def stall_after(server, count):
    """Answers `count` calls, and keeps the others waiting until the returned event is set."""
    go_on, turns = threading.Event(), threading.Semaphore(count)

    def answer(prompt):
        if not turns.acquire(blocking=False):
            go_on.wait(120)
        return answer_anything(prompt)

    server.answer = answer
    return go_on


def results(user):
    """The result tables, without what differs between any two runs."""
    tables = {}
    for table in ("predictions", "judgments", "metrics", "responses", "scores", "comparisons"):
        tables[table] = user.sql(f"SELECT COLUMNS(lambda c: c != 'latency') FROM {table} ORDER BY ALL")
        assert tables[table], table
    return tables


@pytest.mark.slow
def test_two_workers_give_the_tables_and_summary_of_one_machine(cluster, user, server, monkeypatch):
    judge = {"name": "judge", "platform": "openkey", "base_url": server.url}
    flags = (
        "--edition starter --dataset MOSI smile --questionnaire PANAS --limit 2 --repeat 2 --modalities text"
    )
    user.configure(cluster={}, judge=judge)
    logs = start_workers(user, "api", "api").values()

    def answer_once_both_work(prompt):
        wait_for(lambda: all("started" in log.read_text() for log in logs), what="both workers")
        return answer_anything(prompt)

    server.answer = answer_once_both_work
    together = user.ask(server, *flags.split())
    tables, calls = results(user), len(server.calls)
    assert f"workers: {calls}/{calls}" in together.err

    database = os.environ["EMOBENCH_POSTGRES_URL"].rpartition("/")[2]
    events = cluster.sql("SELECT step_key, event FROM event_logs", database)
    assert "plan_calls" in dict(events)
    taken = [step for log in logs for step in re.findall(r"(\w+)\S*: started", log.read_text())]
    assert Counter(taken) == {"ask_api": 3, "judge_api": 1}
    written = [path.read_bytes() for path in user.folder.rglob("*") if path.is_file()]
    assert PASSWORD not in repr([events, cluster.sql("SELECT * FROM runs", database), written, together])

    user.home = user.folder / "alone"
    monkeypatch.setenv("EMOBENCH_HOME", str(user.home))
    user.configure(judge=judge)
    assert user.ask(server, *flags.split()).out == together.out
    assert results(user) == tables
    assert len(server.calls) == 2 * calls


@pytest.mark.slow
def test_a_killed_workers_step_is_completed_by_the_other(cluster, user, server):
    user.add_dataset(size=20)
    go_on = stall_after(server, 7)
    workers = start_workers(user, "api", "api")

    def kill_the_busy_one():
        wait_for(lambda: len(server.calls) == 7 + IN_FLIGHT)
        (busy,) = [process for process, log in workers.items() if "started" in log.read_text()]
        os.killpg(busy.pid, signal.SIGKILL)
        busy.wait()
        go_on.set()

    killer = threading.Thread(target=kill_the_busy_one)
    killer.start()
    run = user.ask(server, "--modalities", "text", "--max-workers", IN_FLIGHT)
    killer.join()

    assert "no sign of its worker" in run.err
    assert "20 new replies; 0 from the journal" in run.err
    assert len(server.calls) == 20 + IN_FLIGHT
    assert len({reply["key"] for reply in stored_replies()}) == len(stored_replies()) == 20
    assert user.sql("SELECT count(*) FROM predictions WHERE reply IS NOT NULL") == [(20,)]


@pytest.mark.slow
def test_the_spending_stops_with_the_run_or_the_worker(cluster, user, server):
    user.add_dataset(size=2000)
    server.latency = 0.2
    ((worker, log),) = start_workers(user, "api").items()

    def start_run():
        before = len(server.answered)
        run = user.start(*user.run_command(server), "--modalities", "text", "--max-workers", IN_FLIGHT)
        wait_for(lambda: len(server.answered) > before, what="the first reply")
        return run

    def wait_until_stopped(times):
        wait_for(lambda: log.read_text().count(": stopped.") == times, what="the worker to stop")
        assert len(stored_replies()) == len(server.calls) < 2000

    run = start_run()
    run.send_signal(signal.SIGINT)
    assert "the same command resumes" in run.communicate(timeout=120)[0]
    assert run.returncode == 1
    wait_until_stopped(1)

    start_run().kill()
    wait_until_stopped(2)

    start_run()
    os.killpg(worker.pid, signal.SIGINT)
    assert worker.wait(120) == 0
    wait_until_stopped(3)
    assert "Traceback" not in log.read_text()


@pytest.mark.slow
def test_a_queue_that_no_worker_serves_is_named(cluster, user, server, monkeypatch):
    monkeypatch.setattr("emobench_assets.defs.cluster.dispatch.PATIENCE_SECONDS", 0)
    user.add_dataset()
    run = user.ask(server, "--modalities", "text", status=1)
    assert "error: No worker serves the api queue. Start one with `emobench worker --queue api`." in run.err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variable", "address", "status", "message"),
    [
        ("POSTGRES", "", 2, "EMOBENCH_POSTGRES_URL is not set"),
        ("POSTGRES", "postgresql://u:{secret}@127.0.0.1:{port}/db", 1, "PostgreSQL cannot be used"),
        ("BROKER", "", 2, "EMOBENCH_BROKER_URL is not set"),
        ("BROKER", "redis://:{secret}@127.0.0.1:{port}/0", 1, "Redis cannot be used"),
        ("BROKER", "redis://:{secret}/x@127.0.0.1:{port}/0", 2, "percent-encode"),
    ],
)
def test_a_wrong_address_is_named_without_its_password(
    cluster, user, server, monkeypatch, variable, address, status, message
):
    user.add_dataset()
    monkeypatch.setenv(f"EMOBENCH_{variable}_URL", address.format(secret=PASSWORD, port=free_port()))
    for command in ([*user.run_command(server), "--modalities", "text"], ["worker", "--queue", "api"]):
        error = user.run(*command, status=status).err
        assert message in error
        assert PASSWORD not in error


def test_a_missing_extra_is_named(user, monkeypatch):
    user.configure(cluster={})
    monkeypatch.setattr("emobench_assets.errors.is_installed", lambda *modules: False)
    assert 'needs the "cluster" extra' in user.run("worker", "--queue", "api", status=2).err


def test_a_worker_needs_the_cluster_block(user):
    user.configure()
    assert "has no `cluster:`" in user.run("worker", "--queue", "gpu", status=2).err


@pytest.mark.parametrize("text", ["cluster:\n", "cluster: {}\n"])
def test_an_empty_block_turns_the_cluster_on(user, text):
    home = Home.open(create=True)
    home.settings.write_text(text)
    assert load_settings(home).cluster == Cluster()


def test_an_address_in_the_settings_is_refused_and_not_repeated(user):
    user.configure(cluster={"broker_env": f"redis://:{PASSWORD}@127.0.0.1"})
    with pytest.raises(InputError, match="name of an environment variable") as refusal:
        load_settings(Home.open())
    assert PASSWORD not in str(refusal.value)
