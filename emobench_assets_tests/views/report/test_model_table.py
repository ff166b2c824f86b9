"""`compare BASE A B ...`: the table for a paper."""

import csv
import json
import re
import shutil
import subprocess
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from statsmodels.stats.multitest import multipletests

from emobench_assets import compare
from emobench_assets.cli.main import main
from emobench_assets.datasets.emobench_m.datasets import DATASETS
from emobench_assets.datasets.schema import JUDGMENTS, METRICS, PREDICTIONS
from emobench_assets.questionnaires.schema import SCORES
from emobench_assets.results.evaluations import EVALUATIONS
from emobench_assets.store.home import Home
from emobench_assets.store.table import RESULT_KEYS
from emobench_assets.study.caveats import CAVEATS
from emobench_assets_tests.conftest import lacking
from emobench_assets_tests.results.results import fail, judgments, predictions, scores, table
from emobench_assets_tests.support.tables import publish

# How many of the first 100 samples each is right about.
RIGHT = {
    "base": {"MELD": 40, "MUSTARD": 50},
    "better": {"MELD": 70, "MUSTARD": 56},
    "worse": {"MELD": 20, "MUSTARD": 50},
    "partial": {"MELD": 41},
}
LONG = ["(a) 50%_R&D #1 {x}~^$", "[b] " + "W" * 60, "meta-llama/Llama-4-Maverick-17B-128E-Instruct-FP8"]


@pytest.fixture(scope="module")
def filled_home(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("home"))
    home.prepare()
    labelled = [
        predictions(np.arange(100) < right, name, model=model)
        for model, own in RIGHT.items()
        for name, right in own.items()
    ]
    labelled.append(predictions(np.arange(50) < 45, model="quick"))
    labelled.append(fail(predictions(np.arange(100) < 45, model="late"), range(50), "error"))
    labelled.append(predictions(np.arange(100) < 45, model="later", round="second", variant="text+video"))
    labelled += [
        predictions(np.arange(20) < 20 - 9 * n, name, model=model)
        for n, model in enumerate(LONG)
        for name in DATASETS
    ]
    tables = {
        PREDICTIONS: pl.concat(labelled),
        JUDGMENTS: pl.concat(
            judgments(totals, model=model, judge=judge)
            for n, model in enumerate(LONG)
            for judge, totals in (("earlier", [2] * 20), ("j", [9 - 3 * n] * 14 + [6]))
        ),
        METRICS: table(METRICS, 1, model="better", dataset="smile", judge="j", metric="judge_score"),
        CAVEATS: table(CAVEATS, 1, model="better", subject="MELD", kind="remark", text="Some doubt."),
        SCORES: pl.concat(
            scores([20, 21, 22], [[30 - 9 * n + index % 3] for index in range(12)], model=model)
            for n, model in enumerate(LONG)
        ),
    }
    tables[EVALUATIONS] = EVALUATIONS.frame(
        row | {"round_started_at": datetime(2026, 1, 1)}
        for own in (PREDICTIONS, SCORES)
        for row in tables[own].select(*RESULT_KEYS, subject=own.parted_by[-1]).unique().to_dicts()
    )
    publish(home, {own.name: frame for own, frame in tables.items()})
    return home


@pytest.fixture
def run(filled_home, monkeypatch, capsys):
    monkeypatch.setenv("EMOBENCH_HOME", str(filled_home.root))

    def run(*words, status=0):
        assert main(["compare", *words]) == status
        return capsys.readouterr()

    return run


def test_one_correction_covers_every_test_in_the_table(run):
    rows = json.loads(run(*RIGHT, "--format", "json").out)
    cells = [(row, name) for row in rows[1:] for name in RIGHT[row["model"]]]
    alone = [compare("base", row["model"], datasets=name)["p"].item() for row, name in cells]
    assert [row[f"{name} p"] for row, name in cells] == pytest.approx(multipletests(alone, method="holm")[1])
    assert alone[1] < 0.05 and rows[1]["MUSTARD mark"] is None
    assert [(row["model"], row["MELD"], row["MELD mark"], row["MUSTARD"]) for row in rows] == [
        ("base", pytest.approx(40), None, 50),
        ("better", pytest.approx(70), "↑", pytest.approx(56)),
        ("worse", pytest.approx(20), "↓", 50),
        ("partial", pytest.approx(41), None, None),
    ]
    assert compare(*RIGHT).to_dicts() == rows


