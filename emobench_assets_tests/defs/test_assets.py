"""What the UI's buttons and backfills do, and what its pages then say."""

import subprocess
import sys
import threading
from contextlib import contextmanager

import dagster as dg
import pytest

from emobench_assets.defs.instance import open_instance
from emobench_assets.defs.messages import for_the_ui
from emobench_assets.store.home import Home
from emobench_assets_tests.conftest import ROOT
from emobench_assets_tests.questionnaires.respondents import MODELS, STARTER
from emobench_assets_tests.support.dagster_ui import (
    catch_up,
    colours,
    entry,
    failed_steps,
    instance,
    launch,
    materialize,
    partition_keys,
    shown,
)
from emobench_assets_tests.support.lab import Lab
from emobench_assets_tests.support.user import MODEL, wait_for

TEXT = ("--modalities", "text")
GREEN, RED = "MATERIALIZED", "FAILED"


@contextmanager
def beside(server, *args, **settings):
    """Another run, which is being answered slowly when the block begins."""
    server.latency = 0.4
    # In a process, as the UI's runs are: two in one process can deadlock in Dagster's set-up of logging.
    code = f"from {materialize.__module__} import materialize; materialize(*{args!r}, **{settings!r})"
    with subprocess.Popen([sys.executable, "-c", code], cwd=ROOT, stderr=subprocess.DEVNULL):
        wait_for(lambda: server.calls)
        yield


def check_results():
    with instance() as opened:
        run = opened.get_runs(limit=1)[0].run_id
        records = opened.get_records_for_run(run, of_type=dg.DagsterEventType.ASSET_CHECK_EVALUATION).records
    checks = [record.event_log_entry.dagster_event.event_specific_data for record in records]
    return {f"{check.asset_key.to_user_string()} {check.check_name}": check for check in checks}


def test_a_command_line_run_shows_as_exactly_its_partitions_with_their_cost(user, server):
    for name in ("MOSI", "MOSEI", "SIMS"):
        user.add_dataset(name, size=5)
    user.configure(models=[entry(server, MODEL)])
    user.run("run", "--dataset", "MOSI", "SIMS", "--limit", 3)
    catch_up()
    # The project's dagster.yaml is what a plain `dagster dev` reads.
    with dg.DagsterInstance.from_config(str(ROOT)) as opened:
        (run,) = opened.get_runs(dg.RunsFilter(job_name="evaluate"))
    assert not (ROOT / "history").exists() and not (ROOT / "schedules").exists()
    assert (run.tags["emobench/cost"], run.tags["emobench/tokens"]) == ("$0.0600", "600 in, 60 out")
    for asset in ("replies", "metrics"):
        assert colours(asset) == {f"MOSI|{MODEL}": GREEN, f"MOSEI|{MODEL}": None, f"SIMS|{MODEL}": GREEN}
    replies, predictions, metrics = (
        shown(name)[f"MOSI|{MODEL}"] for name in ("replies", "predictions", "metrics")
    )
    assert (replies["answered"], replies["cost"], replies["tokens"]) == (
        "3 of 5",
        "$0.0300",
        "300 in, 30 out",
    )
    assert predictions["dagster/row_count"] == 3 and predictions["answered"].startswith("3 of 5")
    assert metrics["accuracy (text, custom)"] == pytest.approx(1 / 3) and "3 of 5" in metrics["preview"]

    user.run(
        "run", "--model", "other", "--platform", "openkey", "--base-url", server.url, *TEXT, "--limit", 1
    )
    catch_up()
    usage = shown("usage")[None]
    assert usage["dagster/row_count"] == 5 and "other" in usage["preview"] and "acme" in usage["preview"]


