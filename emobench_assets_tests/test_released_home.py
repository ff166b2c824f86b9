"""A home that the released code made keeps its tables, its replies and its names in Dagster."""

import json
import random
import re
import shlex
from collections import Counter

import dagster as dg
import pytest

from emobench_assets.defs.build import build_definitions
from emobench_assets.defs.instance import open_instance
from emobench_assets.report.page import render
from emobench_assets.report.results import read_results
from emobench_assets.store.home import Home
from emobench_assets_tests.conftest import ROOT, lacking
from emobench_assets_tests.support import released
from emobench_assets_tests.support.servers import ModelServer
from emobench_assets_tests.support.user import MODEL
from emobench_assets_tests.support.viewer import Visitor

ASKED = "--dataset MOSI MC-EIU smile --questionnaire PANAS --repeat 3 --limit 3 --edition starter"
COMMANDS = [
    f"run {ASKED} --round first --placebo",
    f"run {ASKED} --round second",
    "run --model other --platform openkey --base-url {url} --control -n 3 --edition starter",
    "run --model other --platform openkey --base-url {url} --emotion Fear -n 2 --limit 2 --edition starter",
    # Not last: the released `judge` leaves its calls out of `usage` until another command makes the tables.
    "judge --input_dir explanations --output_dir verdicts --model referee --base_url {url}",
    "import elsewhere_MELD.json elsewhere_PANAS.jsonl --model elsewhere",
]

# The one corrected result: the release did not say that these comparisons lack a part of their scope.
GAPS = {
    (MODEL, "overall"): "Covers 2 of 8 emotions: Anger, Anxiety.",
    ("other", "overall"): "Covers 1 of 8 emotions: Fear.",
    ("elsewhere", "overall"): "Covers 1 of 8 emotions: Anger.",
    ("elsewhere", "Anger"): "Covers 1 of 5 factors: Anger-0.",
}


class FickleModel:
    """Answers a question differently each time, so that variants and rounds differ."""

    def __init__(self):
        self.asked = Counter()

    def __call__(self, prompt):
        self.asked[prompt] += 1
        chance = random.Random(f"{self.asked[prompt]} {prompt}")
        if "Rating: N" in prompt:
            return f"Rating: {chance.randint(1, 5)}"
        if self.asked[prompt] == 2 and chance.random() < 0.3:
            return "The weather is mild."
        if items := re.findall(r"^(\d+)\. ", prompt, re.MULTILINE):
            return json.dumps({item: chance.randint(1, 5) for item in items})
        if "intent" in prompt:
            return str({"emotion label": chance.choice(["happy", "sad"]), "intent label": "neutral"})
        if "laughed" in prompt:
            return f"The audience laughed because of the {chance.choice(['pun', 'fall', 'hat', 'pause'])}."
        return chance.choice(["neutral", "positive", "negative"])


def panas_line(situation, *values):
    responses = [dict.fromkeys(map(str, range(1, 21)), value) for value in values]
    return json.dumps({**situation, "questionnaire": "PANAS", "responses": responses})


def write_inputs(user, server):
    address = {"platform": "openkey", "base_url": server.url}
    model = {"name": MODEL, **address, "price": {"input": 2, "output": 8}}
    user.configure(
        models=[model | {"modalities": ["text", "video"], "frames": 2}, model | {"modalities": ["text"]}],
        judge={"name": "referee", **address, "price": {"input": 1, "output": 3}},
    )
    labels = [("joy", "joy"), ("anger", "fear"), ("neutral", "Neutral."), ("sadness", None)]
    predictions = [
        {"video": f"dia{n}_utt0.mp4", "expected_value": expected, "predicted_value": predicted}
        for n, (expected, predicted) in enumerate(labels)
    ]
    (user.folder / "elsewhere_MELD.json").write_text(json.dumps(predictions))
    anger = {"situation_id": "anger-0/scenario-0", "emotion": "anger", "text": "Someone takes your seat."}
    lines = [panas_line({"situation_id": "control"}, 1, 2, 2), panas_line(anger, 3, 5, 9)]
    (user.folder / "elsewhere_PANAS.jsonl").write_text("\n".join(lines))
    (user.folder / "explanations").mkdir()
    (user.folder / "explanations/model.csv").write_text("video,prediction,expected\n1.mp4,A pun.,A joke.\n")


def columns_of(user, table):
    return [(name, kind) for name, kind, *_ in user.sql(f'DESCRIBE "{table}"')]


