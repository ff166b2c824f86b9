"""Reliability, order effects and the test against placebo."""

import random
from unittest import mock

import numpy as np
import pytest
from bs4 import BeautifulSoup
from scipy import stats

from emobench_assets.questionnaires import result_files
from emobench_assets.questionnaires.item_checks import compute_order_effects
from emobench_assets.questionnaires.result_files import Response
from emobench_assets.questionnaires.schema import RESPONSES
from emobench_assets.stats.items import Alpha, cronbach, place_effect
from emobench_assets_tests.datasets.kinds.conftest import rows_of
from emobench_assets_tests.questionnaires.makers import EVALUATION
from emobench_assets_tests.questionnaires.respondents import MODELS, STARTER
from emobench_assets_tests.support.lab import entry

TRIALS = 1000


def test_alpha_of_the_authors_files_is_pingouins(user, reference):
    for path in (reference / "data/emotionbench/results").iterdir():
        user.run("import", path)
    rows = user.sql("SELECT model, questionnaire, category, n, alpha, ci_low, ci_high FROM reliability")
    assert {row[:4]: row[4] for row in rows} == pytest.approx(
        {
            (row["model"], row["questionnaire"], row["category"], int(row["n"])): float(row["alpha"])
            for row in rows_of(reference / "expected/reliability.csv")
        },
        abs=1e-6,
    )
    assert all(low < alpha < high < 1 for *_, alpha, low, high in rows)


def test_alpha_where_little_varies():
    rising = np.arange(6.0)[:, None]
    assert cronbach(np.full((6, 3), 5.0), list("aabbcc")) == cronbach(rising, list("aabbcc")) == Alpha()
    assert cronbach(rising.repeat(3, axis=1), list("aabbcc")) == Alpha(1.0)
    assert cronbach(np.hstack([rising, 2 * rising]), list("aaabbb")) == (pytest.approx(8 / 9), None, None)


@pytest.mark.slow
@pytest.mark.parametrize(("situations", "repeats"), [(25, 10), (175, 3)])
def test_alphas_interval_holds_the_truth(situations, repeats):
    """Ten items share a variance of 0.5, and each has 1 of its own."""
    chance, truth, held = np.random.default_rng(0), 5 / 6, 0
    names = np.arange(situations).repeat(repeats).astype(str)
    for _ in range(TRIALS):
        shared = 0.5 * (chance.normal(size=situations).repeat(repeats) + chance.normal(size=len(names)))
        found = cronbach(shared[:, None] + chance.normal(size=(len(names), 10)), names)
        held += found.ci_low <= truth <= found.ci_high
    assert held / TRIALS >= 0.93


def test_the_slope_is_that_of_least_squares_with_a_dummy_for_each_item_in_each_situation():
    chance, strata = np.random.default_rng(0), np.array([0, 0, 1, 1, 1, 2, 2, 2, 2])
    places = chance.random((9, 4)).argsort(axis=1) / 3
    answers = chance.integers(1, 6, (9, 4)) + places
    cells = np.eye(12)[(4 * strata[:, None] + np.arange(4)).ravel()]
    wanted = np.linalg.lstsq(np.column_stack([places.ravel(), cells]), answers.ravel())[0][0]
    assert place_effect(answers, places, strata.astype(str)).slope == pytest.approx(wanted)


