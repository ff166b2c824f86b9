"""Each SDK, unpatched: what it sends, and how its service's replies are read."""

import json

import pytest

from emobench_assets.llm.base import Failure, Message, Request
from emobench_assets.llm.prices import cost
from emobench_assets.llm.status import failure_status
from emobench_assets_tests.llm.asking import KEY, Run, every_client
from emobench_assets_tests.llm.hosted.answers import anthropic, candidate, gemini, openai, stream
from emobench_assets_tests.support.servers import Raw


@pytest.mark.parametrize("platform", ["openai", "anthropic", "gemini", "deepinfra", "togetherai", "openkey"])
def test_a_conversation_is_answered(platform, server, monkeypatch):
    monkeypatch.setenv("OPENKEY_API_KEY", KEY)
    server.key = KEY
    turns = [("system", "Be brief."), ("user", "他开心吗"), ("assistant", "Who?"), ("user", "Him.")]
    request = Request("a", tuple(Message(*turn) for turn in turns))

    reply = Run(platform, server, max_tokens=50, temperature=0.5).ask([request]).outcomes["a"]

    assert reply.text == "re: Be brief.\n他开心吗\nWho?\nHim."
    assert (reply.stop, reply.input_tokens, reply.output_tokens) == ("stop", 100, 10)
    assert reply.model_version == "model-1"
    assert reply.latency > 0
    limit = "max_output_tokens" if platform == "gemini" else "max_tokens"
    assert reply.sent == {"modalities": ["text"], "temperature": 0.5, limit: 50}
    body = server.calls[0].body.get("generationConfig", server.calls[0].body)
    assert (body["temperature"], body.get("max_tokens", body.get("maxOutputTokens"))) == (0.5, 50)


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        (openai("length", content="<think>Perhaps happy"), "truncated"),
        (openai("length", content=None), "truncated"),
        (openai("content_filter", content=None), "blocked"),
        (openai("sensitive", content=""), "blocked"),
        (anthropic("sensitive"), "blocked"),
        (openai("model_context_window_exceeded", content="It is"), "truncated"),
        (anthropic("model_context_window_exceeded", {"type": "text", "text": "It is"}), "truncated"),
        (openai(content=None, refusal="No."), "refused"),
        (openai(content=""), "empty"),
        (anthropic("refusal"), "refused"),
        (anthropic("end_turn"), "empty"),
        (anthropic("max_tokens", {"type": "thinking", "thinking": "happy"}), "truncated"),
        (gemini(promptFeedback={"blockReason": "SAFETY"}), "blocked"),
        (gemini(), "blocked"),
        (candidate("SAFETY"), "blocked"),
        (candidate("MAX_TOKENS"), "truncated"),
        (candidate("STOP"), "empty"),
    ],
)
def test_a_reply_without_an_answer_keeps_its_reason_and_usage(answer, status, server):
    platform, body = answer
    server.fault = lambda call: Raw(200, body)
    reply = Run(platform, server).one()
    assert failure_status(reply.text, reply.stop) == status
    assert (reply.input_tokens, reply.output_tokens) == (7, 3)


@pytest.mark.parametrize(
    ("platform", "body"),
    [
        openai(content="happy", reasoning_content="sad"),
        openai(
            content="happy", reasoning="sad", reasoning_details=[{"type": "reasoning.text", "text": "sad"}]
        ),
        openai(content=[{"type": "thinking", "thinking": "sad"}, {"type": "text", "text": "happy"}]),
        openai(content=[{"type": "reasoning", "text": "sad"}, {"type": "text", "text": "happy"}]),
        openai(content=[{"type": "thinking", "thinking": [{"type": "text", "text": "sad"}]}, "happy"]),
        stream(
            "openai",
            {"choices": [{"delta": {"reasoning_content": "sad"}}]},
            {"choices": [{"delta": {"content": "hap"}}]},
            {"choices": [{"delta": {"content": "py"}, "finish_reason": "stop"}]},
            {"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 3}},
        ),
        stream(
            "anthropic",
            {"type": "message_start", "message": {"usage": {"input_tokens": 7, "output_tokens": 1}}},
            {"type": "content_block_delta", "delta": {"type": "thinking_delta", "thinking": "sad"}},
            {"type": "content_block_start", "content_block": {"type": "text", "text": "hap"}},
            {"type": "content_block_delta", "delta": {"type": "text_delta", "text": "py"}},
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 3}},
        ),
        stream(
            "gemini",
            candidate(None, {"text": "sad", "thought": True}, {"text": "hap"})[1],
            candidate("STOP", {"text": "py"})[1],
        ),
        anthropic("end_turn", {"type": "thinking", "thinking": "sad"}, {"type": "text", "text": "happy"}),
        candidate("STOP", {"text": "sad", "thought": True}, {"text": "hap"}, {"text": "py"}),
    ],
)
def test_reasoning_is_kept_apart_from_the_reply_also_in_a_stream(platform, body, server):
    server.fault = lambda call: Raw(200, body)
    reply = Run(platform, server).one()
    assert (reply.text, reply.reasoning, reply.input_tokens, reply.output_tokens) == ("happy", "sad", 7, 3)


@pytest.mark.parametrize(
    ("platform", "body"),
    [
        openai(content=["hap", "py"]),
        openai(content=[{"type": "text", "text": None}, {"type": "text", "text": "happy"}]),
        openai("a_word_of_its_own", content={"type": "text", "text": "happy"}),
        anthropic("end_turn", {"type": "text", "text": None}, "happy"),
        candidate("STOP", {"text": None}, {"text": "happy"}),
    ],
)
def test_odd_content_and_a_byte_order_mark_do_not_cost_the_reply(platform, body, server):
    server.fault = lambda call: Raw(200, json.dumps(body).encode("utf-8-sig"))
    reply = Run(platform, server).one()
    assert (reply.text, reply.stop, reply.reasoning, len(server.calls)) == ("happy", "stop", None, 1)