def rows_of(user, table, columns):
    """Sorted by floats last, where a difference within the tolerance cannot reorder distinct rows."""
    floats_last = sorted(columns, key=lambda column: column[1] == "DOUBLE")
    names, order = (", ".join(f'"{name}"' for name, _ in listed) for listed in (columns, floats_last))
    return user.sql(f'SELECT {names} FROM "{table}" ORDER BY {order}')


def read_tables(user):
    tables = {table: columns_of(user, table) for (table,) in user.sql("SHOW TABLES")}
    return {table: (columns, rows_of(user, table, columns)) for table, columns in tables.items()}


def with_gaps(columns, rows):
    named = [dict(zip((name for name, _ in columns), row, strict=True)) for row in rows]
    for row in named:
        if gap := GAPS.get((row["model"], row["scope_id"])):
            row |= {"reliable": False, "reason": " ".join(filter(None, [gap, row["reason"]]))}
    return columns, [tuple(row.values()) for row in named]


def assert_same_tables(user, expected):
    def close(value):
        return pytest.approx(value, rel=1e-9, abs=1e-9, nan_ok=True) if isinstance(value, float) else value

    for table, (columns, rows) in expected.items():
        # A later release may add columns, after the released ones.
        assert columns_of(user, table)[: len(columns)] == columns, table
        assert rows_of(user, table, columns) == [tuple(map(close, row)) for row in rows], table


def assert_same_names(names):
    home = Home.open()
    definitions = build_definitions(home)
    assert set(names["jobs"]) <= {job.name for job in definitions.resolve_all_job_defs()}
    graph = definitions.resolve_asset_graph()
    assert set(names["partitions_by_asset"]) <= {key.to_user_string() for key in graph.get_all_asset_keys()}
    with open_instance(home) as instance:
        for asset, keys in names["partitions_by_asset"].items():
            partitions = graph.get(dg.AssetKey.from_user_string(asset)).partitions_def
            known = partitions.get_partition_keys(dynamic_partitions_store=instance) if partitions else []
            assert set(keys) <= set(known), asset


@pytest.mark.slow
def test_a_released_home_keeps_its_figures_replies_and_names(user):
    code = user.folder / "released"
    if not released.unpack(ROOT, code):
        lacking(f"this clone lacks commit {released.COMMIT}")
    with ModelServer(FickleModel()) as server:
        write_inputs(user, server)
        commands = [shlex.split(command.format(url=server.url)) for command in COMMANDS]
        names = released.run(code, commands, cwd=user.folder)
        tables = read_tables(user)
        assert [table for table, (_, rows) in tables.items() if not rows] == []
        assert any(call.pictures for call in server.calls)
        for table in ("predictions", "responses"):
            assert user.sql(f"SELECT 1 FROM {table} WHERE model = ? AND status <> 'ok'", MODEL), table
        assert set(user.sql("SELECT role FROM usage WHERE cost > 0")) == {("judge",), ("model",)}
        assert f"MOSI|{MODEL}" in names["partitions_by_asset"]["replies"]
        assert "other|PANAS" in names["partitions_by_asset"]["answers"]
        server.calls.clear()
        tables["comparisons"] = with_gaps(*tables["comparisons"])

        # Before anything has made its tables again.
        assert "MOSI" in user.run("compare", f"{MODEL}@first", f"{MODEL}@second", "--variant-a", "text").out
        assert user.run("export", "old.json", "--dataset", "MELD", "--model", "elsewhere").out.startswith(
            "Wrote 4"
        )
        assert "elsewhere" in render(read_results(Home.open()))
        for subject in ("MOSI", "MC-EIU", "smile", "MELD", "PANAS"):
            visitor = Visitor(Home.open())
            assert subject in visitor.open("/").text
            first = visitor.open("/samples", dataset=subject).links(".samples th a")[0]
            assert subject in visitor.open(first).text
        user.run("status")
        assert_same_tables(user, tables)
        assert_same_names(names)
        user.run("rebuild")
        assert_same_tables(user, tables)
        for command in commands:
            user.run(*command)
            assert server.calls == [], command
        assert json.loads((user.home / "format.json").read_text()) == {"format": 1}

        user.run("rename", "other", "renamed")
        with pytest.raises(AssertionError, match="has format 2, and this emobench reads up to 1"):
            released.run(code, [["status"]], cwd=user.folder)
