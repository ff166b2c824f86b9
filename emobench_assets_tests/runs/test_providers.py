"""Where one provider differs from the others, from the first request to the tables."""

import re
from types import SimpleNamespace

import pytest

from emobench_assets import evaluate
from emobench_assets.errors import EmobenchError
from emobench_assets.llm import prices, throttle
from emobench_assets.llm.registry import KEY_VARIABLES
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.runs import execute
from emobench_assets_tests.support.dagster_ui import materialize
from emobench_assets_tests.support.lab import PRICE
from emobench_assets_tests.support.servers import Error, Raw
from emobench_assets_tests.support.wire_formats import Anthropic, Gemini, OpenAI

queueing = pytest.mark.parametrize("platform", ["openai", "gemini"])
RAN_OUT = Error(
    400,
    "Could not finish the message because max_tokens or model output limit was reached. Please try again with"
    " higher max_tokens.",
)


@pytest.fixture(autouse=True)
def _quickly(monkeypatch):
    monkeypatch.setattr(execute, "FIRST_POLL_SECONDS", 0.001)
    monkeypatch.setattr(throttle, "FIRST_DELAY", 0.0001)
    for variables in KEY_VARIABLES.values():
        monkeypatch.setenv(variables[0], "sk-providers-0123456789abcdef")


@pytest.fixture
def at(user, server):
    """One model, with the samples of MOSI to answer."""

    def configure(platform, size=9, name="m", **more):
        entry = {"name": name, "platform": platform, "base_url": server.base_url(platform), "price": PRICE}
        user.configure(models=[{**entry, "modalities": ["text"], **more}])
        user.add_dataset(size=size)

    return configure


def sizes(server):
    """Of the batches that were taken."""
    return [len(batch.requests) for batch in server.batches.all if batch.requests]


def each_once(server, count):
    return len(server.answered) == len({call.text for call in server.answered}) == count


def ends_when_waited_for(server, monkeypatch):
    server.batches.hold = True
    monkeypatch.setattr(execute, "time", SimpleNamespace(sleep=lambda _: server.batches.release()))


def reply_with(wire=OpenAI, model="m", usage=(), **fields):
    body = wire.reply(model, "neutral") | fields
    body["usageMetadata" if wire is Gemini else "usage"].update(usage)
    return lambda call: Raw(200, body)


@queueing
def test_batches_over_the_queue_limit_go_smaller_and_in_turn(at, user, server, monkeypatch, platform):
    at(platform, size=41)
    server.batches.most_queued = 1000
    ends_when_waited_for(server, monkeypatch)
    result = evaluate("m", batch=True, retries=0)
    assert len(sizes(server)) <= 5 and each_once(server, 41) and server.batches.inputs == []
    assert (result.new_replies, result.cost) == (41, pytest.approx(0.012 + 40 * 0.006))
    assert user.sql("SELECT answered, failed FROM evaluations") == [(41, 0)]


@queueing
def test_the_queue_limit_is_known_to_later_commands_that_do_not_wait(at, user, server, platform):
    at(platform, size=21)
    server.batches.most_queued, server.batches.hold = 1000, True
    for _ in range(3):
        printed = user.run("run", "--batch", "--no-wait").err
    assert len(server.batches.open) == 1 and "waits for room" in printed
    for _ in range(3):
        server.batches.release()
        evaluate("m", batch=True, no_wait=True)
    assert each_once(server, 21) and len(server.batches.all) - len(sizes(server)) <= 1
    assert user.sql("SELECT answered, failed FROM evaluations") == [(21, 0)]


@queueing
def test_a_run_waits_for_the_room_that_another_subjects_batch_takes(at, user, server, monkeypatch, platform):
    at(platform, size=11)
    user.add_dataset("MOSEI", size=11)
    server.batches.most_queued = 1000
    ends_when_waited_for(server, monkeypatch)
    evaluate("m", datasets=["MOSI"], batch=True, no_wait=True)
    evaluate("m", datasets=["MOSEI"], batch=True)
    assert each_once(server, 22)


