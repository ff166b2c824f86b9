"""`emobench report`, from a run and an import to the files."""

import json
from pathlib import Path

import pytest

from emobench_assets.store.home import Home
from emobench_assets.views.report.data import read_report
from emobench_assets_tests.support.user import MODEL
from emobench_assets_tests.support.viewer import Visitor
from emobench_assets_tests.views.report.reading import rows_of


def test_report_with_its_copy_and_tables(user, server):
    user.add_dataset()
    user.ask(server, "--dataset", "MOSI", "--modalities", "text")
    records = [{"video": f"{n}.mp4", "expected_value": "true", "predicted_value": "true"} for n in range(4)]
    (user.folder / "other.json").write_text(json.dumps(records))
    user.run("import", "other.json", "--model", "other_50%", "--dataset", "MUSTARD")

    result = user.run("report", "--output", "out/shared.html", "--tables", "tables")

    page = (user.folder / "out" / "shared.html").read_text()
    assert result.out.splitlines()[0] == "out/shared.html"
    assert page == (user.home / "report.html").read_text()
    assert "scores 33.3 (9.7 to 70.0) on custom CMU-MOSI" in page  # Wilson's interval for 2 of 6
    assert page.index(">wrong<") < page.index(">right<")
    assert "temperature=0.0" in page and str(user.folder) not in page
    assert (
        f"| {MODEL} | CMU-MOSI | 33.3 (9.7 to 70.0) | 6 |"
        in (user.folder / "tables/scenarios.md").read_text()
    )
    assert f"| {MODEL} | unknown | 6 |" in (user.folder / "tables/cost.md").read_text()
    below = (user.folder / "tables/scenarios.tex").read_text().split("MUStARD")[2]
    assert r"other\_50\% & 100.0" in below
    assert "Hu et al." in (user.folder / "tables/leaderboard_official.tex").read_text()

    user.run("report", "--model", MODEL, "--output", "one.html")

    assert "other_50%" not in (user.folder / "one.html").read_text()
    assert "other_50%" in (user.home / "report.html").read_text()
    user.run(
        "report", "--model", "other_50%", "--round", "initial", "--tables", "tables", "--figures", "tables"
    )
    assert "CMU-MOSI" not in (user.folder / "tables/scenarios.md").read_text()
    assert not (user.folder / "tables/cost.md").exists() and (user.folder / "tables/scenarios.png").exists()
    of_round = Path(user.run("report", "--round", "initial").out.strip())
    assert "· round initial ·" in of_round.read_text() and page == (user.home / "report.html").read_text()
    assert 'Did you mean "initial"?' in user.run("report", "--round", "initail", status=2).err
    assert "other_50%" in user.run("report", "--model", "other_5", "--output", "one.html", status=2).err


@pytest.mark.parametrize(
    ("args", "way_out"),
    [
        ([], "emobench demo"),
        (["--model", "a"], "--output FILE"),
        (["--output", "."], "a file name"),
        (["--tables", "taken"], "a folder"),
        (["--figures", "taken/charts"], "a folder"),
        (["--output", "chart.PNG"], "--figures DIR"),
    ],
)
def test_mistakes_name_the_way_out(user, args, way_out):
    (user.folder / "taken").write_text("mine")

    assert way_out in user.run("report", *args, status=2).err


def test_a_system_message_is_shown_as_it_was_sent(user, server):
    system = "Be {{ kind }}, and take as long as you need."
    user.ask(
        server, "--edition", "starter", "--questionnaire", "PANAS", "--control", "-n", 1, "--system", system
    )
    home = Home.open()
    rows = rows_of(read_report(home))
    assert [row["System"] for row in rows["prompts"]] == [system]
    assert "system=see Prompts" in rows["settings"][0]["Settings"]
    page = Visitor(home).open("/sample", dataset="PANAS", id="control")
    assert system in page.texts("details blockquote")
