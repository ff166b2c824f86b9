import csv
import json
import re
from datetime import datetime

import numpy as np
import polars as pl
import pytest

from emobench_assets.cli.main import main
from emobench_assets.datasets.schema import PREDICTIONS
from emobench_assets.files.latex import to_latex
from emobench_assets.questionnaires.schema import SCORES
from emobench_assets.results.compare import Side, compare_sides
from emobench_assets.results.evaluations import EVALUATIONS
from emobench_assets.results.reader import Results
from emobench_assets.sharing.privacy import with_texts
from emobench_assets.store.home import Home
from emobench_assets.store.table import RESULT_KEYS
from emobench_assets.views.comparison import present
from emobench_assets_tests.results.results import predictions, scores
from emobench_assets_tests.support.tables import publish

ODD = "acme/o'mni:7b@old"


def accuracy(percent, model, dataset="MELD", **keys):
    return predictions(np.arange(100) < percent, dataset, model=model, **keys)


def feeling(shift, model, **keys):
    return scores(
        [10, 11, 12], [[20 + index + shift * (1 + index % 2)] for index in range(12)], model=model, **keys
    )


@pytest.fixture(scope="module")
def filled_home(tmp_path_factory):
    """Round "old" began before "initial", though it sorts after it."""
    home = Home(tmp_path_factory.mktemp("home"))
    home.prepare()
    labelled = [
        *(accuracy(40, "base"), accuracy(10, "base", round="old"), accuracy(5, "base", "MOSI")),
        *(accuracy(70, "base@old"), accuracy(43, ODD), accuracy(20, ODD, round="old")),
        *(accuracy(40, "sighted"), accuracy(65, "sighted", variant="text+video")),
        accuracy(50, "official", edition="official"),
        *(
            accuracy(1, model, name, edition="starter")
            for model in ("base", ODD)
            for name in ("MELD", "SIMS")
        ),
        *(accuracy(1, model, edition=edition) for model in ("x", "y") for edition in ("official", "custom")),
    ]
    felt = [feeling(0, "base"), feeling(-8, ODD), feeling(0, "sighted")]
    tables = {PREDICTIONS: pl.concat(labelled), SCORES: pl.concat(felt)}
    tables[EVALUATIONS] = EVALUATIONS.frame(
        row | {"round_started_at": datetime(2026, 1 if row["round"] == "old" else 2, 1)}
        for table, frame in tables.items()
        for row in frame.select(*RESULT_KEYS, subject=table.parted_by[-1]).unique().to_dicts()
    )
    publish(home, {table.name: frame for table, frame in tables.items()})
    return home


@pytest.fixture
def run(filled_home, monkeypatch, capsys):
    monkeypatch.setenv("EMOBENCH_HOME", str(filled_home.root))
    return lambda *words: (main(["compare", *words]), *capsys.readouterr())


def test_the_table_says_its_direction_and_verdict(run):
    status, out, _ = run("base", ODD)
    assert status == 0
    assert f"B: {ODD} (round initial, variant shuffled and text, edition custom)" in out
    assert "B - A" in out
    (meld,) = (line for line in out.splitlines() if line.startswith("MELD"))
    assert meld.split()[1:4] == ["40.0%", "43.0%", "+3.0"]
    assert meld.endswith("no clear difference")
    assert f"{ODD} is lower than base on PANAS Negative by 12.00 points." in out
    assert "detectable" in out and "detectable" not in run("base", "base@old")[1]
    assert "Not compared: MOSI, SIMS." in out


@pytest.mark.parametrize(
    ("words", "wanted"),
    [
        (["base", "base@old"], {"MELD": 30}),
        (["base", "base", "--round-a", "old"], {"MELD": 30}),
        ([f"{ODD}@old", ODD], {"MELD": 23}),
        (["base", "sighted"], {"MELD": 0, "PANAS": 0}),
        (["base", "sighted", "--variant-b", "text+video"], {"MELD": 25, "PANAS": 0}),
        (["sighted", "sighted", "--variant-a", "text+video"], {"MELD": -25}),
        (["base", ODD, "--dataset", "mpder"], {"MELD": 3}),
        (["base", ODD, "--questionnaire", "panas"], {"PANAS": -12}),
        (["base", ODD, "--edition", "starter"], {"MELD": 0, "SIMS": 0}),
        (["x", "y", "--edition", "official"], {"MELD": 0}),
    ],
)
def test_names_and_flags_choose_the_results(run, words, wanted):
    status, out, _ = run(*words, "--format", "json")
    assert status == 0
    assert {row["subject"]: row["diff"] for row in json.loads(out)} == pytest.approx(wanted)


def test_other_formats_keep_stdout_for_the_table(run):
    words = ("base", "base@old", "--format")
    (row,) = csv.DictReader(run(*words, "csv")[1].splitlines())
    assert (row["pairs"], row["verdict"]) == ("100", "B is higher")
    assert float(row["ci_low"]) < 30 < float(row["ci_high"])
    grid, sides = run(*words, "markdown")[1].strip().split("\n\n")
    assert all(line.startswith("|") for line in grid.splitlines())
    assert sides.startswith("A: base (round initial, variant text, edition custom). B: base@old (")
    _, out, err = run(*words, "latex")
    assert "tabular" in out and re.search(r"base@old is higher than base on MELD by 30.0 points", err)


@pytest.mark.parametrize("name", ["m", "meta-llama/Llama-4-Maverick-17B-128E-Instruct-FP8"])
def test_a_paper_gets_one_table_that_names_both_and_the_test(filled_home, name):
    with Results.open(filled_home) as results:
        comparisons = compare_sides(results, [Side("base"), Side(ODD)], None, [], [])
        renamed = with_texts(comparisons, lambda text: {"base": f"{name}1", ODD: f"{name}2"}.get(text, text))
        table = present([], renamed, results.datasets).table("latex")
    assert table.header[1:3] == (f"A: {name}1", f"B: {name}2")
    assert (
        to_latex(table).rpartition("\n\\else\n")[2].count(r"\toprule") == 1
        and "two-sided paired t-test" in table.notes[0]
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["base", "sigthed"], 'Did you mean "sighted"?'),
        (["base", "sighted@initail"], 'Did you mean "initial"?'),
        (["base", "sighted", "--variant-b", "text+vidoe"], 'Did you mean "text+video"?'),
        (["base", ODD, "--questionnaire", "PANSA"], 'Did you mean "PANAS"?'),
        (["base@initial", ODD, "--round-a", "old"], "Give only one"),
        (["sighted", "sighted"], 'which variants? A has "text", "text+video"'),
        (["base|text", "sighted", "--variant-a", "other"], "Give only one"),
        (["base", "base"], "the same results"),
        (["base@old", "official"], "different data cannot be compared"),
        (["base", ODD, "--dataset", "MOSI"], "A has MOSI; B has none"),
        (["x", "y"], "Choose one with --edition"),
    ],
)
def test_what_is_unclear_or_different_is_refused(run, words, message):
    status, out, err = run(*words)
    assert (status, out) == (2, "")
    assert message in err
