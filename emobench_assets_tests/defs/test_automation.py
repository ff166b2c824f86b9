"""Schedules and sensors, tick by tick, with the runs that they request."""

import json
from datetime import UTC, datetime

import dagster as dg
import pytest
from dagster._core.remote_origin import RegisteredCodeLocationOrigin

from emobench_assets.defs import sensors
from emobench_assets.defs.build import build_definitions
from emobench_assets.defs.instance import open_instance
from emobench_assets.errors import InputError
from emobench_assets.runs import importing
from emobench_assets.store.fingerprint import is_fresh
from emobench_assets.store.home import Home
from emobench_assets_tests.support.dagster_ui import catch_up, colours, entry, execute, materialize, sense
from emobench_assets_tests.support.lab import Lab
from emobench_assets_tests.support.servers import QUOTA
from emobench_assets_tests.support.webhook import webhook

RESULTS = json.dumps([{"video": "a.mp4", "expected_value": "neutral", "predicted_value": "neutral"}])


@pytest.fixture
def instance(user):
    with open_instance(Home.open(create=True)) as opened:
        yield opened


def configure(user, server, names=("a",), settings=None, **schedule):
    entry = {
        "platform": "openkey",
        "base_url": server.url,
        "modalities": ["text"],
        "price": {"input": 100, "output": 0},
    }
    schedule = {"name": "nightly", "cron": "0 3 * * *", "timezone": "Asia/Tokyo", **schedule}
    user.configure(
        models=[{"name": name, **entry} for name in names], schedules=[schedule], **(settings or {})
    )


def tick(instance, day):
    definitions = build_definitions(Home.open())
    when = datetime(2030, 1, day, 18, tzinfo=UTC)
    context = dg.build_schedule_context(instance, when, repository_def=definitions.get_repository_def())
    return definitions.resolve_schedule_def("nightly").evaluate_tick(context).run_requests


def test_paid_work_needs_enabled(user, server, instance):
    configure(user, server)
    schedule = build_definitions(Home.open()).resolve_schedule_def("nightly")
    assert (schedule.default_status.value, schedule.execution_timezone) == ("STOPPED", "Asia/Tokyo")
    assert tick(instance, 1) == [] and "`enabled: true`" in schedule.description


def test_a_bad_cron_line_is_named(user, server):
    configure(user, server, cron="every night")
    with pytest.raises(InputError, match=r'schedule "nightly".*every night'):
        build_definitions(Home.open())


def test_a_repeated_tick_buys_nothing_and_each_round_asks_the_same_subset(user, server, instance):
    configure(user, server, enabled=True, limit=3)
    user.add_dataset(size=9)
    first, again = tick(instance, 1), tick(instance, 1)
    assert [request.run_key for request in first] == [request.run_key for request in again]
    assert execute([*first, *again], "evaluate") == [True, True]
    assert len(server.calls) == 3
    execute(tick(instance, 2), "evaluate")
    assert [call.text for call in server.calls[3:]] == [call.text for call in server.calls[:3]]


def test_a_schedule_asks_under_a_prompt_and_through_robustness(user, server, instance):
    user.configure(
        models=[entry(server, "a", prompt="p", votes=2)],
        prompts={"p": {"system": "Be brief."}},
        schedules=[{"name": "nightly", "cron": "0 3 * * *", "enabled": True, "robustness": True}],
    )
    user.add_dataset(size=2)
    assert execute(tick(instance, 1), "evaluate") == [True]
    assert len(server.calls) == 2 * 2 * 7 and all("Be brief." in call.text for call in server.calls)
    assert Lab(server).sql("SELECT variant, setups FROM robustness") == [("text,prompt=p,votes=2", 7)]


def test_an_unfinished_round_is_completed_and_its_failure_is_posted_once(user, server, instance):
    user.add_dataset(size=4)
    with webhook(statuses=[500]) as (url, posts):
        configure(user, server, names="ab", settings={"webhook": url}, enabled=True)
        server.fault = lambda call: QUOTA if call.model == "a" and "Line 2" in call.text else None
        assert execute(tick(instance, 1), "evaluate") == [False, True]
        for _ in range(3):
            sense(sensors.alerts)
        assert [(post["event"], post["model"], "quota" in post["text"]) for post in posts] == [
            ("failure", "a", True)
        ]
    server.fault = lambda call: None
    assert execute(tick(instance, 2), "evaluate") == [True, True]
    assert [sum(call.model == name for call in server.answered) for name in "ab"] == [4, 8]