@every_client
def test_a_malformed_200_is_an_error(platform, server):
    run = Run(platform, server, retries=0)
    for body in (
        b"",
        b"<html>Please sign in</html>",
        b'{"choices": [{"message": {"content": "hap',
        b"\xff\xfe",
        b"null",
        [],
        {},
        {"error": {"message": "The upstream model failed"}},
        {"choices": [], "candidates": [], "content": None},
        {"choices": [{"message": {}}], "candidates": [{}], "content": []},
        {"choices": [{"message": {"content": 3}}], "candidates": [3], "content": [3]},
        openai("error", content="hap")[1],
        anthropic(None)[1],
    ):
        server.fault = lambda call, body=body: Raw(200, body)
        run.outcomes.clear()
        outcome = run.one()
        assert isinstance(outcome, Failure), body
        assert "not a reply" in outcome.message or "broke off" in outcome.message, body


@pytest.mark.parametrize(
    "usage",
    [
        None,
        {},
        [],
        "n/a",
        {"prompt_tokens": -1, "completion_tokens": "many"},
        {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0},
    ],
)
def test_odd_usage_is_unknown_and_the_reply_is_kept(usage, server):
    server.fault = lambda call: Raw(200, {**openai(content="happy")[1], "usage": usage})
    reply = Run("openai", server, name="gpt-4o").one()
    assert (reply.text, reply.input_tokens, reply.output_tokens, reply.cost) == ("happy", None, None, None)


@pytest.mark.parametrize(
    "answer",
    [
        openai(content="x"),
        anthropic("end_turn", {"type": "text", "text": "x"}),
        candidate("STOP", {"text": "x"}),
    ],
)
def test_an_odd_version_or_usage_does_not_cost_the_reply(answer, server):
    platform, body = answer
    server.fault = lambda call: Raw(
        200, body | dict.fromkeys(("model", "modelVersion", "usage", "usageMetadata"), 4)
    )
    reply = Run(platform, server).one()
    assert (reply.text, reply.model_version, reply.input_tokens) == ("x", None, None)


@pytest.mark.parametrize(
    ("answer", "usage", "counts"),
    [
        (openai(content="x"), {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 510}, (7, 503, 0)),
        (
            anthropic("end_turn"),
            {
                "input_tokens": 7,
                "output_tokens": 3,
                "cache_read_input_tokens": 900,
                "cache_creation_input_tokens": 50,
            },
            (957, 3, 900),
        ),
    ],
)
def test_reasoning_and_cached_tokens_that_are_reported_apart_are_counted(answer, usage, counts, server):
    platform, body = answer
    server.fault = lambda call: Raw(200, body | {"usage": usage})
    reply = Run(platform, server).one()
    assert (reply.input_tokens, reply.output_tokens, reply.cached_tokens) == counts


def test_half_a_character_does_not_keep_a_reply_from_being_stored(server):
    server.answer = lambda text: "happy \ud83d"
    assert Run("openai", server).one().text == "happy \ufffd"


def test_sound_and_thinking_are_charged_at_their_own_rates(server):
    usage = {
        "promptTokenCount": 1000,
        "promptTokensDetails": [
            {"modality": "TEXT", "tokenCount": 600},
            {"modality": "AUDIO", "tokenCount": 400},
        ],
        "candidatesTokenCount": 10,
        "thoughtsTokenCount": 90,
    }
    server.fault = lambda call: Raw(200, {**candidate("STOP", {"text": "x"})[1], "usageMetadata": usage})
    # Gemini 2.0 Flash: $0.10 for text, $0.70 for sound and $0.40 for output, by the million.
    expected = (600 * 0.10 + 400 * 0.70 + 100 * 0.40) / 1e6
    assert Run("gemini", server, name="gemini-2.0-flash").one().cost == pytest.approx(expected)


@pytest.mark.parametrize(
    ("answer", "name", "usage", "as_plain_tokens"),
    [
        (
            openai(content="x"),
            "gpt-5.6-sol",
            {
                "prompt_tokens": 1000,
                "completion_tokens": 0,
                "prompt_tokens_details": {"cache_write_tokens": 900},
            },
            100 + 900 * 1.25,
        ),
        (
            anthropic("end_turn", "x"),
            "claude-sonnet-4-5",
            {
                "input_tokens": 100,
                "output_tokens": 0,
                "cache_creation_input_tokens": 900,
                "cache_creation": {"ephemeral_5m_input_tokens": 700, "ephemeral_1h_input_tokens": 200},
            },
            100 + 700 * 1.25 + 200 * 2,
        ),
    ],
)
def test_cache_writes_are_charged(answer, name, usage, as_plain_tokens, server):
    platform, body = answer
    server.fault = lambda call: Raw(200, body | {"usage": usage})
    run = Run(platform, server, name=name)
    assert run.one().cost == pytest.approx(as_plain_tokens * cost(run.spec, 1, 0))


@pytest.mark.parametrize(
    ("platform", "ending"), [("anthropic", "/v1/"), ("gemini", "/v1"), ("gemini", "/v1beta")]
)
def test_an_address_may_end_in_the_version(platform, ending, server):
    assert Run(platform, base_url=server.root + ending).one().text == "re: question 0"
    assert server.calls[0].path.startswith(ending.rstrip("/") + "/m")
