"""One table in each format."""

import shutil
import subprocess

from bs4 import BeautifulSoup
from pypdf import PdfReader

from emobench_assets.cli.shared.output import render_table
from emobench_assets.cli.shared.terminal import to_terminal
from emobench_assets.files.display import Cell, DisplayTable, to_html, to_markdown
from emobench_assets.files.latex import to_latex
from emobench_assets_tests.conftest import lacking

TABLE = DisplayTable.of(
    ["model", "score"],
    [
        [Cell("<a>|_", note="Partly run.", link='/x?a=1&b="'), Cell("-1.5", "-2.0 to -1.0", "↓")],
        ["b", Cell("7.0", is_bold=True)],
    ],
    ["From 0 to 100%."],
)


def test_each_format_has_the_figures_their_intervals_and_the_notes():
    assert to_terminal(TABLE).splitlines()[2:] == [
        "<a>|_  -1.5 (-2.0 to -1.0) ↓  *",
        "b      7.0",
        "* <a>|_: Partly run.",
        "From 0 to 100%.",
    ]
    assert to_markdown(TABLE).splitlines()[2:] == [
        r"| &lt;a&gt;\|\_ | -1.5 (-2.0 to -1.0) ↓ |",
        "| b | **7.0** |",
        *("", r"&lt;a&gt;\|\_: Partly run.", "", "From 0 to 100%."),
    ]
    latex = to_latex(TABLE)
    assert r"\textsuperscript{a} & $-$1.5$\downarrow$ {\scriptsize($-$2.0 to $-$1.0)} \\" in latex
    assert r"From 0 to 100\%.\par" in latex and r"\textsuperscript{a}\,Partly run.\par" in latex
    html = BeautifulSoup(to_html(TABLE), "html.parser")
    assert [cell.text for cell in html("td")] == ["<a>|_a", "-1.5 (-2.0 to -1.0) ↓", "b", "7.0"]
    assert [link["href"] for link in html("a")] == ['/x?a=1&b="']


def test_any_query_as_latex_compiles_and_fits_an_article(tmp_path):
    if not shutil.which("pdflatex"):
        lacking("pdflatex is not installed")
    header = ["reply", *(f"column_{n}" for n in range(14))]
    rows = [
        [f"[{n}] 开心 " + "W" * 50, *(n * 1000.5 for _ in range(12)), None, ["a", "b"]] for n in range(30)
    ]
    tables = render_table(header, rows, "latex") + render_table(["empty"], [], "latex")
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{tables}\end{{document}}"
    )

    done = subprocess.run(
        ["pdflatex", "-interaction=nonstopmode", "paper.tex"], cwd=tmp_path, capture_output=True
    )

    assert done.returncode == 0 and b"Overfull" not in done.stdout, done.stdout
    assert (
        "".join(page.extract_text() for page in PdfReader(tmp_path / "paper.pdf").pages).count("29014.5")
        == 12
    )
