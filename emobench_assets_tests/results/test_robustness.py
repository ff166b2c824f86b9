"""--robustness with scripted models, and its test's rate of false alarms."""

import re

import numpy as np
import polars as pl
import pytest
import scipy

from emobench_assets import compare, evaluate
from emobench_assets.datasets.emobench_m.adding import add_emobench_m
from emobench_assets.datasets.emobench_m.datasets import DATASETS
from emobench_assets.datasets.schema import PREDICTIONS
from emobench_assets.errors import InputError
from emobench_assets.results.compare import find_lead
from emobench_assets.results.evaluations import EVALUATIONS
from emobench_assets.results.pairs import split_replies
from emobench_assets.results.records import Robustness
from emobench_assets.results.robustness import compute_robustness
from emobench_assets.stats.significance import cochrans_q
from emobench_assets.store.catalog import Origin
from emobench_assets.views.wording import robustness_sentence
from emobench_assets_tests.results.results import KEYS, NO_JUDGMENTS, settings, table
from emobench_assets_tests.support.lab import entry
from emobench_assets_tests.support.user import MODEL

LABELS = ("neutral", "positive", "negative")
MOSTLY_NEUTRAL = ("neutral", "positive", "negative", *["neutral"] * 3)
FIGURES = "SELECT setups, n, low, high, flip_share, p IS NULL, sensitive FROM robustness"
SETUPS = [{}, *({name: number} for name in ("rewording", "label_order") for number in (1, 2, 3))]


def first_label(text):
    return re.search(r"One of: (\w+)", text)[1]


def knowing(text):
    return LABELS[int(re.search(r"Line (\d+)", text)[1]) % 3]


@pytest.fixture
def skewed(user, lab):
    """24 samples of MOSI, of which 16 are neutral."""
    path = user.write_dataset(size=24, labels=MOSTLY_NEUTRAL) / "benchmark_json/MOSI.json"
    path.write_text(path.read_text().replace(", neutral" * 3, ""))
    add_emobench_m(lab.catalog, user.folder / "bench", "custom", Origin("test"))


def test_a_model_that_always_names_the_first_label_is_exposed(lab, server, skewed):
    server.answer = first_label
    assert lab.ask(robustness=True) == 7 * 24
    assert lab.sql(FIGURES) == [(7, 24, pytest.approx(4 / 24), pytest.approx(16 / 24), 1, False, True)]
    said = robustness_sentence(Robustness.of(lab.table("robustness").row(0, named=True)))
    assert said.startswith(
        "accuracy ranges from 16.7% to 66.7% over 7 setups, and the label changes for 24 of 24"
    )
    assert "is sensitive to the prompt" in said


def test_on_balanced_data_its_flips_expose_it(user, lab, server):
    user.add_dataset()
    server.answer = first_label
    lab.ask(robustness=True)
    assert lab.sql("SELECT low = high, flip_share, sensitive, note FROM robustness") == [
        (True, 1, False, "Most labels do not hold across the setups.")
    ]


def test_a_steady_model_has_no_flips_and_a_wider_run_buys_only_the_rest(user, lab, server):
    user.add_dataset()
    server.answer = knowing
    assert [lab.ask(), lab.ask(robustness=True, limit=2)] == [6, 6 * 2]
    assert lab.sql(FIGURES) == [(7, 2, 1, 1, 0, True, False)]
    assert [lab.ask(robustness=True), lab.ask(label_order=2)] == [6 * 4, 0]
    assert lab.sql(FIGURES) == [(7, 6, 1, 1, 0, True, False)]
    assert lab.sql("SELECT variant FROM leaderboard WHERE source = 'measured' ORDER BY 1") == [
        ("text",),
        ("text,label_order=2",),
    ]


def test_our_own_failure_is_no_flip(user, lab, server):
    user.add_dataset()
    server.answer, server.fault = knowing, lambda call: 400 if len(server.calls) == 20 else None
    lab.ask(robustness=True)
    assert lab.sql(FIGURES) == [(7, 5, 1, 1, 0, True, False)]
    assert len(lab.problems) == 1 and "MOSI, rewording=3" in lab.problems[0]


def test_the_setups_are_those_that_the_prompt_allows(user, lab):
    user.add_dataset("smile")
    user.add_dataset(labels=LABELS[:2])
    user.add_dataset("MUSTARD", labels=("true", "false"))
    plan = lab.plan(robustness=True, limit=1)
    assert list(plan.skipped.values()) == ["smile has no labels, so --robustness skips it."]
    assert plan.model_runs[0].remarks == (
        "MOSI: not every prompt lists the labels, so only the wording is varied.",
    )
    lab.ask(plan)
    assert lab.sql("SELECT dataset, setups FROM robustness ORDER BY 1") == [("MOSI", 4), ("MUSTARD", 5)]
    skipped = lab.plan(robustness=True, edition="starter").skipped
    assert skipped[MODEL, "PANAS"] == "--robustness skips PANAS, unless --questionnaire names it."
    with pytest.raises(InputError, match="smile has no labels"):
        lab.plan(robustness=True, datasets=["smile"], edition="custom")


