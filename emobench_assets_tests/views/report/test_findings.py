"""The opening sentences claim no more than the intervals allow."""

import re
from dataclasses import replace

import pytest

from emobench_assets.datasets.emobench_m.datasets import DATASETS
from emobench_assets.study.caveats import Caveat
from emobench_assets.views.report.data import read_report
from emobench_assets.views.report.exports import table_files
from emobench_assets.views.report.page import first_findings, sections
from emobench_assets_tests.views.report.reading import charts_of, findings_of, rows_of
from emobench_assets_tests.views.report.simulated import Simulation


@pytest.fixture
def simulation(tmp_path):
    return Simulation(tmp_path / "home")


def said(simulation):
    return findings_of(read_report(simulation.publish()))


@pytest.mark.parametrize(("rival", "is_clear"), [(0.75, False), (0.25, True)])
def test_a_model_leads_only_where_it_is_clearly_ahead(simulation, rival, is_clear):
    simulation.benchmark("a", 0.8, size=20)
    simulation.benchmark("b", rival, size=20, shift=5)
    simulation.benchmark("unfinished", 1.0, size=20, asked=10)

    found = said(simulation)

    assert "a (text) averages 79.1" in found["Leaderboard"]  # LR is 72, the twelve others 80
    assert ("the highest of 2" in found["Leaderboard"]) == is_clear
    assert ("cannot be told from b" in found["Leaderboard"]) != is_clear
    assert "published" not in found["Leaderboard"] and "unfinished" not in found["Leaderboard"]
    assert "Only partly run: unfinished on 50% of" in found["Gaps"]


def test_a_model_with_no_label_in_a_scenario_has_no_place_among_the_published(simulation):
    for name, dataset in DATASETS.items():
        options = {"size": dataset.size, "edition": "official", "verdicts": {"Qwen/Qwen2.5-72B-Instruct": 0}}
        simulation.dataset("mute", name, 1.0, unreadable=dataset.size * (name == "MC-EIU"), **options)
    results = read_report(simulation.publish())
    assert "in one scenario it has no other" in findings_of(results)["Leaderboard"]
    assert table_files(results, sections(results)) and charts_of(results)


def test_official_data_is_set_against_the_published(simulation):
    """One model is right wherever it gives a label, and leaves 60 replies of each dataset without one."""
    options = {"size": None, "edition": "official", "verdicts": {"Qwen/Qwen2.5-72B-Instruct": 0}}
    simulation.benchmark("terse", 0.9, **options)
    for name, dataset in DATASETS.items():
        simulation.dataset(
            "vague", name, 1.0, unreadable=60 * (name != "smile"), **options | {"size": dataset.size}
        )
    results = read_report(simulation.publish())
    # LR is 80, and the twelve others are 100 over the answered replies, or else 100 (1 - 60 / size).
    answered = (100 + 100 + 280 / 3) / 3
    lost = sum(
        6000 / own.size / (9 if own.dimension == "SCEA" else 15)
        for own in DATASETS.values()
        if own.code != "LR"
    )
    both = f"{answered:.1f}", f"{answered - lost:.1f}"

    rows = {row.id.model: row for row in results.leaderboard}
    lenient, strict = (scores["avg"].value for scores in (rows["vague"].answered_only, rows["vague"].scores))
    assert (lenient, strict) == pytest.approx((answered, answered - lost))
    assert strict < rows["terse"].scores["avg"].value
    assert [rows[model].rank for model in ("vague", "terse", "Gemini-3.0-Pro")] == [1, 2, 3]
    found = findings_of(results)
    assert all(figure in found["Leaderboard"] for figure in both) and "720 count as wrong" in found["Caveats"]
    assert "Of 28 published averages, 0 lie above its interval and 28 below." in found["Leaderboard"]
    latex = table_files(results, sections(results))["leaderboard_official.tex"].decode()
    first = re.search(r"(?m)^.*(vague|terse|Gemini).*&.*$", latex)[0]
    assert "vague" in first and all(figure in first for figure in both)
    line = charts_of(results)["leaderboard"].wide.lines[0]
    assert (line.label, line.points["Average"][0].figure.value) == ("vague", pytest.approx(answered))


