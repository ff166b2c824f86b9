"""--controls, and the forecast of a change's interval."""

import re

import polars as pl
import pytest

from emobench_assets import query
from emobench_assets.questionnaires.design import Design, variances
from emobench_assets_tests.questionnaires.respondents import MODELS, STARTER
from emobench_assets_tests.support.user import state_of

OVERALL = "SELECT category, (ci_high - ci_low) / 2 FROM comparisons WHERE scope = 'overall'"


def forecast(user, server, *flags):
    said = " ".join(user.ask(server, *STARTER, "--dry-run", *flags).out.split())
    return said, {name: float(margin) for margin, name in re.findall(r"±([\d.]+) in (\w+ Affect)", said)}


def test_a_pilot_forecasts_the_interval_of_the_whole_run(user, server):
    server.answer, whole = MODELS["upset"], ("--repeat", 4, "--controls", 100)
    assert "once some responses are stored" in forecast(user, server, *whole)[0]
    user.ask(server, *STARTER, "--limit", 12, "--repeat", 3, "--controls", 40)
    before = state_of(user.home)
    early = forecast(user, server, *whole)[1]
    assert state_of(user.home) == before
    assert "the responses of acme" in forecast(user, server, *whole, "--model", "other")[0]

    user.ask(server, *STARTER, *whole)
    assert user.sql("SELECT DISTINCT control_n, target_n / situations FROM comparisons") == [(100, 4)]
    assert early == pytest.approx(dict(user.sql(OVERALL)), rel=0.25)
    assert forecast(user, server, *whole)[1] == pytest.approx(dict(user.sql(OVERALL)), rel=0.1)
    # What is stored counts too, whether the run is smaller or only adds controls.
    now = forecast(user, server, *whole)[1]
    assert forecast(user, server, "--sample", 5, "--repeat", 1)[1] == now
    more = forecast(user, server, "--control", "--shuffle", "--controls", 1000)[1]
    assert all(0.5 * now[name] < more[name] < now[name] for name in now)


def test_the_manuals_design_is_about_as_precise_on_the_authors_files(user, reference):
    for path in (reference / "data/emotionbench/results").glob("*PANAS*"):
        user.run("import", path)
    for (model,), scores in query("FROM scores").group_by("model"):
        found = dict(user.sql(f"{OVERALL} AND model = ?", model))
        controls = scores.filter(pl.col("emotion").is_null()).height // 2
        for each in variances(scores):
            assert each.margin(Design([10] * 175, controls)) == pytest.approx(found[each.category], rel=0.03)
            assert 0.7 < each.margin(Design([3] * 175, 100)) / each.margin(Design([10] * 175, 50)) < 1.05