def test_partitions_exist_only_for_what_the_home_holds(user, server):
    user.add_dataset("MOSI")
    user.add_dataset("smile")
    user.configure(models=[entry(server, "a")])
    assert sorted(partition_keys("replies")) == ["MOSI|a", "smile|a"]
    assert partition_keys("judge_replies") == partition_keys("answers") == []
    user.configure(models=[entry(server, "a")], judge=entry(server, "judge"))
    assert partition_keys("judge_replies") == ["smile|a"]


def test_a_partition_with_nothing_to_ask_says_so_and_why(user, server):
    user.add_dataset("MOSI", edition="official")
    (user.folder / "bench/benchmark_json/MOSI.json").unlink()
    user.add_dataset("smile", size=2)
    user.configure(models=[entry(server, "a")], judge=entry(server, "judge"))
    assert materialize(["judge_replies"]).success and materialize(["replies"]).success
    assert shown("judge_replies")["smile|a"]["answered"].startswith(
        "0 asked. The model has given no explanations"
    )
    assert shown("replies")["MOSI|a"]["answered"].startswith(
        "0 asked. The home's custom edition has no MOSI."
    )
    assert (shown("replies")["MOSI|a"]["bought"], shown("replies")["smile|a"]["bought"]) == (0, 2)
    assert materialize(["judge_replies"]).success
    assert shown("judge_replies")["smile|a"]["answered"] == "4 of 4"


def test_the_ui_goes_on_with_the_last_prompt_and_not_with_a_setup_of_robustness(user, server):
    user.add_dataset(size=2)
    user.configure(prompts={"p": {"system": "Be brief."}})
    user.ask(server, *TEXT, "--prompt", "p", "--robustness", "--limit", 1)
    assert materialize(["replies"]).success
    assert len(server.calls) == 7 + 1 and server.calls[-1].text.startswith("Be brief.\nLine 1")
    assert materialize(["replies"], robustness=True).success
    assert (len(server.calls), shown("replies")[f"MOSI|{MODEL}"]["bought"]) == (14, 6)


def test_the_ui_goes_on_with_each_subjects_last_settings(user, server):
    user.add_dataset(size=4)
    user.ask(server, *TEXT, "--temperature", 0.3, "--limit", 3)
    user.ask(server, "--control")
    assert materialize(["replies", "predictions", "judgments", "metrics", "snapshot"]).success
    assert len(server.calls) == 3 + 1 + 1
    assert user.sql("SELECT variant, n FROM metrics WHERE metric = 'accuracy'") == [
        ("text,temperature=0.3", 4)
    ]


def test_a_backfill_over_models_keeps_the_partitions_that_finished(user, server):
    user.configure(models=[entry(server, "gone"), entry(server, "good")])
    user.add_dataset(size=4)
    server.models = ["good"]
    assert not materialize(["replies"], round="trial", limit=2).success
    assert colours("replies") == {"MOSI|gone": RED, "MOSI|good": GREEN}
    assert (shown("replies")["MOSI|good"]["round"], len(server.answered)) == ("trial", 2)


def test_the_runs_of_a_backfill_share_its_cap_even_side_by_side(user, server):
    user.configure(models=[entry(server, "a")])
    for name in ("MOSI", "SIMS"):
        user.add_dataset(name, size=9)
    settings = {"tags": {"dagster/backfill": "one"}, "max_cost": 0.055}
    with beside(server, ["replies"], ["MOSI|a"], **settings):
        (said,) = failed_steps(materialize(["replies"], ["SIMS|a"], **settings)).values()
    assert len(server.answered) == 6 and "`max_cost: " in said and "--" not in said