def test_each_variant_has_its_own_row(user, lab, server):
    user.configure(models=[entry(server)], prompts={"p": {"system": "Be brief."}})
    user.add_dataset(size=1)
    assert [lab.ask(robustness=True), lab.ask(robustness=True, prompt="p", votes=2)] == [7, 14]
    assert lab.sql("SELECT variant, setups FROM robustness ORDER BY 1") == [
        ("text", 7),
        ("text,prompt=p,votes=2", 7),
    ]


def test_the_terminal_the_report_compare_and_python_all_say_it(user, server, skewed):
    user.add_dataset("smile", size=1)
    server.answer = first_label
    ran = user.run("run", "--robustness")
    sentence = "accuracy ranges from 16.7% to 66.7% over 7 setups"
    assert f"MOSI: {sentence}" in ran.out and "rewording" not in ran.out
    assert "smile has no labels, so --robustness skips it." in ran.err

    result = evaluate("stuck", ask=lambda messages: "positive", datasets="MOSI", robustness=True)
    assert result.robustness["flip_share"].to_list() == [0] and result.predictions.height == 24
    assert result.new_replies == 7 * 24
    # "positive" is right 4 times. The first label is right 16 times, but for the orders that begin with another.
    ahead = sum(first_label(call.text) == "neutral" for call in server.calls) // 24
    assert f"B is ahead in {ahead} of 7 setups and A in 0" in compare("stuck", MODEL)["note"][0]
    assert f"B is ahead in {ahead} of 7 setups" in user.run("compare", "stuck", MODEL).out

    user.run("report", "--output", "report.html")
    page = (user.folder / "report.html").read_text()
    assert sentence in page and "rewording=" not in page.partition('id="coverage"')[0]
    user.run("export", "out.json", "--model", MODEL, "--dataset", "MOSI")


def test_setups_that_one_side_lacks_are_not_passed_over_in_silence(user, lab, server):
    user.add_dataset()
    lab.ask(robustness=True)
    rows = lab.table("predictions")
    results = split_replies(rows, NO_JUDGMENTS)
    setups = {(n,): key for n, key in enumerate(results)}
    assert find_lead(setups, dict(list(setups.items())[:3]), results).sentence() == (
        "B is ahead in 0 of 3 setups and A in 0, on 6 samples. 4 more cannot be counted until both have been asked."
    )


def test_q_is_that_of_its_formula_and_null_where_nothing_varies():
    right = np.random.default_rng(0).random((40, 7)) < np.linspace(0.3, 0.7, 7)
    columns, rows = right.sum(0), right.sum(1)
    q = 6 * (7 * (columns**2).sum() - columns.sum() ** 2) / (7 * rows.sum() - (rows**2).sum())
    assert cochrans_q(right) == pytest.approx((q, scipy.stats.chi2.sf(q, 6)))
    assert cochrans_q(right[:, [0] * 7]) == (None, None)


def noisy(random, samples):
    """Each sample has its own chance of being right, whatever the setup."""
    return random.random((samples, 7)) < random.beta(1, 1, (samples, 1))


@pytest.mark.parametrize(("samples", "with_two_choices"), [(30, 0), (100, 0), (100, 49)])
def test_a_noisy_model_with_no_preference_is_seldom_called_sensitive(samples, with_two_choices):
    random, alarms = np.random.default_rng(samples), []
    for right in (noisy(random, samples) for _ in range(2000)):
        right[:with_two_choices, 5:] = right[:with_two_choices, 4:5]
        alarms.append(cochrans_q(right)[1] <= 0.05)
    assert np.mean(alarms) <= 0.07


def test_nor_is_it_on_any_of_twelve_datasets():
    random, models, size = np.random.default_rng(0), 150, 30
    names = [name for name, own in DATASETS.items() if not own.task.is_judged]
    evaluations = EVALUATIONS.frame(
        KEYS
        | {"model": str(model), "subject": name, "variant": str(change), "in_robustness": bool(change)}
        | {"setup": settings("text", **change)}
        for model in range(models)
        for name in names
        for change in SETUPS
    )
    right = np.concatenate([noisy(random, size).T.ravel() for _ in range(models * len(names))])
    asked = evaluations.select("model", "variant", dataset="subject").join(
        pl.DataFrame({"sample_id": list(map(str, range(size)))}), how="cross", maintain_order="left_right"
    )
    predictions = (
        table(PREDICTIONS, 1, status="ok")
        .drop(asked.columns)
        .join(asked, how="cross", maintain_order="right")
        .with_columns(correct=right, predicted=pl.Series(right).cast(pl.String))
    )
    found = compute_robustness(predictions, evaluations)
    assert len(names) == 12 and found["n"].to_list() == [size] * models * 12
    assert found.group_by("model").agg(pl.col("sensitive").any())["sensitive"].mean() <= 0.07
