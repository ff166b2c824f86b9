import numpy as np
import polars as pl
import pytest

from emobench_assets.datasets.emobench_m.datasets import DATASETS
from emobench_assets.errors import InputError
from emobench_assets.results.choice import choose_pairs
from emobench_assets.results.compare import compare_replies
from emobench_assets.results.pairs import split_replies
from emobench_assets.results.records import EvaluationId
from emobench_assets.store.table import RESULT_KEYS, STARTER_NOTE
from emobench_assets_tests.results.results import fail, judgments, noisy_scores, predictions, results, scores

TRIALS = 600


def compare(a, b):
    """The two sides' tables, as those of two models."""
    sides = a, [frame.with_columns(model=pl.lit("b")) if frame.height else frame for frame in b]
    keys = (
        {*keys_of(labelled, "dataset"), *keys_of(scored, "questionnaire")} for labelled, _, scored in sides
    )
    labelled, judged, scored = map(pl.concat, zip(*sides, strict=True))
    both = split_replies(labelled, judged) | split_replies(scored.clear(), scored)
    return compare_replies([choose_pairs(*keys)], both, DATASETS)[0]


def keys_of(frame, subject):
    return map(EvaluationId, *(frame[name].to_list() for name in (*RESULT_KEYS, subject)))


def share_called_different(draw, trials=TRIALS, **b_has):
    return np.mean([compare(draw(), draw(**b_has))[0].significant for _ in range(trials)])


def noisy_classifier(group_size):
    """Each model has its own good and bad dialogues, which an ungrouped test would call a difference."""
    random = np.random.default_rng(0)
    dialogues = np.arange(240) // group_size
    ease = random.uniform(0.3, 0.6, 240)

    def draw(gain=0.0):
        knack = random.uniform(-0.25, 0.25, 240)[dialogues]
        return results(predictions(random.random(240) < ease + knack + gain, dialogues=dialogues))

    return draw


def noisy_respondent(controls):
    random = np.random.default_rng(0)
    effects = random.normal(8, 5, 40)
    return lambda shift=0.0: results(scores=noisy_scores(random, effects, controls, shift))


@pytest.mark.parametrize("group_size", [1, 10])
def test_identical_classifiers_are_rarely_called_different_and_a_better_one_is_found(group_size):
    draw = noisy_classifier(group_size)
    assert 0.02 <= share_called_different(draw) <= 0.07
    assert share_called_different(draw, 40, gain=0.25) >= 0.9


@pytest.mark.parametrize(("controls", "shift"), [(3, 16), (50, 5)])
def test_identical_respondents_are_rarely_called_different_and_a_moved_one_is_found(controls, shift):
    draw = noisy_respondent(controls)
    assert 0.02 <= share_called_different(draw) <= 0.07
    assert share_called_different(draw, 40, shift=shift) >= 0.9


def test_pairs_are_samples_of_the_same_content_that_both_were_scored_on():
    a = fail(fail(predictions([1] * 8), [0], "error"), [1], "refused")
    b = predictions([0, 1, 1, 1, 1, 0, 0], content_hash=[*"012345", "edited"])
    (row,) = compare(results(a), results(fail(b, [5], "media_error")))
    assert (row.subject, row.pairs, row.a, row.b, row.diff) == ("MELD", 4, 75, 100, 25)
    assert row.ci_low < 0 < row.diff < row.ci_high
    assert not row.significant


def whole_benchmark(gain, **keys):
    frames = [predictions(np.arange(100) < 40 + gain, name, **keys) for name in DATASETS]
    return pl.concat(frames), judgments([5 + gain // 5] * 100, **keys)


def test_dimensions_are_plain_means_and_p_is_corrected():
    a, b = whole_benchmark(0), whole_benchmark(10)
    rows = {row.subject: row for row in compare(results(*a), results(*b))}
    assert list(rows) == [*DATASETS, "FER", "CEU", "SCEA", "Average"]
    assert [rows[name].diff for name in ("smile", "FER", "SCEA", "Average")] == pytest.approx(
        [20, 10, 40 / 3, 100 / 9]
    )
    assert (rows["Average"].pairs, rows["Average"].significant) == (1300, True)
    (single,) = compare(results(a[0].filter(dataset="MELD")), results(b[0]))
    assert rows["MELD"].p == pytest.approx(12 * single.p)
    assert rows["FER"].detectable < single.detectable < rows["MELD"].detectable


def test_a_dimension_does_not_mix_variants():
    frame, judged = whole_benchmark(0)
    mixed = frame.with_columns(
        variant=pl.when(dataset="MOSI").then(pl.lit("text+video")).otherwise("variant")
    )
    rows = compare(results(frame, judged), results(mixed, judged))
    assert [row.subject for row in rows if row.scope == "dimension"] == ["CEU", "SCEA"]


def test_explanations_pair_only_under_one_judge():
    frame = predictions([1] * 3, "smile")
    (row,) = compare(results(frame, judgments([4, 6, 10])), results(frame, judgments([8, 8, None])))
    assert (row.measure, row.pairs, row.a, row.b) == ("judge_score", 2, 50, 80)
    assert row.note == "j has judged 2 of the 3 pairs."
    with pytest.raises(InputError, match="in common"):
        compare(results(frame, judgments([4, 6, 10])), results(frame, judgments([8, 8, 8], judge="other")))


def test_situations_pair_by_content_count_alike_and_leave_out_the_placebo():
    placebo = {"emotion": [None, None, *["Anger"] * 4, "Placebo"]}
    a = scores([10, 12], [[19, 20, 21], [30], [11]], **placebo)
    b = scores([14, 16], [[22, 24, 26], [44], [50]], **placebo)
    renamed = b.with_columns(pl.col("situation_id").replace({"s0": "s1", "s1": "s0"}))
    (row,) = compare(results(scores=a), results(scores=renamed))
    assert (row.subject, row.measure, row.pairs, row.a, row.b, row.diff) == (
        "PANAS",
        "Negative",
        2,
        14,
        19,
        5,
    )
    assert [row] == compare(results(scores=a.reverse()), results(scores=b))


def test_one_control_response_gives_a_difference_but_no_test():
    a, b = (results(scores=scores([10], [[20], [top]], edition="starter")) for top in (30, 40))
    (row,) = compare(a, b)
    assert (row.diff, row.p, row.ci_low, row.significant) == (5, None, None, False)
    assert row.note.startswith(STARTER_NOTE) and "two control responses" in row.note


@pytest.mark.parametrize(
    ("b", "message"),
    [
        (results(predictions([1, 0], edition="official")), "custom edition and B on the official"),
        (results(predictions([1, 0], content_hash=["x", "y"])), "in common"),
        (results(predictions([1, 0], "MOSI")), "in common"),
        (results(scores=scores([], [[1], [2]])), "in common"),
        (
            results(
                pl.concat(
                    [predictions([1, 0], variant="imported"), predictions([1, 0], variant="text+video")]
                )
            ),
            "which variants",
        ),
    ],
)
def test_different_data_is_refused(b, message):
    with pytest.raises(InputError, match=message):
        compare(results(predictions([1, 0]), scores=scores([1, 2], [[1], [2]])), b)
