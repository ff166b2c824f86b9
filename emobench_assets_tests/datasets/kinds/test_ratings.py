import random
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import mean_absolute_error

from emobench_assets import add_dataset
from emobench_assets.errors import InputError
from emobench_assets.stats.agreement import spearman_terms
from emobench_assets_tests.datasets.kinds.conftest import compared, rows_of
from emobench_assets_tests.datasets.user.conftest import add_file, gold, stored, write_csv
from emobench_assets_tests.support.user import state_of


def by_scipy(expected, predicted):
    (xx, xy), (_, yy) = np.cov(expected, predicted, bias=True)
    return {
        "pearson": stats.pearsonr(expected, predicted)[0],
        "spearman": stats.spearmanr(expected, predicted)[0],
        "ccc": 2 * xy / (xx + yy + (np.mean(expected) - np.mean(predicted)) ** 2),
        "mae": mean_absolute_error(expected, predicted),
    }


def test_emobank_is_added_asked_sliced_exported_and_imported(user, ask, scores, reference):
    chance, rows = random.Random(0), rows_of(reference / "data/emobank/dev.csv")[:150]
    # Some texts occur twice, and the model gives them one reply.
    uses = Counter(row["text"].strip() for row in rows)
    rows.sort(key=lambda row: uses[row["text"].strip()])
    add_file(
        user,
        reference / "data/emobank/dev.csv",
        "--label",
        "V",
        "--rating",
        1,
        5,
        "--slice",
        "split",
        name="v",
    )
    rated = {
        row["text"].strip(): min(round(2 * chance.gauss(float(row["V"]), 0.4)) / 2, 5) for row in rows[10:]
    }
    forms = "{}", "{}/5", "On a scale from 1 to 5, {}"
    replies = {row["text"].strip(): "From 1 to 5? No idea." for row in rows[:10]}
    replies |= {text: chance.choice(forms).format(rating) for text, rating in rated.items()}
    expected, predicted = (
        [float(row["V"]) for row in rows[10:]],
        [rated[row["text"].strip()] for row in rows[10:]],
    )
    wanted = by_scipy(expected, predicted)

    said = ask("m", "v", replies, "--limit", 150).out
    assert scores("m") == pytest.approx(wanted) and set(scores("m", "n").values()) == {140}
    assert f" {wanted['mae']:.3f} " in said and "10 of 150 replies hold no rating" in " ".join(said.split())
    assert scores("m", "majority")["mae"] == pytest.approx(
        mean_absolute_error(expected, [np.median(expected)] * 140)
    )
    guessing = np.abs(np.subtract.outer(expected, np.linspace(1, 5, 40_001))).mean()
    assert scores("m", "chance") == pytest.approx(
        {"pearson": 0, "spearman": 0, "ccc": 0, "mae": guessing}, abs=1e-3
    )
    assert user.sql("SELECT metric, score, accuracy FROM slices") == [
        ("pearson", pytest.approx(wanted["pearson"]), None)
    ]
    assert user.sql("SELECT sum(n), sum(n) FILTER (predicted IS NULL) FROM errors") == [(150, 10)]
    assert user.sql("SELECT DISTINCT correct FROM predictions") == [(None,)]

    user.run("export", "v.csv", "--dataset", "v", "--model", "m")
    user.run("import", "v.csv", "--model", "again")
    assert scores("again") == scores("m")

    worse = [min(5.0, rating + 0.5) for rating in predicted]
    write_csv([("id", "guess"), *zip((row["id"] for row in rows[10:]), worse, strict=True)], "worse.csv")
    user.run("import", "worse.csv", "--model", "worse", "--dataset", "v", "--prediction", "guess")
    (row,) = compared(user, "m", "worse", "--metric", "MAE")
    errors = (np.abs(np.subtract(side, expected)) for side in (worse, predicted))
    test = stats.ttest_rel(*errors)
    assert (row["a"], row["b"]) == pytest.approx((wanted["mae"], mean_absolute_error(expected, worse)))
    assert (row["ci_low"], row["ci_high"]) == pytest.approx(tuple(test.confidence_interval()), abs=0.015)
    said = user.run("compare", "m", "worse", "--metric", "mae", "--fail-if-worse", status=1)
    assert "lower is better" in said.out and "worse is worse than m on v: mae" in said.err
    user.run("compare", "worse", "m", "--metric", "mae", "--fail-if-worse")


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 9)), min_size=2, max_size=30))
def test_spearmans_terms_add_up_to_scipys_with_ties(pairs):
    first, second = np.array(pairs, float).T
    assume(np.ptp(first) and np.ptp(second))
    assert spearman_terms(first, second).mean() == pytest.approx(stats.spearmanr(first, second)[0], abs=1e-9)


def test_a_model_that_always_gives_one_rating_has_no_correlation(user, ask, scores):
    add_file(user, [1, 2, 4, 5] * 3, "--rating", 1, 5)
    ask("flat", "own", lambda _: "3")
    assert scores("flat") == {"pearson": None, "spearman": None, "ccc": 0, "mae": 1.5}
    ask("right", "own", lambda text: str([5, 1, 2, 4][int(text.split()[1]) % 4]))
    said = user.run("compare", "right", "flat", "--fail-if-worse", status=1).out
    assert "Compared by the mean absolute error" in said
    user.run("compare", "right", "flat", "--metric", "pearson", status=2)


