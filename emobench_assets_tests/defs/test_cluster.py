"""Several machines, played by processes on this one, with a real Redis and a real PostgreSQL."""

import json
import os
import re
import signal
import subprocess
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import dagster as dg
import pytest
from dagster._core.remote_origin import RegisteredCodeLocationOrigin

from emobench_assets.defs.instance import open_instance
from emobench_assets.defs.run_history import settle_runs
from emobench_assets.errors import InputError
from emobench_assets.settings import Cluster, load_settings
from emobench_assets.store.home import Home
from emobench_assets.workspace import Workspace
from emobench_assets_tests.conftest import ROOT, lacking
from emobench_assets_tests.support.services import PASSWORD, find, free_port, missing, running_services
from emobench_assets_tests.support.user import answer_anything, wait_for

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
    files = Home.open().root.glob("journal/**/*.jsonl")
    entries = [json.loads(line) for path in files for line in path.read_text().splitlines()]
    return [entry for entry in entries if entry.get("kind") == "reply"]


def execute(name, **options):
    """Run one of the jobs in `cluster_jobs`, on the home's instance."""
    module = "emobench_assets_tests.support.cluster_jobs"
    job = dg.build_reconstructable_job(module, name, reconstructor_working_directory=str(ROOT))
    with open_instance(Home.open()) as instance:
        return dg.execute_job(job, instance, **options)


def steps(events):
    return {event.step_key for event in events}


def failures(result):
    return {
        event.step_key: event.step_failure_data.user_failure_data.description
        for event in result.get_step_failure_events()
    }


def places(result):
    """For each step that ran, the process and thread that it recorded."""
    outputs = [event for event in result.all_events if event.is_successful_output]
    return {event.step_key: event.step_output_data.metadata["place"].value for event in outputs}


def start_redis(user, port, *options):
    """A Redis that one test may stop or set up in its own way."""
    log = user.folder / "redis.log"
    with log.open("w") as file:
        process = user.start(
            *("--bind", "127.0.0.1", "--port", port, "--save", "", *options),
            program=[find("redis-server")],
            stdout=file,
        )
    wait_for(lambda: "Ready to accept" in log.read_text(), what="Redis to start")
    return process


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
    assert events
    taken = Counter(step for log in logs for step in re.findall(r"(\w+)\[\w+\]: started", log.read_text()))
    assert taken == {"ask_api": 3}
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
    assert "20 new replies at an unknown cost; 0 reused" in run.err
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
    # The UI can execute it again only if it has a code location.
    origin = RegisteredCodeLocationOrigin("emobench")
    with open_instance(Home.open()) as instance:
        context = dg.SensorEvaluationContext(
            None, repository_name="__repository__", instance=instance, code_location_origin=origin
        )
        settle_runs(context, Workspace.open())
        (cancelled,) = instance.get_runs()
    assert (cancelled.status.value, cancelled.remote_job_origin.location_name) == ("CANCELED", "emobench")

    start_run().kill()
    wait_until_stopped(2)

    start_run()
    os.killpg(worker.pid, signal.SIGINT)
    assert worker.wait(120) == 0
    wait_until_stopped(3)
    assert "Traceback" not in log.read_text()


@pytest.mark.slow
def test_steps_run_where_they_belong_with_skips_failures_and_resuming(cluster, user):
    start_workers(user, "api")
    # The skip has a run of its own: after one, Dagster resumes no other instance of that mapped step.
    skipping = execute("branches", tags={"names": "nothing answered"})
    assert skipping.success
    assert steps(skipping.get_step_skipped_events()) == {"read[nothing]"}
    assert (user.home / "total").read_text() == "answered"

    first = execute("branches", tags={"names": "refused answered"})
    assert failures(first) == {"ask[refused]": "The key was refused."}
    ran, here = places(first), f"{os.getpid()} {threading.current_thread().name}"
    assert {step for step in ran if ran[step] == here} == {"plan", "read[answered]"}
    assert {step for step in ran if ran[step] != here} == {"ask[answered]"}

    (user.home / "mended").touch()
    with open_instance(Home.open()) as instance:
        from_failure = dg.ReexecutionOptions.from_failure(first.run_id, instance)
    second = execute("branches", reexecution_options=from_failure)
    assert second.success
    assert steps(second.get_step_success_events()) == {"ask[refused]", "read[refused]", "total"}
    assert (user.home / "total").read_text() == "answered refused"


