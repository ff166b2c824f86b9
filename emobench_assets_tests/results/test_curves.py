"""Training curves, and the best of several results."""

import re
from xml.etree import ElementTree

import pytest

from emobench_assets import InputError, add_dataset, compare, evaluate
from emobench_assets.results.reader import Results
from emobench_assets.results.standings import Standing
from emobench_assets.store.home import Home
from emobench_assets.views.charts import to_svg
from emobench_assets.views.report.data import read_report
from emobench_assets.views.report.page import first_findings
from emobench_assets_tests.support.viewer import Visitor
from emobench_assets_tests.views.report.reading import charts_of
from emobench_assets_tests.views.report.simulated import Simulation

RIGHT = {1000: 182, 0: 130, 20000: 160, 200: 180}
"""Of 200, by step, in the order of asking."""


def checkpoint(right):
    def reply(text):
        n = int(re.search(r"Line (\d+)", text)[1])
        return "ab"[(n + (n >= right)) % 2]

    return reply


@pytest.fixture
def lines(user):
    add_dataset(
        [{"text": f"Line {n}", "label": "ab"[n % 2]} for n in range(200)], name="lines", label="label"
    )


def test_steps_make_a_curve_in_numeric_order_and_name_the_best(user, server, lines):
    for step, right in RIGHT.items():
        server.answer = checkpoint(right)
        said = user.ask(server, "--model-id", f"checkpoint-{step}", "--step", step, "--dataset", "lines").out
    claim = "step 1000 is the best of 4, with accuracy 91.0 (86.2 to 94.2), but cannot be told from step 200"
    assert claim in " ".join(said.split())
    assert user.sql("SELECT round, step FROM evaluations ORDER BY 2") == [
        (f"step-{n}", n) for n in sorted(RIGHT)
    ]
    assert user.sql("SELECT count(*) FROM drift") == [(0,)]

    report = read_report(Home.open())
    assert claim in " ".join(each.sentences[0] for each in first_findings(report))
    plot = charts_of(report)["curves"].panels[0].plot
    assert [(step, round(each.value)) for step, each in plot.figures.items()] == [
        (0, 65),
        (200, 90),
        (1000, 91),
        (20000, 80),
    ]
    ticks = [text for text in ElementTree.fromstring(to_svg(plot)).itertext() if re.fullmatch(r"\d\d", text)]
    assert min(map(int, ticks)) >= 55
    page = Visitor(Home.open()).open("/samples", dataset="lines")
    assert claim in page.text and page.html.select("#curves svg") and page.texts(".score b") == ["80.0"]


def test_python_gives_the_curve_and_a_partial_step_is_not_ranked(lines):
    for step, right, limit in ((5, 200, 20), (10, 150, None), (2, 100, None)):
        reply = checkpoint(right)
        result = evaluate(
            "m", ask=lambda m, reply=reply: reply(m[-1]["content"]), datasets="lines", step=step, limit=limit
        )
    assert result.curves.select("step", "value", "standing").rows() == [
        (2, 0.5, "behind"),
        (5, 1, None),
        (10, 0.75, "best"),
    ]
    assert compare("m@step-2", "m")["b"].item() == 75
    for wrong in ({"step": -1}, {"step": 3, "round": "other"}):
        with pytest.raises(InputError, match="step"):
            evaluate("m", ask=str, datasets="lines", **wrong)


def first_screen():
    return " ".join(each.sentences[0] for each in first_findings(read_report(Home.open())))


def test_steps_in_any_order_are_not_joined_by_a_run_that_names_none(user, server, lines):
    for step in (300, 100):
        user.ask(server, "--step", step, "--dataset", "lines", "--limit", 20)
    report = read_report(Home.open())
    assert [each.id.round for each in report.current] == ["step-300"]
    asked = len(server.calls)
    refused = user.ask(server, "--dataset", "lines", status=2)
    assert "training step 100" in refused.err and "--step 100" in refused.err and len(server.calls) == asked


def test_one_metric_ranks_all_and_each_other_result_is_named_with_what_it_lacks(user):
    add_dataset(
        [{"text": f"Line {n}", "r": 1 + n % 5} for n in range(60)], name="rated", label="r", rating=(1, 5)
    )
    raters = {
        "good": lambda n: 1 + n % 5 if n % 10 else 2,
        "few": lambda n: 1 + n % 5 if n < 4 else "Who knows?",
        "flat": lambda n: 3,
        "low": lambda n: 1,
    }
    for step, (name, rate) in enumerate(raters.items()):

        def ask(messages, rate=rate):
            return str(rate(int(re.search(r"Line (\d+)", messages[-1]["content"])[1])))

        evaluate(name, ask=ask, datasets="rated")
        curves = evaluate("run", ask=ask, datasets="rated", step=step).curves
    assert curves.select("step", "standing").rows() == [(0, "best"), (1, None), (2, None), (3, None)]
    said = first_screen()
    assert said.startswith("good scores 0.979")
    assert "few at 1.000" in said and "low and run (round step-3), with no Pearson's r" in said
    assert "not ranked: step 1, with too few readable replies; steps 2 and 3, with no Pearson's r" in said


def test_among_many_results_only_a_test_makes_one_level_with_the_best(tmp_path):
    simulation = Simulation(tmp_path / "home")
    simulation.dataset("best", right=0.95, size=200, failed=1)
    for n in range(24):
        simulation.dataset(f"m{n}", right=0.6 - n / 50, size=200)
    assert read_report(simulation.publish()).main_standing.is_clear


@pytest.mark.slow
def test_among_equal_steps_a_given_one_is_seldom_put_behind(tmp_path):
    simulation, trials, steps = Simulation(tmp_path / "home"), 100, 8
    for trial in range(trials):
        for step in range(steps):
            simulation.dataset(f"m{trial}", size=60, shift=None, round=f"step-{step}")
    with Results.open(simulation.publish()) as results:
        scores = results.scores(list(results.evaluations))
        standings = [
            Standing.of_scores(results, [id_ for id_ in scores if id_.model == f"m{n}"], scores)
            for n in range(trials)
        ]
    assert sum(steps - 1 - len(each.level) for each in standings) / (trials * steps) <= 0.07