def test_the_gate_fails_a_model_that_rates_well_but_seldom(user, ask):
    add_file(user, [1, 2, 4, 5] * 10, "--rating", 1, 5)
    right = {f"Line {n + 1}": str([1, 2, 4, 5][n % 4]) for n in range(40)}
    ask("a", "own", right)
    ask("b", "own", right | dict.fromkeys(list(right)[10:], "No."))
    said = user.run("compare", "a", "b", "--fail-if-worse", status=1)
    assert "Leaves out 30 of 40 pairs" in said.out and "leaves out more of its replies" in said.err
    ask("c", "own", right)
    assert "b is worse" in user.run("compare", "a", "c", "b", "--fail-if-worse", status=1).err


def test_several_models_are_compared_on_the_samples_that_all_of_them_rated(user, ask):
    add_file(user, [2] * 30, "--rating", 1, 5)
    for model, thirds in {"a": ("2", "3", "4"), "b": ("3", "5", "No."), "c": ("No.", "4", "2")}.items():
        ask(model, "own", {f"Line {n + 1}": thirds[n // 10] for n in range(30)})
    rows = compared(user, "a", "b", "c", "--metric", "mae")
    assert [(row["own mae"], row["own mae n"]) for row in rows] == [(1, 10), (3, 10), (2, 10)]


@pytest.mark.parametrize("noise", [0, 1e-6, 1e-3])
def test_a_regressor_that_is_nearly_perfect_and_overshoots_has_a_narrow_interval(user, scores, noise):
    random = np.random.default_rng(0)
    ratings = random.uniform(1, 5, 400).round(2)
    given = 1.3 * ratings - 0.9 + noise * random.normal(size=400)
    add_file(user, ratings.tolist(), "--rating", 1, 5)
    write_csv([("id", "predicted_value"), *enumerate(given.tolist(), 1)], "r.csv")
    user.run("import", "r.csv", "--model", "m", "--dataset", "own")
    assert scores("m")["mae"] == pytest.approx(mean_absolute_error(ratings, given))
    assert 0.97 < scores("m", "ci_low")["pearson"] < 1
    assert user.sql("SELECT sum(n) FROM errors") == [(400,)]


@pytest.mark.parametrize(
    ("cell", "flags", "words"),
    [
        ("5.1", (1, 5), 'line 3: "5.1" in "label" does not fit the task. Give a number from 1 to 5.'),
        ("high", (1, 5), 'line 3: "high"'),
        ("nan", (1, 5), 'line 3: "nan"'),
        ("", (1, 5), 'line 3: "label" is empty'),
        ("2", (5, 1), "the lowest rating and then the highest"),
        ("2", (1, "five"), "the lowest rating and then the highest"),
        ("2", (1, 5, "--labels", "a"), "exclude each other"),
    ],
)
def test_a_rating_that_does_not_fit_is_refused_with_its_place(user, cell, flags, words):
    add_file(user, ["joy"], name="first")
    before = state_of(user.home / "data")
    assert words in add_file(user, ["3", cell], "--rating", *flags, status=2).err
    assert state_of(user.home / "data") == before


def test_decimal_commas_negative_ends_and_the_question_for_the_column(user, ask, scores):
    Path("de.csv").write_text("text;Arousal\na;-1,25\nb;2,0\nc;0\n")
    add_file(user, Path("de.csv"), "--label", "arousal", "--rating", -3, 3)
    assert gold() == ["-1.25", "2", "0"] and "very calm" in stored()[0].prompt
    ask("m", "own", {"a": "-1", "b": "2", "c": "0"})
    user.run("export", "own.csv", "--dataset", "own")
    user.run("import", "own.csv", "--model", "again")
    assert scores("again") == pytest.approx(by_scipy([-1.25, 2, 0], [-1, 2, 0]))

    more = [{"text": "d", "x": 1.5}]
    assert (
        "very calm" in add_dataset(more, name="own", label="x", rating=(-3.0, 3), append=True)["prompt"][-1]
    )
    with pytest.raises(InputError, match=r"with ratings -3\.0 3, and these samples with ratings 1 5"):
        add_dataset(more, name="own", label="x", rating=(1, 5), append=True)


def test_a_constrained_rating_is_a_number_on_the_scale(user, ask, server, scores):
    add_file(user, [1, 4.5], "--rating", 1, 5)
    ask("m", "own", lambda _: '{"rating": 4.5}', "--constrained")
    rating = server.calls[0].body["response_format"]["json_schema"]["schema"]["properties"]["rating"]
    assert rating == {"type": "number", "enum": [n / 10 for n in range(10, 51)]}
    assert scores("m")["mae"] == 1.75 and not user.sql("FROM caveats")


def test_imported_numbers_off_the_scale_are_unread_or_refused(user, scores):
    add_file(user, [1, 2, 3], "--rating", 1, 5)
    command = "import", "r.csv", "--model", "m", "--dataset", "own"
    write_csv([("id", "predicted_value"), (1, 20), (2, 40), (3, 90)], "r.csv")
    assert 'line 2: "20" is no answer for own' in user.run(*command, status=2).err
    write_csv([("id", "predicted_value"), (1, 2), (2, "4 out of 5"), (3, 9)], "r.csv")
    assert "1 predictions are no answer" in user.run(*command).err
    assert scores("m")["mae"] == 1.5
