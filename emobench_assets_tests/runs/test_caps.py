"""A cap counts what the evaluations have cost, in whichever run. Each reply here costs 1.2 cents."""

import re

import pytest

from emobench_assets import EmobenchError, evaluate
from emobench_assets_tests.support.dagster_ui import failed_steps, materialize
from emobench_assets_tests.support.lab import PRICE, entry
from emobench_assets_tests.support.servers import Raw
from emobench_assets_tests.support.wire_formats import OpenAI

pytestmark = pytest.mark.paced


@pytest.fixture(autouse=True)
def _priced_models(user, lab, server):
    models = [entry(server, name, price=PRICE) for name in "ab"]
    user.configure(models=models, judge=entry(server, "judge", price=PRICE))
    user.add_dataset(size=10)


def bought(lab, **flags):
    before = len(lab.server.calls)
    lab.carry_out(**{"models": ["a"], **flags})
    return len(lab.server.calls) - before


def test_a_command_that_is_retried_spends_its_cap_once_and_names_the_cap_that_finishes(user, server):
    command = "run", "--model", "a", "--max-cost"
    for _ in range(2):
        said = user.run(*command, 0.05, status=1).err
        assert len(server.calls) == 5 and "have cost $0.06 so far" in said
    assert "after about 0% of the calls" in user.run(*command, 0.05, "--dry-run").out
    enough = float(re.search(r"--max-cost ([\d.]+) would finish", said)[1])
    assert 0.12 <= enough < 0.13
    user.run(*command, enough)
    user.run(*command, 0.001)
    assert len(server.calls) == 10


def test_python_has_the_same_rule(server):
    for _ in range(2):
        with pytest.raises(EmobenchError, match=r"cost \$0.036 so far"):
            evaluate("a", max_cost=0.03)
    assert len(server.calls) == 3


@pytest.mark.parametrize(
    "other",
    [{"models": ["b"]}, {"round": "other"}, {"temperature": 1}, {"edition": "starter", "datasets": ["MOSI"]}],
)
def test_other_evaluations_do_not_count(lab, other):
    assert bought(lab, **other) >= 3
    assert bought(lab, round="initial", temperature=0, max_cost=0.03) == 3


def test_what_was_bought_without_a_cap_counts_for_every_model_that_is_named(lab):
    assert bought(lab, limit=4) == 4
    assert bought(lab, models=["a", "b"], max_cost=0.07) == 2


def test_the_judge_counts_for_the_variant_that_it_judged(user, lab):
    user.add_dataset("smile", size=4)
    lab.server.answer = lambda text: f"A pun, the {len(lab.server.calls)}th."
    assert bought(lab, datasets=["smile"], limit=2) == 2 + 4
    assert bought(lab, datasets=["smile"], max_cost=0.08) == 1
    assert bought(lab, datasets=["smile"], max_cost=0.08) == 0
    assert bought(lab, datasets=["smile"], max_cost=0.03, temperature=1) == 3
    assert bought(lab, judge_only=True, max_cost=0.055) == 1


def test_merged_replies_were_paid_for_by_someone_else(user, lab, monkeypatch):
    user.run("run", "--model", "a", "--limit", 6)
    user.run("pack", "theirs.zip")
    user.run("remove", "--model", "a", "--yes")
    user.run("merge", "theirs.zip")
    assert bought(lab, max_cost=0.03) == 3


def test_copies_cost_nothing(lab):
    lab.server.answer = lambda text: "Hm."
    bought(lab, max_tokens=20)
    assert bought(lab, max_tokens=40, redo=["unparsed"], max_cost=0.03) == 3


def test_a_price_that_is_given_later_counts_for_earlier_replies(user, lab, server):
    user.configure(models=[entry(server, "a")])
    bought(lab, limit=4)
    user.configure(models=[entry(server, "a", price=PRICE)])
    assert bought(lab, max_cost=0.055) == 1


def test_replies_without_token_counts_count_by_their_forecast(lab, server):
    server.fault = lambda call: Raw(200, OpenAI.reply(call.model, "neutral") | {"usage": None})
    # 13 tokens in and 10 out make $0.0033.
    assert [bought(lab, max_cost=0.01) for _ in range(3)] == [1, 3, 0]


def test_each_such_reply_counts_at_its_own_models_price(user, lab, server):
    prices = {"a": {"input": 1, "output": 0}, "b": {"input": 1000, "output": 0}}
    user.configure(models=[entry(server, name, price=price) for name, price in prices.items()])
    server.fault = lambda call: Raw(200, OpenAI.reply(call.model, "neutral") | {"usage": None})
    for _ in range(3):
        bought(lab, models=["a", "b"], max_cost=0.03)
    # 13 tokens make $0.013.
    assert [call.model for call in server.calls].count("b") == 3


def test_a_service_that_states_its_costs_is_capped_and_forecast_by_them(user, lab, server, monkeypatch):
    def stating(call):
        body = OpenAI.reply(call.model, "neutral")
        return Raw(200, body | {"usage": body["usage"] | {"estimated_cost": 0.01}})

    monkeypatch.setenv("DEEPINFRA_API_KEY", "sk-test-0123456789")
    user.configure(models=[entry(server, "a", platform="deepinfra")], max_cost=0.025)
    server.fault = stating
    (said,) = failed_steps(materialize(["replies"])).values()
    assert len(server.calls) == 3 and "`max_cost: 0.10" in said
