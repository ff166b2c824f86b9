import polars as pl
import pytest
from polars.testing import assert_frame_equal

from emobench_assets.questionnaires.alignment import compute_alignment, human_figures, published_scores
from emobench_assets.questionnaires.schema import COMPARISONS
from emobench_assets.store.table import STARTER_NOTE
from emobench_assets_tests.questionnaires.makers import EVALUATION


def alignment(comparisons):
    return compute_alignment(comparisons, human_figures(), published_scores())


def measured(changes, **columns):
    common = {**EVALUATION, "questionnaire": "PANAS", "scope": "factor", "category": "Negative Affect"}
    rows = [{**common, "scope_id": factor, "diff": diff, **columns} for factor, diff in changes.items()]
    return alignment(COMPARISONS.frame(rows)).filter(source="measured")


def test_the_authors_files(reference, authors_comparisons):
    expected = pl.read_csv(reference / "expected/alignment.csv").sort("model", "category")
    ours = alignment(authors_comparisons).filter(source="measured")
    assert_frame_equal(ours.select(expected.columns), expected, rel_tol=0, abs_tol=1e-6)
    for name in ("mae", "pearson_r"):
        assert ((ours[f"{name}_low"] < ours[name]) & (ours[name] < ours[f"{name}_high"])).all()
    assert ours["ceiling"].round(2).to_list() == [0.91, 0.83] * 3
    alone = alignment(authors_comparisons.filter(model="gpt-4").reverse()).filter(source="measured")
    assert_frame_equal(alone, ours.filter(model="gpt-4"), check_exact=True)


def test_the_shipped_figures_are_the_published_ones(reference):
    for name, ours in (("emotionbench_published", published_scores()), ("human_panas", human_figures())):
        assert_frame_equal(ours, pl.read_csv(reference / f"figures/{name}.csv"))


def test_published_models_are_there_from_the_start():
    rows = alignment(COMPARISONS.frame())
    assert rows.height == 44
    about = rows.select("source", "round", "variant", "edition", "factors", "note").unique().rows()
    assert about == [("published", None, None, "official", 36, None)]
    means = dict(
        published_scores().filter(model="GPT-4", category="Positive Affect")["scope_id", "mean"].rows()
    )
    people = human_figures().filter(scope="factor", category="Positive Affect")["scope_id", "diff"].rows()
    mae = sum(abs(means[factor] - means["control"] - diff) for factor, diff in people) / 36
    assert rows.filter(model="GPT-4", category="Positive Affect")["mae"].item() == pytest.approx(mae)


def test_few_factors_and_starter_data_say_so():
    changes = {"Anger-1": 10.4, "Anger-3": -0.6, "Anger-0": None, "Anger-12345": 3.0}
    row = measured(changes, edition="starter").row(0, named=True)
    assert (row["factors"], row["mae"], row["direction_agreement"]) == (2, pytest.approx(7), 0.5)
    assert row["pearson_r"] is row["mae_low"] is None
    assert row["note"].startswith(f"{STARTER_NOTE} Covers 2 of 36")


@pytest.mark.parametrize("columns", [{"questionnaire": "Mine"}, {"scope": "placebo"}])
def test_only_panas_factors_count(columns):
    assert measured({"Anger-0": 1.0}, **columns).is_empty()
