"""A reader meets round, variant and edition only where they tell results apart."""

import re

import pytest
from bs4 import BeautifulSoup

from emobench_assets.cli.main import main
from emobench_assets.views.report import page
from emobench_assets.views.report.data import read_report
from emobench_assets.views.report.exports import table_files
from emobench_assets_tests.views.report.simulated import Simulation


def terms_in(text):
    return set(re.findall(r"\b(round|variant|edition)s?\b", text.lower()))


@pytest.mark.parametrize(
    "other", [{}, {"round": "second"}, {"variant": "text+video"}, {"edition": "official"}], ids=str
)
def test_only_the_terms_that_differ_are_shown_and_a_paper_still_has_the_settings(
    tmp_path, monkeypatch, capsys, other
):
    simulation = Simulation(tmp_path)
    for model in "abc":
        simulation.dataset(model)
    simulation.dataset("d", "MELD", **other)
    simulation.panas("b", situations=1)
    monkeypatch.setenv("EMOBENCH_HOME", str(simulation.publish().root))
    monkeypatch.setattr(page, "to_svg", lambda plot: repr(plot))

    data = read_report(simulation.home)
    assert terms_in(BeautifulSoup(page.render(data), "html.parser").body.get_text(" ")) == other.keys()
    files = table_files(data, page.sections(data))
    papers = [files["scenarios.tex"].decode(), files["scenarios.md"].decode()]
    for models in ("bc", "abc"):
        assert main(["compare", *models]) == 0
        assert terms_in("".join(capsys.readouterr())) == other.keys()
        for form in ("latex", "markdown"):
            assert main(["compare", *models, "--format", form]) == 0
            papers.append(capsys.readouterr().out)
    for paper in papers:
        assert terms_in(paper) <= other.keys() and re.search(r"(?<!\\)\btext\b", paper) and "custom" in paper