@pytest.mark.parametrize("mend", ["the key", "its variable", "an unset key"])
def test_a_refused_key_is_one_red_step_and_from_failure_asks_again(user, server, monkeypatch, mend):
    server.key = "right"
    monkeypatch.setenv("OPENKEY_API_KEY", "right")
    if mend != "an unset key":
        monkeypatch.setenv("OTHER_API_KEY", "wrong")
    for name in ("MOSI", "smile"):
        user.add_dataset(name, size=2)
    judge = entry(server, "judge")
    user.configure(
        models=[entry(server, "bad", api_key_env="OTHER_API_KEY"), entry(server, "good")], judge=judge
    )
    first = launch()
    assert list(failed_steps(first)) == ["ask_api[0_bad]"]
    assert colours("replies") == {"MOSI|bad": RED, "smile|bad": RED, "MOSI|good": GREEN, "smile|good": GREEN}
    assert colours("judge_replies") == {"smile|bad": None, "smile|good": GREEN}

    if mend == "its variable":
        user.configure(models=[entry(server, "bad"), entry(server, "good")], judge=judge)
    else:
        monkeypatch.setenv("OTHER_API_KEY", "right")
    assert launch(again=first).success
    assert {*colours("replies").values(), *colours("judge_replies").values()} == {GREEN}
    assert sorted(call.model for call in server.answered) == ["bad"] * 4 + ["good"] * 4 + ["judge"] * 8


def test_a_failed_sample_holds_up_no_judge_and_from_failure_asks_for_it_and_has_it_judged(user, server):
    for name in ("MOSI", "smile"):
        user.add_dataset(name, size=3)
    user.configure(models=[entry(server, "a", retries=0), entry(server, "b")], judge=entry(server, "judge"))
    server.fault = lambda call: 400 if call.model == "a" and "Line 2 of smile" in call.text else None
    first = launch()
    assert list(failed_steps(first)) == ["ask_api[0_a]"]
    assert colours("replies")["smile|a"] == RED and set(colours("judge_replies").values()) == {GREEN}
    server.fault, before = lambda call: None, len(server.calls)
    assert launch(again=first).success
    assert len(server.calls) == before + 1 + 2 and colours("replies")["smile|a"] == GREEN
    assert shown("judge_replies")["smile|a"]["answered"] == "6 of 6"


LOCAL_PLATFORM = """
from pathlib import Path
from emobench_assets.llm.base import BatchChat, Failure, Reply

class InProcess(BatchChat):
    def complete_all(self, requests, with_media):
        for request in requests:
            fails = Path("broken").exists() and "Line 1" in request.messages[-1].content
            yield request, Failure("error", "Out of order.") if fails else Reply("A pun. Rating: 3", "stop")
"""


@pytest.mark.parametrize(("model", "judge"), [("api", "local"), ("local", "api")])
def test_so_it_is_where_only_one_of_model_and_judge_needs_the_gpu(user, server, model, judge):
    user.add_dataset("smile", size=2)
    (user.home / "in_process.py").write_text(LOCAL_PLATFORM)
    entries = {"api": entry(server, "api", retries=0), "local": {"name": "local", "platform": "mine"}}
    user.configure(platforms={"mine": "in_process:InProcess"}, models=[entries[model]], judge=entries[judge])
    (broken := user.folder / "broken").touch()
    server.fault = lambda call: 400 if broken.exists() and "Line 1" in call.text else None
    first, key = launch(), f"smile|{model}"
    assert list(failed_steps(first)) == [f"{model}_then_{judge}.finish_{model}[0_{model}]"]
    assert colours("replies") == {key: RED} and shown("judge_replies")[key]["answered"] == "2 of 2"
    broken.unlink()
    server.answer = lambda text: "Another pun. Rating: 3"
    assert launch(again=first).success and colours("replies") == {key: GREEN}
    assert Lab(server).sql("SELECT count(*) FROM judgments") == [(2,)]


def test_models_stay_level_in_one_step_only_under_a_cap_that_was_given(user, server):
    user.add_dataset(size=6)
    user.configure(models=[entry(server, "a"), entry(server, "b")], max_cost=0.075)
    assert list(failed_steps(launch(round="default"))) == ["ask_api[1_b]"]
    assert [call.model for call in server.calls] == ["a"] * 6 + ["b"] * 2
    assert list(failed_steps(launch(round="given", max_cost=0.075))) == ["ask_api[0_a_and_b]"]
    assert sorted(call.model for call in server.calls[8:]) == ["a"] * 4 + ["b"] * 4


