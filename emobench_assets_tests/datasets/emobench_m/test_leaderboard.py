from functools import cache

import numpy as np
import polars as pl
import pytest

from emobench_assets.datasets.emobench_m.datasets import DATASETS
from emobench_assets.datasets.emobench_m.leaderboard import SCENARIO_CODES, build_leaderboard, mean_intervals
from emobench_assets.datasets.schema import METRICS
from emobench_assets.datasets.score_tables import compute_metrics
from emobench_assets.stats.groups import Groups
from emobench_assets.stats.intervals import share_interval, wilson
from emobench_assets.store.table import STARTER_NOTE
from emobench_assets_tests.results.results import KEYS, judgments, predictions
from emobench_assets_tests.stats.textbook import wilson_ends


def evaluation(scores=0.5, scored=None, sizes=None, judge="Qwen/Qwen2.5-72B-Instruct", **keys):
    """The metrics of all 13 scenarios; `scores`, `scored` and `sizes` go by scenario code."""
    rows = []
    for dataset in DATASETS.values():
        value = scores[dataset.code] if isinstance(scores, dict) else scores
        size = (sizes or {}).get(dataset.code, dataset.size)
        n = (scored or {}).get(dataset.code, size)
        own = KEYS | keys | {"dataset": dataset.name}
        metric = "judge_score" if dataset.code == "LR" else "accuracy"
        low, high = wilson_ends(value * n, n)
        own["judge"] = judge if dataset.code == "LR" else None
        rows.append(own | {"metric": metric, "value": value, "ci_low": low, "ci_high": high, "n": n})
        rows.append(own | {"metric": "coverage", "value": n / size, "n": size})
    return METRICS.frame(rows)


def board(*evaluations, source="measured"):
    rows = build_leaderboard(pl.concat([METRICS.frame(), *evaluations])).filter(source=source)
    return {row["model"]: row for row in rows.iter_rows(named=True)}


def test_published_scenario_scores_give_every_printed_dimension(reference):
    printed = pl.read_csv(reference / "figures/emobench_m_published.csv").to_dicts()
    codes = [dataset.code for dataset in DATASETS.values()]
    ours = board(
        *(evaluation({code: row[code] / 100 for code in codes}, model=row["model"]) for row in printed)
    )
    shipped = board(source="published")
    assert len(ours) == len(shipped) == 30
    for row in printed:
        model = row.pop("model")
        assert {name: shipped[model][name.lower()] for name in row} == row
        for name in ("FER", "CEU", "SCEA"):
            assert ours[model][name.lower()] == pytest.approx(row[name], abs=0.05)
    noted = {model: row["note"][-5:-1] for model, row in shipped.items() if "does not follow" in row["note"]}
    assert noted == {"Qwen2.5-VL-72B-Instruct": "58.4", "Qwen2.5-VL-32B-Instruct": "56.5"}


def test_only_whole_official_runs_are_ranked_against_published_models():
    evaluations = (
        evaluation(0.68, model="whole", edition="official"),
        evaluation(0.9, scored={"MPDER": 100, "SD": 499}, model="part", edition="official"),
        evaluation(0.9, model="custom"),
        evaluation(0.9, model="tied"),
        evaluation(0.2, model="last"),
    )
    assert {model: (row["rank"], row["partial"]) for model, row in board(*evaluations).items()} == {
        "whole": (2, None),
        "part": (None, "MPDER 20%, SD 99.8%"),
        "custom": (1, None),
        "tied": (1, None),
        "last": (3, None),
    }
    published = board(*evaluations, source="published")
    ranks = [published[model]["rank"] for model in ("Human", "Gemini-3.0-Pro", "GPT-5.2", "Random")]
    assert ranks == [None, 1, 3, None]


def test_a_missing_scenario_leaves_its_dimension_and_the_average_null():
    row = board(evaluation().filter(pl.col("dataset") != "smile"))["m"]
    assert [row[name] for name in ("fer", "ceu", "lr", "scea", "avg", "rank")] == [50, 50, *[None] * 4]


def test_intervals_of_means_shrink_with_their_scenarios():
    row = board(evaluation())["m"]
    variances = np.array([50**2 / dataset.size for dataset in DATASETS.values()])
    for name, weights in {"fer": [1 / 5] * 5 + [0] * 8, "avg": [1 / 15] * 10 + [1 / 9] * 3}.items():
        half = 1.96 * np.sqrt(variances @ np.square(weights))
        assert (50 - row[f"{name}_low"], row[f"{name}_high"] - 50) == pytest.approx((half, half), rel=0.08)


@pytest.mark.parametrize("n", [1, 3, 500])
@pytest.mark.parametrize("score", [0.0, 1.0])
def test_an_interval_of_a_mean_holds_its_value_and_has_width_at_the_ends(score, n):
    for found in mean_intervals(dict.fromkeys(SCENARIO_CODES, wilson(score, n))).values():
        assert 0 <= found.low <= score <= found.high <= 1
        assert found.high - found.low > 0.2 / n


