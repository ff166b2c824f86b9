"""`emobench run` from flags to tables. The rules of planning and asking are tested in runs/."""

import json
from collections import Counter
from pathlib import Path
from unittest import mock

import pytest

from emobench_assets.datasets import predictions
from emobench_assets.questionnaires import response_table
from emobench_assets.runs.planning import Planner
from emobench_assets_tests.support.lab import entry
from emobench_assets_tests.support.servers import ModelServer
from emobench_assets_tests.support.user import MODEL, imported_by, state_of

TEXT = ("--modalities", "text")


def new_calls(user, server, *args, status=0):
    before = len(server.calls)
    user.ask(server, *args, status=status)
    return len(server.calls) - before


def test_only_what_is_new_is_asked(user, server):
    user.add_dataset(size=6)
    assert new_calls(user, server, *TEXT, "--limit", 2) == 2
    assert user.sql("SELECT value FROM metrics WHERE metric = 'coverage'") == [(pytest.approx(2 / 6),)]
    assert "partial" in user.run("status").out
    assert new_calls(user, server, *TEXT, "--max-workers", 3) == 4
    assert new_calls(user, server, *TEXT) == 0
    # The server always says neutral, which is right for two of the six.
    shown = user.run(
        "sql", "SELECT model, value, n FROM metrics WHERE metric = 'accuracy'", "--format", "json"
    )
    assert json.loads(shown.out) == [{"model": MODEL, "value": pytest.approx(2 / 6), "n": 6}]
    assert new_calls(user, server, *TEXT, "--round", "again") == 6
    assert user.sql("SELECT round, count(*) FROM predictions GROUP BY 1 ORDER BY 1") == [
        ("again", 6),
        ("initial", 6),
    ]


def test_the_tables_follow_changed_data_and_show_stored_replies_in_a_new_edition(user, lab, server):
    user.add_dataset(size=3)
    lab.ask()
    user.add_dataset(size=3, says="Other line")
    assert new_calls(user, server, "--limit", 1) == 1
    assert user.sql("SELECT edition, count(*) FROM predictions GROUP BY 1") == [("custom", 1)]
    user.add_dataset(size=3)
    user.add_dataset(size=3, edition="official")
    assert new_calls(user, server) == 0
    assert user.sql("SELECT edition, count(*) FROM predictions GROUP BY 1 ORDER BY 1") == [
        ("custom", 3),
        ("official", 3),
    ]
    with ModelServer() as moved:
        assert f"came from {server.url}" in user.ask(moved, "--yes").err
        assert moved.calls == []


def test_a_command_plans_once_and_parses_each_reply_once_and_an_explanation_once_more_for_the_judge(
    user, server
):
    user.configure(models=[entry(server)], judge=entry(server, "judge"))
    subjects = ("--dataset", "MOSI", "smile", "--questionnaire", "PANAS", "--limit", 2, "--repeat", 2)
    with (
        mock.patch.object(Planner, "plan", autospec=True, side_effect=Planner.plan) as plan,
        mock.patch.object(predictions, "read_prediction", wraps=predictions.read_prediction) as of_samples,
        mock.patch.object(response_table, "read_reply", wraps=response_table.read_reply) as of_panas,
    ):
        user.run("run", "--edition", "starter", *subjects)
    # Two samples of each dataset, two responses to control and to each of two situations, two criteria.
    assert Counter(call.model for call in server.calls) == {MODEL: 4 + 6, "judge": 2 * 2}
    assert (plan.call_count, of_samples.call_count, of_panas.call_count) == (1, 4 + 2, 6)


