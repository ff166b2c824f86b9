import json
import subprocess
import sys
from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from sklearn.metrics import accuracy_score, precision_recall_fscore_support

from emobench_assets.datasets.datasets import Dataset
from emobench_assets.datasets.emobench_m.datasets import DATASETS
from emobench_assets.datasets.schema import CONFUSION, LABEL_METRICS, METRICS
from emobench_assets.datasets.score_tables import (
    compute_confusion,
    compute_label_metrics,
    compute_metrics,
)
from emobench_assets.datasets.tasks.classification import Classification
from emobench_assets.datasets.tasks.generation import Generation
from emobench_assets.stats.label_counts import label_scores
from emobench_assets_tests.results.results import NO_JUDGMENTS, NO_PREDICTIONS, fail, judgments, predictions
from emobench_assets_tests.stats.textbook import wilson_ends

NAMES = ("accuracy", "precision", "recall", "f1_score")
TABLES = [
    lambda frame: compute_metrics(frame, NO_JUDGMENTS, DATASETS, None),
    lambda frame: compute_label_metrics(frame, DATASETS),
    lambda frame: compute_confusion(frame, DATASETS),
]


def measured(frame, judged=NO_JUDGMENTS, bert=None):
    return {
        row["metric"]: row for row in compute_metrics(frame, judged, DATASETS, bert).iter_rows(named=True)
    }


def by_sklearn(expected, predicted):
    predicted = [label or "none" for label in predicted]
    weighted = precision_recall_fscore_support(expected, predicted, average="weighted", zero_division=0)
    return dict(zip(NAMES, (accuracy_score(expected, predicted), *weighted[:3]), strict=True))


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from([*"abcd", None])), min_size=1, max_size=20))
def test_label_scores_equal_scikit_learns(pairs):
    expected, predicted = zip(*pairs, strict=True)
    assert label_scores(expected, predicted) == pytest.approx(by_sklearn(expected, predicted))


def test_real_predictions_give_the_reference_values_and_resample_actors(reference):
    records = json.loads((reference / "data/predictions/ravdess_gpt4v.json").read_text())
    wanted = json.loads((reference / "expected/eval.json").read_text())["ravdess_gpt4v.json"]
    clip, expected, predicted = (
        [r[key] for r in records] for key in ("video", "expected_value", "predicted_value")
    )
    rows = measured(predictions(clip, "RAVDSS_speech", clip=clip, expected=expected, predicted=predicted))
    assert label_scores(expected, predicted) == pytest.approx(wanted)
    assert {name: rows[name]["value"] for name in NAMES} == pytest.approx(wanted)
    assert {(rows[name]["n"], rows[name]["groups"]) for name in NAMES} == {(1440, 24)}


def test_the_models_failures_are_wrong_and_ours_lower_coverage():
    frame = predictions([True] * 6 + [False] * 4, dataset_size=20)
    frame = fail(fail(fail(frame, [0], "error"), [9], "media_error"), [1, 8], "refused")
    rows = measured(frame)
    found = {
        name: (rows[name]["value"], rows[name]["n"]) for name in ("accuracy", "accuracy_answered", "coverage")
    }
    assert found == {"accuracy": (4 / 8, 8), "accuracy_answered": (4 / 6, 6), "coverage": (8 / 20, 20)}
    wanted = by_sklearn(frame["expected"][1:9].to_list(), frame["predicted"][1:9].to_list())
    assert {name: rows[name]["value"] for name in NAMES} == pytest.approx(wanted)
    assert (rows["accuracy"]["ci_low"], rows["accuracy"]["ci_high"]) == pytest.approx(wilson_ends(4, 8))


def test_dialogues_that_go_right_or_wrong_as_a_whole_widen_the_intervals():
    dialogues = np.arange(400) // 20
    together, apart = (measured(predictions(dialogues % 2, dialogues=own)) for own in (dialogues, None))
    for name in NAMES:
        wide, narrow = (rows[name]["ci_high"] - rows[name]["ci_low"] for rows in (together, apart))
        assert wide > 3.5 * narrow