def test_a_rounds_cap_holds_over_restarts_and_the_next_round_has_its_own(user, server, instance):
    configure(user, server, enabled=True, max_cost=0.025)
    user.add_dataset(size=9)
    assert execute(tick(instance, 1) * 2, "evaluate") == [False, False]
    assert len(server.calls) == 3
    execute(tick(instance, 2), "evaluate")
    assert len(server.calls) == 6


def test_a_new_model_gets_its_partitions_and_no_call(user, server, instance):
    configure(user, server, names=["acme/o'mni:7b"])
    assert sense(sensors.home_partitions) == []
    assert (instance.get_dynamic_partitions("model"), server.calls) == (["acme/o'mni:7b"], [])


def test_a_dropped_file_is_imported_once_it_is_closed_and_the_tables_follow(user, instance, monkeypatch):
    dropped = user.home / "inbox/acme/omni/MOSI.json"
    dropped.parent.mkdir(parents=True)
    with dropped.open("w") as unfinished:
        assert sense(sensors.inbox) == []
        monkeypatch.setattr(importing, "QUIET_SECONDS", 0)
        assert sense(sensors.inbox) == []
        unfinished.write(RESULTS)
    (user.home / "inbox/m_MOSI.json").write_text(RESULTS[:-9])
    (user.home / "inbox/m_SIMS.json.part").write_text(RESULTS[:-9])
    assert execute(sense(sensors.inbox), "import_inbox") == [True]
    assert sense(sensors.inbox) == []
    assert (user.home / "inbox/imported/acme/omni/MOSI.json").exists()
    assert "m_MOSI.json, line 1" in (user.home / "inbox/refused/m_MOSI.json.reason.txt").read_text()

    assert execute(sense(sensors.stale_tables), "refresh_overview") == [True]
    assert sense(sensors.stale_tables) == [] and is_fresh(Home.open())
    assert user.sql("SELECT model, dataset FROM predictions") == [("acme/omni", "MOSI")]
    assert "acme/omni" in (user.home / "report.html").read_text()


def test_a_models_tables_that_another_models_failure_turned_red_are_made_green_again(user, server, instance):
    user.add_dataset(size=2)
    user.configure(models=[entry(server, "good"), entry(server, "gone")])
    server.models = ["good"]
    user.run("run", "--model", "good")
    catch_up()
    assert not materialize(["replies", "predictions"]).success
    assert colours("predictions") == {"MOSI|good": "FAILED", "MOSI|gone": "FAILED"}
    catch_up()
    assert colours("predictions") == {"MOSI|good": "MATERIALIZED", "MOSI|gone": "FAILED"}


def test_the_tables_follow_a_change_of_judge(user, server, instance):
    user.configure()
    user.ask(server, "--edition", "starter", "--dataset", "smile", "--modalities", "text")
    catch_up()
    assert sense(sensors.stale_tables) == []
    user.configure(judge={"name": "judge", "platform": "openkey", "base_url": server.url})
    assert not is_fresh(Home.open())
    catch_up()
    assert is_fresh(Home.open())


def test_a_run_that_fails_to_make_the_tables_is_not_requested_again_at_once(user, instance):
    user.add_dataset()
    context = dg.build_sensor_context(instance, definitions=build_definitions(Home.open()))
    assert [len(sensors.stale_tables.evaluate_tick(context).run_requests) for _ in range(2)] == [1, 0]


def test_the_tables_of_a_model_that_is_being_asked_wait_and_those_of_the_others_do_not(user, server):
    user.configure(models=[entry(server, "busy"), entry(server, "done")])
    user.add_dataset(size=2)
    lab = Lab(server)
    lab.ask()
    with lab.journal.lock(*lab.journal.places("busy")):
        catch_up()
        assert user.sql("SELECT DISTINCT model FROM predictions") == [("done",)]
        assert sense(sensors.stale_tables) == [] and not is_fresh(Home.open())
    catch_up()
    assert user.sql("SELECT count(DISTINCT model) FROM predictions") == [(2,)]