@queueing
def test_a_cap_holds_and_is_used_while_batches_go_in_turn(at, server, monkeypatch, platform):
    at(platform, size=41)
    server.batches.most_queued = 1000
    ends_when_waited_for(server, monkeypatch)
    with pytest.raises(EmobenchError, match=r"budget|cap"):
        evaluate("m", batch=True, max_cost=0.012 + 25.5 * 0.006)
    assert each_once(server, 26)


def test_batches_grow_again_after_a_queue_that_others_filled_for_a_while(at, server, monkeypatch):
    at("gemini", size=41)
    server.batches.most_queued, server.batches.hold = 500, True
    evaluate("m", batch=True, no_wait=True)
    server.batches.most_queued = 10**6
    ends_when_waited_for(server, monkeypatch)
    evaluate("m", batch=True)
    assert each_once(server, 41) and max(sizes(server)) >= 2 * sizes(server)[0]


@queueing
def test_a_queue_that_others_fill_stops_the_run_and_the_next_starts_afresh(at, server, platform):
    at(platform)
    server.batches.most_queued = 1000
    server.batches.add_foreign(platform, 10)
    with pytest.raises(EmobenchError, match="no room in its batch queue even for one request"):
        evaluate("m", batch=True)
    server.batches.release()
    evaluate("m", batch=True)
    assert sizes(server) == [10, 8] and each_once(server, 9)


@pytest.mark.parametrize("batch", [False, True])
def test_a_400_for_a_limit_that_reasoning_used_up_is_a_truncation(at, user, server, batch):
    at("openai")
    server.reasoning = True
    server.fault = lambda call: RAN_OUT if "Line 4" in call.text else None
    for _ in range(2):
        evaluate("m", batch=batch, max_tokens=50, max_cost=1)
    (call,) = [call for call in server.calls if "Line 4" in call.text]
    assert call.body["max_completion_tokens"] == 50
    assert user.sql("SELECT status, output_tokens FROM predictions WHERE sample_id = '4'") == [
        ("truncated", None)
    ]
    # Beside the eight others: 50 tokens out at $200 a million, and a prompt of at most 100 at $100.
    others, share = (0.012 + 7 * 0.006, 0.5) if batch else (8 * 0.012, 1)
    assert 0.01 * share < user.sql("SELECT cost FROM usage")[0][0] - others <= 0.02 * share + 1e-9


def test_that_400_counts_as_the_assumed_limit_where_none_was_sent(at, user, server):
    at("openai", size=1, price={"input": 0, "output": 10})
    server.fault = lambda call: RAN_OUT
    evaluate("m")
    assert [call.body.get("max_completion_tokens") for call in server.calls] == [None, 16_384]
    assert user.sql("SELECT cost FROM usage") == [(pytest.approx((4096 + 16_384) / 1e5),)]


@pytest.mark.parametrize("platform", ["togetherai", "deepinfra"])
def test_a_redirect_to_another_model_stops_the_run_and_names_the_id(at, user, server, platform):
    at(platform, name="acme/V3")
    server.fault = reply_with(model="acme/V3-0324")
    printed = user.run("run", status=1).err
    assert len(server.calls) == 1 and user.sql("SELECT calls, failed_calls, cost FROM usage") == [
        (0, 1, 0.012)
    ]
    assert user.sql("SELECT count(*) FROM predictions WHERE reply IS NOT NULL") == [(0,)]
    assert evaluate("acme/V3", model_id=re.search(r"--model-id (\S+)", printed)[1]).new_replies == 9


@pytest.mark.parametrize(
    ("platform", "version"), [("openai", "m-2026-01-01"), ("openkey", "/models/m.gguf"), ("deepinfra", "M")]
)
def test_elsewhere_a_reply_may_name_its_model_otherwise(at, server, platform, version):
    at(platform)
    server.fault = reply_with(model=version)
    assert evaluate("m").new_replies == 9