@pytest.mark.parametrize("dialogue_size", [1, 7])
def test_the_tables_intervals_are_covered(dialogue_size):
    # Labels are equally common and a wrong answer is the next one, so every metric is truly 0.6.
    random, dialogues = np.random.default_rng(0), np.arange(168) // dialogue_size
    skills = random.beta(3, 2, (400, dialogues[-1] + 1))[:, dialogues]
    models = [
        predictions(right, dialogues=dialogues, model=str(n))
        for n, right in enumerate(random.binomial(1, skills).tolist())
    ]
    found = compute_metrics(pl.concat(models), NO_JUDGMENTS, DATASETS, None)
    for name in NAMES:
        rows = found.filter(metric=name)
        assert 0.93 <= ((rows["ci_low"] <= 0.6) & (rows["ci_high"] >= 0.6)).mean() <= 0.97, name


@pytest.mark.parametrize("dataset", ["MELD", "MC-EIU", "smile"])
@pytest.mark.parametrize("status", ["ok", "unparsed", "error"])
@pytest.mark.parametrize(
    ("right", "dialogues"),
    [([1], None), ([1] * 9, None), ([0] * 9, [0, 1, 2] * 3), ([0, 1, 1], [0, 0, 0]), ([0, 1, 1], [0, 1, 1])],
)
def test_every_row_has_an_interval_around_its_value(dataset, status, right, dialogues):
    frame = fail(predictions(right, dataset, dialogues), [] if status == "ok" else range(9), status)
    rows = measured(frame, judgments([10] * len(right)), lambda pairs: [1.0000001] * len(pairs))
    for row in rows.values():
        assert 0 <= row["ci_low"] < row["ci_high"] <= 1
        assert row["n"] == 0 if row["value"] is None else row["ci_low"] <= row["value"] <= row["ci_high"]
    assert rows["coverage"]["value"] == (status != "error")


def test_baselines_are_the_scores_of_guessing_and_of_the_commonest_label():
    expected = ["neutral"] * 6 + ["positive"] * 3 + ["negative"] * 3
    rows = measured(predictions(expected, "MOSI", expected=expected))
    guessing = by_sklearn(expected * 3, np.repeat(["neutral", "positive", "negative"], 12).tolist())
    assert {name: rows[name]["chance"] for name in NAMES} == pytest.approx(guessing)
    assert {name: rows[name]["majority"] for name in NAMES} == pytest.approx(
        by_sklearn(expected, ["neutral"] * 12)
    )
    assert measured(predictions([1, 0], "MC-EIU"))["accuracy"]["chance"] == pytest.approx(1 / 56)


def test_a_missing_explanation_scores_zero_and_an_unjudged_one_is_left_out():
    texts = ["the joke lands very well"] * 5
    frame = predictions(texts, "smile", expected=texts, predicted=texts)
    frame = fail(fail(frame, [0], "empty"), [4], "error")
    rows = measured(frame, judgments([0, 8, 10, None]), lambda pairs: [0.8] * len(pairs))
    assert {name: row["value"] for name, row in rows.items()} == pytest.approx(
        {"avg_bleu": 0.75, "avg_rouge": 0.75, "avg_bert": 0.6}
        | {"judge_score": 0.6, "judge_coverage": 0.75, "coverage": 0.8}
    )
    assert (rows["judge_score"]["n"], rows["judge_score"]["judge"]) == (3, "j")


@pytest.mark.parametrize("bert", [None, lambda pairs: None])
def test_without_bertscore_or_a_judge_the_other_metrics_remain(bert):
    assert set(measured(predictions([1, 0], "smile"), bert=bert)) == {"avg_bleu", "avg_rouge", "coverage"}


def test_any_dataset_is_scored_by_its_task():
    tasks = {"moods": Classification(("a", "b", "c", "d")), "jokes": Generation()}
    datasets = {name: Dataset(name, name, None, task, 2) for name, task in tasks.items()}
    frame = pl.concat(predictions([1, 0]).with_columns(dataset=pl.lit(name)) for name in datasets)
    found = compute_metrics(frame, judgments([4, 8], dataset="jokes"), datasets, None)
    assert found.filter(metric="accuracy")["dataset", "value", "chance"].rows() == [("moods", 0.5, 0.25)]
    assert found.filter(metric="judge_score")["dataset", "value"].rows() == [("jokes", pytest.approx(0.6))]
    for compute in (compute_label_metrics, compute_confusion):
        assert set(compute(frame, datasets)["dataset"]) == {"moods"}


