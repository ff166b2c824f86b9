import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

from emobench_assets.questionnaires.comparison import compare_with_control
from emobench_assets.questionnaires.schema import COMPARISONS, SCORES
from emobench_assets_tests.questionnaires.makers import EVALUATION
from emobench_assets_tests.stats.textbook import benjamini_hochberg_qs, t_and_p


def scores(control, situations, emotion="Anger", factor=0, **columns):
    common = {**EVALUATION, "questionnaire": "Q", "category": "All", **columns}
    rows = [{**common, "situation_id": "control", "score": float(score)} for score in control]
    for n, group in enumerate(situations):
        about = {
            "situation_id": f"{emotion}{factor}/{n}",
            "emotion": emotion,
            "factor_id": f"{emotion}-{factor}",
        }
        rows += [{**common, **about, "score": float(score)} for score in group]
    return SCORES.frame(rows)


def overall(frame):
    return compare_with_control(frame).filter(scope="overall").row(0, named=True)


def test_the_authors_seven_files(reference, authors_comparisons):
    paths = sorted((reference / "expected/emotionbench").iterdir())
    assert len(paths) == 7
    for path in paths:
        order = ["scope", "scope_id", "category"]
        expected = pl.read_csv(path, infer_schema_length=None).sort(order)
        ours = authors_comparisons.filter(pl.format("{}-{}", "model", "questionnaire") == path.stem)
        ours = ours.select(expected.columns).sort(order)
        assert_frame_equal(ours, expected.cast(ours.schema), rel_tol=1e-6, abs_tol=1e-6)


def test_q_corrects_across_the_factors(authors_comparisons):
    rows = authors_comparisons.filter(model="gpt-4", scope="factor").drop_nulls("p_situation")
    assert rows["q_situation"].to_numpy() == pytest.approx(benjamini_hochberg_qs(rows["p_situation"]))
    assert set(rows.filter(~pl.col("reliable"))["scope_id"]) == {"Jealousy-2"}
    assert rows.filter(scope_id="Anger-4")["factor"][0] == "Driving Situations"


def test_interval_and_effect_size():
    control, situations = [10, 12, 11, 15], [[20, 22], [14, 18], [25, 31]]
    row = overall(scores(control, situations))
    welch = stats.ttest_ind([21, 16, 28], control, equal_var=False)
    assert (row["p_situation"], row["ci_low"], row["ci_high"]) == pytest.approx(
        (t_and_p([21, 16, 28], control, False)[1], *welch.confidence_interval())
    )
    # The sums of squares are 520 / 3 in the six targets and 14 in the four controls.
    cohens_d = (130 / 6 - 12) / np.sqrt((520 / 3 + 14) / 8)
    assert row["effect_size"] == pytest.approx(cohens_d * (1 - 3 / 31))
    assert (row["reliable"], row["reason"]) == (True, None)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("control", "situations", "defined", "reason"),
    [
        ([], [[1, 2], [3, 4], [5]], set(), "No valid control"),
        ([1], [[1, 2], [3, 4], [5]], {"diff"}, "One control"),
        ([1], [[2]], {"diff"}, "One control"),
        ([1, 2], [[3]], {"diff"}, "One target"),
        ([1, 2], [[3, 5]], {"diff", "p", "direction"}, "One situation"),
        ([0.1] * 3, [[0.7] * 3, [0.7] * 7, [0.7] * 11], {"diff", "p", "direction"}, "Neither"),
        ([1, 2], [[3], [5]], {"diff", "p", "direction", "p_situation", "q_situation", "ci_low"}, "Two situ"),
    ],
)
def test_an_undefined_test_is_null_with_a_reason(control, situations, defined, reason):
    row = overall(scores(control, situations))
    figures = ("diff", "p", "direction", "p_situation", "q_situation", "ci_low")
    assert {name for name in figures if row[name] is not None} == defined
    assert all(np.isfinite(value) for value in row.values() if isinstance(value, float))
    assert row["reason"].startswith(reason)
    assert row["reliable"] is False


def test_the_placebo_has_only_its_own_scope():
    plain = scores([1, 2, 3], [[4, 5], [6, 9], [7, 7]])
    both = compare_with_control(pl.concat([plain, scores([], [[2], [3], [4]], "Placebo")]))
    targets, against = both.filter(pl.col("scope") != "placebo"), ("diff_placebo", "p_placebo")
    assert_frame_equal(targets.drop(against), compare_with_control(plain).drop(against))
    assert targets["diff_placebo"].to_list() == pytest.approx([19 / 3 - 3] * 3)
    two = compare_with_control(pl.concat([plain, scores([], [[2], [3]], "Placebo")]))
    assert (targets["p_placebo"].count(), two["p_placebo"].count()) == (3, 0)
    assert both.filter(scope="placebo").select("scope_id", "diff").rows() == [("placebo", 1.0)]


@pytest.mark.parametrize("column", [*EVALUATION, "questionnaire"])
def test_nothing_is_pooled_and_row_order_is_ignored(column):
    random = np.random.default_rng(0)
    first = scores(random.random(9), random.random((5, 7)))
    second = scores(random.random(4), random.random((3, 2)), **{column: "other"})
    mixed = compare_with_control(pl.concat([first, second]).sample(fraction=1, shuffle=True, seed=1))
    assert_frame_equal(mixed.filter(pl.col(column) != "other"), compare_with_control(first), rel_tol=1e-12)


@pytest.mark.parametrize("frame", [SCORES.frame(), scores([1, 2], [])])
def test_no_targets_give_no_rows(frame):
    assert_frame_equal(compare_with_control(frame), COMPARISONS.frame())


@pytest.mark.parametrize(("controls", "repeats"), [(50, [10] * 5), (10, [2] * 20), (50, [10, 10, 7, 4, 9])])
def test_the_interval_covers_the_true_change(controls, repeats):
    random, models, truth = np.random.default_rng(0), 2000, 3.0
    layout = scores([0] * controls, [[0] * count for count in repeats])
    control = random.normal(0, 3, (models, controls))
    effects = np.repeat(random.normal(truth, 4, (models, len(repeats))), repeats, axis=1)
    values = np.hstack([control, effects + random.normal(0, 3, effects.shape)])
    names = pl.DataFrame({"model": [str(n) for n in range(models)]})
    frame = names.join(layout.drop("model"), how="cross", maintain_order="left_right")
    rows = compare_with_control(frame.with_columns(score=values.ravel())).filter(scope="overall")
    assert 0.93 <= ((rows["ci_low"] <= truth) & (truth <= rows["ci_high"])).mean() <= 0.97
