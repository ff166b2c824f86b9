"""The asset graph, and what the UI's buttons and backfills do with it."""

import dagster as dg
import pytest
from emobench_assets.evaluation import freshness
from emobench_assets.store.schema import TABLES

from emobench_assets.defs.build import build_definitions
from emobench_assets.defs.instance import open_instance
from emobench_assets.defs.partitions import partition_key, register_partitions
from emobench_assets.settings import SENSOR_NAMES
from emobench_assets.store.home import Home
from emobench_assets_tests.conftest import ROOT
from emobench_assets_tests.support.user import MODEL

TEXT = ("--modalities", "text")
GRAPH = {
    "annotations": "",
    "replies": "annotations",
    "judge_replies": "replies",
    "predictions": "annotations replies",
    "judgments": "judge_replies predictions",
    "metrics": "judgments predictions",
    "leaderboard": "metrics",
    "answers": "situations",
    "responses": "answers questionnaires situations",
    "scores": "responses",
    "comparisons": "scores",
    "alignment": "comparisons emotionbench_published human_panas",
    "drift": "judgments predictions responses scores",
    "snapshot": " ".join(sorted(TABLES)),
    "report": "snapshot",
}


def materialize(names, first, last, **run_config):
    """As a single-run backfill does."""
    home = Home.open()
    with open_instance(home) as instance:
        register_partitions(instance, home)
        keys = [dg.AssetKey(name) for name in names]
        tags = {
            "dagster/asset_partition_range_start": partition_key(*first),
            "dagster/asset_partition_range_end": partition_key(*last),
        }
        job = build_definitions(home).resolve_implicit_global_asset_job_def()
        return job.execute_in_process(
            run_config, instance, asset_selection=keys, tags=tags, raise_on_error=False
        )


def materialized(asset):
    with open_instance(Home.open()) as instance:
        records = instance.fetch_materializations(dg.AssetKey(asset), limit=100, ascending=True).records
    return {
        r.partition_key: {k: v.value for k, v in r.asset_materialization.metadata.items()} for r in records
    }


def test_the_graph_is_whole_and_described():
    definitions = build_definitions(Home.open(create=True))
    dg.Definitions.validate_loadable(definitions)
    specs = {spec.key.to_user_string(): spec for spec in definitions.resolve_all_asset_specs()}
    parents = {
        name: " ".join(sorted(dep.asset_key.to_user_string() for dep in specs[name].deps)) for name in GRAPH
    }
    assert parents == GRAPH
    assert {sensor.name for sensor in definitions.sensors} == set(SENSOR_NAMES)
    assert all(spec.description and spec.group_name != "default" for spec in specs.values())
    for name, table in TABLES.items():
        assert [
            column.name for column in specs[name].metadata["dagster/column_schema"].columns
        ] == table.names
        assert specs[name].code_version == freshness.code_version()


def test_a_command_line_run_shows_as_exactly_its_partitions(user, server):
    for name in ("MOSI", "MOSEI", "SIMS"):
        user.add_dataset(name, size=3)
    user.ask(server, *TEXT, "--dataset", "MOSI", "SIMS")
    # The project's dagster.yaml is what a plain `dagster dev` reads.
    with dg.DagsterInstance.from_config(str(ROOT)) as instance:
        assert "evaluate" in {run.job_name for run in instance.get_runs()}
    keys = {f"MOSI|{MODEL}", f"SIMS|{MODEL}"}
    assert set(materialized("replies")) == set(materialized("metrics")) == keys
    shown = materialized("predictions")[f"MOSI|{MODEL}"]
    assert shown["dagster/row_count"] == 3 and "neutral" in shown["preview"]
    assert materialized("metrics")[f"MOSI|{MODEL}"]["accuracy (text, custom)"] == pytest.approx(1 / 3)


def test_the_ui_goes_on_with_a_model_named_only_on_the_command_line(user, server):
    user.add_dataset(size=4)
    user.ask(server, *TEXT, "--temperature", 0.3, "--limit", 1)
    chain = [
        "replies",
        "judge_replies",
        "predictions",
        "judgments",
        "metrics",
        "label_metrics",
        "confusion",
        "snapshot",
    ]
    assert materialize(chain, (MODEL, "MOSI"), (MODEL, "MOSI")).success
    assert len(server.calls) == 4
    assert user.sql("SELECT variant, n FROM metrics WHERE metric = 'accuracy'") == [
        ("text,temperature=0.3", 4)
    ]


def test_a_backfill_over_models_keeps_the_partitions_that_finished(user, server):
    entry = {"platform": "openkey", "base_url": server.url, "modalities": ["text"]}
    user.configure(models=[{"name": name, **entry} for name in ("gone", "good")])
    user.add_dataset(size=4)
    server.models = ["good"]
    config = {"selection": {"config": {"round": "trial", "limit": 2}}}
    assert not materialize(["replies"], ("gone", "RAVDSS_song"), ("good", "smile"), resources=config).success
    assert list(materialized("replies")) == ["MOSI|good"]
    assert (materialized("replies")["MOSI|good"]["round"], len(server.answered)) == ("trial", 2)


def test_answers_can_be_materialized(user, server):
    user.configure(models=[{"name": MODEL, "platform": "openkey", "base_url": server.url}])
    config = {"selection": {"config": {"edition": "starter", "repeat": 1}}}
    assert materialize(["answers", "responses"], (MODEL, "PANAS"), (MODEL, "PANAS"), resources=config).success
    assert materialized("responses")[f"{MODEL}|PANAS"]["dagster/row_count"] == 17


def test_the_checks_warn_name_the_partition_and_say_what_to_do(user, server):
    user.add_dataset(size=30)
    answer = server.answer
    server.answer = lambda text: "Hmm." if "Line 1" in text else answer(text)
    user.ask(server, *TEXT, "--limit", 25)
    user.ask(server, "--questionnaire", "PANAS", "--placebo", "--limit", 2, "--repeat", 2)
    results = {}
    with open_instance(Home.open()) as instance:
        run = instance.get_runs(limit=1)[0]
        for record in instance.get_records_for_run(
            run.run_id, of_type=dg.DagsterEventType.ASSET_CHECK_EVALUATION
        ).records:
            check = record.event_log_entry.dagster_event.event_specific_data
            results[f"{check.asset_key.to_user_string()} {check.check_name}"] = check
    failed = {name: check for name, check in results.items() if not check.passed}
    assert run.is_success and len(results) == 7
    assert sorted(failed) == [
        "comparisons enough_controls",
        "predictions coverage",
        "predictions readable",
        "predictions varied_labels",
    ]
    for check in failed.values():
        assert (
            check.severity.value == "WARN"
            and check.description
            and MODEL in check.metadata["partitions"].value
        )


def test_changed_scoring_code_makes_tables_stale_and_refreshing_calls_no_model(user, server, monkeypatch):
    user.add_dataset(size=3)
    user.ask(server, *TEXT)
    assert not freshness.Inputs(Home.open()).is_behind()
    monkeypatch.setattr(freshness, "code_version", lambda: "changed")
    assert freshness.Inputs(Home.open()).stale_subjects(MODEL) == {"MOSI"}
    user.run("status")
    assert not freshness.Inputs(Home.open()).is_behind()
    assert len(server.calls) == 3