def test_two_judges_are_never_pooled():
    both = pl.concat([judgments([2, 4], judge="harsh"), judgments([8, 10], judge="kind")])
    found = compute_metrics(predictions([1, 1], "smile"), both, DATASETS, None).filter(metric="judge_score")
    assert dict(found.select("judge", "value").rows()) == pytest.approx({"harsh": 0.3, "kind": 0.9})


@pytest.mark.filterwarnings("error")
@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from([*"abcd", None])), min_size=1, max_size=20))
def test_scores_by_label_and_confusion_follow_from_counting(pairs):
    expected, predicted = map(list, zip(*pairs, strict=True))
    frame = predictions(expected, expected=expected, predicted=predicted)
    cells = compute_confusion(frame, DATASETS).select("expected", "predicted", "n").rows()
    assert {(gold, given): n for gold, given, n in cells} == Counter(pairs)
    found = compute_label_metrics(frame, DATASETS)
    assert set(found["label"]) == {*expected, *predicted} - {None}
    for label, *figures in found.select("label", *NAMES[1:], "support").rows():
        hits, gold, given = pairs.count((label, label)), expected.count(label), predicted.count(label)
        assert figures == pytest.approx(
            [hits / (given or 1), hits / (gold or 1), 2 * hits / (gold + given), gold]
        )


def test_scores_by_label_and_confusion():
    expected = ["joy", "joy", "joy", "fear", "fear", "anger"]
    predicted = ["joy", "joy", "sadness", "joy", None, None]
    statuses = [*["ok"] * 4, "refused", "error"]
    frame = predictions(expected, expected=expected, predicted=predicted, status=statuses)
    frame = pl.concat([frame, predictions([1], "smile")])
    assert compute_label_metrics(frame, DATASETS).select("label", *NAMES[1:], "support").rows() == [
        ("fear", 0, 0, 0, 2),
        ("joy", *[pytest.approx(2 / 3)] * 3, 3),
        ("sadness", 0, 0, 0, 0),
    ]
    assert compute_confusion(frame, DATASETS).select("expected", "predicted", "n").rows() == [
        *(("fear", "joy", 1), ("fear", None, 1), ("joy", "joy", 2), ("joy", "sadness", 1))
    ]


@pytest.mark.parametrize("compute", TABLES)
@pytest.mark.parametrize("key", ["model", "round", "variant", "edition"])
def test_a_result_depends_neither_on_row_order_nor_on_its_company(compute, key):
    own = predictions(np.arange(60) % 3, dialogues=np.arange(60) // 4)
    mixed = pl.concat([own, predictions([0] * 60, **{key: "other"})]).sample(fraction=1, shuffle=True, seed=0)
    assert_frame_equal(compute(mixed).filter(pl.col(key) != "other"), compute(own), check_exact=True)


@pytest.mark.parametrize(
    ("compute", "table"), list(zip(TABLES, (METRICS, LABEL_METRICS, CONFUSION), strict=True))
)
def test_no_predictions_give_an_empty_table(compute, table):
    assert_frame_equal(compute(NO_PREDICTIONS), table.frame())


def test_with_nothing_to_compute_no_slow_library_is_imported():
    script = """
import sys
from emobench_assets.results import drift
from emobench_assets.results import ablations
from emobench_assets.datasets.emobench_m import leaderboard
from emobench_assets.questionnaires import alignment, comparison
from emobench_assets.questionnaires import alignment
from emobench_assets.datasets import score_tables
from emobench_assets.stats.label_counts import label_scores
from emobench_assets_tests.results.results import *
leaderboard.build_leaderboard(score_tables.compute_metrics(NO_PREDICTIONS, NO_JUDGMENTS, DATASETS, None))
score_tables.compute_label_metrics(NO_PREDICTIONS, DATASETS)
score_tables.compute_confusion(NO_PREDICTIONS, DATASETS)
figures = alignment.human_figures(), alignment.published_scores()
alignment.compute_alignment(comparison.compare_with_control(NO_SCORES), *figures)
frame = predictions([1, 0, 1])
ablations.compute_ablations(frame, NO_JUDGMENTS, evaluations(frame), DATASETS)
drift.compute_drift(iter([drift.RoundResults(frame, NO_JUDGMENTS, NO_RESPONSES, NO_SCORES)]), DATASETS)
label_scores("ab", "aa")
print(*{"sklearn", "pandas", "statsmodels", "scipy.stats", "nltk"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []
