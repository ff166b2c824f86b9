"""`compare`, `export` and the viewer take a name to mean the same evaluation."""

import json

import pytest

from emobench_assets import compare
from emobench_assets.cli.main import main
from emobench_assets.results.choice import Distinctions
from emobench_assets.results.records import EvaluationId
from emobench_assets_tests.support.viewer import Visitor
from emobench_assets_tests.views.report.simulated import Simulation


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    simulation = Simulation(tmp_path_factory.mktemp("choice") / "home")
    simulation.dataset("base", right=0.5)
    simulation.dataset("m", right=0.1, round="z-first")
    simulation.dataset("m", right=0.2, round="z-first", variant="text+video")
    simulation.dataset("m", right=0.3, round="second")
    simulation.dataset("m", right=0.4, round="all-failed", failed=40)
    simulation.dataset("base", "smile", right=1, verdicts={"judge-a": 0, "judge-old": 0})
    simulation.dataset("waiting", "smile", right=0, verdicts={"judge-a": 70, "judge-old": 0})
    return simulation.publish()


@pytest.mark.parametrize(
    ("name", "flags", "percent"),
    [
        ("m", [], 30),
        ("m|text", ["--variant", "text"], 30),
        ("m|text+video", ["--variant", "text+video"], 20),
        ("m|video", ["--variant", "text+video"], 20),
        ("m@z-first|text", ["--round", "z-first", "--variant", "text"], 10),
    ],
)
def test_a_name_means_the_latest_round_with_replies_that_fits_it(
    home, monkeypatch, tmp_path, name, flags, percent
):
    monkeypatch.setenv("EMOBENCH_HOME", str(home.root))
    assert compare("base", name)["b"].to_list() == [pytest.approx(percent)]

    assert main(["export", str(tmp_path / "out.json"), "--dataset", "MOSI", "--model", "m", *flags]) == 0
    records = json.loads((tmp_path / "out.json").read_text())
    assert (
        100 * sum(record["predicted_value"] == record["expected_value"] for record in records) == 40 * percent
    )

    assert Visitor(home).open("/samples", dataset="MOSI", model=name).texts(".score b") == [f"{percent}.0"]


def test_an_earlier_judge_counts_until_the_one_that_is_set_has_scored_most(home, caplog):
    (row,) = compare("base", "waiting", home=home.root).to_dicts()

    assert (row["a"], row["b"]) == pytest.approx((80, 40))
    assert "judge-old has judged 40 of the 40 pairs" in row["note"]
    assert "the judge judge-a has yet to score most of it" in caplog.text


@pytest.mark.parametrize(
    ("other", "name"),
    [
        (("n", "initial", "text", "official", "MOSI"), "m"),
        (("m", "initial", "shuffled", "custom", "PANAS"), "m"),
        (("n", "initial", "text+video", "official", "MELD"), "m (variant text)"),
        (("m", "later", "shuffled", "official", "PANAS"), "m (round initial)"),
        (("m", "later", "text", "starter", "MOSI"), "m (round initial, edition official)"),
    ],
)
def test_a_term_is_shown_only_where_it_tells_results_apart(other, name):
    id_ = EvaluationId("m", "initial", "text", "official", "MOSI")
    assert Distinctions([id_, EvaluationId(*other)], ["MOSI", "MELD"]).name(id_) == name
