"""What a run from the UI may buy. Each reply here costs a cent."""

import dagster as dg
import pytest
from dagster._core.definitions.reconstruct import ReconstructableRepository
from dagster._core.execution.backfill import PartitionBackfill
from dagster_graphql.schema.runs import parse_run_config_input

from emobench_assets import evaluate
from emobench_assets.defs import sensors
from emobench_assets.defs.build import build_definitions
from emobench_assets.defs.instance import SCHEDULE_TAG
from emobench_assets.settings import load_settings
from emobench_assets.store.home import Home
from emobench_assets_tests.conftest import ROOT
from emobench_assets_tests.support.dagster_ui import (
    colours,
    entry,
    evaluate_job,
    failed_steps,
    instance,
    launch,
    materialize,
    sense,
    shown,
)
from emobench_assets_tests.support.user import MODEL


def execute_again(run_id):
    """Re-execute > All steps."""
    with instance() as opened:
        options = dg.ReexecutionOptions(run_id)
        return dg.execute_job(dg.reconstructable(evaluate_job), opened, reexecution_options=options)


def models_asked(server):
    return sorted(call.model for call in server.calls)


def test_the_homes_cap_holds_for_the_models_that_have_a_price(user, server):
    user.add_dataset(size=6)
    models = [entry(server, "dear"), entry(server, "unknown", price=None)]
    user.configure(models=models, max_cost=0.025)
    for _ in range(2):
        (said,) = failed_steps(materialize(["replies"])).values()
    assert models_asked(server) == ["dear"] * 3 + ["unknown"] * 6
    assert "cost $0.03 so far" in said and "`max_cost: 0.06" in said


@pytest.mark.parametrize(("priced", "batched"), ["ab", "ba"])
def test_a_model_in_batches_with_no_price_lifts_no_others_cap(user, server, monkeypatch, priced, batched):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-0123456789")
    user.add_dataset(size=5)
    unpriced = entry(server, batched, platform="openai", price=None, batch=True)
    user.configure(models=[unpriced, entry(server, priced)], max_cost=0.025)
    assert len(failed_steps(materialize(["replies"]))) == 1
    assert models_asked(server) == sorted([priced] * 3 + [batched] * 5)


def test_the_default_is_five_dollars_and_a_runs_own_cap_takes_its_place(user, server):
    user.add_dataset(size=9)
    user.configure(models=[entry(server, "a", price={"input": 10_000, "output": 0})])
    first = launch()
    assert not first.success and not execute_again(first.run_id).success and len(server.calls) == 5
    assert launch(max_cost=20.0).success


def test_from_failure_goes_on_under_a_cap_that_was_raised(user, server):
    user.add_dataset(size=6)
    user.configure(models=[entry(server, "a")], max_cost=0.015)
    first = launch()
    assert not launch(again=first).success and len(server.calls) == 2
    user.configure(models=[entry(server, "a")], max_cost=1)
    assert launch(again=first).success and len(server.calls) == 6


def test_a_schedule_and_a_command_keep_having_no_cap_until_the_ui_executes_them_again(user, server):
    user.add_dataset(size=4)
    user.configure(models=[entry(server, "a")], max_cost=0.015)
    user.run("run")
    sense(sensors.home_partitions)
    with instance() as opened:
        command = opened.get_runs(dg.RunsFilter(job_name="evaluate"))[0].run_id
        config = {"resources": {"selection": {"config": {"round": "tick"}}}}
        assert evaluate_job().execute_in_process(config, opened, tags={SCHEDULE_TAG: "nightly"}).success
    user.add_dataset(size=6)
    assert not execute_again(command).success and len(server.calls) == 8


def last_command(user):
    sense(sensors.home_partitions)
    with instance() as opened:
        return opened.get_runs(limit=1)[0].run_id


def test_a_command_that_is_executed_again_asks_no_model_that_it_did_not_have(user, server):
    user.add_dataset(size=2)
    user.configure(models=[entry(server, "a")])
    user.run("run")
    user.configure(models=[entry(server, "a"), entry(server, "new")])
    assert execute_again(last_command(user)).success and models_asked(server) == ["a", "a"]


def test_nor_a_model_under_the_name_that_it_no_longer_has(user, server):
    user.add_dataset(size=2)
    user.ask(server, "--modalities", "text")
    user.run("rename", MODEL, "ours")
    (said,) = failed_steps(execute_again(last_command(user))).values()
    assert "has been renamed" in said and len(server.calls) == 2


def test_a_functions_run_says_that_only_python_can_go_on_and_stays_green(user):
    user.add_dataset(size=2)
    evaluate("fn", ask=lambda messages: "neutral")
    (said,) = failed_steps(execute_again(last_command(user))).values()
    assert "A Python program held this model" in said and colours("replies") == {"MOSI|fn": "MATERIALIZED"}