def test_a_batch_that_is_redirected_is_kept_unscored_and_not_bought_again(at, user, server):
    at("deepinfra")
    server.fault = lambda call: reply_with(model="other")(call) if call.batch else None
    with pytest.raises(EmobenchError, match="--model-id other"):
        evaluate("m", batch=True)
    assert user.sql("SELECT calls, failed_calls FROM usage") == [(1, 8)]
    server.fault = reply_with(model="other")
    with pytest.raises(EmobenchError, match="--model-id other"):
        evaluate("m", batch=True)
    assert (sizes(server), len(server.calls)) == ([8], 10)


@pytest.mark.parametrize(
    ("more", "temperature"), [({}, None), ({"temperature": 0}, 0), ({"temperature": 0.7}, 0.7)]
)
def test_anthropic_gets_no_default_temperature_beside_top_p(at, server, more, temperature):
    at("anthropic")
    evaluate("m", batch=True, top_p=0.9, **more)
    assert [(call.body.get("temperature"), call.body["top_p"]) for call in server.calls] == [
        (temperature, 0.9)
    ] * 9


@pytest.mark.parametrize(("flags", "temperature"), [((), None), (("--temperature", 0), 0)])
def test_the_remark_on_top_p_and_a_backfill_follow_the_temperature_that_is_sent(
    user, server, flags, temperature
):
    user.add_dataset(size=2)
    model = "--model", "m", "--platform", "anthropic", "--base-url", server.root, "--modalities", "text"
    said = user.run("run", *model, "--top-p", 0.9, "--limit", 1, *flags).err
    assert ("top_p will not matter" in said) == (temperature == 0)
    assert materialize(["replies"]).success
    assert [call.body.get("temperature") for call in server.calls] == [temperature] * 2


@pytest.mark.parametrize(
    ("platform", "error"),
    [
        (
            "openkey",
            Error(402, "This request would exceed your credits given your current in-flight requests."),
        ),
        ("gemini", Error(429, "You exceeded your spend-based rate limit.")),
        ("gemini", Error(429, "You have reached your spending limit.", {"Retry-After": "0.001"})),
        ("gemini", Error(429, "You exceeded your current quota: the spending limit per 10 minutes.")),
    ],
)
def test_a_limit_on_credit_or_spending_that_passes_is_waited_out(at, server, platform, error):
    at(platform)
    server.fault = lambda call: error if call.attempt <= 2 else None
    assert evaluate("m").new_replies == 9


def test_the_default_retries_outlast_ten_minutes_of_a_spending_limit(monkeypatch):
    monkeypatch.undo()
    assert sum(throttle.delay(throttle.SpendingRateError(""), attempt) for attempt in range(6)) > 600


@pytest.mark.parametrize(
    ("platform", "error"),
    [
        ("openkey", Error(402, "This request requires more credits, or fewer max_tokens.")),
        ("gemini", Error(429, "Your project has exceeded its monthly spending cap.")),
    ],
)
def test_credit_that_is_really_spent_still_stops_the_run(at, server, platform, error):
    at(platform)
    server.fault = lambda call: error
    with pytest.raises(EmobenchError, match="quota or credit is spent"):
        evaluate("m")
    assert len(server.calls) == 1


def test_openrouters_404_for_pictures_is_no_unknown_model(at, user, server):
    at("openkey", modalities=["text", "video"])
    server.fault = lambda call: Error(404, "No endpoints found that support image input")
    with pytest.raises(EmobenchError, match=r"does not take the clip.*--modalities text"):
        evaluate("m", edition="starter", datasets=["MOSI"])