def test_from_failure_takes_up_a_price_that_was_missing(user, server):
    user.add_dataset(size=2)
    user.configure(models=[entry(server, "a", price=None)])
    first = launch(max_cost=1.0)
    assert "price of a is unknown" in "".join(failed_steps(first).values())
    user.configure(models=[entry(server, "a")])
    assert launch(again=first).success and len(server.answered) == 2


@pytest.mark.parametrize("order", [1, -1])
def test_a_partition_is_green_only_when_all_of_its_variants_are_done(user, server, order):
    user.add_dataset(size=2)
    variants = [entry(server, "a"), entry(server, "a", temperature=1, api_key_env="UNSET_API_KEY")]
    user.configure(models=variants[::order])
    assert not launch().success and len(server.answered) == 2
    assert colours("replies") == {"MOSI|a": RED}


def test_the_judge_is_paid_only_by_its_own_asset_and_only_if_the_run_lets_it(user, server):
    for name in ("MOSI", "smile"):
        user.add_dataset(name, size=1)
    user.configure(models=[entry(server, "a")], judge=entry(server, "judge"))
    assert materialize(["replies"], judge_only=True).success
    assert materialize(["judge_replies"], judge=False).success
    assert [call.model for call in server.calls] == ["a", "a"]


def test_a_run_of_one_condition_does_not_become_a_questionnaires_last_settings(user, server):
    user.ask(server, "--edition", "starter", "--questionnaire", "PANAS", "--seed", 3, "-n", 1)
    user.ask(server, "--edition", "starter", "--control")
    calls = len(server.calls)
    assert materialize(["answers"], repeat=1).success
    for note in user.home.glob("journal/*/last-run-*.json"):
        note.unlink()
    assert materialize(["answers"], repeat=1).success and len(server.calls) == calls


def test_a_rounds_cap_counts_what_a_run_that_it_waited_for_has_spent(user, server):
    user.add_dataset(size=20)
    user.configure(models=[entry(server, "a")])
    with beside(server, ["replies"], limit=6):
        assert not materialize(["replies"], max_cost=0.055).success
    assert len(server.calls) == 6


def test_a_check_outside_the_snapshots_run_does_not_pass_on_old_data(user, server):
    user.add_dataset(size=4)
    user.configure(models=[entry(server, "a")])
    user.run("run")
    assert materialize(["replies", "predictions"], round="next", limit=1).success
    assert check_results() == {}


def test_removed_replies_leave_their_partitions(user, server):
    user.add_dataset(size=1)
    user.configure(models=[entry(server, "a")])
    for round_ in ("one", "two"):
        user.run("run", "--round", round_)
    user.run("remove", "--model", "a", "--round", "two", "--yes")
    catch_up()
    assert shown("replies")["MOSI|a"] == {"removed": "round two of a"}
    user.run("remove", "--model", "a", "--yes")
    catch_up()
    assert colours("replies") == colours("metrics") == {"MOSI|a": None}


def test_answers_can_be_materialized_and_dagster_is_given_the_stamp(user, server):
    user.configure(models=[entry(server, MODEL)])
    user.run("run", "--edition", "starter", "--control")

    def version():
        with instance() as opened:
            event = opened.get_latest_materialization_event(dg.AssetKey("responses"))
        return event.asset_materialization.tags["dagster/data_version"]

    catch_up()
    before = version()
    assert materialize(["responses"]).success and version() == before
    assert materialize(["answers", "responses"], edition="starter", repeat=1).success and version() != before
    assert shown("responses")[f"{MODEL}|PANAS"]["dagster/row_count"] == 1 + 17