def test_a_model_with_no_entry_is_asked_only_about_what_it_has_had(user, server):
    for name in ("MOSI", "SIMS"):
        user.add_dataset(name, size=3)
    user.ask(server, "--modalities", "text", "--dataset", "MOSI", "--limit", 1)
    user.run("run", "--model", "b", *user.run_command(server)[3:], "--edition", "starter", "--control")
    assert materialize(["replies"]).success and materialize(["answers"], [f"{MODEL}|PANAS"]).success
    assert len(server.calls) == 1 + 1 + 2
    assert "has never been asked about this" in shown("replies")[f"SIMS|{MODEL}"]["answered"]


def test_a_backfill_that_is_repeated_has_one_cap_in_whichever_order_its_runs_come(user, server):
    user.configure(models=[entry(server, "a")])
    for name in ("MOSI", "SIMS"):
        user.add_dataset(name, size=9)
    graph = build_definitions(Home.open()).resolve_asset_graph()
    for backfill, order in (("one", ["MOSI|a", "SIMS|a"]), ("two", ["SIMS|a", "MOSI|a"])):
        with instance() as opened:
            opened.add_backfill(
                PartitionBackfill.from_asset_partitions(
                    backfill, graph, order, [dg.AssetKey("replies")], 0.0, {}, opened, False, None, None, None
                )
            )
        for key in order:
            materialize(["replies"], [key], {"dagster/backfill": backfill}, max_cost=0.035)
    assert len(server.calls) == 4
    # Executed again, a run has no tag of the backfill.
    with instance() as opened:
        (first, _) = opened.get_runs(dg.RunsFilter(tags={"dagster/backfill": "two"}), ascending=True)
        again = dg.execute_job(
            ReconstructableRepository.for_module(
                "emobench_assets.definitions", "defs"
            ).get_reconstructable_job("__ASSET_JOB"),
            opened,
            tags={"dagster/partition": "SIMS|a"},
            reexecution_options=dg.ReexecutionOptions(first.run_id),
            asset_selection=[dg.AssetKey("replies")],
        )
    assert "have cost $0.04" in "".join(failed_steps(again).values()) and len(server.calls) == 4


@pytest.mark.parametrize("has_tag", [True, False])
def test_a_run_that_is_executed_again_stays_in_its_round(user, server, has_tag):
    user.add_dataset(size=4)
    user.configure(models=[entry(server, "a")])
    server.fault = lambda call: 400 if "Line 3" in call.text else None
    with pytest.MonkeyPatch.context() as patch:
        if not has_tag:
            patch.setattr("emobench_assets.defs.asking.plan_tags", lambda *_: {})
        first = launch()
    server.fault = lambda call: None
    assert launch(round="newer", limit=1).success and execute_again(first.run_id).success
    user.run("status")
    assert user.sql("SELECT round, answered FROM evaluations ORDER BY 1") == [("initial", 4), ("newer", 1)]


def test_the_launchpad_needs_a_yes_too_and_the_other_models_go_on(user, server):
    user.add_dataset(size=2)
    user.configure(models=[entry(server, "a"), entry(server, "b")])
    assert launch(models=["a"], overrides={"max_tokens": 9}).success
    first = launch()
    (said,) = failed_steps(first).values()
    assert '{"models": ["a"], "overrides": {"max_tokens": 9}}' in said and '{"yes": true}' in said
    assert not launch(again=first).success and models_asked(server) == ["a", "a", "b", "b"]
    assert launch(yes=True).success and len(server.calls) == 6


def test_a_schedule_and_the_launchpad_take_a_bare_yes(user):
    user.configure()
    import dagster_webserver  # noqa: F401

    # As the web server of a plain `dagster dev` opens it.
    with dg.DagsterInstance.from_config(str(ROOT)):
        typed = parse_run_config_input("resources: {selection: {config: {yes: true, batch: no}}}", True)
    assert dg.validate_run_config(evaluate_job(), typed)["resources"]["selection"]["config"]["yes"]
    (user.home / "emobench.yaml").write_text("schedules:\n- {name: n, cron: '0 3 * * *', yes: true}\n")
    assert load_settings(Home.open()).schedules[0].yes


def test_advice_to_name_a_step_is_for_its_model_alone(user, server):
    user.add_dataset(size=6)
    user.configure(models=[entry(server, "a"), entry(server, "b")])
    user.run("run", "--model", "a", "--step", "100", "--limit", "3")
    (message,) = failed_steps(launch()).values()
    assert '{"models": ["a"], "step": 100}' in message
    assert [call.model for call in server.calls].count("a") == 3
