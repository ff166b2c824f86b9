"""A result that lacks datasets, samples or the judge's scores is called what it is, and is not ranked."""

import pytest

from emobench_assets.views.charts import DOT, RING
from emobench_assets.views.report.data import read_report
from emobench_assets_tests.views.report.reading import charts_of, findings_of, rows_of
from emobench_assets_tests.views.report.simulated import Simulation


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    simulation = Simulation(tmp_path_factory.mktemp("incomplete") / "home")
    options = {"size": 20, "edition": "official"}
    simulation.benchmark("whole", 0.5, **options)
    simulation.benchmark("waiting", 0.8, verdicts={"judge-a": 40, "judge-old": 0}, **options)
    simulation.benchmark("unlucky", 0.8, verdicts={"judge-a": 11}, **options)
    simulation.benchmark("short", 0.8, without=("MOSI", "MELD"), **options)
    simulation.benchmark("limited", 1.0, asked=10, **options)
    return simulation.publish()


@pytest.fixture(scope="module")
def results(home):
    return read_report(home)


def test_the_findings_give_each_its_own_reason(results):
    found = findings_of(results)

    assert (
        "waiting has no average: it has answered every sample, but the judge, judge-a, has not scored its laughter"
        " explanations (LR) yet (scores by judge-old, no longer the judge, are not used). It scores 80.0"
    ) in found["Not ranked"]
    # Eleven calls are the two of five explanations, and one of a sixth.
    assert (
        "has scored 14 of its 20 laughter explanations (LR), as 11 of 40 calls to the judge failed"
        in found["Gaps"]
    )
    assert "short has no average: it has no replies on MOSI and MELD." in found["Not ranked"]
    assert "limited has no rank: it has answered only 130 of the 260 samples" in found["Not ranked"]
    partly_run = found["Gaps"].partition(". ")[0]
    assert (
        "Only partly run: limited on" in partly_run
        and "waiting" not in partly_run
        and "unlucky" not in partly_run
    )


def test_they_are_drawn_apart_from_the_ranked(results):
    figures = charts_of(results)
    ranked, others = (figures[name].wide.lines for name in ("leaderboard", "leaderboard_unranked"))

    assert [line.label for line in ranked if line.stands_out] == ["whole"]
    assert {line.label: line.detail for line in others} == {
        "limited": "text, partly run",
        "short": "text, lacks 2 datasets",
        "unlucky": "text, LR 70% judged",
        "waiting": "text, LR not judged yet",
    }
    symbols = {title: points[-1].symbol for title, points in others[2].points.items()}
    assert symbols == {"Average": RING, "FER": DOT, "CEU": DOT, "SCEA": RING}


def test_the_tables_rank_none_of_them_and_count_the_judges_calls(results):
    tables = rows_of(results)
    board = tables["leaderboard_official"]

    assert [(row["Model"], row["Rank"], bool(row["Partly run"])) for row in board[-4:]] == [
        ("limited", "none", True),
        ("short", "none", False),
        ("unlucky", "none", False),
        ("waiting", "none", False),
    ]
    (calls,) = (row for row in tables["coverage"] if row["Model"] == "unlucky" and "judge" in row["Dataset"])
    assert (calls["Answered"], calls["Failed calls"]) == ("29 of 40", "11 failed or not made")


def test_with_no_judge_the_report_says_so(tmp_path):
    simulation = Simulation(tmp_path / "home")
    simulation.dataset("a", "smile", size=4, verdicts={})

    assert (
        "For a, no judge is set to score its laughter"
        in findings_of(read_report(simulation.publish()))["Gaps"]
    )
