"""A reply that runs into a token limit which the user never chose. The server's own is 100 tokens."""

import pytest

from emobench_assets.errors import InputError
from emobench_assets.llm.registry import KEY_VARIABLES
from emobench_assets.runs import execute
from emobench_assets_tests.support.lab import entry
from emobench_assets_tests.support.servers import Error, Raw
from emobench_assets_tests.support.user import MODEL
from emobench_assets_tests.support.wire_formats import Anthropic, Gemini, OpenAI

PRICE = {"input": 0, "output": 100}
STATUSES = "SELECT status, count(*) FROM predictions GROUP BY 1 ORDER BY 1"
NOTE = "SELECT DISTINCT note FROM metrics"


def limit_of(call):
    config = call.body.get("generationConfig") or call.body.get("generation_config") or {}
    fields = call.body | config
    names = "max_tokens", "max_completion_tokens", "maxOutputTokens", "max_output_tokens"
    return next((fields[name] for name in names if name in fields), None)


def cut_off(call, tokens):
    if call.service == "anthropic":
        body = Anthropic.reply(call.model, "Let me think") | {"stop_reason": "max_tokens"}
        body["usage"]["output_tokens"] = tokens
    elif call.service == "gemini":
        body = Gemini.reply(call.model, "Let me think")
        body["candidates"][0]["finishReason"] = "MAX_TOKENS"
        body["usageMetadata"] = {"promptTokenCount": 100, "candidatesTokenCount": tokens}
    else:
        body = OpenAI.reply(call.model, "Let me think")
        body["choices"][0]["finish_reason"] = "length"
        body["usage"] = {"prompt_tokens": 100, "completion_tokens": tokens}
    return Raw(200, body)


def thinking(own_limit=100):
    """Sample 1 needs three times the server's limit, and sample 2 ten times."""

    def fault(call):
        needed = 3 if "Line 1 " in call.text else 10 if "Line 2 " in call.text else 0
        limit = limit_of(call) or own_limit
        return cut_off(call, limit) if limit < needed * own_limit else None

    return fault


def limits(server, sample):
    return [limit_of(call) for call in server.calls if f"Line {sample} " in call.text]


@pytest.fixture(autouse=True)
def _four_samples(user, lab, server, monkeypatch):
    monkeypatch.setattr(execute, "FIRST_POLL_SECONDS", 0.001)
    for variables in KEY_VARIABLES.values():
        monkeypatch.setenv(variables[0], "sk-test-0123456789")
    user.configure(models=[entry(server, price=PRICE)])
    user.add_dataset(size=4)
    server.fault = thinking()


def test_it_is_asked_once_more_and_only_then_counts_as_the_models(user, server):
    printed = user.run("run").out
    assert [limits(server, n) for n in range(3)] == [[None], [None, 400], [None, 400]]
    assert user.sql(STATUSES) == [("ok", 3), ("truncated", 1)]
    assert "1 of 4 replies was cut off by a token limit" in printed
    tokens = 3 * 10 + 2 * 100 + 400
    assert user.sql("SELECT calls, failed_calls, cost FROM usage") == [(4, 2, pytest.approx(tokens / 1e4))]
    user.run("run")
    assert len(server.calls) == 6


@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize("platform", ["openai", "anthropic", "gemini", "deepinfra"])
def test_on_every_platform_and_in_batches(user, lab, server, platform, batch):
    own = 8192 if platform == "anthropic" else 100
    server.fault = thinking(own)
    user.configure(models=[entry(server, "m", platform=platform, base_url=server.base_url(platform))])
    assert lab.carry_out(batch=batch) == {}
    assert limits(server, 1)[1:] == limits(server, 2)[1:] == [4 * own]
    assert lab.sql(STATUSES) == [("ok", 3), ("truncated", 1)]
    assert str(4 * own) in lab.sql("SELECT sent FROM predictions WHERE sample_id = '1'")[0][0]


@pytest.mark.parametrize(
    "chosen",
    [
        {"max_tokens": 100},
        {"extra_body": {"max_completion_tokens": 100}},
        {"extra_body": {"max_completion_tokens": 100, "stop": ["END"]}},
    ],
)
def test_a_limit_that_the_user_chose_stands(lab, chosen):
    assert lab.ask(**chosen) == 4
    assert (lab.sql(STATUSES), lab.sql(NOTE)) == ([("ok", 2), ("truncated", 2)], [(None,)])


def test_a_run_that_stops_between_the_two_tries_buys_only_the_second(lab, server):
    assert lab.carry_out(limit=2, max_cost=0.005) and limits(server, 1) == [None]
    assert ("truncated", 1) not in lab.sql(STATUSES)
    lab.ask(limit=2)
    assert (limits(server, 1), lab.sql(STATUSES)) == ([None, 400], [("ok", 2)])


@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize("words", ["'max_tokens' is too large: 400.", "The maximum context length is 300."])
def test_the_first_stands_where_the_service_takes_no_higher_limit(user, lab, server, batch, words):
    user.configure(models=[entry(server, platform="openai", price=PRICE)])
    too_large = Error(400, words)
    server.fault = lambda call: too_large if limit_of(call) else thinking()(call)
    assert lab.carry_out(batch=batch) == {} and lab.problems == []
    assert limits(server, 1).count(None) == 1 and lab.sql(STATUSES) == [("ok", 2), ("truncated", 2)]
    assert "2 of 4 replies were cut off by a token limit" in lab.sql(NOTE)[0][0]
    assert lab.sql("SELECT calls, failed_calls, output_tokens FROM usage") == [(4, 0, 220)] and lab.ask() == 0


def test_a_first_try_that_stands_is_a_new_reply_and_costs_once(user, server):
    server.fault = lambda call: Error(400, "max_tokens is too large.") if limit_of(call) else thinking()(call)
    assert "4 new replies for $0.0220; 0 reused" in user.run("run").err
    assert user.sql("SELECT cost FROM usage") == [(pytest.approx(0.022),)]


def test_redo_works_from_a_variant_with_no_limit(lab, server):
    lab.ask()
    with pytest.raises(InputError, match="longest reply"):
        lab.plan(max_tokens=300, redo=["truncated"])
    assert lab.ask(max_tokens=2000, redo=["truncated"]) == 1
    assert lab.ask(redo=["truncated"]) == 1
    assert (limits(server, 2), lab.sql(STATUSES)) == ([None, 400, 2000, 1600], [("ok", 8)])


def test_the_judge_gets_more_room_too(user, lab, server):
    user.configure(models=[entry(server)], judge=entry(server, "judge"))
    user.add_dataset("smile", size=1)
    server.answer = lambda text: "Rating: 4" if "<reference>" in text else "A pun."
    server.fault = lambda call: cut_off(call, 100) if call.model != MODEL and not limit_of(call) else None
    lab.ask(datasets=["smile"])
    assert lab.sql("SELECT status, total FROM judgments") == [("ok", 8)]
