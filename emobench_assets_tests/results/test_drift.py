import weakref

import numpy as np
import polars as pl

from emobench_assets.datasets.emobench_m.datasets import DATASETS
from emobench_assets.results.drift import RoundResults, compute_drift
from emobench_assets.results.pairs import DRIFT, split_replies
from emobench_assets_tests.results.results import (
    NO_JUDGMENTS,
    NO_PREDICTIONS,
    NO_RESPONSES,
    NO_SCORES,
    fail,
    judgments,
    noisy_scores,
    predictions,
    responses,
    scores,
)

HALF = np.arange(60) % 2


def drift(order, predictions=(), judgments=(), responses=(), scores=()):
    given = predictions, judgments, responses, scores
    empty = NO_PREDICTIONS, NO_JUDGMENTS, NO_RESPONSES, NO_SCORES
    frames = [pl.concat([none, *own]).filter(model="m") for none, own in zip(empty, given, strict=True)]
    rounds = [RoundResults(*(frame.filter(round=name) for frame in frames)) for name in order]
    each = (compute_drift(iter(rounds[place::-1]), DATASETS) for place in range(len(rounds)))
    return pl.concat([DRIFT.frame(), *each])


def alarms(found):
    return found.filter("changed").select("round", "measure").rows()


def test_an_unchanged_noisy_model_raises_an_alarm_in_at_most_7_percent_of_rounds():
    random = np.random.default_rng(0)
    ease, effects = random.uniform(0.2, 0.9, 100), random.normal(8, 5, 24)
    order = [str(index) for index in range(151)]
    labelled, answered, scored = [], [], []
    for name in order:
        for dataset in ("MELD", "MUSTARD"):
            frame = predictions(random.random(100) < ease, dataset, np.arange(100) // 4, round=name)
            labelled.append(fail(frame, np.flatnonzero(random.random(100) < 0.1), "unparsed"))
        for questionnaire, controls in (("PANAS", 50), ("AGQ", 3)):
            keys = {"round": name, "questionnaire": questionnaire}
            statuses = (random.choice(["ok", "refused"], size, p=[0.9, 0.1]) for size in (controls, (24, 2)))
            answered.append(responses(*statuses, **keys))
            scored += [noisy_scores(random, effects, controls, category=own, **keys) for own in "PN"]
    found = drift(order, labelled, (), answered, scored)
    assert found["p"].count() == 150 * (2 * 6 + 2 * 3)
    assert found.filter("changed")["round"].n_unique() <= 0.07 * 150


def test_only_the_round_in_which_a_steady_model_changes_is_flagged():
    order = ["z", "y", "x", "w"]
    moved = {name: name in "xw" for name in order}
    found = drift(
        order,
        [predictions(HALF * (not moved[name]), round=name) for name in order],
        scores=[scores([10] * 3, [[20 + 5 * moved[name]]] * 12, round=name) for name in order],
    )
    measures = "accuracy", "precision", "f1_score", "macro_f1", "macro_recall", "Negative"
    assert alarms(found) == [("x", name) for name in measures]
    assert found.filter(measure="accuracy").select(
        "round", "previous_round", "previous_value", "diff"
    ).rows() == [*(("y", "z", 0.5, 0), ("x", "y", 0.5, -0.5), ("w", "x", 0, 0))]


def test_rounds_with_another_variant_edition_or_no_answers_are_passed_over():
    frames = [
        predictions(HALF, round="a"),
        predictions(1 - HALF, round="b", variant="text+video"),
        predictions(1 - HALF, round="c", edition="official"),
        fail(predictions(HALF, round="d"), range(60), "error"),
        predictions(HALF[:20], round="e"),
        predictions([0] * 60, round="e", model="other"),
    ]
    found = drift("abcde", frames).select("round", "previous_round", "pairs", "diff", "changed")
    assert found.unique().rows() == [("e", "a", 20, 0, False)]


def test_more_refusals_are_a_change_and_more_errors_of_ours_are_not():
    wrong = np.flatnonzero(HALF == 0)
    frames = [
        fail(predictions(HALF, round=name), wrong, status)
        for name, status in (("b", "error"), ("c", "refused"))
    ]
    before = predictions(HALF, round="a")
    assert alarms(drift("ab", [before, frames[0]])) == []
    assert ("c", "failure_share") in alarms(drift("ac", [before, frames[1]]))


def test_a_model_that_stops_filling_in_questionnaires_is_flagged():
    frames = [
        responses([own] * 3, [[own] * 2] * 12, round=name) for name, own in (("a", "ok"), ("b", "refused"))
    ]
    found = drift("ab", responses=frames, scores=[scores([10] * 3, [[20] * 2] * 12, round="a")])
    assert found.select("subject", "measure", "diff", "pairs", "changed").rows() == [
        ("PANAS", "failure_share", 1, 27, True)
    ]


def test_a_text_under_two_ids_pairs_once_each():
    twice = ["control", "same", "same"]
    frames = [responses(["ok"], [["ok"], ["ok"]], round=name, content_hash=twice) for name in "ab"]
    assert drift("ab", responses=frames)["pairs"].to_list() == [3]


def test_a_new_model_version_is_flagged_once():
    versions = {"a": "v1", "b": "v1", "c": ["v1", "v2"] * 30, "d": "v2", "e": None}
    found = drift(
        versions, [predictions(HALF, round=name, model_version=own) for name, own in versions.items()]
    )
    assert alarms(found) == [("c", "model_version")]
    assert found.filter("changed")["note"].item() == "v1 before, v1, v2 now."


def test_explanations_drift_by_overlap_and_by_the_judge():
    frames = [predictions([right] * 30, "smile", round=name) for name, right in (("a", 1), ("b", 0))]
    assert alarms(drift("ab", frames)) == [("b", "avg_rouge")]
    judged = [judgments([total] * 30, round=name) for name, total in (("a", 8), ("b", 3))]
    assert alarms(drift("ab", frames, judged)) == [("b", "judge_score"), ("b", "avg_rouge")]


def test_an_outage_of_the_judge_is_not_a_change_in_the_model():
    frames = [
        fail(predictions([1] * 40, "smile", round=name), rows, "empty")
        for name, rows in (("a", range(8)), ("b", range(8, 16)))
    ]
    before = judgments([0] * 8 + [8] * 32, round="a")
    during = judgments([None] * 8 + [0] * 8 + [None] * 24, round="b")
    assert alarms(drift("ab", frames, [before, during])) == []


def test_a_first_round_has_no_rows():
    assert drift("a", [predictions(HALF, round="a")]).is_empty()
    assert compute_drift(iter([]), DATASETS).is_empty()


def test_earlier_rounds_are_loaded_one_at_a_time_and_only_while_they_are_needed(monkeypatch):
    loaded, held = [], []

    def split(*frames):
        found = split_replies(*frames)
        held.extend(weakref.ref(own) for key, own in found.items() if key.round != "e")
        return found

    def load(name, *frames):
        assert not any(reference() for reference in held)
        loaded.append(name)
        frame = pl.concat(frames).with_columns(round=pl.lit(name))
        held.append(weakref.ref(frame))
        return RoundResults(frame, NO_JUDGMENTS, NO_RESPONSES, NO_SCORES)

    monkeypatch.setattr("emobench_assets.results.drift.split_replies", split)
    meld, mosi = predictions(HALF), predictions(HALF, "MOSI")
    unanswered = fail(predictions(HALF, "SIMS"), range(60), "error")
    asked = {"e": [meld, mosi, unanswered], "d": [meld], "c": [meld], "b": [mosi], "a": [meld, mosi]}
    found = compute_drift((load(name, *frames) for name, frames in asked.items()), DATASETS)
    assert dict(found.select("subject", "previous_round").rows()) == {"MELD": "d", "MOSI": "b"}
    assert loaded == ["e", "d", "c", "b"]