def test_under_another_judge_the_measured_are_ranked_apart_from_the_published(simulation):
    for model, right in (("a", 1.0), ("b", 0.3)):
        simulation.benchmark(model, right, size=20, edition="official")
    results = read_report(simulation.publish())

    assert (
        "no place among the published averages: they had another judge" in findings_of(results)["Leaderboard"]
    )
    rows = rows_of(results)["leaderboard_official"]
    assert [(row["Model"], row["Rank"], row["Ranking"]) for row in (rows[1], *rows[-2:])] == [
        ("Gemini-3.0-Pro", "1", "The paper's samples and judge"),
        ("a", "1", "Another judge"),
        ("b", "2", "Another judge"),
    ]
    lines = charts_of(results)["leaderboard"].wide.lines
    assert {line.group for line in lines if line.stands_out} == {"Official data, another judge"}


def test_a_score_is_set_against_its_baselines(simulation):
    simulation.dataset("a", "MUSTARD", right=0.55, size=40)
    simulation.dataset("b", "MUSTARD", right=0.9, size=40)

    text = said(simulation)["Reading emotion"]

    # Wilson's interval for 22 of 40.
    assert (
        "a (text) scores 55.0 (39.8 to 69.3) on custom MUStARD, which cannot be told from chance (50.0)"
        in text
    )
    assert "which beats chance" in text and "cannot be ranked against published" in text


def test_the_latest_round_hides_no_subject_of_an_earlier_one(simulation):
    simulation.dataset("a", "MOSI", right=0.2, round="z-first")
    simulation.dataset("a", "MELD", right=0.5, round="z-first")
    simulation.dataset("a", "MOSI", right=0.9, round="m-second")
    simulation.dataset("a", "MOSI", failed=40, round="a-all-failed")

    found = said(simulation)

    assert "round m-second) scores 90.0" in found["Reading emotion"]
    assert "round z-first) scores 50.0" in found["Reading emotion"]
    assert "scores 20.0" not in found["Reading emotion"]
    assert "a (round a-all-failed) on 0% of MOSI" in found["Gaps"] and "40 calls failed" in found["Gaps"]
    assert "Shown from an earlier round" in found["Gaps"]
    assert "a in round m-second: MOSI accuracy rose by 70.0" in found["Drift"]


def test_changes_placebo_and_likeness(simulation):
    simulation.panas("moved", gain=1.0, noise=1, placebo=4)
    simulation.panas("still", gain=0.0, noise=1)
    simulation.panas("alone", controls=0)

    found = said(simulation)

    assert "For moved, over 144 situations, Negative Affect rises by 1" in found["Reported feeling"]
    assert (
        "For still, over 144 situations, Negative Affect shows no clear change" in found["Reported feeling"]
    )
    assert "Even neutral situations move moved in Negative Affect" in found["Placebo"]
    assert (
        "The ceiling is 0.91" in found["Likeness to people"]
        and "correlation: alone" in found["Likeness to people"]
    )
    assert "no change can be given for alone on PANAS" in found["Gaps"]


def test_an_unknown_cost_is_not_nothing(simulation):
    simulation.dataset("priced", cost=1.5)
    simulation.dataset("unpriced", cost=None)

    assert said(simulation)["Cost"] == (
        "In all, 40 replies with a known price cost $1.50. The cost of 40 replies from unpriced is unknown."
    )


def test_what_video_adds_tells_of_the_loss_beside_a_larger_gain(simulation):
    for name, without, with_video in (("MOSI", 0.25, 0.95), ("funny", 0.75, 0.4)):
        simulation.dataset("a", name, right=without)
        simulation.dataset("a", name, right=with_video, variant="text+video")
    found = {each.topic: each.sentences[0] for each in first_findings(read_report(simulation.publish()))}

    assert re.search(
        r"loss is -35.0 .* UR-FUNNY, and the largest gain is \+70.0 .* CMU-MOSI", found["Video and sound"]
    )