def test_a_schedule_submits_a_draw_and_the_sensor_collects_it(user, server, instance, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    schedule = {"name": "nightly", "cron": "0 3 * * *", "enabled": True}
    user.configure(
        models=[{"name": "a", "platform": "openai", "base_url": server.url, "modalities": ["text"]}],
        schedules=[schedule | {"sample": 6, "batch": True, "no_wait": True}],
    )
    user.add_dataset(size=12)
    server.batches.hold = True
    assert execute(tick(instance, 1), "evaluate") == [True]
    assert sense(sensors.open_batches) == []
    server.batches.release()
    assert execute(sense(sensors.open_batches), "collect_batches") == [True]
    assert sense(sensors.open_batches) == [] and len(server.calls) == 6
    notes = Lab(server).sql("SELECT n, note FROM metrics WHERE metric = 'accuracy'")
    assert notes == [(6, "Rests on a sample: 6 of 12 samples.")]


def test_a_schedules_sample_is_checked_with_its_line(user, server):
    configure(user, server, sample="a few")
    with pytest.raises(InputError, match=r'line \d+: sample: sample cannot be "a few"'):
        build_definitions(Home.open())


@pytest.mark.parametrize("size", [3, "25%"])
def test_the_launchpad_takes_a_sample_as_a_count_or_a_share(user, server, size):
    user.configure(models=[entry(server, "a")])
    user.add_dataset(size=12)
    user.run("status")
    assert materialize(["replies"], sample=size).success and len(server.calls) == 3


def costs(instance):
    sense(sensors.home_partitions)
    return [run.tags["emobench/cost"] for run in instance.get_runs(ascending=True)]


def test_a_record_that_dagster_refuses_holds_up_no_later_command(user, server, instance):
    user.configure(models=[entry(server, "a")])
    user.add_dataset(size=3)
    user.run("run", "--limit", 1)
    (record,) = user.home.glob("dagster/commands/*.json")
    record.write_text(record.read_text().replace('"limit"', '"no_such_setting"'))
    user.run("run")
    assert costs(instance) == ["$0.0200"] and not list(user.home.glob("dagster/commands/*"))


def test_a_run_costs_what_its_batch_comes_to_after_it_has_ended(user, server, instance, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    user.configure(models=[entry(server, "a", platform="openai")])
    user.add_dataset(size=5)
    server.batches.hold = True
    user.run("run", "--batch", "--no-wait")
    assert costs(instance) == costs(instance) == ["$0.0100"]
    server.batches.release()
    user.run("run", "--collect-batches")
    # One ordinary call, and four at half the price.
    assert costs(instance) == ["$0.0300"] and colours("replies") == {"MOSI|a": "MATERIALIZED"}


def test_a_commands_run_of_an_earlier_format_can_be_executed_again(user, instance):
    config = {"selection": {"config": {"limit": 3}}, "api": {"config": {"show_bar": True}}}
    stored = dg.DagsterRun("evaluate", run_config={"resources": config}, status=dg.DagsterRunStatus.SUCCESS)
    instance.add_run(stored)
    origin = RegisteredCodeLocationOrigin("emobench")
    sensors.home_partitions.evaluate_tick(
        dg.SensorEvaluationContext(None, repository_name="r", instance=instance, code_location_origin=origin)
    )
    (run,) = instance.get_runs()
    assert run.remote_job_origin.location_name == "emobench"
    assert run.run_config == {"resources": {"selection": {"config": {"limit": 3}}}}


def test_a_removed_models_red_partitions_go_back_to_missing(user, server):
    user.add_dataset(size=3)
    user.configure(models=[entry(server, "a")], max_cost=0.015)
    assert not materialize(["replies", "predictions"]).success
    user.run("remove", "--model", "a", "--yes")
    sense(sensors.home_partitions)
    assert colours("replies") == colours("predictions") == {"MOSI|a": None}


def test_a_change_that_no_table_rests_on_leaves_them_fresh(user, server):
    user.configure(models=[entry(server, "a")])
    user.add_dataset(size=1)
    catch_up()
    user.configure(models=[entry(server, "a", max_workers=2)])
    assert not is_fresh(Home.open())
    assert sense(sensors.stale_tables) == [] and is_fresh(Home.open())
