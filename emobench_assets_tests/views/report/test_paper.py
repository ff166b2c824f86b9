"""The report on paper: printed from a browser, and as tables and figures for LaTeX."""

import io
import re
import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from pypdf import PdfReader

from emobench_assets.views.charts import Column, Intervals, Line, to_svg
from emobench_assets.views.report.blocks import Section
from emobench_assets.views.report.data import read_report
from emobench_assets.views.report.exports import chart_files, table_files
from emobench_assets.views.report.page import render, sections
from emobench_assets_tests.conftest import lacking
from emobench_assets_tests.support.browser import PHONE, open_tab
from emobench_assets_tests.views.report.reading import charts_of, rows_of
from emobench_assets_tests.views.report.simulated import Simulation

MODEL, ODD = "Ψυχή-7B", ["通义-7B", "千问-7B", r"(a)_50% \input{x} --ą😀" + "-with-no-end" * 6]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    simulation = Simulation(tmp_path_factory.mktemp("paper") / "home")
    simulation.benchmark(MODEL, 0.5, size=10, edition="official")
    simulation.panas(MODEL)
    for name in ODD:
        simulation.dataset(name, "smile", size=4, edition="official")
    return read_report(simulation.publish())


def squeezed(text):
    return "".join(text.split())


@pytest.mark.slow
def test_in_a_browser_it_prints_whole_reads_in_the_dark_and_keeps_names_in_view(results, tmp_path):
    (tmp_path / "report.html").write_text(render(results))
    with open_tab() as tab:
        page = tab.page
        page.goto((tmp_path / "report.html").as_uri())
        assert len(PdfReader(io.BytesIO(page.pdf(format="A4"))).pages) <= 3
        page.get_by_label("Print everything").check()
        pages = [squeezed(own.extract_text()) for own in PdfReader(io.BytesIO(page.pdf(format="A4"))).pages]

        label = page.locator("#leaderboard .wide .screen text", has_text="Gemini-3.0-Pro")
        tools, brightness = page.context.new_cdp_session(page), []
        for scheme, is_forced in (("dark", False), ("light", True)):
            page.emulate_media(color_scheme=scheme)
            tools.send("Emulation.setAutoDarkModeOverride", {"enabled": is_forced})
            brightness.append(np.asarray(Image.open(io.BytesIO(label.screenshot())).convert("L")))

        page.set_viewport_size({"width": PHONE, "height": 800})
        page.evaluate("document.querySelector('#leaderboard details').open = true")
        page.evaluate("document.querySelector('#leaderboard .scroll').scrollLeft = 2000")
        name, rank = (page.locator("#table-leaderboard_official td").nth(n).bounding_box() for n in (0, 1))

    assert all(np.median(own) < 50 and own.max() > 170 for own in brightness)
    assert rank["x"] < 0 < name["x"] < name["x"] + name["width"] < PHONE / 2

    assert all(len(text) > 100 for text in pages)
    (chart,) = (text for text in pages if "Averageanddimensions" in text)
    assert all(part in chart for part in ("Human", "Gemini-3.0-Pro", "Random", "SCEA", "Huetal."))
    (profile,) = (text for text in pages if "PANAS:changefromcontrol" in text)
    assert "FacingSelf-OpinionedPeople" in profile
    # Human's published row, to its last column, and every figure of every row. The table is folded on the screen.
    printed = "".join(pages)
    board = printed[printed.index("Leaderboard,officialdata") : printed.index("ScoresagainstHuman")]
    assert "Human73.062.084.472.7" in board
    for row in rows_of(results)["leaderboard_official"][: -len(ODD)]:
        assert board.count(squeezed(row["Model"])) >= board.count("Leaderboard,officialdata")
        assert all(squeezed(row[column]) in board for column in ("Average", "RAVDESS song", "MELD", "SMILE"))


