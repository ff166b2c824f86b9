"""The edges are true: a table is a function of the inputs that they name, and of nothing else."""

import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import dagster as dg
import pytest

from emobench_assets.datasets.user.adding import add_dataset
from emobench_assets.datasets.user.reading import Columns
from emobench_assets.defs.build import build_definitions
from emobench_assets.results.graph import RECIPES, Input
from emobench_assets.results.inputs import Sources
from emobench_assets.results.refresh import find_stale
from emobench_assets.settings import SENSOR_NAMES
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.home import Home
from emobench_assets.store.table import TablePartition
from emobench_assets.store.warehouse import Warehouse
from emobench_assets.workspace import Workspace
from emobench_assets_tests.conftest import ROOT
from emobench_assets_tests.datasets.user.conftest import write_csv
from emobench_assets_tests.support.dagster_ui import entry
from emobench_assets_tests.support.user import MODEL

GRAPH = {
    **dict.fromkeys(["models", "annotations", "situations", "questionnaires", "sources"], ""),
    **dict.fromkeys(["emotionbench_published", "human_panas"], ""),
    "replies": "annotations models",
    "reader_replies": "replies",
    "predictions": "annotations reader_replies replies",
    "votes": "predictions",
    "probabilities": "predictions",
    "calibration": "predictions",
    "errors": "predictions",
    "judge_replies": "predictions",
    "judgments": "judge_replies predictions",
    "metrics": "annotations judgments predictions",
    "label_metrics": "predictions",
    "confusion": "predictions",
    "slices": "annotations predictions",
    "leaderboard": "metrics",
    "answers": "models questionnaires situations",
    "responses": "answers questionnaires situations",
    "scores": "questionnaires responses",
    "comparisons": "responses scores situations",
    "reliability": "questionnaires responses",
    "order_effects": "responses",
    "alignment": "comparisons emotionbench_published human_panas",
    "usage": "answers judge_replies reader_replies replies",
    "evaluations": "annotations answers predictions replies responses situations",
    "verdicts": "comparisons evaluations order_effects questionnaires reliability scores",
    "caveats": "comparisons metrics verdicts",
    "ablations": "evaluations judgments predictions",
    "robustness": "evaluations predictions",
    "drift": "judgments predictions responses scores",
    "snapshot": " ".join(sorted(RECIPES)),
    "report": "snapshot",
}
ASKED = (
    "--edition",
    "starter",
    "--dataset",
    "MOSI",
    "smile",
    "--questionnaire",
    "PANAS",
    "--limit",
    2,
    "-n",
    2,
)


def downstream(name):
    return {name}.union(*(downstream(other) for other, parents in GRAPH.items() if name in parents.split()))


def stale():
    return find_stale(Workspace.open())


def test_the_graph_is_whole_and_described():
    definitions = build_definitions(Home.open(create=True))
    dg.Definitions.validate_loadable(definitions)
    specs = {spec.key.to_user_string(): spec for spec in definitions.resolve_all_asset_specs()}
    parents = {
        name: sorted(dep.asset_key.to_user_string() for dep in spec.deps) for name, spec in specs.items()
    }
    assert parents == {name: listed.split() for name, listed in GRAPH.items()}
    assert {sensor.name for sensor in definitions.sensors} == set(SENSOR_NAMES)
    assert all(spec.description and spec.group_name != "default" for spec in specs.values())
    for name, own in RECIPES.items():
        assert [c.name for c in specs[name].metadata["dagster/column_schema"].columns] == [
            c.name for c in own.table.columns
        ]
    assert len({specs[name].code_version for name in RECIPES}) == len(RECIPES)


def test_the_manuals_picture_has_the_graphs_edges():
    drawn = re.findall(r"<title>(\w+)&#45;&gt;(\w+)</title>", (ROOT / "docs/images/graph.svg").read_text())
    assert set(drawn) == {
        (parent, name) for name in GRAPH.keys() - {"snapshot"} for parent in GRAPH[name].split()
    }


