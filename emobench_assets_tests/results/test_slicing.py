"""Slices by any column, and those that stand out."""

import json
import random
import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from statsmodels.stats.proportion import proportion_confint

from emobench_assets import InputError, add_dataset, evaluate, slices
from emobench_assets.datasets.slice_columns import _sliced
from emobench_assets.stats.outliers import peeled_tests
from emobench_assets.stats.significance import holm
from emobench_assets.store.home import Home
from emobench_assets_tests.support.viewer import Visitor

CHANCE = random.Random(0)
ROWS = [
    {"text": f"Line {n} " + "so " * CHANCE.randint(0, 20), "label": CHANCE.choice("ab"), "Age": 20 + n % 40}
    | {"channel": CHANCE.choice(["chat", "Chat ", "mail", "phone", None])}
    for n in range(400)
]


def is_right(name, n):
    """Only `deaf` is weak anywhere: on the phone."""
    return random.Random(f"{name}{n}").random() < (
        0.4 if (name, ROWS[n]["channel"]) == ("deaf", "phone") else 0.85
    )


@pytest.fixture
def asked(user):
    add_dataset(ROWS, name="calls", label="label")
    for name in ("even", "deaf"):

        def ask(messages, name=name):
            n = int(re.search(r"Line (\d+)", messages[-1]["content"])[1])
            return ROWS[n]["label"] if is_right(name, n) else "ab".replace(ROWS[n]["label"], "")

        evaluate(name, ask=ask, datasets="calls")


def test_the_planted_slice_alone_stands_out_everywhere(user, asked):
    phone = [is_right("deaf", n) for n, row in enumerate(ROWS) if row["channel"] == "phone"]
    wanted = 100 * np.array([np.mean(phone), *proportion_confint(sum(phone), len(phone), method="wilson")])
    (found,) = slices("deaf").to_dicts()
    assert (found["column"], found["value"], found["n"]) == ("channel", "phone", len(phone))
    assert [found[name] for name in ("score", "ci_low", "ci_high")] == pytest.approx(wanted, abs=0.05)
    assert slices("even").is_empty() and slices("even", "deaf")["value"].to_list() == ["phone"]

    assert json.loads(user.run("slices", "deaf", "--format", "json").out) == [found]
    assert "No slice stands out" in user.run("slices", "even").out
    viewer = Visitor(Home.open())
    (link,) = viewer.open("/samples", dataset="calls", model="deaf").links("#slices a")
    assert viewer.open(link).texts(".tabs [aria-current] b") == [str(len(phone))]
    user.run("report")
    assert "for one value of channel, the accuracy of even minus that of deaf" in report_text()
    assert "channel: phone" not in report_text() and "“phone”" not in report_text()
    add_dataset(ROWS, name="calls", label="label", slice="channel")
    user.run("report")
    assert "where channel is “phone”, the accuracy of even minus that of deaf" in report_text()


def report_text():
    return (Home.open().root / "report.html").read_text()


def test_numbers_are_binned_in_spite_of_a_word_for_missing_and_words_keep_it(user):
    rows = [
        {
            "text": f"Line {n}",
            "label": "ab"[n % 2],
            "age": n if n < 40 else "N/A",
            "region": ["NA", "EU"][n % 2],
        }
        for n in range(42)
    ]
    add_dataset(rows, name="ages", label="label")
    evaluate("m", ask=lambda _: "a", datasets="ages")
    bins = [(f"{n} to {n + 9}", 10) for n in (0, 10, 20, 30)]
    assert slices("m", by="age").select("value", "n").rows() == [*bins, (None, 2)]
    assert slices("m", by="region")["value"].to_list() == ["EU", "NA"]


def test_any_column_can_be_shown_and_each_bin_leads_to_its_samples(asked):
    assert slices("even", by="age").select("value", "n").rows() == [
        (f"{n} to {n + 9}", 100) for n in (20, 30, 40, 50)
    ]
    assert [value and value.lower() for value in slices("even", by="channel")["value"]] == [
        "chat",
        "mail",
        "phone",
        None,
    ]
    viewer = Visitor(Home.open())
    for column in ("text length", "gold label", "channel"):
        links = viewer.open("/samples", dataset="calls", model="even", by=column).links("#slices a")
        sizes = [int(*viewer.open(link).texts(".tabs [aria-current] b")) for link in links]
        assert sizes == slices("even", by=column)["n"].to_list() and sum(sizes) == 400
    with pytest.raises(InputError, match='Did you mean "channel"'):
        slices("even", by="chanel")


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.none() | st.integers(-5, 5) | st.floats(-1e6, 1e6, width=32), min_size=1, max_size=80))
def test_each_number_lies_within_its_bin(numbers):
    names = _sliced(
        pl.Series([None if n is None else str(n) for n in numbers], dtype=pl.String), may_bin=True
    )
    for number, name in zip(numbers, names, strict=True):
        assert (name is None) == (number is None)
        if name:
            ends = list(map(float, name.split(" to ")))
            assert ends[0] - 1e-6 <= number <= ends[-1] + 1e-6


@pytest.mark.parametrize(("accuracy", "group_size"), [(0.5, 1), (0.97, 1), (0.7, 10)])
def test_with_nothing_planted_few_searches_find_a_slice(accuracy, group_size):
    """Columns of 3 and 30 values. In groups, the samples share their difficulty and their slices."""
    chance, found, trials, groups = np.random.default_rng(0), 0, 1000, np.arange(600) // group_size
    for _ in range(trials):
        ease = np.clip(accuracy + (group_size > 1) * chance.normal(0, 0.25, 600)[groups], 0, 1)
        right = (chance.random(600) < ease).astype(float)
        columns = (chance.integers(size, size=600)[groups] for size in (3, 3, 30, 30))
        found += (
            min(holm([p for parts in columns for p in peeled_tests(right, parts, groups, 0.05 / 4)])) <= 0.05
        )
    assert found / trials <= 0.07