def test_every_format_has_the_rows_and_the_marks(run):
    out = run(*RIGHT).out
    better = compare("base", "better", datasets="MELD").row(0, named=True)
    gap = f"({better['ci_low']:+.1f} to {better['ci_high']:+.1f})"
    assert (
        re.search(rf"(?m)^better +70\.0 {re.escape(gap)} ↑ +56\.0 \(", out) and "over 5 paired t-tests" in out
    )
    assert re.search(r"(?m)^partial +41\.0 \(.*\) +–$", out) and "Not compared for partial: MUSTARD." in out
    # The best on MUStARD is not clearly ahead, so it is not bold.
    markdown = run(*RIGHT, "--format", "markdown").out
    assert markdown.startswith("| model | MELD | MUStARD |") and re.findall(r"\*\*(.*?)\*\*", markdown) == [
        f"70.0 {gap} ↑"
    ]
    rows = csv.DictReader(run(*RIGHT, "--format", "csv").out.splitlines())
    assert [row["MELD mark"] for row in rows] == ["", "↑", "↓", ""]
    assert set(re.findall(r"\\textbf\{(.*?)\}", run(*RIGHT, "--format", "latex").out)) == {"70.0"}


def test_a_model_that_beats_the_base_and_not_the_second_is_not_bold(run):
    out = run("worse", "base", "partial", "--dataset", "MELD", "--format", "markdown").out
    assert out.count("↑ |") == 2 and "**" not in out


def test_a_column_rests_on_the_samples_that_all_of_its_models_have(run):
    rows = compare("base", "better", "quick")
    assert rows.select("MELD", "MELD n").rows() == [(80, 50), (100, 50), (90, 50)]
    assert rows["MUSTARD n"].to_list() == [100, 100, None]


def test_models_with_no_sample_in_common_are_told_so(run):
    err = run("base", "better", "quick", "late").err
    assert err.count("MELD is left out") == 1 and "no part of it in common" in err


def test_the_judge_that_is_set_counts_and_is_named(run):
    assert compare(*LONG)["smile"][0] == compare(*LONG[:2], datasets="LR")["a"][0] == pytest.approx(88)
    assert "j has judged 15 of the 20 pairs." in run(*LONG, "--format", "latex").out


def test_the_latex_says_what_differs_between_the_rows(run):
    latex = run("base", "better", "later", "--format", "latex").out
    assert (
        "base has round initial, variant text. Data: custom. later has round second. later has variant text+video."
        in latex
    )
    assert "MELD, better: Some doubt." in latex and "better has" not in latex


def test_a_model_named_twice_or_with_nothing_in_common_is_refused(run):
    assert "Name each once" in run("base", "better", "better@initial", status=2).err
    assert "partial as B" in run("base", "better", "partial", "--dataset", "MUSTARD", status=2).err


def test_the_latex_of_a_whole_evaluation_compiles_and_fits_an_article(run, tmp_path):
    if not shutil.which("pdflatex"):
        lacking("pdflatex is not installed")
    latex = run(*LONG, "--format", "latex").out
    assert (
        all(name in latex for name in ("MELD", "SMILE", "UR-FUNNY", "SCEA", "Average", "PANAS"))
        and "MPDER" not in latex
    )
    for size in ("10pt", "12pt", "10pt,twocolumn", "12pt,twocolumn"):
        opening = rf"\documentclass[{size}]{{article}}\usepackage{{booktabs}}\begin{{document}}"
        (tmp_path / "paper.tex").write_text(f"{opening}\n{latex}\\end{{document}}")
        command = ["pdflatex", "-interaction=nonstopmode", "paper.tex"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0 and "Overfull" not in done.stdout, done.stdout