@pytest.mark.from_nothing
def test_each_table_is_made_from_its_declared_inputs_alone(user, server):
    variants = [entry(server, MODEL), entry(server, MODEL, modalities=["video"], frames=1)]
    user.configure(models=variants, judge=entry(server, "judge"))
    home = Home.open(create=True)
    own_file = write_csv([("text", "label", "region"), ("a", "neutral", "north"), ("b", "glad", "south")])
    add_dataset(Catalog(home), "own", own_file, Columns("label", slice=["region"]))
    for round_ in ("one", "two"):
        user.run("run", *ASKED, "--dataset", "own", "--round", round_)
    user.run("run", "--dataset", "own", "--modalities", "text", "--votes", 2, "--robustness", "--yes")
    add_dataset(Catalog(home), "sets", own_file, Columns("label"), multi_label=True)
    user.run("run", "--dataset", "sets", "--modalities", "text")
    sources, warehouse = Sources(Workspace(home), lambda pairs: None), Warehouse(home)

    def load(name):
        if name not in RECIPES:
            return getattr(sources, name)()
        table = RECIPES[name].table
        return Input(table.keys, warehouse.stamps(table)[0], partial(warehouse.read, table))

    loaded = {name: load(name) for own in RECIPES.values() for name in own.stamped}
    expected = {name: user.sql(f"FROM {name}") for name in RECIPES}

    def in_memory(own):
        """Any choice of parts that a table asks for has been read before the home goes."""
        kept = {}

        def read(parts):
            if tuple(parts) not in kept:
                assert home.root.exists()
                kept[tuple(parts)] = own.read(parts)
            return kept[tuple(parts)]

        return Input(own.keys, own.stamps, read)

    inputs = {name: in_memory(own) for name, own in loaded.items()}

    def rows(own):
        declared = {name: inputs[name] for name in own.stamped}
        return [
            row
            for _, frame in own.rows(declared, own.stamps(declared))
            for row in frame.select(own.table.names).rows()
        ]

    for own in RECIPES.values():
        rows(own)
    shutil.rmtree(home.root)
    for name, own in RECIPES.items():
        assert expected[name] and sorted(rows(own), key=repr) == sorted(expected[name], key=repr), name
    assert not home.root.exists()


def test_a_change_makes_stale_only_what_rests_on_it(user, server):
    user.configure(models=[entry(server, MODEL)])
    user.run("run", *ASKED)
    assert stale() == {}
    user.configure(models=[entry(server, MODEL, max_workers=4)])
    assert stale() == {}
    user.configure(models=[entry(server, MODEL, price={"input": 1, "output": 1})])
    assert stale().keys() == {"usage", "snapshot"}
    user.configure(models=[entry(server, MODEL)], judge={"name": "j", "platform": "openkey"})
    assert stale().keys() == downstream("judgments") - {"report"}
    assert stale()["metrics"] == {TablePartition(MODEL, "initial", "smile")}


def test_changing_a_tables_code_remakes_it_and_its_downstream_and_nothing_else(user, server):
    user.configure(models=[entry(server, MODEL)])
    user.run("run", *ASKED)
    calls, copy = len(server.calls), user.folder / "copy"
    shutil.copytree(ROOT / "emobench_assets", copy / "emobench_assets")

    def change(file, old, new):
        path = copy / "emobench_assets" / file
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    change("datasets/predictions.py", "def compute_predictions(", "# A comment.\ndef compute_predictions(")
    change("datasets/predictions.py", '"""Each imported', '"""Reworded: each imported')
    change("questionnaires/scoring.py", '{"SUM": 1,', '{"SUM": 2,')
    change("llm/prices.py", "/ 1e6", "/ 1e7")
    before = user.sql("SELECT (SELECT sum(score) FROM scores), (SELECT sum(cost) FROM usage)")[0]
    command = [sys.executable, "-m", "emobench_assets", "run", *map(str, ASKED), "--verbose"]
    said = subprocess.run(command, cwd=copy, check=True, capture_output=True, text=True).stderr
    remade = set(re.findall(r"^Making (\w+)", said, re.MULTILINE))
    assert remade == (downstream("scores") | downstream("usage")) - {"snapshot", "report"}
    after = user.sql("SELECT (SELECT sum(score) FROM scores), (SELECT sum(cost) FROM usage)")[0]
    assert after == pytest.approx((before[0] / 2, before[1] / 10)) and len(server.calls) == calls

    # No table's function names the class of a task.
    change("datasets/tasks/generation.py", "return text if re.search", "return 'changed' if re.search")
    subprocess.run(
        [sys.executable, "-m", "emobench_assets", "status"], cwd=copy, check=True, capture_output=True
    )
    assert user.sql("SELECT DISTINCT dataset FROM predictions WHERE predicted = 'changed'") == [("smile",)]


def test_an_older_snapshot_that_was_put_back_is_stale(user, server):
    user.add_dataset()
    user.ask(server, "--modalities", "text", "--limit", 2)
    shutil.copy(user.home / "emobench.duckdb", "older")
    user.ask(server, "--modalities", "text")
    Path("older").replace(user.home / "emobench.duckdb")
    user.run("status")
    assert user.sql("SELECT count(*) FROM predictions") == [(6,)]


def test_private_dagster_imports_stand_in_three_modules():
    def is_private(line):
        return line.lstrip().startswith(
            ("from dagster.", "import dagster.", "from dagster_", "import dagster_")
        )

    package = Path(ROOT / "emobench_assets")
    found = {
        path.name for path in package.rglob("*.py") if any(map(is_private, path.read_text().splitlines()))
    }
    assert found == {"event_log.py", "executor.py", "dagster_services.py"}
