"""What each SDK's errors do to a run."""

import json
import socket
import time
from collections import Counter
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from emobench_assets.errors import InputError
from emobench_assets.llm import throttle
from emobench_assets.llm.base import Failure, RunStoppedError
from emobench_assets.llm.hosted.responses import ServiceError
from emobench_assets_tests.llm.asking import KEY, Run, every_client, questions
from emobench_assets_tests.support.servers import QUOTA, RESET, STALL, Error, ModelServer, Raw


def number(call):
    return int(call.text.split()[-1])


@every_client
def test_with_30_percent_of_first_attempts_failing_each_sample_is_answered_once(platform, server):
    faults = [Error(429, headers={"Retry-After": "0"}), 500, 503, RESET, STALL, 529, *[None] * 14]
    server.fault = lambda call: faults[number(call) % 20] if call.attempt == 1 else None

    run = Run(platform, server, max_workers=8, timeout=2).ask(questions(20))

    assert {key: reply.text for key, reply in run.replies.items()} == {
        str(n): f"re: question {n}" for n in range(20)
    }
    assert Counter(map(number, server.answered)) == Counter(range(20))
    assert len(server.calls) == 26


@every_client
@pytest.mark.parametrize("fault", [500, 429, RESET])
def test_retries_are_bounded_and_the_sdk_adds_none(platform, fault, server):
    server.fault = lambda call: fault
    assert Run(platform, server, retries=2).one().status == "error"
    assert len(server.calls) == 3


@every_client
def test_retry_after_sets_the_wait(platform, server, monkeypatch):
    waits, delay = [], throttle.delay
    monkeypatch.setattr(throttle, "delay", lambda *args: waits.append(delay(*args)) or 0)
    server.fault = lambda call: Error(429, headers={"Retry-After": "17"}) if call.attempt == 1 else None
    assert Run(platform, server).one().text == "re: question 0"
    assert waits == [pytest.approx(17, abs=0.01)]


def test_a_wait_of_hours_stops_the_run(server):
    server.fault = lambda call: Error(429, headers={"Retry-After": "7200"})
    with pytest.raises(RunStoppedError, match="120 minutes"):
        Run("openai", server).one()


@every_client
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"key": "another"}, r"refused the key.*_API_KEY"),
        ({"models": ["model-2", "other"]}, r'does not serve this model.*Did you mean "model-2"'),
        ({"fault": lambda call: QUOTA}, "quota or credit is spent"),
    ],
)
def test_a_fault_that_no_retry_mends_stops_within_a_wave(platform, change, cause, server):
    vars(server).update(change)
    run = Run(platform, server, max_workers=4)
    with pytest.raises(RunStoppedError, match=cause):
        run.ask(questions(100))
    assert len(server.calls) <= 4
    assert run.outcomes == {}


@every_client
def test_what_was_bought_before_a_stop_is_delivered(platform, server):
    server.latency = 0.05
    server.fault = lambda call: QUOTA if number(call) >= 6 else None
    run = Run(platform, server, max_workers=4)
    with pytest.raises(RunStoppedError):
        run.ask(questions(100))
    assert set(run.replies) == {str(number(call)) for call in server.answered} != set()


def test_a_wrong_path_is_not_blamed_on_the_name_alone(server):
    with pytest.raises(RunStoppedError, match="ends in /v1"):
        Run("openkey", base_url=server.root).one()


@every_client
def test_an_unreachable_server_stops_the_run(platform):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        run = Run(platform, base_url=address, max_workers=2)
        with pytest.raises(RunStoppedError, match=f"cannot reach {address}"):
            run.ask(questions(5000))
    assert len(run.outcomes) <= 2


@pytest.mark.parametrize("fault", [500, 400, Raw(200, {})])
def test_a_server_that_fails_everything_stops_the_run(fault, server):
    server.fault = lambda call: fault
    with pytest.raises(RunStoppedError, match="every request is failing"):
        Run("openkey", server, max_workers=4).ask(questions(5000))
    assert len(server.calls) < 100


@every_client
def test_rejected_parameters_are_learnt_once_and_recorded(platform, server, caplog):
    server.reasoning = True
    run = Run(platform, server, max_tokens=64, max_workers=3).ask(questions(12))

    limit = {"anthropic": "max_tokens", "gemini": "max_output_tokens"}.get(platform, "max_completion_tokens")
    assert [reply.sent for reply in run.outcomes.values()] == [{"modalities": ["text"], limit: 64}] * 12
    assert len(server.calls) <= 12 + 3 * 2
    (warning,) = caplog.messages
    assert "rejects temperature" in warning


@pytest.mark.parametrize(
    "message",
    [
        "'max_tokens' is too large. This model's maximum context length is 4096 tokens.",
        "Cannot render the prompt 'What is the temperature?'",
    ],
)
def test_one_bad_sample_does_not_change_the_settings_of_the_rest(message, server):
    server.fault = lambda call: Error(400, message) if number(call) == 0 else None
    run = Run("openkey", server, max_tokens=64).ask(questions(2))
    assert isinstance(run.outcomes["0"], Failure)
    assert run.outcomes["1"].sent == {"modalities": ["text"], "temperature": 0, "max_tokens": 64}


@every_client
def test_a_400_for_content_policy_is_a_blocked_reply(platform, server):
    server.fault = lambda call: Error(400, "Output blocked by content filtering policy")
    reply = Run(platform, server, price={"input": 1, "output": 1}).one()
    assert (reply.text, reply.stop, reply.cost, len(server.calls)) == ("", "blocked", 0, 1)
    assert (reply.input_tokens, reply.output_tokens) == (0, 0)


