import json
from collections import Counter
from fractions import Fraction

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from emobench_assets.datasets.emobench_m.datasets import DATASETS
from emobench_assets.datasets.metrics import Accuracy, Scoring, with_groups
from emobench_assets.errors import InputError
from emobench_assets.questionnaires.comparison import compare_with_control
from emobench_assets.questionnaires.keys import KEYS
from emobench_assets.questionnaires.result_files import by_situation, read_results
from emobench_assets.questionnaires.scoring import compute_scores
from emobench_assets.questionnaires.situations import read_situations
from emobench_assets.questionnaires.study import situation_path
from emobench_assets.study.selection import Draw
from emobench_assets_tests.questionnaires.makers import responses_frame

SEEDS = 200


def labelled(sizes):
    return [(f"label {label}", f"{label}-{n}") for label, size in enumerate(sizes) for n in range(size)]


@pytest.mark.parametrize(
    ("size", "count"), [(7, 7), ("7", 7), (900, 50), ("20%", 10), (" 12.5 %", 7), ("0.1%", 1), ("100%", 50)]
)
def test_a_size_is_a_count_or_a_share_rounded_up(size, count):
    assert len(Draw.of(size).take(labelled([50]), tuple)) == count


@pytest.mark.parametrize("size", [0, -3, 0.2, "0%", "101%", "ten", "", True, "1e3", [5], "9" * 5000])
def test_any_other_size_is_refused(size):
    with pytest.raises(InputError, match="such as 100, or a share"):
        Draw.of(size)


@given(st.lists(st.integers(1, 60), min_size=1, max_size=8), st.integers(0, 99), st.randoms())
def test_every_beginning_has_each_label_in_proportion_whatever_the_files_order(sizes, seed, chance):
    items = labelled(sizes)
    order = Draw(seed).take(chance.sample(items, len(items)), tuple)
    assert sorted(order) == sorted(items) and order == Draw(seed).take(items, tuple)
    for count in range(1, len(items), 7):
        assert Draw(seed, count).take(items, tuple) == order[:count]
        drawn = Counter(label for label, _ in order[:count])
        assert all(abs(drawn[f"label {n}"] - size * count / len(items)) < 2 for n, size in enumerate(sizes))


def test_labels_that_occur_once_get_their_share_too():
    drawn = Draw(0, share=Fraction(1, 5)).take(labelled([100] + [1] * 100), tuple)
    assert sum(label != "label 0" for label, _ in drawn) == 20


def test_a_small_draw_of_the_real_situations_has_every_emotion_and_spreads_over_the_factors(reference):
    situations = read_situations(reference / "data/emotionbench-2026/data/reformatted_situations.jsonl")
    for seed in range(20):
        assert len({own.emotion for own in Draw(seed, 8).take(situations, situation_path)}) == 8
        assert len({own.factor_id for own in Draw.of("20%", seed).take(situations, situation_path)}) == 35


def test_a_fifth_of_ravdess_has_an_interval_that_holds_the_full_accuracy(reference):
    records = json.loads((reference / "data/predictions/ravdess_gpt4v.json").read_text())
    full = sum(own["expected_value"] == own["predicted_value"] for own in records) / len(records)
    frame = pl.DataFrame(records).select(
        sample_id="video", clip="video", expected="expected_value", predicted="predicted_value", group_id=None
    )
    frame, held = with_groups(DATASETS["RAVDSS_speech"], frame), []
    paths = frame.select("expected", "sample_id").rows()
    for seed in range(SEEDS):
        drawn = frame[Draw.of("20%", seed).take(range(len(paths)), paths.__getitem__)]
        (row,) = Accuracy("accuracy", lambda _: {}).rows(Scoring(drawn))
        held.append(row["n"] == 288 and row["ci_low"] <= full <= row["ci_high"])
    print(f"RAVDESS: {sum(held) / len(held):.1%}")
    assert sum(held) >= 0.93 * len(held)


def test_a_fifth_of_the_situations_has_an_interval_that_holds_the_full_change(reference):
    paths = sorted((reference / "data/emotionbench/results").iterdir())
    assert len(paths) == 7
    for path in paths:
        file = read_results(path, None, KEYS.__getitem__)
        scores = compute_scores(
            responses_frame(file.responses, file.questionnaire), lambda _, name: KEYS[name]
        )
        means = scores.group_by("category", control=pl.col("situation_id") == "control").agg(pl.mean("score"))
        full = means.group_by("category").agg(full=(pl.col("score") * (1 - 2 * pl.col("control"))).sum())
        situations = list(filter(None, by_situation(file.responses)))
        draws = pl.DataFrame(
            (
                (str(seed), name)
                for seed in range(SEEDS)
                for name in [
                    "control",
                    *(s.situation_id for s in Draw.of("20%", seed).take(situations, situation_path)),
                ]
            ),
            ["round", "situation_id"],
            orient="row",
        )
        rows = compare_with_control(scores.drop("round").join(draws, on="situation_id")).filter(
            scope="overall"
        )
        held = rows.join(full, on="category").select(pl.col("full").is_between("ci_low", "ci_high"))["full"]
        print(f"{path.name}: {held.mean():.1%}")
        assert len(held) == SEEDS * full.height and held.sum() >= 0.93 * len(held), path.name
