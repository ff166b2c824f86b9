"""Which round the report shows, and what it says of change over rounds."""

import shutil
from xml.etree import ElementTree

import duckdb
import numpy as np
import pytest
from scipy import stats

from emobench_assets.errors import InputError
from emobench_assets.store.home import Home
from emobench_assets.views.charts import FALL, RISE
from emobench_assets.views.report.blocks import Section
from emobench_assets.views.report.data import read_report
from emobench_assets.views.report.exports import chart_files
from emobench_assets_tests.views.report.reading import charts_of, findings_of, rows_of
from emobench_assets_tests.views.report.simulated import Simulation

SIZE = 500
SLIDE = {"may": (0.66, 0), "june": (0.60, 140), "july": (0.54, 280)}
"""Each round's accuracy, and how far its right answers have moved: enough to hide each single step."""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    simulation = Simulation(tmp_path_factory.mktemp("rounds") / "home")
    simulation.dataset("sliding", "MELD", 1, SIZE, asked=5, round="trial")
    for name, (right, shift) in SLIDE.items():
        simulation.dataset("sliding", "MELD", right, SIZE, shift=shift, round=name)
        simulation.dataset("sliding", "MUSTARD", 0.7, round=name)
    simulation.dataset("sliding", "MELD", 1, SIZE, asked=5, round="check")
    simulation.dataset("broken", "MOSI", 0.9, round="may")
    simulation.dataset("broken", "MOSI", 0.2, round="june")
    return simulation.publish()


def test_a_slow_fall_is_found_against_the_first_full_round(home):
    results = read_report(home, ["sliding"])
    found = findings_of(results)
    first, last = (
        np.roll(np.arange(SIZE) < right * SIZE, shift) for right, shift in (SLIDE["may"], SLIDE["july"])
    )
    (row,) = (row for row in results.since_first if row.changed)

    assert not any(row.changed for row in results.drift)
    assert "MELD accuracy fell by 12.0 (" in found["Since the first round"]
    assert "from 66.0 in round may to 54.0 in round july" in found["Since the first round"]
    assert "No change was found" not in found["Drift"]
    # The smaller p of the round's two tests is doubled.
    assert row.p == pytest.approx(2 * stats.ttest_rel(1.0 * first, 1.0 * last).pvalue, rel=0.05)


def test_a_fall_has_its_size_and_points_down(home):
    results = read_report(home, ["broken"])
    symbols = charts_of(results)["drift"].panels[0].plot.symbols

    assert "broken in round june: MOSI accuracy fell by 70.0 (" in findings_of(results)["Drift"]
    assert FALL in symbols and RISE not in symbols and FALL.shape == "triangle-down"
    assert results.since_first == []


def test_a_small_check_does_not_replace_the_full_result(home):
    results = read_report(home, ["sliding"])
    found = findings_of(results)

    assert [(row["Round"], row["Samples"]) for row in rows_of(results)["scenarios"]] == [
        ("july", "500"),
        ("july", "40"),
    ]
    assert "scores 54.0" in found["Reading emotion"] and "scores 100.0" not in found["Reading emotion"]
    assert "(round check) on MELD has 5 replies, where round july has 500" in found["Gaps"]


def test_a_chosen_round_is_shown_alone(home):
    results = read_report(home, round_="june")
    tables = rows_of(results)

    assert {row["Round"] for name in ("scenarios", "drift", "cost", "coverage") for row in tables[name]} == {
        "june"
    }
    assert [row["Score"][:4] for row in tables["scenarios"]] == ["20.0", "60.0", "70.0"]
    assert "In round june, 580 replies" in findings_of(results)["Cost"]
    with pytest.raises(
        InputError, match=r'"broken" has no results in a round "check"\. Choose from: june, may'
    ):
        read_report(home, ["broken"], "check")


def test_a_questionnaire_is_set_against_its_first_round_too(tmp_path):
    simulation = Simulation(tmp_path / "home")
    for name, gain in (("1", 1.0), ("2", 1.5), ("3", 2.0)):
        simulation.panas("a", gain, noise=0.1, situations=3, round=name)
    simulation.panas("a", 5, situations=1, round="check")
    results = read_report(simulation.publish())

    assert {row.id.round for row in results.changes} == {"3"}
    change = {row.measure: row for row in results.since_first if row.id.round == "3"}["Negative Affect"]
    assert change.changed and change.value == pytest.approx(2 * change.previous_value, rel=0.02)


def test_a_first_round_with_failed_calls_is_the_baseline_and_a_check_hides_no_fall(tmp_path):
    simulation = Simulation(tmp_path / "home")
    for name, right, failed in (("may", 0.8, 55), ("june", 0.6, 0), ("july", 0.6, 0)):
        simulation.dataset("flaky", "MELD", right, SIZE, failed=failed, round=name)
        simulation.dataset("steady", "MELD", 0.6, SIZE, shift=len(name), round=name)
        asked = 5 if name == "july" else SIZE
        simulation.dataset("checked", "MELD", right, SIZE, asked=asked, round=name)
    found = findings_of(read_report(simulation.publish()))["Since the first round"]

    # 400 and 300 of the 445 that both answered.
    assert "from 89.9 in round may to 67.4 in round july" in found
    assert "from 80.0 in round may to 60.0 in round june" in found
    assert "For steady, round july does not differ clearly from round may, in 1 test on 500 pairs." in found


def test_a_change_between_rounds_carries_the_notes_of_both(home, tmp_path, monkeypatch):
    # Only the SVG is read, and the others take long to draw.
    for name in ("svg_to_pdf", "svg_to_png"):
        monkeypatch.setattr(f"vl_convert.{name}", lambda *_, **__: b"")
    note, own = "A person has corrected the reading of 40 of 500 replies.", Home(tmp_path)
    shutil.copyfile(home.snapshot, own.snapshot)
    with duckdb.connect(own.snapshot) as db:
        db.execute(
            "INSERT INTO caveats SELECT model, round, variant, edition, subject, 'corrected_readings', 40, ?"
            " FROM evaluations WHERE round = 'may' OR model = 'broken'",
            [note],
        )
        caveats = [{"kind": "corrected_readings", "text": note, "n": 40}]
        db.execute("UPDATE drift SET caveats = ? WHERE model = 'broken'", [caveats])
    results = read_report(own)
    found, tables, figures = findings_of(results), rows_of(results), charts_of(results)

    assert f"Round may: {note}" in found["Since the first round"] and note in found["Drift"]
    assert f"Round may: {note}" in tables["since_first"][0]["Note"]
    assert tables["mistakes"][0]["Note"] == note
    assert all("†" in repr(figures[name].panels[0]) for name in ("since_first", "drift"))
    for name in ("since_first", "drift", "scenarios", "confusion"):
        files = chart_files(results, [Section("", "", [figures[name]])])
        texts = (
            ElementTree.fromstring(own).itertext() for file, own in files.items() if file.endswith(".svg")
        )
        assert any(note in " ".join(own) for own in texts)
    assert "confusion-broken-mosi-text.pdf" in files


def test_a_round_with_no_control_does_not_replace_one_with(tmp_path):
    simulation = Simulation(tmp_path / "home")
    simulation.panas("a", round="1")
    simulation.panas("a", controls=0, round="2")
    results = read_report(simulation.publish())

    assert {row.id.round for row in results.changes} == {"1"}
    assert "a (round 2) on PANAS has no valid control response" in findings_of(results)["Gaps"]