@pytest.mark.parametrize("size", ["10pt", "12pt", "10pt,twocolumn", "11pt,twocolumn", "12pt,twocolumn"])
def test_every_latex_table_fits_an_article_and_shows_its_credit(results, tmp_path, size):
    if not shutil.which("pdflatex"):
        lacking("pdflatex is not installed")
    files = {
        name: text for name, text in table_files(results, sections(results)).items() if name.endswith(".tex")
    }
    for name, text in files.items():
        (tmp_path / name).write_bytes(text)
    # A paper may put a table into a box, to scale it to its line.
    body = "".join(rf"\input{{{name}}}\clearpage" for name in files) + r"\noindent\mbox{\input{cost}\unskip}"
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass[{size}]{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    )

    done = subprocess.run(
        ["pdflatex", "-interaction=nonstopmode", "paper.tex"], cwd=tmp_path, capture_output=True
    )

    log = done.stdout.decode(errors="replace")
    assert done.returncode == 0 and "Overfull" not in log, log
    assert {"leaderboard_official.tex", "leaderboard_official_full.tex", "alignment.tex"} <= files.keys()
    text = squeezed("".join(page.extract_text() for page in PdfReader(tmp_path / "paper.pdf").pages))
    assert "UR-FUNNY" in text and not re.search("MPDER|FGDEA", text)
    assert {name for name, content in files.items() if b"RAVDSS" in content} == {"settings.tex"}
    assert (
        "Huetal." in text
        and "Huangetal." in text
        and ("Human73.062.084.472.7" in text or "twocolumn" in size)
    )
    assert squeezed(f"Custom data {MODEL[:3]}") in text and squeezed("Setup of the measured models") in text
    assert not re.search("Variant:|Setup:", files["leaderboard_official.tex"].decode())
    assert "[U+901A][U+4E49]-7B" in text and "[U+5343][U+95EE]-7B" in text and "Ψυχ" in text


def test_a_chart_keeps_a_name_of_wide_letters_whole():
    name = "Qwen/Qwen3-Omni-30B-A3B-Thinking"
    chart = to_svg(Intervals([Line(name), Line(name, stands_out=True)], [Column("Score", (0, 100))]))
    assert "".join(ElementTree.fromstring(chart).itertext()).count(name) == 2


def test_only_a_figure_with_several_results_says_that_others_are_left_out(results, caplog):
    figure = replace(charts_of(results)["leaderboard"], wide=None, left_out="Drawn for some.")
    figures = [figure, replace(figure, name="apart", is_exported_apart=True)]
    files = chart_files(results, [Section("leaderboard", "Leaderboard", figures)])
    said = {
        name: "Drawnforsome" in squeezed("".join(ElementTree.fromstring(own).itertext()))
        for name, own in files.items()
        if name.endswith(".svg")
    }
    assert said == {"leaderboard.svg": True, "apart.svg": False}
    assert "draw all in leaderboard and apart" in caplog.text


def test_a_figure_holds_its_title_key_and_credit_in_each_format(results, caplog):
    figure = charts_of(results)["leaderboard"]
    # No font has a character that Unicode has not assigned.
    figure = replace(figure, caption=f"{figure.caption} \u0379")

    files = chart_files(results, [Section("leaderboard", "Leaderboard", [figure])])

    assert sorted(files) == ["leaderboard.pdf", "leaderboard.png", "leaderboard.svg"]
    assert "No installed font has \u0379, so" in caplog.text
    svg = ElementTree.fromstring(files["leaderboard.svg"])
    (page,) = PdfReader(io.BytesIO(files["leaderboard.pdf"])).pages
    for text in ("".join(svg.itertext()), page.extract_text()):
        for part in ("Average and dimensions", "measured here, with 95% interval", "Hu et al.", MODEL):
            assert squeezed(part) in squeezed(text)
    picture = Image.open(io.BytesIO(files["leaderboard.png"]))
    assert (
        picture.width == 3 * int(svg.attrib["width"])
        and picture.convert("RGBA").getpixel((0, 0)) == (255,) * 4
    )