def test_a_rows_intervals_do_not_depend_on_other_rows():
    alone, in_company = board(evaluation())["m"], board(evaluation(0.3, model="a"), evaluation())["m"]
    assert alone == in_company


def test_dimensions_and_the_average_are_covered():
    truths = np.array([0.4, 0.35, 0.7, 0.6, 0.45, 0.6, 0.7, 0.65, 0.05, 0.5, 0.6, 0.9, 0.75])
    means = {"fer": truths[:5].mean(), "ceu": truths[5:10].mean(), "scea": truths[10:].mean()}
    means["avg"] = np.mean(list(means.values()))
    random = np.random.default_rng(0)

    ungrouped = cache(wilson)

    def score(dataset, truth):
        if not dataset.name.startswith("RAVDSS"):
            return ungrouped(random.binomial(dataset.size, truth) / dataset.size, dataset.size)
        right = random.binomial(20, random.beta(5 * truth, 5 * (1 - truth), 24))
        return share_interval(Groups(np.column_stack([np.full(24, 20.0), right])))

    trials = [
        mean_intervals(dict(zip(SCENARIO_CODES, map(score, DATASETS.values(), truths), strict=True)))
        for _ in range(800)
    ]
    for name, truth in means.items():
        assert 0.93 <= np.mean([found[name].low <= truth <= found[name].high for found in trials]) <= 0.97


def test_starter_data_shows_only_alone_and_is_never_ranked():
    starter = evaluation(model="demo", edition="starter")
    assert (board(starter)["demo"]["rank"], board(starter)["demo"]["note"]) == (None, STARTER_NOTE)
    assert list(board(starter, evaluation())) == ["m"]


def test_other_datasets_stay_out():
    starter = evaluation(model="demo", edition="starter")
    other = evaluation().head(2).with_columns(dataset=pl.lit("mine"))
    assert board(starter, other) == board(starter)
    assert build_leaderboard(other).filter(source="measured").is_empty()


def test_a_row_rests_on_the_scored_samples_of_its_scenarios():
    metrics = pl.concat([evaluation(), evaluation(scored={"MPDER": 100}, round="later")])
    found = build_leaderboard(metrics).filter(source="measured").sort("round")
    assert found["round", "n"].rows() == [("initial", 5646), ("later", 5246)]


def test_each_round_and_variant_has_its_own_row():
    metrics = pl.concat(
        [evaluation(0.25), evaluation(0.5, round="later"), evaluation(0.75, variant="imported")]
    )
    assert build_leaderboard(metrics).filter(model="m")["avg"].to_list() == [75, 50, 25]


def test_explanations_still_to_be_judged_make_lr_partial():
    row = board(compute_metrics(predictions([1] * 4, "smile"), judgments([6, 8, 7, None]), DATASETS, None))[
        "m"
    ]
    assert (row["lr"], row["partial"], row["judge"]) == (pytest.approx(70), "LR 75%", "j")


@pytest.mark.parametrize(
    ("keys", "rank"),
    [
        ({"judge": "ours,model_id=Qwen/Qwen2.5-72B-Instruct"}, 1),
        ({"judge": "Qwen2.5-72B-Instruct,model_id=gpt-5.4"}, None),
        ({"judge": "gpt-5.4"}, None),
        ({"judge": "Qwen2.5-72B-Instruct,temperature=0.7,max_tokens=500,prompts@1a2b3c4d"}, 1),
        ({"judge": "Qwen2.5-72B-Instruct,temperature=2.0,prompts@1a2b3c4d"}, None),
        ({"judge": "Qwen2.5-72B-Instruct,constrained"}, None),
        ({"judge": "Qwen2.5-72B-Instruct,extra_body@1a2b3c4d"}, None),
        ({"sizes": {"OSA": 600}}, None),
    ],
)
def test_only_the_papers_samples_and_judge_give_a_rank_among_its_rows(keys, rank):
    ours = evaluation(0.9, edition="official", **keys)
    assert board(ours)["m"]["rank"] == rank
    assert board(ours, source="published")["Gemini-3.0-Pro"]["rank"] == (2 if rank else 1)


@pytest.mark.parametrize(
    ("prompts", "words"), [("", "not the authors'"), (",prompts@1a2b3c4d", "from emobench.yaml")]
)
def test_a_row_among_the_papers_says_whose_prompts_judged_it(prompts, words):
    ours = evaluation(edition="official", judge=f"Qwen2.5-72B-Instruct{prompts}")
    assert words in board(ours)["m"]["note"]


def test_rows_are_ranked_only_with_those_on_the_same_samples():
    rows = board(
        evaluation(0.4, model="a", sample_hash="ours"),
        evaluation(0.5, model="b", sample_hash="ours"),
        evaluation(0.9, model="elsewhere", sample_hash="theirs"),
        evaluation(0.5, model="run", edition="official", sample_hash="official"),
        evaluation(0.9, model="import", edition="official", variant="imported", sample_hash="theirs"),
    )
    assert [rows[model]["rank"] for model in ("a", "b", "elsewhere", "import")] == [2, 1, None, None]
    assert rows["run"]["ranking"] == "published"