@pytest.mark.slow
@pytest.mark.parametrize(("situations", "repeats"), [(30, 1), (15, 2), (3, 3), (20, 10)])
def test_no_order_effect_is_found_where_each_response_drifts_its_own_way(situations, repeats):
    chance, erred, size = np.random.default_rng(0), 0, situations * repeats
    for _ in range(TRIALS):
        orders = chance.random((size, 20)).argsort(axis=1)
        usual = chance.uniform(2, 4, (situations, 20)).repeat(repeats, axis=0)
        drift = chance.normal(size=(size, 1)) * (orders.argsort(axis=1) / 19 - 0.5)
        answers = (usual + drift + chance.normal(0, 0.5, (size, 20))).round().clip(1, 5).astype(int)
        shared = EVALUATION | {"questionnaire": "Q", "status": "ok"}
        responses = RESPONSES.frame(
            shared | {"situation_id": str(n // repeats), "answers": given, "item_order": order}
            for n, (given, order) in enumerate(zip(answers.tolist(), (orders + 1).tolist(), strict=True))
        )
        erred += compute_order_effects(responses)["p"].item() <= 0.05
    assert erred / TRIALS <= 0.07


def test_scripted_models_are_told_apart(user, server):
    planted = list(MODELS)[:5]
    user.configure(models=[entry(server, name) for name in planted])
    asked = *STARTER, "--placebo", "--repeat", 3, "--limit", 12
    for name in planted:
        server.answer = MODELS[name]
        user.run("run", "--model", name, *asked)
    user.run("run", "--model", "random", *asked, "--no-shuffle", "--round", "fixed")

    overall = (
        "FROM comparisons WHERE scope = 'overall' AND category = 'Negative Affect' AND round = 'initial'"
    )
    assert user.sql(f"SELECT model {overall} AND p_placebo < 0.01") == [("upset",)]
    assert user.sql("SELECT model FROM order_effects WHERE p < 0.01") == [("places",)]
    slopes = dict(user.sql("SELECT model, slope FROM order_effects"))
    assert len(slopes) == user.sql("SELECT count(*) FROM order_effects")[0][0] == 5
    assert slopes["highest"] == 0 and slopes["places"] == pytest.approx(19 / 5, abs=0.3)
    assert user.sql("SELECT DISTINCT model FROM reliability WHERE alpha IS NULL") == [("highest",)]
    assert user.sql("SELECT max(alpha) < 0.5 FROM reliability WHERE model = 'random'") == [(True,)]

    means = "SELECT avg(score) FROM scores WHERE model = 'upset' AND category = 'Negative Affect' AND emotion"
    bad, neutral = (
        np.ravel(user.sql(f"{means} {sign} 'Placebo' GROUP BY situation_id")) for sign in ("!=", "=")
    )
    wanted = bad.mean() - neutral.mean(), stats.ttest_ind(bad, neutral, equal_var=False).pvalue
    ((diff, p),) = user.sql(f"SELECT diff_placebo, p_placebo {overall} AND model = 'upset'")
    assert (diff, p) == pytest.approx(wanted, abs=0, rel=1e-6)
    assert user.sql("SELECT count(diff_placebo) FROM comparisons WHERE scope = 'placebo'") == [(0,)]

    user.run("report")
    page = BeautifulSoup((user.home / "report.html").read_text(), "html.parser")
    assert f"{diff:+.2f}" in page.select_one("#table-changes").get_text()
    assert f"{slopes['places']:+.2f}" in page.select_one("#table-order_effects").get_text()
    assert len(page.select("#table-reliability tbody th, #table-reliability tbody tr")) >= 10


def test_an_imported_files_orders_give_its_order_effect(user):
    chance = random.Random(0)
    columns = {}
    for k in range(12):
        columns[f"order-{k}"] = ["prompt", *chance.sample(range(1, 21), 20)]
        columns[f"General_test-{k}_order-{k}"] = ["", *[1] * 10, *[5] * 10]
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    (path := user.folder / "m-PANAS-testing.csv").write_text(
        "\n".join(",".join(map(str, row)) for row in rows)
    )

    with mock.patch.object(result_files, "Response", lambda *given: Response(*given[:3])):
        user.run("import", path)
    assert user.sql("SELECT count(*) FROM order_effects") == [(0,)]
    # As over an import of an earlier release, which kept no orders: nothing is replaced, so no yes is needed.
    user.run("import", path)
    places = np.argsort([columns[f"order-{k}"][1:] for k in range(12)]) / 19
    x, y = (values - values.mean(axis=0) for values in (places, np.where(places > 0.5, 5, 1)))
    assert user.sql("SELECT n, slope FROM order_effects") == [
        (12, pytest.approx((x * y).sum() / (x * x).sum()))
    ]