def test_the_checks_warn_name_the_partition_and_say_what_to_do(user, server):
    user.add_dataset(size=30)
    answer = server.answer
    server.answer = lambda text: "Hmm." if "Line 1" in text else answer(text)
    user.ask(
        server, *TEXT, "--dataset", "MOSI", "--questionnaire", "PANAS", "--placebo", "--limit", 25, "-n", 2
    )
    catch_up()
    results = check_results()
    failed = {name: check for name, check in results.items() if not check.passed}
    assert len(results) == 10
    assert sorted(failed) == [
        "comparisons enough_controls",
        "predictions coverage",
        "predictions readable",
        "predictions varied_labels",
    ]
    for check in failed.values():
        assert check.severity.value == "WARN" and MODEL in check.metadata["partitions"].value
        assert check.description and "--" not in check.description


def test_a_change_that_fails_a_check_fails_an_asset_check(user, server):
    server.answer = MODELS["stories"]
    user.ask(server, *STARTER, "--placebo", "--limit", 8, "-n", 1, "--controls", 10)
    catch_up()
    check = check_results()["verdicts survives_checks"]
    assert not check.passed and "fails the check of placebo" in check.metadata["partitions"].value


def test_a_changed_round_that_is_overtaken_still_warns_and_leads_its_page(user, server):
    user.add_dataset(size=30)
    user.configure(models=[entry(server, "a"), entry(server, "b")])
    labels = ("neutral", "positive", "negative")
    for round_, shift in (("one", 0), ("two", 1), ("three", 1)):
        server.answer = lambda text, shift=shift: labels[(int(text.split()[1]) + shift) % 3]
        launch(models=["a"], round=round_)
    catch_up()
    check = check_results()["drift unchanged"]
    assert not check.passed and "| two |" in check.metadata["partitions"].value
    first_row = shown("drift")[None]["preview"].split("\n| ")[3]
    assert first_row.startswith("a | two | one | MOSI | accuracy | -1.000 (") and "True" in first_row
    metrics = shown("metrics")["MOSI|a"]
    assert metrics["preview"].startswith("round three") and metrics["accuracy (text, custom)"] == 0

    server.answer = lambda text: labels[int(text.split()[1]) % 3]
    user.run("run", "--model", "b")
    catch_up()
    assert not check_results()["drift unchanged"].passed
    rows = shown("leaderboard")[None]["preview"].split("\n| ")[3:]
    assert [row.partition(" (")[0] for row in rows] == ["1 | b | 30 | 100.0", "2 | a | 30 | 0.0"]
    server.answer = lambda text: labels[(int(text.split()[1]) + 1) % 3]
    user.run("run", "--model", "a", "--round", "four")
    catch_up()
    assert check_results()["drift unchanged"].passed

    # A round with no reply takes no result's place, and its failure is still told.
    server.fault = lambda call: 400
    user.run("run", "--model", "a", "--round", "five", status=1)
    catch_up()
    assert shown("metrics")["MOSI|a"]["preview"].startswith("round four")
    assert "| five |" in check_results()["predictions coverage"].metadata["partitions"].value


def test_a_table_run_waits_for_a_command_that_is_making_the_tables(user, server):
    from emobench_assets.store.warehouse import making_tables

    user.add_dataset()
    home = Home.open()
    open_instance(home).dispose()
    run = threading.Thread(target=materialize, args=(["annotations"],))
    with making_tables(home):
        run.start()
        run.join(2)
        assert run.is_alive()
        user.add_dataset(size=9)
    run.join()
    assert shown("annotations")["MOSI"]["dagster/row_count"] == 9


def test_flags_become_settings():
    assert (
        for_the_ui("--control --repeat 50, --modalities text.")
        == "`control: true` `repeat: 50`, `modalities: [text]`."
    )
    assert for_the_ui("Give --max-cost or --model, not a--b.") == "Give `max_cost` or `models`, not a--b."
    assert for_the_ui("Give --collect-batches.") == "Give --collect-batches."