@pytest.mark.slow
def test_a_rerun_with_nothing_to_do_needs_no_dagster_and_no_sdk_until_something_changes(
    user, server, monkeypatch
):
    platforms = ("openai", "anthropic", "gemini")
    for name in platforms:
        monkeypatch.setenv(f"{name.upper()}_API_KEY", "sk-test-0123456789")
    models = [{"name": name, "platform": name, "base_url": server.base_url(name)} for name in platforms]
    user.configure(models=models, judge=entry(server, "judge"))
    subjects = ("--dataset", "smile", "--questionnaire", "PANAS", "--limit", 1, "--repeat", 1)
    command = ("run", "--edition", "starter", *subjects)
    first = user.run(*command)
    journal, calls = state_of(user.home / "journal"), len(server.calls)

    modules, printed = imported_by(*command)

    assert not {"dagster", "openai", "anthropic", "google.genai", "torch"} & modules
    assert first.out.strip() in printed and f"0 new replies; {3 * (1 + 2 + 2)} reused" in printed
    user.home.joinpath("emobench.duckdb").unlink()
    user.run(*command)
    assert user.sql("SELECT count(*) FROM predictions") == [(3,)]
    assert (state_of(user.home / "journal"), len(server.calls)) == (journal, calls)


def test_a_new_round_reads_only_its_own_journal_files(user, lab):
    flags = {"edition": "starter", "datasets": ["MOSI"], "questionnaires": ["PANAS"], "limit": 2, "repeat": 2}
    for name in ("first", "second"):
        lab.ask(round=name, **flags)
    user.run("status")
    earlier = set(user.home.glob("journal/**/*.jsonl"))
    command = "run --edition starter --dataset MOSI --questionnaire PANAS --limit 2 --repeat 2 --round third"
    with mock.patch.object(Path, "open", autospec=True, side_effect=Path.open) as opened:
        user.run(*command.split())
    own = set(user.home.glob("journal/**/*.jsonl")) - earlier
    assert (
        {call.args[0] for call in opened.call_args_list if call.args[0].suffix == ".jsonl"} & (own | earlier)
        == own
        != set()
    )
    assert user.sql("SELECT DISTINCT round FROM drift ORDER BY 1") == [("second",), ("third",)]


def test_every_model_of_the_settings_runs_though_one_stops(user, server):
    server.models = ["good"]
    entry = {"platform": "openkey", "base_url": server.url, "modalities": ["text"]}
    user.configure(models=[{"name": "god", **entry}, {"name": "good", **entry}])
    user.add_dataset("MOSI", size=2)
    user.add_dataset("SIMS", size=2)
    user.add_dataset("MOSEI", size=2)
    assert 'Did you mean "good"' in user.run("run", "--dataset", "osa", "SIMS", status=1).err
    assert user.sql("SELECT DISTINCT model, dataset FROM predictions ORDER BY 2") == [
        ("good", "MOSI"),
        ("good", "SIMS"),
    ]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--dataset", "MOIS"], 'Did you mean "MOSI"'),
        (["--dataset", "MELD"], "has no MELD"),
        (["--questionnaire", "PANSA"], 'Did you mean "PANAS"'),
        (["--platform", "opnekey"], 'Did you mean "openkey"'),
        (["--modalities", "text,vidoe"], 'Did you mean "video"'),
        (["--edition", "startr"], 'Did you mean "starter"'),
        (["--max-worker", "2"], 'Did you mean "--max-workers"'),
        (["--edition", "starter", "--emotion", "Angr"], 'Did you mean "Anger"'),
        (["--limit", "0"], "above 0"),
        (["--round", "a|b"], "cannot name a round"),
        (["--max-cost", "5"], "is unknown, so a cost cap"),
        (["--extra-body", "{seed: 1}"], "give a JSON object"),
        (["--platform", "openai"], "OPENAI_API_KEY"),
    ],
)
def test_bad_input_is_refused_before_any_call(user, server, args, message):
    user.add_dataset()
    assert message in user.ask(server, *args, status=2).err
    assert server.calls == []


def test_a_mistyped_model_gets_the_nearest_name(user, server):
    user.configure(models=[{"name": MODEL, "platform": "openkey", "base_url": server.url}])
    assert f'Did you mean "{MODEL}"' in user.run("run", "--model", "acme/omni:7b", status=2).err