def test_a_block_that_only_its_code_names_is_a_blocked_reply(server):
    server.fault = lambda call: Raw(400, {"error": {"message": "Invalid.", "code": "data_inspection_failed"}})
    reply = Run("openkey", server).one()
    assert (reply.stop, reply.reason, len(server.calls)) == ("blocked", "HTTP 400: Invalid.", 1)


@every_client
@pytest.mark.parametrize(
    "fault",
    [
        Error(403, "Input token count + max_tokens must be less than the context length."),
        Error(429, "Request too large for model-1 on tokens per min: Limit 10, Requested 20."),
    ],
)
def test_a_request_that_is_too_long_fails_alone_and_at_once(platform, fault, server):
    server.fault = lambda call: fault if number(call) == 0 else None
    run = Run(platform, server, max_tokens=5).ask(questions(2))
    assert (run.outcomes["0"].status, list(run.replies), len(server.calls)) == ("error", ["1"], 2)


@every_client
def test_a_fault_behind_a_proxy_names_its_variable_and_not_its_password(platform, server, monkeypatch):
    for name in ("no_proxy", "NO_PROXY", "http_proxy"):
        monkeypatch.delenv(name, raising=False)
    with ModelServer() as proxy:
        proxy.respond = lambda *_: Raw(502, b"No route for me:open-sesame")
        monkeypatch.setenv("HTTP_PROXY", proxy.root.replace("//", "//me:open-sesame@"))
        message = Run(platform, server, retries=0).one().message
    assert "proxy in HTTP_PROXY. To leave it out, add 127.0.0.1 to no_proxy" in message
    assert "sesame" not in message

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server.fault = lambda call: 502
    assert "proxy" not in Run(platform, server, retries=0).one().message


def test_a_proxy_that_cannot_be_used_is_named(server, monkeypatch):
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("http_proxy", server.root.replace("http://", "gopher://me:open-sesame@"))
    with pytest.raises(InputError, match="proxy in http_proxy") as raised:
        Run("openkey", server).one()
    assert "sesame" not in str(raised.value)


def test_a_status_inside_a_200_is_retried(server):
    busy = Raw(200, {"error": {"code": 429, "message": "Rate limited upstream"}})
    server.fault = lambda call: busy if call.attempt == 1 else None
    assert Run("openkey", server).one().text == "re: question 0"


@pytest.mark.parametrize(
    ("status", "message", "kind"),
    [
        (429, "Rate limit reached on tokens per min (TPM). Add a payment method under billing.", "throttled"),
        (429, "You exceeded your current quota. quotaId: InputTokensPerModelPerMinute", "throttled"),
        (429, "You exceeded your current quota, please check your plan and billing details.", "quota"),
        (429, "Resource has been exhausted (e.g. check quota).", "throttled"),
        (402, "Payment required", "quota"),
        (400, "You have reached your specified API usage limits.", "quota"),
        (
            400,
            "Invalid prompt: your prompt was flagged as potentially violating our usage policy.",
            "flagged",
        ),
        (403, "Your access was terminated for a violation of our usage policies.", "key"),
        (400, "This organization has been disabled.", "key"),
        (403, "Your account may not use this model.", "key"),
        (400, "this model does not support image input", "media"),
        (400, "Qwen/Qwen3-8B is not a multimodal model", "media"),
        (500, "image input is not supported - hint: you may need to provide the mmproj", "media"),
        (400, "Could not process image", "rejected"),
        (400, "This model's maximum context length is 4096 tokens.", "too long"),
        (400, "model 'lama' not found", "model"),
        (413, "Request too large", "too long"),
        (400, "Input data may contain inappropriate content.", "blocked"),
        (500, "The request took too long.", "transient"),
        (
            429,
            "This request would exceed the rate limit. Reduce the prompt length, or try later.",
            "throttled",
        ),
        (502, "Bad gateway", "transient"),
    ],
)
def test_the_kind_of_an_error(status, message, kind):
    assert ServiceError(status, json.dumps({"error": {"message": message}})).kind == kind


def test_geminis_limit_by_the_minute_is_waited_out():
    body = {"error": {"message": "You exceeded your current quota.", "details": [{"retryDelay": "26s"}]}}
    error = ServiceError(429, json.dumps(body))
    assert (error.kind, error.retry_after) == ("throttled", 26)


def test_retry_after_in_milliseconds_and_as_a_date(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1_000_000)
    assert ServiceError(429, "", {"retry-after-ms": "1500", "retry-after": "2"}).retry_after == 1.5
    assert ServiceError(429, "", {"retry-after": formatdate(1_000_030, usegmt=True)}).retry_after == 30


JSON = st.recursive(
    st.none() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["error", "message", "detail"]), inner),
    max_leaves=4,
)


@given(st.text() | JSON.map(json.dumps), st.text() | st.floats().map(str))
def test_any_error_body_and_header_can_be_read(body, wait):
    error = ServiceError(503, body, {"retry-after": wait})
    assert str(error).startswith("HTTP 503: ")
    assert error.retry_after is None or 0 <= error.retry_after < float("inf")


@every_client
def test_a_redirect_does_not_take_the_key_along(platform, server):
    server.key = KEY
    server.fault = lambda call: Raw(307, b"", {"Location": server.root + call.path})
    with pytest.raises(RunStoppedError, match="HTTP 307"):
        Run(platform, server).one()
    assert len(server.calls) == 1