def test_deepinfras_cancelled_and_invalid_lines_are_not_submitted_again(at, server):
    at("deepinfra")
    invalid = Raw(0, {"error": {"code": "invalid_request", "message": "Bad input."}})
    server.fault = lambda call: invalid if "Line 2" in call.text else None
    server.batches.hold, server.batches.code_prefix = True, ""
    server.batches.hook = lambda now, _: server.batches.release("cancelled") if now == "before poll" else None
    assert "5 of 9 ended in error" in evaluate("m", batch=True).problems[0]
    assert sizes(server) == [8]


# From the providers' price pages, in dollars a million tokens. A reply has 100 tokens in and 10 out.
@pytest.mark.parametrize(
    ("platform", "name", "fault", "rate_in", "rate_out"),
    [
        ("openai", "gpt-5", reply_with(model="gpt-5-2025-08-07", service_tier="default"), 1.25, 10),
        ("openai", "gpt-5", reply_with(model="gpt-5-2025-08-07", service_tier="flex"), 0.625, 5),
        ("openai", "gpt-5", reply_with(model="gpt-5-2025-08-07", service_tier="priority"), 2.5, 20),
        ("openai", "gpt-4o", reply_with(model="gpt-4o-2024-05-13"), 5, 15),
        (
            "gemini",
            "gemini-2.5-flash",
            reply_with(Gemini, "gemini-2.5-flash", {"serviceTier": "flex"}),
            0.15,
            1.25,
        ),
        ("anthropic", "claude-opus-4-8", reply_with(Anthropic, "claude-opus-4-8", {"speed": "fast"}), 10, 50),
        # Cache writes cost 1.25 times the input's $2.
        (
            "openai",
            "gpt-5.6-terra",
            reply_with(model="gpt-5.6-terra", usage={"prompt_tokens_details": {"cache_write_tokens": 100}}),
            2.5,
            12,
        ),
    ],
)
def test_the_price_follows_the_reply(at, server, platform, name, fault, rate_in, rate_out):
    asked_for = {"service_tier": "flex"} if platform == "openai" else {}
    at(platform, size=1, name=name, price=None, extra_body=asked_for)
    server.fault = fault
    assert evaluate(name).cost == pytest.approx((100 * rate_in + 10 * rate_out) / 1e6)


def test_a_dearer_tier_that_the_list_lacks_has_an_unknown_cost(at, server):
    at("openai", size=1, name="o1", price=None)
    server.fault = reply_with(model="o1", service_tier="priority")
    assert evaluate("o1").cost is None


@pytest.mark.parametrize(
    ("platform", "usage", "settings", "each"),
    [
        ("deepinfra", {"estimated_cost": 0.003}, {"max_cost": 1}, 0.003),
        ("deepinfra", {"estimated_cost": 0.003}, {"batch": True}, 0.003),
        ("deepinfra", {"estimated_cost": 0.003}, {"price": PRICE}, 0.012),
        ("openkey", {"cost": 0.002, "cost_details": {"upstream_inference_cost": 0.002}}, {}, 0.002),
        (
            "openkey",
            {"cost": 0.001, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.02}},
            {},
            0.021,
        ),
    ],
)
def test_a_services_own_figure_is_the_cost(at, user, server, platform, usage, settings, each):
    at(platform, size=3, price=settings.get("price"))
    server.fault = reply_with(usage=usage)
    evaluate("m", **{name: value for name, value in settings.items() if name != "price"})
    assert user.sql("SELECT cost FROM usage") == [(pytest.approx(3 * each),)]


@pytest.mark.parametrize(
    ("url", "name", "cost"),
    [
        ("https://openrouter.ai/api/v1", "openai/gpt-4o-mini", 0.75),
        ("https://lab.openai.azure.com/openai/v1", "gpt-4o-mini", 0.75),
        ("https://openrouter.ai.example.org/v1", "openai/gpt-4o-mini", None),
    ],
)
def test_openrouter_and_azure_are_priced_by_their_address(url, name, cost):
    spec = ModelSpec(name=name, platform="openkey", base_url=url)
    assert prices.cost(spec, 10**6, 10**6) == (cost and pytest.approx(cost))
