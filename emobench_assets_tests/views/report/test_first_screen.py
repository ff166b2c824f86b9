"""The report's first screen, and its printed summary, in a real browser."""

import io
import re

import pytest
from pypdf import PdfReader

from emobench_assets.study.caveats import Caveat
from emobench_assets.views.report.data import read_report
from emobench_assets.views.report.exports import table_files
from emobench_assets.views.report.page import first_findings, render, sections
from emobench_assets_tests.support.browser import PHONE, open_tab
from emobench_assets_tests.views.report.simulated import Simulation


@pytest.mark.slow
@pytest.mark.parametrize("models", [1, 12, 30])
def test_it_holds_one_ranked_chart_and_five_linked_sentences_and_prints_in_a_few_pages(tmp_path, models):
    simulation = Simulation(tmp_path / "home")
    for n in range(models):
        name = f"some-laboratory/model-{n}-32B-Instruct"
        simulation.benchmark(name, 0.3 + 0.6 * (7 * n % models) / models, size=20, asked=10 if n == 5 else 20)
        simulation.dataset(name, right=0.1, size=20, variant="text+video")
        simulation.panas(name, placebo=1)
    simulation.dataset(name, right=0.05, size=20, round="later", unreadable=2)
    report = read_report(simulation.publish())
    report.caveats.update({each.id: [Caveat("remark", "Some doubt.")] for each in report.shown})
    report.caveats.update({each.id: [Caveat("remark", "Some doubt.")] for each in report.leaderboard})
    (tmp_path / "report.html").write_text(render(report))
    with open_tab(height=800) as tab:
        page = tab.page
        page.goto((tmp_path / "report.html").as_uri())
        box = page.locator("#findings").bounding_box()
        assert box["y"] + box["height"] <= 800 and page.locator("#findings svg:visible").count() == 1
        figures = re.findall(
            r"(?m)^\d+\.\d$", "\n".join(page.locator("#findings svg:visible text").all_text_contents())
        )
        ranked = list(map(float, figures))[: min(models, 10)]
        assert ranked == sorted(ranked, reverse=True) and ranked
        links = page.locator(".findings li > a").all()
        assert 3 <= len(links) <= 5
        for link in links:
            assert (
                not re.search(r"\. ", link.inner_text())
                and page.locator(f"section{link.get_attribute('href')}").count()
            )
        assert (models == 1) != (
            "not ranked" in links[0].inner_text() and "model-5-" in links[0].inner_text()
        )

        caveat = page.locator("#findings .mark p").first
        assert caveat.is_hidden()
        page.locator("#findings .mark summary").click()
        assert caveat.is_visible()
        assert len(PdfReader(io.BytesIO(page.pdf(format="A4"))).pages) <= 4
        page.set_viewport_size({"width": PHONE, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE and tab.errors == []


def test_a_papers_table_has_a_score_in_bold_only_where_it_is_ahead(tmp_path):
    simulation = Simulation(tmp_path / "home")
    for name, rights in (("MELD", (0.9, 0.5, 0.4)), ("MUSTARD", (0.7, 0.75, 0.2))):
        for model, right in zip("abc", rights, strict=True):
            simulation.dataset(model, name, right)
    report = read_report(simulation.publish())
    latex = table_files(report, sections(report))["scenarios.tex"].decode()
    assert set(re.findall(r"\\textbf\{(.*?)\}", latex)) == {"90.0"} and "MUStARD" in latex


def test_a_fall_that_is_a_gain_hides_no_loss_and_editions_are_named(tmp_path):
    simulation = Simulation(tmp_path / "home")
    simulation.dataset("a", right=0.4, size=200, unreadable=100, round="r1")
    for model, right, round_ in (("a", 0.9, "r2"), ("b", 0.8, "r1"), ("b", 0.6, "r2"), ("c", 0.3, "r1")):
        simulation.dataset(model, right=right, size=200, round=round_)
    for edition, leader in (("official", "a"), ("custom", "b")):
        for model in "ab":
            simulation.dataset(model, "MELD", 0.9 if model == leader else 0.4, edition=edition, round="r2")
    said = " ".join(each.sentences[0] for each in first_findings(read_report(simulation.publish())))
    assert "for b in round r2, MOSI accuracy fell by 20.0" in said
    assert "a and b, with" not in said and "on official MELD" in said and "on custom MELD" in said


def test_a_curve_that_falls_and_a_leaders_weak_dataset_are_told(tmp_path):
    simulation = Simulation(tmp_path / "home")
    for step, rights in enumerate(((0.5, 0.9), (0.9, 0.3))):
        for name, right in zip(("MOSI", "MELD"), rights, strict=True):
            simulation.dataset("ours", name, right, size=200, round=f"step-{step}")
    for name in ("MOSI", "MELD"):
        simulation.dataset("rival", name, 0.6, size=200)
    simulation.dataset("ours", "MELD", size=200, asked=10, round="step-2")
    simulation.dataset("absent", "MOSI", 0.4, size=200)
    said = " ".join(each.sentences[0] for each in first_findings(read_report(simulation.publish())))
    assert "by step 1 it has worsened to 30.0" in said
    assert "; ours is clearly behind on MELD; not ranked: absent, with no score there." in said