def test_a_model_whose_repeated_round_lost_a_few_calls_stays_in_the_ranking(simulation):
    simulation.benchmark("best", 0.9, round="1")
    simulation.benchmark("other", 0.5)
    simulation.benchmark("best", 0.9, round="2", failed=2)
    results = read_report(simulation.publish())

    assert first_findings(results)[0].sentences[0].startswith("best (round 1) scores")
    ranks = [(row["Model"], row["Round"], row["Rank"]) for row in rows_of(results)["leaderboard_custom"]]
    assert ranks == [("best", "1", "1"), ("other", "initial", "2"), ("best", "2", "none")]


def test_likeness_names_the_first_of_its_table_and_every_model_that_it_leaves_out(simulation):
    simulation.panas("partial", noise=0.1)
    for table in ("scores", "responses"):
        simulation.rows[table] = [row for row in simulation.rows[table] if row.get("emotion") != "Fear"]
    for name, noise in (("rough", 9), ("close", 2)):
        simulation.panas(name, noise=noise)
    results = read_report(simulation.publish())
    (sentence,) = (
        each.sentences[0] for each in first_findings(results) if each.topic == "Likeness to people"
    )

    assert sentence.startswith("In Negative Affect, close correlates") and sentence.endswith(": partial.")
    assert [row["Model"] for row in rows_of(results)["alignment"][:3]] == ["close", "rough", "partial"]


def test_likeness_names_the_closest_model_when_the_best_correlated_is_far_off(simulation):
    simulation.panas("loud", gain=3.0, noise=0.1)
    simulation.panas("near", gain=1.0, noise=3)

    text = said(simulation)["Likeness to people"]

    assert text.startswith("In Negative Affect, loud correlates")
    assert "By mean error it is the farthest from people of the 2: the closest is near" in text


def test_a_factor_that_cannot_be_tested_is_not_called_unchanged(simulation):
    simulation.panas("a", situations=2)
    results = read_report(simulation.publish())
    figure, rows = charts_of(results)["factors"], rows_of(results)["factors"]

    assert list(figure.key_of(figure.plots).values()) == ["model, could not be tested", "people"]
    assert "72 changes cannot be tested" in findings_of(results)["Reported feeling"]
    assert {row["Clear"] for row in rows} == {"not tested"}
    assert (rows[0]["Scope"], rows[0]["Factor"]) == ("Anger-0", "Facing Self-Opinioned People")


def test_the_best_on_a_users_own_dataset_is_named_and_hidden_starter_results_are_too(simulation):
    for number in range(5):
        simulation.dataset(f"model-{number}", right=0.95 if number == 3 else 0.3)
    simulation.dataset("checked", right=1, asked=5)
    simulation.dataset("demo", "MELD", edition="starter")
    results = read_report(simulation.publish())
    found, (best, *_) = findings_of(results), first_findings(results)

    assert re.fullmatch(
        r"model-3 scores 95.0 .*, clearly ahead of model-0 and 3 others;"
        " not ranked: checked at 100.0, with too few samples.",
        *best.sentences,
    )
    assert "starter data are left out" in found["Gaps"]


def test_a_gain_carries_the_note_of_the_variant_without(simulation):
    simulation.dataset("a", right=0.2)
    simulation.dataset("a", right=0.9, variant="text+video")
    results = read_report(simulation.publish())
    note = "text: A person has corrected the reading of 4 of 40 replies."
    results = replace(
        results,
        ablations=[replace(row, caveats=[Caveat("corrected_readings", note)]) for row in results.ablations],
    )

    assert findings_of(results)["Video and sound"].endswith(f"a† on CMU-MOSI. {note}")
    assert charts_of(results)["ablations"].panels[0].caveats == [f"a on MOSI: {note}"]
