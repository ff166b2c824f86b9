"""The page as a reader gets it, in a real browser."""

import re
from xml.etree import ElementTree

import pytest
from bs4 import BeautifulSoup

from emobench_assets.results.records import Figure
from emobench_assets.views.charts import DOT, Column, Intervals, Line, Point, to_svg
from emobench_assets.views.report.blocks import Chart
from emobench_assets.views.report.data import read_report
from emobench_assets.views.report.page import write_report
from emobench_assets_tests.support.browser import DESKTOP, PHONE, open_tab
from emobench_assets_tests.views.report.reading import blocks, rows_of
from emobench_assets_tests.views.report.simulated import Simulation

NAME = "<script>a()</script>"
REPLY = '</blockquote><script>b()</script><img src="x" onerror="c()">\x00{{ 7 * 7 }} ' + "long" * 300


@pytest.mark.slow
def test_in_a_browser_it_is_quiet_fits_and_keeps_text_as_text(tmp_path):
    simulation = Simulation(tmp_path / "home")
    for own_round in ("<b>1", '"2\x01'):
        simulation.dataset(NAME, reply=REPLY, round=own_round)
    simulation.dataset(NAME, right=0.9, variant="text+video", round=own_round)
    simulation.panas(NAME, placebo=1, round=own_round)
    simulation.dataset("a-name-with-no-end-" * 8 + "\x02", "MC-EIU")
    path = tmp_path / "report.html"
    write_report(simulation.publish(), path)

    with open_tab() as tab:
        page = tab.page
        page.goto(path.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")

        assert page.locator("script, img, b").count() == 0
        assert NAME in page.inner_text("#findings")
        assert NAME in page.locator("svg text").all_text_contents()
        assert '<script>b()</script><img src="x"' in page.inner_text("#replies")
        assert "{{ 7 * 7 }}" in page.inner_text("#replies")
        for width in (DESKTOP, PHONE):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            for anchor in (
                "findings",
                "leaderboard",
                "scenarios",
                "confusion",
                "people",
                "ablations",
                "drift",
            ):
                assert page.locator(f"#{anchor} svg:visible").count() > 0
        assert tab.errors == []
        assert tab.requests == [path.as_uri()]


def test_an_empty_home_says_how_to_get_each_section(tmp_path):
    path = tmp_path / "report.html"
    write_report(Simulation(tmp_path / "home").publish(), path)

    hints = BeautifulSoup(path.read_text(), "html.parser").select("#to-run[open] .hint")

    assert [hint["id"] for hint in hints] == [
        "scenarios",
        "confusion",
        "people",
        "ablations",
        "coverage",
        "replies",
        "settings",
    ]
    assert all(hint.code.text.startswith("emobench ") for hint in hints)


def test_starter_data_shows_only_alone_and_concludes_nothing(tmp_path):
    simulation, path = Simulation(tmp_path / "home"), tmp_path / "report.html"
    simulation.dataset("tried-out", edition="starter")
    write_report(simulation.publish(), path)

    assert "measures nothing" in path.read_text() and "tried-out" in path.read_text()
    assert "beats chance" not in path.read_text()

    simulation.dataset("real")
    write_report(simulation.publish(), path)

    assert "tried-out" not in path.read_text() and "beats chance" in path.read_text()


def test_rounds_on_starter_data_are_told_apart_beside_a_model_with_one_real_round(tmp_path):
    simulation = Simulation(tmp_path / "home")
    simulation.dataset("real")
    for round_ in "12":
        simulation.dataset("tried-out", edition="starter", round=round_)
    cost = rows_of(read_report(simulation.publish(), ["tried-out"]))["cost"]
    assert [row["Round"] for row in cost] == ["1", "2"]


def test_thirty_models_draw_a_bounded_number_of_charts_and_lose_no_row(tmp_path):
    simulation = Simulation(tmp_path / "home")
    for number in range(30):
        simulation.dataset(f"model-{number}", "MOSI", size=12)
        simulation.dataset(f"model-{number}", "MELD", size=12)
        simulation.panas(f"model-{number}")
    results = read_report(simulation.publish())

    figures, tables = blocks(results, Chart), rows_of(results)

    assert max(len(figure.panels) for figure in figures) == 30
    assert re.findall(r"\d+ newest of \d+", " ".join(f.left_out for f in figures)) == ["6 newest of 30"]
    (matrices,) = (figure for figure in figures if figure.name == "confusion")
    drawn = [panel.title.split(": ") for panel in matrices.panels]
    assert len({model for model, _ in drawn}) == 30 and len({dataset for _, dataset in drawn}) == 1
    assert len(tables["scenarios"]) == 60 and len(tables["factors"]) == 30 * 36 * 2


def test_ranks_leave_out_earlier_rounds_and_keep_editions_apart(tmp_path):
    simulation = Simulation(tmp_path / "home")
    simulation.benchmark("a", 0.9, size=10, round="1")
    simulation.benchmark("a", 0.5, size=10, round="2")

    tables = rows_of(read_report(simulation.publish()))

    assert [(row["Round"], row["Rank"]) for row in tables["leaderboard_custom"]] == [("2", "1")]
    assert {row["Source"] for row in tables["leaderboard_official"]} == {"published"}


@pytest.mark.parametrize("label", ["a\x00\x0b\ufffeb", "'\"\\ & ]]> </text>", "情感" * 80, ""])
def test_any_label_makes_well_formed_svg(label):
    line = Line(label, {"x": [Point(DOT, Figure(0.5, -5, 0.7))]}, label, label)

    drawing = ElementTree.fromstring(to_svg(Intervals([line], [Column("x", (0, 1))])))

    assert int(drawing.attrib["width"]) <= 358  # a 390 px phone, less the page's margins