@pytest.mark.slow
def test_each_gpu_step_has_a_fresh_process(cluster, user):
    start_workers(user, "gpu")
    assert len(set(places(execute("on_gpu")).values())) == 3


@pytest.mark.slow
def test_a_step_that_keeps_killing_its_process_fails_alone(cluster, user, monkeypatch):
    monkeypatch.setattr("emobench_assets.defs.cluster.executor.MOST_DEATHS", 1)
    start_workers(user, "api")
    result = execute("deadly")
    assert failures(result) == {"die": "die lost its worker 1 times. See the workers' logs and memory."}
    assert steps(result.get_step_success_events()) == {"on_api"}


@pytest.mark.slow
def test_a_worker_says_why_it_cannot_take_a_step(cluster, user, monkeypatch):
    start_workers(user, "api")
    monkeypatch.setenv("TEST_KEY", "only the coordinator has it")
    assert failures(execute("with_key"))["use_key"].endswith(": TEST_KEY is not set.")
    monkeypatch.setattr("emobench_assets.defs.cluster.executor.version", lambda package: "99.0")
    assert (
        f"it has emobench {version('emobench')} and the run 99.0" in failures(execute("one_step"))["on_api"]
    )


@pytest.mark.slow
def test_celerys_own_variables_are_ignored(cluster, user, monkeypatch):
    nowhere = f"redis://127.0.0.1:{free_port()}/0"
    for name in ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND"):
        monkeypatch.setenv(f"CELERY_{name}", nowhere)
    start_workers(user, "api")
    assert execute("one_step").success


@pytest.mark.slow
def test_a_step_is_sent_again_when_redis_comes_back_empty(cluster, user, monkeypatch):
    port = free_port()
    redis = start_redis(user, port)
    monkeypatch.setenv("EMOBENCH_BROKER_URL", f"redis://127.0.0.1:{port}/0")
    (log,) = start_workers(user, "api").values()

    def restart_redis():
        wait_for((user.home / "begun").exists)
        redis.kill()
        redis.wait()
        wait_for(lambda: ": stopped." in log.read_text(), seconds=30, what="the worker to stop")
        start_redis(user, port)

    with ThreadPoolExecutor() as pool:
        restart = pool.submit(restart_redis)
        assert execute("endless_at_first").success
        restart.result()


@pytest.mark.slow
def test_tls_checks_the_certificate_and_the_host_name(services, user, monkeypatch):
    from kombu.exceptions import OperationalError

    from emobench_assets.defs.cluster.broker import celery_app

    def connect(address):
        with celery_app(address).connection_for_write() as connection:
            return connection.ensure_connection(max_retries=0).connected

    request = "req -x509 -newkey ed25519 -nodes -keyout key -out cert -subj /CN=test"
    names = "-addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), *names.split()], check=True, capture_output=True)
    port = free_port()
    start_redis(
        user, 0, *f"--tls-port {port} --tls-cert-file cert --tls-key-file key --tls-auth-clients no".split()
    )

    with pytest.raises(OperationalError, match="certificate verify failed"):
        connect(f"rediss://127.0.0.1:{port}/0")
    assert connect(f"rediss://127.0.0.1:{port}/0?ssl_ca_certs=cert")
    with pytest.raises(OperationalError, match="Hostname mismatch"):
        connect(f"rediss://localhost:{port}/0?ssl_ca_certs=cert")
    monkeypatch.setenv("SSL_CERT_FILE", "cert")
    assert connect(f"rediss://127.0.0.1:{port}/0")
    with pytest.raises(OperationalError, match="Hostname mismatch"):
        connect(f"rediss://localhost:{port}/0")


@pytest.mark.slow
def test_a_queue_that_no_worker_serves_is_named(cluster, user, server, monkeypatch):
    monkeypatch.setattr("emobench_assets.defs.cluster.executor.PATIENCE_SECONDS", 0)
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
